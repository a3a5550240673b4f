//! `openib` on Soft-RoCE, between `rxe0` (MTU 4096) and `rxe1` (MTU 1024). Booting the emulated
//! machine is slow, so it is one test.

use std::path::{Path, PathBuf};

use ferry_params::{Origin, Settings};
use ferry_system_tests::{Job, tool};
use ferry_transport::openib::Openib;

use crate::{conform, fixture, is_inside, member, run_inside, testbed, timed};

/// The guest finds them built, since compiling there is slow too.
const FIXTURES: [&str; 4] = ["traffic", "split", "damage_fabric", "remap"];

#[test]
fn works_between_devices_of_different_mtus() {
    if !is_inside() {
        let built =
            FIXTURES.iter().fold(testbed("softroce"), |job, name| job.env(name, fixture(name)));
        return run_inside(built.env("SOFTROCE_TIMEOUT", "880").seconds(900));
    }
    conform(join);
    timed("negotiation", both_ends_take_the_smaller_mtu);
    timed("rails", two_rails_carry_remapped_buffers);
    timed("locked memory", little_locked_memory_still_works);
    timed("beside tcp", a_datatype_is_shared_with_tcp);
    timed("csum", damage_is_blamed_on_openib);
}

/// Ends on the two devices in turn.
fn join(count: u32) -> Vec<Openib> {
    let open = |rank| {
        let mut settings = Settings::defaults();
        settings
            .set("btl_openib_if_include", &format!("rxe{}", rank % 2), Origin::Program)
            .unwrap();
        settings.set("btl_openib_ib_timeout", "16", Origin::Program).unwrap();
        Openib::open(&Openib::permitted_ports(&settings), &settings, &member(rank, count, [7; 32]))
            .unwrap()
    };
    let mut ends: Vec<_> = (0..count).map(open).collect();
    for (rank, card) in (0..).zip(ends.iter().map(Openib::card).collect::<Vec<_>>()) {
        ends.iter_mut().for_each(|end| end.add_peer(rank, &card));
    }
    ends
}

fn both_ends_take_the_smaller_mtu() {
    let outcome = across(mpiexec().arg("--explain"), &built("traffic"), &["1"]).run();
    let terms = ["openib to 1 rank", "MTU 4096) to rxe1:1 (MTU 1024), both using MTU 1024"];
    outcome.expect_success().expect_stdout(&["all intact"]).expect_stderr(&terms);
    let info = tool("ferry_info").env("MV2_DEFAULT_MTU", "IBV_MTU_2048").run().expect_success();
    info.expect_stdout(&[
        "port: rxe0:1 (ACTIVE; Ethernet; ",
        "IPv4, MTU 2048",
        "port: rxe1:1",
        "IPv4, MTU 1024",
    ]);
}

/// The ranks also have different caps.
fn two_rails_carry_remapped_buffers() {
    let first = mpiexec()
        .args(["--explain", "-n", "1", "env", "MV2_DEFAULT_MTU=IBV_MTU_512"])
        .arg(built("remap"));
    let outcome = first.args([":", "-n", "1"]).arg(built("remap")).run().expect_success();
    outcome.expect_stderr(&[
        "to rxe0:1 (MTU 4096), both using MTU 512",
        "to rxe1:1 (MTU 1024), both using MTU 512",
    ]);
}

/// Rank 1 can register its pools but not a large message, in either direction; then not even those.
fn little_locked_memory_still_works() {
    let run = |kibibytes: usize| {
        let limit = format!("--memlock={}", kibibytes << 10);
        let first =
            mpiexec().mca("btl_openib_if_include", "rxe0").args(["-n", "1"]).arg(built("remap"));
        let limited =
            first.args([":", "-n", "1", "prlimit", &limit, "setpriv", "--bounding-set=-ipc_lock"]);
        limited.arg(built("remap")).run()
    };
    run(512).expect_success();
    run(64)
        .expect_failure()
        .expect_stderr(&["rxe0:1: cannot register buffers", "`ulimit -l` allows only 64 KiB"]);
}

fn a_datatype_is_shared_with_tcp() {
    let job = tool("mpiexec").mca("btl", "self,openib,tcp").mca("btl_tcp_if_include", "lo");
    across(job.mca("btl_tcp_rail_share", "40"), &built("split"), &["openib", "tcp"])
        .run()
        .expect_success();
}

fn damage_is_blamed_on_openib() {
    let outcome = across(mpiexec().mca("pml", "csum"), &built("damage_fabric"), &["memory"]).run();
    outcome
        .expect_failure()
        .expect_stderr(&["pml csum: the openib transport delivered data that differs"]);
}

fn mpiexec() -> Job {
    tool("mpiexec").mca("btl", "self,openib").seconds(240)
}

/// Adds one rank on each device.
fn across(job: Job, program: &Path, arguments: &[&str]) -> Job {
    let on = |job: Job, device| {
        job.args(["-n", "1"]).mca("btl_openib_if_include", device).arg(program).args(arguments)
    };
    on(on(job, "rxe0").arg(":"), "rxe1")
}

fn built(name: &str) -> PathBuf {
    std::env::var_os(name).unwrap().into()
}
