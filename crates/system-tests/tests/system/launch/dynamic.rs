//! Spawning and connecting, where more than one launcher or host takes part.

use std::path::PathBuf;

use ferry_system_tests::{Cluster, Face, Job, Program, mpiexec, prefix};

use super::shell;

fn rendezvous() -> PathBuf {
    Program::new("fixtures/rendezvous.c").build(Face::Standard)
}

#[test]
fn a_program_started_alone_or_by_another_launcher_spawns() {
    let program = Program::new("dynamic/spawn.c").build(Face::Standard);
    Job::new(&program).run().expect_success().expect_no_stderr();
    Job::new("mpiexec.mpich")
        .args(["-iface", "lo", "-n", "2"])
        .arg(program)
        .run()
        .expect_success()
        .expect_no_stderr();
}

#[test]
fn a_child_that_never_calls_init_ends_the_job() {
    let cause = ["of spawned job 1", "without calling MPI_Init"];
    mpiexec(2)
        .arg(rendezvous())
        .args(["spawn", "true"])
        .run()
        .expect_failure()
        .expect_stderr(&cause);
    let alone = Job::new(rendezvous()).args(["spawn", "true"]).run().expect_stderr(&cause);
    assert!(!alone.status.success());
}

#[test]
fn a_server_outlives_a_client_that_crashes_after_disconnecting() {
    let script = r#""$MPIEXEC" -n 2 "$1" serve port 2 &
        "$1" call port crash || sleep 2
        "$MPIEXEC" -n 3 "$1" call port
        wait $!"#;
    shell(script).arg(rendezvous()).run().expect_success().expect_stdout(&["3 met:", "5 met:"]);
}

#[test]
fn jobs_spawn_onto_and_meet_across_hosts() {
    let (cluster, program) = (Cluster::up(3), rendezvous());
    let spawner =
        |hosts| cluster.mpiexec(hosts).args(["-n", "2"]).arg(&program).arg("spawn").arg(&program);
    spawner("h1:2,h2,h3").run().expect_success().expect_stdout(&["4 met: h1 h1 h2 h3\n"]);
    spawner("h2:2").arg("h3,h1").run().expect_success().expect_stdout(&["4 met: h2 h2 h3 h1\n"]);
    let alone = cluster.on("h1", &program).arg("spawn").arg(&program).arg("h2");
    alone.run().expect_success().expect_stdout(&["3 met: h1 h2 h2\n"]);

    let script = r#"$0 -H h1:2 "$1" serve port 1 & $0 -H h2,h3 "$1" call port; wait $!"#;
    let two_jobs = cluster
        .on("h1", "sh")
        .args(["-ec", script])
        .arg(prefix().join("bin/mpiexec"))
        .arg(&program);
    two_jobs.run().expect_success().expect_stdout(&["4 met: h1 h1 h2 h3\n"]);
}

#[test]
fn a_spawn_whose_output_has_no_place_is_refused_and_the_job_ends() {
    let program = Program::new("fixtures/spawn_once.c").build(Face::Standard);
    let script = r#"mkdir 0 && "$0" -n 1 -errfile-pattern %g/%r "$1""#;
    let job = Job::new("sh").args(["-c", script]).arg(prefix().join("bin/mpiexec")).arg(program);
    job.run().expect_success().expect_stdout(&["refused"]);
}

#[test]
fn a_program_started_alone_is_told_the_size_of_its_universe() {
    let job = Job::new(Program::new("fixtures/spawn_once.c").build(Face::Standard));
    job.env("MPIEXEC_UNIVERSE_SIZE", "5")
        .run()
        .expect_success()
        .expect_stdout(&["universe 5, spawned"]);
}
