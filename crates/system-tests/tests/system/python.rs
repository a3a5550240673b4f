//! Reports name the lines of a Python script.

use ferry_system_tests::{Cluster, Job, fixture, mpiexec, place, python, tool};

pub fn mishap(launcher: Job, mode: &str) -> Job {
    launcher
        .env("MPI4PY_MPIABI", "mpich")
        .arg(python())
        .arg("-B")
        .arg(fixture("mishaps.py"))
        .arg(mode)
}

pub fn line(function: &str, marker: &str) -> String {
    place(function, "mishaps.py", &format!("# [{marker}]"))
}

#[test]
fn a_deadlock_names_the_scripts_lines() {
    let cluster = Cluster::up(2);
    for launcher in [mpiexec(2), cluster.mpiexec("h1,h2")] {
        mishap(launcher, "deadlock").run().expect_status(35).expect_stderr(&[
            &format!(
                "tag 3, on communicator 1 from MPI_COMM_WORLD, at {}\n",
                line("deadlock", "waits")
            ),
            &format!("was made by MPI_Comm_dup at {}\n", line("deadlock", "made")),
        ]);
    }
}

#[test]
fn ferry_top_names_them_too() {
    let job = mishap(mpiexec(2).mca("mpi_deadlock", "warn"), "deadlock").start();
    job.wait_for_stderr("The job is left running");
    let top = |option: &str| {
        tool("ferry_top").args([option, &job.pid().to_string()]).run().expect_success()
    };
    top("--once").expect_stdout(&[&format!("at {}", line("deadlock", "waits"))]);
    let calls = format!(
        "ranks 0-1\n| {}\n| {}\n| MPI_",
        line("<module>", "main"),
        line("deadlock", "waits")
    );
    top("--stacks").expect_stdout(&[&calls]);
}

#[test]
fn an_uncaught_exception_ends_the_job_though_there_are_threads() {
    let cluster = Cluster::up(2);
    for launcher in [mpiexec(3), cluster.mpiexec("h1:1,h2:2")] {
        mishap(launcher.env("OPENBLAS_NUM_THREADS", "2"), "exception")
            .run()
            .expect_status(1)
            .expect_stderr(&[
                "ValueError: no such mesh",
                "mpiexec: an uncaught ValueError has ended the Python script on rank 1",
                &line("exception", "abandoned"),
            ]);
    }
    mishap(mpiexec(2), "caught").run().expect_success().expect_no_stderr();
    mishap(mpiexec(2), "saving").run().expect_status(1).expect_stdout(&["saved"]);
}

#[test]
fn a_crash_a_check_and_a_profile_name_the_scripts_lines() {
    let crashed = mishap(mpiexec(2), "crash").run().expect_status(139);
    crashed.expect_stderr(&["rank 1", &line("crash", "crashes"), &line("<module>", "main")]);
    let checked = mishap(mpiexec(2).arg("--check"), "types").run().expect_status(1);
    checked
        .expect_stderr(&[&format!("type mismatch in MPI_Recv at {}:", line("types", "mismatch"))]);
    let page = mishap(mpiexec(2).args(["--profile", "p.html"]), "uneven")
        .run()
        .expect_success()
        .read("p.html");
    assert!(
        page.contains(&format!("MPI_Barrier <small class=place>{}<", line("uneven", "costly"))),
        "{page}"
    );
}
