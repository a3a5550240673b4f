//! The routes of a rank that must reckon with deaths and revocations.
//!
//! Every frame then comes and goes by the ways that are out of line, where it can be refused. No memory is
//! lent to a peer or an adapter, since none could be taken back from one that has died half way.

use super::{Route, Router};
use crate::PeerId;
use ferry_bootstrap::fates::{Fate, Register};
use hashbrown::HashSet;

#[derive(Default)]
pub(super) struct Screen {
    pub(super) fates: Option<Register>,
    buried: HashSet<PeerId>,
}

impl Router {
    /// Has all frames pass the screen from now on.
    pub(crate) fn screen(&mut self) {
        for route in &mut self.routes {
            if let Route::Local(local) = *route {
                *route = Route::CheckedLocal(local);
            }
        }
        (self.has_network, self.checks_frames) = (true, true);
        self.screen.get_or_insert_default();
    }

    pub(crate) fn listen_to(&mut self, fates: Register) {
        self.screen();
        self.screen.get_or_insert_default().fates = Some(fates);
    }

    #[inline(always)]
    pub(crate) fn is_screened(&self) -> bool {
        self.screen.is_some()
    }

    #[inline]
    pub(crate) fn fates(&self) -> Option<&Register> {
        self.screen.as_ref()?.fates.as_ref()
    }

    pub(crate) fn take_fate(&mut self) -> Option<Fate> {
        self.screen.as_mut()?.fates.as_mut()?.take()
    }

    /// Takes nothing more from a dead peer. The caller sends it nothing more.
    pub(crate) fn bury(&mut self, peer: PeerId) {
        self.screen.get_or_insert_default().buried.insert(peer);
        self.to_meet.retain(|&other| other != peer);
        self.detours.forget(peer);
        self.tally.forget_transfers(peer);
        if let Route::CheckedLocal(local) = self.route(peer) {
            self.sm.bury(local.into());
        }
        self.networks.iter_mut().for_each(|network| network.fabric_mut().bury(peer));
    }

    #[inline]
    pub(super) fn is_buried(&self, peer: PeerId) -> bool {
        self.screen.as_ref().is_some_and(|screen| screen.buried.contains(&peer))
    }
}
