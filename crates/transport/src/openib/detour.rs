//! Going on over [another network](crate::fabrics::detour) when the last rail to a peer has failed.
//!
//! The queue pairs are stopped, which gives back all that was not confirmed. Messages then leave as
//! they are, and reads and writes [become messages](super::rdma).

use super::sys::{IBV_QPS_ERR, QpAttr};
use super::traffic::{Held, Kind};
use super::{Openib, Peer};
use crate::fabrics::detour::{Contact, Detoured};
use crate::network::Detours;
use crate::{Event, PeerId};

impl Detours for Openib {
    fn expect_detours(&mut self) {
        self.may_give_way = true;
    }

    fn contact(&self, rank: PeerId) -> Contact {
        let Some(peer) = self.peers.get(&rank) else { return Contact::Untried };
        let rails = || peer.rails.iter().flatten();
        if peer.is_lost || peer.is_detoured || rails().any(|rail| rail.is_ready) {
            Contact::Settled
        } else if rails().any(|rail| rail.pair.is_some()) {
            Contact::Unanswered
        } else {
            Contact::Untried
        }
    }

    fn detoured(&mut self) -> &mut Detoured {
        &mut self.detoured
    }

    fn give_way(&mut self, rank: PeerId, why: &str) {
        self.leave_rails(rank, 0, why);
    }

    fn take_detoured(&mut self, rank: PeerId, message: Vec<u8>) {
        self.give_way(rank, "the other end has given it up");
        let len = message.len();
        self.on_message(rank, Held::Copy(message), len);
    }
}

impl Openib {
    /// Stops using the rails to a peer, of which `rail` was the last to fail. Posts nothing.
    #[cold]
    pub(super) fn leave_rails(&mut self, rank: PeerId, rail: usize, why: &str) {
        if !self.may_give_way {
            return self.lose(rank, rail, why);
        }
        let peer = self.peers.entry(rank).or_default();
        if peer.is_lost || std::mem::replace(&mut peer.is_detoured, true) {
            return;
        }
        for rail in peer.rails.iter_mut().flatten() {
            (rail.is_ready, rail.has_failed) = (false, true);
            if let Some(pair) = &rail.pair {
                // One that has failed by itself is in this state already.
                _ = self.ports[rail.port].advance(pair, IBV_QPS_ERR, QpAttr::default(), 0);
            }
        }
        self.events.push_back(Event::Detour(rank, self.blame(rank, rail, why)));
        self.hold_message(rank, Kind::Farewell, [0; 3], 0, |_| {});
    }
}

impl Peer {
    /// Passes on what waits, once the rails have given everything back.
    pub(super) fn divert(&mut self, rank: PeerId, detoured: &mut Detoured) {
        if !self.is_lost && self.rails.iter().flatten().all(|rail| rail.open == 0) {
            let messages = self.returned.drain(..).chain(self.backlog.drain(..));
            messages.for_each(|message| detoured.push(rank, message));
        }
    }
}
