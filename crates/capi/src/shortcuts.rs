//! The first thing that the commonest calls try, straight from their C arguments.
//!
//! Each does the whole call and returns true, or does nothing and leaves it to the body. They
//! store as little as they can, since every store queues behind those to shared memory.

mod one_sided;
mod polls;

pub use one_sided::{accumulate, fetch_and_op, get, put, win_flush, win_flush_local};
pub use polls::{improbe, iprobe, test, testall, testany, testsome};

use ferry_engine::{Engine, Plain};

use crate::handles::Handle;
use crate::lifecycle;
use crate::prelude::*;

#[inline(always)]
fn handle<T: Handle>(face: &Face, word: Word) -> Option<T> {
    Object::decode(face, T::KIND, word).map(|object| T::from_bits(object.bits))
}

#[inline(always)]
fn is_narrow(face: &Face) -> bool {
    matches!(face.handles, crate::HandleStyle::Int)
}

/// Runs `call` on the arguments that sends and receives share. Ranks and tags that are not negative mean
/// the same on every face.
#[inline(always)]
unsafe fn attempt<R>(
    face: &Face,
    [address, count, datatype, rank, tag, comm]: [Word; 6],
    call: impl FnOnce(&mut Engine, Plain, i32, i32, CommId) -> Option<R>,
) -> Option<R> {
    let (datatype, comm) = (handle(face, datatype)?, handle(face, comm)?);
    if (rank | tag) < 0 || address == MPI_IN_PLACE.on(face) {
        return None;
    }
    lifecycle::unwatched()?.try_alone(
        #[inline(always)]
        |engine| {
            // SAFETY: the C caller lends this memory until the operation completes.
            let data = unsafe { engine.plain(address as *const u8, count as usize, datatype) }?;
            call(engine, data, rank as i32, tag as i32, comm)
        },
    )
}

#[inline(always)]
fn request_address(face: &Face, requests: Word, index: Word) -> Word {
    requests + index * if is_narrow(face) { 4 } else { 8 }
}

#[inline(always)]
unsafe fn request_at(face: &Face, address: Word) -> Option<RequestId> {
    // SAFETY: the C caller's pointer, which is not null, leads to a handle of its face.
    let word = unsafe {
        if is_narrow(face) { *(address as *const i32) as Word } else { *(address as *const Word) }
    };
    handle(face, word)
}

#[inline(always)]
unsafe fn set_handle(face: &Face, address: Word, id: impl Handle) {
    let word = id.object().encode(face);
    // SAFETY: the C caller's pointer, which is not null, leads to a handle of its face.
    unsafe {
        if is_narrow(face) {
            *(address as *mut i32) = word as i32
        } else {
            *(address as *mut Word) = word
        }
    }
}

/// # Safety
/// The arguments are those of `MPI_Send`.
#[inline(always)]
pub unsafe fn tiny_send(face: &'static Face, words: [Word; 6]) -> bool {
    // SAFETY: the caller's promise.
    lifecycle::may_be_tiny(words[1] as usize)
        && unsafe {
            attempt(
                face,
                words,
                #[inline(always)]
                |engine, data, rank, tag, comm| engine.try_send_tiny(data, rank, tag, comm),
            )
            .is_some()
        }
}

/// # Safety
/// The arguments are those of `MPI_Isend`.
#[inline(always)]
pub unsafe fn tiny_isend(face: &'static Face, [words @ .., request]: [Word; 7]) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        (request != 0 && tiny_send(face, words))
            .then(|| set_handle(face, request, RequestId::SENT))
            .is_some()
    }
}

/// # Safety
/// The arguments are those of `MPI_Send`.
#[inline(always)]
pub unsafe fn send(face: &'static Face, words: [Word; 6]) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        if lifecycle::has_network() {
            return send_with_network(face, words);
        }
        attempt(
            face,
            words,
            #[inline(always)]
            |engine, data, rank, tag, comm| engine.try_send(data, rank, tag, comm).then_some(()),
        )
        .is_some()
    }
}

#[inline(never)]
unsafe fn send_with_network(face: &'static Face, words: [Word; 6]) -> bool {
    // SAFETY: the caller's promise.
    let holds_frames = unsafe {
        attempt(
            face,
            words,
            #[inline(always)]
            |engine, data, rank, tag, comm| engine.try_send_with_network(data, rank, tag, comm),
        )
    };
    if holds_frames == Some(true) {
        // Leaving in the ordinary way starts the background thread.
        drop(lifecycle::unwatched().map(|process| process.enter()));
    }
    holds_frames.is_some()
}

/// # Safety
/// The arguments are those of `MPI_Isend`.
#[inline(always)]
pub unsafe fn isend(face: &'static Face, [words @ .., request]: [Word; 7]) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        (request != 0 && send(face, words))
            .then(|| set_handle(face, request, RequestId::SENT))
            .is_some()
    }
}

/// # Safety
/// The arguments are those of `MPI_Recv`.
#[inline(always)]
pub unsafe fn recv(face: &'static Face, [words @ .., status]: [Word; 7]) -> bool {
    // SAFETY: the caller's promise.
    let received = unsafe {
        if lifecycle::has_mtl() {
            return recv_with_mtl(face, words, status);
        }
        attempt(
            face,
            words,
            #[inline(always)]
            |engine, into, rank, tag, comm| engine.try_recv(into, rank, tag, comm),
        )
    };
    let Some(received) = received else { return false };
    CStatus::from_word(face, "status", status).set(received);
    true
}

#[inline(never)]
unsafe fn recv_with_mtl(face: &'static Face, words: [Word; 6], status: Word) -> bool {
    // SAFETY: the caller's promise.
    let received = unsafe {
        attempt(
            face,
            words,
            #[inline(always)]
            |engine, into, rank, tag, comm| {
                engine
                    .try_recv_by_mtl(into, rank, tag, comm)
                    .or_else(|| engine.try_recv(into, rank, tag, comm))
            },
        )
    };
    received.map(|received| CStatus::from_word(face, "status", status).set(received)).is_some()
}

/// # Safety
/// The arguments are those of `MPI_Irecv`.
#[inline(always)]
pub unsafe fn irecv(face: &'static Face, [words @ .., request]: [Word; 7]) -> bool {
    if request == 0 {
        return false;
    }
    // SAFETY: the caller's promise.
    unsafe {
        let Some(id) = attempt(
            face,
            words,
            #[inline(always)]
            |engine, into, rank, tag, comm| engine.try_irecv(into, rank, tag, comm),
        ) else {
            return false;
        };
        set_handle(face, request, id);
    }
    true
}

/// Waits a moment for the request whose handle is at `address`, and clears that if it succeeded.
#[inline(always)]
unsafe fn finish(face: &Face, engine: &mut Engine, address: Word) -> Option<Status> {
    // SAFETY: the C caller's pointer, which is not null, leads to a handle of its face.
    unsafe {
        let status = engine.try_wait(request_at(face, address)?)?;
        set_handle(face, address, RequestId::from_bits(0));
        Some(status)
    }
}

/// # Safety
/// The arguments are those of `MPI_Wait`.
#[inline(always)]
pub unsafe fn wait(face: &'static Face, [request, status]: [Word; 2]) -> bool {
    let Some(process) = lifecycle::unwatched().filter(|_| request != 0) else { return false };
    let done = process.try_alone(
        #[inline(always)]
        // SAFETY: the caller's promise.
        |engine| unsafe { finish(face, engine, request) },
    );
    let Some(done) = done else { return false };
    CStatus::from_word(face, "status", status).set(done);
    true
}

/// It may fail after clearing some of the handles, which the body then passes over. That would
/// lose their statuses, so it is only for calls that ignore them.
///
/// # Safety
/// The arguments are those of `MPI_Waitall`.
#[inline(always)]
pub unsafe fn waitall(face: &'static Face, [count, requests, statuses]: [Word; 3]) -> bool {
    let applies = count >= 0 && requests != 0 && statuses == MPI_STATUS_IGNORE.on(face);
    let Some(process) = lifecycle::unwatched().filter(|_| applies) else { return false };
    let done = process.try_alone(
        #[inline(always)]
        |engine| {
            engine.end_bursts();
            for index in 0..count {
                // SAFETY: the array holds `count` handles of this face.
                unsafe { finish(face, engine, request_address(face, requests, index)) }?;
            }
            Some(())
        },
    );
    done.is_some()
}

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

/// Stays out of the engine, because programs ask from any thread at any thread level.
#[inline(always)]
unsafe fn answer_for_world(
    face: &Face,
    [comm, answer]: [Word; 2],
    pick: impl FnOnce((u32, u32)) -> u32,
) -> bool {
    let is_world = handle(face, comm) == Some(CommId::WORLD);
    let Some(place) = lifecycle::place().filter(|_| is_world && answer != 0) else { return false };
    // SAFETY: the C caller's pointer, which is not null, leads to an `int`.
    unsafe { *(answer as *mut i32) = pick(place) as i32 };
    true
}
