//! How many frames have passed to and from each peer, which shows whether any is in flight.
//!
//! The rings of shared memory count theirs anyway, so only networks are counted here.

use super::Router;
use crate::PeerId;
use ferry_diagnosis::Link;
use ferry_transport::Token;
use hashbrown::HashMap;
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Tally {
    /// For each peer, the frames sent and received.
    frames: Vec<[u64; 2]>,
    /// The bulk transfers that are under way, in either direction.
    pub bulks: HashMap<Token, PeerId>,
    /// The transfers that an MTL was given before their receiver asked.
    pub pushes: HashMap<Token, PeerId>,
}

impl Tally {
    #[inline]
    pub fn count_sent(&mut self, peer: PeerId) {
        self.of(peer)[0] += 1;
    }

    #[inline]
    pub fn count_received(&mut self, peer: PeerId) {
        self.of(peer)[1] += 1;
    }

    pub fn end_transfer(&mut self, token: Token) {
        if self.bulks.remove(&token).is_none()
            && let Some(peer) = self.pushes.remove(&token)
        {
            self.count_received(peer);
        }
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
    /// The peers that this rank has talked to, ascending, with no transport named.
    pub(crate) fn links(&self) -> Vec<Link> {
        let near =
            self.sm.frame_counts().map(|(local, counts)| (self.peer_of_local(local), counts));
        let far = (0..).zip(self.tally.frames.iter().copied());
        let mut links: BTreeMap<PeerId, Link> = BTreeMap::new();
        for (peer, [sent, received]) in near.chain(far).filter(|(_, counts)| *counts != [0; 2]) {
            let link = links.entry(peer).or_insert_with(|| Link { peer, ..Link::default() });
            (link.sent, link.received) = (link.sent + sent, link.received + received);
        }
        for &peer in self.tally.bulks.values() {
            links.entry(peer).and_modify(|link| link.is_busy = true);
        }
        links.into_values().collect()
    }
}
