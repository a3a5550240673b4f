//! Messages whose data follows their offer at once, under a tag of the transport's.
//!
//! The receiver answers nothing: it hands the tag and its buffer to the transport.

use crate::outbox::send_offer;
use crate::wire::{Offer, Opening};
use crate::{Buffer, Endpoint, Mode, Receive, RequestId};
use ferry_transport::{MAX_OPEN_PUSHES, PeerId};

/// A library stores small unmatched messages outside our budget, and some stall once they hold 64.
/// Those that it holds back at their sender never reach this number.
const MAX_UNMATCHED: u16 = MAX_OPEN_PUSHES + 16;

impl Endpoint {
    /// `None` if the send must go some other way, and otherwise whether there was room for it.
    pub(crate) fn try_push(&mut self, id: RequestId) -> Option<bool> {
        let send = self.requests.table[id].as_send();
        let (peer, len) = (send.to.peer, send.buffer.len());
        let data = send.buffer.dense().filter(|_| send.mode == Mode::Standard)?;
        let tag = self.router.push_tag(peer, len)?;
        let is_sent =
            send_offer(&mut self.router, send, Offer { is_pushed: 1, ..Offer::new(id, len, tag) });
        if is_sent {
            // SAFETY: the buffer is lent until the send completes.
            unsafe { self.router.push(peer, id.bits(), tag, data, len) };
        }
        Some(is_sent)
    }

    /// Stores the offer. A message within the eager limit does not wait for its receive.
    pub(crate) fn hold_pushed(&mut self, peer: PeerId, opening: Opening, offer: Offer) {
        let id = self.hold(peer, opening, &[], Some(offer));
        let sender = self.inbox.senders.of(peer);
        sender.unmatched_pushes += 1;
        if sender.unmatched_pushes > MAX_UNMATCHED || offer.len <= self.router.limits(peer).eager {
            self.fetch(id);
        }
        self.withhold_if_closed(id);
    }

    /// `landing` is where a plain copy may put all of the message, if anywhere.
    pub(crate) fn receive_pushed(
        &mut self,
        id: RequestId,
        peer: PeerId,
        offer: Offer,
        landing: Option<*mut u8>,
    ) {
        if let Some(landing) = landing {
            // SAFETY: the buffer is lent until the receive completes.
            return unsafe { self.land(id, peer, offer, landing) };
        }
        // The transport delivers all of it, to one place.
        let mut stage = Vec::<u8>::with_capacity(offer.len);
        let from = self.requests.table[id].as_receive().from;
        let staging = self.unposted_receive(Receive::new(from, Buffer::empty()));
        // SAFETY: the continuation keeps the stage, and reads it only once it is filled.
        unsafe { self.land(staging, peer, offer, stage.as_mut_ptr()) };
        self.then(staging, move |endpoint, _| {
            // SAFETY: it is filled now.
            unsafe { stage.set_len(offer.len) };
            endpoint.requests.table[id].as_receive().store(0, &stage);
            endpoint.requests.complete_if(id, |_| true);
        });
    }

    /// # Safety
    /// `landing` has room for the message until the receive `id` completes.
    unsafe fn land(&mut self, id: RequestId, peer: PeerId, offer: Offer, landing: *mut u8) {
        self.requests.table[id].as_receive().missing = offer.len;
        // SAFETY: the caller's promise.
        unsafe { self.router.expect_push(peer, id.bits(), offer.address, landing, offer.len) };
    }
}
