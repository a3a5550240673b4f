//! Self-checking programs across hosts. Those of `cases/` assert their world's size.

use std::path::PathBuf;

use ferry_system_tests::{Cluster, Face, Program, slurm};

/// The light ones: the rest move gigabytes, and already run over TCP on one host.
const CASES: [&str; 3] = ["accumulate_origin_offset", "ialltoallw_in_place", "unsigned_min_max"];

/// Each case's number of ranks and binary.
fn cases() -> impl Iterator<Item = (String, PathBuf)> {
    CASES.into_iter().map(|name| {
        let program = Program::new(format!("cases/{name}.c"));
        let ranks = program.header("ranks").next().unwrap().to_owned();
        (ranks, program.build(Face::Standard))
    })
}

#[test]
fn over_shared_memory_and_tcp_together() {
    let cluster = Cluster::up(3);
    for (ranks, binary) in cases() {
        cluster.mpiexec("h1:1,h2:2,h3:2").args(["-n", &ranks]).arg(binary).run().expect_success();
    }
}

/// One window or file is then reached through shared memory by some ranks, and by messages by the others.
#[test]
fn windows_files_and_topologies_span_hosts() {
    let cluster = Cluster::up(3);
    for name in [
        "one_sided/atomics",
        "one_sided/shared_locks_behind_writer",
        "one_sided/transfers",
        "io/access",
        "io/interleaved",
        "collective/topology",
    ] {
        let program = Program::new(format!("{name}.c"));
        let ranks = program.header("ranks").last().unwrap();
        let job = cluster.mpiexec("h1:2,h2:1,h3:3").args(["-n", ranks]);
        job.arg(program.build(Face::Standard)).run().expect_success();
    }
}

#[test]
fn under_both_modes_of_srun() {
    let script = r#"while [ $# -gt 0 ]; do
        for mode in pmi2 pmix; do srun --mpi=$mode -N2 -n "$1" "$2"; done
        shift 2
    done"#;
    let job = cases().fold(slurm(2, script), |job, (ranks, binary)| job.arg(ranks).arg(binary));
    job.run().expect_success();
}
