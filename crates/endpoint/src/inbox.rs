//! Where a message meets its receive. MPI's ordering rule is enforced here and nowhere else.
//!
//! Frames from one peer come in order. Each message goes to the oldest receive that accepts it, or
//! else joins the end of the unmatched ones, which every new receive searches from the oldest.
//! Nothing here sends, so a transport may call [`Inbox::deliver`] while it still has the frame in
//! its own memory.

use crate::copy_choice::{Timings, Trial};
use crate::per_peer::PerPeer;
use crate::queue::Queue;
use crate::request::Requests;
use crate::unmatched::{StoredId, Unmatched};
use crate::wire::{Control, Kind, Opening};
use crate::{Envelope, Outcome, Receive, RequestId};
use ferry_transport::{Frame, PeerId, Taken};
use hashbrown::HashMap;
use std::time::Instant;

pub(crate) struct Inbox {
    pub(crate) posted: Queue<RequestId>,
    pub(crate) unmatched: Unmatched,
    pub(crate) senders: PerPeer<Sender>,
    /// How each large message is being copied and since when, to learn which way is faster.
    pub(crate) trials: HashMap<RequestId, Trial>,
    /// How many receives await the rest of an eager message.
    pub(crate) half_received: usize,
    pub(crate) receives_started: u64,
}

/// What a receiver keeps for one peer.
#[derive(Default)]
pub(crate) struct Sender {
    /// Where the rest of the eager message that is now arriving belongs.
    pub(crate) assembling: Option<Assembling>,
    /// How many of its pushed messages are unmatched and still with the transport.
    pub(crate) unmatched_pushes: u16,
    pub(crate) timings: Timings,
}

#[derive(Clone, Copy)]
pub(crate) enum Assembling {
    Receive(RequestId),
    Message(StoredId),
}

/// A receive whose caller waits for it without having posted it, and so is younger than all posted
/// ones. It must have found nothing among the [unmatched messages](Inbox::oldest_message).
pub(crate) struct Caller<'a> {
    pub(crate) receive: &'a Receive,
    pub(crate) outcome: &'a mut Option<Outcome>,
}

impl Inbox {
    pub(crate) fn new(budget: usize) -> Self {
        let (posted, senders, trials) = Default::default();
        let unmatched = Unmatched::new(budget);
        Self { posted, unmatched, senders, trials, half_received: 0, receives_started: 0 }
    }

    #[inline(always)]
    pub(crate) fn next_receive_number(&mut self) -> u64 {
        self.receives_started += 1;
        self.receives_started
    }

    /// The message that a new receive or probe with `pattern` gets, if it has come.
    #[inline(always)]
    pub(crate) fn oldest_message(&mut self, pattern: &Envelope) -> Option<StoredId> {
        self.unmatched.queue.first_accepted_by(pattern)
    }

    /// Takes the posted receive that a new message with `envelope` goes to.
    pub(crate) fn take_oldest_receive(&mut self, envelope: &Envelope) -> Option<RequestId> {
        self.posted.first_accepting(envelope).map(|place| self.posted.take(place))
    }

    /// Gives a frame of data to its receive. With a `caller` only that one's message is taken.
    /// `None`, with nothing done, for any frame that needs more than a copy.
    #[inline(always)]
    pub(crate) fn deliver(
        &mut self,
        requests: &mut Requests,
        frame: &Frame,
        caller: Option<Caller>,
    ) -> Option<Taken> {
        // SAFETY: nothing keeps the slice past this call.
        let (peer, payload) = (frame.peer, unsafe { frame.bytes() });
        if Kind::of(&frame.header) != Some(Kind::Eager) {
            caller.is_none().then_some(())?;
            return self.deliver_fragment(requests, peer, frame.header, payload);
        }
        let opening = Opening::decode(&frame.header);
        match (self.posted.first_accepting(&opening.envelope), caller) {
            (Some(place), None) => {
                let id = self.posted.take(place);
                self.begin_eager(requests, id, peer, &opening, payload);
                if self.posted.is_empty() {
                    std::hint::cold_path();
                    return Some(Taken::Enough);
                }
                Some(Taken::More)
            }
            (None, Some(Caller { receive, outcome: outcome @ None }))
                if payload.len() == opening.len
                    && receive.from.pattern.accepts(&opening.envelope) =>
            {
                *outcome = Some(receive.accept(&opening, payload));
                Some(Taken::Enough)
            }
            _ => None,
        }
    }

    /// Gives a matched receive its eager message, of which `first` has come.
    #[inline(always)]
    pub(crate) fn begin_eager(
        &mut self,
        requests: &mut Requests,
        id: RequestId,
        peer: PeerId,
        opening: &Opening,
        first: &[u8],
    ) {
        let missing = opening.len - first.len();
        requests.complete_if(
            id,
            #[inline(always)]
            |request| {
                request.match_with(opening, first, missing);
                missing == 0
            },
        );
        if missing > 0 {
            std::hint::cold_path();
            self.senders.of(peer).assembling = Some(Assembling::Receive(id));
            self.half_received += 1;
        }
    }

    #[inline(never)]
    fn deliver_fragment(
        &mut self,
        requests: &mut Requests,
        peer: PeerId,
        header: ferry_transport::Header,
        fragment: &[u8],
    ) -> Option<Taken> {
        let control = Control::decode(&header);
        let kind = Kind::of(&header)?;
        let id = match (kind, self.senders.get(peer).and_then(|it| it.assembling)) {
            (Kind::More, Some(Assembling::Receive(id))) => id,
            (Kind::Data, _) => control.theirs,
            _ => return None,
        };
        let receive = requests.table[id].as_receive();
        match receive.buffer.is_on_device() {
            true => receive.buffer.write_behind(
                id,
                control.bytes,
                fragment,
                receive.missing == fragment.len(),
            ),
            false => receive.store(control.bytes, fragment),
        }
        let is_complete = self.count_arrived(requests, id, fragment.len());
        if is_complete && kind == Kind::More {
            self.senders.of(peer).assembling = None;
            self.half_received -= 1;
        }
        Some(if is_complete && self.posted.is_empty() { Taken::Enough } else { Taken::More })
    }

    /// Counts `bytes` of a matched receive as arrived. True if that completed it.
    #[inline]
    pub(crate) fn count_arrived(
        &mut self,
        requests: &mut Requests,
        id: RequestId,
        bytes: usize,
    ) -> bool {
        let receive = requests.table[id].as_receive();
        let missing = receive.missing.checked_sub(bytes);
        receive.missing = missing.expect("a message is no longer than it was announced to be");
        let is_complete = receive.missing == 0;
        if is_complete
            && std::mem::take(&mut receive.is_timed)
            && let Some(trial) = self.trials.remove(&id)
        {
            self.senders.of(trial.peer).timings.record(trial, Instant::now());
        }
        requests.complete_if(id, |_| is_complete);
        is_complete
    }

    pub(crate) fn forget(&mut self, peer: PeerId) {
        if let Some(Assembling::Receive(_)) = self.senders.get(peer).and_then(|it| it.assembling) {
            self.half_received -= 1;
        }
        self.senders.forget(peer);
    }
}
