//! Buffers in GPU memory, on the stand-in driver of `testing/device/`.

use std::process::Command;
use std::sync::LazyLock;

use ferry_system_tests::{Face, Job, Outcome, Program, mpiexec, project_file, tool};

const FAST: &str = "--mca device_ipc true --mca device_kernels true";
const TCP: &str = "--mca btl self,tcp --mca btl_tcp_if_include lo";
/// Fragments that end in the middle of elements, and no pinned memory for a message to keep.
const TINY: &str =
    "--mca btl_sm_eager_limit 24 --mca btl_sm_max_send_size 4099 --mca device_staging_size 1m";

/// The folder of the stand-in.
static DRIVER: LazyLock<String> = LazyLock::new(|| {
    let mut script = Command::new(project_file("testing/device/build-stand-in"));
    let output = script.arg(concat!(env!("CARGO_TARGET_TMPDIR"), "/stand-in")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
});

/// A job of a program that loads the driver after `MPI_Init`, as on a host that has one.
fn job(program: &str, face: Face, ranks: usize, options: &str) -> Job {
    let binary = Program::new(project_file(&format!("testing/device/{program}.c"))).build(face);
    let job = mpiexec(ranks).env("LD_LIBRARY_PATH", &*DRIVER).env("STAND_IN_REPORT", "1");
    let job = job.env("FERRY_MCA_mpi_cuda_support", "true").seconds(200);
    job.args(options.split_whitespace()).arg(binary)
}

fn every_call(ranks: usize, options: &str, kinds: &str) -> Outcome {
    job("every_call", Face::Standard, ranks, options).args(kinds.split(' ')).run().expect_success()
}

/// The largest of the ranks' counts.
fn count(outcome: &Outcome, name: &str) -> usize {
    let values = outcome
        .stdout
        .split_whitespace()
        .filter_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    values.map(|value| value.parse().unwrap()).max().unwrap()
}

#[test]
fn every_call_takes_every_kind_by_staging_alone() {
    let outcome = every_call(2, "", "device managed pinned stream-ordered virtual own-context");
    assert_eq!([count(&outcome, "launches"), count(&outcome, "mappings")], [0, 0]);
}

#[test]
fn every_call_takes_the_fast_ways_where_they_are_open() {
    let outcome = every_call(3, FAST, "device");
    assert!(count(&outcome, "launches") > 0 && count(&outcome, "mappings") > 0);
}

#[test]
fn the_fast_ways_give_way_for_memory_that_cannot_be_shared() {
    every_call(2, "--mca device_ipc true", "stream-ordered virtual managed");
}

#[test]
fn every_call_works_over_tcp() {
    every_call(3, TCP, "device");
}

#[test]
fn every_call_works_with_odd_fragments_and_little_pinned_memory() {
    assert_eq!(count(&every_call(2, TINY, "device"), "pinned"), 1 << 20);
}

#[test]
fn every_call_works_while_checked_and_profiled() {
    let outcome = every_call(
        2,
        "--mca pml csum --check --mca mpi_check_leaks false --profile p.html",
        "device",
    );
    assert!(!outcome.stderr.contains("send buffer changed"), "{}", outcome.stderr);
}

#[test]
fn the_habits_of_cuda_programs_are_safe_on_every_face() {
    for (face, options) in Face::ALL.into_iter().zip(["", FAST, TCP]) {
        let outcome = job("habits", face, 2, options).run().expect_success();
        assert!(options == FAST || count(&outcome, "in_flight") >= 2, "the GPU never works ahead");
        assert_eq!(count(&outcome, "mappings") >= 80, options == FAST);
    }
}

#[test]
fn a_refused_handle_or_kernel_falls_back_to_staging() {
    for function in ["cuIpcGetMemHandle", "cuIpcOpenMemHandle_v2", "cuModuleLoadData"] {
        job("habits", Face::Standard, 2, FAST)
            .env("STAND_IN_FAIL", function)
            .run()
            .expect_success();
    }
}

#[test]
fn a_failure_of_the_driver_names_the_rank_the_call_and_the_cause() {
    let job = job("speed", Face::Standard, 2, "").env("STAND_IN_FAIL", "cuMemcpyAsync");
    job.run().expect_status(1).expect_stderr(&[
        "rank 0",
        "MPI_Send: cannot move the data of a buffer in GPU memory, at ",
        "cuMemcpyAsync failed with CUDA_ERROR_ILLEGAL_ADDRESS",
    ]);
}

#[test]
fn a_driver_that_fails_every_call_is_reported_too() {
    let job = job("speed", Face::Standard, 2, "").env("STAND_IN_FAIL", "everything");
    job.run()
        .expect_status(1)
        .expect_stderr(&["MPI_Send: cannot move", "CUDA_ERROR_ILLEGAL_ADDRESS"]);
}

#[test]
fn copies_can_wait_for_the_default_stream() {
    let job = job("habits", Face::Standard, 2, "--mca device_ipc true");
    job.env("FERRY_MCA_device_follow_default_stream", "true").run().expect_success();
}

/// So a stray access anywhere in the library fails the other tests.
#[test]
fn an_access_by_the_processor_crashes() {
    let off = "--mca mpi_cuda_support false";
    job("every_call", Face::Standard, 2, off)
        .arg("device")
        .run()
        .expect_stderr(&["Segmentation fault"]);
}

#[test]
fn users_are_told_whether_gpu_memory_is_taken() {
    let ring = Program::new(project_file("examples/hello.c")).build(Face::Standard);
    let explain =
        |choice| mpiexec(1).arg("--explain").mca("opal_cuda_support", choice).arg(&ring).run();
    explain("1").expect_stderr(&["GPU memory   CUDA memory is staged through pinned memory\n"]);
    explain("0").expect_stderr(&["GPU memory   not accepted"]);
    tool("ferry_info").args(["--param", "device"]).run().expect_stdout(&["device_ipc"]);
}

/// Runs a program that knows of no GPU, with every buffer that it passes in GPU memory.
fn mirrored(path: &str, options: &str) {
    let linking = [
        "-Wl,--no-as-needed",
        &format!("-L{}", *DRIVER),
        "-lmirror",
        &format!("-Wl,-rpath,{}", *DRIVER),
    ];
    let program = Program::new(format!("{path}.c")).flags(linking);
    let job = tool("mpiexec").args(options.split_whitespace()).args(program.header("options"));
    let job =
        job.arg("-n").arg(program.header("ranks").last().unwrap()).env("STAND_IN_REPORT", "1");
    let job = job.arg(program.build(Face::Standard)).args(program.header("arguments"));
    assert!(count(&job.seconds(300).run().expect_success(), "copies") > 0);
}

macro_rules! mirrored {
    ($($topic:ident: $($name:ident)*;)*) => {$(
        mod $topic {$(
            #[test]
            fn $name() {
                super::mirrored(concat!(stringify!($topic), "/", stringify!($name)), "");
            }
        )*}
    )*};
}

mirrored! {
    cases: accumulate_origin_offset bcast_mixed_types file_seek_end ialltoallw_in_place mrecv_freed_send
        small_message_flood struct_fragments unsigned_min_max
        vector_stride_zero wait_storm;
    p2p: modes partitioned progress threads large_forms;
    collective: movement reduction topology;
    datatype: packing operators constructors;
    one_sided: atomics transfers busy_target;
    io: access every_way interleaved overlap representations;
}
