//! `openib` on Soft-RoCE, between `rxe0` (MTU 4096) and `rxe1` (MTU 1024). Booting the emulated
//! machine is slow, so it is one test.

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::process::Command;

use ferry_params::{Origin, Settings};
use ferry_system_tests::{Face, Job, Program, prefix, project_file, tool};
use ferry_transport::openib::Openib;

use crate::giving_way::expect_one_warning;
use crate::{PREPARATION_SECONDS, conform, fixture, is_inside, member, run_inside, testbed, timed};

/// The guest finds them built, since compiling there is slow too.
const FIXTURES: [&str; 7] =
    ["ring", "ring_of_sizes", "split", "damage_fabric", "remap", "stopped_target", "cut_link"];
/// Sends what `rxe1` has for `rxe0` astray. The other way still works, so messages arrive unconfirmed.
const CUT: &str = "ip neigh replace 10.77.0.1 lladdr 02:00:00:00:00:01 dev roce1 nud permanent";
const MEND: &str = "ip neigh flush dev roce1 nud permanent";
const SECOND_CABLE: &str = "ip link add roce2 type veth peer name roce3
    for n in 2 3; do
        ip addr add 10.78.0.$n/24 dev roce$n; ip link set roce$n up; rdma link add rxe$n type rxe netdev roce$n
    done";

#[test]
fn works_between_devices_of_different_mtus() {
    if !is_inside() {
        let built =
            FIXTURES.iter().fold(testbed("softroce"), |job, name| job.env(name, fixture(name)));
        let built = built.env("progress", Program::new("p2p/progress.c").build(Face::Standard));
        let built =
            built.env("survivor", Program::new("survival/messages.c").build(Face::Standard));
        return run_inside(built.env("hpl", hpl()).env("SOFTROCE_TIMEOUT", "880").seconds(900));
    }
    let steps: [(&str, fn()); _] = [
        ("negotiation", both_ends_take_the_smaller_mtu),
        ("HPL", a_small_hpl_passes),
        ("rails", two_rails_carry_remapped_buffers),
        ("an old kernel", forks_are_guarded_on_an_old_kernel),
        ("locked memory", little_locked_memory_still_works),
        ("puts and gets", a_stopped_target_is_accessed),
        ("progress", operations_finish_while_ranks_compute),
        ("a death", a_rank_is_outlived),
        ("beside tcp", a_datatype_is_shared_with_tcp),
        ("csum", damage_is_blamed_on_openib),
        ("the transport checks", || conform(join)),
        ("own receive queues", no_shared_receive_queue_is_needed),
        ("partition and class", the_partition_and_traffic_class_can_be_chosen),
        ("failover", traffic_moves_to_the_other_cable),
        ("a dead cable", tcp_takes_over_from_the_start),
        ("a cut cable", tcp_takes_over_in_mid_transfer),
        ("a dead link", a_dead_link_is_reported_in_words),
        ("the doctor", the_doctor_finds_planted_faults),
    ];
    // One boot shows all that is wrong.
    let failed = steps.iter().filter(|(name, step)| catch_unwind(|| timed(name, step)).is_err());
    assert_eq!(failed.map(|(name, _)| *name).collect::<Vec<_>>(), [""; 0]);
}

fn hpl() -> String {
    let mut script = Command::new("timeout");
    let built =
        script.arg(PREPARATION_SECONDS).arg(project_file("testing/testbeds/hpl")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    String::from_utf8(built.stdout).unwrap().trim().into()
}

/// Ends on the two devices in turn.
fn join(count: u32) -> Vec<Openib> {
    let open = |rank| {
        let mut settings = Settings::defaults();
        settings
            .set("btl_openib_if_include", &format!("rxe{}", rank % 2), Origin::Program)
            .unwrap();
        // One thread plays all ends, and the repeats of nineteen senders would leave it no time.
        settings.set("btl_openib_ib_min_rnr_timer", "26", Origin::Program).unwrap();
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
    let outcome = across(mpiexec().arg("--explain"), &built("ring_of_sizes"), &[]).run();
    let terms = ["openib to 1 rank", "MTU 4096) to rxe1:1 (MTU 1024), both using MTU 1024"];
    outcome.expect_success().expect_stdout(&["rank 1 of 2 on softroce: ok"]).expect_stderr(&terms);
    let info = tool("ferry_info").env("MV2_DEFAULT_MTU", "IBV_MTU_2048").run().expect_success();
    info.expect_stdout(&[
        "port: rxe0:1 (ACTIVE; Ethernet; ",
        "IPv4, MTU 2048",
        "port: rxe1:1",
        "IPv4, MTU 1024",
    ]);
}

/// Rows are swapped and panels broadcast across the cable, in all six of HPL's ways.
fn a_small_hpl_passes() {
    let mut lines: Vec<_> = include_str!("../programs/fixtures/hpccinf.txt").lines().collect();
    // The order, the block size, and the grids: their number, rows and columns.
    (lines[5], lines[7], lines[9], lines[10], lines[11]) = ("96", "24", "2", "1 2", "2 1");
    let job = mpiexec().file("hpccinf.txt", lines.join("\n") + "\n");
    let report = across(job, &built("hpl"), &[]).run().expect_success().read("hpccoutf.txt");
    assert!(report.contains(" 12 tests completed and passed"), "{report}");
}

/// The ranks also have different caps.
fn two_rails_carry_remapped_buffers() {
    let first = mpiexec()
        .args(["--explain", "-n", "1", "env", "MV2_DEFAULT_MTU=IBV_MTU_512"])
        .arg(built("remap"));
    let both = first.args(["counted", ":", "-n", "1"]).arg(built("remap")).arg("counted");
    let outcome = both.run().expect_success();
    outcome.expect_stderr(&[
        "to rxe0:1 (MTU 4096), both using MTU 512",
        "to rxe1:1 (MTU 1024), both using MTU 512",
    ]);
}

fn forks_are_guarded_on_an_old_kernel() {
    across(mpiexec(), &built("remap"), &["old"]).run().expect_success();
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

fn a_stopped_target_is_accessed() {
    across(mpiexec(), &built("stopped_target"), &[]).run().expect_success();
}

fn operations_finish_while_ranks_compute() {
    across(mpiexec(), &built("progress"), &[]).run().expect_success();
}

fn a_rank_is_outlived() {
    let job = mpiexec().args(["--with-ft", "ulfm", "-n", "3"]).arg(built("survivor"));
    job.run().expect_success().expect_stderr(&["the job goes on"]);
}

fn a_datatype_is_shared_with_tcp() {
    across(beside_tcp().mca("btl_tcp_rail_share", "40"), &built("split"), &["openib", "tcp"])
        .run()
        .expect_success();
}

fn damage_is_blamed_on_openib() {
    let outcome = across(mpiexec().mca("pml", "csum"), &built("damage_fabric"), &["memory"]).run();
    outcome
        .expect_failure()
        .expect_stderr(&["pml csum: the openib transport delivered data that differs"]);
}

fn traffic_moves_to_the_other_cable() {
    shell(SECOND_CABLE);
    let job = across_devices(impatient(), ["rxe0,rxe2", "rxe1,rxe3"], &built("cut_link"), &[CUT]);
    job.run().expect_success().expect_stderr(&["goes on over its other rails, without rxe0:1"]);
}

fn no_shared_receive_queue_is_needed() {
    let job = mpiexec().mca("btl_openib_receive_queues", "P,65536,256,192,128");
    across(job, &built("ring_of_sizes"), &[]).run().expect_success();
    let info = tool("ferry_info").mca("btl_openib_receive_queues", "P").run().expect_success();
    info.expect_stdout(&["receive buffers for each peer"]);
}

fn the_partition_and_traffic_class_can_be_chosen() {
    let info = tool("ferry_info").mca("btl_openib_pkey", "0x8012").run().expect_success();
    info.expect_stdout(&["it is not in the partition 0x12 (btl_openib_pkey), only in 0xffff"]);
    // The cable drops whatever has another class, and `tcp` may not help.
    shell(
        "tc qdisc add dev roce1 ingress
        tc filter add dev roce1 ingress prio 1 protocol ip u32 match ip dsfield 72 0xfc action pass
        tc filter add dev roce1 ingress prio 2 protocol ip u32 match u32 0 0 action drop",
    );
    let job = mpiexec().mca("btl_openib_pkey", "0x7fff").mca("btl_openib_ib_traffic_class", "72");
    let outcome = catch_unwind(std::panic::AssertUnwindSafe(|| {
        across(job.seconds(60), &built("ring"), &[]).run()
    }));
    shell("tc qdisc del dev roce1 ingress");
    outcome.unwrap().expect_success();
}

fn tcp_takes_over_from_the_start() {
    shell(CUT);
    let job = beside_tcp().mca("btl_first_contact_timeout", "2").arg("--explain");
    let outcome = across(job, &built("ring_of_sizes"), &[]).run().expect_success();
    expect_one_warning(outcome, "openib").expect_stderr(&["carried by tcp in place of openib"]);
}

fn tcp_takes_over_in_mid_transfer() {
    for queues in ["S", "P"] {
        shell(MEND);
        let job = beside_tcp()
            .mca("btl_openib_ib_timeout", "17")
            .mca("btl_openib_receive_queues", queues);
        expect_one_warning(
            across(job, &built("cut_link"), &[CUT]).run().expect_success(),
            "openib",
        );
    }
}

/// The first cable has its two MTUs, the second is throttled, and rank 1 may lock little.
fn the_doctor_finds_planted_faults() {
    shell(MEND);
    shell("tc qdisc add dev roce2 root tbf rate 2mbit burst 8k limit 4m");
    let rank = |job: Job, devices| job.args(["-n", "1"]).mca("btl_openib_if_include", devices);
    let first = doctor(rank(mpiexec(), "rxe0,rxe2"));
    let second = rank(first.arg(":"), "rxe1,rxe3").args(["prlimit", "--memlock=8388608"]);
    let outcome = doctor(second).run().expect_status(1).expect_stdout(&[
        "openib from rank 0 rxe0:1 to rank 1 rxe1:1: latency ",
        "rxe0:1 to rank 1 rxe1:1: the MTUs differ, 4096 and 1024",
        "`ulimit -l` allows only 8192 KiB",
        "rxe2:1 to rank 1 rxe3:1: slow, only ",
    ]);
    outcome
        .check(outcome.stdout.matches("MTUs differ").count() == 1, "should blame one cable's MTUs");
    print!("{}", outcome.stdout);
}

fn a_dead_link_is_reported_in_words() {
    shell(MEND);
    let outcome = across(impatient(), &built("cut_link"), &[CUT]).run().expect_failure();
    let ends = ["on softroce: lost rank", "rxe0:1", "rxe1:1", "MTU 4096", "MTU 1024"];
    outcome.expect_stderr(&ends).expect_stderr(&["status 12", "a link is down"]);
}

fn shell(script: &str) {
    Job::new("sh").args(["-ec", script]).run().expect_success();
}

fn doctor(job: Job) -> Job {
    job.arg(prefix().join("bin/ferry_info")).arg("--doctor")
}

/// However slow the emulation, the launcher has nothing to say of the pause before `tcp` takes over.
fn beside_tcp() -> Job {
    let job = tool("mpiexec").mca("btl", "self,openib,tcp").mca("btl_tcp_if_include", "lo");
    job.mca("mpi_deadlock_patience", "120").seconds(240)
}

/// Gives up on a link after four seconds.
fn impatient() -> Job {
    mpiexec().mca("btl_openib_ib_timeout", "17")
}

fn mpiexec() -> Job {
    tool("mpiexec").mca("btl", "self,openib").seconds(240)
}

/// Adds one rank on each device.
fn across(job: Job, program: &Path, arguments: &[&str]) -> Job {
    across_devices(job, ["rxe0", "rxe1"], program, arguments)
}

fn across_devices(job: Job, devices: [&str; 2], program: &Path, arguments: &[&str]) -> Job {
    let on = |job: Job, device| {
        job.args(["-n", "1"]).mca("btl_openib_if_include", device).arg(program).args(arguments)
    };
    on(on(job, devices[0]).arg(":"), devices[1])
}

fn built(name: &str) -> PathBuf {
    std::env::var_os(name).unwrap().into()
}
