//! The harness of the system tests: builds C programs and runs jobs on an installed Ferry MPI.
//!
//! ```text
//! let program = Program::new("fixtures/misbehave.c").build(Face::Mpich);
//! mpiexec(3).arg(&program).arg("abort").run().expect_status(7).expect_stderr(&["rank 1"]);
//! ```
//!
//! A failure panics, with the command and everything it printed.

mod cluster;
mod header;
mod job;
mod outcome;
mod program;
pub mod self_checking;

use std::path::{Path, PathBuf};

pub use cluster::{Cluster, grid_engine, new_slurm, slurm};
pub use job::{Job, Running};
pub use outcome::Outcome;
pub use program::{Face, Program};

/// A job that runs `mpiexec -n RANKS`, ready for more options and a program.
pub fn mpiexec(ranks: usize) -> Job {
    tool("mpiexec").args(["-n", &ranks.to_string()])
}

/// A job that runs a program from the installed `bin/`.
pub fn tool(name: &str) -> Job {
    Job::new(prefix().join("bin").join(name))
}

/// The tree under test: `$FERRY_PREFIX`, or the one that `make stage` left beside this test.
pub fn prefix() -> PathBuf {
    let prefix = std::env::var_os("FERRY_PREFIX")
        .map_or_else(|| build_folder().join("install"), PathBuf::from);
    prefix
        .canonicalize()
        .unwrap_or_else(|_| panic!("{} does not exist: use `make system-test`", prefix.display()))
}

/// A file of the project, by its path from the top.
pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// `target/debug` or its like.
fn build_folder() -> PathBuf {
    std::env::current_exe()
        .unwrap()
        .ancestors()
        .nth(2)
        .expect("tests run from target/PROFILE/deps")
        .to_owned()
}
