//! Handing sends to the library, in order, and keeping those that it refuses.

use std::ptr::slice_from_raw_parts;
use std::time::Instant;

use super::detour::parcel;
use super::operation::{Handle, Kind, Label, Purpose, SEQUENCE};
use super::tagged::{Link, Prefix, Started};
use super::{MAX_BUFFERED, Mtl, Peer, WINDOW};
use crate::{Event, Header, PeerId};

impl Mtl {
    /// A frame for a peer that has gone is taken, so that its loss is reported.
    #[inline(always)]
    pub(super) fn has_room(&self, rank: PeerId) -> bool {
        let peer = &self.peers[rank as usize];
        match peer.is_gone {
            false => {
                peer.uncredited < WINDOW && peer.buffered < MAX_BUFFERED && peer.backlog.is_empty()
            }
            true => self.detoured.has_room(rank),
        }
    }

    /// Whether another frame for `peer` would only be copied, to wait behind earlier ones.
    #[inline]
    pub(super) fn is_congested(&self, peer: PeerId) -> bool {
        let peer = &self.peers[peer as usize];
        self.has_handler && peer.buffered > 0 && !peer.pace.is_costly()
    }

    /// Numbers a frame and sends it.
    ///
    /// # Safety
    /// `payload` is readable and fits a room. It is at the start of the spare room or outside it.
    #[inline(always)]
    pub(super) unsafe fn send_frame(&mut self, rank: PeerId, header: Header, payload: *const [u8]) {
        let peer = &mut self.peers[rank as usize];
        let is_plain = !peer.is_gone
            && peer.copies.is_none()
            && !peer.pace.wants_timing(peer.next_out, payload.len());
        peer.number(self.me, header, &mut self.spare.ticket.prefix);
        // SAFETY: the caller's promise.
        unsafe {
            match peer.link {
                Some(link) if is_plain && peer.bundle.is_none() => {
                    _ = self.depart(rank, link, payload)
                }
                _ => self.send_with_care(rank, payload),
            }
        }
    }

    #[inline(never)]
    unsafe fn send_with_care(&mut self, rank: PeerId, payload: *const [u8]) {
        let peer = &mut self.peers[rank as usize];
        // SAFETY: the caller's promise. An empty payload may be null.
        let bytes = unsafe { payload.as_ref() }.unwrap_or_default();
        let header = peer.last_out;
        if peer.is_detoured {
            return self.detoured.push(rank, parcel(header, bytes));
        }
        peer.copies.iter_mut().for_each(|copies| copies.push(parcel(header, bytes)));
        if peer.is_gone {
            return self.lose(rank, "it has closed its endpoint");
        }
        // SAFETY: the caller's promise.
        if unsafe { self.gather(rank, payload) } {
            return;
        }
        let (peer, began) = (&self.peers[rank as usize], Instant::now());
        // SAFETY: the caller's promise.
        unsafe {
            let Some(link) = peer.link.filter(|_| peer.backlog.is_empty() && !peer.is_gone) else {
                self.spare.ticket.keep(payload);
                return self.on_unfinished(rank, Ok(Started::Refused));
            };
            let is_over = self.depart(rank, link, payload);
            self.peers[rank as usize].pace.note_send(payload.len(), is_over, began, Instant::now());
        }
    }

    /// True if the send is over.
    #[inline(always)]
    unsafe fn depart(&mut self, rank: PeerId, link: Link, payload: *const [u8]) -> bool {
        // SAFETY: the caller's promise, and the spare is given up unless the send is over.
        match unsafe { self.library.send_frame(link, self.spare.ticket(), payload) } {
            Ok(Started::Done) => return true,
            unfinished => self.on_unfinished(rank, unfinished),
        }
        false
    }

    /// The spare operation stays with its frame.
    #[inline(never)]
    fn on_unfinished(&mut self, rank: PeerId, started: Result<Started, String>) {
        let peer = &mut self.peers[rank as usize];
        if peer.is_gone {
            return;
        }
        let mut operation = std::mem::replace(&mut self.spare, self.pool.take(Purpose::Frame, 0));
        operation.peer = rank;
        peer.buffered += 1;
        self.open_frames += 1;
        match started {
            Ok(Started::Refused) => self.send_in_turn(operation),
            Ok(_) => {}
            Err(why) => self.on_failed(operation, &why),
        }
    }

    pub(super) fn send_in_turn(&mut self, operation: Handle) {
        let rank = operation.peer;
        self.close_bundle(rank);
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
            Purpose::Listen | Purpose::Shelf | Purpose::Frame | Purpose::Push(_) => {
                self.lose(operation.peer, why)
            }
            Purpose::BulkOut(_) | Purpose::BulkIn(_) => {
                self.open_bulk -= 1;
                self.lose(operation.peer, why);
            }
        }
        self.pool.give_back(operation);
    }

    pub(super) fn list(&mut self, rank: PeerId) {
        if !std::mem::replace(&mut self.peers[rank as usize].is_waiting, true) {
            self.waiting.push(rank);
        }
    }

    /// True once nothing waits for `rank`.
    fn serve(&mut self, rank: PeerId) -> bool {
        self.close_bundle(rank);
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
        operation.ticket.prefix = Label::notice(kind, self.me, credits).into();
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
        let (ticket, bytes) =
            (operation.ticket(), slice_from_raw_parts(operation.ticket.data, operation.ticket.len));
        // SAFETY: the pool keeps the operation in place, and bulk data is lent until it is sent.
        let send = |link| unsafe {
            match operation.purpose {
                Purpose::Frame | Purpose::Notice => self.library.send_frame(link, ticket, bytes),
                _ => self.library.send(link, ticket),
            }
        };
        match link.and_then(send) {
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
    /// Counts the next frame and writes its prefix. Words of the header that the last frame had too
    /// are left out, since the libraries are fastest for what fits one cache line or packet.
    #[inline(always)]
    fn number(&mut self, sender: PeerId, header: Header, prefix: &mut Prefix) {
        let (mut repeats, mut count) = (0, 1);
        for (at, (word, last)) in header.into_iter().zip(&mut self.last_out).enumerate() {
            if word == *last {
                repeats |= 1 << at;
            } else {
                (prefix.words[count], *last) = (word, word);
                count += 1;
            }
        }
        let (sequence, credits) = (self.next_out, std::mem::take(&mut self.owed));
        prefix.words[0] = Label { kind: Kind::Frame, sender, sequence, credits, repeats }.tag();
        prefix.count = count;
        self.next_out = (sequence + 1) % SEQUENCE;
        self.uncredited = self.uncredited.saturating_add(1);
    }
}
