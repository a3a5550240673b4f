//! The variables that ranks see.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};

use ferry_bootstrap::protocol::CONTACT_VARIABLE;

use crate::call::SLURM_SECRET;
use crate::head::STEP_VARIABLES;
use crate::system::process::Environment;
use crate::wire::{HostId, Program, World};

pub type Variables = BTreeMap<OsString, OsString>;

/// Set for each rank, in the order of the values in [`of_rank`].
const RANK_VARIABLES: [&[&str]; 6] = [
    &[CONTACT_VARIABLE],
    &["OMPI_COMM_WORLD_RANK", "PMI_RANK"],
    &["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"],
    &["OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK", "MPI_LOCALRANKID"],
    &["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"],
    &["OMPI_UNIVERSE_SIZE"],
];

/// These would lead a rank's children to the launcher that started `mpiexec` itself.
const OUTER_LAUNCHER: [&str; 4] = ["PMI_FD", "PMI_PORT", "PMIX_NAMESPACE", "PMIX_RANK"];

/// The variables that all ranks of `program` share.
pub fn of_program(world: &World, program: &Program, me: HostId, is_remote: bool) -> Variables {
    let mut variables: Variables = env::vars_os().collect();
    if is_remote {
        for name in STEP_VARIABLES.into_iter().chain([SLURM_SECRET]) {
            variables.remove(OsStr::new(name));
        }
        variables.extend(world.inherited.iter().cloned());
        variables.extend(world.inherited_at_home.iter().filter(|_| me == 0).cloned());
    }
    variables.extend(program.variables.iter().cloned());
    for name in RANK_VARIABLES.into_iter().flatten().chain(&OUTER_LAUNCHER) {
        variables.remove(OsStr::new(name));
    }
    variables
}

pub fn of_rank(
    socket: &str,
    world: &World,
    rank: u32,
    local_rank: usize,
    local_size: usize,
) -> Environment {
    let values = [
        format!("{socket}:{}:{rank}", world.number),
        rank.to_string(),
        world.layout.host_of.len().to_string(),
        local_rank.to_string(),
        local_size.to_string(),
        world.layout.universe_size.to_string(),
    ];
    let pairs = RANK_VARIABLES
        .iter()
        .zip(&values)
        .flat_map(|(names, value)| names.iter().map(move |name| (name, value)));
    Environment::new(pairs)
}
