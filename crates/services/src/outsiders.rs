//! The processes of other jobs that this one knows.
//!
//! Each keeps one id and one session for as long as it lives, through however many communicators
//! it is met, so parting needs no agreement. It is forgotten once nothing refers to it and it has
//! either ended or never been spoken to.

use ferry_bootstrap::Job;
use ferry_bootstrap::layout::random;
use ferry_endpoint::{CommId, Endpoint, PeerId, Result, error};
use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

/// A job's id and a rank in it.
pub type Name = (u64, u32);

#[derive(Default)]
pub struct Outsiders {
    ids: HashMap<Name, PeerId>,
    /// Each one's name and host.
    known: HashMap<PeerId, (Name, String)>,
    /// This process's half of the key that it shares with each.
    half_key: Option<[u8; 32]>,
    /// While a meeting is under way, some are known that no communicator holds yet.
    pub meetings: u32,
    /// The intercommunicator with the group that spawned this job.
    pub parent: Option<CommId>,
}

/// What a process tells those of other jobs about itself.
#[derive(Serialize, Deserialize)]
pub struct VisitingCard {
    host: String,
    address: Vec<u8>,
    half_key: [u8; 32],
}

impl Outsiders {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    pub fn name(&self, job: &Job, peer: PeerId) -> Name {
        self.known.get(&peer).map_or((job.id(), peer), |(name, _)| *name)
    }

    /// The process with this name, if it is known.
    pub fn peer(&self, job: &Job, name: Name) -> Option<PeerId> {
        if name.0 == job.id() { Some(name.1) } else { self.ids.get(&name).copied() }
    }

    /// Who they all are, in runs of consecutive ranks.
    pub fn runs(&self) -> Vec<ferry_diagnosis::Outsiders> {
        let run = |(&peer, &((job, first_rank), _)): (&PeerId, &(Name, String))| {
            ferry_diagnosis::Outsiders { peers: peer..peer + 1, job, first_rank }
        };
        let mut runs: Vec<_> = self.known.iter().map(run).collect();
        runs.sort_unstable_by_key(|run| run.peers.start);
        runs.dedup_by(|next, last| {
            let following = (last.peers.end, last.job, last.first_rank + last.peers.len() as u32);
            let follows = (next.peers.start, next.job, next.first_rank) == following;
            last.peers.end += u32::from(follows);
            follows
        });
        runs
    }

    pub fn host_name<'a>(&'a self, job: &'a Job, peer: PeerId) -> &'a str {
        self.known.get(&peer).map_or_else(|| job.host_name(job.host_of(peer)), |(_, host)| host)
    }

    /// Names any peer for the user.
    pub fn describe(&self, job: &Job, peer: PeerId) -> String {
        match self.known.get(&peer) {
            Some(((_, rank), host)) => format!("rank {rank} of another job on {host}"),
            None => job.describe(peer),
        }
    }

    pub fn visiting_card(
        &mut self,
        endpoint: &mut Endpoint,
        for_other_hosts: bool,
    ) -> Result<VisitingCard> {
        let host = self.host_name(endpoint.job(), endpoint.me()).into();
        let mut ports = endpoint.ports()?;
        if for_other_hosts {
            ports.listen_on_network().map_err(|cause| error!(Other, "{cause}"))?;
        }
        Ok(VisitingCard { host, address: ports.address(), half_key: self.half_key()? })
    }

    /// The id of the process with this name, which is added if it is new.
    pub fn introduce(
        &mut self,
        endpoint: &mut Endpoint,
        name: Name,
        card: VisitingCard,
    ) -> Result<PeerId> {
        if name.0 == endpoint.job().id() {
            return Ok(name.1);
        } else if let Some(&peer) = self.ids.get(&name) {
            return Ok(peer);
        }
        let ours = self.half_key()?;
        let key = std::array::from_fn(|index| ours[index] ^ card.half_key[index]);
        // Ranks are met in their order, so one that shares this one's host is usually the last.
        let shares_host = |(_, ((job, _), host)): &(&PeerId, &(Name, String))| {
            (*job, host) == (name.0, &card.host)
        };
        let last = self
            .ids
            .get(&(name.0, name.1.wrapping_sub(1)))
            .and_then(|id| self.known.get_key_value(id));
        let beside = last.into_iter().chain(&self.known).find(shares_host).map(|(&peer, _)| peer);
        let peer = endpoint.add_outsider(name, &card.host, &card.address, &key, beside)?;
        self.ids.insert(name, peer);
        self.known.insert(peer, (name, card.host));
        Ok(peer)
    }

    /// Frees what is kept for the outsiders that are not `held`, where they are of no more use.
    pub fn forget_all_but(&mut self, endpoint: &mut Endpoint, held: &HashSet<PeerId>) {
        self.known.retain(|&peer, (name, _)| {
            let is_gone = !held.contains(&peer)
                && endpoint.ports().is_ok_and(|mut it| it.forget_if_unused(peer));
            if is_gone {
                self.ids.remove(name);
                endpoint.forget(peer);
            }
            !is_gone
        });
    }

    fn half_key(&mut self) -> Result<[u8; 32]> {
        let half = self.half_key.map_or_else(random, Ok);
        Ok(*self
            .half_key
            .insert(half.map_err(|cause| error!(Other, "cannot draw a key: {cause}"))?))
    }
}
