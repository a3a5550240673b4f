//! Handing sends to the library, in order, and keeping those that it refuses.

use super::operation::{Handle, Kind, Label, Purpose, SEQUENCE};
use super::tagged::{Link, Started};
use super::{Mtl, Peer};
use crate::{Event, Header, PeerId};

impl Mtl {
    /// Numbers a filled frame, appends its header and sends it.
    #[inline]
    pub(super) fn send_frame(&mut self, mut operation: Handle, header: Header) {
        let peer = &mut self.peers[operation.peer as usize];
        if peer.is_gone {
            self.lose(operation.peer, "it has closed its endpoint");
            return self.pool.give_back(operation);
        }
        let ticket = &mut operation.ticket;
        // SAFETY: the operation has room for the largest payload and a header.
        let (repeats, added) = unsafe { peer.abbreviate(header, ticket.data.add(ticket.len)) };
        (ticket.tag, ticket.len) = (peer.label(self.me, repeats).tag(), ticket.len + added);
        peer.count_frame(header);
        peer.buffered += 1;
        self.open_frames += 1;
        self.send_in_turn(operation);
    }

    #[inline]
    pub(super) fn send_in_turn(&mut self, operation: Handle) {
        let rank = operation.peer;
        if !self.peers[rank as usize].backlog.is_empty() || !self.hand_over(operation) {
            self.peers[rank as usize].backlog.push_back(operation);
            self.list(rank);
        }
    }

    /// Sends a notice, with the credits that are owed, now or as soon as the library takes it.
    pub(super) fn notify(&mut self, rank: PeerId, kind: Kind) {
        let peer = &mut self.peers[rank as usize];
        if !peer.is_gone {
            peer.notice = peer.notice.max(Some(kind));
            if !self.serve(rank) {
                self.list(rank);
            }
        }
    }

    pub(super) fn serve_waiting(&mut self) {
        let mut at = 0;
        while let Some(&rank) = self.waiting.get(at) {
            if self.serve(rank) {
                self.peers[rank as usize].is_waiting = false;
                self.waiting.swap_remove(at);
            } else {
                at += 1;
            }
        }
    }

    /// Acts on the end of a send.
    #[inline]
    pub(super) fn on_sent(&mut self, mut operation: Handle) {
        let peer = &mut self.peers[operation.peer as usize];
        match operation.purpose {
            Purpose::Frame if !peer.is_gone => {
                peer.buffered -= 1;
                self.open_frames -= 1;
            }
            Purpose::BulkOut(progress) => {
                if let Some(progress) = operation.advance(progress) {
                    operation.purpose = Purpose::BulkOut(progress);
                    return self.send_in_turn(operation);
                }
                self.open_bulk -= 1;
                self.events.push_back(Event::BulkSent(progress.token));
            }
            Purpose::Push(token) => {
                if !peer.is_gone {
                    peer.open_pushes -= 1;
                    self.open_pushes -= 1;
                }
                self.events.push_back(Event::BulkSent(token));
            }
            _ => {}
        }
        self.pool.give_back(operation);
    }

    /// A notice may well find its peer gone. Anything else that fails is a loss.
    #[cold]
    pub(super) fn on_failed(&mut self, operation: Handle, why: &str) {
        match operation.purpose {
            Purpose::Notice => self.forget(operation.peer),
            Purpose::Listen | Purpose::Frame | Purpose::Push(_) => self.lose(operation.peer, why),
            Purpose::BulkOut(_) | Purpose::BulkIn(_) => {
                self.open_bulk -= 1;
                self.lose(operation.peer, why);
            }
        }
        self.pool.give_back(operation);
    }

    fn list(&mut self, rank: PeerId) {
        if !std::mem::replace(&mut self.peers[rank as usize].is_waiting, true) {
            self.waiting.push(rank);
        }
    }

    /// True once nothing waits for `rank`.
    fn serve(&mut self, rank: PeerId) -> bool {
        while let Some(operation) = self.peers[rank as usize].backlog.pop_front() {
            if !self.hand_over(operation) {
                self.peers[rank as usize].backlog.push_front(operation);
                return false;
            }
        }
        let Peer { notice: Some(kind), owed: credits, .. } = self.peers[rank as usize] else {
            return true;
        };
        let mut operation = self.pool.take(Purpose::Notice, rank);
        operation.ticket.tag =
            Label { kind, sender: self.me, sequence: 0, credits, repeats: 0 }.tag();
        operation.ticket.len = 0;
        let is_taken = self.hand_over(operation);
        if is_taken {
            let peer = &mut self.peers[rank as usize];
            (peer.notice, peer.owed) = (None, 0);
        } else {
            self.pool.give_back(operation);
        }
        is_taken
    }

    /// False if the library has no room now.
    #[inline]
    fn hand_over(&mut self, operation: Handle) -> bool {
        let link = self.peers[operation.peer as usize]
            .link
            .map_or_else(|| self.connect(operation.peer), Ok);
        // SAFETY: the pool keeps the operation in place, and bulk data is lent until it is sent.
        match link.and_then(|link| unsafe { self.library.send(link, operation.ticket()) }) {
            Ok(Started::Done) => self.on_sent(operation),
            Ok(Started::Pending) => {}
            Ok(Started::Refused) => return false,
            Err(why) => self.on_failed(operation, &why),
        }
        true
    }

    #[cold]
    fn connect(&mut self, rank: PeerId) -> Result<Link, String> {
        let peer = &mut self.peers[rank as usize];
        if peer.address.is_empty() {
            return Err("its address is unknown".into());
        }
        Ok(*peer.link.insert(self.library.connect(&[&peer.address])?[0]))
    }
}

impl Peer {
    /// Writes the words of `header` that differ from the last frame's, since the libraries are fastest
    /// for what fits one cache line or packet. Gives [`Label::repeats`] and the bytes written.
    ///
    /// # Safety
    /// There is room for a header at `to`.
    #[inline(always)]
    pub(super) unsafe fn abbreviate(&self, header: Header, to: *mut u8) -> (u8, usize) {
        let (mut repeats, mut len) = (0, 0);
        for (at, (word, last)) in header.into_iter().zip(self.last_out).enumerate() {
            if word == last {
                repeats |= 1 << at;
            } else {
                // SAFETY: the caller's promise.
                unsafe { to.add(len).cast::<u64>().write_unaligned(word) };
                len += size_of::<u64>();
            }
        }
        (repeats, len)
    }

    /// The label of the next frame.
    #[inline(always)]
    pub(super) fn label(&self, sender: PeerId, repeats: u8) -> Label {
        Label { kind: Kind::Frame, sender, sequence: self.next_out, credits: self.owed, repeats }
    }

    /// Notes that the next frame has gone.
    #[inline(always)]
    pub(super) fn count_frame(&mut self, header: Header) {
        (self.last_out, self.owed) = (header, 0);
        self.next_out = (self.next_out + 1) % SEQUENCE;
        self.uncredited += 1;
    }
}
