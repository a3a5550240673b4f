//! What users are told of the routes: `--explain`, and the counters of `MPI_T`.

use super::choice::by_reason;
use super::{Route, Router};
use crate::copy_choice::Policy;
use crate::{Endpoint, PeerId};
use ferry_transport::network::{CANDIDATES, Counter, Network, why_not_shared_memory};
use std::fmt::Write;

/// How many hosts of a class are named.
const NAMED_HOSTS: usize = 3;

impl Router {
    /// The names of all transports, for [`Self::bytes_sent_over`].
    pub fn transport_names() -> impl Iterator<Item = &'static str> {
        ["sm"].into_iter().chain(CANDIDATES.iter().map(|candidate| candidate.name))
    }

    /// The payload bytes that this rank has sent over a transport, or fetched by kernel copy.
    pub fn bytes_sent_over(&self, transport: &str) -> u64 {
        match self.networks.iter().position(|network| network.name() == transport) {
            Some(index) => self.tally.bytes_sent[index],
            None if transport == "sm" => self.sm.bytes_sent() + self.bytes_copied,
            None => 0,
        }
    }

    pub fn count(&self, counter: Counter) -> u64 {
        self.networks.iter().map(|network| network.fabric().count(counter)).sum()
    }

    /// Whether connections are still being made that would change the report.
    pub fn is_connecting(&self) -> bool {
        self.networks.iter().any(|network| network.fabric().is_connecting())
    }
}

impl Endpoint {
    /// What `--explain` prints, with the terms for one rank of this host and one of another.
    pub fn routes_report(&mut self, [neighbour, distant]: [Option<PeerId>; 2]) -> String {
        let (ranks, hosts) = (self.job.size() as usize, self.job.host_count() as usize);
        let mut text = format!(
            "Ferry MPI: {} on {}; routes of {}\n",
            counted(ranks, "rank"),
            counted(hosts, "host"),
            self.job.describe(0)
        );
        let mut line = |class: &str, what: &str| _ = writeln!(text, "  {class:<12} {what}");
        line("itself", "self");
        if let Some(peer) = neighbour {
            let others = counted(self.job.local_ranks().len() - 1, "rank");
            line(
                "same host",
                &format!("{} to {others}", self.router.transport_to(peer).unwrap_or("?")),
            );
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
        let terms = match self.router.route(peer) {
            Route::Network(index) => match self.router.detours.reason(peer, index.into()) {
                None => self.router.networks[usize::from(index)].fabric().terms(peer),
                Some(why) => {
                    let carrier = self.router.transport_to(peer).unwrap_or_default();
                    format!("carried by {carrier} in place of {why}")
                }
            },
            _ if self.router.owner(peer).is_some() => match self.single_copy {
                Policy::Attached => "large messages and windows through XPMEM".into(),
                _ => "windows through XPMEM, and large messages where that is faster".into(),
            },
            _ => match self.neighbour(peer) {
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
        let is_rail = |it: &&Network| self.router.stripes.share > 0 && it.is_last_resort();
        let slower = self.router.networks.iter().skip(1).filter(|it| !is_rail(it));
        unused.extend(slower.map(|it| (it.name(), "wherever a faster one reaches".into())));
        unused.splice(..0, why_not_shared_memory(&self.router.settings).map(|why| ("sm", why)));
        unused
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
