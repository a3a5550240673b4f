//! Messages on a peer's lead rail, and the completions of all work.
//!
//! When the lead fails, the messages that it had not confirmed are sent again on the next. They are
//! numbered, so that their receiver can drop those that had arrived after all.

use super::connect::Rail;
use super::port::{QUEUE_DEPTH, ROUTING_HEADER};
use super::sys::{Completion, IBV_WC_SUCCESS, Target};
use super::{Openib, Peer, Work};
use crate::{Frame, Header, PeerId};

/// How many frames are taken for a peer while its connection is being made.
const MAX_EARLY_FRAMES: usize = 64;

/// The start of every message.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Prefix {
    header: Header,
    kind: u16,
    len: u16,
    number: u32,
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// The engine's.
    Frame,
    /// The steps of a [bulk](super::bulk) transfer.
    Exposed,
    Read,
    Piece,
    /// Tells the peer of a [detour](super::detour), if nothing else does.
    Farewell,
    /// A stripe on a detour, and its answer.
    Fetch,
    Store,
    Moved,
}

/// A message that has arrived.
pub enum Held {
    Buffer {
        port: usize,
        slot: u32,
    },
    /// It came by another network.
    Copy(Vec<u8>),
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
        if self.transfers.is_copying() {
            self.send_pieces();
        }
        self.post_stripes();
        has_moved
    }

    #[inline]
    pub(super) fn try_send_message(
        &mut self,
        rank: PeerId,
        kind: Kind,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let peer = self.peers.entry(rank).or_default();
        if peer.is_ready() {
            // SAFETY: the buffer has room for a prefix and a fragment.
            let write =
                |peer: &mut Peer, buffer| unsafe { peer.compose(buffer, kind, header, len, fill) };
            return peer.backlog.is_empty()
                && self.try_post(rank, size_of::<Prefix>() + len, write);
        }
        let has_room = peer.backlog.len() < MAX_EARLY_FRAMES && self.detoured.has_room(rank);
        if has_room {
            self.queue_message(rank, kind, header, len, fill);
        }
        has_room
    }

    /// Sends a message as soon as those before it have gone.
    pub(super) fn queue_message(
        &mut self,
        rank: PeerId,
        kind: Kind,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) {
        self.hold_message(rank, kind, header, len, fill);
        if !self.peers[&rank].is_lost {
            self.connect(rank);
            self.send_backlogs();
        }
    }

    /// The same, from the next step of progress on.
    pub(super) fn hold_message(
        &mut self,
        rank: PeerId,
        kind: Kind,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) {
        let peer = self.peers.entry(rank).or_default();
        let mut message = vec![0; size_of::<Prefix>() + len];
        // SAFETY: it has just that room.
        unsafe { peer.compose(message.as_mut_ptr(), kind, header, len, fill) };
        if peer.is_lost {
            return;
        }
        if peer.backlog.is_empty() {
            self.waiting.push(rank);
        }
        peer.backlog.push_back(message);
    }

    #[inline]
    pub(super) fn let_go(&mut self, message: Held) {
        if let Held::Buffer { port, slot } = message
            && let Err(why) = self.ports[port].post_receive(slot)
        {
            self.lose_port(port, &why);
        }
    }

    fn send_backlogs(&mut self) {
        for rank in std::mem::take(&mut self.waiting) {
            let peer = self.peers.entry(rank).or_default();
            match peer.is_detoured {
                true => peer.divert(rank, &mut self.detoured),
                false => peer.review_lead(),
            }
            let mut backlog = std::mem::take(&mut peer.backlog);
            while let Some(message) = backlog.front() {
                // SAFETY: no message is longer than a buffer.
                let write = |_: &mut Peer, to: *mut u8| unsafe {
                    to.copy_from(message.as_ptr(), message.len())
                };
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
    fn try_post(
        &mut self,
        rank: PeerId,
        len: usize,
        write: impl FnOnce(&mut Peer, *mut u8),
    ) -> bool {
        let Some(peer) = self.peers.get_mut(&rank) else { return false };
        let lead = peer.lead;
        let rail = peer.rails[lead].as_deref();
        let Some(rail) = rail.filter(|rail| rail.is_ready && rail.open < QUEUE_DEPTH) else {
            return false;
        };
        let port = &mut self.ports[rail.port];
        // Leaving as many as it holds, a peer that does not read cannot take all the buffers.
        let is_fair = port.free.len() > rail.open as usize - usize::from(rail.stripes);
        let Some(slot) = port.free.pop_if(|_| is_fair) else { return false };
        write(peer, port.buffer(slot));
        let rail = peer.rails[lead].as_deref_mut().expect("it was there a moment ago");
        let pair = rail.pair.as_ref().expect("a rail that is ready has a queue pair");
        rail.open += 1;
        let (span, is_inline) =
            (port.span(port.buffer(slot), len), len <= rail.terms.inline.into());
        let work = Work::Send { slot };
        // SAFETY: the buffer is ours until the send completes.
        if let Err(why) = unsafe { port.post(pair, work, span, Target::default(), is_inline) } {
            self.lose(rank, lead, &why);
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
            Work::Doorbell { slot } if has_succeeded => {
                // SAFETY: the adapter has written that many bytes, and is done with the buffer.
                let datagram =
                    unsafe { std::slice::from_raw_parts(port.doorbell_buffer(slot), len) }.to_vec();
                if let Err(why) = port.post_doorbell(slot) {
                    self.lose_port(index, &why);
                }
                return self.on_datagram(index, datagram.get(ROUTING_HEADER..).unwrap_or_default());
            }
            _ => {}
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
        rail.stripes -= u8::from(matches!(work, Work::Read { .. } | Work::Write { .. }));
        // What arrives shows that the peer's side is set up, should its last hello be lost.
        rail.is_ready = !rail.has_failed;
        if !has_succeeded {
            self.on_failed(rank, number, &completion);
        }
        match work {
            Work::Receive { slot } if has_succeeded => {
                self.on_message(rank, Held::Buffer { port: index, slot }, len)
            }
            // A failed connection would give its own buffers back for ever.
            Work::Receive { slot } if self.ports[index].shares_receives() => {
                self.let_go(Held::Buffer { port: index, slot })
            }
            Work::Send { slot } if !has_succeeded => self.take_back(rank, index, slot),
            Work::Read { stripe } | Work::Write { stripe } => {
                self.on_stripe(index, stripe, has_succeeded)
            }
            _ => {}
        }
        if !has_succeeded {
            self.change_lead(rank);
        }
    }

    #[cold]
    fn take_back(&mut self, rank: PeerId, port: usize, slot: u32) {
        let len = size_of::<Prefix>() + usize::from(self.prefix(&Held::Buffer { port, slot }).len);
        // SAFETY: the buffer still holds the message.
        let message = unsafe { std::slice::from_raw_parts(self.ports[port].buffer(slot), len) };
        self.peers.entry(rank).or_default().returned.push(message.to_vec());
    }

    #[cold]
    fn change_lead(&mut self, rank: PeerId) {
        let peer = self.peers.entry(rank).or_default();
        peer.review_lead();
        if !peer.backlog.is_empty() && !self.waiting.contains(&rank) {
            self.waiting.push(rank);
        }
    }

    #[inline]
    pub(super) fn on_message(&mut self, rank: PeerId, mut message: Held, arrived: usize) {
        let prefix = (arrived >= size_of::<Prefix>()).then(|| self.prefix(&message));
        let is_whole = |prefix: &Prefix| size_of::<Prefix>() + usize::from(prefix.len) == arrived;
        let Some(Prefix { number, .. }) = prefix.filter(is_whole) else {
            self.lose(rank, 0, "a message arrived damaged");
            return self.let_go(message);
        };
        let peer = self.peers.entry(rank).or_default();
        if number != peer.next_in {
            return self.on_stray(rank, message);
        }
        loop {
            let peer = self.peers.entry(rank).or_default();
            peer.next_in = peer.next_in.wrapping_add(1);
            let has_early = !peer.early.is_empty();
            self.deliver(rank, message);
            let Some(next) = has_early.then(|| self.next_early(rank)).flatten() else { return };
            message = next;
        }
    }

    #[inline]
    fn deliver(&mut self, peer: PeerId, message: Held) {
        const DETOUR: u16 = Kind::Farewell as u16;
        let Prefix { header, kind, len, .. } = self.prefix(&message);
        let payload = self.start_of(&message).wrapping_add(size_of::<Prefix>());
        if kind == Kind::Frame as u16 {
            let frame = Frame { peer, header, payload, len: len.into() };
            return self.arrived.push_back((frame, message));
        }
        // SAFETY: the message is not let go before this is done with.
        let payload = unsafe { std::slice::from_raw_parts(payload, len.into()) };
        let outcome = match kind {
            ..DETOUR => self.on_transfer_step(kind, header, payload),
            DETOUR => Some(()),
            _ => self.on_detoured_stripe(peer, kind, header, payload),
        };
        if outcome.is_none() {
            self.lose(peer, 0, "a message arrived damaged");
        }
        self.let_go(message);
    }

    /// Drops a message that has come twice, or keeps one whose forerunners are in another queue.
    #[cold]
    fn on_stray(&mut self, rank: PeerId, message: Held) {
        let (peer, number) = (&self.peers[&rank], self.prefix(&message).number);
        let is_twin = |other: &Held| self.prefix(other).number == number;
        if number.wrapping_sub(peer.next_in).cast_signed() < 0 || peer.early.iter().any(is_twin) {
            self.let_go(message);
        } else {
            self.peers.entry(rank).or_default().early.push(message);
        }
    }

    #[cold]
    fn next_early(&mut self, rank: PeerId) -> Option<Held> {
        let peer = &self.peers[&rank];
        let at = peer.early.iter().position(|it| self.prefix(it).number == peer.next_in)?;
        Some(self.peers.get_mut(&rank)?.early.swap_remove(at))
    }

    #[inline]
    fn start_of(&self, message: &Held) -> *const u8 {
        match message {
            Held::Buffer { port, slot } => self.ports[*port].buffer(*slot),
            Held::Copy(bytes) => bytes.as_ptr(),
        }
    }

    #[inline]
    fn prefix(&self, message: &Held) -> Prefix {
        // SAFETY: a message that is held has a prefix, and the adapter is done with it.
        unsafe { self.start_of(message).cast::<Prefix>().read_unaligned() }
    }
}

impl Peer {
    /// Writes the next message to this peer.
    ///
    /// # Safety
    /// `buffer` has room for a prefix and for the `len` bytes that `fill` writes.
    #[inline]
    unsafe fn compose(
        &mut self,
        buffer: *mut u8,
        kind: Kind,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) {
        let prefix = Prefix { header, kind: kind as u16, len: len as u16, number: self.next_out };
        self.next_out = self.next_out.wrapping_add(1);
        // SAFETY: the caller's promise.
        unsafe {
            buffer.cast::<Prefix>().write_unaligned(prefix);
            fill(buffer.add(size_of::<Prefix>()));
        }
    }

    /// Replaces a lead that never answered, or that has failed and given everything back.
    fn review_lead(&mut self) {
        let is_ready = |rail: &Option<Box<Rail>>| rail.as_ref().is_some_and(|rail| rail.is_ready);
        if !self.is_lost
            && self.rails[self.lead].as_ref().is_some_and(|lead| lead.is_forsaken())
            && let Some(spare) = self.rails.iter().position(is_ready)
        {
            self.lead = spare;
            self.returned.drain(..).rev().for_each(|message| self.backlog.push_front(message));
        }
    }
}
