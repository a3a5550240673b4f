//! Reads the grouping of processors from sysfs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

use crate::{Resource, parse_list};

/// How many resources of each kind a host has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shape(pub BTreeMap<Resource, u32>);

/// Some of a host's processors. Their grouping is read only when asked for.
pub struct Topology {
    processors: Vec<usize>,
    /// Such as `/sys/devices/system`.
    root: PathBuf,
}

impl Topology {
    /// The processors that the calling thread may run on.
    pub fn of_this_thread() -> Self {
        let mask = sched_getaffinity(None).unwrap_or_default();
        let allowed = (0..CpuSet::MAX_CPU)
            .filter(|&processor| mask.is_set(processor))
            .take(mask.count() as usize);
        Self::new(allowed.collect(), "/sys/devices/system".into())
    }

    pub fn new(processors: Vec<usize>, root: PathBuf) -> Self {
        Self { processors, root }
    }

    /// Leaves out the processors that are not in `allowed`.
    pub fn restrict(&mut self, allowed: &[usize]) {
        self.processors.retain(|processor| allowed.contains(processor));
    }

    pub fn processors(&self) -> &[usize] {
        &self.processors
    }

    pub fn shape(&self) -> Shape {
        Shape(Resource::all().map(|kind| (kind, self.groups(kind).len() as u32)).into())
    }

    /// The cores, with neighbours next to each other.
    pub fn cores(&self) -> Vec<Vec<usize>> {
        let mut cores = self.groups(Resource::Core);
        // Two cores are neighbours in either order.
        for kind in [Resource::NumaNode, Resource::Package]
            .into_iter()
            .filter(|_| self.processors.len() > 2)
        {
            let groups = self.groups(kind);
            cores.sort_by_cached_key(|core| {
                groups.iter().position(|group| group.contains(&core[0]))
            });
        }
        cores
    }

    /// The processors of each resource of a kind, in the order of their lowest processors.
    pub fn groups(&self, kind: Resource) -> Vec<Vec<usize>> {
        let mut left: BTreeSet<_> = self.processors.iter().copied().collect();
        let mut groups = Vec::new();
        while let Some(first) = left.pop_first() {
            let members = if left.is_empty() { Vec::new() } else { self.group_of(first, kind) };
            groups.push(
                [first]
                    .into_iter()
                    .chain(members.into_iter().filter(|member| left.remove(member)))
                    .collect(),
            );
        }
        groups
    }

    /// The lowest processor of the one resource of this kind that holds all of ours. There is none
    /// if they are spread over several, or if the kernel does not say.
    pub fn confined_to(&self, kind: Resource) -> Option<usize> {
        if kind == Resource::Machine {
            return Some(0);
        }
        let (&first, others) = self.processors.split_first()?;
        let members = self.listed_with(first, kind)?;
        others.iter().all(|other| members.contains(other)).then(|| members[0])
    }

    /// Where the kernel does not say, a processor has its own core and shares all that is larger.
    fn group_of(&self, processor: usize, kind: Resource) -> Vec<usize> {
        self.listed_with(processor, kind).unwrap_or_else(|| {
            if kind <= Resource::L2Cache { Vec::new() } else { self.processors.clone() }
        })
    }

    /// All processors of the resource that holds `processor`, ours or not, if the kernel lists them.
    fn listed_with(&self, processor: usize, kind: Resource) -> Option<Vec<usize>> {
        let folder = self.root.join(format!("cpu/cpu{processor}"));
        let cache = |level| {
            let found = (0..)
                .map(|index| folder.join(format!("cache/index{index}")))
                .map_while(|cache| Some((read_list(&cache.join("level"))?, cache)))
                .find(|(its_level, _)| *its_level == [level])?;
            read_list(&found.1.join("shared_cpu_list"))
        };
        match kind {
            Resource::Thread => Some(vec![processor]),
            Resource::Core => read_list(&folder.join("topology/thread_siblings_list")),
            Resource::L1Cache => cache(1),
            Resource::L2Cache => cache(2),
            Resource::L3Cache => cache(3),
            Resource::NumaNode => read_list(&self.root.join("node/online"))?
                .iter()
                .filter_map(|node| read_list(&self.root.join(format!("node/node{node}/cpulist"))))
                .find(|members| members.contains(&processor)),
            Resource::Package => read_list(&folder.join("topology/core_siblings_list")),
            Resource::Machine => None,
        }
    }
}

fn read_list(path: &Path) -> Option<Vec<usize>> {
    parse_list(fs::read_to_string(path).ok()?.trim())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    /// Two packages of two cores of two threads, whose only known cache is the third level's.
    fn machine() -> TempDir {
        let root = TempDir::new().unwrap();
        let write = |path: String, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        };
        write("node/online".into(), "0-1");
        for cpu in 0..8 {
            let (core, package) = (format!("{},{}", cpu & !1, cpu | 1), ["0-3", "4-7"][cpu / 4]);
            write(format!("cpu/cpu{cpu}/topology/thread_siblings_list"), &core);
            write(format!("cpu/cpu{cpu}/topology/core_siblings_list"), package);
            write(format!("cpu/cpu{cpu}/cache/index0/level"), "3");
            write(format!("cpu/cpu{cpu}/cache/index0/shared_cpu_list"), package);
            write(format!("node/node{}/cpulist", cpu / 4), package);
        }
        root
    }

    #[test]
    fn processors_are_confined_to_a_resource_only_if_all_share_it() {
        let root = machine();
        let on = |processors: &[usize]| {
            let topology = Topology::new(processors.into(), root.path().into());
            Resource::all().map(|kind| topology.confined_to(kind))
        };
        assert_eq!(on(&[7]), [Some(0), Some(4), Some(4), Some(4), None, None, Some(6), Some(7)]);
        assert_eq!(on(&[6, 7]), [Some(0), Some(4), Some(4), Some(4), None, None, Some(6), None]);
        assert_eq!(on(&[3, 4]), [Some(0), None, None, None, None, None, None, None]);
    }

    #[test]
    fn a_cache_is_found_by_its_level_and_a_missing_one_is_private() {
        let root = machine();
        let topology = Topology::new(vec![2, 3, 4], root.path().into());
        assert_eq!(topology.groups(Resource::L3Cache), [vec![2, 3], vec![4]]);
        assert_eq!(topology.groups(Resource::L2Cache), [[2], [3], [4]]);
    }
}
