//! Large messages out of memory that the host's ranks can map, such as that of `MPI_Alloc_mem`.
//!
//! The receiver copies, unpacks or reduces them straight from the sender's buffer.

use super::copy_choice::{MAPPED_WAYS, Way};
use super::rendezvous::Transfer;
use super::wire::{Method, Offer};
use crate::{Engine, RequestId};
use ferry_transport::PeerId;

/// From this size the two ends share the copying, if neither has anything else to do.
const MIN_HALVED: usize = 64 << 10;

impl Engine {
    /// The offer for a send whose data `peer` can map, if the send waits for its receive anyway.
    #[inline]
    pub(super) fn offer_to_map(&mut self, peer: PeerId, id: RequestId) -> Option<Offer> {
        let buffer = &self.requests[id].as_send().buffer;
        self.router.local(peer).filter(|_| buffer.len() > self.router.limits(peer).eager)?;
        let position = self.heap.position(buffer.dense()?)?;
        // A sender to several peers would hold them all up.
        let has_one_reader = self.messaging.last_mapper.replace(peer) == Some(peer);
        let sharing = if has_one_reader { Offer::MAPPED_AND_IDLE } else { Offer::MAPPED };
        Some(Offer { sharing, ..Offer::new(id, buffer.len(), position) })
    }

    /// Takes the first `len` bytes of such an offer. `landing` is where a plain copy may put them.
    pub(super) fn copy_mapped(
        &mut self,
        transfer: Transfer,
        offer: Offer,
        landing: Option<*mut u8>,
        len: usize,
    ) {
        let from = self.map_position(offer.address, len);
        let Some(from) =
            from.filter(|_| self.start_trial(transfer, &MAPPED_WAYS, len) == Way::Mapped)
        else {
            return self.send_accept(transfer, Method::Frames, 0..len, [0; 2]);
        };
        let are_both_idle = offer.sharing == Offer::MAPPED_AND_IDLE
            && self.messaging.open_sends == 0
            && self.may_spin();
        let landing = landing.filter(|_| are_both_idle && len >= MIN_HALVED);
        let mut own_part = len;
        if let Some(position) = landing.and_then(|landing| self.heap.position(landing)) {
            own_part = (len / 2).next_multiple_of(64);
            let place = [position + own_part as u64, 0];
            self.send_accept(transfer, Method::Mapped, own_part..len, place);
        }
        // SAFETY: the sender lends its buffer, which was just mapped, until it is settled.
        let data = unsafe { std::slice::from_raw_parts(from, own_part) };
        self.requests[transfer.receive].as_receive().store(0, data);
        self.router.bytes_copied += own_part as u64;
        self.send_settled(transfer, own_part);
        self.count_arrived(transfer.receive, own_part);
    }
}
