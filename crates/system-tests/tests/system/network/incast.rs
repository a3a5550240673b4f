//! More first messages than the kernel's backlog holds reach a rank that computes for longer than
//! `btl_tcp_timeout`.

use ferry_system_tests::{Face, Job, Program, prefix};

const WITH_SMALL_BACKLOG: &str =
    r#"ip link set lo up; echo 8 >/proc/sys/net/core/somaxconn; exec "$@""#;

fn incast(btl: &str) {
    let job = Job::new("unshare")
        .args(["--map-root-user", "--net", "sh", "-ec", WITH_SMALL_BACKLOG, "sh"])
        .arg(prefix().join("bin/mpiexec"))
        .args(["-n", "21"]);
    let job = job.mca("btl", btl).mca("btl_tcp_if_include", "lo").mca("btl_tcp_timeout", "6");
    job.arg(Program::new("fixtures/incast.c").build(Face::Standard))
        .arg("7")
        .run()
        .expect_success();
}

#[test]
fn over_tcp() {
    incast("self,tcp");
}

#[test]
fn over_unix_sockets() {
    incast("^sm");
}
