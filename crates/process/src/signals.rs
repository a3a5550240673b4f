//! The program's signals are not ours to take.

use std::{mem, ptr};

/// An instruction causes these. Blocking them would not put them off, but bypass the program's handler.
const FAULTS: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

/// Runs `work` with signals put off. A thread that it starts never takes one.
pub fn with_signals_blocked<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: plain calls on signal sets that live on this stack.
    unsafe {
        let (mut blocked, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut blocked);
        FAULTS.into_iter().for_each(|fault| _ = libc::sigdelset(&mut blocked, fault));
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}
