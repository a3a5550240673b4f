//! Choosing, explaining and checking routes on one host.

use super::{INTACT, traffic};
use ferry_system_tests::{Face, Job, Outcome, Program, mpiexec};

fn explained(job: Job) -> Outcome {
    job.arg("--explain").arg(traffic()).arg("1").run().expect_success().expect_stdout(INTACT)
}

#[test]
fn one_host_uses_shared_memory() {
    explained(mpiexec(3)).expect_stderr(&["3 ranks on 1 host", "sm to 2 ranks", "tcp: not needed"]);
}

#[test]
fn tcp_is_used_within_a_host_when_asked_for() {
    let job = mpiexec(3).mca("btl", "self,tcp").mca("btl_tcp_if_include", "127.0.0.0/8");
    let parts = [
        "tcp to 2 ranks",
        "CRC-32C",
        "over lo (127.0.0.1",
        "passed over  sm, psm2, psm, ofi, ucx, portals4, mx, openib: ruled out by btl",
    ];
    explained(job).expect_stderr(&parts);
}

#[test]
fn excluding_shared_memory_is_mentioned_once_and_opens_no_port() {
    let outcome = explained(mpiexec(4).mca("btl", "^vader")).expect_stderr(&["a Unix socket"]);
    outcome.check(outcome.stderr.matches("slower route").count() == 1, "should have warned once");
}

#[test]
fn a_job_with_no_route_does_not_start() {
    let run = |job: Job| job.arg(traffic()).arg("1").run().expect_failure();
    run(mpiexec(2).mca("btl", "self")).expect_stderr(&["no transport joins", "btl = self"]);
    run(mpiexec(2).mca("btl", "self,tcp").mca("btl_tcp_if_include", "nosuch0"))
        .expect_stderr(&["btl_tcp_if_include \"nosuch0\"", "lo (127.0.0.1)"]);
}

#[test]
fn csum_carries_every_protocol_over_every_transport() {
    for btl in ["self,sm", "self,tcp"] {
        explained(mpiexec(3).mca("pml", "csum").mca("btl", btl)).expect_stderr(&["end to end"]);
    }
}

#[test]
fn csum_names_shared_memory_that_changes() {
    let program = Program::new("fixtures/damage_shared_memory.c").build(Face::Standard);
    mpiexec(2).arg(&program).run().expect_stdout(&["received A message"]);
    let outcome = mpiexec(2).mca("pml", "csum").arg(&program).run().expect_failure();
    outcome.check(outcome.stdout.is_empty(), "should have received nothing");
    outcome.expect_stderr(&["the sm transport delivered", "rank 0"]);
}
