//! Messages that arrived before their receive.
//!
//! Past the [budget](crate::budget), each peer that adds to the store is told to send envelopes only.
//! Those are bounded by the sender's own requests, so no order of receives can be starved.

use crate::budget::{Budget, Look, PATIENCE, Review};
use crate::inbox::Assembling;
use crate::queue::Queue;
use crate::wire::{Control, Kind, Offer, Opening};
use crate::{
    Buffer, CommId, Context, Endpoint, Envelope, PeerId, Receive, RequestId, Result, Source,
    Status, Table, Work, error,
};
use std::time::{Duration, Instant};

// A flood may bring more messages than a program's handles could name.
crate::key!(pub(crate) StoredId, 31);
crate::key! {
    /// A message that a matched probe has taken out of matching.
    pub MessageId
}

impl MessageId {
    /// What a matched probe of `PROC_NULL` finds.
    pub const NO_PROC: Self = Self::from_bits(1);
}

/// No receive is posted in this context. A message waits here until its sender has finished or withdrawn it.
const WITHHELD: Context = 2;
/// What a message costs beside its data.
const OVERHEAD: usize = 192;
/// Storage is kept for reuse. It comes in multiples of the least size, and in this many sizes for
/// each doubling, so that little of what a message is charged for is waste.
const LEAST_STORAGE: usize = 64;
const SIZES_PER_DOUBLING: usize = 8;
const SPARE_BYTES: usize = 1 << 20;
/// This many of the oldest posted receives stand for what a poll of requests is after.
const POLLED_RECEIVES: usize = 16;

/// A message that no receive has taken.
pub struct Message {
    pub peer: PeerId,
    pub envelope: Envelope,
    pub signature: u32,
    pub len: usize,
    /// As much of the data as has arrived.
    pub(crate) data: Vec<u8>,
    /// Present if the sender waits for an answer.
    pub(crate) offer: Option<Offer>,
    /// The endpoint's own receive that fills `data`, for an offer taken up before its match.
    pub(crate) fetch: Option<RequestId>,
}

impl Message {
    fn status(&self) -> Status {
        let Envelope { source, tag, .. } = self.envelope;
        Status { source, tag, bytes: self.len, cancelled: false, signature: self.signature }
    }

    pub(crate) fn opening(&self) -> Opening {
        Opening { envelope: self.envelope, signature: self.signature, len: self.len }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.offer.is_none() && self.fetch.is_none() && self.data.len() == self.len
    }

    pub(crate) fn extend(&mut self, offset: usize, fragment: &[u8]) {
        let is_next = self.data.len() == offset && offset + fragment.len() <= self.len;
        assert!(is_next, "fragments arrive in order");
        self.data.extend_from_slice(fragment);
    }

    /// An envelope with no data is not counted: throttling could not make it smaller.
    fn cost(&self) -> usize {
        let is_bare = self.offer.is_some_and(|offer| offer.has_data == 0);
        if is_bare { 0 } else { OVERHEAD + self.data.capacity() }
    }
}

pub(crate) struct Unmatched {
    pub(crate) messages: Table<StoredId, Message>,
    pub(crate) queue: Queue<StoredId>,
    /// Each with the communicator that it was probed on. [`MessageId::NO_PROC`] has no message.
    claimed: Table<MessageId, (Option<StoredId>, CommId)>,
    pub(crate) budget: Budget,
    /// By size class.
    spare: Vec<Vec<Vec<u8>>>,
    spare_bytes: usize,
}

impl Unmatched {
    pub(crate) fn new(budget: usize) -> Self {
        let (messages, queue, mut claimed) = (Table::new(), Queue::default(), Table::new());
        claimed.insert((None, CommId::SELF));
        let spare = vec![Vec::new(); size_class(SPARE_BYTES).0 + 1];
        Self { messages, queue, claimed, budget: Budget::new(budget), spare, spare_bytes: 0 }
    }

    pub(crate) fn take_claimed(&mut self, claim: MessageId) -> Option<StoredId> {
        self.claimed[claim].0.inspect(|_| _ = self.claimed.remove(claim))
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

impl Endpoint {
    /// The status of the message that a receive from `source` would get.
    #[inline(always)]
    pub fn find_message(&mut self, source: &Source) -> Option<Status> {
        let id = self.inbox.oldest_message(&source.pattern)?;
        Some(self.inbox.unmatched.messages[id].status())
    }

    /// Takes that message out of matching, for [`Self::receive_claimed`].
    #[inline]
    pub fn claim_message(
        &mut self,
        source: &Source,
        comm: CommId,
    ) -> Option<Result<(MessageId, Status)>> {
        let id = self.inbox.oldest_message(&source.pattern)?;
        let Unmatched { claimed, queue, messages, .. } = &mut self.inbox.unmatched;
        let claim = claimed.try_insert((Some(id), comm)).inspect(|_| _ = queue.remove(id));
        Some(claim.map(|claim| (claim, messages[id].status())))
    }

    /// The communicator that a message was claimed on.
    pub fn comm_of_claimed(&self, id: MessageId) -> Result<CommId> {
        let comm = self.inbox.unmatched.claimed.get(id).map(|&(_, comm)| comm);
        comm.ok_or_else(|| {
            error!(Request, "the message is null, already received or not a message")
        })
    }

    /// The messages that wait for a receive, oldest first.
    pub fn unmatched_messages(&self) -> impl Iterator<Item = &Message> {
        let unmatched = &self.inbox.unmatched;
        unmatched.queue.iter().map(|id| &unmatched.messages[id])
    }

    /// The memory that unmatched messages hold.
    #[inline]
    pub fn unmatched_bytes(&self) -> usize {
        self.inbox.unmatched.budget.held
    }

    /// Whether the budget holds a send back here, or another rank's has asked about this one.
    #[inline(always)]
    pub fn wants_reviews(&self) -> bool {
        self.inbox.unmatched.budget.wants_reviews()
    }

    /// How long a rank may sleep before it is to [review the budget](Self::review_budget).
    pub fn next_review(&self) -> Option<Duration> {
        self.wants_reviews().then_some(PATIENCE)
    }

    /// Tells the budget that a rank has looked in vain for a message from `source`, or else for one of
    /// `requests`. `blocked_for` is `None` for a poll. True if that let senders go on.
    #[cold]
    pub fn review_budget(
        &mut self,
        source: Option<&Source>,
        requests: Option<&[RequestId]>,
        blocked_for: Option<Duration>,
    ) -> bool {
        // Only of the program's own messages is it known that they need no other rank.
        let sender = |from: &Source| from.peer.filter(|_| from.pattern.lane() == 0);
        let sender_of = |id| match &self.requests.table.get(id)?.work {
            Work::Receive(receive) => sender(&receive.from),
            _ => None,
        };
        let senders: Option<Vec<_>> = match (source, requests) {
            (Some(from), _) => sender(from).map(|peer| vec![peer]),
            (None, Some(ids)) => ids.iter().copied().map(sender_of).collect(),
            (None, None) => self.inbox.posted.iter().take(POLLED_RECEIVES).map(sender_of).collect(),
        };
        let look = Look { blocked_for, senders: &senders.unwrap_or_default() };
        let Review { to_ask, to_answer, is_raised } =
            self.inbox.unmatched.budget.review(look, Instant::now());
        for (peers, kind) in [(to_ask, Kind::AreYouIdle), (to_answer, Kind::Idle)] {
            peers.into_iter().for_each(|peer| self.send_control(peer, kind, Control::NONE));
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
    pub(crate) fn note_taken(&mut self, peer: PeerId) {
        let budget = &mut self.inbox.unmatched.budget;
        if budget.is_in_force() && budget.note_taken(peer) {
            self.resume_senders();
        }
    }

    /// Stores a message, of which `first` has come.
    pub(crate) fn hold(
        &mut self,
        peer: PeerId,
        opening: Opening,
        first: &[u8],
        offer: Option<Offer>,
    ) -> StoredId {
        let (Opening { envelope, signature, len }, unmatched) =
            (opening, &mut self.inbox.unmatched);
        let has_data = offer.is_none_or(|offer| offer.has_data != 0);
        let mut data = unmatched.storage(if has_data { len } else { first.len() });
        data.extend_from_slice(first);
        let message = Message { peer, envelope, signature, len, data, offer, fetch: None };
        let cost = message.cost();
        let id = unmatched.messages.insert(message);
        unmatched.queue.push(id, envelope);
        match offer {
            _ if has_data && first.len() < len => {
                self.inbox.senders.of(peer).assembling = Some(Assembling::Message(id))
            }
            Some(offer) if offer.is_held_back != 0 => unmatched.budget.hold_send(peer),
            _ => {}
        }
        self.note_activity();
        self.charge(peer, cost);
        id
    }

    /// Removes a message that is no longer queued, after `read` has seen it.
    #[inline]
    pub(crate) fn consume<R>(
        &mut self,
        id: StoredId,
        read: impl FnOnce(&mut Self, &Message) -> R,
    ) -> R {
        let message = self.inbox.unmatched.messages.remove(id).expect("a message is consumed once");
        let result = read(self, &message);
        self.inbox.unmatched.budget.held -= message.cost();
        self.note_taken(message.peer);
        message.offer.inspect(|&offer| self.forget_offer(message.peer, offer));
        self.inbox.unmatched.recycle(message.data);
        result
    }

    /// Takes the data of an unmatched offer into the store, which ends its send.
    pub(crate) fn fetch(&mut self, id: StoredId) {
        let unmatched = &mut self.inbox.unmatched;
        let Some(offer) = unmatched.messages[id].offer.take() else { return };
        if offer.has_data != 0 {
            let peer = unmatched.messages[id].peer;
            return self.send_control(peer, Kind::Settled, Control::about(offer.send, offer.len));
        }
        let data = unmatched.storage(offer.len);
        let message = &mut unmatched.messages[id];
        message.data = data;
        message.data.resize(offer.len, 0);
        // SAFETY: the message keeps its data until the fetch is complete.
        let buffer = unsafe { Buffer::bytes(message.data.as_mut_ptr(), offer.len) };
        let (peer, opening, cost) = (message.peer, message.opening(), message.cost());
        let from = Source { peer: Some(peer), pattern: opening.envelope };
        let fetch = self.unposted_receive(Receive::new(from, buffer));
        self.inbox.unmatched.messages[id].fetch = Some(fetch);
        self.answer_offer(fetch, peer, &opening, offer, &[]);
        self.forget_offer(peer, offer);
        self.charge(peer, cost);
    }

    /// The sender withdraws its offer for `send`, if that is still unmatched.
    pub(crate) fn on_cancel(&mut self, peer: PeerId, send: RequestId) {
        let Unmatched { queue, messages, .. } = &mut self.inbox.unmatched;
        let offer_of = |id| {
            Some((
                id,
                messages[id].offer.filter(|it| it.send == send && messages[id].peer == peer)?,
            ))
        };
        // A pushed send may be over while its message waits here, and its request be used again.
        match queue.iter().filter_map(offer_of).last() {
            None => self.fetch_if_forsaken(peer, send),
            // It is too late to stop the data, so the send completes instead.
            Some((id, offer)) if offer.is_pushed != 0 => self.fetch(id),
            Some((id, _)) => {
                queue.remove(id);
                self.consume(id, |_, _| {});
                self.send_control(peer, Kind::Cancelled, Control::about(send, 0));
            }
        }
    }

    /// A program that has claimed a message in a closed context may never receive it, and its sender waits.
    fn fetch_if_forsaken(&mut self, peer: PeerId, send: RequestId) {
        let is_meant = |message: &Message| {
            message.peer == peer
                && message.offer.is_some_and(|offer| offer.send == send)
                && self.closure_of(message.envelope.context).is_some()
        };
        let found = self.inbox.unmatched.messages.iter().find(|(_, message)| is_meant(message));
        found.map(|(id, _)| id).into_iter().for_each(|id| self.fetch(id));
    }

    /// Keeps a message that has just come, or grown, from any receive if its context is closed.
    #[inline(always)]
    pub(crate) fn withhold_if_closed(&mut self, id: StoredId) {
        if self.is_troubled() {
            std::hint::cold_path();
            let context = self.inbox.unmatched.messages[id].envelope.context;
            if context == WITHHELD || self.closure_of(context).is_some() {
                self.withhold(id);
            }
        }
    }

    pub(crate) fn withhold_messages(&mut self, is_meant: impl Fn(Context) -> bool) {
        let Unmatched { queue, messages, .. } = &self.inbox.unmatched;
        let meant = queue.iter().filter(|&id| is_meant(messages[id].envelope.context));
        meant.collect::<Vec<_>>().into_iter().for_each(|id| self.withhold(id));
    }

    /// One that has been claimed or matched is left to its receive.
    #[inline(never)]
    fn withhold(&mut self, id: StoredId) {
        let Unmatched { queue, messages, .. } = &mut self.inbox.unmatched;
        match queue.remove(id) {
            true if messages[id].is_whole() => self.consume(id, |_, _| {}),
            true => {
                messages[id].envelope.context = WITHHELD;
                queue.push(id, messages[id].envelope);
            }
            false => {}
        }
    }

    /// The sends of a dead peer no longer wait for the budget. Its unfinished messages keep their place and
    /// fail their receives, which would otherwise be given later ones.
    pub(crate) fn release_offers_of(&mut self, peer: PeerId) {
        let Unmatched { messages, budget, .. } = &mut self.inbox.unmatched;
        let ids: Vec<_> =
            messages.iter().filter(|(_, it)| it.peer == peer).map(|it| it.0).collect();
        for id in ids {
            if messages[id]
                .offer
                .as_mut()
                .is_some_and(|it| std::mem::take(&mut it.is_held_back) != 0)
            {
                budget.release_send(peer);
            }
        }
    }

    /// An offer has left the store.
    fn forget_offer(&mut self, peer: PeerId, offer: Offer) {
        if offer.is_pushed != 0 {
            self.inbox.senders.of(peer).unmatched_pushes -= 1;
        } else if offer.is_held_back != 0 {
            self.inbox.unmatched.budget.release_send(peer);
        }
    }

    #[inline]
    fn charge(&mut self, peer: PeerId, cost: usize) {
        let budget = &mut self.inbox.unmatched.budget;
        budget.held += cost;
        if cost > 0 && budget.throttles(peer) {
            self.meter.iter_mut().for_each(|meter| meter.throttles += 1);
            self.send_control(peer, Kind::Throttle, Control::NONE);
        }
    }

    #[cold]
    fn resume_senders(&mut self) {
        for peer in self.inbox.unmatched.budget.resume() {
            self.send_control(peer, Kind::Resume, Control::NONE);
        }
    }

    /// Takes the data of sends that wait only because of the budget, which completes them.
    fn fetch_held_back(&mut self) {
        let messages = self.inbox.unmatched.messages.iter();
        let held_back = messages.filter(|(_, it)| it.offer.is_some_and(|it| it.is_held_back != 0));
        for id in held_back.map(|(id, _)| id).collect::<Vec<_>>() {
            if self.inbox.unmatched.budget.is_spent() {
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
