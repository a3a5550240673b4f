//! The rank and size in `MPI_COMM_WORLD`, which programs ask for from any thread and from signal handlers.
//!
//! Each function answers and returns true, or does nothing and leaves the call to its body.

use crate::lifecycle;
use crate::prelude::*;

/// # Safety
/// The arguments are those of `MPI_Comm_rank`.
#[inline(always)]
pub unsafe fn comm_rank(face: &'static Face, words: [Word; 2]) -> bool {
    // SAFETY: the caller's promise.
    unsafe { answer_for_world(face, words, |(rank, _)| rank) }
}

/// # Safety
/// The arguments are those of `MPI_Comm_size`.
#[inline(always)]
pub unsafe fn comm_size(face: &'static Face, words: [Word; 2]) -> bool {
    // SAFETY: the caller's promise.
    unsafe { answer_for_world(face, words, |(_, size)| size) }
}

#[inline(always)]
unsafe fn answer_for_world(
    face: &Face,
    [comm, answer]: [Word; 2],
    pick: impl FnOnce((u32, u32)) -> u32,
) -> bool {
    let is_world = comm == CommId::WORLD.object().encode(face);
    let Some(place) = lifecycle::place().filter(|_| is_world && answer != 0) else { return false };
    // SAFETY: the C caller's pointer, which is not null, leads to an `int`.
    unsafe { *(answer as *mut i32) = pick(place) as i32 };
    true
}
