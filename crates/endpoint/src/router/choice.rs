//! Opening the transports, and choosing one for each peer.
//!
//! Every rank publishes a card of what it has opened. A route follows from the two ranks' cards
//! alone, and is worked out when the two first have something to say.

use super::checksum::Checksums;
use super::{Route, Router};
use crate::{Endpoint, PeerId, Result, error};
use ferry_bootstrap::Job;
use ferry_params::{Settings, fabric, select, sm};
use ferry_transport::fabrics::Member;
use ferry_transport::network::{
    CANDIDATES, Network, Ports, Refusal, open_for_ports, why_not_shared_memory,
};
use ferry_transport::sim::Simulated;
use ferry_transport::sm::{SameProcess, SharedMemory, Xpmem};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const NO_ADAPTER: &str = "this host has no adapter for it";

#[derive(Serialize, Deserialize)]
struct Card {
    policy: Policy,
    /// The name and own card of each open network.
    networks: Vec<(String, Vec<u8>)>,
}

/// The settings that must be the same on all ranks.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Policy {
    shared_memory: bool,
    checksums: bool,
    explain: bool,
}

impl Router {
    /// Opens the transports and waits until all ranks have.
    pub(crate) fn open(job: &mut Job, settings: &Settings) -> Result<Self> {
        let policy = Policy {
            shared_memory: why_not_shared_memory(settings).is_none(),
            checksums: settings.get(&select::PML).names("csum"),
            explain: settings.get(&select::EXPLAIN),
        };
        let mut router = match policy.checksums {
            true => Self::local_only(job, &Checksums::with_room(settings))?,
            false => Self::local_only(job, settings)?,
        };
        let has_neighbours = router.locals.len() > 1;
        if has_neighbours {
            router.sm.touch_pool();
            router.open_xpmem(job, settings, policy);
        }
        if job.host_count() > 1 || (has_neighbours && !policy.shared_memory) {
            router.open_networks(job, settings)?;
            if router.networks.iter().any(|network| matches!(network, Network::Mtl(_))) {
                job.name_library_files();
            }
        }
        router.expect_detours();
        router.publish(job, policy)?;
        let near = if policy.checksums { Route::CheckedLocal } else { Route::Local };
        router.lay_routes(job, Route::Unmet, policy.shared_memory.then_some(near));
        router.checksums = policy.checksums.then(|| Checksums::new(job.size()));
        router.checks_frames = policy.checksums;
        router.has_network |= policy.checksums;
        if !policy.checksums {
            router.stripes.share = settings.get(&fabric::TCP_SHARE);
        }
        router.connect_in_step(job).map_err(|why| error!(Other, "{why}"))?;
        Ok(router)
    }

    fn open_xpmem(&mut self, job: &mut Job, settings: &Settings, policy: Policy) {
        let is_named = settings.get(&sm::COPY) == "xpmem";
        if !(policy.shared_memory && (is_named || settings.get(&sm::COPY) == "auto")) {
            return;
        }
        match Xpmem::open() {
            Ok(xpmem) => {
                self.sm.attach_through(Arc::new(xpmem), settings);
                job.expect_faults_from_dead_neighbours();
            }
            Err(why) if is_named => {
                job.warn_once(&format!("sm copies without XPMEM ({why})"));
                self.passed_over.push(("xpmem", why));
            }
            Err(why) if Xpmem::has_device() => self.passed_over.push(("xpmem", why)),
            Err(_) => {}
        }
    }

    /// For a rank of a simulation. It reaches its pretended host by real shared memory, unless the
    /// settings rule that out, and all others by `network`.
    pub fn simulated(job: &mut Job, settings: &Settings, network: Simulated) -> Result<Self> {
        let mut router = Self::local_only(job, settings)?;
        if settings.get(&sm::COPY) == "xpmem" {
            router.sm.attach_through(Arc::new(SameProcess::default()), settings);
        }
        let near = why_not_shared_memory(settings).is_none().then_some(Route::Local as fn(_) -> _);
        let is_needed = job.host_count() > 1 || near.is_none();
        let far = is_needed.then(|| router.add_network(Network::Simulated(Box::new(network))));
        router.lay_routes(job, far.map_or(Route::Unmet, Route::Network), near);
        Ok(router)
    }

    fn local_only(job: &mut Job, settings: &Settings) -> Result<Self> {
        let file = job.shared_memory().map_err(|cause| error!(Other, "{cause}"))?;
        let (locals, (place, ranks)) = (job.local_ranks().to_vec(), member(job).local);
        let mut sm = SharedMemory::open(
            file,
            job.id() ^ u64::from(locals[0]),
            place as u32,
            ranks,
            settings,
        )
        .map_err(|cause| error!(NoMem, "cannot map shared memory for {ranks} ranks: {cause}"))?;
        sm.share_core(job.is_crowded());
        Ok(Self {
            settings: settings.clone(),
            routes: Vec::new(),
            locals,
            outsider_hosts: Vec::new(),
            sm,
            loopback: Default::default(),
            networks: Vec::new(),
            published: 0,
            passed_over: Vec::new(),
            unusable: Vec::new(),
            stripes: Default::default(),
            detours: Default::default(),
            tally: Default::default(),
            has_network: false,
            to_meet: Default::default(),
            checksums: None,
            screen: None,
            checks_frames: false,
            delivering: Route::Loopback,
            turn: 0,
            bytes_copied: 0,
        })
    }

    fn lay_routes(&mut self, job: &Job, far: Route, near: Option<fn(u16) -> Route>) {
        self.routes = vec![far; job.size() as usize];
        for (place, &rank) in (0..).zip(&self.locals) {
            self.routes[rank as usize] = near.map_or(far, |near| near(place));
        }
        self.routes[job.rank() as usize] = Route::Loopback;
    }

    fn open_networks(&mut self, job: &Job, settings: &Settings) -> Result<()> {
        for candidate in CANDIDATES {
            match (candidate.open)(&member(job), settings) {
                Ok(network) => drop(self.add_network(network)),
                Err(Refusal::PassedOver(why)) => self.passed_over.push((candidate.name, why)),
                Err(Refusal::NoAdapter) => {
                    self.passed_over.push((candidate.name, NO_ADAPTER.into()))
                }
                Err(Refusal::Unusable(why)) => {
                    self.unusable.push((self.networks.len(), format!("{}: {why}", candidate.name)));
                    self.passed_over.push((candidate.name, why));
                }
                Err(Refusal::Failed(why)) => {
                    return Err(error!(Other, "{}: {why}", candidate.name));
                }
            }
        }
        if self.networks.is_empty() {
            let notable = self
                .passed_over
                .iter()
                .filter(|(name, why)| why != NO_ADAPTER || settings.get(&select::BTL).names(name));
            let mut reasons = by_reason(notable.cloned());
            let whom = if job.host_count() > 1 {
                format!("the job's {} hosts", job.host_count())
            } else {
                reasons
                    .splice(..0, why_not_shared_memory(settings).map(|why| format!("sm: {why}")));
                "the ranks of this host".into()
            };
            return Err(error!(Other, "no transport joins {whom} ({})", reasons.join("; ")));
        }
        Ok(())
    }

    fn add_network(&mut self, network: Network) -> u8 {
        self.networks.push(network);
        self.tally.bytes_sent.push(0);
        self.has_network = true;
        self.networks.len() as u8 - 1
    }

    fn publish(&mut self, job: &mut Job, policy: Policy) -> Result<()> {
        let offer = |network: &Network| (network.name().into(), network.fabric().card());
        self.published = self.networks.len();
        let card = Card { policy, networks: self.networks.iter().map(offer).collect() };
        let card = postcard::to_stdvec(&card).expect("a card is plain data");
        job.exchange(&card).map_err(|cause| error!(Other, "{cause}"))?;
        if job.rank() > 0 && card_of(job, 0).map_err(|why| error!(Other, "{why}"))?.policy != policy
        {
            return Err(error!(
                Other,
                "this rank and rank 0 differ in `btl` (whether sm may be used), `pml` (csum) or \
                 `mpi_explain`; compare the hosts' parameter files and variables"
            ));
        }
        Ok(())
    }

    /// Fixes the route to a rank, if that has not been done.
    pub(super) fn meet(&mut self, job: &mut Job, peer: PeerId) -> Result<(), String> {
        if self.routes.get(peer as usize) != Some(&Route::Unmet) {
            return Ok(());
        }
        let (index, card) = self.choose(job, peer)?;
        let host = job.host_name(job.host_of(peer));
        self.networks[index].fabric_mut().meet(peer, host, &card)?;
        self.routes[peer as usize] = Route::Network(index as u8);
        if self.stripes.share > 0 {
            let theirs = card_of(job, peer)?.networks;
            self.add_stripe(peer, job.host_name(job.host_of(peer)), &theirs)?;
        }
        if self.networks[index].is_last_resort() || self.is_striped(peer) {
            self.rely_on_last_resort();
        }
        self.watch_contact(peer, index);
        self.warn_of_fallback(job, index);
        Ok(())
    }

    /// The networks behind `fabric` that could reach `peer` from now on, the best first.
    pub(super) fn spares(&self, job: &mut Job, peer: PeerId, fabric: usize) -> Vec<usize> {
        let theirs = card_of(job, peer).map(|card| card.networks).unwrap_or_default();
        let reaches = |&index: &usize| {
            let network = &self.networks[index];
            let card = theirs.iter().find(|(name, _)| name == network.name());
            !network.fabric().connects_in_step()
                && card.is_some_and(|(_, card)| network.fabric().joins(card))
        };
        (fabric + 1..self.published).filter(reaches).collect()
    }

    /// Lets a network other than its route talk to `peer`.
    pub(super) fn introduce(
        &mut self,
        job: &mut Job,
        peer: PeerId,
        index: usize,
    ) -> Result<(), String> {
        self.meet(job, peer)?;
        let (theirs, network) = (card_of(job, peer)?.networks, &mut self.networks[index]);
        let card = theirs.iter().find(|(name, _)| name == network.name());
        let (_, card) = card.ok_or("it has not published that network")?;
        network.fabric_mut().meet(peer, job.host_name(job.host_of(peer)), card)
    }

    /// Adds the rail to a peer that a fabric reaches, if both have it.
    fn add_stripe(
        &mut self,
        peer: PeerId,
        host: &str,
        theirs: &[(String, Vec<u8>)],
    ) -> Result<(), String> {
        for (index, rail) in (0..).zip(&mut self.networks[..self.published]) {
            if let Some((_, card)) = theirs.iter().find(|(name, _)| name == rail.name())
                && rail.is_last_resort()
                && self.routes[peer as usize] != Route::Network(index)
            {
                rail.fabric_mut().meet(peer, host, card)?;
                self.stripes.rail = index;
                self.stripes.peers.insert(peer);
            }
        }
        Ok(())
    }

    /// The text names no rank, so that the launcher prints it once.
    fn warn_of_fallback(&self, job: &mut Job, taken: usize) {
        let better = self.networks[..taken]
            .iter()
            .map(|it| format!("{} does not reach them all", it.name()));
        let unusable = self.unusable.iter().filter(|(place, _)| *place <= taken);
        let reasons: Vec<_> = unusable.map(|(_, why)| why.clone()).chain(better).collect();
        if !reasons.is_empty() {
            let network = &self.networks[taken];
            let cost = if network.is_last_resort() { ", which is much slower" } else { "" };
            job.warn_once(&format!(
                "some ranks fall back to {}{cost} ({})",
                network.name(),
                reasons.join("; ")
            ));
        }
    }

    /// Connects the networks that cannot do so on first use. All ranks take them in the same order.
    fn connect_in_step(&mut self, job: &mut Job) -> Result<(), String> {
        for index in 0..self.networks.len() {
            if !self.networks[index].fabric().connects_in_step() {
                continue;
            }
            for peer in 0..job.size() {
                let is_unmet = self.routes[peer as usize] == Route::Unmet;
                if is_unmet && self.choose(job, peer).is_ok_and(|(chosen, _)| chosen == index) {
                    self.meet(job, peer)?;
                }
                if peer != job.rank() && self.networks[index].fabric().needs_all_peers() {
                    self.introduce_if_joined(job, peer, index)?;
                }
            }
            let network = &mut self.networks[index];
            network
                .fabric_mut()
                .connect_all()
                .map_err(|why| format!("{}: {why}", network.name()))?;
        }
        Ok(())
    }

    fn introduce_if_joined(
        &mut self,
        job: &mut Job,
        peer: PeerId,
        index: usize,
    ) -> Result<(), String> {
        let (theirs, network) = (card_of(job, peer)?.networks, &mut self.networks[index]);
        let joins = |(name, card): &&(String, Vec<u8>)| {
            name == network.name() && network.fabric().joins(card)
        };
        let Some((_, card)) = theirs.iter().find(joins) else { return Ok(()) };
        network.fabric_mut().meet(peer, job.host_name(job.host_of(peer)), card)
    }

    /// The network that reaches `peer`, and the peer's card for it.
    pub(super) fn choose(&self, job: &mut Job, peer: PeerId) -> Result<(usize, Vec<u8>), String> {
        let theirs = card_of(job, peer)?.networks;
        let shared =
            self.networks[..self.published].iter().enumerate().find_map(|(index, network)| {
                let (_, card) = theirs.iter().find(|(name, _)| name == network.name())?;
                network.fabric().joins(card).then(|| (index, card.clone()))
            });
        shared.ok_or_else(|| {
            let ours: Vec<_> = self.networks.iter().map(Network::name).collect();
            let theirs: Vec<_> = theirs.iter().map(|(name, _)| name.as_str()).collect();
            let (ours, theirs) = (ours.join(", "), theirs.join(", "));
            format!("no transport joins the two: this rank has {ours}, and that one {theirs}")
        })
    }
}

impl Endpoint {
    /// Where processes of other jobs are met. If the job has not needed that network so far, it is
    /// opened now and is reachable from this host only.
    pub fn ports(&mut self) -> Result<Ports<'_>> {
        let index = usize::from(self.network_with_ports()?);
        Ok(self.router.networks[index].ports().expect("it has ports"))
    }

    /// Gives a process of another job a fresh id. `beside` is one of that job on the same host.
    pub fn add_outsider(
        &mut self,
        name: (u64, u32),
        host: &str,
        card: &[u8],
        key: &[u8; 32],
        beside: Option<PeerId>,
    ) -> Result<PeerId> {
        let (id, index) = (self.router.routes.len() as PeerId, self.network_with_ports()?);
        self.ports()?
            .add_outsider(id, name, host, card, key)
            .map_err(|cause| error!(Other, "{cause}"))?;
        self.router.routes.push(Route::Network(index));
        self.router.outsider_hosts.push(beside.map_or(id, |peer| self.host_of(peer)));
        Ok(id)
    }

    fn network_with_ports(&mut self) -> Result<u8> {
        self.router.rely_on_last_resort();
        if let Some(index) = self.router.networks.iter().position(Network::is_last_resort) {
            return Ok(index as u8);
        }
        let network = open_for_ports(&member(&self.job), &self.router.settings);
        Ok(self.router.add_network(network.map_err(|cause| error!(Other, "{cause}"))?))
    }
}

fn member(job: &Job) -> Member {
    let (rank, locals) = (job.rank(), job.local_ranks());
    Member {
        job: job.id(),
        rank,
        size: job.size(),
        secret: *job.secret(),
        host: job.host_of(rank),
        local: (locals.partition_point(|&other| other < rank), locals.len()),
        spans_hosts: job.host_count() > 1,
    }
}

fn card_of(job: &mut Job, rank: PeerId) -> Result<Card, String> {
    let bytes = job.card_of(rank).map_err(|cause| cause.to_string())?;
    postcard::from_bytes(&bytes)
        .map_err(|_| format!("rank {rank} runs another version of Ferry MPI"))
}

/// Such as `psm2, psm: why`, with one item for each reason.
pub(super) fn by_reason(refusals: impl Iterator<Item = (&'static str, String)>) -> Vec<String> {
    let mut groups: Vec<(Vec<&str>, String)> = Vec::new();
    for (name, why) in refusals {
        match groups.iter_mut().find(|(_, known)| *known == why) {
            Some((names, _)) => names.push(name),
            None => groups.push((vec![name], why)),
        }
    }
    groups.iter().map(|(names, why)| format!("{}: {why}", names.join(", "))).collect()
}
