//! XPMEM under `sm`. A build of it runs in the emulated machine.

use ferry_system_tests::{Job, mpiexec};
use ferry_transport::sm::Xpmem;

use crate::fixture;
use crate::unpackaged::{Unpackaged, built, finding_the_library, run_cases, run_program};

const XPMEM: Unpackaged = Unpackaged {
    devices: &[Xpmem::DEVICE],
    variable: "FERRY_TEST_XPMEM",
    testbed: "softroce",
    prelude: r#"insmod "$build/xpmem.ko""#,
    programs: &[
        "fixtures/attached.c",
        "fixtures/changing_pages.c",
        "fixtures/traffic.c",
        "collective/reduction.c",
        "one_sided/atomics.c",
        "one_sided/busy_target.c",
        "one_sided/transfers.c",
        "p2p/progress.c",
    ],
};

#[test]
fn works_where_it_is_installed() {
    XPMEM.test(&[
        ("the choice", is_taken_by_itself),
        ("attachments", messages_and_windows_are_mapped),
        ("changing pages", attachments_follow_their_owner),
        ("a death", a_dead_owner_is_blamed),
        ("programs", || XPMEM.programs[3..].iter().for_each(|it| run_program(pinned(), it))),
        ("the cases", || run_cases(pinned)),
    ]);
}

fn with(mechanism: &str) -> Job {
    finding_the_library("mpiexec").mca("btl_sm_single_copy_mechanism", mechanism)
}

fn pinned() -> Job {
    with("xpmem")
}

fn is_taken_by_itself() {
    let explain = |job: Job| {
        let job = job.args(["--explain", "-n", "3"]).arg(built("fixtures/traffic.c")).arg("2");
        job.run().expect_success().expect_stdout(&["all intact on 3 ranks"])
    };
    explain(finding_the_library("mpiexec")).expect_stderr(&["windows through XPMEM, and large"]);
    let checked = explain(pinned().mca("pml", "csum"));
    checked.check(!checked.stderr.contains("XPMEM"), "should leave no byte unchecked");
    let info = finding_the_library("ferry_info").run().expect_success();
    info.expect_stdout(&["port: /dev/xpmem (sm: XPMEM "]);
}

fn messages_and_windows_are_mapped() {
    let job = pinned().mca("btl_sm_xpmem_cache_memory", "8m").args(["-n", "2"]);
    job.arg(built("fixtures/attached.c")).run().expect_success().expect_no_stderr();
}

fn attachments_follow_their_owner() {
    for mechanism in ["xpmem", "auto"] {
        let job = with(mechanism).args(["-n", "2"]).arg(built("fixtures/changing_pages.c"));
        job.run().expect_success().expect_no_stderr();
    }
}

fn a_dead_owner_is_blamed() {
    let job = pinned().args(["-n", "2"]).arg(built("fixtures/attached.c")).arg("die");
    let outcome = job.run().expect_status(128 + libc::SIGKILL).expect_stderr(&["rank 1"]);
    outcome.check(!outcome.stderr.contains("SIGBUS"), "should not blame the survivor");
}

#[test]
fn a_host_without_it_says_so_once_and_copies_otherwise() {
    if Xpmem::has_device() {
        return ferry_foreign_layouts::skip("this host has XPMEM");
    }
    let job = mpiexec(2).mca("btl_vader_single_copy_mechanism", "xpmem");
    let outcome = job.arg(fixture("changing_pages")).run().expect_success();
    let warnings = outcome.stderr.matches("without XPMEM (this host has no /dev/xpmem)").count();
    outcome.check(warnings == 1, "should warn once");
}
