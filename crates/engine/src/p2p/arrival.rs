//! What each kind of frame does when it arrives.

use super::receive::payload;
use super::wire::{Accept, Control, Kind, Offer, Opening};
use super::{Assembling, Envelope};
use crate::window::is_order;
use crate::{Context, Engine, Plain, RequestId, Status};
use ferry_transport::{Frame, Header, PeerId, Transport};

impl Engine {
    /// Acts on a frame, which the caller releases afterwards.
    #[inline(always)]
    pub(crate) fn on_frame(&mut self, frame: &Frame) {
        // SAFETY: nothing keeps the slice past this call.
        let payload = unsafe { payload(frame) };
        match Kind::of(&frame.header) {
            Some(Kind::Whole) => {
                _ = self.on_eager(frame.peer, Opening::decode(&frame.header), frame.len, payload);
            }
            Some(kind) => self.on_other_frame(frame.peer, kind, &frame.header, payload),
            None => self.fail(format_args!(
                "a frame of unknown kind came from {}",
                self.describe_peer(frame.peer)
            )),
        }
    }

    /// A small contiguous message to oneself is matched on the spot, unless it would overtake.
    #[inline(always)]
    pub(super) fn try_deliver_to_self(
        &mut self,
        envelope: Envelope,
        signature: u32,
        data: Plain,
    ) -> bool {
        let loopback = &self.router.loopback;
        let is_eager = loopback.is_empty() && data.len() <= loopback.limits(self.me).eager;
        if is_eager {
            self.deliver_to_self(envelope.context, envelope.source, envelope.tag, signature, data);
        }
        is_eager
    }

    #[inline(never)]
    fn deliver_to_self(
        &mut self,
        context: Context,
        source: i32,
        tag: i32,
        signature: u32,
        data: Plain,
    ) {
        let opening =
            Opening { envelope: Envelope { context, source, tag }, signature, eager_len: 0 };
        let frame = Frame { peer: self.me, header: [0; 3], payload: data.base(), len: data.len() };
        // SAFETY: the data is lent for this call.
        self.on_eager(self.me, opening, data.len(), unsafe { payload(&frame) });
    }

    #[inline(always)]
    fn on_eager(&mut self, peer: PeerId, opening: Opening, len: usize, first: &[u8]) -> Assembling {
        match self.take_posted(&opening) {
            Some(id) => {
                self.begin_eager(id, &opening, len, first);
                Assembling::Receive(id)
            }
            None if is_order(&opening.envelope) => self.on_eager_order(peer, opening, len, first),
            None => Assembling::Message(self.hold(peer, opening, len, first, None)),
        }
    }

    /// A window takes its orders as they come, with no receive posted.
    #[inline(never)]
    fn on_eager_order(
        &mut self,
        peer: PeerId,
        opening: Opening,
        len: usize,
        first: &[u8],
    ) -> Assembling {
        if first.len() == len {
            self.on_order(&opening.envelope, opening.signature, first);
            return Assembling::Receive(Control::NOBODY);
        }
        let id = self.expect_order(peer, &opening.envelope, opening.signature, len);
        self.begin_eager(id, &opening, len, first);
        Assembling::Receive(id)
    }

    #[inline(always)]
    fn take_posted(&mut self, opening: &Opening) -> Option<RequestId> {
        let posted = &mut self.messaging.posted;
        let id = posted.first_accepting(&opening.envelope)?;
        posted.remove(id);
        Some(id)
    }

    #[inline(never)]
    fn on_other_frame(&mut self, peer: PeerId, kind: Kind, header: &Header, payload: &[u8]) {
        let (opening, control) = (Opening::decode(header), Control::decode(header));
        match kind {
            Kind::Whole | Kind::Head => {
                let destination = self.on_eager(peer, opening, opening.eager_len, payload);
                self.messaging.peer(peer).assembling = Some(destination);
            }
            Kind::More => self.on_more(peer, control.bytes, payload),
            Kind::Offer => {
                let (offer, data) = split::<Offer>(payload);
                match self.take_posted(&opening) {
                    Some(id) => {
                        self.note_taken(peer);
                        self.answer_offer(id, peer, &opening, offer, data)
                    }
                    None if is_order(&opening.envelope) => {
                        let id = self.expect_order(
                            peer,
                            &opening.envelope,
                            opening.signature,
                            offer.len,
                        );
                        self.answer_offer(id, peer, &opening, offer, data)
                    }
                    None if offer.is_pushed != 0 => self.hold_pushed(peer, opening, offer),
                    None => drop(self.hold(peer, opening, offer.len, data, Some(offer))),
                }
            }
            Kind::Accept => self.on_accept(peer, control, split::<Accept>(payload).0),
            Kind::Data => self.on_fragment(control.theirs, control.bytes, payload),
            Kind::Written => drop(self.count_arrived(control.theirs, control.bytes)),
            Kind::Settled => self.settle(control.theirs, control.bytes),
            Kind::Cancel => self.on_cancel(peer, control.mine),
            Kind::Cancelled => self.end_send(control.theirs, Status::CANCELLED),
            Kind::AreYouIdle => self.messaging.unmatched.budget.on_question(peer),
            Kind::Idle => self.messaging.unmatched.budget.on_answer(peer),
            Kind::Throttle | Kind::Resume => {
                self.messaging.peer(peer).is_throttled = kind == Kind::Throttle
            }
        }
    }

    fn on_more(&mut self, peer: PeerId, offset: usize, fragment: &[u8]) {
        match self
            .messaging
            .peer(peer)
            .assembling
            .expect("a message's head comes before its other fragments")
        {
            Assembling::Receive(id) => self.on_fragment(id, offset, fragment),
            Assembling::Message(id) => {
                let message = &mut self.messaging.unmatched.messages[id];
                assert!(
                    message.data.len() == offset && offset + fragment.len() <= message.len,
                    "fragments arrive in order"
                );
                message.data.extend_from_slice(fragment);
            }
        }
    }

    fn on_fragment(&mut self, id: RequestId, offset: usize, fragment: &[u8]) {
        self.requests[id].as_receive().store(offset, fragment);
        self.count_arrived(id, fragment.len());
    }

    fn on_cancel(&mut self, peer: PeerId, send: RequestId) {
        let unmatched = &mut self.messaging.unmatched;
        let is_it = |message: &super::Message| {
            message.peer == peer && message.offer.is_some_and(|offer| offer.send == send)
        };
        // A pushed send may be over while its message waits here, and its request be used again.
        let Some(id) = unmatched.queue.iter().filter(|&id| is_it(&unmatched.messages[id])).last()
        else {
            return;
        };
        if unmatched.messages[id].is_pushed() {
            // It is too late to stop the data, so the send completes instead.
            return self.fetch(id);
        }
        unmatched.queue.remove(id);
        self.consume(id, |_, _| {});
        self.send_control(peer, Kind::Cancelled, Control::about(send, 0), None);
    }
}

/// The structure at the start of a payload, and the rest.
fn split<T: Copy>(payload: &[u8]) -> (T, &[u8]) {
    let (head, rest) = payload.split_at(size_of::<T>());
    // SAFETY: `head` has the size of `T`, which is made of plain integers.
    (unsafe { head.as_ptr().cast::<T>().read_unaligned() }, rest)
}
