//! Messages on a peer's first rail, and the completions of all work.

use super::port::{QUEUE_DEPTH, ROUTING_HEADER};
use super::sys::{Completion, IBV_WC_SUCCESS, Target};
use super::{Openib, Work};
use crate::{Frame, Header, PeerId};

/// How many frames are taken for a peer while its connection is being made.
const MAX_EARLY_FRAMES: usize = 64;

/// The start of every message.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Prefix {
    pub header: Header,
    pub kind: u64,
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// The engine's. The others are steps of a [bulk](super::bulk) transfer.
    Frame,
    Exposed,
    Read,
    Piece,
}

impl Openib {
    /// Advances all work. True if anything completed.
    pub(super) fn progress(&mut self) -> bool {
        let mut has_moved = false;
        for port in 0..self.ports.len() {
            let count = self.ports[port].poll(&mut self.completions).unwrap_or_else(|why| {
                self.lose_port(port, &why);
                0
            });
            (0..count).for_each(|at| self.on_completion(port, self.completions[at]));
            has_moved |= count > 0;
        }
        if !self.connecting.is_empty() {
            self.retry_handshakes();
        }
        if !self.waiting.is_empty() {
            self.send_backlogs();
        }
        if has_moved {
            self.advance_transfers();
        }
        has_moved
    }

    #[inline]
    pub(super) fn try_send_message(
        &mut self,
        rank: PeerId,
        prefix: Prefix,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let peer = self.peers.entry(rank).or_default();
        let is_ready = peer.rails[0].as_ref().is_some_and(|rail| rail.is_ready);
        if is_ready && !peer.is_lost {
            // SAFETY: the buffer has room for a prefix and a fragment.
            let write = |buffer: *mut u8| unsafe { write_message(buffer, prefix, fill) };
            return peer.backlog.is_empty()
                && self.try_post(rank, size_of::<Prefix>() + len, write);
        }
        let has_room = peer.backlog.len() < MAX_EARLY_FRAMES;
        if has_room {
            self.queue_message(rank, prefix, len, fill);
        }
        has_room
    }

    /// Sends a message as soon as those before it have gone.
    pub(super) fn queue_message(
        &mut self,
        rank: PeerId,
        prefix: Prefix,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) {
        let mut message = vec![0; size_of::<Prefix>() + len];
        // SAFETY: it has just that room.
        unsafe { write_message(message.as_mut_ptr(), prefix, fill) };
        let peer = self.peers.entry(rank).or_default();
        if peer.is_lost {
            return;
        }
        if peer.backlog.is_empty() {
            self.waiting.push(rank);
        }
        peer.backlog.push_back(message);
        self.connect(rank);
        self.send_backlogs();
    }

    pub(super) fn repost(&mut self, port: usize, slot: u32) {
        if let Err(why) = self.ports[port].post_receive(slot) {
            self.lose_port(port, &why);
        }
    }

    fn send_backlogs(&mut self) {
        for rank in std::mem::take(&mut self.waiting) {
            let mut backlog = std::mem::take(&mut self.peers.entry(rank).or_default().backlog);
            while let Some(message) = backlog.front() {
                // SAFETY: no message is longer than a buffer.
                let write = |to: *mut u8| unsafe { to.copy_from(message.as_ptr(), message.len()) };
                if !self.try_post(rank, message.len(), write) {
                    break;
                }
                backlog.pop_front();
            }
            let peer = self.peers.entry(rank).or_default();
            if !backlog.is_empty() && !peer.is_lost {
                peer.backlog = backlog;
                self.waiting.push(rank);
            }
        }
    }

    #[inline]
    fn try_post(&mut self, rank: PeerId, len: usize, write: impl FnOnce(*mut u8)) -> bool {
        let rail = self.peers.get_mut(&rank).and_then(|peer| peer.rails[0].as_deref_mut());
        let Some(rail) = rail.filter(|rail| rail.is_ready && rail.open < QUEUE_DEPTH) else {
            return false;
        };
        let port = &mut self.ports[rail.port];
        // Leaving as many as it holds, a peer that does not read cannot take all the buffers.
        let is_fair = port.free.len() > rail.open as usize - usize::from(rail.reads);
        let Some(pair) = &rail.pair else { return false };
        let Some(slot) = port.free.pop_if(|_| is_fair) else { return false };
        write(port.buffer(slot));
        rail.open += 1;
        let (span, is_inline) =
            (port.span(port.buffer(slot), len), len <= rail.terms.inline.into());
        let work = Work::Send { slot };
        // SAFETY: the buffer is ours until the send completes.
        if let Err(why) = unsafe { port.post(pair, work, span, Target::default(), is_inline) } {
            self.lose(rank, 0, &why);
        }
        true
    }

    #[inline]
    fn on_completion(&mut self, index: usize, completion: Completion) {
        let (port, work) = (&mut self.ports[index], Work::of(completion.wr_id));
        let (len, has_succeeded) =
            (completion.byte_len as usize, completion.status == IBV_WC_SUCCESS);
        match work {
            Work::Hello { slot } => {
                port.open_hellos -= 1;
                port.free.push(slot);
            }
            Work::Send { slot } => port.free.push(slot),
            Work::Read { .. } => port.open_reads -= 1,
            Work::Doorbell { slot } if has_succeeded => {
                // SAFETY: the adapter has written that many bytes, and is done with the buffer.
                let datagram =
                    unsafe { std::slice::from_raw_parts(port.doorbell_buffer(slot), len) }.to_vec();
                if let Err(why) = port.post_doorbell(slot) {
                    self.lose_port(index, &why);
                }
                return self.on_datagram(index, datagram.get(ROUTING_HEADER..).unwrap_or_default());
            }
            Work::Doorbell { .. } | Work::Receive { .. } => {}
        }
        let Some(&(rank, number)) = port.owners.get(&completion.qp_num) else {
            if !has_succeeded {
                let why =
                    format!("a handshake failed with {}", port.status_name(completion.status));
                self.lose_port(index, &why);
            }
            return;
        };
        let Some(rail) = self.rail(rank, number) else { return };
        rail.open -= u32::from(!matches!(work, Work::Receive { .. }));
        rail.reads -= u8::from(matches!(work, Work::Read { .. }));
        // What arrives shows that the peer's side is set up, should its last hello be lost.
        rail.is_ready = true;
        match work {
            Work::Receive { slot } if has_succeeded => self.on_message(rank, index, slot, len),
            Work::Read { transfer } if has_succeeded => self.on_read(transfer),
            _ if has_succeeded => {}
            _ => {
                self.on_failed(rank, number, &completion);
                if let Work::Receive { slot } = work {
                    self.repost(index, slot);
                }
            }
        }
    }

    #[inline]
    fn on_message(&mut self, peer: PeerId, port: usize, slot: u32, len: usize) {
        let (buffer, len) =
            (self.ports[port].buffer(slot), len.saturating_sub(size_of::<Prefix>()));
        // SAFETY: a buffer is aligned, and longer than its message.
        let Prefix { header, kind } = unsafe { buffer.cast::<Prefix>().read() };
        let payload = buffer.wrapping_add(size_of::<Prefix>());
        if kind == Kind::Frame as u64 {
            return self.arrived.push_back((Frame { peer, header, payload, len }, port, slot));
        }
        // SAFETY: the buffer is not posted again before this is done with.
        let payload = unsafe { std::slice::from_raw_parts(payload, len) };
        if self.on_transfer_step(kind, header, payload).is_none() {
            self.lose(peer, 0, "a message arrived damaged");
        }
        self.repost(port, slot);
    }
}

/// # Safety
/// `buffer` has room for the prefix and for what `fill` writes.
#[inline]
unsafe fn write_message(buffer: *mut u8, prefix: Prefix, fill: impl FnOnce(*mut u8)) {
    // SAFETY: the caller's promise.
    unsafe {
        buffer.cast::<Prefix>().write_unaligned(prefix);
        fill(buffer.add(size_of::<Prefix>()));
    }
}
