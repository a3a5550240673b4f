//! The process belongs to the program. See also the programs in `programs/process/`.

use std::path::PathBuf;

use ferry_system_tests::{Face, Job, Program, mpiexec, prefix};

fn build(source: &str) -> PathBuf {
    Program::new(source).build(Face::Standard)
}

/// MPICH's launcher, which speaks PMI, and Open MPI's, which speaks PMIx.
fn other_launchers() -> [Job; 2] {
    [
        Job::new("mpiexec.mpich").args(["-iface", "lo", "-n", "2"]),
        Job::new("mpiexec.openmpi").args(["--allow-run-as-root", "--oversubscribe", "-n", "2"]),
    ]
}

#[test]
fn a_program_without_a_launcher_is_undisturbed_by_the_one_it_spawns_with() {
    for source in ["process/closed_streams.c", "process/undisturbed.c"] {
        Job::new(build(source)).run().expect_success();
    }
}

#[test]
fn a_loaded_library_does_not_take_a_closed_stream() {
    let [_, with_pmix] = other_launchers();
    let with_libfabric = mpiexec(2).mca("pml", "cm").mca("mtl", "ofi").env("FI_PROVIDER", "tcp");
    for job in [with_pmix, with_libfabric.env("FI_TCP_IFACE", "lo")] {
        job.arg(build("process/closed_streams.c")).arg("first").run().expect_success();
    }
}

#[test]
fn the_launcher_runs_with_its_streams_closed() {
    let job = Job::new("sh").args(["-c", r#""$0" -n 2 "$1" <&- >&- 2>&-"#]);
    job.arg(prefix().join("bin/mpiexec")).arg(build("fixtures/census.c")).run().expect_success();
}

#[test]
fn a_coroutine_can_be_checked_and_profiled() {
    let job = mpiexec(2).args(["--check", "--profile", "page.html"]);
    job.arg(build("process/coroutine.c")).run().expect_success().expect_no_stderr();
}

#[test]
fn a_deadlock_in_a_coroutine_names_its_line() {
    let source = include_str!("../programs/process/coroutine.c");
    let line = source.lines().position(|line| line.ends_with("/* stuck */")).unwrap() + 1;
    let outcome = mpiexec(2).arg(build("process/coroutine.c")).arg("stuck").run();
    outcome.expect_status(35).expect_stderr(&[&format!("at coroutine (coroutine.c:{line})")]);
}

#[test]
fn an_abort_in_a_handler_allocates_nothing_and_loses_no_output() {
    let expect_abort = |job: Job| {
        let outcome = job.run().expect_status(7).expect_stderr(&["error code 7"]);
        assert_eq!(outcome.read("log"), "for the log");
        outcome
    };
    for face in Face::ALL {
        let program = Program::new("fixtures/abort_anywhere.c").build(face);
        expect_abort(mpiexec(2).arg(program).arg("after")).expect_stdout(&["no newline"]);
    }
    let program = build("fixtures/abort_anywhere.c");
    for when in ["before", "after"] {
        expect_abort(Job::new(&program).arg(when)).expect_stdout(&["no newline"]);
    }
    for launcher in other_launchers() {
        let outcome = launcher.arg(&program).arg("after").run().expect_status(7);
        assert_eq!(outcome.read("log"), "for the log");
    }
}

#[test]
fn an_exit_handler_may_finalize_under_any_launcher() {
    for launcher in other_launchers().into_iter().chain([mpiexec(2)]) {
        let outcome = launcher.arg(build("fixtures/late_ending.c")).run().expect_success();
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("2 ranks\n2 ranks\n", ""));
    }
}

#[test]
fn a_forked_child_does_not_keep_the_rank_from_a_scripts_next_program() {
    let job = mpiexec(2).args(["sh", "-ec", "$0 end$PMI_RANK; $0; touch end$PMI_RANK"]);
    let outcome = job.arg(build("fixtures/late_ending.c")).run().expect_success();
    assert_eq!(outcome.stdout, "2 ranks\n".repeat(4));
}
