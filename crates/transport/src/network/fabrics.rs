//! Each network as a [`Fabric`].

use super::{Counter, Detours, Fabric};
use crate::PeerId;
use crate::mtl::Mtl;
use crate::openib::Openib;
use crate::sim::Simulated;
use crate::tcp::Tcp;

impl Fabric for Mtl {
    fn card(&self) -> Vec<u8> {
        Mtl::card(self)
    }

    fn joins(&self, card: &[u8]) -> bool {
        Mtl::joins(self, card)
    }

    fn meet(&mut self, peer: PeerId, _host: &str, card: &[u8]) -> Result<(), String> {
        self.add_peer(peer, card);
        Ok(())
    }

    fn terms(&self, _peer: PeerId) -> String {
        self.about().into()
    }

    fn bury(&mut self, peer: PeerId) {
        Mtl::bury(self, peer);
    }

    fn connects_in_step(&self) -> bool {
        Mtl::connects_in_step(self)
    }

    fn needs_all_peers(&self) -> bool {
        Mtl::needs_all_peers(self)
    }

    fn connect_all(&mut self) -> Result<(), String> {
        Mtl::connect_all(self)
    }

    fn must_be_closed(&self) -> bool {
        true
    }

    fn begin_leaving(&mut self, has_met_all: bool) {
        self.set_finishing(true);
        if !has_met_all {
            self.outwait_receivers();
        }
    }

    fn resume(&mut self) {
        self.set_finishing(false);
    }

    fn detours(&mut self) -> Option<&mut dyn Detours> {
        Some(self)
    }
}

impl Fabric for Openib {
    fn card(&self) -> Vec<u8> {
        Openib::card(self)
    }

    fn joins(&self, card: &[u8]) -> bool {
        Openib::joins(self, card)
    }

    fn meet(&mut self, peer: PeerId, _host: &str, card: &[u8]) -> Result<(), String> {
        self.add_peer(peer, card);
        Ok(())
    }

    fn terms(&self, peer: PeerId) -> String {
        Openib::terms(self, peer)
    }

    fn bury(&mut self, peer: PeerId) {
        Openib::bury(self, peer);
    }

    fn is_connecting(&self) -> bool {
        Openib::is_connecting(self)
    }

    fn count(&self, counter: Counter) -> u64 {
        match counter {
            Counter::Registrations => self.counts().registrations,
            Counter::Accesses => self.counts().accesses,
            _ => 0,
        }
    }

    fn begin_leaving(&mut self, _has_met_all: bool) {
        self.set_finishing(true);
    }

    fn resume(&mut self) {
        self.set_finishing(false);
    }

    fn detours(&mut self) -> Option<&mut dyn Detours> {
        Some(self)
    }
}

impl Fabric for Tcp {
    fn card(&self) -> Vec<u8> {
        Tcp::card(self)
    }

    fn meet(&mut self, peer: PeerId, host: &str, card: &[u8]) -> Result<(), String> {
        self.add_peer(peer, host, card).map_err(|cause| cause.to_string())
    }

    fn terms(&self, peer: PeerId) -> String {
        let checksums =
            if self.checksums(peer) { "CRC-32C on every frame" } else { "no payload CRC" };
        format!("{checksums}; over {}", self.rails(peer).join(", "))
    }

    fn is_connecting(&self) -> bool {
        Tcp::is_connecting(self)
    }

    fn bury(&mut self, peer: PeerId) {
        Tcp::bury(self, peer);
    }

    fn count(&self, counter: Counter) -> u64 {
        match counter {
            Counter::Resends => self.repairs().resends,
            Counter::Damaged => self.repairs().damaged,
            Counter::Breaks => self.repairs().breaks,
            _ => 0,
        }
    }

    fn begin_leaving(&mut self, _has_met_all: bool) {
        self.finish();
    }

    fn leave(&mut self) {
        self.say_goodbye();
    }
}

/// The simulator fixes its routes itself.
impl Fabric for Simulated {
    fn card(&self) -> Vec<u8> {
        Vec::new()
    }

    fn meet(&mut self, _peer: PeerId, _host: &str, _card: &[u8]) -> Result<(), String> {
        Ok(())
    }

    fn terms(&self, _peer: PeerId) -> String {
        "in memory".into()
    }

    /// Its frames still arrive, as they may on a real network.
    fn bury(&mut self, _peer: PeerId) {}
}
