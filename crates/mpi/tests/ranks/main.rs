//! The interface on several ranks, in one binary so that it is linked once.

#![forbid(unsafe_code)]

mod collectives;
mod messages;
mod requests;
mod storage;
mod survival;

use ferry_mpi::{Comm, Data, Op, Result};

/// Padded, and reordered by the compiler.
#[derive(Clone, Copy, Data, Debug, PartialEq)]
struct Cell {
    kind: u8,
    mass: f64,
    corner: [i16; 3],
}

fn cell(seed: usize) -> Cell {
    Cell { kind: seed as u8, mass: seed as f64 + 0.5, corner: [1, 2, -(seed as i16)] }
}

#[ferry_mpi::test(ranks = 4)]
fn a_test_runs_on_the_ranks_it_names(world: &Comm) -> Result<()> {
    assert_eq!(world.all_reduce_value(1 << world.rank(), Op::OR)?, 0b1111);
    Ok(())
}

#[ferry_mpi::test]
#[should_panic(expected = "only on one rank")]
fn a_panic_on_one_rank_fails_the_test(world: &Comm) -> Result<()> {
    assert!(world.rank() == 0, "only on one rank");
    world.barrier()
}

#[ferry_mpi::test]
#[should_panic(expected = "rank 1: MPI_Send: destination rank 2 is not in MPI_COMM_WORLD")]
fn an_error_on_one_rank_ends_the_job(world: &Comm) -> Result<()> {
    if world.rank() == 1 {
        world.send(&0, 2)?;
    }
    world.barrier()
}

#[ferry_mpi::test(ranks = 1)]
#[should_panic(expected = "a panic interrupted communication")]
fn a_panic_cannot_be_caught_with_a_buffer_in_flight(world: &Comm) {
    _ = std::panic::catch_unwind(|| {
        let mut data = vec![0; 4];
        world.scope::<()>(|s| s.recv(&mut data, 0).map(|_| panic!("in flight")))
    });
}
