//! Fortran binaries that were built for the peers, and a tree without Fortran's modules.

use std::collections::BTreeSet;
use std::path::Path;

use ferry_system_tests::{Face, Job, Program, mpiexec, prefix};

const USES_THE_MODULE: &str = "use mpi
    character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
    call MPI_Init(i)
    call MPI_Get_library_version(version, length, i)
    print *, version(:length)
    call MPI_Finalize(i)
    end";

#[test]
fn the_libraries_export_what_the_peers_do() {
    for (theirs, ours) in [
        ("libmpichfort.so.12", "mpich/libmpichfort.so.12"),
        ("libmpi_mpifh.so.40", "openmpi/libmpi_mpifh.so.40"),
        ("libmpi_usempif08.so.40", "openmpi/libmpi_usempif08.so.40"),
        ("libmpi_usempi_ignore_tkr.so.40", "openmpi/libmpi_usempi_ignore_tkr.so.40"),
    ] {
        let found = Job::new("cc").arg(format!("-print-file-name={theirs}")).run().stdout;
        let ours = exports(&prefix().join("lib/ferry").join(ours));
        let is_for_programs = |name: &String| {
            let name = name.to_lowercase();
            let is_public = starts_with_any(
                &name,
                "mpi_ pmpi_ pmpir_ mpir_f08_ ompi_f08_ __mpi_f08 __mpi_sizeofs __mpi_constants",
            );
            let is_inner = starts_with_any(
                &name,
                "mpi_f_a mpi_f_errcodes mpi_status_c2f08 mpi_status_f082c pmpi_status_c2f08 pmpi_status_f082c",
            ) || (name.ends_with("_f") || name.ends_with("_f08"))
                && !name.contains("_mod_");
            // MPICH's module converts handles and statuses for C with these.
            let converts = name.contains("_mod_")
                && (name.ends_with("c2f") || name.ends_with("f2c") || name.contains("_assign_"));
            is_public && !is_inner && !converts
        };
        let wanted: BTreeSet<_> =
            exports(Path::new(found.trim())).into_iter().filter(is_for_programs).collect();
        assert!(wanted.len() > 100, "{theirs} was not read");
        assert_eq!(&wanted - &ours, BTreeSet::new(), "missing from {theirs}");
    }
}

#[test]
fn a_program_loads_whichever_of_its_wrappers_libraries_it_names() {
    for (wrapper, linking) in
        [("mpich", "as-needed"), ("openmpi", "as-needed"), ("openmpi", "no-as-needed")]
    {
        let script = r#"mpifort.$1 -Wl,--$2 a.f90 && LD_DEBUG=libs "$3/bin/mpiexec" -n 1 ./a.out"#;
        let job = Job::new("sh").args(["-ec", script, "sh", wrapper, linking]).arg(prefix());
        let outcome =
            job.file("a.f90", USES_THE_MODULE).run().expect_success().expect_stdout(&["Ferry MPI"]);
        let is_theirs = |line: &str| {
            line.contains("calling init:")
                && (line.contains("/libmpi") || line.contains("/libopen-"))
                && !line.contains(prefix().to_str().unwrap())
        };
        outcome.check(!outcome.stderr.lines().any(is_theirs), "no library of the peer's is loaded");
    }
}

#[test]
fn programs_built_on_a_peers_mpi_f08_run() {
    for face in [Face::Mpich, Face::OpenMpi] {
        for linking in ["-pie", "-no-pie"] {
            let program = Program::new("fixtures/all_interfaces.f90").flags([linking]).build(face);
            mpiexec(2)
                .arg(program)
                .run()
                .expect_success()
                .expect_stdout(&["all three interfaces work"]);
        }
    }
}

#[test]
fn what_a_binary_needs_of_a_peer_is_named() {
    for face in [Face::Mpich, Face::OpenMpi] {
        let classes = Program::new("fixtures/removed_classes.cc").build(face);
        mpiexec(2)
            .arg(classes)
            .run()
            .expect_status(127)
            .expect_stderr(&["the MPI:: classes", "Ferry's mpicxx"]);
    }
}

#[test]
fn the_checks_follow_requests_on_copied_sections() {
    let program = Program::new("fortran/sections.f90").build(Face::Standard);
    // glibc then overwrites what is freed, so that a look at a freed copy shows.
    let job =
        mpiexec(3).env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0:glibc.malloc.perturb=7");
    job.arg("--check").arg(program).run().expect_success().expect_no_stderr();
}

#[test]
fn mpifort_says_why_the_modules_are_missing() {
    let script = r#"mkdir -p tree/bin tree/include && cp -a "$1"/bin/mpicc "$1"/bin/mpifort tree/bin
        cp "$1/include/mpif.h" tree/include && tree/bin/mpifort -c old.f90 && echo compiled && tree/bin/mpifort -c a.f90"#;
    let job = Job::new("sh").args(["-ec", script, "sh"]).arg(prefix());
    let outcome = job.file("a.f90", USES_THE_MODULE).file("old.f90", "include 'mpif.h'\nend").run();
    outcome
        .expect_failure()
        .expect_stdout(&["compiled"])
        .expect_stderr(&["installed without gfortran"]);
}

fn starts_with_any(name: &str, prefixes: &str) -> bool {
    prefixes.split(' ').any(|prefix| name.starts_with(prefix))
}

fn exports(library: &Path) -> BTreeSet<String> {
    let listing =
        Job::new("nm").args(["-D", "--defined-only", "-j"]).arg(library).run().expect_success();
    listing.stdout.lines().map(String::from).collect()
}
