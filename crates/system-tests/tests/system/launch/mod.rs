//! `mpiexec`, and Ferry programs under other launchers.

mod command_line;
mod dynamic;
mod endings;
mod gpus;
mod hosts;
mod job_scripts;
mod scale;
mod schedulers;
mod streams;

use std::path::PathBuf;

use ferry_system_tests::{Face, Job, Outcome, Program, prefix};

fn census() -> PathBuf {
    Program::new("fixtures/census.c").build(Face::Standard)
}

/// A shell script that finds the installed launcher in `$MPIEXEC`.
fn shell(script: &str) -> Job {
    Job::new("bash").args(["-ec", script, "script"]).env("MPIEXEC", prefix().join("bin/mpiexec"))
}

/// The lines of a job that must have succeeded, sorted, since ranks print in any order.
#[track_caller]
fn sorted_lines(outcome: Outcome) -> Vec<String> {
    let mut lines: Vec<_> = outcome.expect_success().stdout.lines().map(String::from).collect();
    lines.sort();
    lines
}

/// The number of ranks in each line that `census` printed.
#[track_caller]
fn world_sizes(outcome: Outcome) -> Vec<u32> {
    let stdout = outcome.expect_success().stdout;
    stdout.lines().filter_map(|line| line.split_once(" ranks:")?.0.parse().ok()).collect()
}
