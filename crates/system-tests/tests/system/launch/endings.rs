//! The harness fails any job that leaves a process behind.

use ferry_system_tests::{Face, Program, mpiexec};

use super::{census, shell};

#[test]
fn a_timeout_ends_ranks_that_ignore_signals() {
    let job = mpiexec(2).args([
        "--timeout",
        "0.2",
        "--mca",
        "launch_grace",
        "0.1",
        "sh",
        "-c",
        "trap '' TERM; sleep 600",
    ]);
    job.run().expect_status(110).expect_stderr(&["timeout of 0.2 s"]);
}

#[test]
fn signals_reach_the_ranks() {
    let script = "trap 'echo user' USR1; trap 'echo saved; exit' TERM; echo ready; while :; do sleep 0.05; done";
    let job = mpiexec(1).mca("launch_grace", "50").args(["sh", "-c", script]).start();
    job.wait_for("ready");
    job.signal(libc::SIGUSR1);
    job.wait_for("user");
    job.signal(libc::SIGTERM);
    job.finish().expect_status(143).expect_stdout(&["saved"]);
}

#[test]
fn suspending_the_launcher_suspends_the_ranks() {
    let script = r#"mkfifo go; "$MPIEXEC" -n 1 sh -c 'echo $$ >rank; read line <go; echo woke' &
        until test -s rank; do sleep 0.02; done
        kill -TSTP $!
        for process in $! $(cat rank); do until grep -q 'State:.T' /proc/$process/status; do sleep 0.02; done; done
        kill -CONT $!; echo >go; wait $!"#;
    shell(script).run().expect_success().expect_stdout(&["woke"]);
}

#[test]
fn killing_the_launcher_kills_the_children_of_scripts() {
    let stall = Program::new("fixtures/stall.c").build(Face::Standard);
    let job = mpiexec(2).args(["sh", "-c", "sleep 600 & setsid -w $0; wait"]).arg(stall).start();
    job.wait_for("running");
    job.signal(libc::SIGKILL);
    assert!(!job.finish().status.success());
}

#[test]
fn what_a_rank_leaves_in_the_background_is_ended() {
    mpiexec(2)
        .args(["sh", "-c", "sleep 600 & echo done"])
        .run()
        .expect_success()
        .expect_stdout(&["done\ndone\n"]);
}

#[test]
fn a_reader_that_never_reads_does_not_keep_a_job_alive() {
    let job = shell(r#"mkfifo full; exec 3<>full; "$MPIEXEC" --timeout 0.2 -n 2 yes >full"#);
    job.run().expect_status(110);
}

#[test]
fn a_rank_that_never_calls_init_is_named() {
    let job = mpiexec(2).arg(census()).args([":", "-n", "1", "sh", "-c", "exit 5"]);
    job.run().expect_status(5).expect_stderr(&["rank 2 on ", "without calling MPI_Init"]);
}

#[test]
fn a_crash_inside_a_script_that_goes_on_ends_the_job() {
    let misbehave = Program::new("fixtures/misbehave.c").build(Face::Standard);
    let job = mpiexec(3).args(["sh", "-c", "$0 kill; sleep 600"]).arg(misbehave);
    job.run().expect_failure().expect_stderr(&["rank 1 on ", "without calling MPI_Finalize"]);
}

#[test]
fn a_failure_after_finalize_lets_the_others_finish() {
    let job = mpiexec(2)
        .args(["sh", "-c", "$0; test $PMI_RANK = 0 || exit 3; sleep 0.5; echo written"])
        .arg(census());
    job.run()
        .expect_status(3)
        .expect_stdout(&["written"])
        .expect_stderr(&["rank 1 on ", "exited with status 3"]);
}
