//! The info hints of a communicator.

use crate::{Communicator, Info};
use ferry_endpoint::device::memory_kinds;

/// Promises that a program may make. They are kept and reported, and matching needs none of them.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

impl Communicator {
    /// Takes the hints that are known and valid, and leaves the others as they were.
    pub fn set_hints(&mut self, info: &Info) {
        for (key, value) in info.iter().map(|(key, value)| (key, value.trim())) {
            let is_valid = match key {
                "mpi_assert_memory_alloc_kinds" => value.split(',').all(|kind| {
                    memory_kinds().split(',').any(|known| kind.split(':').next() == Some(known))
                }),
                _ => ASSERTIONS.contains(&key) && matches!(value, "true" | "false"),
            };
            if is_valid {
                self.hints.set(key, value);
            }
        }
    }

    /// The hints in use, defaults included.
    pub fn hints(&self) -> Info {
        let mut info = Info::default();
        let defaults = ASSERTIONS
            .iter()
            .map(|&key| (key, "false"))
            .chain([("mpi_memory_alloc_kinds", memory_kinds())]);
        defaults.chain(self.hints.iter()).for_each(|(key, value)| info.set(key, value));
        info
    }
}
