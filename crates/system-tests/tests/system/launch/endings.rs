//! The harness fails any job that leaves a process behind.

use ferry_system_tests::{Cluster, Face, Program, mpiexec};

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
fn after_a_success_a_ranks_children_finish_their_work() {
    let cluster = Cluster::up(2);
    for job in [mpiexec(2), cluster.mpiexec("h1,h2")] {
        // The compressors hold no output of their ranks, and start only when the job is over.
        let script = "exec >log 2>&1; seq 3000 > >(until test -e go; do sleep 0.02; done; gzip >$PMI_RANK.gz)";
        let folder = job.folder();
        let mut running = job.args(["bash", "-c", script]).start();
        running.wait_for_exit();
        running.touch("go");
        let _outcome = running.finish().expect_success();
        let lines = shell("zcat $1/0.gz $1/1.gz | wc -l").arg(folder).run();
        lines.expect_success().expect_stdout(&["6000"]);
    }
}

#[test]
fn after_a_success_the_job_waits_for_children_that_hold_its_output() {
    let cluster = Cluster::up(2);
    for job in [mpiexec(2), cluster.mpiexec("h1,h2")] {
        let script = "(until test -e go; do sleep 0.02; done; echo late) &";
        let running = job.mca("mpi_deadlock_patience", "1.2").args(["sh", "-c", script]).start();
        running.wait_for_stderr("processes that they started still hold their output");
        running.touch("go");
        running.finish().expect_success().expect_stdout(&["late\nlate\n"]);
    }
}

#[test]
fn after_a_failure_or_a_kill_the_children_of_all_ranks_are_ended() {
    let cluster = Cluster::up(2);
    for child in ["sleep 600 &", "sleep 600 >/dev/null 2>&1 &"] {
        for job in [mpiexec(2), cluster.mpiexec("h2,h1")] {
            let script = format!("{child} test $PMI_RANK = 0 || {{ sleep 0.2; exit 3; }}");
            job.args(["sh", "-c", &script]).run().expect_status(3);
        }
    }
    mpiexec(2).args(["--timeout", "0.3", "sh", "-c", "sleep 600 &"]).run().expect_status(110);
    let job =
        mpiexec(2).mca("mpi_deadlock_patience", "0.1").args(["sh", "-c", "sleep 600 &"]).start();
    job.wait_for_stderr("still hold their output");
    job.signal(libc::SIGKILL);
    assert!(!job.finish().status.success());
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
