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

/// A file of `tests/programs/fixtures/`.
pub fn fixture(name: &str) -> PathBuf {
    project_file("crates/system-tests/tests/programs/fixtures").join(name)
}

/// How a report names the first line of a fixture that holds `code`.
pub fn place(function: &str, name: &str, code: &str) -> String {
    let line =
        std::fs::read_to_string(fixture(name)).unwrap().lines().position(|it| it.contains(code));
    format!("{function} ({name}:{})", line.unwrap_or_else(|| panic!("no {code:?} in {name}")) + 1)
}

/// The folder of a cached Python environment that has `packages`.
pub fn python_environment(packages: &[&str]) -> PathBuf {
    let installed = std::process::Command::new(project_file("scripts/python-tool"))
        .args(packages)
        .output()
        .unwrap();
    assert!(installed.status.success(), "{}", String::from_utf8_lossy(&installed.stderr));
    str::from_utf8(&installed.stdout).unwrap().trim().into()
}

/// A Python that has mpi4py and NumPy.
pub fn python() -> PathBuf {
    python_environment(&["mpi4py==4.1.2", "numpy==2.4.6"]).join("bin/python")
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
