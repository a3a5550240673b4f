//! Opening the transports, and choosing one for each peer.
//!
//! Every rank publishes a card of what it has opened. A route follows from the two ranks' cards
//! alone, and is worked out when the two first have something to say.

use super::checksum::Checksums;
use super::fabrics::wants_only_mtls;
use super::network::{CANDIDATES, Fabric, Network, Refusal, on_network};
use super::{Opened, Route, Router};
use crate::{Engine, PeerId, Result, error};
use ferry_bootstrap::Job;
use ferry_params::{Param, Selection, Settings, fabric, select};
use ferry_transport::Transport;
use ferry_transport::tcp::Tcp;
use serde::{Deserialize, Serialize};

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
        let btl = settings.get(&select::BTL);
        let policy = Policy {
            shared_memory: btl.allows("sm") && !wants_only_mtls(settings),
            checksums: settings.get(&select::PML).names("csum"),
            explain: settings.get(&select::EXPLAIN),
        };
        let mut router = match policy.checksums {
            true => Self::local_only(job, &Checksums::with_room(settings))?,
            false => Self::local_only(job, settings)?,
        };
        let has_neighbours = router.locals.len() > 1;
        if job.host_count() > 1 || (has_neighbours && !policy.shared_memory) {
            router.open_networks(job, settings)?;
        }
        router.publish(job, policy)?;

        router.routes = vec![Route::Unmet; job.size() as usize];
        for (place, &rank) in (0..).zip(&router.locals).filter(|_| policy.shared_memory) {
            router.routes[rank as usize] =
                if policy.checksums { Route::CheckedLocal(place) } else { Route::Local(place) };
        }
        router.routes[job.rank() as usize] = Route::Loopback;
        router.checksums = policy.checksums.then(|| Checksums::new(job.size()));
        router.has_network |= policy.checksums;
        if !policy.checksums {
            router.stripes.share = settings.get(&fabric::TCP_SHARE);
        }
        router.connect_in_step(job).map_err(|why| error!(Other, "{why}"))?;
        Ok(router)
    }

    fn open_networks(&mut self, job: &Job, settings: &Settings) -> Result<()> {
        for candidate in CANDIDATES {
            match (candidate.open)(job, settings) {
                Ok(network) => drop(self.add_network(network)),
                Err(Refusal::PassedOver(why)) => self.passed_over.push((candidate.name, why)),
                Err(Refusal::NoAdapter) => {
                    self.passed_over.push((candidate.name, NO_ADAPTER.into()))
                }
                Err(Refusal::Unusable(why)) => {
                    self.unusable.push(format!("{}: {why}", candidate.name));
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
                reasons.insert(0, format!("sm: {}", why_not_shared_memory(settings)));
                "the ranks of this host".into()
            };
            return Err(error!(Other, "no transport joins {whom} ({})", reasons.join("; ")));
        }
        Ok(())
    }

    pub(super) fn add_network(&mut self, network: Network) -> u8 {
        self.networks.push(Opened { network, bytes_sent: 0 });
        self.has_network = true;
        self.networks.len() as u8 - 1
    }

    fn publish(&mut self, job: &mut Job, policy: Policy) -> Result<()> {
        let offer = |opened: &Opened| {
            on_network!(&opened.network, |network| (
                network.name().into(),
                Fabric::card(&**network)
            ))
        };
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
        on_network!(&mut self.networks[index].network, |network| network.meet(peer, host, &card))?;
        self.routes[peer as usize] = Route::Network(index as u8);
        if self.stripes.share > 0 {
            let theirs = card_of(job, peer)?.networks;
            self.add_stripe(peer, job.host_name(job.host_of(peer)), &theirs)?;
        }
        if matches!(self.networks[index].network, Network::Tcp(_)) {
            self.warn_of_fallback(job, index);
        }
        Ok(())
    }

    /// The text names no rank, so that the launcher prints it once.
    fn warn_of_fallback(&self, job: &mut Job, tcp: usize) {
        let better = self.networks[..tcp]
            .iter()
            .map(|opened| format!("{} does not reach them all", opened.name()));
        let reasons: Vec<_> = self.unusable.iter().cloned().chain(better).collect();
        if !reasons.is_empty() {
            job.warn_once(&format!(
                "some ranks fall back to tcp, which is much slower ({})",
                reasons.join("; ")
            ));
        }
    }

    /// Connects the MTLs that cannot do so on first use. All ranks take them in the same order.
    fn connect_in_step(&mut self, job: &mut Job) -> Result<(), String> {
        for index in 0..self.networks.len() {
            if !matches!(&self.networks[index].network, Network::Mtl(mtl) if mtl.connects_in_step())
            {
                continue;
            }
            for peer in 0..job.size() {
                let is_unmet = self.routes[peer as usize] == Route::Unmet;
                if is_unmet && self.choose(job, peer).is_ok_and(|(chosen, _)| chosen == index) {
                    self.meet(job, peer)?;
                }
            }
            if let Network::Mtl(mtl) = &mut self.networks[index].network {
                mtl.connect_all().map_err(|why| format!("{}: {why}", mtl.name()))?;
            }
        }
        Ok(())
    }

    /// The network that reaches `peer`, and the peer's card for it.
    pub(super) fn choose(&self, job: &mut Job, peer: PeerId) -> Result<(usize, Vec<u8>), String> {
        let theirs = card_of(job, peer)?.networks;
        let shared =
            self.networks[..self.published].iter().enumerate().find_map(|(index, opened)| {
                on_network!(&opened.network, |network| {
                    let (_, card) = theirs.iter().find(|(name, _)| name == network.name())?;
                    network.joins(card).then(|| (index, card.clone()))
                })
            });
        shared.ok_or_else(|| {
            let ours: Vec<_> = self.networks.iter().map(Opened::name).collect();
            let theirs: Vec<_> = theirs.iter().map(|(name, _)| name.as_str()).collect();
            let (ours, theirs) = (ours.join(", "), theirs.join(", "));
            format!("no transport joins the two: this rank has {ours}, and that one {theirs}")
        })
    }
}

impl Engine {
    /// The transport for ports and for processes of other jobs, whatever `btl` says. If the job has
    /// not needed it so far, it is opened now and is reachable from this host only.
    pub fn tcp(&mut self) -> Result<&mut Tcp> {
        let index = self.tcp_index()?;
        match &mut self.router.networks[usize::from(index)].network {
            Network::Tcp(tcp) => Ok(tcp),
            _ => unreachable!("the index is that of tcp"),
        }
    }

    /// Gives a process of another job a fresh id. See [`Tcp::add_outsider`].
    pub fn add_outsider(
        &mut self,
        name: (u64, u32),
        host: &str,
        card: &[u8],
        key: &[u8; 32],
    ) -> Result<PeerId> {
        let (id, index) = (self.router.routes.len() as PeerId, self.tcp_index()?);
        let added = self.tcp()?.add_outsider(id, name, host, card, key);
        added.map_err(|cause| error!(Other, "{cause}"))?;
        self.router.routes.push(Route::Network(index));
        Ok(id)
    }

    fn tcp_index(&mut self) -> Result<u8> {
        let is_tcp = |opened: &Opened| matches!(opened.network, Network::Tcp(_));
        if let Some(index) = self.router.networks.iter().position(is_tcp) {
            return Ok(index as u8);
        }
        let tcp = Tcp::open(&self.settings, self.job.id(), self.job.secret(), self.job.rank());
        let tcp = tcp.map_err(|cause| error!(Other, "{cause}"))?;
        Ok(self.router.add_network(Network::Tcp(Box::new(tcp))))
    }
}

fn card_of(job: &mut Job, rank: PeerId) -> Result<Card, String> {
    let bytes = job.card_of(rank).map_err(|cause| cause.to_string())?;
    postcard::from_bytes(&bytes)
        .map_err(|_| format!("rank {rank} runs another version of Ferry MPI"))
}

/// Such as `ruled out by btl = ^sm`.
pub(super) fn ruled_out(settings: &Settings, selection: &Param<Selection>) -> String {
    format!("ruled out by {} = {}", selection.spec.name, settings.text(&selection.spec))
}

pub(super) fn why_not_shared_memory(settings: &Settings) -> String {
    ruled_out(settings, if wants_only_mtls(settings) { &select::PML } else { &select::BTL })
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
