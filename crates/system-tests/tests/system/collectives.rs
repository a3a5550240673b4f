//! Ranks that disagree about a collective, and the choice of algorithm.

use ferry_system_tests::{Cluster, Face, Job, Outcome, Program, mpiexec, prefix};

fn run(program: &str, ranks: usize, mode: &str) -> Outcome {
    mpiexec(ranks).arg(Program::new(program).build(Face::Standard)).arg(mode).run()
}

/// On one core, every small collective with a root is a star, and so are barriers and allreduces.
fn crowded_mpiexec(ranks: usize) -> Job {
    let script =
        r#"exec taskset -c $(awk '/Cpus_allowed_list/ {print $2 + 0}' /proc/self/status) "$@""#;
    let launcher = Job::new("sh").args(["-c", script, "sh"]).arg(prefix().join("bin/mpiexec"));
    launcher.args(["-n", &ranks.to_string()])
}

/// The ways that a small collective can take.
#[derive(Clone, Copy)]
enum Path {
    Pair,
    Plan,
    Star,
}

const PATHS: [Path; 3] = [Path::Pair, Path::Plan, Path::Star];

fn disagree(path: Path, mode: &str) -> Outcome {
    let program = Program::new("fixtures/disagree.c").build(Face::Standard);
    match path {
        Path::Pair => mpiexec(2).arg(program).arg(mode).run(),
        Path::Plan => mpiexec(4).arg(program).arg(mode).run(),
        Path::Star => crowded_mpiexec(4).arg(program).args([mode, "later"]).run(),
    }
}

#[test]
fn different_collectives_are_both_named() {
    run("fixtures/misbehave.c", 3, "mismatched-collective").expect_failure().expect_stderr(&[
        "mismatched collective on MPI_COMM_WORLD",
        "rank 0 called MPI_Bcast",
        "MPI_Allreduce",
    ]);
}

#[test]
fn different_roots_are_both_named_and_their_data_goes_nowhere() {
    let outcome =
        run("fixtures/misbehave.c", 3, "mismatched-root").expect_failure().expect_stderr(&[
            "rank 1 called MPI_Bcast (root 1, 4 bytes)",
            "MPI_Bcast (root 0, 4 bytes)",
        ]);
    outcome.check(!outcome.stdout.contains("WRONG"), "should not have delivered stale data");
}

#[test]
fn a_collective_that_only_its_root_calls_is_named_at_the_end() {
    run("fixtures/lone_broadcast.c", 2, "").expect_success().expect_stderr(&[
        "rank 0 called MPI_Bcast (root 0, 4 bytes) on MPI_COMM_WORLD, which no collective",
    ]);
}

#[test]
fn different_operators_and_counts_are_errors() {
    for path in PATHS {
        disagree(path, "operator")
            .expect_failure()
            .expect_stderr(&["rank 1 called MPI_Allreduce (MPI_MAX", "MPI_SUM"]);
        disagree(path, "count").expect_failure().expect_stderr(&["8 bytes", "4 bytes"]);
        disagree(path, "less-room")
            .expect_failure()
            .expect_stderr(&["rank 0 called MPI_Bcast (root 0, 8 bytes)"]);
    }
}

#[test]
fn what_other_libraries_tolerate_still_runs() {
    for path in PATHS {
        disagree(path, "more-room")
            .expect_success()
            .expect_stderr(&["MPI_Bcast (root 0, 16 bytes) has room for more"]);
        disagree(path, "no-room")
            .expect_success()
            .expect_stderr(&["rank 0 called MPI_Bcast (root 0, 8 bytes)"]);
        disagree(path, "order").expect_success().expect_no_stderr();
        disagree(path, "aliased").expect_success().expect_no_stderr();
    }
}

#[test]
fn coll_strict_refuses_what_other_libraries_tolerate() {
    let program = Program::new("collective/doubtful.c").build(Face::Standard);
    for ranks in [2, 3] {
        let job = mpiexec(ranks).args(["--mca", "coll_strict", "1"]);
        job.arg(&program).arg("strict").run().expect_success();
    }
}

#[test]
fn small_rooted_collectives_run_on_a_crowded_host() {
    let program = Program::new("collective/small_rooted.c").build(Face::Standard);
    crowded_mpiexec(5).arg(program).run().expect_success().expect_no_stderr();
}

#[test]
fn hosts_with_several_ranks_work_through_their_leaders() {
    let cluster = Cluster::up(2);
    for source in ["collective/movement.c", "collective/reduction.c"] {
        let program = Program::new(source).build(Face::Standard);
        cluster.mpiexec("h1:3,h2:2").args(["-n", "5"]).arg(program).run().expect_success();
    }
}
