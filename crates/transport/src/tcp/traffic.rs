//! The paths that every message takes.

use std::time::{Duration, Instant};

use super::Tcp;
use super::connect::Handshake;
use super::peer::Fate;
use super::poller::{Owner, Ready};
use super::reliable::{Input, LaneId, MAX_PAYLOAD};
use crate::crc::copy_with_crc32c;
use crate::{
    BulkKey, Event, Fragment, Frame, Header, Idle, Limits, PeerId, Taken, Token, Transport,
};

/// With its head, a frame of this size fits the 64 KiB that the kernel passes down its stack as one
/// packet. What is left over of a longer one would cost as much again.
const FRAGMENT: usize = 60 << 10;
/// How much of a burst is gathered for one write.
const BATCH: usize = FRAGMENT;
/// The same while the next frame is known to follow at once.
const ANNOUNCED_BATCH: usize = 3 * BATCH;
/// From this size on, data is summed while it is copied.
const LONG_COPY: usize = 16 << 10;
/// Up to this many connections are simply read in turn, which is quicker than asking epoll first.
const DIRECT_LANES: usize = 3;
/// How often epoll is then asked about everything else.
const EPOLL_INTERVAL: Duration = Duration::from_micros(100);
/// How many times one call goes round the sockets while bulk data moves.
const MAX_PASSES: u32 = 16;
/// How often a transfer looks for rails that have come back.
const RAIL_RETRY: Duration = Duration::from_secs(5);
impl Transport for Tcp {
    fn name(&self) -> &'static str {
        "tcp"
    }

    fn limits(&self, _peer: PeerId) -> Limits {
        Limits { fragment: FRAGMENT, eager: self.config.eager, bulk: MAX_PAYLOAD + 1 }
    }

    fn try_send(
        &mut self,
        id: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let fragment = Fragment { len, source: None, key: None, can_wait: false };
        // SAFETY: there is no source.
        unsafe { self.try_send_data(id, header, fragment, fill) }
    }

    unsafe fn try_send_data(
        &mut self,
        id: PeerId,
        header: Header,
        Fragment { len, source, .. }: Fragment,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let Some(peer) = self.peers.get_mut(&id).filter(|peer| peer.fate == Fate::Present) else {
            // Nobody is left to read it, and a loss has been reported already.
            fill(Vec::with_capacity(len).as_mut_ptr());
            return true;
        };
        if !peer.session.has_room() {
            return false;
        }
        let joins_others = peer.listed && peer.session.holds_frames();
        let batch = if peer.burst.is_expected() { ANNOUNCED_BATCH } else { BATCH };
        match source.filter(|_| len >= LONG_COPY && peer.session.checksum) {
            // SAFETY: the caller's promise, and the room is new.
            Some(source) => peer.session.send_summed(header, len, |room| unsafe {
                Some(copy_with_crc32c(std::slice::from_raw_parts(source, len), room))
            }),
            None => peer.session.send(header, len, fill),
        }
        if peer.burst.is_lone(joins_others) || peer.session.unsent_bytes() >= batch {
            peer.session.write_frames();
            peer.burst.note_write();
        }
        if !peer.is_connected() && peer.dialing.rounds == 0 {
            self.dial_unless_greeted(id);
        }
        self.attend(id);
        true
    }

    fn next_event(&mut self) -> Option<Event> {
        let (mut passes, mut moved) = (0, true);
        loop {
            if let Some(event) = self.events.pop_front() {
                return Some(event);
            } else if let Some((id, lane)) = self.current {
                if let Some(event) = self.take_input(id, lane) {
                    return Some(event);
                }
            } else if let Some((id, lane)) = self.readable.pop_front() {
                moved |= self.read(id, lane);
            } else if moved && passes < MAX_PASSES {
                passes += 1;
                moved = self.flush(true);
                self.poll();
            } else {
                return None;
            }
        }
    }

    unsafe fn expect_bulk(
        &mut self,
        id: PeerId,
        token: Token,
        buffer: *mut u8,
        len: usize,
    ) -> Option<BulkKey> {
        let peer = self.peers.get_mut(&id).filter(|peer| peer.fate == Fate::Present)?;
        // SAFETY: the caller's promise.
        Some(unsafe { peer.session.expect_bulk(token, buffer, len) })
    }

    unsafe fn send_bulk(
        &mut self,
        id: PeerId,
        token: Token,
        key: BulkKey,
        data: *const u8,
        len: usize,
    ) -> bool {
        let Some(peer) = self.peers.get_mut(&id).filter(|peer| peer.fate == Fate::Present) else {
            self.events.push_back(Event::BulkSent(token));
            return true;
        };
        // SAFETY: the caller's promise.
        unsafe { peer.session.send_bulk(token, key, data, len) };
        let may_lack_rails = peer.session.pipes().len() < peer.ways().len();
        if may_lack_rails && peer.dialing.last_round.elapsed() > RAIL_RETRY {
            self.dial(id);
        }
        self.attend(id);
        true
    }

    /// A bulk send ends only with its receipt, since no copy of it is kept.
    fn unattended_room(&self) -> usize {
        self.config.sizes.window
    }

    fn holds_frames(&self) -> bool {
        let holds = |id| self.peers.get(id).is_some_and(|peer| peer.session.holds_frames());
        // A handshake that is under way may replace the connection that took the last frames.
        self.listed.iter().any(holds)
            || (self.handshakes.values().any(Handshake::has_spoken) && !self.is_drained())
    }

    fn expect_burst(&mut self, id: PeerId) {
        self.peers.entry(id).and_modify(|peer| peer.burst.expect());
    }

    fn end_bursts(&mut self) {
        for id in &self.listed {
            if let Some(peer) = self.peers.get_mut(id).filter(|peer| peer.session.holds_frames()) {
                peer.session.write_frames();
                peer.burst.note_write();
            }
        }
    }

    fn is_drained(&self) -> bool {
        self.watched.iter().filter_map(|id| self.peers.get(id)).all(|peer| peer.is_drained())
    }

    /// A declined frame is returned and never queued, since it points into its lane.
    #[inline]
    fn next_event_after(&mut self, mut take: impl FnMut(&Frame) -> Option<Taken>) -> Option<Event> {
        let mut has_taken = false;
        while let Some((id, lane)) = self.current.filter(|_| self.events.is_empty()) {
            match self.take_input(id, lane) {
                Some(Event::Frame(frame)) => match take(&frame) {
                    Some(Taken::More) => has_taken = true,
                    Some(Taken::Enough) => return None,
                    None => return Some(Event::Frame(frame)),
                },
                Some(event) => return Some(event),
                None => {}
            }
        }
        // A waiter that has been served must not pay for another look at the sockets.
        if has_taken { None } else { self.next_event() }
    }

    fn idle(&mut self) -> Idle {
        let has_input = self.current.is_some() || !self.readable.is_empty();
        if self.flush(false) || has_input || !self.events.is_empty() {
            return Idle::Busy;
        }
        let now = Instant::now();
        self.next_epoll = now;
        let timeout = self.upkeep_due(now).map(|due| due - now);
        Idle::Until { fd: Some(self.poller.fd()), timeout }
    }
}

impl Tcp {
    /// Makes sure that whatever a peer's session now needs will be done.
    #[inline]
    pub(super) fn attend(&mut self, id: PeerId) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        self.stirred = true;
        if !peer.listed && peer.session.has_output() {
            peer.listed = true;
            self.listed.push(id);
        }
        if !peer.watched {
            peer.watched = true;
            self.watched.push(id);
        }
    }

    /// Writes for every peer that has output. True if bulk data moved.
    #[inline]
    pub(super) fn flush(&mut self, spares_bursts: bool) -> bool {
        let mut moved = false;
        self.listed.retain(|id| {
            let Some(peer) = self.peers.get_mut(id) else { return false };
            if spares_bursts && peer.burst.is_growing() {
                return true;
            }
            moved |= peer.session.flush();
            peer.burst.note_write();
            peer.listed = peer.session.has_output();
            peer.listed
        });
        moved
    }

    /// Finds the connections worth reading, and serves all other sockets.
    #[inline]
    fn poll(&mut self) {
        let now = Instant::now();
        if let Some(spare) = &mut self.spare {
            spare.note_poll(now);
        }
        let few = self.lanes.len() <= DIRECT_LANES;
        self.readable.extend(if few { &self.lanes[..] } else { self.latest.as_slice() });
        let is_full = |id| self.peers.get(id).is_some_and(|peer| peer.session.awaits_room());
        let awaits_room = self.listed.iter().any(is_full);
        if !few || awaits_room || now >= self.next_epoll {
            self.next_epoll = now + EPOLL_INTERVAL;
            self.poller.ready().into_iter().for_each(|ready| self.on_ready(ready));
        }
        if self.upkeep_due(now).is_some_and(|due| now >= due) {
            self.upkeep(now);
        }
    }

    fn on_ready(&mut self, Ready { owner, readable, writable }: Ready) {
        match owner {
            Owner::Listener(_) if self.spare.as_ref().is_some_and(|it| it.is_deaf()) => {}
            Owner::Listener(index) => self.accept_from(index as usize),
            Owner::Handshake(lane) => self.advance(lane),
            Owner::Lane(id, lane) => {
                if readable && !self.readable.contains(&(id, lane)) {
                    self.readable.push_back((id, lane));
                }
                if writable
                    && let Some(peer) = self.peers.get_mut(&id)
                    && let Some(link) = peer.session.pipe(lane)
                {
                    link.socket.register(owner, false);
                    peer.session.flush();
                }
            }
        }
    }

    /// True if anything came.
    #[inline]
    fn read(&mut self, id: PeerId, lane: LaneId) -> bool {
        let Some(peer) = self.peers.get_mut(&id) else { return false };
        match peer.session.read(lane) {
            Ok(false) => return false,
            Ok(true) => {
                peer.burst.note_read();
                self.current = Some((id, lane));
                if self.lanes.len() > DIRECT_LANES {
                    self.latest = self.current;
                } else if let Some(at) = self.lanes.iter().position(|(_, other)| *other == lane) {
                    self.lanes[..=at].rotate_right(1);
                }
            }
            Err(error) => self.on_break(id, lane, error.kind() == std::io::ErrorKind::TimedOut),
        }
        true
    }

    #[inline]
    fn take_input(&mut self, id: PeerId, lane: LaneId) -> Option<Event> {
        let peer = self.peers.get_mut(&id);
        let Some((input, peer)) = peer.and_then(|p| Some((p.session.next_input(lane)?, p))) else {
            self.current = None;
            self.attend(id);
            return None;
        };
        peer.said_goodbye = input == Input::Goodbye;
        let event = match input {
            Input::Frame(header, payload) => match &mut peer.mailbox {
                None => Some(Event::Frame(Frame {
                    peer: id,
                    header,
                    payload: payload.cast(),
                    len: payload.len(),
                })),
                Some(mailbox) => {
                    // SAFETY: the lane has not been read since.
                    mailbox.deliver(header, unsafe { &*payload });
                    Some(Event::Caller)
                }
            },
            Input::BulkSent(token) => Some(Event::BulkSent(token)),
            Input::BulkReceived(token, len) => {
                // The sender waits for this receipt, and the program may now go and compute.
                peer.session.write_frames();
                Some(Event::BulkReceived(token, len))
            }
            Input::Damaged | Input::Garbled => {
                self.on_damage(id, lane, input == Input::Garbled);
                None
            }
            Input::Goodbye => None,
        };
        self.attend(id);
        event
    }
}
