//! Handing sends to the library, in order, and keeping those that it refuses.

use super::operation::{Handle, Kind, Label, Purpose, SEQUENCE};
use super::tagged::{Link, Started};
use super::{Mtl, Peer};
use crate::{Event, PeerId};

impl Mtl {
    /// Numbers a filled frame and sends it.
    #[inline]
    pub(super) fn send_frame(&mut self, mut operation: Handle) {
        let peer = &mut self.peers[operation.peer as usize];
        if peer.is_gone {
            self.lose(operation.peer, "it has closed its endpoint");
            return self.pool.give_back(operation);
        }
        let (sequence, credits) = (peer.next_out, std::mem::take(&mut peer.owed));
        operation.ticket.tag =
            Label { kind: Kind::Frame, sender: self.me, sequence, credits }.tag();
        peer.next_out = (sequence + 1) % SEQUENCE;
        peer.uncredited += 1;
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
            _ => {}
        }
        self.pool.give_back(operation);
    }

    /// A notice may well find its peer gone. Anything else that fails is a loss.
    #[cold]
    pub(super) fn on_failed(&mut self, operation: Handle, why: &str) {
        match operation.purpose {
            Purpose::Notice => self.forget(operation.peer),
            Purpose::Listen | Purpose::Frame => self.lose(operation.peer, why),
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
        operation.ticket.tag = Label { kind, sender: self.me, sequence: 0, credits }.tag();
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
