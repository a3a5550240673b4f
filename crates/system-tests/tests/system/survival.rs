//! What `mpiexec` does and says when ranks and hosts die under `--with-ft`.

use ferry_system_tests::{Cluster, Face, Program, fixture, mpiexec, project_file, python};

use crate::hangs::build;

#[test]
fn the_example_finds_the_same_answer_when_a_host_and_a_rank_are_lost() {
    let doom = fixture("doom.c").display().to_string();
    let solver =
        Program::new(project_file("examples/survive.c")).flags([doom]).build(Face::Standard);
    let alone = mpiexec(1).arg(&solver).arg("1200").run().expect_success();
    let answer = alone.stdout.lines().last().unwrap();

    let cluster = Cluster::up(3);
    let launcher =
        cluster.mpiexec("h1:2,h2:2,h3:2").args(["--with-ft", "ulfm", "--map-by", "node"]);
    let outcome =
        launcher.arg(&solver).arg("1200").run().expect_success().expect_stderr(&[
            "the job goes on without ranks 1",
            "rank 5 on h3 was killed by signal 9",
        ]);
    outcome.check(outcome.stdout.matches(answer).count() == 3, "have had three ranks answer");
}

#[test]
fn each_death_is_named_under_every_spelling_of_the_option() {
    let program = Program::new("survival/messages.c").build(Face::Standard);
    for option in ["--with-ft mpi", "-disable-auto-cleanup", "--mca mpi_ft_enable true"] {
        let job = mpiexec(3).args(option.split(' ')).arg(&program);
        job.run().expect_success().expect_stderr(&["rank 2", "signal 9 (Killed); the job goes on"]);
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
