//! A program built for another MPI runs on Ferry however it was linked or started.
//! `Program::build` makes each binary refuse any other library.

use std::path::PathBuf;

use ferry_system_tests::{Face, Job, Outcome, Program, mpiexec};

const LEGACY_FACES: [Face; 2] = [Face::Mpich, Face::OpenMpi];

fn ring(face: Face, flags: &[&str]) -> PathBuf {
    Program::new("fixtures/ring.c").flags(flags.iter().copied()).build(face)
}

fn expect_ring(job: Job) -> Outcome {
    job.run().expect_success().expect_stdout(&["the token passed 2 ranks"]).expect_no_stderr()
}

/// The folder in which the system's MPI libraries are.
fn system_folder() -> String {
    format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH)
}

#[test]
fn with_a_path_to_the_other_library() {
    for face in LEGACY_FACES {
        for rpath_or_runpath in ["-Wl,--disable-new-dtags", "-Wl,--enable-new-dtags"] {
            let program =
                ring(face, &[rpath_or_runpath, &format!("-Wl,-rpath,{}", system_folder())]);
            expect_ring(mpiexec(2).arg(program));
        }
    }
}

#[test]
fn through_a_script_that_sets_its_own_library_path() {
    for face in LEGACY_FACES {
        let script = format!(
            "export LD_LIBRARY_PATH={}:$LD_LIBRARY_PATH\n\"$1\"\nexit $?\n",
            system_folder()
        );
        expect_ring(
            mpiexec(2).file("wrapper.sh", script).args(["sh", "wrapper.sh"]).arg(ring(face, &[])),
        );
    }
}

#[test]
fn with_a_linked_profiling_tool() {
    for face in Face::ALL {
        let tool = Program::new("fixtures/pmpi_tool.c").flags(["-shared", "-fPIC"]).build(face);
        let outcome = expect_ring(mpiexec(2).arg(ring(face, &[tool.to_str().unwrap()])));
        outcome.check(
            outcome.stdout.matches("the tool saw 1 MPI_Send").count() == 2,
            "should have called the tool",
        );
    }
}

#[test]
fn with_address_sanitizer() {
    for face in Face::ALL {
        expect_ring(mpiexec(2).arg(ring(face, &["-fsanitize=address"])));
    }
}
