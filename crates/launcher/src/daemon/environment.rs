//! The variables that ranks see, among them those that lead programs to Ferry's libraries.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ferry_bootstrap::protocol::CONTACT_VARIABLE;

use crate::system::process::Environment;
use crate::wire::{Program, Redirect, World};

type Variables = BTreeMap<OsString, OsString>;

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
pub fn of_program(world: &World, program: &Program, is_remote: bool) -> Variables {
    let mut variables: Variables = env::vars_os().collect();
    if is_remote {
        variables.extend(world.inherited.iter().cloned());
    }
    variables.extend(program.variables.iter().cloned());
    for name in RANK_VARIABLES.into_iter().flatten().chain(&OUTER_LAUNCHER) {
        variables.remove(OsStr::new(name));
    }
    if world.redirect != Redirect::None
        && let Some(prefix) = ferry_params::install_prefix()
    {
        redirect(&mut variables, &prefix.join("lib"), world.redirect);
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

fn redirect(variables: &mut Variables, lib: &Path, how: Redirect) {
    let faces = [lib.join("ferry/mpich"), lib.join("ferry/openmpi")];
    let hook = lib.join("ferry/libferry_audit.so");
    if how == Redirect::Hook && hook.exists() {
        let legacy =
            faces.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        let libraries =
            legacy.filter(|path| has_version(path)).chain([lib.join("libmpi_abi.so.1")]);
        variables.insert("FERRY_LIBRARIES".into(), join(libraries));
        prepend(variables, "LD_AUDIT", [hook]);
    } else {
        prepend(variables, "LD_LIBRARY_PATH", faces.iter().cloned().chain([lib.into()]));
    }
    // mpi4py's wheel would first try `libmpi.so`, which names no ABI and may be the system's.
    variables.entry("MPI4PY_LIBMPI".into()).or_insert_with(|| faces[0].join("libmpi.so.12").into());
}

fn has_version(library: &Path) -> bool {
    library.file_name().is_some_and(|name| name.as_bytes().windows(4).any(|part| part == b".so."))
}

/// Puts `first` at the front of a list, once, as `mpiexec` may be run by a rank.
fn prepend(variables: &mut Variables, name: &str, first: impl IntoIterator<Item = PathBuf>) {
    let first: Vec<_> = first.into_iter().collect();
    let old = variables.remove(OsStr::new(name)).filter(|old| !old.is_empty());
    let rest = old.iter().flat_map(env::split_paths).filter(|path| !first.contains(path));
    variables.insert(name.into(), join(first.iter().cloned().chain(rest)));
}

fn join(paths: impl Iterator<Item = PathBuf>) -> OsString {
    paths.map(PathBuf::into_os_string).collect::<Vec<_>>().join(OsStr::new(":"))
}
