//! A launcher knows that a rank has gone when its connection closes, so a forked child must not
//! hold that open.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicI32, Ordering};

use crate::streams::placeholder;

const FREE: i32 = -1;

/// A process has at most the launcher that started it, and one that it started itself.
static CONNECTIONS: [AtomicI32; 2] = [const { AtomicI32::new(FREE) }; 2];

/// Closes `connection`, which must stay open here for good, in every child that is forked from now on.
pub fn keep_from_forked_children(connection: BorrowedFd) {
    let claim = |slot: &AtomicI32| {
        slot.compare_exchange(FREE, connection.as_raw_fd(), Ordering::SeqCst, Ordering::SeqCst)
    };
    if CONNECTIONS.iter().position(|slot| claim(slot).is_ok()) == Some(0) {
        // SAFETY: registers a function that makes only system calls.
        unsafe { libc::pthread_atfork(None, None, Some(let_go)) };
    }
}

/// The numbers stay taken, since the child has a copy of their owners.
extern "C" fn let_go() {
    for slot in &CONNECTIONS {
        let connection = slot.swap(FREE, Ordering::SeqCst);
        if connection != FREE
            && let Ok(nothing) = placeholder()
        {
            // SAFETY: both descriptors are Ferry's.
            unsafe { libc::dup3(nothing.as_raw_fd(), connection, libc::O_CLOEXEC) };
        }
    }
}
