//! Other people's binaries, unmodified.

use std::path::Path;

use ferry_system_tests::{Cluster, Job, Outcome, fixture, mpiexec, prefix, slurm};
use ferry_system_tests::{python, python_environment};

const HPCC_INPUT: &str = include_str!("../programs/fixtures/hpccinf.txt");

#[test]
fn hpcc_built_for_open_mpi_passes() {
    hpcc_under(mpiexec(4), 4);
}

#[test]
fn hpcc_passes_over_tcp() {
    hpcc_under(mpiexec(4).mca("btl", "self,tcp").mca("btl_tcp_if_include", "lo"), 4);
}

#[test]
fn hpcc_passes_on_three_hosts() {
    let cluster = Cluster::up(3);
    hpcc_under(cluster.mpiexec("h1:2,h2:2,h3:2"), 6);
}

#[test]
fn hpcc_passes_under_srun() {
    let script = r#"for mode in pmi2 pmix; do
        LD_LIBRARY_PATH=$1 srun --mpi=$mode -N3 --ntasks-per-node=2 hpcc
        mv hpccoutf.txt $mode
    done"#;
    let job = slurm(3, script).arg(prefix().join("lib/ferry/openmpi"));
    let outcome = job
        .file("hpccinf.txt", hpcc_input(6))
        .seconds(290)
        .run()
        .expect_success()
        .expect_no_hang_report();
    for mode in ["pmi2", "pmix"] {
        check_hpcc(&outcome.read(mode), 6);
    }
}

fn hpcc_under(launcher: Job, ranks: usize) {
    let job = launcher.file("hpccinf.txt", hpcc_input(ranks)).seconds(300);
    check_hpcc(&run_on(job, "openmpi", ranks, Path::new("hpcc"), &[]).read("hpccoutf.txt"), ranks);
}

/// The input, with a grid that takes every rank. PTRANS places ranks on the grid at random, and
/// the summary has no residual if it leaves rank 0 out.
fn hpcc_input(ranks: usize) -> String {
    const COLUMNS_LINE: usize = 11;
    let mut lines: Vec<String> = HPCC_INPUT.lines().map(String::from).collect();
    lines[COLUMNS_LINE] = format!("{} columns of the grid", ranks / 2);
    lines.join("\n") + "\n"
}

fn check_hpcc(report: &str, ranks: usize) {
    // Success=1 alone is also printed when PTRANS never ran.
    let required = [
        &format!("\nCommWorldProcs={ranks}\n"),
        "\nSuccess=1\n",
        "\nPTRANS_residual=0\n",
        " 5 tests completed and passed",
        " 6 tests completed and passed",
        "\nMPIRandomAccess_Errors=0\n",
        "\nMPIRandomAccess_LCG_Errors=0\n",
        "End of HPC Challenge tests.",
    ];
    for text in required {
        assert!(report.contains(text), "no {text:?} in:\n{report}");
    }
    let fft_error =
        report.lines().find_map(|line| line.strip_prefix("MPIFFT_maxErr=")?.parse::<f64>().ok());
    assert!(fft_error.is_some_and(|error| error < 1e-12) && !report.contains("FAILED"), "{report}");
}

#[test]
fn intel_mpi1_benchmarks_built_for_mpich_complete() {
    intel_benchmarks("IMB-MPI1", 19);
}

fn intel_benchmarks(name: &str, benchmarks: usize) {
    let program = python_environment(&["impi-rt==2021.18.1"]).join("bin").join(name);
    let outcome = run_on(mpiexec(2), "mpich", 2, &program, &["-msglog", "2:17", "-iter", "5"]);
    let ran = outcome.stdout.matches("# Benchmarking ").count();
    outcome.check(ran == benchmarks, &format!("ran {ran} benchmarks, not {benchmarks}"));
    outcome.expect_stdout(&["# All processes entering MPI_Finalize"]);
}

#[test]
fn mpi4py_futures_farm_out_work() {
    let (python, script) = (python(), fixture("futures.py"));
    for face in ["mpich", "openmpi"] {
        let python_on = |ranks| {
            mpiexec(ranks).env("MPI4PY_MPIABI", face).args([python.as_os_str(), "-B".as_ref()])
        };
        // The first spawns its workers; the second takes them from its own job.
        for job in [python_on(1), python_on(3).args(["-m", "mpi4py.futures"])] {
            let outcome = job.arg(&script).run().expect_success().expect_no_stderr();
            outcome.expect_stdout(&["Ferry MPI 328350 [(2, 7), (2, 7)] ZeroDivisionError\n"]);
        }
    }
}

/// Runs `program` and shows from the dynamic loader's own log that each rank started the library of `face`,
/// and no other MPI.
fn run_on(job: Job, face: &str, ranks: usize, program: &Path, arguments: &[&str]) -> Outcome {
    let logged = job.args(["-x", "LD_DEBUG=libs", "-x", "LD_DEBUG_OUTPUT=loader"]);
    let outcome =
        logged.arg(program).args(arguments).run().expect_success().expect_no_hang_report();
    let names = std::fs::read_dir(outcome.folder())
        .unwrap()
        .map(|entry| entry.unwrap().file_name().display().to_string());
    let log: String =
        names.filter(|name| name.starts_with("loader.")).map(|name| outcome.read(&name)).collect();
    let started =
        log.lines().filter_map(|line| Some(Path::new(line.split_once("calling init: ")?.1)));
    let libraries: Vec<_> =
        started.filter(|path| path.to_string_lossy().contains("/libmpi")).collect();
    let is_ours = |path: &&Path| {
        path.canonicalize().unwrap().starts_with(prefix().join("lib/ferry").join(face))
    };
    outcome.check(
        libraries.len() == ranks && libraries.iter().all(is_ours),
        &format!("loaded {libraries:?}"),
    );
    outcome
}
