//! Assigns a host's ranks to its processors.

use std::collections::BTreeSet;

use ferry_hardware::{Resource, Topology, format_list};
use serde::{Deserialize, Serialize};

use super::rank_file::Cores;
use crate::Result;

/// A set of processors, ascending.
type Processors = Vec<usize>;

/// How ranks are bound within each host.
#[derive(Clone, Serialize, Deserialize)]
pub struct Binding {
    pub target: Target,
    /// Ranks are dealt to the groups of this level, and then divide each group.
    pub domain: Resource,
    /// So many ranks in a row go to one domain; `None` makes one equal run for each.
    pub run: Option<u32>,
    pub cores_per_rank: Option<u32>,
    /// Ranks may share those cores if there are too few.
    pub may_overload: bool,
    pub threads_are_cores: bool,
    /// Only these processors may be used.
    pub within: Option<Processors>,
    pub report: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Target {
    /// An equal share of the domain, so that a rank's threads have room; nothing if crowded.
    Share,
    Nothing,
    Level(Resource),
    /// These sets, in turn.
    Listed(Vec<Processors>),
    /// For each rank of the world, what its line in a rank file names.
    ByRank(Vec<Vec<Cores>>),
}

impl Default for Binding {
    fn default() -> Self {
        let (target, domain) = (Target::Share, Resource::Machine);
        Self {
            target,
            domain,
            run: None,
            cores_per_rank: None,
            may_overload: false,
            threads_are_cores: false,
            within: None,
            report: false,
        }
    }
}

impl Binding {
    pub fn none() -> Self {
        Self { target: Target::Nothing, ..Self::default() }
    }

    /// The processors of this host that the job may use.
    pub fn topology(&self) -> Topology {
        let mut topology = Topology::of_this_thread();
        if let Some(within) = &self.within {
            topology.restrict(within);
        }
        topology
    }

    /// The processors of each of a host's ranks, `members`, or `None` to leave them the inherited mask.
    pub fn assign(
        &self,
        topology: &Topology,
        members: &[u32],
        crowded: bool,
    ) -> Result<Option<Vec<Processors>>> {
        let ranks = members.len();
        let allowed = topology.processors();
        if let Some(within) = self.within.as_ref().filter(|_| allowed.is_empty()) {
            return Err(format!("the job may use none of the processors {}", format_list(within)));
        }
        let is_default = self.target == Target::Share && self.cores_per_rank.is_none();
        let has_it_all = ranks == 1 && self.domain == Resource::Machine;
        if self.target == Target::Nothing
            || allowed.is_empty()
            || (is_default && (crowded || has_it_all))
        {
            return Ok(self.within.as_ref().map(|_| vec![allowed.to_vec(); ranks]));
        }
        let mut sets = match &self.target {
            Target::Listed(sets) => {
                match sets.iter().flatten().find(|processor| !allowed.contains(processor)) {
                    Some(processor) => {
                        return Err(format!(
                            "cannot bind to processor {processor}: the job has {}",
                            format_list(allowed)
                        ));
                    }
                    None => sets.iter().cycle().take(ranks).cloned().collect(),
                }
            }
            Target::ByRank(lines) => self.look_up(topology, lines, members)?,
            _ => self.deal(topology, ranks)?,
        };
        sets.iter_mut().for_each(|set| set.sort_unstable());
        Ok(Some(sets))
    }

    fn cores(&self, topology: &Topology) -> Vec<Processors> {
        let cores = topology.cores();
        match self.threads_are_cores || self.domain == Resource::Thread {
            true => cores.concat().into_iter().map(|thread| vec![thread]).collect(),
            false => cores,
        }
    }

    fn look_up(
        &self,
        topology: &Topology,
        lines: &[Vec<Cores>],
        members: &[u32],
    ) -> Result<Vec<Processors>> {
        let cores = self.cores(topology);
        let processors_of = |&rank: &u32| {
            let parts = lines[rank as usize].iter().map(|part| part.processors(topology, &cores));
            let parts = parts.collect::<Result<Vec<_>>>();
            parts
                .map(|parts| parts.concat())
                .map_err(|what| format!("the rank file gives rank {rank} {what}"))
        };
        members.iter().map(processors_of).collect()
    }

    fn deal(&self, topology: &Topology, ranks: usize) -> Result<Vec<Processors>> {
        let cores = self.cores(topology);
        let domains: Vec<Vec<Processors>> = match self.domain {
            Resource::Thread => cores.into_iter().map(|thread| vec![thread]).collect(),
            level => {
                let cores_in = |group: &Processors| {
                    cores.iter().filter(|core| group.contains(&core[0])).cloned().collect()
                };
                let mut domains: Vec<Vec<Processors>> =
                    topology.groups(level).iter().map(cores_in).collect();
                domains.sort_by_cached_key(|domain| {
                    cores.iter().position(|core| Some(core) == domain.first())
                });
                domains
            }
        };
        let domain_of = |rank: usize| match self.run {
            Some(run) => rank / run as usize % domains.len(),
            None => rank * domains.len().min(ranks) / ranks,
        };
        let widened = match self.target {
            Target::Level(level) if level > Resource::Thread => topology.groups(level),
            _ => Vec::new(),
        };
        let mut sets = vec![Vec::new(); ranks];
        for (number, cores) in domains.iter().enumerate() {
            let members: Vec<_> = (0..ranks).filter(|&rank| domain_of(rank) == number).collect();
            for (index, &rank) in members.iter().enumerate() {
                let part = self.part_of(cores, index, members.len())?;
                let around = widened
                    .iter()
                    .find(|group| self.cores_per_rank.is_none() && group.contains(&part[0]));
                sets[rank] = around.cloned().unwrap_or(part);
            }
        }
        Ok(sets)
    }

    /// The part of a domain's `cores` for number `index` of its `ranks`. It is never empty.
    fn part_of(&self, cores: &[Processors], index: usize, ranks: usize) -> Result<Processors> {
        if let Some(each) = self.cores_per_rank.map(|each| each as usize) {
            let (each, index) = match self.may_overload {
                true => (each.min(cores.len()), index % (cores.len() / each).max(1)),
                false => (each, index),
            };
            let part = cores.get(index * each..(index + 1) * each).map(<[_]>::concat);
            return part.ok_or_else(|| {
                format!("{ranks} x {each} cores for the ranks do not fit in {}", cores.len())
            });
        }
        let core = &cores[index % cores.len()];
        Ok(match self.target {
            Target::Level(Resource::Thread | Resource::Core) => {
                vec![core[index / cores.len() % core.len()]]
            }
            _ if ranks <= cores.len() => share(cores, index, ranks).concat(),
            _ => share(&cores.concat(), index, ranks).to_vec(),
        })
    }
}

/// Part `index` of `count` nearly equal parts, or one item if they do not go round.
fn share<T>(items: &[T], index: usize, count: usize) -> &[T] {
    let start = index * items.len() / count;
    &items[start..((index + 1) * items.len() / count).max(start + 1)]
}

/// Whether ranks are bound to fewer processors than there are ranks.
pub fn overload(sets: &[Processors]) -> bool {
    sets.iter().flatten().collect::<BTreeSet<_>>().len() < sets.len()
}
