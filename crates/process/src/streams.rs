//! A new descriptor gets the lowest free number. If that is a standard stream's, what the program
//! prints goes into Ferry's socket or shared memory.

use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::fs::{Mode, OFlags};

const STREAMS: [RawFd; 3] = [0, 1, 2];

static RESERVED: Mutex<Reserved> = Mutex::new(Reserved { holders: 0, streams: [false; 3] });

struct Reserved {
    holders: usize,
    streams: [bool; 3],
}

/// While one lives, no new descriptor gets the number of a standard stream that was closed when it
/// was made. Reading or writing such a stream still fails with `EBADF`.
#[must_use]
pub struct ClosedStreams(());

impl ClosedStreams {
    /// Call this before opening any descriptor.
    pub fn reserve() -> Self {
        let mut reserved = reserved();
        reserved.holders += 1;
        while STREAMS.into_iter().any(|stream| flags_of(stream).is_none())
            && let Ok(file) = placeholder()
        {
            let number = file.into_raw_fd();
            match reserved.streams.get_mut(number as usize) {
                Some(is_reserved) => *is_reserved = true,
                // SAFETY: it was opened just now. Another thread has filled the gap meanwhile.
                None => drop(unsafe { OwnedFd::from_raw_fd(number) }),
            }
        }
        Self(())
    }

    /// For a library that opens descriptors whenever it likes.
    pub fn reserve_for_good() {
        std::mem::forget(Self::reserve());
    }
}

impl Drop for ClosedStreams {
    fn drop(&mut self) {
        let mut reserved = reserved();
        reserved.holders -= 1;
        if reserved.holders > 0 {
            return;
        }
        for (stream, was_reserved) in STREAMS.into_iter().zip(std::mem::take(&mut reserved.streams))
        {
            // The program may have put a file of its own there, with `dup2`.
            if was_reserved && flags_of(stream).is_some_and(|flags| flags & libc::O_PATH != 0) {
                // SAFETY: the placeholder is ours.
                drop(unsafe { OwnedFd::from_raw_fd(stream) });
            }
        }
    }
}

/// A descriptor that takes up a number, and cannot be read, written or polled.
pub(crate) fn placeholder() -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(c"/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
}

fn flags_of(stream: RawFd) -> Option<i32> {
    // SAFETY: F_GETFL changes nothing, and fails on a closed descriptor.
    Some(unsafe { libc::fcntl(stream, libc::F_GETFL) }).filter(|&flags| flags >= 0)
}

fn reserved() -> MutexGuard<'static, Reserved> {
    RESERVED.lock().unwrap_or_else(PoisonError::into_inner)
}
