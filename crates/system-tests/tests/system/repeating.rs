//! `--shake` brings out a fault that plain runs hide, and `--record` and `--replay` repeat it.

use std::fs;

use ferry_system_tests::{Cluster, Face, Job, Outcome, Program, mpiexec, project_file};

use crate::hangs::build;

const SEEDS: std::ops::RangeInclusive<u32> = 1..=10;

fn race(launcher: Job, face: Face, way: &str) -> Outcome {
    launcher.arg(build("race", face)).arg(way).run()
}

fn replay(launcher: Job, record: &str) -> Job {
    launcher.file("choices", record).args(["--replay", "choices"])
}

/// The first shaken run that fails, with its record.
fn shake_out(face: Face, way: &str) -> Outcome {
    let shaken = |seed: u32| {
        race(mpiexec(3).args(["--shake", &seed.to_string(), "--record", "choices"]), face, way)
    };
    SEEDS
        .map(shaken)
        .find(|it| !it.status.success())
        .unwrap_or_else(|| panic!("no seed shakes out {way}"))
}

#[test]
fn a_race_is_shaken_out_and_then_repeats() {
    for (face, way, repeats) in
        [(Face::Standard, "recv", 20), (Face::Mpich, "waitany", 3), (Face::OpenMpi, "iprobe", 3)]
    {
        let record = shake_out(face, way).expect_stdout(&["rank 2 came first"]).read("choices");
        for _ in 0..repeats {
            race(replay(mpiexec(3), &record), face, way)
                .expect_status(134)
                .expect_stdout(&["rank 2 came first"]);
        }
    }
}

#[test]
fn a_record_forces_a_posted_wildcard() {
    let record = "ferry-choices 1\r\n\r\n0\t0 SOURCE 2  # typed by hand\r\n";
    race(replay(mpiexec(3), record), Face::Standard, "irecv").expect_stdout(&["rank 2 came first"]);
}

#[test]
fn a_wildcard_that_was_cancelled_takes_no_message_in_the_replay() {
    let launcher = replay(mpiexec(2), "ferry-choices 1\n1 0 cancelled\n");
    launcher.arg(build("cancelled_wildcard", Face::Standard)).run().expect_success();
}

#[test]
fn reliance_on_buffering_or_on_a_loose_collective_is_shaken_out() {
    for (way, report) in
        [("buffered", "only because a send is buffered"), ("unsynchronised", "MPI_Bcast")]
    {
        race(mpiexec(3), Face::Standard, way).expect_success();
        let record = shake_out(Face::Standard, way)
            .expect_status(35)
            .expect_stderr(&[report])
            .read("choices");
        race(replay(mpiexec(3), &record), Face::Standard, way).expect_status(35);
    }
}

#[test]
fn every_kind_of_choice_is_replayed_also_across_hosts() {
    let cluster = Cluster::up(2);
    let on_hosts = || cluster.mpiexec("h1:1,h2:2");
    let unbuffered = mpiexec(3).mca("btl_sm_eager_limit", "0");
    for first in [mpiexec(3), unbuffered, mpiexec(3).args(["--shake", "5"]), on_hosts()] {
        let original =
            race(first.args(["--record", "choices"]), Face::Standard, "print").expect_success();
        for (launcher, face) in [(mpiexec(3), Face::Mpich), (on_hosts(), Face::OpenMpi)] {
            let again = race(replay(launcher, &original.read("choices")), face, "print");
            assert_eq!(again.expect_success().expect_no_stderr().stdout, original.stdout);
        }
    }
}

#[test]
fn a_record_that_does_not_fit_is_named_and_no_file_is_lost() {
    let run = |record: &str| race(replay(mpiexec(3), record), Face::Standard, "recv");
    run("ferry-choices 9\n")
        .expect_status(1)
        .expect_stderr(&["choices: line 1: it has version \"9\""]);
    run("ferry-choices 1\nranks 4\n")
        .expect_status(1)
        .expect_stderr(&["it is of 4 ranks, and this job has 3"]);
    run("ferry-choices 1\n0 0 done 1\n").expect_stderr(&[
        "rank 0 no longer follows the record",
        "MPI_Recv at first_sender (race.c:",
    ]);
    let forgotten =
        mpiexec(1).file("solver", "precious").args(["--record", "solver", "true"]).run();
    assert_eq!(
        forgotten.expect_status(1).expect_stderr(&["is no record"]).read("solver"),
        "precious"
    );
    let same = replay(mpiexec(1), "ferry-choices 1\n").args(["--record", "choices", "true"]).run();
    same.expect_status(1).expect_stderr(&["which is being replayed"]);
}

#[test]
fn correct_programs_pass_under_every_seed() {
    /// It sends a flood before its receiver has begun, and so needs its sends buffered.
    const LEANS_ON_HABITS: &str = "small_message_flood.c";
    let cases = fs::read_dir(project_file("crates/system-tests/tests/programs/cases")).unwrap();
    for case in
        cases.map(|case| case.unwrap().path()).filter(|case| !case.ends_with(LEANS_ON_HABITS))
    {
        let program = Program::new(case).flags(["-DSCALED_DOWN"]);
        let (ranks, binary) = (
            program.header("ranks").next().unwrap().parse().unwrap(),
            program.build(Face::Standard),
        );
        for seed in SEEDS {
            mpiexec(ranks)
                .args(["--shake", &seed.to_string()])
                .arg(&binary)
                .run()
                .expect_success()
                .expect_no_stderr();
        }
    }
}
