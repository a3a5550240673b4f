//! What the transports need before a rank computes, sleeps or ends.

use super::{Route, Router};
use crate::PeerId;
use ferry_transport::network::Network;
use ferry_transport::sm::{Absence, Alarm, Summons, Unread};
use ferry_transport::{Idle, Transport, on_network};
use smallvec::SmallVec;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

/// What a sleeping rank must watch beside shared memory.
#[derive(Default)]
pub struct Watch {
    pub fds: SmallVec<[RawFd; 4]>,
    pub timeout: Option<Duration>,
}

impl Watch {
    pub fn shorten(&mut self, timeout: Option<Duration>) {
        self.timeout = self.timeout.into_iter().chain(timeout).min();
    }
}

impl Router {
    /// See [`Transport::holds_frames`].
    #[inline]
    pub fn holds_frames(&self) -> bool {
        let holds = |network: &Network| on_network!(network, |it| it.holds_frames());
        !self.to_meet.is_empty() || self.networks.iter().any(holds)
    }

    /// See [`Transport::expect_burst`].
    #[inline]
    pub fn expect_burst(&mut self, peer: PeerId) {
        if let Route::Network(index) = self.route(peer) {
            on_network!(&mut self.networks[usize::from(index)], |it| it.expect_burst(peer));
        }
    }

    /// The program has started all its sends for now, and may compute next.
    #[inline(always)]
    pub fn end_bursts(&mut self) {
        if self.has_network {
            self.on_networks(|network| on_network!(network, |it| it.end_bursts()));
        }
    }

    /// What to watch while asleep, or `None` if there is work to do.
    pub fn idle(&mut self) -> Option<Watch> {
        let mut watch = Watch { timeout: self.detours.time_to_review(), ..Watch::default() };
        let networks = self.networks.iter_mut().map(|network| on_network!(network, |it| it.idle()));
        for idle in networks.chain([self.loopback.idle()]) {
            let Idle::Until { fd, timeout } = idle else { return None };
            watch.fds.extend(fd);
            watch.shorten(timeout);
        }
        if let Some(fates) = self.fates() {
            watch.fds.extend(fates.silence_bell());
            (!fates.has_news()).then_some(())?;
        }
        let has_moved = self.detours.need_attention() && self.send_detoured();
        (self.to_meet.is_empty() && !has_moved).then_some(watch)
    }

    /// Asks peers to wake this rank. Make progress once more, then sleep on the [alarm](Self::alarm) or
    /// cancel it. False if it `wants_room` in a ring, and may not be woken for that.
    pub fn announce_sleep(&mut self, watch: &Watch, wants_room: bool) -> std::io::Result<bool> {
        self.sm.announce_sleep(!watch.fds.is_empty(), wants_room)?;
        Ok(!wants_room || self.sm.wakes_for_room())
    }

    #[inline]
    pub fn alarm(&self) -> &Arc<Alarm> {
        self.sm.alarm()
    }

    pub fn absence(&self) -> Absence {
        self.sm.absence()
    }

    /// Wakes the helpers of the host's ranks that are away and have this one's frames unread.
    pub fn summon(&mut self, summons: Summons) -> Unread {
        self.sm.summon(summons)
    }

    /// The same for those alone that expect to be away for long.
    #[inline]
    pub fn summon_those_on_call(&mut self) {
        self.sm.summon_those_on_call();
    }

    /// Whether `peer` is a rank of this host that expects to be away for long.
    pub fn is_on_call(&self, peer: PeerId) -> bool {
        self.local(peer).is_some_and(|local| self.sm.is_on_call(local))
    }

    /// Sends the acknowledgements that wait for a frame to ride on, since none will follow for now.
    pub fn acknowledge_all(&mut self) {
        self.on_networks(|network| network.ports().iter_mut().for_each(|it| it.acknowledge_all()));
    }

    /// Says whether other ranks use this one's core.
    pub fn share_core(&mut self, is_shared: bool) {
        self.sm.share_core(is_shared);
    }

    /// Called before the last wait for [`Self::is_drained`].
    pub fn begin_leaving(&mut self, has_met_all: bool) {
        self.detours.is_leaving = true;
        self.networks
            .iter_mut()
            .for_each(|network| network.fabric_mut().begin_leaving(has_met_all));
    }

    /// See [`Transport::is_drained`].
    pub fn is_drained(&self) -> bool {
        // Nobody waits for a mere question.
        let only_asks = !(self.detours.needs_last_resort || self.detours.are_taken());
        let is_drained = |network: &Network| {
            (only_asks && network.is_last_resort()) || on_network!(network, |it| it.is_drained())
        };
        self.loopback.is_empty() && self.networks.iter().all(is_drained)
    }

    /// Tells the peers that this process may now exit.
    pub fn leave(&mut self) {
        self.on_networks(|network| network.fabric_mut().leave());
    }

    /// Undoes [`Self::begin_leaving`].
    pub fn resume(&mut self) {
        self.detours.is_leaving = false;
        self.on_networks(|network| network.fabric_mut().resume());
    }

    /// Whether a network is open that [must be closed](ferry_transport::network::Fabric::must_be_closed) at exit.
    pub fn must_be_closed(&self) -> bool {
        self.networks.iter().any(|network| network.fabric().must_be_closed())
    }

    /// Whether such a network reaches `peer`, which is then lost when it exits.
    pub fn closes_at_exit(&self, peer: PeerId) -> bool {
        let Route::Network(index) = self.route(peer) else { return false };
        self.networks[usize::from(index)].fabric().must_be_closed()
    }

    /// Closes all networks, for a process that is exiting.
    pub fn close(&mut self) {
        self.routes.fill(Route::Unmet);
        self.published = 0;
        self.detours = Default::default();
        self.networks.clear();
    }

    #[inline(never)]
    fn on_networks(&mut self, call: fn(&mut Network)) {
        self.networks.iter_mut().for_each(call);
    }
}
