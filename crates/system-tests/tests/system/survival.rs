//! What `mpiexec` does and says when ranks and hosts die under `--with-ft`.

use std::process::Command;

use ferry_system_tests::{Cluster, Face, Job, Program, fixture, mpiexec, project_file, python};

use crate::hangs::build;

const STEPS: &str = "6000";

fn solver(launcher: Job) -> Job {
    launcher.arg(Program::new(project_file("examples/survive.c")).build(Face::Standard)).arg(STEPS)
}

fn answer() -> String {
    let stdout = solver(mpiexec(1)).run().expect_success().stdout.clone();
    stdout.lines().last().unwrap().to_owned()
}

/// Sends a signal to what a shell expression makes of the process of `rank`, which is `$1` there.
fn signal(job: &ferry_system_tests::Running, rank: u32, signal: &str, target: &str) {
    let opening = format!("rank {rank} is process ");
    let output = job.wait_for(&opening);
    let process = output.split(&opening).nth(1).unwrap().split_whitespace().next().unwrap();
    let script = format!("kill -{signal} {target}");
    assert!(Command::new("sh").args(["-c", &script, "sh", process]).status().unwrap().success());
}

#[test]
fn the_example_finds_the_same_answer_when_a_host_is_lost() {
    let cluster = Cluster::up(3);
    let launcher = cluster.mpiexec("h1:2,h2:2,h3:2").args(["--with-ft", "ulfm"]);
    let job = solver(launcher).start();
    signal(&job, 2, "KILL", "$(ps -o ppid= -p $1)");
    job.finish()
        .expect_success()
        .expect_stdout(&[&answer()])
        .expect_stderr(&["h2", "the job goes on without ranks 2"]);
}

#[test]
fn each_death_is_named_under_every_spelling_of_the_option() {
    let program = Program::new("survival/messages.c").build(Face::Standard);
    for option in ["--with-ft mpi", "-disable-auto-cleanup", "--mca mpi_ft_enable true"] {
        let job = mpiexec(3).args(option.split(' ')).arg(&program);
        job.run().expect_success().expect_stderr(&["rank 2", "SIGKILL", "the job goes on"]);
    }
}

#[test]
fn without_the_option_a_death_ends_the_job() {
    mpiexec(3).arg(build("unrevoked", Face::Standard)).run().expect_status(137);
}

#[test]
fn the_deadlock_report_names_who_has_not_revoked() {
    let job = mpiexec(3).args(["--with-ft", "ulfm"]).arg(build("unrevoked", Face::Standard));
    job.run().expect_status(35).expect_stderr(&[
        "rank 2 has died",
        "rank 0 waits for rank 1, which left a send or a receive on MPI_COMM_WORLD with an error",
    ]);
}

/// Its build for MPICH leaves these calls out.
#[test]
fn mpi4py_recovers() {
        let launcher = mpiexec(3).args(["--with-ft", "ulfm"]).env("MPI4PY_MPIABI", "openmpi");
        let job = launcher.arg(python()).arg(fixture("recovery.py"));
        job.run().expect_success().expect_stdout(&["2 live, 1 dead, agreed on 4"]);
}
