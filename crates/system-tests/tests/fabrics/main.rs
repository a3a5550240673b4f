//! `openib`, the MTLs and NFS on their real software, inside the testbeds, which have no way out.

#[path = "../../../transport/tests/conformance/checks.rs"]
mod checks;
mod giving_way;
mod mtl;
mod mx;
mod nfs;
mod openib;
mod portals;
mod proxy;
mod selection;
mod unpackaged;
mod xpmem;

use std::path::PathBuf;
use std::process::Command;

use ferry_system_tests::{Face, Job, Program, project_file};
use ferry_transport::Transport;
use ferry_transport::fabrics::Member;

/// Set for a test that has been started again inside a testbed.
const INSIDE: &str = "FERRY_TEST_INSIDE";
/// Every job of a testbed may have to wait for it to be fetched and built.
const PREPARATION_SECONDS: &str = "900";

/// A job that runs its arguments inside `testing/testbeds/NAME`.
fn testbed(name: &str) -> Job {
    let script = project_file("testing/testbeds").join(name);
    let prepared =
        Command::new("timeout").arg(PREPARATION_SECONDS).arg(&script).arg("--prepare").status();
    assert!(prepared.unwrap().success(), "testing/testbeds/{name} could not be prepared");
    let home = std::env::home_dir().unwrap_or_default();
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or(home.join(".cache"), PathBuf::from);
    Job::new(script).env("XDG_CACHE_HOME", cache)
}

/// The command that runs the calling test alone.
fn this_test() -> [String; 4] {
    let program = std::env::current_exe().unwrap().to_str().unwrap().into();
    [program, std::thread::current().name().unwrap().into(), "--exact".into(), "--nocapture".into()]
}

fn is_inside() -> bool {
    std::env::var_os(INSIDE).is_some()
}

/// Runs the calling test again as the command of `testbed`, and passes on what it printed.
fn run_inside(testbed: Job) {
    let outcome = testbed
        .env(INSIDE, "1")
        .args(this_test())
        .run()
        .expect_success()
        .expect_stdout(&["1 passed"]);
    print!("{}", outcome.stdout);
}

/// The checks that every transport passes.
fn conform<T: Transport + Send>(join: fn(u32) -> Vec<T>) {
    timed("order", || checks::order(join));
    timed("back-pressure", || checks::back_pressure(join));
    timed("fan-in", || checks::fan_in(join));
    timed("bulk", || checks::bulk(join));
    timed("sleep", || checks::sleep(join));
    timed("a dead peer", || checks::dead_peer(join));
}

/// Shows how far a long test has come.
fn timed(name: &str, step: impl FnOnce()) {
    let start = std::time::Instant::now();
    step();
    println!("{name}: passed in {:.1?}", start.elapsed());
}

fn member(rank: u32, size: u32, secret: [u8; 32]) -> Member {
    Member {
        job: 0,
        rank,
        size,
        secret,
        host: 0,
        local: (rank as usize, size as usize),
        spans_hosts: false,
    }
}

fn fixture(name: &str) -> PathBuf {
    Program::new(format!("fixtures/{name}.c")).build(Face::Standard)
}
