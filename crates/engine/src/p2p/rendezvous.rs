//! Moving a message whose sender waited for the receive.

use super::copy_choice::{MTL_WAYS, Way};
use super::outbox::Range;
use super::wire::{Accept, Control, Kind, Method, Offer, Opening};
use crate::{Engine, RequestId};
use ferry_transport::sm::{Neighbour, copy_bytes};
use ferry_transport::{PeerId, Token};
use std::time::Instant;

/// A matched offer, as its receiver sees it.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) peer: PeerId,
    pub(super) send: RequestId,
    pub(super) receive: RequestId,
}

impl Engine {
    /// Tells the sender of a matched offer what to send, and how.
    pub(super) fn answer_offer(
        &mut self,
        id: RequestId,
        peer: PeerId,
        opening: &Opening,
        offer: Offer,
        data: &[u8],
    ) {
        if offer.is_pushed != 0 {
            return self.receive_pushed(id, peer, opening, offer);
        }
        let transfer = Transfer { peer, send: offer.send, receive: id };
        let request = &mut self.requests[id];
        let receive = request.as_receive();
        let wanted = offer.len.min(receive.buffer.len());
        receive.store(0, data);
        receive.missing = wanted;
        let landing =
            receive.buffer.dense().filter(|_| offer.address != 0 && receive.combine.is_none());
        request.outcome = receive.outcome(opening, offer.len);
        if offer.has_data != 0 || wanted == 0 {
            self.send_settled(transfer, offer.len);
            return self.mark_complete(id);
        }
        if wanted < offer.len {
            self.send_settled(transfer, offer.len - wanted);
        }
        match (landing, self.router.local(peer)) {
            _ if offer.sharing != Offer::PRIVATE => {
                self.copy_mapped(transfer, offer, landing, wanted)
            }
            (Some(landing), Some(local)) => {
                self.copy_within_host(transfer, local, offer.address, landing, wanted)
            }
            (Some(landing), None) if wanted == offer.len && self.chooses_bulk(transfer, wanted) => {
                // SAFETY: the buffer is lent until the receive completes.
                match unsafe { self.router.expect_bulk(peer, id.bits(), landing, wanted) } {
                    Some(key) => self.send_accept(transfer, Method::Bulk, 0..wanted, key),
                    None => self.send_accept(transfer, Method::Frames, 0..wanted, [0; 2]),
                }
            }
            _ => self.send_accept(transfer, Method::Frames, 0..wanted, [0; 2]),
        }
    }

    pub(super) fn on_accept(&mut self, peer: PeerId, control: Control, accept: Accept) {
        let range = Range::accepted(control, accept);
        let data =
            self.requests[range.send].as_send().buffer.slice(range.offset, accept.len).dense();
        // SAFETY: the range is inside the send's buffer.
        let write =
            |data: *mut u8| unsafe { self.write_across(peer, control.method, data, accept) };
        if data.and_then(write).is_some() {
            self.router.bytes_copied += accept.len as u64;
            self.send_control(peer, Kind::Written, Control::about(range.receive, accept.len), None);
            return self.settle(range.send, accept.len);
        }
        self.queue_range(peer, range);
    }

    /// Writes an accepted range straight into the receive's buffer, if `method` is a way to.
    ///
    /// # Safety
    /// `data` is readable for the range's length.
    unsafe fn write_across(
        &mut self,
        peer: PeerId,
        method: Method,
        data: *const u8,
        Accept { len, place: [to, _] }: Accept,
    ) -> Option<()> {
        // SAFETY: the caller's promise, and the receiver has offered that part of its buffer.
        unsafe {
            match method {
                Method::Kernel => {
                    self.neighbour(self.router.local(peer)?)?.write(data, to, len).then_some(())
                }
                Method::Mapped => self.map_position(to, len).map(|to| copy_bytes(data, to, len)),
                Method::Frames | Method::Bulk => None,
            }
        }
    }

    pub(crate) fn on_bulk_sent(&mut self, token: Token) {
        let id = RequestId::from_bits(token);
        let len = self.requests[id].as_send().buffer.len();
        self.settle(id, len);
    }

    pub(crate) fn on_bulk_received(&mut self, token: Token, len: usize) {
        if !self.count_arrived(RequestId::from_bits(token), len) {
            self.fail(format_args!("a transport delivered only {len} bytes of a longer message"));
        }
    }

    /// Access to the private memory of the host's rank `local`, if that is allowed.
    pub fn neighbour(&mut self, local: PeerId) -> Option<Neighbour> {
        self.messaging.kernel_copy.is_allowed().then(|| self.router.sm.neighbour(local))?
    }

    fn chooses_bulk(&mut self, transfer: Transfer, len: usize) -> bool {
        let peer = transfer.peer;
        let is_near = self.router.sole_mtl(peer).is_some_and(|(mtl, _)| mtl.is_near(peer));
        len >= self.router.limits(peer).bulk
            && (!is_near || self.start_trial(transfer, &MTL_WAYS, len) != Way::Pipelined)
    }

    /// Chooses one of `ways`, and has the receive time it.
    pub(super) fn start_trial(&mut self, transfer: Transfer, ways: &[Way], len: usize) -> Way {
        // An MTL has no pool, and ranks that share a core find theirs cold at every turn.
        let warms_up = self.router.local(transfer.peer).is_some() && !self.job.is_crowded();
        let trial = self.messaging.peer(transfer.peer).timings.choose(
            ways,
            warms_up,
            transfer.peer,
            len,
            Instant::now(),
        );
        self.requests[transfer.receive].as_receive().trial = Some(Box::new(trial));
        trial.way
    }

    fn copy_within_host(
        &mut self,
        transfer: Transfer,
        local: PeerId,
        from: u64,
        to: *mut u8,
        len: usize,
    ) {
        let Some(neighbour) = self.neighbour(local) else {
            return self.send_accept(transfer, Method::Frames, 0..len, [0; 2]);
        };
        let own_part = match self.start_trial(transfer, self.messaging.kernel_copy.ways(len), len) {
            Way::Pipelined => return self.send_accept(transfer, Method::Frames, 0..len, [0; 2]),
            Way::KernelWhole | Way::Mapped => len,
            Way::KernelHalves => {
                let half = (len / 2).next_multiple_of(64).min(len - 1);
                self.send_accept(transfer, Method::Kernel, half..len, [to as u64 + half as u64, 0]);
                half
            }
        };
        if own_part == 0 {
            return;
        }
        // SAFETY: the receive's buffer holds `len` bytes.
        if unsafe { neighbour.read(from, to, own_part) } {
            self.router.bytes_copied += own_part as u64;
            self.send_settled(transfer, own_part);
            self.count_arrived(transfer.receive, own_part);
        } else {
            // The kernel refuses some memory, such as a device's, even between willing processes.
            self.send_accept(transfer, Method::Frames, 0..own_part, [0; 2]);
        }
    }

    pub(super) fn send_accept(
        &mut self,
        transfer: Transfer,
        method: Method,
        range: std::ops::Range<usize>,
        place: [u64; 2],
    ) {
        let control =
            Control { theirs: transfer.send, bytes: range.start, mine: transfer.receive, method };
        self.send_control(
            transfer.peer,
            Kind::Accept,
            control,
            Some(Accept { len: range.len(), place }),
        );
    }

    pub(super) fn send_settled(&mut self, transfer: Transfer, bytes: usize) {
        self.send_control(transfer.peer, Kind::Settled, Control::about(transfer.send, bytes), None);
    }
}
