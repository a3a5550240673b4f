//! Runs a program that checks itself and exits with 0. `docs/testing.md` lists the header lines it may have.

use crate::{Face, Job, Program, prefix, tool};

const TCP: &str = "--mca btl self,tcp --mca btl_tcp_if_include lo";
/// Odd sizes, so that fragments end in the middle of elements.
const TINY: &str = "--mca btl_sm_eager_limit 24 --mca btl_sm_max_send_size 203 --mca btl_sm_queue_depth 4 \
    --mca btl_sm_pool_size 64k --mca btl_sm_single_copy_mechanism none --mca pml_unmatched_budget 64k \
    --mca osc_shared_alloc_mem true";
const WITH_SMALL_SHM: &str =
    r#"mount -t tmpfs -o size=1m tmpfs /dev/shm && "$@" && ! ls -A /dev/shm | grep ."#;

/// Runs the program at `path` as `variant` says, on each rank count in its header.
pub fn run(path: &str, variant: &str) {
    let (face, options) = match variant {
        "standard" | "small_shm" => (Face::Standard, ""),
        "mpich" => (Face::Mpich, ""),
        "openmpi" => (Face::OpenMpi, ""),
        "tcp" => (Face::Standard, TCP),
        "tiny" => (Face::Standard, TINY),
        _ => panic!("{path} names the unknown variant {variant}"),
    };
    let program = Program::new(path);
    let binary = program.build(face);
    assert!(program.header("ranks").next().is_some(), "{path} needs a \" * ranks: N\" line");
    for ranks in program.header("ranks") {
        let mut job =
            if variant == "small_shm" { mpiexec_with_small_shm() } else { tool("mpiexec") };
        if let Some(limit) = program.header("seconds").next() {
            job = job.seconds(limit.parse().expect("the time limit is a number"));
        }
        let launcher = job
            .args(options.split_whitespace())
            .args(program.header("options"))
            .args(["-n", ranks]);
        launcher.arg(&binary).args(program.header("arguments")).run().expect_success();
    }
}

/// `mpiexec` with a private `/dev/shm` of 1 MiB, which must be empty afterwards.
fn mpiexec_with_small_shm() -> Job {
    let shell =
        Job::new("unshare").args(["--map-root-user", "--mount", "sh", "-c", WITH_SMALL_SHM, "sh"]);
    shell.arg(prefix().join("bin/mpiexec"))
}
