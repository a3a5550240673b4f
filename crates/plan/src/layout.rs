//! Which ranks of a communicator share a host.

use std::collections::HashMap;
use std::hash::Hash;

use crate::select::Scope;
use crate::step::Rank;
use crate::team::{Members, Team};

/// The placement of a communicator's ranks, seen from one of them.
#[derive(Clone, Debug)]
pub struct Layout {
    rank: Rank,
    size: u32,
    remote_size: u32,
    crowded: bool,
    placement: Placement,
}

#[derive(Clone, Debug)]
enum Placement {
    /// Every host but perhaps the last has this many consecutive ranks.
    Blocks(u32),
    /// Hosts are numbered in the order of their lowest ranks, which are their leaders.
    Table { host_of: Vec<u32>, leaders: Vec<Rank>, local: Vec<Rank>, consecutive: bool },
}

impl Layout {
    /// `size` ranks, filling one host after another with `per_host` each.
    pub fn blocks(rank: Rank, size: u32, per_host: u32) -> Layout {
        let placement = Placement::Blocks(per_host.clamp(1, size));
        Layout { rank, size, remote_size: 0, crowded: false, placement }
    }

    /// Any placement, given a name for the host of each rank in turn.
    pub fn new<H: Hash + Eq>(rank: Rank, hosts: impl IntoIterator<Item = H>) -> Layout {
        let mut numbers = HashMap::new();
        let mut leaders = Vec::new();
        let mut host_of = Vec::new();
        for (member, host) in (0..).zip(hosts) {
            host_of.push(*numbers.entry(host).or_insert_with(|| {
                leaders.push(member);
                leaders.len() as u32 - 1
            }));
        }
        let size = host_of.len() as u32;
        let per_host = leaders.get(1).copied().unwrap_or(size);
        if (0..size).all(|member| host_of[member as usize] == member / per_host) {
            return Layout::blocks(rank, size, per_host);
        }
        let local = (0..size).filter(|&r| host_of[r as usize] == host_of[rank as usize]).collect();
        let consecutive = host_of.is_sorted();
        let placement = Placement::Table { host_of, leaders, local, consecutive };
        Layout { rank, size, remote_size: 0, crowded: false, placement }
    }

    /// Says whether this rank's host has more ranks than cores. Its ranks must all say the same.
    pub fn crowded(self, crowded: bool) -> Layout {
        Layout { crowded, ..self }
    }

    /// Makes this the local group of an intercommunicator.
    pub fn facing(self, remote_size: u32) -> Layout {
        Layout { remote_size, ..self }
    }

    pub(crate) fn remote_size(&self) -> u32 {
        self.remote_size
    }

    /// The number of hosts.
    pub fn hosts(&self) -> u32 {
        match &self.placement {
            Placement::Blocks(per_host) => self.size.div_ceil(*per_host),
            Placement::Table { leaders, .. } => leaders.len() as u32,
        }
    }

    /// Whether each host holds one range of ranks.
    pub(crate) fn is_consecutive(&self) -> bool {
        !matches!(self.placement, Placement::Table { consecutive: false, .. })
    }

    pub(crate) fn host_of(&self, rank: Rank) -> u32 {
        match &self.placement {
            Placement::Blocks(per_host) => rank / per_host,
            Placement::Table { host_of, .. } => host_of[rank as usize],
        }
    }

    /// The lowest rank of `host`; the communicator's size for the host after the last.
    pub(crate) fn first_of(&self, host: u32) -> Rank {
        match &self.placement {
            Placement::Blocks(per_host) => (host * per_host).min(self.size),
            Placement::Table { leaders, .. } => *leaders.get(host as usize).unwrap_or(&self.size),
        }
    }

    /// All ranks.
    pub(crate) fn everyone(&self) -> Team<'_> {
        let scope = if self.hosts() == 1 { self.host_scope() } else { Scope::Network };
        Team::new(Members::Strided { first: 0, stride: 1 }, self.size, self.rank, scope)
    }

    /// The ranks of this host, and which of them leads: `root` if it is here, else the first.
    pub(crate) fn local(&self, root: Rank) -> (Team<'_>, u32) {
        let host = self.host_of(self.rank);
        let scope = self.host_scope();
        match &self.placement {
            Placement::Blocks(_) => {
                let first = self.first_of(host);
                let size = self.first_of(host + 1) - first;
                let members = Members::Strided { first, stride: 1 };
                let leader = if self.host_of(root) == host { root - first } else { 0 };
                (Team::new(members, size, self.rank - first, scope), leader)
            }
            Placement::Table { local, .. } => {
                let index = |rank| local.binary_search(&rank).unwrap_or(0) as u32;
                let size = local.len() as u32;
                (Team::new(Members::List(local), size, index(self.rank), scope), index(root))
            }
        }
    }

    /// One rank of each host, with `root` for its own, if this rank is among them.
    pub(crate) fn leaders(&self, root: Rank) -> Option<Team<'_>> {
        let members = match &self.placement {
            Placement::Blocks(per_host) => Members::Strided { first: 0, stride: *per_host },
            Placement::Table { leaders, .. } => Members::List(leaders),
        };
        let team = Team::new(members, self.hosts(), self.host_of(self.rank), Scope::Network)
            .with_stand_in(self.host_of(root), root);
        (team.rank(team.me) == self.rank).then_some(team)
    }

    fn host_scope(&self) -> Scope {
        if self.crowded { Scope::Crowded } else { Scope::Host }
    }
}
