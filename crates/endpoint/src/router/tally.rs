//! How many frames have passed to and from each peer, which shows whether any is in flight.
//!
//! The rings of shared memory count theirs anyway, so only networks are counted here.

use super::detour::is_detour;
use super::{Route, Router};
use crate::PeerId;
use ferry_diagnosis::Link;
use ferry_transport::{Event, Token};
use hashbrown::HashMap;
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Tally {
    /// For each peer, the frames sent and received.
    frames: Vec<[u64; 2]>,
    /// For each network, the payload bytes sent.
    pub(super) bytes_sent: Vec<u64>,
    /// The bulk transfers that are under way, in either direction.
    bulks: HashMap<Token, PeerId>,
    /// Pushed data that waits for its receive is not under way, or no deadlock over it could be seen.
    pushes: HashMap<Token, PeerId>,
}

impl Tally {
    /// Returns `is_sent`.
    #[inline]
    pub(super) fn count_sent(
        &mut self,
        route: Route,
        peer: PeerId,
        is_sent: bool,
        len: usize,
    ) -> bool {
        if is_sent && self.count_bytes(route, len) {
            self.of(peer)[0] += 1;
        }
        is_sent
    }

    #[inline]
    pub(super) fn count_received(&mut self, peer: PeerId) {
        self.of(peer)[1] += 1;
    }

    pub(super) fn begin_bulk(&mut self, route: Route, peer: PeerId, token: Token, sent: usize) {
        if self.count_bytes(route, sent) {
            self.bulks.insert(token, peer);
        }
    }

    pub(super) fn forget_transfers(&mut self, peer: PeerId) {
        self.bulks.retain(|_, other| *other != peer);
    }

    pub(super) fn begin_push(&mut self, route: Route, peer: PeerId, token: Token, len: usize) {
        self.count_bytes(route, len);
        self.pushes.insert(token, peer);
    }

    #[inline]
    pub(super) fn count_event(&mut self, event: &Event) {
        match event {
            Event::Frame(frame) if !is_detour(&frame.header) => self.count_received(frame.peer),
            Event::BulkSent(token) | Event::BulkReceived(token, _) | Event::Accessed(token) => {
                if self.bulks.remove(token).is_none()
                    && let Some(peer) = self.pushes.remove(token)
                {
                    self.count_received(peer);
                }
            }
            _ => {}
        }
    }

    /// True if the route is a network.
    #[inline]
    fn count_bytes(&mut self, route: Route, len: usize) -> bool {
        let Route::Network(index) = route else { return false };
        self.bytes_sent[usize::from(index)] += len as u64;
        true
    }

    #[inline]
    fn of(&mut self, peer: PeerId) -> &mut [u64; 2] {
        if self.frames.len() <= peer as usize {
            self.frames.resize(peer as usize + 1, [0; 2]);
        }
        &mut self.frames[peer as usize]
    }
}

impl Router {
    /// The peers that this rank has talked to or has `blocked` frames for, ascending.
    pub(crate) fn links(&self, blocked: &[PeerId]) -> Vec<Link> {
        let near =
            self.sm.frame_counts().map(|(local, counts)| (self.peer_of_local(local), counts));
        let far = (0..).zip(self.tally.frames.iter().copied());
        let mut links: BTreeMap<PeerId, Link> = BTreeMap::new();
        let new = |&peer: &PeerId| {
            let transport = self.routes.get(peer as usize).and_then(|_| self.transport_to(peer));
            Link {
                peer,
                transport: transport.unwrap_or("no transport yet").into(),
                ..Link::default()
            }
        };
        for (peer, [sent, received]) in near.chain(far).filter(|(_, counts)| *counts != [0; 2]) {
            let link = links.entry(peer).or_insert_with_key(new);
            (link.sent, link.received) = (link.sent + sent, link.received + received);
        }
        for &peer in self.tally.bulks.values().chain(blocked) {
            links.entry(peer).or_insert_with_key(new).is_busy = true;
        }
        links.into_values().collect()
    }
}
