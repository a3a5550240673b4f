//! More first messages than the kernel's backlog holds reach a rank that computes for longer than
//! its peers dial in vain, which is half of `btl_tcp_timeout`.

use ferry_system_tests::{Face, Job, Program, prefix};

const WITH_SMALL_BACKLOG: &str =
    r#"ip link set lo up; echo 8 >/proc/sys/net/core/somaxconn; exec "$@""#;

fn incast(face: Face, btl: &str) {
    let job = Job::new("unshare")
        .args(["--map-root-user", "--net", "sh", "-ec", WITH_SMALL_BACKLOG, "sh"])
        .arg(prefix().join("bin/mpiexec"))
        .args(["-n", "21"]);
    // Rank 0 answers five dials in each turn that it gets, so the crowd needs several turns in time.
    let job = job.mca("btl", btl).mca("btl_tcp_if_include", "lo").mca("btl_tcp_timeout", "16");
    job.arg(Program::new("fixtures/incast.c").build(face)).arg("10").run().expect_success();
}

#[test]
fn over_tcp() {
    incast(Face::Standard, "self,tcp");
}

#[test]
fn over_tcp_on_mpichs_face() {
    incast(Face::Mpich, "self,tcp");
}

#[test]
fn over_tcp_on_open_mpis_face() {
    incast(Face::OpenMpi, "self,tcp");
}

#[test]
fn over_unix_sockets() {
    incast(Face::Standard, "^sm");
}
