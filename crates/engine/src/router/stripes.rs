//! `btl_tcp_rail_share`: `tcp` as a further rail beside a fabric.
//!
//! Only the fragments of accepted messages take it. They name their receive and offset, so they may
//! arrive in any order.

use super::network::{Fabric, Network};
use super::{Route, Router};
use crate::PeerId;
use ferry_transport::{Header, Transport};
use hashbrown::HashSet;

#[derive(Default)]
pub(super) struct Stripes {
    /// How many fragments in a hundred take `tcp`.
    pub(super) share: usize,
    peers: HashSet<PeerId>,
    /// The place of `tcp` among the networks.
    tcp: usize,
    /// Grows by the share with every fragment, and pays for those that take `tcp`.
    due: usize,
}

impl Router {
    /// Adds the rail to a peer that a fabric reaches, if both have `tcp`.
    pub(super) fn add_stripe(
        &mut self,
        peer: PeerId,
        host: &str,
        theirs: &[(String, Vec<u8>)],
    ) -> Result<(), String> {
        let card = theirs.iter().find(|(name, _)| name == "tcp").map(|(_, card)| card);
        for (index, opened) in self.networks[..self.published].iter_mut().enumerate() {
            if let (Network::Tcp(tcp), Some(card)) = (&mut opened.network, card)
                && self.routes[peer as usize] != Route::Network(index as u8)
            {
                tcp.meet(peer, host, card)?;
                self.stripes.tcp = index;
                self.stripes.peers.insert(peer);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn is_striped(&self, peer: PeerId) -> bool {
        self.stripes.share > 0 && self.stripes.peers.contains(&peer)
    }

    /// [`Self::try_send`] for a fragment that need not keep its place among the others.
    #[inline]
    pub(crate) fn try_send_unordered(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        if !self.is_striped(peer) {
            return self.try_send(peer, header, len, fill);
        }
        let due = self.stripes.due + self.stripes.share;
        let opened = &mut self.networks[self.stripes.tcp];
        let is_sent = match &mut opened.network {
            Network::Tcp(tcp) if due >= 100 && len <= tcp.limits(peer).fragment => {
                let is_sent = tcp.try_send(peer, header, len, fill);
                if is_sent {
                    opened.bytes_sent += len as u64;
                    self.tally.count_sent(peer);
                }
                is_sent
            }
            _ => self.try_send(peer, header, len, fill),
        };
        if is_sent {
            self.stripes.due = due % 100;
        }
        is_sent
    }
}
