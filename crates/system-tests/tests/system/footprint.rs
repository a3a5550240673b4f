//! Memory does not grow with the number of peers.

use ferry_system_tests::{Face, Program, mpiexec};

#[test]
fn each_of_256_ranks_stays_under_4_mib() {
    let program = Program::new("fixtures/memory.c").build(Face::Standard);
    let outcome = mpiexec(256).arg(program).seconds(240).run().expect_success();
    let kib: u64 = outcome.stdout.trim().parse().unwrap();
    outcome.check(kib < 4096, "should have used under 4096 KiB on every rank");
}
