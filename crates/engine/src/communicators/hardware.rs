//! The parts of its host to which a process is confined.

use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity};

/// A kind of hardware resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Machine,
    Package,
    NumaNode,
    L3Cache,
    L2Cache,
    L1Cache,
    Core,
    Thread,
}

/// Each kind, the largest first, with its name in hwloc and others in common use.
const NAMES: [(Resource, &[&str]); 8] = [
    (Resource::Machine, &["Machine", "mpi_shared_memory", "node", "host"]),
    (Resource::Package, &["Package", "socket"]),
    (Resource::NumaNode, &["NUMANode", "numa"]),
    (Resource::L3Cache, &["L3Cache", "l3"]),
    (Resource::L2Cache, &["L2Cache", "l2"]),
    (Resource::L1Cache, &["L1Cache", "l1", "l1dcache"]),
    (Resource::Core, &["Core"]),
    (Resource::Thread, &["PU", "hwthread"]),
];

const SCHEME: &str = "hwloc://";

impl Resource {
    /// Every kind, the largest first.
    pub fn all() -> [Resource; NAMES.len()] {
        NAMES.map(|(resource, _)| resource)
    }

    /// The kind that a value of `mpi_hw_resource_type` names.
    pub fn named(name: &str) -> Option<Resource> {
        let name = name.trim().trim_start_matches(SCHEME);
        let is_named = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        NAMES.iter().find(|(_, names)| is_named(names)).map(|(resource, _)| *resource)
    }

    /// Its name in info objects, such as `hwloc://Core`.
    pub fn uri(self) -> String {
        format!("{SCHEME}{}", NAMES[self as usize].1[0])
    }

    /// A number, unique on this host, for the one instance that this process may run on. There is
    /// none if it may run on several.
    pub fn instance(self) -> Option<u32> {
        let allowed = sched_getaffinity(None).ok()?;
        let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
        self.shared_by(Path::new("/sys/devices/system/cpu"), cpus)
    }

    fn shared_by(self, root: &Path, cpus: impl Iterator<Item = usize>) -> Option<u32> {
        let mut instances = cpus.map(|cpu| self.holding(&root.join(format!("cpu{cpu}")), cpu));
        let first = instances.next()??;
        instances.all(|other| other == Some(first)).then_some(first)
    }

    fn holding(self, folder: &Path, cpu: usize) -> Option<u32> {
        let cache = |level| {
            let mut caches = (0..8).map(|index| folder.join(format!("cache/index{index}")));
            let found = caches.find(|cache| first_number(&cache.join("level")) == Some(level))?;
            first_number(&found.join("shared_cpu_list"))
        };
        match self {
            Resource::Machine => Some(0),
            Resource::Package => first_number(&folder.join("topology/core_siblings_list")),
            Resource::NumaNode => folder.read_dir().ok()?.find_map(|entry| {
                entry.ok()?.file_name().to_str()?.strip_prefix("node")?.parse().ok()
            }),
            Resource::L3Cache => cache(3),
            Resource::L2Cache => cache(2),
            Resource::L1Cache => cache(1),
            Resource::Core => first_number(&folder.join("topology/thread_siblings_list")),
            Resource::Thread => Some(cpu as u32),
        }
    }
}

fn first_number(file: &Path) -> Option<u32> {
    std::fs::read_to_string(file).ok()?.split([',', '-', '\n']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_has_an_instance_only_if_all_its_processors_share_it() {
        let root = tempfile::tempdir().unwrap();
        for cpu in 0..8 {
            let (folder, first) = (root.path().join(format!("cpu{cpu}")), cpu / 4 * 4);
            for inner in ["topology", "cache/index2", &format!("node{}", cpu / 4)] {
                std::fs::create_dir_all(folder.join(inner)).unwrap();
            }
            let write = |file, text: String| std::fs::write(folder.join(file), text).unwrap();
            write("topology/core_siblings_list", format!("{first}-{}\n", first + 3));
            write("topology/thread_siblings_list", format!("{},{}\n", cpu & !1, cpu | 1));
            write("cache/index2/level", "3\n".into());
            write("cache/index2/shared_cpu_list", format!("{first}-{}\n", first + 3));
        }
        let on = |cpus: std::ops::Range<usize>| {
            Resource::all().map(|resource| resource.shared_by(root.path(), cpus.clone()))
        };
        assert_eq!(on(6..8), [Some(0), Some(4), Some(1), Some(4), None, None, Some(6), None]);
        assert_eq!(on(3..5), [Some(0), None, None, None, None, None, None, None]);
    }

    #[test]
    fn names_are_taken_with_or_without_their_scheme() {
        assert_eq!(Resource::named(&Resource::NumaNode.uri()), Some(Resource::NumaNode));
        assert_eq!(Resource::named("Socket"), Some(Resource::Package));
        assert_eq!(Resource::named("teapot"), None);
    }
}
