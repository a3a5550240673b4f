//! The [short cuts](super::shortcut) for peers that an MTL reaches. None leaves work for the
//! background thread.

use super::receive::payload;
use super::shortcut::try_deliver;
use super::wire::{Kind, Opening};
use super::{Destination, Envelope, Source};
use crate::{CommId, Engine, Plain, RequestId, Status};
use ferry_transport::PeerId;
use ferry_transport::sm::copy_bytes;

impl Engine {
    /// A standard send that is complete on return.
    #[inline(always)]
    pub fn try_send_by_mtl(
        &mut self,
        data: Plain,
        rank: i32,
        tag: i32,
        comm: CommId,
    ) -> Option<()> {
        let comm = self.comms.get(comm).filter(|_| tag >= 0)?;
        let peer = comm.remote.peer(rank).filter(|&peer| self.messaging.is_clear(peer))?;
        let envelope = Envelope { context: comm.context, source: comm.rank, tag };
        let header = Opening::encode(Kind::Whole, &Destination { peer, envelope, signature: 0 }, 0);
        let (mtl, mut books) = self.router.sole_mtl(peer)?;
        let frame = ferry_transport::Frame { peer, header, payload: data.base(), len: data.len() };
        // SAFETY: the data is lent for this call.
        mtl.try_inject(peer, header, unsafe { payload(&frame) }).then_some(())?;
        books.sent_frame(data.len());
        self.count_quick_call();
        Some(())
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
        let (peer, polls) = (peer.filter(|_| is_unclaimed)?, self.direct_polls());
        let (mtl, mut books) = self.router.sole_mtl(peer)?;
        let status = mtl.take_next(peer, polls, |frame| {
            let Opening { envelope, signature, .. } = Opening::decode(&frame.header);
            let is_ours =
                Kind::of(&frame.header) == Some(Kind::Whole) && pattern.accepts(&envelope);
            (is_ours && frame.len <= into.len()).then_some(())?;
            // SAFETY: the buffer is lent for this call, and the data fits it.
            unsafe { copy_bytes(frame.payload, into.base(), frame.len) };
            let Envelope { source, tag, .. } = envelope;
            Some(Status { source, tag, bytes: frame.len, cancelled: false, signature })
        })?;
        books.received_frames(1);
        self.count_quick_call();
        Some(status)
    }

    /// Gives a run of small messages to the oldest receives, waiting a moment until `awaited` has one.
    pub(super) fn receive_burst_from_mtl(&mut self, peer: PeerId, awaited: RequestId) {
        let mut polls = self.direct_polls();
        let Some((mtl, mut books)) = self.router.sole_mtl(peer) else { return };
        let requests = &mut self.requests;
        let taken = self.messaging.posted.take_head_while(|pattern, id| {
            let taken = mtl.take_next(peer, polls, |frame| {
                // SAFETY: the frame is released only after this closure.
                let data = unsafe { payload(&frame) };
                try_deliver(frame.header, data, pattern, &mut requests[id]).then_some(())
            });
            polls = if id == awaited { 0 } else { polls };
            taken.is_some()
        });
        books.received_frames(taken);
        self.activity += taken as u64;
        self.count_quick_call();
    }
}
