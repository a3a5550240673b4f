//! How a host's processors are grouped, as the kernel describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

use super::Binding;

/// A kind of group of processors, smallest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    Thread,
    Core,
    L2Cache,
    L3Cache,
    Numa,
    Package,
    Host,
}

/// How many groups of each level a host has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shape(pub BTreeMap<Level, u32>);

/// The processors that the job may use on a host. Their grouping is read only when asked for.
pub struct Topology {
    processors: Vec<usize>,
    /// Such as `/sys/devices/system`.
    root: PathBuf,
}

impl Topology {
    /// The processors of the inherited affinity mask that `binding` allows.
    pub fn of_this_host(binding: &Binding) -> Self {
        let mask = sched_getaffinity(None).unwrap_or_default();
        let inherited = (0..CpuSet::MAX_CPU)
            .filter(|&processor| mask.is_set(processor))
            .take(mask.count() as usize);
        let allowed = inherited.filter(|processor| {
            binding.within.as_ref().is_none_or(|within| within.contains(processor))
        });
        Self::new(allowed.collect(), "/sys/devices/system".into())
    }

    pub fn new(processors: Vec<usize>, root: PathBuf) -> Self {
        Self { processors, root }
    }

    pub fn processors(&self) -> &[usize] {
        &self.processors
    }

    pub fn shape(&self) -> Shape {
        use Level::*;
        Shape(
            [Thread, Core, L2Cache, L3Cache, Numa, Package, Host]
                .map(|level| (level, self.groups(level).len() as u32))
                .into(),
        )
    }

    /// The cores, with neighbours next to each other.
    pub fn cores(&self) -> Vec<Vec<usize>> {
        let mut cores = self.groups(Level::Core);
        // Two cores are neighbours in either order.
        for level in [Level::Numa, Level::Package].into_iter().filter(|_| self.processors.len() > 2)
        {
            let groups = self.groups(level);
            cores.sort_by_cached_key(|core| {
                groups.iter().position(|group| group.contains(&core[0]))
            });
        }
        cores
    }

    /// The groups of a level, in the order of their lowest processors.
    pub fn groups(&self, level: Level) -> Vec<Vec<usize>> {
        let mut left: BTreeSet<_> = self.processors.iter().copied().collect();
        let mut groups = Vec::new();
        while let Some(first) = left.pop_first() {
            let members = if left.is_empty() { Vec::new() } else { self.group_of(first, level) };
            groups.push(
                [first]
                    .into_iter()
                    .chain(members.into_iter().filter(|member| left.remove(member)))
                    .collect(),
            );
        }
        groups
    }

    /// Where the kernel does not say, a processor has its own core and shares all that is larger.
    fn group_of(&self, processor: usize, level: Level) -> Vec<usize> {
        let folder = self.root.join(format!("cpu/cpu{processor}"));
        let listed = match level {
            Level::Thread | Level::Host => None,
            Level::Core => read_list(&folder.join("topology/thread_siblings_list")),
            Level::L2Cache => read_list(&folder.join("cache/index2/shared_cpu_list")),
            Level::L3Cache => read_list(&folder.join("cache/index3/shared_cpu_list")),
            Level::Package => read_list(&folder.join("topology/core_siblings_list")),
            Level::Numa => {
                let nodes = read_list(&self.root.join("node/online")).unwrap_or_default();
                let mut members = nodes.iter().filter_map(|node| {
                    read_list(&self.root.join(format!("node/node{node}/cpulist")))
                });
                members.find(|members| members.contains(&processor))
            }
        };
        listed.unwrap_or_else(|| {
            if level <= Level::L2Cache { Vec::new() } else { self.processors.clone() }
        })
    }
}

fn read_list(path: &Path) -> Option<Vec<usize>> {
    parse_list(fs::read_to_string(path).ok()?.trim())
}

/// Reads numbers and ranges, such as `0-3,8`.
pub fn parse_list(text: &str) -> Option<Vec<usize>> {
    Some(parse_ranges(text)?.into_iter().flatten().collect())
}

/// The same, in no more memory than the text's.
pub fn parse_ranges(text: &str) -> Option<Vec<RangeInclusive<usize>>> {
    let parse = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);
        (first <= last).then_some(first.into()..=last.into())
    };
    text.split([',', '+']).map(parse).collect()
}

/// The reverse of [`parse_list`], for ascending numbers.
pub fn format_list(numbers: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|&one, &next| one + 1 == next).map(range).collect::<Vec<_>>().join(",")
}
