//! What users are told of the routes: `--explain`, and the counters of `MPI_T`.

use super::choice::{by_reason, why_not_shared_memory};
use super::fabrics::permit_btl;
use super::network::{CANDIDATES, Fabric, Network, on_network};
use super::{Opened, Route, Router};
use crate::{Awaited, Engine, Entered, PeerId};

use ferry_transport::Transport;
use ferry_transport::openib::Counts;
use ferry_transport::tcp::Repairs;
use std::fmt::Write;
use std::time::{Duration, Instant};

/// How long the report waits for further rails once one works.
const RAIL_TIME: Duration = Duration::from_millis(200);
/// How many hosts of a class are named.
const NAMED_HOSTS: usize = 3;

impl Engine {
    /// The names of all transports, for [`Self::bytes_sent_over`].
    pub fn transport_names() -> impl Iterator<Item = &'static str> {
        ["sm"].into_iter().chain(CANDIDATES.iter().map(|candidate| candidate.name))
    }

    /// The payload bytes that this rank has sent over a transport, or fetched by kernel copy.
    pub fn bytes_sent_over(&self, transport: &str) -> u64 {
        let router = &self.router;
        match router.networks.iter().find(|opened| opened.name() == transport) {
            Some(opened) => opened.bytes_sent,
            None if transport == "sm" => router.sm.bytes_sent() + router.bytes_copied,
            None => 0,
        }
    }

    /// The resends, damaged frames and broken connections of `tcp`.
    pub fn tcp_repairs(&self) -> Repairs {
        let repairs = self.router.networks.iter().find_map(|opened| match &opened.network {
            Network::Tcp(tcp) => Some(tcp.repairs()),
            _ => None,
        });
        repairs.unwrap_or_default()
    }

    /// What `openib` has registered and accessed.
    pub fn openib_counts(&self) -> Counts {
        let counts = self.router.networks.iter().find_map(|opened| match &opened.network {
            Network::Openib(openib) => Some(openib.counts()),
            _ => None,
        });
        counts.unwrap_or_default()
    }

    /// The name of the transport that reaches `peer`, once the two have talked.
    pub fn transport_to(&self, peer: PeerId) -> Option<&'static str> {
        self.router.name_of(self.router.routes[peer as usize])
    }
}

impl Entered<'_> {
    /// Has rank 0 print its routes. It connects to one rank on its own host and one elsewhere, so
    /// that it reports what was really negotiated. All ranks call this.
    pub(crate) fn explain(&mut self) {
        let at_home = |rank: &PeerId| self.job.host_of(*rank) == self.job.host_of(0);
        let samples =
            [(1..self.job.size()).find(at_home), (1..self.job.size()).find(|rank| !at_home(rank))];
        if self.me > 0 {
            if samples.contains(&Some(self.me)) {
                self.hear_from(0);
                self.signal(0);
                self.hear_from(0);
            }
            return;
        }
        for &sample in samples.iter().flatten() {
            self.signal(sample);
            self.hear_from(sample);
        }
        let deadline = Instant::now() + RAIL_TIME;
        self.wait_until(Awaited::Polled("connections to be made"), |engine| {
            let mut networks = engine.router.networks.iter().map(|opened| &opened.network);
            let is_connecting =
                networks.any(|any| on_network!(any, |one| Fabric::is_connecting(&**one)));
            (!is_connecting || Instant::now() > deadline).then_some(())
        });
        let report = self.routes_report(samples);
        drop(std::io::Write::write_all(&mut std::io::stderr(), report.as_bytes()));
        samples.into_iter().flatten().for_each(|sample| self.signal(sample));
    }
}

impl Engine {
    fn routes_report(&mut self, [neighbour, distant]: [Option<PeerId>; 2]) -> String {
        let (ranks, hosts) = (self.job.size() as usize, self.job.host_count() as usize);
        let mut text = format!(
            "Ferry MPI: {} on {}; routes of {}\n",
            counted(ranks, "rank"),
            counted(hosts, "host"),
            self.describe_peer(0)
        );
        let mut line = |class: &str, what: &str| _ = writeln!(text, "  {class:<12} {what}");
        line("itself", "self");
        if let Some(peer) = neighbour {
            let others = counted(self.job.local_ranks().len() - 1, "rank");
            line("same host", &format!("{} to {others}", self.transport_to(peer).unwrap_or("?")));
            line("", &self.terms_with(peer));
        }
        for (index, (route, hosts)) in self.hosts_by_route().into_iter().enumerate() {
            let named: Vec<_> =
                hosts.iter().take(NAMED_HOSTS).map(|h| self.job.host_name(*h)).collect();
            let more = if hosts.len() > NAMED_HOSTS { ", ..." } else { "" };
            let hosts = format!("{} ({}{more})", counted(hosts.len(), "host"), named.join(", "));
            line("other hosts", &format!("{route} to {hosts}"));
            if let (0, Some(peer)) = (index, distant) {
                line("", &self.terms_with(peer));
            }
        }
        if self.router.checksums.is_some() {
            line("pml", "csum: every frame between ranks is checked from end to end");
        }
        for unused in by_reason(self.unused_transports().into_iter()) {
            line("passed over", &unused);
        }
        text
    }

    fn terms_with(&mut self, peer: PeerId) -> String {
        let eager = self.router.limits(peer).eager;
        let terms = match self.router.routes[peer as usize] {
            Route::Network(index) => {
                let network = &self.router.networks[usize::from(index)].network;
                on_network!(network, |network| network.terms(peer))
            }
            _ => match self.router.local(peer).and_then(|local| self.neighbour(local)) {
                Some(_) => "large messages by pipelined or kernel copy, whichever is faster".into(),
                None => "large messages by pipelined copy only".into(),
            },
        };
        let rail = match self.router.is_striped(peer) {
            true => format!("; {}% of each large message by tcp", self.router.stripes.share),
            false => String::new(),
        };
        format!("with rank {peer}: eager up to {eager} bytes; {terms}{rail}")
    }

    /// The other hosts, grouped by the route to their first rank.
    fn hosts_by_route(&mut self) -> Vec<(String, Vec<u32>)> {
        let mut classes: Vec<(String, Vec<u32>)> = Vec::new();
        let mut is_seen = vec![false; self.job.host_count() as usize];
        for rank in 0..self.job.size() {
            let host = self.job.host_of(rank);
            if std::mem::replace(&mut is_seen[host as usize], true) || rank == 0 {
                continue;
            }
            let route = match self.router.choose(&mut self.job, rank) {
                Ok((0, _)) => self.router.networks[0].name().into(),
                Ok((index, _)) => {
                    let (best, taken) = (&self.router.networks[0], &self.router.networks[index]);
                    format!("{} (as {} does not reach them)", taken.name(), best.name())
                }
                Err(why) => format!("nothing ({why})"),
            };
            match classes.iter_mut().find(|(known, _)| *known == route) {
                Some((_, hosts)) => hosts.push(host),
                None => classes.push((route, vec![host])),
            }
        }
        classes
    }

    fn unused_transports(&self) -> Vec<(&'static str, String)> {
        let mut unused = self.router.passed_over.clone();
        if self.router.networks.is_empty() {
            let needless = |name| (name, "not needed, as all ranks share memory".into());
            unused.extend(CANDIDATES.iter().map(|candidate| needless(candidate.name)));
        }
        let is_rail = |opened: &&Opened| self.router.stripes.share > 0 && opened.name() == "tcp";
        let slower = self.router.networks.iter().skip(1).filter(|opened| !is_rail(opened));
        unused.extend(slower.map(|opened| (opened.name(), "wherever a faster one reaches".into())));
        if permit_btl("sm", &self.settings).is_err() {
            unused.insert(0, ("sm", why_not_shared_memory(&self.settings)));
        }
        unused
    }
}

impl Router {
    pub(super) fn name_of(&self, route: Route) -> Option<&'static str> {
        match route {
            Route::Local(_) | Route::CheckedLocal(_) => Some(self.sm.name()),
            Route::Loopback => Some(self.loopback.name()),
            Route::Network(index) => Some(self.networks[usize::from(index)].name()),
            Route::Unmet => None,
        }
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
