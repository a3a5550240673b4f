//! `portals4`, on whichever library and network the host or the build has.

use ferry_system_tests::mpiexec;

use crate::fixture;
use crate::unpackaged::{Unpackaged, mtl};

const PORTALS: Unpackaged = Unpackaged {
    devices: &["/dev/bxi"],
    variable: "FERRY_TEST_PORTALS",
    testbed: "psm",
    prelude: "export PTL_IFACE_NAME=lo; rm -r /sys/class/infiniband",
    programs: mtl::PROGRAMS,
};

#[test]
fn works_where_it_is_installed() {
    PORTALS.test(mtl::steps!("portals4", Portals));
}

#[test]
fn a_broken_library_is_named_and_passed_over() {
    let job = mpiexec(2).mca("btl", "self,portals4,tcp").mca("btl_tcp_if_include", "lo");
    let job = job.file("libportals.so.4", "").file("libportals.so", "").env("LD_LIBRARY_PATH", ".");
    let outcome = job.arg(fixture("routes")).run().expect_success().expect_stdout(&["0: - tcp"]);
    outcome.expect_stderr(&["fall back to tcp", "portals4: ", "libportals.so.4"]);
}
