//! MPI-IO on a file system that it does not know. NFS itself is tested in `fabrics/nfs.rs`.

use ferry_system_tests::{Face, Program, mpiexec};

/// A disk takes direct I/O only in whole blocks, so this also finds out midway that it must do without.
#[test]
fn an_unknown_file_system_is_written_safely() {
    let program = Program::new("io/every_way.c").flags(["-DSCALED_DOWN"]).build(Face::Standard);
    for lacking in ["kind", "kind direct", "locks"] {
        mpiexec(2).arg(&program).env("WITHOUT", lacking).seconds(120).run().expect_success();
    }
}

#[test]
fn striping_hints_take_effect_on_a_stand_in_for_lustre() {
    let program = Program::new("fixtures/lustre_stand_in.c").flags(["-rdynamic"]);
    mpiexec(3).arg(program.build(Face::Standard)).run().expect_success();
}
