//! Messages that arrived before their receive, and the budget that bounds them.
//!
//! Past the budget, each peer that adds to the store is told to send envelopes only. Those are
//! bounded by the sender's own requests, so no order of receives can be starved.

use super::queue::Queue;
use super::wire::{Control, Kind, Offer, Opening};
use super::{Envelope, Receive, Source};
use crate::{Buffer, CommId, Engine, Id, Request, RequestId, Status, Table, Work};
use ferry_transport::PeerId;
use std::time::Duration;

pub type MessageId = Id<Message>;

impl MessageId {
    /// What a matched probe of `PROC_NULL` finds.
    pub const NO_PROC: Self = Self::from_bits(1);
}

/// What a message costs beside its data.
const OVERHEAD: usize = 192;
/// Storage is kept for reuse in sizes of 64 B, 128 B and so on up to this many doublings.
const SIZE_CLASSES: usize = 15;
const SPARE_BYTES: usize = 1 << 20;
/// How long a receiver must wait, with the host's other ranks asleep, for the job to count as stuck.
const STUCK_ON_ONE_HOST: Duration = Duration::from_millis(250);
/// Longer, since a rank elsewhere may merely be computing.
const STUCK_ON_MANY_HOSTS: Duration = Duration::from_secs(30);

/// A message that no receive has taken.
pub struct Message {
    pub peer: PeerId,
    pub envelope: Envelope,
    pub signature: u32,
    pub len: usize,
    /// Set by a matched probe.
    pub comm: CommId,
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

    #[inline]
    pub(super) fn is_pushed(&self) -> bool {
        self.offer.is_some_and(|offer| offer.is_pushed != 0)
    }
}

pub(super) struct Unmatched {
    pub(super) messages: Table<Message>,
    pub(super) queue: Queue,
    held: usize,
    budget: usize,
    pub(super) throttled: Vec<PeerId>,
    spare: [Vec<Vec<u8>>; SIZE_CLASSES],
    spare_bytes: usize,
}

impl Unmatched {
    pub(super) fn new(budget: usize) -> Self {
        let mut messages = Table::new();
        let envelope = Envelope { context: 0, source: super::PROC_NULL, tag: super::ANY_TAG };
        messages.insert(Message {
            peer: 0,
            envelope,
            signature: 0,
            len: 0,
            comm: CommId::SELF,
            data: Vec::new(),
            offer: None,
            fetch: None,
        });
        Self {
            messages,
            queue: Queue::default(),
            held: 0,
            budget,
            throttled: Vec::new(),
            spare: Default::default(),
            spare_bytes: 0,
        }
    }

    fn storage(&mut self, len: usize) -> Vec<u8> {
        let rounded = len.max(64).next_power_of_two();
        match self.spare.get_mut(rounded.ilog2() as usize - 6) {
            _ if len == 0 => Vec::new(),
            Some(spare) => spare
                .pop()
                .inspect(|_| self.spare_bytes -= rounded)
                .unwrap_or_else(|| Vec::with_capacity(rounded)),
            None => Vec::with_capacity(len),
        }
    }

    fn recycle(&mut self, mut data: Vec<u8>) {
        let capacity = data.capacity();
        if capacity.is_power_of_two() && self.spare_bytes + capacity <= SPARE_BYTES {
            data.clear();
            self.spare_bytes += capacity;
            self.spare[capacity.ilog2() as usize - 6].push(data);
        }
    }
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

    /// Takes that message out of matching, for [`Self::start_receive_message`].
    #[inline(always)]
    pub fn claim_message(&mut self, source: &Source) -> Option<MessageId> {
        let queue = &mut self.messaging.unmatched.queue;
        queue.first_accepted_by(&source.pattern).inspect(|&id| _ = queue.remove(id))
    }

    pub fn message(&self, id: MessageId) -> crate::Result<&Message> {
        let message = self.messaging.unmatched.messages.get(id);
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
        self.messaging.unmatched.held
    }

    /// Called by a rank that has `waited` with nothing to do. If the job seems stuck for want of
    /// budget, the budget doubles. Returns when to ask again.
    pub(crate) fn review_budget(&mut self, waited: Duration) -> Option<Duration> {
        let unmatched = &mut self.messaging.unmatched;
        if unmatched.throttled.is_empty() {
            return None;
        }
        let patience =
            if self.job.host_count() == 1 { STUCK_ON_ONE_HOST } else { STUCK_ON_MANY_HOSTS };
        if waited >= patience && self.router.sm.are_others_asleep() {
            unmatched.budget = unmatched.budget.max(unmatched.held) * 2;
            self.resume_senders();
            self.fetch_held_back();
            self.job.warn_once(
                "the program relies on messages being buffered beyond pml_unmatched_budget, \
                 so the budget is raised to let it go on",
            );
        }
        Some(STUCK_ON_ONE_HOST)
    }

    /// Stores a message of `len` bytes, of which `first` have come.
    pub(super) fn hold(
        &mut self,
        peer: PeerId,
        opening: Opening,
        len: usize,
        first: &[u8],
        offer: Option<Offer>,
    ) -> MessageId {
        let Opening { envelope, signature, .. } = opening;
        let unmatched = &mut self.messaging.unmatched;
        let mut data = unmatched.storage(if offer.is_some() { first.len() } else { len });
        data.extend_from_slice(first);
        let message = Message {
            peer,
            envelope,
            signature,
            len,
            comm: CommId::SELF,
            data,
            offer,
            fetch: None,
        };
        let cost = cost(&message);
        unmatched.held += cost;
        let id = unmatched.messages.insert(message);
        unmatched.queue.push(id, envelope);
        self.activity += 1;
        if unmatched.held > unmatched.budget && cost > 0 {
            self.throttle(peer);
        }
        id
    }

    /// Removes a message that is no longer queued, after `read` has seen it.
    #[inline]
    pub(super) fn consume<R>(
        &mut self,
        id: MessageId,
        read: impl FnOnce(&mut Self, &Message) -> R,
    ) -> R {
        let message =
            self.messaging.unmatched.messages.remove(id).expect("a message is consumed once");
        if message.is_pushed() {
            self.messaging.peer(message.peer).unmatched_pushes -= 1;
        }
        let result = read(self, &message);
        let unmatched = &mut self.messaging.unmatched;
        unmatched.held -= cost(&message);
        unmatched.recycle(message.data);
        if !unmatched.throttled.is_empty() && unmatched.held <= unmatched.budget / 2 {
            self.resume_senders();
        }
        result
    }

    /// Takes the data of the sends that wait only because of the budget, which completes them.
    #[cold]
    fn fetch_held_back(&mut self) {
        for id in self.messaging.unmatched.queue.iter().collect::<Vec<MessageId>>() {
            let offer = self.messaging.unmatched.messages[id].offer;
            if offer.is_some_and(|offer| offer.is_held_back != 0) {
                self.fetch(id);
            }
        }
    }

    /// Takes the data of an unmatched offer into the store.
    pub(super) fn fetch(&mut self, id: MessageId) {
        let unmatched = &mut self.messaging.unmatched;
        let Some(offer) = unmatched.messages[id].offer.take() else { return };
        let data = unmatched.storage(offer.len);
        let message = &mut unmatched.messages[id];
        message.data = data;
        message.data.resize(offer.len, 0);
        unmatched.held += cost(message);
        // SAFETY: the message keeps its data until the fetch is complete.
        let buffer = unsafe { Buffer::bytes(message.data.as_mut_ptr(), offer.len) };
        let (peer, opening) = (message.peer, message.opening());
        let receive = Receive::new(Source { peer: Some(peer), pattern: opening.envelope }, buffer);
        let fetch = *message
            .fetch
            .insert(self.requests.insert(Request::active(CommId::SELF, Work::Receive(receive))));
        let is_over_budget = unmatched.held > unmatched.budget;
        self.answer_offer(fetch, peer, &opening, offer, &[]);
        if offer.is_pushed != 0 {
            self.messaging.peer(peer).unmatched_pushes -= 1;
            if is_over_budget {
                self.throttle(peer);
            }
        }
    }

    #[cold]
    fn throttle(&mut self, peer: PeerId) {
        if !std::mem::replace(&mut self.messaging.peer(peer).was_told_to_throttle, true) {
            self.messaging.unmatched.throttled.push(peer);
            if let Some(profiler) = &mut self.profiler {
                profiler.throttles += 1;
            }
            self.send_control(peer, Kind::Throttle, Control::about(Control::NOBODY, 0), None);
        }
    }

    #[cold]
    fn resume_senders(&mut self) {
        while let Some(peer) = self.messaging.unmatched.throttled.pop() {
            self.messaging.peer(peer).was_told_to_throttle = false;
            self.send_control(peer, Kind::Resume, Control::about(Control::NOBODY, 0), None);
        }
    }
}
