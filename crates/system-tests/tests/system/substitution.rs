//! A program built for another MPI runs on Ferry however it was linked or started.
//! `Program::build` makes each binary refuse any other library.

use std::path::PathBuf;

use ferry_system_tests::{Face, Job, Outcome, Program, mpiexec, prefix, slurm};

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

/// MVAPICH 4 has MPICH's ABI under another name, which is all that the linked library supplies here.
#[test]
fn by_the_name_of_mvapichs_library() {
    let script = r#"mkdir theirs && cc -shared -Wl,-soname,libmpi.so.0 theirs.c -o theirs/libmpi.so.0
        cc main.c theirs/libmpi.so.0 -o plain
        cc main.c theirs/libmpi.so.0 -Wl,--disable-new-dtags,-rpath,"$PWD/theirs" -o with_rpath
        "$1/bin/mpiexec" -n 1 ./plain && "$1/bin/mpiexec" -n 1 ./with_rpath"#;
    let main = "int puts(const char *), MPI_Get_library_version(char *, int *);
        int main(void) { static char text[8192]; int n; MPI_Get_library_version(text, &n); puts(text); }";
    let job = Job::new("sh").args(["-ec", script, "sh"]).arg(prefix()).file("main.c", main);
    let outcome = job.file("theirs.c", "int MPI_Get_library_version() { return 1; }").run();
    let outcome = outcome.expect_success().expect_stdout(&["libmpi.so.12 ABI"]).expect_no_stderr();
    outcome.check(outcome.stdout.matches("Ferry MPI").count() == 2, "both should run on Ferry");
}

/// Rmpi does, and that is also the name of MVAPICH's library.
#[test]
fn with_a_binding_that_opens_open_mpi_by_its_oldest_name() {
    let main = r#"#include <dlfcn.h>
        #include <mpi.h>
        int main(void) {
            void *library = dlopen("libmpi.so.0", RTLD_GLOBAL | RTLD_LAZY);
            return !dlsym(library, "ferry_mpi_face") || MPI_Init(0, 0) || MPI_Finalize();
        }"#;
    let script = r#"mpicc.openmpi main.c && "$1/bin/mpiexec" -n 2 ./a.out && "$1/bin/mpiexec" -n 2 env ./a.out"#;
    let job = Job::new("sh").args(["-ec", script, "sh"]).arg(prefix()).file("main.c", main);
    job.run().expect_success().expect_no_stderr();
}

#[test]
fn under_srun_once_the_module_is_loaded() {
    let script = r#". /usr/share/modules/init/sh && module use "$1/share/modulefiles" && module load ferry-mpi
        srun --mpi=pmi2 -w n1,n2 -N2 -n2 "$2" && srun --mpi=pmix -w n1,n2 -N2 -n2 "$3""#;
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", system_folder());
    let job = slurm(2, script).arg(prefix()).args(LEGACY_FACES.map(|face| ring(face, &[&rpath])));
    let outcome = job.run().expect_success();
    outcome
        .check(outcome.stdout.matches("the token passed 2 ranks").count() == 2, "both should run");
}

#[test]
fn with_thread_sanitizer_through_a_script() {
    for face in Face::ALL {
        expect_ring(
            mpiexec(2)
                .args(["sh", "-c", "\"$0\"; exit $?"])
                .arg(ring(face, &["-fsanitize=thread"])),
        );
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
fn through_a_script_with_libraries_full_of_thread_local_data() {
    let script = r#"for name in one other; do
            echo "__thread char $name[1 << 20];" | cc -shared -fPIC -x c - -o lib$name.so
        done
        mpicc.mpich main.c ./libone.so ./libother.so -o main
        "$1/bin/mpiexec" -n 2 sh -ec './main "$GLIBC_TUNABLES"'"#;
    let main = r#"#include <mpi.h>
        #include <stdlib.h>
        #include <string.h>
        extern __thread char one[], other[];
        int main(int argc, char **argv) {
            int size;
            MPI_Init(&argc, &argv);
            MPI_Comm_size(MPI_COMM_WORLD, &size);
            MPI_Finalize();
            return one[9] + other[9] + (size != 2) + (strcmp(argv[1], getenv("GLIBC_TUNABLES")) != 0);
        }"#;
    let job = Job::new("sh").args(["-ec", script, "sh"]).arg(prefix()).file("main.c", main);
    job.run().expect_success().expect_no_stderr();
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

/// Holds MPICH itself, and waits for the file `go` if it has an argument.
const STATIC_PROGRAM: &str = r#"#include <mpi.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        MPI_Init(&argc, &argv);
        while (argc > 1 && access("go", F_OK) != 0) usleep(1000);
        return MPI_Finalize();
    }"#;

#[test]
fn ranks_that_run_on_another_mpi_are_reported() {
    let script = "mpicc.mpich -static-mpi main.c -o static && strip static -o stripped
        mpicc.mpich main.c -o shared
        echo 'int MPI_Init() { return 0; } int MPI_Finalize() { return 0; }' >stubs.c
        mpicc.mpich main.c stubs.c -Wl,--as-needed -o stubbed";
    let built = Job::new("sh").args(["-ec", script]).file("main.c", STATIC_PROGRAM).run();
    let built = built.expect_success();
    let [whole, stripped, shared, stubbed] =
        ["static", "stripped", "shared", "stubbed"].map(|name| built.folder().join(name));
    let warning = "each is a separate job of one rank";

    for program in [&whole, &stripped, &stubbed] {
        let outcome = mpiexec(2).arg(program).run().expect_stderr(&[program.to_str().unwrap()]);
        outcome.check(outcome.stderr.matches(warning).count() == 1, "should have warned once");
    }
    let in_a_script = mpiexec(2).args(["sh", "-c", "$0 wait; true"]).arg(&stripped);
    let not_redirected = mpiexec(2).mca("launch_redirect", "none").arg(&shared).arg("wait");
    for job in [in_a_script.start(), not_redirected.start()] {
        job.wait_for_stderr(warning);
        job.touch("go");
        job.finish().expect_success();
    }
    for quiet in
        [mpiexec(1).arg(&whole), mpiexec(2).arg(&shared), mpiexec(2).arg("cksum").arg(&whole)]
    {
        quiet.run().expect_success().expect_no_stderr();
    }
}
