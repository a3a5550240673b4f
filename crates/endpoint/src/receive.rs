//! The receiving side of a message, from its start to its completion.

use crate::inbox::Caller;
use crate::request::{Request, Work};
use crate::unmatched::{Message, MessageId, StoredId};
use crate::wire::Opening;
use crate::{
    ANY_SOURCE, Buffer, CommId, Endpoint, Outcome, RequestId, Result, Source, Status, error,
};
use ferry_datatype::Kernel;
use ferry_transport::{Frame, MIN_FRAGMENT};

/// The state of a receive.
pub struct Receive {
    pub from: Source,
    pub buffer: Buffer,
    /// Its place in the order in which this rank's receives were started.
    pub(crate) number: u64,
    pub(crate) combine: Option<Combine>,
    /// The bytes still to come, once matched.
    pub(crate) missing: usize,
    /// It has a [trial](crate::inbox::Inbox::trials).
    pub(crate) is_timed: bool,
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
    unsafe fn apply(&self, offset: usize, fragment: &[u8], out: *mut u8) {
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
        Self { from, buffer, number: 0, combine: None, missing: 0, is_timed: false }
    }

    #[inline(always)]
    pub fn combining(self, combine: Option<Combine>) -> Self {
        Self { combine, ..self }
    }

    /// Whether it has its message, of which more is to come.
    pub fn is_under_way(&self) -> bool {
        self.missing > 0
    }

    /// See [`Buffer::rebuilt`].
    #[inline(always)]
    pub fn rebuilt(self) -> Self {
        let Source { peer, pattern: crate::Envelope { context, source, tag } } = self.from;
        let from = Source { peer, pattern: crate::Envelope { context, source, tag } };
        Self::new(from, self.buffer.rebuilt()).combining(self.combine)
    }

    /// Takes a message of which `first` has come, and says how the receive will end.
    #[inline(always)]
    pub(crate) fn accept(&self, opening: &Opening, first: &[u8]) -> Outcome {
        let (&Opening { envelope, signature, len }, room) = (opening, self.buffer.len());
        let (source, tag) = (envelope.source, envelope.tag);
        let status = Status { source, tag, bytes: len, cancelled: false, signature };
        if first.len() <= len && len <= room && self.buffer.dense().is_some() {
            self.store(0, first);
            return status.into();
        }
        std::hint::cold_path();
        self.store(0, first);
        let misfits = len > room || self.buffer.would_split_element(len);
        let error = if misfits { Some(misfit(source, tag, len, room)) } else { None };
        Outcome { status: Status { bytes: len.min(room), ..status }, error }
    }

    /// Stores what fits of the fragment at `offset`.
    #[inline(always)]
    pub(crate) fn store(&self, offset: usize, fragment: &[u8]) {
        let Some(room) = self.buffer.len().checked_sub(offset) else { return };
        let fragment = &fragment[..fragment.len().min(room)];
        // SAFETY: what is left of the fragment fits the buffer and the operand.
        unsafe {
            match &self.combine {
                None => self.buffer.write(offset, fragment.as_ptr(), fragment.len()),
                Some(combine) => {
                    combine.apply(offset, fragment, self.buffer.dense().expect("it is packed"))
                }
            }
        }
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
    pub(crate) fn as_receive(&mut self) -> &mut Receive {
        match &mut self.work {
            Work::Receive(receive) => receive,
            _ => unreachable!("a frame names a request that is no receive"),
        }
    }

    /// Makes this receive that of a message, of which `first` has come and `missing` bytes will.
    #[inline(always)]
    pub(crate) fn match_with(&mut self, opening: &Opening, first: &[u8], missing: usize) {
        let receive = self.as_receive();
        receive.missing = missing;
        let outcome = receive.accept(opening, first);
        // An active request has no error to drop.
        std::mem::forget(std::mem::replace(&mut self.outcome, outcome));
    }
}

impl Endpoint {
    /// Starts a receive.
    #[inline(always)]
    pub fn start_receive(&mut self, comm: CommId, receive: Receive) -> RequestId {
        let (pattern, number) = (receive.from.pattern, self.inbox.next_receive_number());
        let (id, place) = self.requests.table.vacancy();
        place.fill(Request::active(comm, Work::Receive(Receive { number, ..receive })));
        self.match_or_post(id, pattern, number);
        id
    }

    /// A request for a message that has arrived, which is not put up for matching.
    pub fn unposted_receive(&mut self, receive: Receive) -> RequestId {
        self.new_request(CommId::SELF, Work::Receive(receive))
    }

    /// Starts to receive a message that a matched probe took.
    pub fn receive_claimed(&mut self, claim: MessageId, buffer: Buffer) -> Result<RequestId> {
        let comm = self.comm_of_claimed(claim)?;
        let Some(id) = self.inbox.unmatched.take_claimed(claim) else {
            return Ok(self.completed_request(comm, Status::FROM_NOBODY.into()));
        };
        let message = &self.inbox.unmatched.messages[id];
        let from = Source { peer: Some(message.peer), pattern: message.envelope };
        let receive =
            Receive { number: self.inbox.next_receive_number(), ..Receive::new(from, buffer) };
        let request = self.new_request(comm, Work::Receive(receive));
        self.receive_held(request, id);
        Ok(request)
    }

    /// Receives with no request, if the message has come whole or is the next frame from its sender,
    /// looking `polls` times for that.
    #[inline(never)]
    pub fn try_receive(&mut self, receive: &Receive, polls: u32) -> Option<Outcome> {
        self.receive_now::<false>(receive, polls)
    }

    /// The part of [`Self::try_receive`] that is worth inlining: contiguous data from a rank of this host.
    #[inline(always)]
    pub fn try_receive_in_line(&mut self, receive: &Receive, polls: u32) -> Option<Outcome> {
        receive.buffer.dense()?;
        self.receive_now::<true>(receive, polls)
    }

    #[inline(always)]
    fn receive_now<const IN_LINE: bool>(
        &mut self,
        receive: &Receive,
        polls: u32,
    ) -> Option<Outcome> {
        self.count_quick_call();
        if let Some(id) = self.inbox.oldest_message(&receive.from.pattern) {
            return if IN_LINE { None } else { self.try_receive_held(receive, id) };
        }
        let (Self { router, inbox, requests, .. }, peer) = (self, receive.from.peer?);
        let mut outcome = None;
        let take = {
            #[inline(always)]
            |frame: &Frame| {
                inbox.deliver(requests, frame, Some(Caller { receive, outcome: &mut outcome }))
            }
        };
        match router.local(peer) {
            Some(local) => router.offer_local_frames(peer, local, polls, take),
            // A network's fragments land without a detour only in a receive that is posted.
            None if IN_LINE || receive.buffer.len() > router.whole_limit(peer) => {}
            None => router.offer_frames(peer, polls, take),
        }
        outcome
    }

    fn try_receive_held(&mut self, receive: &Receive, id: StoredId) -> Option<Outcome> {
        self.inbox.unmatched.messages[id].is_whole().then_some(())?;
        self.inbox.unmatched.queue.remove(id);
        Some(self.consume(id, |_, message| receive.accept(&message.opening(), &message.data)))
    }

    pub(crate) fn restart_receive(&mut self, id: RequestId) {
        let receive = self.requests.table[id].as_receive();
        receive.number = self.inbox.next_receive_number();
        receive.from.peer.take_if(|_| receive.from.pattern.source == ANY_SOURCE);
        let (pattern, number, room) = (receive.from.pattern, receive.number, receive.buffer.len());
        self.note_posted(room);
        self.match_or_post(id, pattern, number);
    }

    /// Has a persistent receive that is not active take its messages `from` there.
    pub fn redirect_receive(&mut self, id: RequestId, from: Source) {
        self.requests.table[id].as_receive().from = from;
    }

    pub(crate) fn cancel_receive(&mut self, id: RequestId) {
        if self.inbox.posted.remove(id) {
            self.complete(id, Status::CANCELLED.into());
        }
    }

    /// How many receives are posted and unmatched.
    pub fn posted_receives(&self) -> usize {
        self.inbox.posted.len()
    }

    #[inline(always)]
    fn match_or_post(&mut self, id: RequestId, pattern: crate::Envelope, number: u64) {
        match self.inbox.oldest_message(&pattern) {
            Some(message) => self.receive_held(id, message),
            None => self.inbox.posted.push_numbered(id, pattern, number),
        }
    }

    #[inline(never)]
    fn receive_held(&mut self, id: RequestId, message: StoredId) {
        self.inbox.unmatched.queue.remove(message);
        let Message { fetch, offer, len, .. } = &mut self.inbox.unmatched.messages[message];
        let (fetch, offered) = (fetch.take(), offer.map_or(0, |_| *len));
        let first = fetch.or_else(|| self.postpones(offered).then_some(RequestId::SENT));
        match first {
            Some(first) => {
                self.set_needs_review(true);
                self.then(first, move |endpoint, fetched| match fetched.error {
                    None => endpoint.take_held(id, message),
                    Some(cause) => endpoint.consume(message, |this, _| this.fail(id, cause)),
                })
            }
            None => self.take_held(id, message),
        }
    }

    #[inline(always)]
    fn take_held(&mut self, id: RequestId, message: StoredId) {
        self.consume(message, |this, message| {
            let (peer, opening, data) = (message.peer, &message.opening(), &message.data[..]);
            if this.is_troubled()
                && !message.is_whole()
                && let Some(cause) = this.death_of(peer).cloned()
            {
                return this.fail(id, cause);
            }
            match message.offer {
                Some(offer) => this.answer_offer(id, peer, opening, offer, data),
                None => this.inbox.begin_eager(&mut this.requests, id, peer, opening, data),
            }
        });
    }
}
