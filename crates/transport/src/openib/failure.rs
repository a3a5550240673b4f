//! Moving to another rail when one fails, and saying in words what has gone wrong.

use std::ffi::c_int;

use super::Openib;
use super::sys::*;
use crate::{Event, PeerId};

impl Openib {
    #[cold]
    pub(super) fn on_failed(&mut self, rank: PeerId, index: usize, completion: &Completion) {
        let Completion { status, vendor_err, .. } = *completion;
        let Some(rail) = self.rail(rank, index) else { return };
        rail.is_ready = false;
        let is_known =
            std::mem::replace(&mut rail.has_failed, true) && status == IBV_WC_WR_FLUSH_ERR;
        if is_known || self.peers[&rank].is_detoured || self.peers[&rank].is_lost {
            return;
        }
        let name = self.ports[0].status_name(status);
        // A connection that failed as it was answering says why only by an event.
        let events = self.ports.iter().flat_map(|port| std::iter::from_fn(|| port.next_incident()));
        let events: String = events.map(|(_, name)| format!(", after \"{name}\"")).collect();
        let cause = likely_cause(status);
        let why = format!("{name} (status {status}, vendor code {vendor_err:#x}){events}; {cause}");
        let rails = &self.peers[&rank].rails;
        let has_spare = rails.iter().flatten().any(|rail| rail.is_ready);
        // These would only happen again.
        let is_our_fault =
            matches!(status, IBV_WC_LOC_LEN_ERR | IBV_WC_LOC_PROT_ERR | IBV_WC_REM_ACCESS_ERR);
        match &rails[index] {
            Some(rail) if has_spare && !is_our_fault => {
                if !self.is_finishing {
                    let ends = self.describe(rail);
                    let text =
                        format!("openib goes on over its other rails, without {ends}: {why}");
                    self.events.push_back(Event::Warning(text.into()));
                }
            }
            _ if is_our_fault => self.lose(rank, index, &why),
            _ => self.leave_rails(rank, index, &why),
        }
    }

    /// Gives up on a peer, and reports that once with both ends of the rail.
    #[cold]
    pub(super) fn lose(&mut self, rank: PeerId, rail: usize, why: &str) {
        let peer = self.peers.entry(rank).or_default();
        if std::mem::replace(&mut peer.is_lost, true) {
            return;
        }
        peer.backlog.clear();
        peer.due.clear();
        self.waiting.retain(|waiting| *waiting != rank);
        self.transfers.abandon(rank);
        self.movements.abandon(rank);
        if !self.is_finishing {
            self.events.push_back(Event::Lost(rank, self.blame(rank, rail, why)));
        }
    }

    /// Gives up on a peer that has died.
    pub fn bury(&mut self, rank: PeerId) {
        self.lose(rank, 0, "it has died");
        self.detoured.forget(rank);
    }

    pub(super) fn blame(&self, rank: PeerId, rail: usize, why: &str) -> Box<str> {
        let rail = self.peers[&rank].rails[rail].as_ref();
        let ends = rail.map(|rail| format!(", from {}", self.describe(rail))).unwrap_or_default();
        format!("openib{ends}: {why}").into()
    }

    /// Gives up on all who are connected through a port.
    #[cold]
    pub(super) fn lose_port(&mut self, port: usize, why: &str) {
        let owners: Vec<_> = self.ports[port].owners.values().copied().collect();
        owners.into_iter().for_each(|(rank, rail)| self.lose(rank, rail, why));
    }

    /// Trouble with one connection also fails work on it, and is reported from there.
    pub(super) fn take_incidents(&mut self) {
        for port in 0..self.ports.len() {
            while let Some((kind, name)) = self.ports[port].next_incident() {
                match kind {
                    IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR | IBV_EVENT_DEVICE_FATAL => {
                        self.lose_port(port, &format!("the adapter reports: {name}"));
                    }
                    // Otherwise the one warning is that of the detour.
                    IBV_EVENT_PORT_ERR if !self.may_give_way => {
                        let text = format!(
                            "openib: the link of {} has gone down",
                            self.ports[port].card.name
                        );
                        self.events.push_back(Event::Warning(text.into()));
                    }
                    _ => {}
                }
            }
        }
    }
}

fn likely_cause(status: c_int) -> &'static str {
    match status {
        IBV_WC_RETRY_EXC_ERR => {
            "the other end did not answer: its process has ended, a link is down, or a switch between \
             the two drops packets of this size (try a lower btl_openib_mtu)"
        }
        IBV_WC_REM_INV_REQ_ERR | IBV_WC_LOC_LEN_ERR => {
            "a packet or message was longer than its receiver expects: try a lower btl_openib_mtu, and \
             check that both hosts run the same version of Ferry MPI"
        }
        IBV_WC_REM_ACCESS_ERR | IBV_WC_LOC_PROT_ERR => {
            "a buffer was no longer registered: its owner may have ended in the middle of the transfer"
        }
        IBV_WC_WR_FLUSH_ERR => "the connection had failed already, most likely at the other end",
        _ => {
            "this points to the adapter, its driver or its firmware; see the kernel's log on both hosts"
        }
    }
}
