//! The short cuts for windows that this process has mapped.
//!
//! # Safety
//! Each takes the arguments of the C function of its name.
#![allow(clippy::missing_safety_doc, reason = "one promise covers them all")]

use ferry_datatype::Operator;
use ferry_engine::window::Remote;
use ferry_engine::{Engine, Plain};

use super::handle;
use crate::lifecycle;
use crate::prelude::*;

/// Runs `call` on the arguments of a put. Those of most calls name one datatype on both sides.
#[inline(always)]
unsafe fn attempt(
    face: &Face,
    [address, count, datatype, rank, displacement, far_count, far_type, window]: [Word; 8],
    call: impl FnOnce(&mut Engine, Plain, Remote) -> Option<()>,
) -> Option<()> {
    if (count, datatype) != (far_count, far_type) || address == MPI_IN_PLACE.on(face) {
        return None;
    }
    let (datatype, window, count) =
        (handle(face, datatype)?, handle(face, window)?, count as usize);
    lifecycle::unwatched()?.try_alone(
        #[inline(always)]
        |engine| {
            // SAFETY: the C caller lends this memory until the operation completes.
            let data = unsafe { engine.plain(address as *const u8, count, datatype) }?;
            call(engine, data, Remote { window, rank: rank as i32, displacement, count, datatype })
        },
    )
}

#[inline(always)]
pub unsafe fn put(face: &'static Face, words: [Word; 8]) -> bool {
    // SAFETY: the caller's promise.
    unsafe { attempt(face, words, Engine::try_put) }.is_some()
}

#[inline(always)]
pub unsafe fn get(face: &'static Face, words: [Word; 8]) -> bool {
    // SAFETY: the caller's promise.
    unsafe { attempt(face, words, Engine::try_get) }.is_some()
}

#[inline(always)]
pub unsafe fn accumulate(
    face: &'static Face,
    [a, b, c, d, e, f, g, op, window]: [Word; 9],
) -> bool {
    let Some(op) = handle(face, op) else { return false };
    // SAFETY: the caller's promise.
    unsafe {
        attempt(
            face,
            [a, b, c, d, e, f, g, window],
            #[inline(always)]
            |engine, operand, at| engine.try_accumulate(operand, None, at, op),
        )
        .is_some()
    }
}

#[inline(always)]
pub unsafe fn fetch_and_op(
    face: &'static Face,
    [operand, result, datatype, rank, displacement, op, window]: [Word; 7],
) -> bool {
    let Some(op) = handle(face, op).filter(|_| result != 0 && result != MPI_IN_PLACE.on(face))
    else {
        return false;
    };
    let operand = if op == OpId::predefined(Operator::NoOp) { result } else { operand };
    // SAFETY: the caller's promise, by which the result is one item, like the operand.
    unsafe {
        attempt(
            face,
            [operand, 1, datatype, rank, displacement, 1, datatype, window],
            #[inline(always)]
            |engine, operand, at| {
                engine.try_accumulate(operand, Some(operand.at(result as *mut u8)), at, op)
            },
        )
        .is_some()
    }
}

#[inline(always)]
pub unsafe fn win_flush(face: &'static Face, words: [Word; 2]) -> bool {
    flush(face, words, true).is_some()
}

#[inline(always)]
pub unsafe fn win_flush_local(face: &'static Face, words: [Word; 2]) -> bool {
    flush(face, words, false).is_some()
}

#[inline(always)]
fn flush(face: &Face, [rank, window]: [Word; 2], is_remote: bool) -> Option<()> {
    let window = handle(face, window)?;
    lifecycle::unwatched()?.try_alone(
        #[inline(always)]
        |engine| engine.try_flush(window, rank as i32, is_remote),
    )
}
