//! Under `srun` and the other libraries' launchers, the reports are those of `mpiexec`.

use ferry_system_tests::{Face, Job, Program, fixture, place, prefix, python, slurm};

use crate::hangs::{build, expect_stall, hang};
use crate::python::line;

fn hydra(ranks: &str) -> Job {
    Job::new("mpiexec.mpich").args(["-iface", "lo", "-n", ranks])
}

#[test]
fn under_srun_hangs_crashes_and_mistakes_get_their_lines() {
    let script = r#"
        run() { echo "$1:" >&2; mode=$1; shift; srun --mpi=$mode -w n1,n2 -N2 -n3 "$@" && echo $mode passed; }
        run pmi2 "$1" wrong-tag || :
        run pmix "$1" recv-cycle || :
        run pmix -K "$1" segv || :
        FERRY_MCA_mpi_check=1 run pmi2 "$2" types
        export MPI4PY_MPIABI=mpich LD_LIBRARY_PATH=$5
        run pmi2 "$3" -B "$4" exception || :"#;
    let job = slurm(2, script).arg(build("misbehave", Face::Standard));
    let job = job.arg(Program::new("fixtures/mistakes.c").build(Face::Standard)).arg(python());
    let outcome =
        job.arg(fixture("mishaps.py")).arg(prefix().join("lib/ferry/mpich")).run().expect_success();
    outcome.check(
        outcome.stdout.matches(" passed").count() == 1,
        "should have failed but for the check",
    );
    outcome.expect_stderr(&[
        "Ferry MPI: deadlock: all 3 ranks wait, and no message is on its way\n  cycle: 0 -> 1 -> 0",
        "but asks for tag 2",
        &format!(
            "rank 2  MPI_Recv: receive from rank 0, tag 0, on MPI_COMM_WORLD, at {}",
            place("receive_from", "misbehave.c", "MPI_Recv(&value")
        ),
        &format!(
            "got signal 11 (Segmentation fault) in:\n  #0  {}",
            place("segv", "misbehave.c", "*nowhere = 1")
        ),
        &format!("type mismatch in MPI_Recv at {}", place("types", "mistakes.c", "[recv]")),
        "--check found 5 errors",
        "an uncaught ValueError has ended the Python script on rank 1",
        &line("exception", "abandoned"),
    ]);
}

#[test]
fn under_srun_there_are_ferry_top_stalls_profiles_and_records() {
    let script = r#"
        run() { srun --mpi=pmix -w n1,n2 -N2 "$@"; }
        top() { srun --overlap --jobid "$(squeue -ho %i)" -w n1 -N1 -n1 "$(dirname "$MPIEXEC")/ferry_top" "$@"; }
        FERRY_MCA_mpi_record=none FERRY_MCA_mpi_profile=p.html FERRY_MCA_mpi_trace=t.json run -n3 "$2"
        FERRY_MCA_mpi_record=choices run -n3 "$3" recv
        while [ -n "$(squeue -h)" ]; do sleep 0.2; done
        FERRY_MCA_mpi_deadlock_patience=1 run -n3 "$1" polls 2>report &
        until grep -qs 'left running' report; do sleep 0.2; done
        top --once; top --stacks
        touch go; wait $!; cat report >&2"#;
    let programs = [
        build("hang", Face::Standard),
        build("latecomer", Face::Standard),
        build("race", Face::Standard),
    ];
    let outcome = slurm(2, script).args(programs).run().expect_success();
    let page = outcome.read("p.html");
    assert!(
        page.contains("ranks on 2 hosts")
            && page.contains("main (latecomer.c:")
            && !page.contains("gave no"),
        "{page}"
    );
    assert!(
        outcome.read("t.json").contains("rank 2 on n2")
            && outcome.read("choices").contains("0 0 source ")
    );
    outcome.expect_stderr(&["Ferry MPI: warning: likely stall", "rank 2  MPI_Recv"]).expect_stdout(
        &[
            "2     n2    waiting",
            &format!(
                "MPI_Iprobe: receive from rank 1, tag 9, on MPI_COMM_WORLD, at {}",
                place("poll_until", "hang.c", "[probe]")
            ),
            "ranks 0-2\n| main (hang.c:",
        ],
    );
}

#[test]
fn the_other_libraries_launchers_are_watched_too() {
    let open_mpi =
        Job::new("mpiexec.openmpi").args(["--allow-run-as-root", "--oversubscribe", "-n", "3"]);
    for launcher in [hydra("3"), open_mpi] {
        hang(launcher, "ring")
            .run()
            .expect_status(35)
            .expect_stderr(&["cycle: 0 -> 1 -> 2 -> 0", "at receive (hang.c:"]);
    }
    hang(hydra("1"), "bad-rank").run().expect_failure().expect_stderr(&["at copy_of (hang.c:"]);
    expect_stall(hang(hydra("3").env("FERRY_MCA_mpi_deadlock_patience", "1"), "polls").start());
}

#[test]
fn with_no_watcher_the_ranks_speak_for_themselves() {
    let alone = || hydra("3").env("FERRY_MCA_mpi_watcher", "false");
    let crashed = alone().arg(build("misbehave", Face::Standard)).arg("segv").run();
    crashed.expect_failure().expect_stderr(&["rank 1 got signal 11 in:", "misbehave+0x"]);
    let checked = alone()
        .env("FERRY_MCA_mpi_check", "1")
        .arg(Program::new("fixtures/mistakes.c").build(Face::Standard));
    checked
        .arg("types")
        .run()
        .expect_success()
        .expect_stderr(&["type mismatch in MPI_Recv at mistakes+0x"]);
}
