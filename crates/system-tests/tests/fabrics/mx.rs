//! `mx`. A build of Open-MX runs in the emulated machine, and sends Ethernet frames over its loopback.

use ferry_system_tests::mpiexec;
use ferry_transport::mtl::Library;

use crate::fixture;
use crate::unpackaged::{Unpackaged, built, finding_the_library, mtl};

const MX: Unpackaged = Unpackaged {
    devices: &["/dev/open-mx", "/dev/mx0"],
    variable: "FERRY_TEST_MX",
    testbed: "softroce",
    prelude: r#"insmod "$build/open-mx.ko" ifnames=lo; export OMX_DISABLE_SHARED=${OMX_DISABLE_SHARED:-1}"#,
    programs: mtl::PROGRAMS,
};

#[test]
fn works_where_it_is_installed() {
    MX.test(mtl::steps!("mx", Mx, ("the choice", is_taken_by_itself)));
}

fn is_taken_by_itself() {
    let routes = |btl| {
        let job = mtl::mpiexec().mca("btl", btl).args(["-n", "2"]);
        job.arg(built("fixtures/routes.c")).run().expect_success()
    };
    routes("^sm").expect_stdout(&["0: - mx"]);
    let job = mtl::mpiexec().mca("btl", "^sm").mca("pml", "ob1").args(["-n", "2"]);
    job.arg(built("fixtures/routes.c")).run().expect_success().expect_stdout(&["0: - mx"]);
    let without = routes("^sm,mx");
    without.check(!without.stdout.contains("mx"), "should not use mx");
    let info = finding_the_library("ferry_info").run().expect_success();
    info.expect_stdout(&["port: /dev/", "(mx: ", "MX, adapter "]);
}

#[test]
fn a_host_without_it_says_so() {
    if let Some(device) = Library::Mx.device() {
        return ferry_foreign_layouts::skip(&format!("this host has {device}"));
    }
    let outcome = mpiexec(2).mca("btl", "self,mx").arg(fixture("routes")).run();
    outcome.expect_failure().expect_stderr(&["no transport joins", "mx: this host has no device"]);
}
