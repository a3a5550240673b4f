//! The receiving side of a message, from its posting to its completion.

use super::unmatched::{Claimed, Message, MessageId, StoredId};
use super::wire::{Kind, Opening};
use super::{Assembling, Source};
use crate::request::{Request, Work};
use crate::{Buffer, CommId, Engine, Entered, Outcome, RequestId, Status, error};
use ferry_datatype::Kernel;
use ferry_transport::{Frame, MIN_FRAGMENT};

/// How often a blocking receive looks at its sender's ring alone before it is posted.
pub(super) const DIRECT_POLLS: u32 = 128;

/// The state of a receive request.
pub struct Receive {
    pub from: Source,
    pub buffer: Buffer,
    /// Its place in the order in which this rank's receives were started.
    pub(crate) number: u64,
    pub(super) combine: Option<Combine>,
    /// The bytes still to come, once matched.
    pub(super) missing: usize,
    /// How a large message is being copied and since when, to learn which way is faster.
    pub(super) trial: Option<Box<super::copy_choice::Trial>>,
}

/// Makes a receive reduce the data as it arrives, straight out of the transport's memory.
#[derive(Clone, Copy)]
pub struct Combine {
    kernel: Kernel,
    operand: *const u8,
    incoming_is_left: bool,
}

// SAFETY: the operand is lent to the library like any buffer.
unsafe impl Send for Combine {}

impl Combine {
    /// `None` if fragments could cut this kernel's elements in two.
    ///
    /// # Safety
    /// `operand` is readable for the length of the receive's buffer, which is contiguous, until
    /// the receive completes. It is that very buffer or does not overlap it.
    #[inline]
    pub unsafe fn new(kernel: Kernel, operand: *const u8, incoming_is_left: bool) -> Option<Self> {
        (kernel.element_size().is_power_of_two() && kernel.element_size() <= MIN_FRAGMENT)
            .then_some(Self { kernel, operand, incoming_is_left })
    }

    /// Reduces the fragment at `offset` into the buffer that starts at `out`.
    ///
    /// # Safety
    /// The fragment ends inside both that buffer and the operand.
    #[inline(always)]
    pub(crate) unsafe fn apply(&self, offset: usize, fragment: &[u8], out: *mut u8) {
        let (incoming, operand) = (fragment.as_ptr(), self.operand.wrapping_add(offset));
        let (left, right) =
            if self.incoming_is_left { (incoming, operand) } else { (operand, incoming) };
        let len = fragment.len() & !(self.kernel.element_size() - 1);
        // SAFETY: the caller's promise.
        unsafe { self.kernel.apply(left, right, out.wrapping_add(offset), len) }
    }
}

impl Receive {
    #[inline(always)]
    pub fn new(from: Source, buffer: Buffer) -> Self {
        Self { from, buffer, number: 0, combine: None, missing: 0, trial: None }
    }

    #[inline(always)]
    pub fn combining(self, combine: Option<Combine>) -> Self {
        Self { combine, ..self }
    }

    /// Stores what fits of the fragment at `offset`.
    #[inline(always)]
    pub(super) fn store(&self, offset: usize, fragment: &[u8]) {
        let Some(room) = self.buffer.len().checked_sub(offset) else { return };
        let fragment = &fragment[..fragment.len().min(room)];
        // SAFETY: what is left of the fragment fits the buffer and the operand.
        unsafe {
            match (&self.combine, self.buffer.dense()) {
                (Some(combine), Some(out)) => combine.apply(offset, fragment, out),
                _ => self.buffer.write(offset, fragment.as_ptr(), fragment.len()),
            }
        }
    }

    /// How the receive ends if it takes a message of `len` bytes.
    #[inline(always)]
    pub(super) fn outcome(&self, opening: &Opening, len: usize) -> Outcome {
        let (source, tag, room) =
            (opening.envelope.source, opening.envelope.tag, self.buffer.len());
        let status = Status {
            source,
            tag,
            bytes: len.min(room),
            cancelled: false,
            signature: opening.signature,
        };
        let misfits = len > room || self.buffer.would_split_element(len);
        Outcome { status, error: misfits.then(|| misfit(source, tag, len, room)) }
    }
}

#[cold]
#[inline(never)]
fn misfit(source: i32, tag: i32, len: usize, room: usize) -> crate::Error {
    if len < room {
        return error!(
            Type,
            "the message from rank {source} with tag {tag} has another datatype: its {len} bytes end inside an element"
        );
    }
    error!(
        Truncate,
        "the message from rank {source} with tag {tag} is truncated: it has {len} bytes, but the buffer holds {room}"
    )
}

impl Request {
    #[inline(always)]
    pub(super) fn as_receive(&mut self) -> &mut Receive {
        if let Work::Receive(receive) = &mut self.work {
            receive
        } else {
            unreachable!("a frame names a request that is no receive")
        }
    }
}

impl Message {
    pub(super) fn opening(&self) -> Opening {
        Opening { envelope: self.envelope, signature: self.signature, eager_len: self.len }
    }
}

impl Engine {
    /// Starts a receive.
    #[inline(always)]
    pub fn start_receive(&mut self, comm: CommId, receive: Receive) -> RequestId {
        let from = receive.from;
        let receive = Receive { number: self.messaging.next_receive_number(), ..receive };
        let id = self.requests.insert_with(|| Request::active(comm, Work::Receive(receive)));
        self.match_or_post(id, &from);
        id
    }

    /// A request for a message that has arrived, which is not put up for matching.
    pub(crate) fn unposted_receive(&mut self, receive: Receive) -> RequestId {
        self.requests.insert(Request::active(CommId::SELF, Work::Receive(receive)))
    }

    /// Starts to receive a message that a matched probe took.
    pub(super) fn start_receive_message(&mut self, claim: MessageId, buffer: Buffer) -> RequestId {
        let Claimed { message, comm } = self.messaging.unmatched.claimed[claim];
        let Some(id) = message else {
            return self.completed_request(comm, Status::FROM_NOBODY.into());
        };
        self.messaging.unmatched.claimed.free(claim);
        let message = &self.messaging.unmatched.messages[id];
        let from = Source { peer: Some(message.peer), pattern: message.envelope };
        let number = self.messaging.next_receive_number();
        let receive = Receive { number, ..Receive::new(from, buffer) };
        let request = self.requests.insert(Request::active(comm, Work::Receive(receive)));
        self.receive_held(request, id);
        request
    }

    /// Receives with no request if the message is already here whole, or is the next frame from a
    /// rank of this host, looking `polls` times for that.
    #[inline(always)]
    pub fn try_receive_now(&mut self, receive: &Receive, polls: u32) -> Option<Outcome> {
        let Source { peer, pattern } = &receive.from;
        self.count_quick_call();
        if let Some(id) = self.messaging.unmatched.queue.first_accepted_by(pattern) {
            return self.try_receive_held(receive, id);
        }
        let local = self.router.local((*peer)?)?;
        self.router.sm.await_frame(local, polls);
        let frame = self.router.sm.peek(local)?;
        let opening = Opening::decode(&frame.header);
        let is_ours =
            Kind::of(&frame.header) == Some(Kind::Whole) && pattern.accepts(&opening.envelope);
        let rival: Option<RequestId> = self.messaging.posted.first_accepting(&opening.envelope);
        if !is_ours || rival.is_some() {
            return None;
        }
        // SAFETY: the frame has not been released.
        receive.store(0, unsafe { payload(&frame) });
        self.router.sm.release_from(local);
        Some(receive.outcome(&opening, frame.len))
    }

    pub(crate) fn post_receive(&mut self, id: RequestId) {
        let receive = self.requests[id].as_receive();
        receive.number = self.messaging.next_receive_number();
        let from = receive.from;
        self.match_or_post(id, &from);
    }

    pub(crate) fn cancel_receive(&mut self, id: RequestId) {
        if self.messaging.posted.remove(id) {
            self.complete(id, Status::CANCELLED.into());
        }
    }

    /// Gives a matched receive its message of `len` bytes, of which `first` have come.
    #[inline(always)]
    pub(super) fn begin_eager(
        &mut self,
        id: RequestId,
        opening: &Opening,
        len: usize,
        first: &[u8],
    ) {
        let request = &mut self.requests[id];
        let receive = request.as_receive();
        receive.store(0, first);
        receive.missing = len - first.len();
        request.outcome = receive.outcome(opening, len);
        if first.len() == len {
            let owner = request.end();
            self.tell(owner, id);
        }
    }

    /// Counts `bytes` of a receive as arrived. True if that completed it.
    #[inline]
    pub(super) fn count_arrived(&mut self, id: RequestId, bytes: usize) -> bool {
        let receive = self.requests[id].as_receive();
        receive.missing = receive
            .missing
            .checked_sub(bytes)
            .expect("a message is no longer than it was announced to be");
        if receive.missing > 0 {
            return false;
        }
        if let Some(trial) = receive.trial.take() {
            self.messaging.peer(trial.peer).timings.record(*trial, std::time::Instant::now());
        }
        self.mark_complete(id);
        true
    }

    #[inline(always)]
    fn match_or_post(&mut self, id: RequestId, from: &Source) {
        match self.claim_message(from) {
            Some(message) => self.receive_held(id, message),
            None => self.messaging.posted.push(id, from.pattern),
        }
    }

    #[inline(never)]
    fn receive_held(&mut self, id: RequestId, message: StoredId) {
        if let Some(fetch) = self.messaging.unmatched.messages[message].fetch.take() {
            return self.then(fetch, move |engine, _| engine.receive_held(id, message));
        }
        self.consume(message, |engine, message| match message.offer {
            Some(offer) => {
                engine.answer_offer(id, message.peer, &message.opening(), offer, &message.data)
            }
            None => {
                if message.data.len() < message.len {
                    engine.messaging.peer(message.peer).assembling = Some(Assembling::Receive(id));
                }
                engine.begin_eager(id, &message.opening(), message.len, &message.data);
            }
        });
    }

    #[inline(never)]
    fn try_receive_held(&mut self, receive: &Receive, id: StoredId) -> Option<Outcome> {
        let unmatched = &mut self.messaging.unmatched;
        let message = &unmatched.messages[id];
        if message.offer.is_some() || message.fetch.is_some() || message.data.len() < message.len {
            return None;
        }
        unmatched.queue.remove(id);
        Some(self.consume(id, |_, message| {
            receive.store(0, &message.data);
            receive.outcome(&message.opening(), message.len)
        }))
    }
}

impl Entered<'_> {
    /// A blocking receive.
    #[inline(always)]
    pub fn receive(&mut self, comm: CommId, receive: Receive) -> Outcome {
        let polls = self.direct_polls();
        match self.try_receive_now(&receive, polls) {
            Some(outcome) => outcome,
            None => self.post_and_wait(comm, receive),
        }
    }

    #[inline(never)]
    fn post_and_wait(&mut self, comm: CommId, receive: Receive) -> Outcome {
        if let Some(outcome) = self.try_receive_in_turn(&receive) {
            return outcome;
        }
        let id = self.start_receive(comm, receive);
        self.wait(id)
    }
}

/// # Safety
/// The slice is not used after the frame's release.
#[inline(always)]
pub(super) unsafe fn payload<'a>(frame: &Frame) -> &'a [u8] {
    let start = if frame.len == 0 { std::ptr::dangling() } else { frame.payload };
    // SAFETY: the transport's promise, which says nothing of an empty payload's address.
    unsafe { std::slice::from_raw_parts(start, frame.len) }
}
