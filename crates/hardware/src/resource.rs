//! The kinds of group that processors form, and their names.

use serde::{Deserialize, Serialize};

use crate::Topology;

/// A kind of hardware resource, the smallest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Resource {
    Thread,
    Core,
    L1Cache,
    L2Cache,
    L3Cache,
    NumaNode,
    Package,
    Machine,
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
        format!("{SCHEME}{}", NAMES[Resource::Machine as usize - self as usize].1[0])
    }

    /// A number, unique on this host, for the one instance that this process may run on. There is
    /// none if it may run on several.
    pub fn instance(self) -> Option<u32> {
        Topology::of_this_thread().confined_to(self).map(|processor| processor as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_taken_with_or_without_their_scheme() {
        for resource in Resource::all() {
            assert_eq!(Resource::named(&resource.uri()), Some(resource));
        }
        assert_eq!(Resource::named("Socket"), Some(Resource::Package));
        assert_eq!(Resource::named("teapot"), None);
    }
}
