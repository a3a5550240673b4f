//! Messages that arrived before their receive.
//!
//! Past the [budget](super::budget), each peer that adds to the store is told to send envelopes only. Those are
//! bounded by the sender's own requests, so no order of receives can be starved.

use super::budget::{Budget, Look, Review};
use super::queue::Queue;
use super::wire::{Control, Kind, Offer, Opening};
use super::{Envelope, Receive, Source};
use crate::{Buffer, CommId, Engine, Id, Request, RequestId, Status, Table, Work};
use ferry_transport::PeerId;
use std::time::Instant;

/// A flood may bring more messages than a program's handles could name.
const STORED_BITS: u32 = 27;

pub(super) type StoredId = Id<Message, STORED_BITS>;
/// A message that a matched probe has taken out of matching.
pub type MessageId = Id<Claimed>;

pub struct Claimed {
    /// `None` for [`MessageId::NO_PROC`].
    pub(super) message: Option<StoredId>,
    pub comm: CommId,
}

impl MessageId {
    /// What a matched probe of `PROC_NULL` finds.
    pub const NO_PROC: Self = Self::from_bits(1);
}

/// What a message costs beside its data.
const OVERHEAD: usize = 192;
/// Storage is kept for reuse. It comes in multiples of the least size, and in this many sizes for
/// each doubling, so that little of what a message is charged for is waste.
const LEAST_STORAGE: usize = 64;
const SIZES_PER_DOUBLING: usize = 8;
const SPARE_BYTES: usize = 1 << 20;

/// A message that no receive has taken.
pub struct Message {
    pub peer: PeerId,
    pub envelope: Envelope,
    pub signature: u32,
    pub len: usize,
    /// As much of the data as has arrived.
    pub(super) data: Vec<u8>,
    /// Present if the sender waits for an answer.
    pub(super) offer: Option<Offer>,
    /// The receive of the engine's own that fills `data`, for an offer taken up before its match.
    pub(super) fetch: Option<RequestId>,
}

impl Message {
    pub fn status(&self) -> Status {
        Status {
            source: self.envelope.source,
            tag: self.envelope.tag,
            bytes: self.len,
            cancelled: false,
            signature: self.signature,
        }
    }

    /// Whether its sender waits only because of the budget.
    #[inline]
    fn is_held_back(&self) -> bool {
        self.offer.is_some_and(|offer| offer.is_held_back != 0)
    }

    #[inline]
    pub(super) fn is_pushed(&self) -> bool {
        self.offer.is_some_and(|offer| offer.is_pushed != 0)
    }
}

pub(super) struct Unmatched {
    pub(super) messages: Table<Message, STORED_BITS>,
    pub(super) claimed: Table<Claimed>,
    pub(super) queue: Queue,
    pub(super) budget: Budget,
    /// By size class.
    spare: Vec<Vec<Vec<u8>>>,
    spare_bytes: usize,
}

impl Unmatched {
    pub(super) fn new(budget: usize) -> Self {
        let mut claimed = Table::new();
        claimed.insert(Claimed { message: None, comm: CommId::SELF });
        Self {
            messages: Table::new(),
            claimed,
            queue: Queue::default(),
            budget: Budget::new(budget),
            spare: vec![Vec::new(); size_class(SPARE_BYTES).0 + 1],
            spare_bytes: 0,
        }
    }

    fn storage(&mut self, len: usize) -> Vec<u8> {
        let (class, rounded) = size_class(len);
        match self.spare.get_mut(class) {
            Some(spare) => spare
                .pop()
                .inspect(|_| self.spare_bytes -= rounded)
                .unwrap_or_else(|| Vec::with_capacity(rounded)),
            None => Vec::with_capacity(len),
        }
    }

    fn recycle(&mut self, mut data: Vec<u8>) {
        let capacity = data.capacity();
        if capacity > 0 && self.spare_bytes + capacity <= SPARE_BYTES {
            data.clear();
            self.spare_bytes += capacity;
            self.spare[size_class(capacity).0].push(data);
        }
    }
}

/// The number and the size of the least storage that holds `len` bytes.
fn size_class(len: usize) -> (usize, usize) {
    let units = len.div_ceil(LEAST_STORAGE);
    let doublings = (units / SIZES_PER_DOUBLING).max(1).ilog2() as usize;
    let steps = units.div_ceil(1 << doublings);
    (doublings * SIZES_PER_DOUBLING + steps, (steps << doublings) * LEAST_STORAGE)
}

/// An envelope with no data is not counted: throttling could not make it smaller.
fn cost(message: &Message) -> usize {
    if message.offer.is_some_and(|offer| offer.has_data == 0) {
        0
    } else {
        OVERHEAD + message.data.capacity()
    }
}

impl Engine {
    /// The status of the oldest message that `source` accepts.
    #[inline]
    pub fn find_message(&mut self, source: &Source) -> Option<Status> {
        let unmatched = &mut self.messaging.unmatched;
        unmatched.queue.first_accepted_by(&source.pattern).map(|id| unmatched.messages[id].status())
    }

    /// Takes that message out of matching.
    #[inline(always)]
    pub(super) fn claim_message(&mut self, source: &Source) -> Option<StoredId> {
        let queue = &mut self.messaging.unmatched.queue;
        queue.first_accepted_by(&source.pattern).inspect(|&id| _ = queue.remove(id))
    }

    pub fn message(&self, id: MessageId) -> crate::Result<&Claimed> {
        let message = self.messaging.unmatched.claimed.get(id);
        message.ok_or_else(|| {
            crate::error!(Request, "the message is null, already received or not a message")
        })
    }

    /// The messages that wait for a receive, oldest first.
    pub fn unmatched_messages(&self) -> impl Iterator<Item = &Message> {
        let unmatched = &self.messaging.unmatched;
        unmatched.queue.iter().map(|id| &unmatched.messages[id])
    }

    /// The memory that unmatched messages hold.
    pub fn unmatched_bytes(&self) -> usize {
        self.messaging.unmatched.budget.held
    }

    /// Called by a rank that has looked for something in vain while it holds sends back.
    pub(crate) fn review_budget(&mut self, look: Look) -> bool {
        let Review { to_ask, to_answer, is_raised } =
            self.messaging.unmatched.budget.review(look, Instant::now());
        for (peers, kind) in [(to_ask, Kind::AreYouIdle), (to_answer, Kind::Idle)] {
            peers.into_iter().for_each(|peer| {
                self.send_control(peer, kind, Control::about(Control::NOBODY, 0), None)
            });
        }
        if is_raised {
            self.resume_senders();
            self.fetch_held_back();
            self.job.warn_once(
                "the program seems to rely on messages being buffered beyond pml_unmatched_budget, \
                 so the budget is raised to let it go on",
            );
        }
        is_raised
    }

    /// A receive has taken a message of `peer`.
    #[inline]
    pub(super) fn note_taken(&mut self, peer: PeerId) {
        let budget = &mut self.messaging.unmatched.budget;
        if budget.is_in_force() && budget.note_taken(peer) {
            self.resume_senders();
        }
    }

    /// Stores a message of `len` bytes, of which `first` have come.
    pub(super) fn hold(
        &mut self,
        peer: PeerId,
        opening: Opening,
        len: usize,
        first: &[u8],
        offer: Option<Offer>,
    ) -> StoredId {
        let Opening { envelope, signature, .. } = opening;
        let unmatched = &mut self.messaging.unmatched;
        let mut data = unmatched.storage(if offer.is_some() { first.len() } else { len });
        data.extend_from_slice(first);
        let message = Message { peer, envelope, signature, len, data, offer, fetch: None };
        let cost = cost(&message);
        unmatched.budget.held += cost;
        let id = unmatched.messages.insert(message);
        unmatched.queue.push(id, envelope);
        self.activity += 1;
        if cost > 0 {
            self.throttle_if_spent(peer);
        } else if offer.is_some_and(|offer| offer.is_held_back != 0) {
            unmatched.budget.hold_send(peer);
        }
        id
    }

    /// Removes a message that is no longer queued, after `read` has seen it.
    #[inline]
    pub(super) fn consume<R>(
        &mut self,
        id: StoredId,
        read: impl FnOnce(&mut Self, &Message) -> R,
    ) -> R {
        let message =
            self.messaging.unmatched.messages.remove(id).expect("a message is consumed once");
        if message.is_pushed() {
            self.messaging.peer(message.peer).unmatched_pushes -= 1;
        }
        let result = read(self, &message);
        let unmatched = &mut self.messaging.unmatched;
        unmatched.budget.held -= cost(&message);
        let (peer, was_held_back) = (message.peer, message.is_held_back());
        unmatched.recycle(message.data);
        self.note_taken(peer);
        if was_held_back {
            self.messaging.unmatched.budget.release_send(peer);
        }
        result
    }

    /// Takes the data of an unmatched offer into the store.
    pub(super) fn fetch(&mut self, id: StoredId) {
        let unmatched = &mut self.messaging.unmatched;
        let Some(offer) = unmatched.messages[id].offer.take() else { return };
        if offer.is_held_back != 0 {
            unmatched.budget.release_send(unmatched.messages[id].peer);
        }
        let data = unmatched.storage(offer.len);
        let message = &mut unmatched.messages[id];
        message.data = data;
        message.data.resize(offer.len, 0);
        unmatched.budget.held += cost(message);
        // SAFETY: the message keeps its data until the fetch is complete.
        let buffer = unsafe { Buffer::bytes(message.data.as_mut_ptr(), offer.len) };
        let (peer, opening) = (message.peer, message.opening());
        let receive = Receive::new(Source { peer: Some(peer), pattern: opening.envelope }, buffer);
        let fetch = *message
            .fetch
            .insert(self.requests.insert(Request::active(CommId::SELF, Work::Receive(receive))));
        self.answer_offer(fetch, peer, &opening, offer, &[]);
        if offer.is_pushed != 0 {
            self.messaging.peer(peer).unmatched_pushes -= 1;
        }
        self.throttle_if_spent(peer);
    }

    #[inline]
    fn throttle_if_spent(&mut self, peer: PeerId) {
        if self.messaging.unmatched.budget.throttles(peer) {
            if let Some(profiler) = &mut self.profiler {
                profiler.throttles += 1;
            }
            self.send_control(peer, Kind::Throttle, Control::about(Control::NOBODY, 0), None);
        }
    }

    #[cold]
    fn resume_senders(&mut self) {
        for peer in self.messaging.unmatched.budget.resume() {
            self.send_control(peer, Kind::Resume, Control::about(Control::NOBODY, 0), None);
        }
    }

    /// Takes the data of sends that wait only because of the budget, which completes them.
    fn fetch_held_back(&mut self) {
        let messages = self.messaging.unmatched.messages.iter();
        let held_back = messages.filter(|(_, message)| message.is_held_back());
        for id in held_back.map(|(id, _)| id).collect::<Vec<_>>() {
            if self.messaging.unmatched.budget.is_spent() {
                break;
            }
            self.fetch(id);
        }
    }
}

#[test]
fn storage_is_at_most_an_eighth_too_large_and_keeps_its_class() {
    for len in (0..SPARE_BYTES).step_by(37) {
        let (class, size) = size_class(len);
        assert!((len..len + LEAST_STORAGE + len / 8).contains(&size), "{len}");
        assert_eq!(size_class(size), (class, size));
    }
}
