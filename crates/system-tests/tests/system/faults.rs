//! Mistakes and accidents end the job with a message, a status and nothing left behind.

use ferry_system_tests::{Face, Job, Outcome, Program, mpiexec, project_file};

fn misbehave(face: Face, mode: &str) -> Outcome {
    mpiexec(3).arg(Program::new("fixtures/misbehave.c").build(face)).arg(mode).run()
}

/// The number just before `unit`, on each line that has it.
fn figures(outcome: &Outcome, unit: &str) -> Vec<f64> {
    let before_unit = outcome.stdout.lines().filter_map(|line| line.split_once(unit));
    before_unit
        .map(|(start, _)| start.split_whitespace().last().unwrap().parse().unwrap())
        .collect()
}

#[test]
fn a_truncation_names_both_sizes() {
    for face in Face::ALL {
        misbehave(face, "truncate")
            .expect_failure()
            .expect_stderr(&["rank 1", "MPI_Recv", "32 bytes", "16"]);
    }
}

#[test]
fn a_bad_rank_is_named() {
    for face in Face::ALL {
        misbehave(face, "bad-rank").expect_failure().expect_stderr(&["rank 1", "MPI_Send", " 7"]);
    }
}

#[test]
fn a_freed_handle_is_caught() {
    for face in Face::ALL {
        let outcome = misbehave(face, "freed-handle")
            .expect_failure()
            .expect_stderr(&["rank 1", "MPI_Send", "freed"]);
        outcome.check(outcome.stdout.is_empty(), "should not have returned from MPI_Send");
    }
}

#[test]
fn a_signal_is_named() {
    misbehave(Face::Standard, "segv")
        .expect_status(128 + libc::SIGSEGV)
        .expect_stderr(&["rank 1", "signal 11 (Segmentation fault)"]);
    misbehave(Face::Standard, "kill")
        .expect_status(128 + libc::SIGKILL)
        .expect_stderr(&["rank 1", "signal 9 (Killed)"]);
}

#[test]
fn an_early_exit_is_a_failure() {
    misbehave(Face::Standard, "exit-without-finalize")
        .expect_failure()
        .expect_stderr(&["rank 1", "MPI_Finalize"]);
}

#[test]
fn an_abort_gives_its_code() {
    for face in Face::ALL {
        misbehave(face, "abort").expect_status(7).expect_stderr(&["rank 1", "MPI_Abort"]);
    }
}

#[test]
fn a_signal_handler_may_abort_in_the_middle_of_a_call() {
    let program = Program::new("fixtures/abort_in_handler.c").build(Face::Standard);
    mpiexec(1).arg(program).run().expect_status(7).expect_stderr(&["rank 0", "MPI_Abort"]);
}

#[test]
fn a_low_limit_on_file_size_is_named() {
    let program = Program::new("fixtures/ring.c").build(Face::Standard);
    let job = mpiexec(2).args(["sh", "-c", r#"ulimit -f 100 && exec "$0""#]).arg(program);
    job.run().expect_status(1).expect_stderr(&["MPI_Init", "ulimit -f"]);
}

#[test]
fn an_idle_rank_burns_no_time() {
    let outcome = misbehave(Face::Standard, "idle").expect_success();
    let seconds = figures(&outcome, " CPU seconds");
    outcome.check(
        seconds.len() == 2 && seconds.iter().all(|&used| used < 0.05),
        "should have slept while waiting",
    );
}

#[test]
fn a_flood_does_not_swell_the_receiver() {
    let program = Program::new("fixtures/misbehave.c").build(Face::Standard);
    let outcome = mpiexec(3).arg(program).arg("flood").seconds(240).run().expect_success();
    let peaks = figures(&outcome, " MiB, from");
    outcome.check(
        peaks.len() == 2 && peaks.iter().all(|&peak| peak < 128.0),
        "should have stayed under 128 MiB",
    );
}

#[test]
fn no_rank_outlives_the_launcher() {
    let program = Program::new("fixtures/stall.c").build(Face::Standard);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
        let job = mpiexec(3).arg(&program).start();
        job.wait_for("running");
        job.signal(signal);
        let outcome = job.finish();
        outcome.check(!outcome.status.success(), "should have failed");
    }
}

#[test]
fn a_foreign_launcher_never_gives_copies_of_rank_0() {
    let program = Program::new(project_file("examples/hello.c")).build(Face::Standard);
    let under_an_old_orte =
        Job::new(program).env("OMPI_COMM_WORLD_SIZE", "2").env("OMPI_COMM_WORLD_RANK", "1");
    let outcome = under_an_old_orte.run().expect_failure().expect_stderr(&["mpiexec"]);
    outcome.check(outcome.stdout.is_empty(), "should not have run");
}

#[test]
fn a_bug_in_the_library_ends_the_job_whatever_the_error_handler() {
    let program = Program::new("fixtures/damage_shared_memory.c").build(Face::Standard);
    let outcome = mpiexec(2).arg(program).arg("header").run().expect_failure();
    outcome.check(outcome.stdout.is_empty(), "should not have returned to the program");
    outcome.expect_stderr(&["a bug in Ferry MPI ends the job on rank 1"]);
}

#[test]
fn a_call_from_inside_another_is_refused() {
    let program = Program::new("fixtures/reenter.c").build(Face::Standard);
    for arguments in [&[][..], &["thread"]] {
        let outcome = mpiexec(1).arg(&program).args(arguments).run().expect_status(1);
        outcome.expect_stderr(&["rank 0", "from inside another MPI call"]);
    }
}
