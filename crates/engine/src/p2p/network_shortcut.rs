//! The [short cuts](super::shortcut) for peers that an MTL or `tcp` reaches.

use super::wire::{Kind, Opening};
use super::{Destination, Envelope, Source, landing};
use crate::{CommId, Engine, Plain, RequestId, Status};
use ferry_transport::sm::copy_bytes;
use ferry_transport::{PeerId, Transport};
use std::ptr::slice_from_raw_parts;

impl Engine {
    /// Whether the short cut for sends can apply.
    pub fn has_network(&self) -> bool {
        self.router.has_network()
    }

    /// Whether the one for receives can.
    pub fn has_mtl(&self) -> bool {
        self.router.has_mtl()
    }

    /// [`Self::try_send`] for a process that has a network. True if that holds frames now, for which
    /// the caller must see to the background thread.
    #[inline(always)]
    pub fn try_send_with_network(
        &mut self,
        data: Plain,
        rank: i32,
        tag: i32,
        comm: CommId,
    ) -> Option<bool> {
        let comm = self.comms.get(comm).filter(|_| tag >= 0)?;
        let envelope = Envelope { context: comm.context, source: comm.rank, tag };
        let to = Destination { peer: comm.remote.peer(rank)?, envelope, signature: 0 };
        let far = self.try_send_plain_by_mtl(&to, data).or_else(|| self.try_send_by_tcp(&to, data));
        let far = far.inspect(|_| self.count_quick_call());
        far.or_else(|| self.try_send_plain(&to, data).then_some(false))
    }

    #[inline(always)]
    fn try_send_by_tcp(&mut self, to: &Destination, data: Plain) -> Option<bool> {
        let (tcp, mut books) = self.router.sole_tcp(to.peer)?;
        let (limits, len) = (tcp.limits(to.peer), data.len());
        let is_whole = len <= limits.eager.min(limits.fragment) && self.messaging.is_clear(to.peer);
        // SAFETY: the data is lent for this call, and the transport gives room for it.
        let fill = move |room| unsafe { copy_bytes(data.base(), room, len) };
        (is_whole && tcp.try_send(to.peer, Opening::encode(Kind::Whole, to, 0), len, fill)).then(
            || {
                books.sent_frame(len);
                tcp.holds_frames()
            },
        )
    }

    /// The same through an MTL, for callers inside the engine.
    #[inline(never)]
    pub(super) fn try_lend_whole(&mut self, to: &Destination, data: Plain) -> bool {
        self.try_send_plain_by_mtl(to, data).is_some()
    }

    #[inline(always)]
    fn try_send_plain_by_mtl(&mut self, to: &Destination, data: Plain) -> Option<bool> {
        let (mtl, mut books) = self.router.sole_mtl(to.peer)?;
        let is_whole = data.len() <= mtl.whole_limit(to.peer) && self.messaging.is_clear(to.peer);
        let (header, payload) =
            (Opening::encode(Kind::Whole, to, 0), slice_from_raw_parts(data.base(), data.len()));
        // SAFETY: the data is lent for this call.
        (is_whole && unsafe { mtl.try_send_from(to.peer, header, payload) }).then(|| {
            books.sent_frame(data.len());
            mtl.holds_frames()
        })
    }

    /// A blocking receive of the next frame of an MTL.
    #[inline(always)]
    pub fn try_recv_by_mtl(
        &mut self,
        into: Plain,
        rank: i32,
        tag: i32,
        comm: CommId,
    ) -> Option<Status> {
        let Source { peer, pattern } = self.plain_source(rank, tag, comm)?;
        let is_unclaimed =
            self.messaging.unmatched.queue.len() == 0 && self.messaging.posted.len() == 0;
        let (peer, polls) = (peer.filter(|_| is_unclaimed)?, self.mtl_polls());
        // The fragments of a longer message land without a detour only if its receive is posted.
        let (mtl, mut books) =
            self.router.sole_mtl(peer).filter(|(mtl, _)| into.len() <= mtl.whole_limit(peer))?;
        let mut status = None;
        mtl.offer_frames(polls, |frame| {
            let Opening { envelope, signature, .. } = Opening::decode(&frame.header);
            let is_ours = frame.peer == peer
                && Kind::of(&frame.header) == Some(Kind::Whole)
                && pattern.accepts(&envelope);
            if !is_ours || frame.len > into.len() || status.is_some() {
                return false;
            }
            // SAFETY: the buffer is lent for this call, and the data fits it.
            unsafe { copy_bytes(frame.payload, into.base(), frame.len) };
            let Envelope { source, tag, .. } = envelope;
            status = Some(Status { source, tag, bytes: frame.len, cancelled: false, signature });
            true
        });
        status.is_some().then(|| books.received_frame(peer))?;
        self.count_quick_call();
        status
    }

    /// Gives a run of frames to the posted receives, waiting a moment until `awaited` has its message.
    pub(super) fn receive_burst_from_mtl(&mut self, peer: PeerId, awaited: RequestId) {
        let polls = self.mtl_polls();
        let Some((mtl, mut books)) = self.router.sole_mtl(peer) else { return };
        let mut landing = landing!(self);
        while landing.requests[awaited].state == crate::request::State::Active
            && landing.ready.is_empty()
            && mtl.offer_frames(polls, |frame| {
                landing.take(frame).then(|| books.received_frame(frame.peer)).is_some()
            }) > 0
        {}
        self.count_quick_call();
    }

    /// A library's round trip is longer than a ring's.
    #[inline(always)]
    fn mtl_polls(&self) -> u32 {
        (self.direct_polls() - 1) * 4 + 1
    }
}
