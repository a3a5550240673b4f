//! Looking into a job: stacks, process ids, gdb and the interface of parallel debuggers.

use ferry_system_tests::{Cluster, Face, Job, Outcome, Running, mpiexec, place, prefix, tool};

use crate::hangs::{build, hang};

/// Runs the command that a held job has printed for `rank`, and has gdb print the stack.
fn attach(job: &Running, rank: u32) -> Outcome {
    let report = job.wait_for_stderr(&format!("to attach to rank {rank}"));
    let line =
        report.lines().find(|line| line.contains(&format!("to attach to rank {rank}"))).unwrap();
    let process = line.split_once(": gdb -p ").unwrap().1;
    Job::new("gdb").args(["-batch", "-p", process, "-ex", "backtrace"]).run()
}

/// Asks until the ranks have reached their places.
pub fn expect_scattered(top: impl Fn(&str) -> Outcome) {
    let parts = [
        "ranks 0-3\n| main (hang.c:".into(),
        format!(
            "    rank 0\n    | {}\n    | compute (hang.c:",
            place("scattered", "hang.c", "[computing]")
        ),
        "    | await_file (hang.c:".into(),
        format!(
            "    ranks 2-3\n    | {}\n    | MPI_Barrier (waiting)\n",
            place("scattered", "hang.c", "[gathered]")
        ),
    ];
    let parts = parts.each_ref().map(String::as_str);
    let mut trees = std::iter::repeat_with(|| top("--stacks")).take(10);
    let tree = trees.find(|it| parts.iter().all(|part| it.stdout.contains(part)));
    tree.unwrap_or_else(|| top("--stacks")).expect_stdout(&parts);
}

#[test]
fn ferry_top_shows_process_ids_and_folds_the_stacks() {
    let job = hang(mpiexec(4), "scattered").start();
    job.wait_for("running");
    let top = |option: &str| {
        tool("ferry_top").args([option, &job.pid().to_string()]).run().expect_success()
    };
    expect_scattered(top);
    let table = top("--once").stdout;
    let column = table.find("PID").unwrap() + "PID".len();
    for (rank, row) in table.lines().skip(1).enumerate() {
        let process = row[..column].rsplit(' ').next().unwrap();
        let variables = std::fs::read_to_string(format!("/proc/{process}/environ")).unwrap();
        assert!(variables.contains(&format!("\0PMI_RANK={rank}\0")), "{table}");
    }
    job.touch("go");
    job.finish().expect_success().expect_no_stderr();
}

#[test]
fn a_crash_or_a_deadlock_is_held_for_gdb() {
    for (mode, rank, function) in [("segv", 1, "segv ()"), ("recv-cycle", 2, "receive_from (")] {
        let job =
            mpiexec(3).arg("--hold").arg(build("misbehave", Face::Standard)).arg(mode).start();
        attach(&job, rank).expect_stdout(&[function, "misbehave.c:"]);
        job.signal(libc::SIGINT);
        job.finish()
            .expect_status(128 + libc::SIGINT)
            .expect_stderr(&["The job is held until you end it"]);
    }
    let cluster = Cluster::up(2);
    let launcher = cluster.mpiexec("h1:1,h2:2").args(["--hold", "--timeout", "4"]);
    let outcome =
        launcher.arg(build("misbehave", Face::Standard)).arg("segv").run().expect_status(110);
    outcome.expect_stderr(&["to attach to rank 1 on h2: ssh -t h2 gdb -p "]);
}

#[test]
fn chosen_ranks_run_under_gdb() {
    let cluster = Cluster::up(2);
    let crash = |launcher: Job| {
        launcher.stdin("run\nbacktrace\n").arg(build("misbehave", Face::Mpich)).arg("segv").run()
    };
    for launcher in [mpiexec(3), cluster.mpiexec("h1:1,h2:2")] {
        crash(launcher.args(["--gdb", "1"])).expect_failure().expect_stdout(&[
            "SIGSEGV",
            "#1 ",
            " in main (",
        ]);
    }
    let all =
        mpiexec(2).arg("-gdb").stdin("break receive\nrun\nprint rank\ndelete\nsignal SIGKILL\n");
    hang(all, "ring").run().expect_stdout(&["Breakpoint 1, receive (source="]);
}

#[test]
fn a_parallel_debugger_finds_the_ranks_before_they_leave_mpi_init() {
    let commands = r#"break MPIR_Breakpoint
        starti
        set var *(int *) &MPIR_being_debugged = 1
        continue
        set $table = *(char **) &MPIR_proctable
        printf "state %d, %d ranks\n", *(int *) &MPIR_debug_state, *(int *) &MPIR_proctable_size
        printf "last on %s: %s\n", *(char **) ($table + 48), *(char **) ($table + 56)
        eval "shell grep -ao 'PMI_RANK=[0-9]*' /proc/%d/environ; sleep 1; echo releasing", *(int *) ($table + 64)
        continue"#;
    let cluster = Cluster::up(2);
    let job = cluster
        .on("h1", "gdb")
        .file("commands", commands)
        .args(["-batch", "-x", "commands", "--args"]);
    let job = job.arg(prefix().join("bin/mpiexec")).args(["-H", "h1:1,h2:2"]);
    let program = build("hang", Face::Standard);
    job.arg(&program).arg("nothing").run().expect_success().expect_stdout(&[
        "state 1, 3 ranks\n",
        &format!(
            "last on h2: {}\nPMI_RANK=2\nreleasing\n",
            program.canonicalize().unwrap().display()
        ),
        "running\n",
        "exited normally",
    ]);
}
