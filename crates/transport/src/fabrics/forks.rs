//! Keeping registered memory right across a `fork`.
//!
//! Since Linux 5.12 a child gets its own copy of pinned pages at once. Before, the two share them
//! until one writes, and if that is the parent, the adapter goes on using the child's. The only remedy
//! there is to keep such pages from the child.

use std::ffi::c_int;

use super::devices;
use crate::foreign::{functions, suggest};

const VERBS: &str = "libibverbs.so.1";
const FIRST_COPYING_KERNEL: (u32, u32) = (5, 12);

functions! {
    Guard {
        fn fork_init() -> c_int;
    }
}

// Older libraries lack it.
functions! {
    Query {
        fn is_fork_initialized() -> c_int;
    }
}

ferry_foreign_layouts::declarations! {
    headers ["infiniband/verbs.h"];
    constants {
        IBV_FORK_ENABLED: c_int = 1;
        IBV_FORK_UNNEEDED: c_int = 2;
    }
    whole {}
    prefixes {}
}

/// What a forked child has of the memory that verbs have registered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Child {
    HasItsOwnCopy,
    LacksRegisteredPages,
}

/// Makes forking safe for the parent. Must come before the first registration.
pub fn guard_verbs() -> Child {
    match verbs_status() {
        // The user or another library has asked for it.
        Some(IBV_FORK_ENABLED) => Child::LacksRegisteredPages,
        Some(IBV_FORK_UNNEEDED) => Child::HasItsOwnCopy,
        _ if kernel_copies() => Child::HasItsOwnCopy,
        _ => {
            // SAFETY: takes nothing. It fails only if the program has registered memory itself.
            _ = Guard::load(VERBS, "ibv_").map(|verbs| unsafe { (verbs.fork_init)() });
            Child::LacksRegisteredPages
        }
    }
}

/// The same for libfabric's providers, which read these variables as the library starts.
pub fn guard_providers() {
    let ports = devices::survey();
    // EFA ends a process that forks, unless verbs vouch for the kernel or it has this variable.
    if ports.iter().any(|port| port.has_verbs) && verbs_status() != Some(IBV_FORK_UNNEEDED) {
        guard_verbs();
        suggest("FI_EFA_FORK_SAFE", "1");
    }
    if ports.iter().any(|port| !port.has_verbs) && !kernel_copies() {
        ["CXI_FORK_SAFE", "CXI_FORK_SAFE_HP"].into_iter().for_each(|name| suggest(name, "1"));
    }
}

fn verbs_status() -> Option<c_int> {
    // SAFETY: takes nothing.
    Query::load(VERBS, "ibv_").ok().map(|verbs| unsafe { (verbs.is_fork_initialized)() })
}

fn kernel_copies() -> bool {
    is_copying_release(&rustix::system::uname().release().to_string_lossy())
}

fn is_copying_release(release: &str) -> bool {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map_while(|n| n.parse().ok());
    numbers.next().zip(numbers.next()) >= Some(FIRST_COPYING_KERNEL)
}

#[test]
fn releases_are_compared_by_number() {
    assert!(["5.12.0", "5.14.0-427.el9.x86_64", "6.1-rc1"].into_iter().all(is_copying_release));
    assert!(!["5.4.0-150", "5.11.22", "4.18.0-553.el8", ""].into_iter().any(is_copying_release));
}
