//! Programs run under Valgrind, make no invalid access and lose no memory.

use std::fs;

use ferry_system_tests::{Face, Program, mpiexec, project_file};

const VALGRIND: &str = "valgrind --quiet --error-exitcode=9 --leak-check=full \
    --show-leak-kinds=definite --errors-for-leak-kinds=definite";

#[test]
fn finds_nothing_in_the_cases() {
    for case in fs::read_dir(project_file("crates/system-tests/tests/programs/cases")).unwrap() {
        let program = Program::new(case.unwrap().path()).flags(["-DSCALED_DOWN"]);
        expect_clean(program.header("ranks").next().unwrap().parse().unwrap(), &program);
    }
}

#[test]
fn a_first_program_is_clean_with_valgrinds_own_defaults() {
    for face in Face::ALL {
        let job =
            mpiexec(2).args(["valgrind", "--quiet", "--leak-check=full", "--error-exitcode=9"]);
        job.arg(Program::new("fixtures/ring.c").build(face))
            .run()
            .expect_success()
            .expect_no_stderr();
    }
}

#[test]
fn the_clock_can_be_read() {
    expect_clean(1, &Program::new("environment/life.c"));
}

#[test]
fn describing_a_wait_raises_no_alarm() {
    let program = Program::new("fixtures/misbehave.c").flags(["-g"]).build(Face::Standard);
    let job = mpiexec(3).args(["valgrind", "--quiet"]).arg(program).arg("wrong-tag").seconds(240);
    let outcome = job.run().expect_status(35).expect_stderr(&["(misbehave.c:"]);
    outcome.check(!outcome.stderr.contains("=="), "should have had no word from Valgrind");
}

fn expect_clean(ranks: usize, program: &Program) {
    let job = mpiexec(ranks).args(VALGRIND.split_whitespace()).seconds(240);
    job.arg(program.build(Face::Standard)).run().expect_success().expect_no_stderr();
}
