//! The cases of `tests/programs/cases/` make no invalid access and lose no memory.

use ferry_system_tests::{Face, Program, mpiexec};

const VALGRIND: &str = "valgrind --quiet --error-exitcode=9 --leak-check=full \
    --show-leak-kinds=definite --errors-for-leak-kinds=definite";

/// The light ones: the rest move gigabytes, and take minutes under Valgrind.
const CASES: [&str; 8] = [
    "accumulate_origin_offset",
    "file_seek_end",
    "ialltoallw_in_place",
    "mrecv_freed_send",
    "resized_extent_inherited",
    "shared_query_proc_null",
    "unsigned_min_max",
    "vector_stride_zero",
];

#[test]
fn finds_nothing_in_the_cases() {
    for name in CASES {
        let program = Program::new(format!("cases/{name}.c"));
        let ranks = program.header("ranks").next().unwrap().parse().unwrap();
        let job = mpiexec(ranks).args(VALGRIND.split_whitespace()).seconds(240);
        job.arg(program.build(Face::Standard)).run().expect_success().expect_no_stderr();
    }
}
