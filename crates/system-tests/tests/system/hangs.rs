//! A job that hangs or crashes says why, and one that only seems to is left alone.

use ferry_system_tests::{Cluster, Face, Job, Outcome, Program, Running, mpiexec, place, tool};
use std::path::PathBuf;

const DEADLOCK: i32 = 35;

pub fn build(name: &str, face: Face) -> PathBuf {
    Program::new(format!("fixtures/{name}.c")).flags(["-g", "-O0", "-pthread"]).build(face)
}

pub fn hang(launcher: Job, mode: &str) -> Job {
    launcher.arg(build("hang", Face::Standard)).arg(mode)
}

/// Runs the four classic mistakes, built for every face, all at once.
fn check_classic_mistakes(launcher: impl Fn() -> Job) {
    let receive = place("receive_from", "misbehave.c", "MPI_Recv(&value");
    let in_cycle =
        format!("rank 2  MPI_Recv: receive from rank 0, tag 0, on MPI_COMM_WORLD, at {receive}");
    let mistakes: [(&str, &[&str]); 4] = [
        ("recv-cycle", &["deadlock: all 3 ranks", "cycle: 0 -> 1 -> 2 -> 0", &in_cycle]),
        (
            "wrong-tag",
            &[
                "deadlock: all 3 ranks",
                "cycle: 0 -> 1 -> 0",
                "MPI_Ssend: send 4 B to rank 1, tag 1, on MPI_COMM_WORLD",
                "rank 1 has an unreceived message from rank 0 with tag 1 on MPI_COMM_WORLD, but asks for tag 2",
            ],
        ),
        (
            "mismatched-collective",
            &["mismatched collective", "rank 0 called", "MPI_Bcast", "MPI_Allreduce"],
        ),
        (
            "mismatched-root",
            &["mismatched collective", "rank 1 called MPI_Bcast (root 1", "root 0"],
        ),
    ];
    for face in Face::ALL {
        let start =
            |(mode, _): (&str, _)| launcher().arg(build("misbehave", face)).arg(mode).start();
        for (job, (_, report)) in mistakes.map(start).into_iter().zip(mistakes) {
            let outcome = job.finish().expect_failure().expect_stderr(report);
            outcome.check(!outcome.stdout.contains("WRONG"), "should have got no stale data");
        }
    }
}

#[test]
fn the_classic_mistakes_are_named_on_one_host() {
    check_classic_mistakes(|| mpiexec(3));
}

#[test]
fn the_classic_mistakes_are_named_across_hosts() {
    let cluster = Cluster::up(3);
    check_classic_mistakes(|| cluster.mpiexec("h1,h2,h3"));
}

/// Starts a mode on shared memory and on TCP.
fn on_both_transports(mode: &str) -> [Running; 2] {
    let tcp = mpiexec(3).mca("btl", "self,tcp").mca("btl_tcp_if_include", "lo");
    [mpiexec(3), tcp].map(|launcher| hang(launcher, mode).start())
}

fn expect_deadlock(mode: &str, report: &[&str]) {
    for job in on_both_transports(mode) {
        job.finish()
            .expect_status(DEADLOCK)
            .expect_stderr(&["deadlock: all 3"])
            .expect_stderr(report);
    }
}

#[test]
fn the_progress_thread_neither_hides_a_deadlock_nor_raises_an_alarm() {
    let slow = on_both_transports("overlap-slow");
    expect_deadlock("overlap-stuck", &["MPI_Waitall", "tag 6"]);
    for job in slow {
        job.finish().expect_success().expect_no_stderr();
    }
}

#[test]
fn a_message_from_another_source_is_pointed_out() {
    expect_deadlock(
        "wrong-source",
        &[
            "unreceived message from rank 0 with tag 5 on MPI_COMM_WORLD, but asks for source 2",
            "rank 1 waits for rank 2, which has already called MPI_Finalize",
        ],
    );
}

#[test]
fn a_message_on_another_communicator_is_pointed_out() {
    expect_deadlock(
        "wrong-comm",
        &["tag 5 on halo, but asks for another communicator, MPI_COMM_WORLD"],
    );
}

#[test]
fn sends_that_need_buffering_are_pointed_out() {
    expect_deadlock("both-send", &["MPI_Send: send 1.0 MiB to rank 1", "which is sending too"]);
}

#[test]
fn wildcards_and_wait_any_deadlock_too() {
    expect_deadlock(
        "any",
        &[
            "MPI_Waitany: receive from rank 1, tag 7, on MPI_COMM_WORLD; or receive from any rank, tag 8",
            "MPI_Probe: receive from any rank, any tag",
        ],
    );
}

#[test]
fn a_rank_in_another_collective_is_pointed_out() {
    expect_deadlock(
        "crossed-collectives",
        &[
            "MPI_Wait: MPI_Allreduce (MPI_SUM, 4 bytes) on halo",
            "ranks 1-2 are in another collective, MPI_Barrier on MPI_COMM_WORLD",
        ],
    );
}

#[test]
fn a_missing_fence_is_pointed_out() {
    expect_deadlock(
        "fence",
        &["MPI_Win_fence on the window counters needs all its ranks, but rank 2 is in MPI_Recv"],
    );
}

#[test]
fn the_holder_of_a_lock_is_pointed_out() {
    expect_deadlock(
        "lock",
        &["MPI_Win_lock", "the lock on rank 2 that rank 1 wants is held by rank 0"],
    );
}

#[test]
fn those_who_wait_for_a_lock_or_hold_another_are_not_called_its_holders() {
    for transports in ["self,sm", "self,tcp"] {
        let job =
            mpiexec(4).args(["--mca", "btl", transports, "--mca", "btl_tcp_if_include", "lo"]);
        let outcome = hang(job, "lock-queue").run().expect_status(DEADLOCK);
        outcome.expect_stderr(&["wants is held by rank 0"]);
    }
}

#[test]
fn a_rank_that_skips_a_collective_write_is_pointed_out() {
    expect_deadlock("file", &["MPI_File_write_at_all", "out.dat", "rank 1 is in MPI_Finalize"]);
}

#[test]
fn the_report_of_many_ranks_is_short() {
    let outcome = hang(mpiexec(100), "ring").run().expect_status(DEADLOCK).expect_stderr(&[
        "cycle: 0 -> 1 -> 2 -> 3 -> ... -> 99 -> 0 (100 ranks)",
        "ranks 0-99  MPI_Recv: receive from rank r+1, tag 0",
    ]);
    outcome.check(outcome.stderr.lines().count() == 3, "should have folded the ranks");
}

#[test]
fn a_program_started_alone_sees_its_own_deadlock() {
    let job = Job::new(build("hang", Face::Standard)).arg("ring");
    job.run().expect_status(DEADLOCK).expect_stderr(&["deadlock", "MPI_Recv: receive from rank 0"]);
}

#[test]
fn a_deadlock_of_some_ranks_is_reported_and_the_rest_run_on() {
    let job = hang(mpiexec(3), "partial").start();
    job.wait_for_stderr("warning: deadlock: ranks 0-1 of 3");
    job.touch("go");
    reported_once(job.finish().expect_status(9).expect_stderr(&["cycle: 0 -> 1 -> 0"]));
}

#[test]
fn a_thread_that_could_still_send_makes_a_deadlock_only_likely() {
    let impatient = || mpiexec(3).mca("mpi_deadlock_patience", "0.5");
    let ended = hang(impatient().mca("mpi_deadlock_likely", "abort"), "threads-idle").start();
    let job = hang(impatient(), "threads-idle").start();
    job.wait_for_stderr("warning: likely deadlock");
    job.touch("go");
    reported_once(
        job.finish().expect_success().expect_stderr(&["another thread could still call MPI"]),
    );
    ended.finish().expect_status(DEADLOCK).expect_stderr(&["likely deadlock"]);
    expect_deadlock("threads-none", &["cycle: 0 -> 1 -> 2 -> 0"]);
}

#[test]
fn a_thread_may_yet_start_a_session_unless_it_waits_for_a_blocked_one() {
    let program = build("late_session", Face::Standard);
    let [late, parked] = ["late", "parked"].map(|mode| mpiexec(2).arg(&program).arg(mode).start());
    late.finish().expect_success().expect_no_stderr();
    parked.finish().expect_status(DEADLOCK);
}

#[test]
fn a_debugger_makes_a_deadlock_only_likely() {
    let job = hang(mpiexec(2).mca("mpi_deadlock_patience", "0.5"), "debugged").start();
    job.wait_for_stderr("not proven: a debugger is attached to rank 0");
    job.touch("go");
    job.signal(libc::SIGINT);
    job.finish().expect_stderr(&["warning: likely deadlock"]);
}

#[test]
fn a_wait_for_a_rank_that_has_exited_is_a_deadlock() {
    let report = ["deadlock: rank 0 waits", "rank 1, which has finalized and exited"];
    hang(mpiexec(2), "departed").run().expect_status(DEADLOCK).expect_stderr(&report);
}

#[test]
fn communicators_and_windows_are_named_by_where_they_were_made() {
    let made = |what: &str, call: &str, function| {
        format!("{what} was made by {call} at {}", place(function, "hang.c", &format!("[{call}]")))
    };
    expect_deadlock(
        "unnamed",
        &[
            "rank 0  MPI_Barrier on communicator 1.1 from MPI_COMM_WORLD",
            "rank 1 is in another collective, MPI_Barrier on communicator 1.2 from MPI_COMM_WORLD",
            &made("communicator 1.1 from MPI_COMM_WORLD", "MPI_Comm_dup", "copy_of"),
            &made("communicator 1.2 from MPI_COMM_WORLD", "MPI_Comm_dup", "copy_of"),
            &made("window 1 from halo", "MPI_Win_create", "unnamed"),
        ],
    );
    let label = format!(
        "communicator 1 from MPI_COMM_WORLD (made by MPI_Comm_dup at {})",
        place("copy_of", "hang.c", "[MPI_Comm_dup]")
    );
    hang(mpiexec(1), "bad-rank")
        .run()
        .expect_failure()
        .expect_stderr(&[&format!("rank 9 is not in {label}")]);
}

#[test]
fn long_names_of_functions_are_shortened() {
    let program = Program::new("fixtures/templates.cc").flags(["-g", "-O0"]).build(Face::Standard);
    let caller = place("grid::Field<...>::exchange<...>(...) const", "templates.cc", "MPI_Recv");
    mpiexec(2)
        .arg(program)
        .run()
        .expect_status(DEADLOCK)
        .expect_stderr(&[&format!(", at {caller}\n")]);
}

/// Lets a job that has been reported go on to its end.
pub fn expect_stall(job: Running) {
    job.wait_for_stderr("The job is left running");
    job.touch("go");
    let outcome = job.finish().expect_success().expect_stderr(&[
        "warning: likely stall: for ",
        &format!(
            "rank 0  MPI_Iprobe: receive from rank 1, tag 9, on MPI_COMM_WORLD, at {}",
            place("poll_until", "hang.c", "[probe]")
        ),
        "rank 1  MPI_Test: receive from rank 0, tag 6",
        "rank 2  MPI_Recv: receive from rank 0, tag 0",
        "note: rank 0 has an unreceived message from rank 1 with tag 8",
    ]);
    outcome.check(outcome.stderr.matches("stall:").count() == 1, "should have reported it once");
}

#[test]
fn ranks_that_only_poll_are_reported_once_and_run_on() {
    let cluster = Cluster::up(2);
    let launchers = [mpiexec(3), cluster.mpiexec("h1:1,h2:2")];
    launchers
        .map(|it| hang(it.mca("mpi_deadlock_patience", "1"), "polls").start())
        .into_iter()
        .for_each(expect_stall);
}

#[test]
fn work_between_polls_and_work_on_a_window_raise_no_alarm() {
    for mode in ["polls-at-work", "polls-at-window"] {
        hang(mpiexec(2).mca("mpi_deadlock_patience", "0.5"), mode)
            .run()
            .expect_success()
            .expect_no_stderr();
    }
}

#[test]
fn a_deadlock_between_a_job_and_one_that_it_has_spawned_is_found() {
    let program = build("two_jobs", Face::Standard);
    let cluster = Cluster::up(2);
    for launcher in [mpiexec(1), cluster.mpiexec("h1,h2:2").args(["-n", "1"])] {
        launcher.arg(&program).arg("spawn").run().expect_status(DEADLOCK).expect_stderr(&[
            "deadlock: all 3 ranks",
            "cycle: 0 -> 2 -> 0",
            "MPI_Recv: receive from rank 2, tag 2, on communicator 1 from MPI_COMM_WORLD",
            "ranks 1-2 here: ranks 0-1 of spawned job 1",
        ]);
    }
    let alone = Job::new(&program).arg("spawn").run().expect_stderr(&["cycle: 0 -> 2 -> 0"]);
    alone.check(!alone.status.success(), "should have been ended");
    mpiexec(1).arg(&program).args(["spawn", "late"]).run().expect_success().expect_no_stderr();
}

#[test]
fn a_deadlock_between_connected_jobs_is_found() {
    let script = r#""$0" -n 1 "$1" accept $2 & "$0" -n 2 "$1" connect $2; echo client $?; wait $!; echo server $?"#;
    let both = || {
        Job::new("sh").args(["-c", script]).arg(ferry_system_tests::prefix().join("bin/mpiexec"))
    };
    let [stuck, late] =
        ["", "late"].map(|it| both().arg(build("two_jobs", Face::Standard)).arg(it).start());
    let outcome = stuck.finish().expect_stderr(&["deadlock: all 3 ranks", "of a connected job"]);
    outcome.check(
        outcome.stdout.contains(" 35") && !outcome.stdout.contains(" 0"),
        "should have ended both",
    );
    late.finish().expect_stdout(&["client 0\nserver 0"]).expect_no_stderr();
}

fn reported_once(outcome: Outcome) {
    outcome.check(outcome.stderr.matches("deadlock:").count() == 1, "should have reported it once");
}

#[test]
fn a_deadlock_can_be_left_running_or_unreported() {
    let warned = hang(mpiexec(3).mca("mpi_deadlock", "warn"), "ring").start();
    let off = mpiexec(3).mca("mpi_deadlock", "off").mca("mpi_report_wait_after", "2");
    let off = hang(off, "wrong-source").start();
    warned.wait_for_stderr("warning: deadlock: all 3 ranks");
    off.wait_for_stderr("but asks for source 2");
    let [warned, off] = [warned, off].map(|job| {
        job.signal(libc::SIGTERM);
        job.finish().expect_status(128 + libc::SIGTERM)
    });
    reported_once(warned);
    off.expect_stderr(&["rank 1 has waited"]).expect_no_hang_report();
}

#[test]
fn slow_or_stopped_ranks_slow_threads_and_a_pending_accept_are_no_deadlock() {
    let server = hang(mpiexec(3).args(["--timeout", "3"]), "accepting").start();
    for job in ["slow", "stopped", "threads-slow"].map(|mode| hang(mpiexec(3), mode).start()) {
        job.finish().expect_success().expect_no_stderr();
    }
    server.finish().expect_status(110).expect_stderr(&["MPI_Comm_accept"]).expect_no_hang_report();
}

#[test]
fn a_network_that_drops_everything_is_blamed_and_the_program_is_not() {
    let cluster = Cluster::up(2);
    let launcher = cluster.mpiexec("h1,h2").mca("btl_tcp_if_include", "eth1");
    let job = hang(launcher.mca("mpi_deadlock_patience", "1"), "exchange").start();
    job.wait_for("running");
    let nft = |rules: &str| cluster.on("h2", "nft").arg(rules).run().expect_success();
    nft("table inet cut { chain in { type filter hook input priority 0; iifname eth1 drop; }; }");
    job.touch("go");
    job.wait_for_stderr("The fault is Ferry's or the network's");
    nft("delete table inet cut");
    let outcome = job.finish().expect_success().expect_stderr(&["from rank 0 to rank 1 over tcp"]);
    outcome.check(!outcome.stderr.contains("deadlock"), "should not have blamed the program");
}

/// What the table says of each rank of the mode `states`.
const STATES: [&[&str]; 5] = [
    &[
        "waiting",
        "4 B",
        "MPI_Recv: receive from rank 2, tag 4, on MPI_COMM_WORLD, at receive (hang.c:",
    ],
    &["polling", "MPI_Iprobe: receive from any rank, tag 9"],
    &["polling", "MPI_Test: receive from rank 3, tag 6"],
    &["sleeping"],
    &["working"],
];

fn shows_states(text: &str) -> bool {
    let rows: Vec<_> = text.lines().skip_while(|line| !line.starts_with("RANK")).skip(1).collect();
    let fits = |(row, parts): (&&str, &[&str])| parts.iter().all(|part| row.contains(part));
    rows.len() == STATES.len() && rows.iter().zip(STATES).all(fits)
}

#[test]
fn ferry_top_and_sigquit_show_every_rank() {
    let job = hang(mpiexec(5), "states").start();
    job.wait_for("running");
    let top = || tool("ferry_top").args(["--once", &job.pid().to_string()]).run().expect_success();
    // The ranks reach their states in their own time.
    let mut tables = std::iter::repeat_with(top).take(50);
    let table = tables.find(|it| shows_states(&it.stdout)).unwrap_or_else(top);
    table.check(shows_states(&table.stdout), "should have shown each rank's state");
    job.signal(libc::SIGQUIT);
    job.finish()
        .expect_status(128 + libc::SIGQUIT)
        .expect_stderr(STATES[0])
        .expect_no_hang_report();
}

#[test]
fn a_timeout_shows_every_rank() {
    let launcher = mpiexec(3).mca("mpi_deadlock", "off").args(["--timeout", "3"]);
    let report = ["timeout of 3 s\nRANK", "waiting", "MPI_Recv: receive from rank 2, tag 0"];
    hang(launcher, "ring").run().expect_status(110).expect_stderr(&report);
}

#[test]
fn ferry_top_names_a_process_that_is_no_job() {
    let own = std::process::id().to_string();
    tool("ferry_top").arg(&own).run().expect_status(1).expect_stderr(&[&own, "no mpiexec"]);
}

#[test]
fn a_crash_prints_its_backtrace_unless_the_program_handles_it() {
    let crash = format!("#0  {}", place("segv", "misbehave.c", "*nowhere = 1"));
    let segv = |launcher: Job| launcher.arg(build("misbehave", Face::Mpich)).arg("segv").run();
    segv(mpiexec(3)).expect_status(139).expect_stderr(&[
        "rank 1",
        &crash,
        "#1  main (misbehave.c:",
    ]);
    hang(mpiexec(1), "overflow").run().expect_status(139).expect_stderr(&["#9  recurse (hang.c:"]);
    let handled = hang(mpiexec(1), "handled").run().expect_status(42);
    for outcome in [handled, segv(mpiexec(3).mca("mpi_backtrace", "false"))] {
        outcome.check(!outcome.stderr.contains("#0"), "should have printed no backtrace");
    }
}
