//! Messages whose data follows their offer at once, under a tag of an MTL's.
//!
//! The receiver answers nothing: it hands the tag and its buffer to the library.

use super::Receive;
use super::send::{Mode, Send};
use super::wire::{Kind, Offer, Opening};
use crate::router::Router;
use crate::{Buffer, Engine, RequestId};
use ferry_transport::mtl::MAX_OPEN_PUSHES;
use ferry_transport::{PeerId, Transport};

/// A library stores small unmatched messages outside our budget, and some stall once they hold 64.
/// Those that it holds back at their sender never reach this number.
const MAX_UNMATCHED: u16 = MAX_OPEN_PUSHES + 16;

/// `None` if the send must go some other way, and otherwise whether there was room for it.
#[inline]
pub(super) fn try_push(router: &mut Router, id: RequestId, send: &Send) -> Option<bool> {
    let (peer, len) = (send.to.peer, send.buffer.len());
    let (mtl, mut books) = router.sole_mtl(peer)?;
    let data = send.buffer.dense().filter(|_| send.mode == Mode::Standard)?;
    let tag = mtl.push_tag(peer, len)?;
    let offer = Offer { is_pushed: 1, ..Offer::new(id, len, tag) };
    // SAFETY: the transport gives room for the offer.
    let fill = |room: *mut u8| unsafe { room.cast::<Offer>().write_unaligned(offer) };
    let header = Opening::encode(Kind::Offer, &send.to, 0);
    let is_sent = mtl.try_send(peer, header, size_of::<Offer>(), fill);
    if is_sent {
        // SAFETY: the buffer is lent until the send completes.
        unsafe { mtl.push(peer, id.bits(), tag, data, len) };
        books.sent_frame(size_of::<Offer>());
        books.pushed(id.bits(), len);
    }
    Some(is_sent)
}

impl Engine {
    /// Stores the offer. A message within the eager limit does not wait for its receive.
    pub(super) fn hold_pushed(&mut self, peer: PeerId, opening: Opening, offer: Offer) {
        let id = self.hold(peer, opening, offer.len, &[], Some(offer));
        let state = self.messaging.peer(peer);
        state.unmatched_pushes += 1;
        if state.unmatched_pushes > MAX_UNMATCHED || offer.len <= self.router.limits(peer).eager {
            self.fetch(id);
        }
    }

    pub(super) fn receive_pushed(
        &mut self,
        id: RequestId,
        peer: PeerId,
        opening: &Opening,
        offer: Offer,
    ) {
        let request = &mut self.requests[id];
        let receive = request.as_receive();
        let fits = offer.len <= receive.buffer.len() && receive.combine.is_none();
        let (landing, from) = (receive.buffer.dense().filter(|_| fits), receive.from);
        request.outcome = receive.outcome(opening, offer.len);
        if let Some(landing) = landing {
            // SAFETY: the buffer is lent until the receive completes.
            return unsafe { self.land(id, peer, offer, landing) };
        }
        // The library delivers all of it, to one place.
        let mut stage = Vec::<u8>::with_capacity(offer.len);
        let staging = self.unposted_receive(Receive::new(from, Buffer::empty()));
        // SAFETY: the continuation keeps the stage, and reads it only once it is filled.
        unsafe { self.land(staging, peer, offer, stage.as_mut_ptr()) };
        self.then(staging, move |engine, _| {
            // SAFETY: it is filled now.
            unsafe { stage.set_len(offer.len) };
            engine.requests[id].as_receive().store(0, &stage);
            engine.mark_complete(id);
        });
    }

    /// # Safety
    /// `landing` has room for the message until the receive `id` completes.
    unsafe fn land(&mut self, id: RequestId, peer: PeerId, offer: Offer, landing: *mut u8) {
        self.requests[id].as_receive().missing = offer.len;
        let (mtl, mut books) = self.router.mtl(peer).expect("both ends choose the same transport");
        books.accepted_push(id.bits());
        // SAFETY: the caller's promise.
        unsafe { mtl.expect_tag(peer, id.bits(), offer.address, landing, offer.len) };
    }
}
