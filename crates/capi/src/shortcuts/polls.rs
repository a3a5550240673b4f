//! The short cuts for tests and probes that find nothing, as most do.
//!
//! # Safety
//! Each takes the arguments of the C function of its name.
#![allow(clippy::missing_safety_doc, reason = "one promise covers them all")]

use ferry_engine::{Engine, State};

use super::{handle, request_address, request_at, set_handle};
use crate::lifecycle;
use crate::prelude::*;

/// Clears the `int` at `answer`, if `is_unserved` holds and no progress can be made.
#[inline(always)]
unsafe fn answer_no(answer: Word, is_unserved: impl FnOnce(&Engine) -> Option<()>) -> Option<()> {
    lifecycle::unwatched().filter(|_| answer != 0)?.try_alone(
        #[inline(always)]
        |engine| engine.try_poll_in_vain(is_unserved),
    )?;
    // SAFETY: the C caller's pointer, which is not null, leads to an `int`.
    unsafe { *(answer as *mut i32) = 0 };
    Some(())
}

/// [`answer_no`] for requests of which one is still active and, unless `needs_all`, none complete.
#[inline(always)]
unsafe fn test_several(
    face: &Face,
    [count, requests, answer]: [Word; 3],
    needs_all: bool,
) -> Option<()> {
    (requests != 0).then_some(())?;
    // SAFETY: the array holds `count` handles of this face.
    unsafe {
        answer_no(
            answer,
            #[inline(always)]
            |engine| {
                let mut active = None;
                for index in 0..count {
                    let id = request_at(face, request_address(face, requests, index))?;
                    match engine.state_of(id) {
                        Some(State::Active) => active = Some(()),
                        Some(State::Complete) if !needs_all => return None,
                        None if !id.object().is_null() => return None,
                        _ => {}
                    }
                }
                active
            },
        )
    }
}

#[inline(always)]
pub unsafe fn test(face: &'static Face, [request, flag, _]: [Word; 3]) -> bool {
    // SAFETY: the caller's promise.
    unsafe { test_several(face, [1, request, flag], false) }.is_some()
}

#[inline(always)]
pub unsafe fn testall(face: &'static Face, [count, requests, flag, _]: [Word; 4]) -> bool {
    // SAFETY: the caller's promise.
    unsafe { test_several(face, [count, requests, flag], true) }.is_some()
}

#[inline(always)]
pub unsafe fn testany(face: &'static Face, [count, requests, index, flag, _]: [Word; 5]) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        (index != 0 && test_several(face, [count, requests, flag], false).is_some())
            .then(|| *(index as *mut i32) = MPI_UNDEFINED)
            .is_some()
    }
}

#[inline(always)]
pub unsafe fn testsome(face: &'static Face, [count, requests, done, _, _]: [Word; 5]) -> bool {
    // SAFETY: the caller's promise.
    unsafe { test_several(face, [count, requests, done], false) }.is_some()
}

#[inline(always)]
pub unsafe fn iprobe(face: &'static Face, [rank, tag, comm, flag, _]: [Word; 5]) -> bool {
    let rank = family::RANK.to_standard(face, rank as i32);
    let tag = family::TAG.to_standard(face, tag as i32);
    let (Some(rank), Some(tag), Some(comm)) = (rank, tag, handle(face, comm)) else { return false };
    // SAFETY: the caller's promise.
    unsafe {
        answer_no(
            flag,
            #[inline(always)]
            |engine| engine.plainly_lacks_message(rank, tag, comm).then_some(()),
        )
        .is_some()
    }
}

#[inline(always)]
pub unsafe fn improbe(face: &'static Face, words: [Word; 6]) -> bool {
    let [rank, tag, comm, flag, message, status] = words;
    // SAFETY: the caller's promise.
    unsafe {
        (message != 0 && iprobe(face, [rank, tag, comm, flag, status]))
            .then(|| set_handle(face, message, MessageId::from_bits(0)))
            .is_some()
    }
}
