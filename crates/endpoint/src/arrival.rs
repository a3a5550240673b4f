//! Taking what the transports have, and acting on the frames that need more than a copy.

use crate::inbox::Assembling;
use crate::request::Work;
use crate::wire::{Accept, Control, Kind, Offer, Opening};
use crate::{Endpoint, Envelope, Notice, Outcome, Receive, RequestId, Source, TO_HANDLER};
use ferry_transport::{Event, Frame, PeerId, Transport, WithinHost};

/// A service that takes the messages tagged [`TO_HANDLER`] as they come, with no receive posted.
pub trait Handler {
    /// Takes a message that came in one frame.
    fn on_message(
        &mut self,
        endpoint: &mut Endpoint,
        envelope: Envelope,
        signature: u32,
        data: &[u8],
    );

    /// Makes an [unposted receive](Endpoint::unposted_receive) for any other, which has `len` bytes.
    fn expect(
        &mut self,
        endpoint: &mut Endpoint,
        from: Source,
        signature: u32,
        len: usize,
    ) -> RequestId;
}

impl Endpoint {
    /// Takes the next frame or other event of any transport. False if there was none.
    #[inline(always)]
    pub(crate) fn receive_one(&mut self, handler: &mut dyn Handler) -> bool {
        let mut from_others = false;
        if self.router.has_others() {
            if self.router.checks_frames() {
                return self.step_screened(|this| this.receive_from_others(handler));
            }
            from_others = self.receive_from_others(handler);
        }
        let Some(Event::Frame(frame)) = self.router.within_host().next_event() else {
            return from_others;
        };
        self.on_frame(&Frame { peer: self.router.peer_of_local(frame.peer), ..frame }, handler);
        self.router.within_host().release();
        true
    }

    /// One step of progress on the receive `id` alone, or `None` if anything else needs this rank.
    /// What other ranks have sent early stays in their rings, to be received from there with one copy.
    #[inline]
    pub fn progress_only(&mut self, id: RequestId, handler: &mut dyn Handler) -> Option<bool> {
        let peer = self.sender_of(id).filter(|_| self.inbox.posted.len() <= 1)?;
        let local = self.router.local(peer).filter(|_| self.only_receives())?;
        let Some(frame) = self.router.within_host().peek(local) else { return Some(false) };
        self.on_frame(&Frame { peer, ..frame }, handler);
        self.router.within_host().release_from(local);
        Some(true)
    }

    /// If `id` is a receive from one peer, delivers the run of messages that has come from there,
    /// looking up to `polls` times for the first.
    #[inline(never)]
    pub fn receive_burst(&mut self, id: RequestId, polls: u32) {
        let Some(peer) = self.sender_of(id) else { return };
        let Self { router, inbox, requests, .. } = self;
        router.offer_frames(
            peer,
            polls,
            #[inline(always)]
            |frame| inbox.deliver(requests, frame, None),
        );
        self.count_quick_call();
    }

    /// Whether `from` is a rank of this host that has sent nothing, and nothing else needs this rank.
    #[inline]
    pub fn only_awaits(&mut self, from: &Source) -> bool {
        let local = from.peer.and_then(|peer| self.router.local(peer));
        self.inbox.posted.is_empty()
            && self.only_receives()
            && self.inbox.oldest_message(&from.pattern).is_none()
            && local.is_some_and(|local| self.router.within_host().peek(local).is_none())
    }

    #[inline(always)]
    fn only_receives(&self) -> bool {
        self.outboxes.open_sends == 0 && !self.has_chores()
    }

    #[inline(always)]
    fn sender_of(&self, id: RequestId) -> Option<PeerId> {
        match self.requests.table.get(id)?.work {
            Work::Receive(Receive { from, .. }) => from.peer,
            _ => None,
        }
    }

    #[inline(never)]
    fn receive_from_others(&mut self, handler: &mut dyn Handler) -> bool {
        let (Self { router, job, inbox, requests, .. }, mut has_taken) = (&mut *self, false);
        let take =
            |frame: &Frame| inbox.deliver(requests, frame, None).inspect(|_| has_taken = true);
        match router.next_event(job, take) {
            None => return has_taken,
            Some(Event::Frame(frame)) => {
                self.on_frame(&frame, handler);
                self.router.release();
            }
            Some(Event::BulkSent(token)) => self.on_bulk_sent(token),
            Some(Event::BulkReceived(token, len)) => self.on_bulk_received(token, len),
            Some(Event::Accessed(token)) => {
                self.complete(RequestId::from_bits(token), Outcome::DONE)
            }
            Some(Event::Warning(text)) => self.job.warn_once(&text),
            Some(Event::Caller) => self.note_activity(),
            Some(Event::Detour(..)) => unreachable!("the router sees to it"),
            Some(Event::Lost(peer, why)) => self.requests.announce(Notice::Lost(peer, why)),
        }
        true
    }

    /// Acts on a frame, which the caller releases afterwards.
    #[inline(always)]
    fn on_frame(&mut self, frame: &Frame, handler: &mut dyn Handler) {
        if self.inbox.deliver(&mut self.requests, frame, None).is_none() {
            self.on_undelivered(*frame, handler);
        }
    }

    #[inline(never)]
    fn on_undelivered(&mut self, frame: Frame, handler: &mut dyn Handler) {
        // SAFETY: nothing keeps the slice past this call.
        let (peer, payload) = (frame.peer, unsafe { frame.bytes() });
        let (opening, control) = (Opening::decode(&frame.header), Control::decode(&frame.header));
        let from = Source { peer: Some(peer), pattern: opening.envelope };
        match Kind::of(&frame.header).expect("all ranks run one version, which knows each kind") {
            Kind::Eager if opening.envelope.tag != TO_HANDLER => {
                let id = self.hold(peer, opening, payload, None);
                self.withhold_if_closed(id);
            }
            Kind::Eager if payload.len() == opening.len => {
                self.handle(handler, (peer, opening.envelope), opening.signature, payload)
            }
            Kind::Eager => {
                let id = self.expect(handler, from, opening.signature, opening.len);
                self.inbox.begin_eager(&mut self.requests, id, peer, &opening, payload);
            }
            Kind::More | Kind::Data => {
                let Some(Assembling::Message(id)) = self.inbox.senders.of(peer).assembling else {
                    unreachable!("a fragment belongs to a receive or to an unmatched message")
                };
                self.inbox.unmatched.messages[id].extend(control.bytes, payload);
                self.withhold_if_closed(id);
            }
            Kind::Offer => {
                let (offer, data) = split::<Offer>(payload);
                let opening = Opening { len: offer.len, ..opening };
                let id = match self.inbox.take_oldest_receive(&opening.envelope) {
                    Some(id) => {
                        self.note_taken(peer);
                        id
                    }
                    None if opening.envelope.tag == TO_HANDLER => {
                        self.expect(handler, from, opening.signature, opening.len)
                    }
                    None if offer.is_pushed != 0 => return self.hold_pushed(peer, opening, offer),
                    None => {
                        let id = self.hold(peer, opening, data, Some(offer));
                        return self.withhold_if_closed(id);
                    }
                };
                self.answer_offer(id, peer, &opening, offer, data);
            }
            Kind::Accept => self.on_accept(peer, control, split::<Accept>(payload).0),
            Kind::Written => _ = self.count_arrived(control.theirs, control.bytes),
            Kind::Settled => self.on_settled(peer, control.theirs, control.bytes),
            Kind::Cancel => self.on_cancel(peer, control.mine),
            Kind::Cancelled => self.end_cancelled_send(control.theirs),
            Kind::AreYouIdle => self.inbox.unmatched.budget.on_question(peer),
            Kind::Idle => self.inbox.unmatched.budget.on_answer(peer),
            kind @ (Kind::Throttle | Kind::Resume) => {
                self.outboxes.peers.of(peer).is_throttled = kind == Kind::Throttle
            }
        }
    }

    pub(crate) fn count_arrived(&mut self, id: RequestId, bytes: usize) -> bool {
        self.inbox.count_arrived(&mut self.requests, id, bytes)
    }
}

/// The structure at the start of a payload, and the rest.
fn split<T: Copy>(payload: &[u8]) -> (T, &[u8]) {
    let (head, rest) = payload.split_at(size_of::<T>());
    // SAFETY: `head` has the size of `T`, which is made of plain integers.
    (unsafe { head.as_ptr().cast::<T>().read_unaligned() }, rest)
}
