//! Running out of something, or passing a stated limit, ends the job with a message that names the limit.

use std::path::PathBuf;

use ferry_system_tests::{Face, Job, Program, mpiexec, prefix, tool};

fn program() -> PathBuf {
    Program::new("fixtures/exhaust.c").build(Face::Standard)
}

fn exhaust(job: Job, what: &str, action: &str, parts: &[&str]) {
    let outcome = job.arg(program()).args([what, action]).run().expect_failure();
    let blames_itself = outcome.stderr.contains("panicked") || outcome.stderr.contains("a bug");
    outcome.check(!blames_itself, "should have named the limit instead");
    outcome.expect_stderr(parts);
}

/// A script in which `$0` is `mpiexec`, with private mounts.
fn script(text: &str) -> Job {
    let shell = Job::new("unshare").args(["--map-root-user", "--mount", "sh", "-ec", text]);
    shell.arg(prefix().join("bin/mpiexec"))
}

#[test]
fn a_rank_runs_out_of_descriptors() {
    let named = ["rank 1", "`ulimit -n`"];
    for action in ["file", "port"] {
        exhaust(mpiexec(2), "descriptors", action, &named);
    }
    for action in ["send", "receive"] {
        let over_tcp = mpiexec(2).mca("btl", "self,tcp").mca("btl_tcp_if_include", "lo");
        exhaust(over_tcp, "descriptors", action, &["rank 1", "ulimit -n"]);
    }
}

#[test]
fn a_rank_without_a_descriptor_still_wakes_its_peer() {
    // An open port makes rank 0 sleep on sockets, and only a datagram can wake it from that.
    let job = mpiexec(2).mca("mpi_wait_wake_to_report", "false");
    job.arg(program()).args(["descriptors", "wake"]).run().expect_success();
}

#[test]
fn a_job_starts_or_names_the_limit_with_any_number_of_descriptors() {
    for limit in 4..24 {
        for start in [
            r#"ulimit -n $2; "$0" -n 4 "$1" no send"#,
            r#""$0" -n 4 prlimit --nofile=$2 "$1" no send"#,
        ] {
            let outcome = script(start).arg(program()).arg(limit.to_string()).run();
            let is_clear = outcome.status.success() || outcome.stderr.contains("ulimit -n");
            outcome.check(is_clear, "should have worked, or named the limit");
        }
    }
}

#[test]
fn a_rank_runs_out_of_memory() {
    for action in ["window", "allocate", "flood", "communicators"] {
        exhaust(mpiexec(2), "memory", action, &["rank 1", "`ulimit -v`"]);
    }
}

#[test]
fn a_message_takes_none_of_a_limited_address_space() {
    mpiexec(2)
        .mca("osc_shared_alloc_mem", "true")
        .arg(program())
        .args(["memory", "shared"])
        .run()
        .expect_success();
}

#[test]
fn the_disk_is_full() {
    let on_a_small_disk = |command| {
        script(&format!(
            r#"mkdir disk; mount -t tmpfs -o size=64k disk disk; cd disk; "$0" {command}"#
        ))
    };
    let full = "No space left on device";
    exhaust(on_a_small_disk(r#"-n 2 "$@""#), "no", "file", &["file", full, "MPI_ERR_NO_SPACE"]);
    let talkative = on_a_small_disk("-n 2 head -c 200000 /dev/zero > log");
    talkative.run().expect_failure().expect_stderr(&["output", full]);
}

#[test]
fn the_librarys_stated_limits_are_refused() {
    exhaust(mpiexec(2), "no", "nesting", &["1024", "MPI_ERR_TYPE"]);
    exhaust(mpiexec(2), "no", "tag", &["-2147483648", "MPI_ERR_TAG"]);
    let named = ["rank 1", "1048576", "mpi_max_communicators", "MPI_ERR_NO_MEM"];
    exhaust(mpiexec(2), "no", "communicators", &named);
    // All other handles have one kind of table. This is the kind whose eight million take the least memory.
    exhaust(mpiexec(2), "no", "operators", &["rank 1", "8388607", "MPI_ERR_NO_MEM"]);
}

#[test]
fn a_rank_that_is_refused_a_request_goes_on() {
    mpiexec(1).arg(program()).args(["no", "requests"]).run().expect_success();
}

#[test]
fn the_launchers_stated_limits_are_refused() {
    for (options, limit) in [
        (["-f", "/dev/zero"], "16777216 bytes"),
        (["-n", "16777217"], "16777216"),
        (["--tune", "/dev/zero"], "1 MiB"),
    ] {
        tool("mpiexec").args(options).arg("true").run().expect_failure().expect_stderr(&[limit]);
    }
    let job = tool("mpiexec").file("hosts", "localhost\n".repeat((1 << 20) + 1));
    job.args(["-f", "hosts", "true"]).run().expect_failure().expect_stderr(&["1048576 hosts"]);
}
