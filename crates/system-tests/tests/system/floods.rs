//! Senders that run ahead of their receiver get through, and are held back where that does no harm.

use ferry_system_tests::{Cluster, Face, Job, Program, mpiexec};

const RAISED: &str = "so the budget is raised";

fn flood(job: Job, way: &str, count: u32, bytes: u32) -> Job {
    let program = Program::new("defaults/flood.c").build(Face::Standard);
    job.arg(program).arg(way).args([count, bytes].map(|number| number.to_string()))
}

#[test]
fn a_flood_gets_through_however_its_receiver_waits() {
    let cluster = Cluster::up(3);
    for way in ["test", "probe", "wait", "barrier", "relay", "nonblocking"] {
        for job in [mpiexec(3), cluster.mpiexec("h1,h2,h3")] {
            let job = job.mca("pml_unmatched_budget", "16m");
            flood(job, way, 11_000, 3000).run().expect_success().expect_stderr(&[RAISED]);
        }
    }
}

#[test]
fn the_budget_counts_real_bytes() {
    let outcome = flood(mpiexec(3), "wait", 20_000, 3000).run().expect_success();
    outcome.check(!outcome.stderr.contains(RAISED), "should have held 60 MB within 64 MiB");
}

#[test]
fn a_flood_may_have_more_messages_than_a_program_has_handles() {
    let job = mpiexec(3).mca("pml_unmatched_budget", "4g").seconds(300);
    flood(job, "barrier", 8_500_000, 4).run().expect_success();
}

#[test]
fn a_slow_receiver_holds_its_sender_back() {
    let program = Program::new("fixtures/slow_receiver.c").build(Face::Standard);
    let outcome = mpiexec(2).mca("pml_unmatched_budget", "4m").arg(program).run().expect_success();
    let most: usize = outcome.stdout.trim().parse().unwrap();
    outcome.check(most < 8 << 20, "should have held no more than the budget and a full ring");
}
