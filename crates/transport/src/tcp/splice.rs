//! Sending without a copy: the kernel is lent the pages of the user's buffer.
//!
//! The pages go through a pipe, by `vmsplice` and `splice`. The kernel reads them later, which is
//! safe because a bulk send completes only on the peer's receipt.

use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::{mem, ptr};

use rustix::io::{Errno, retry_on_intr};
use rustix::pipe::{self, IoSliceRaw, PipeFlags, SpliceFlags};

/// Holds a chunk, wherever in a page it starts.
const PIPE_SIZE: usize = 512 << 10;

/// One pipe, which is empty between calls and so serves all sockets.
pub struct Splicer {
    outlet: OwnedFd,
    inlet: OwnedFd,
    drain: File,
}

impl Splicer {
    pub fn new() -> io::Result<Self> {
        let (outlet, inlet) = pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        pipe::fcntl_setpipe_size(&inlet, PIPE_SIZE)?;
        Ok(Self { outlet, inlet, drain: File::options().write(true).open("/dev/null")? })
    }

    /// Sends as much of `bytes` as fits. `None` if the kernel will not borrow such memory.
    pub fn send(&self, socket: BorrowedFd, bytes: &[u8]) -> Option<Result<usize, Errno>> {
        let flags = SpliceFlags::NONBLOCK;
        // SAFETY: this end of the pipe only reads the memory.
        let lent =
            unsafe { pipe::vmsplice(&self.inlet, &[IoSliceRaw::from_slice(bytes)], flags) }.ok()?;
        let outcome = without_sigpipe(|| {
            let outcome = pipe::splice(&self.outlet, None, socket, None, lent, flags);
            (outcome, outcome != Ok(lent))
        });
        let mut left = lent - outcome.unwrap_or(0);
        while left > 0 {
            // Pages left behind would be sent to the next peer.
            let drain = || pipe::splice(&self.outlet, None, &self.drain, None, left, flags);
            left -= retry_on_intr(drain).expect("/dev/null takes everything");
        }
        Some(outcome)
    }
}

/// `splice` has no `MSG_NOSIGNAL`. `work` says whether it may have raised the signal.
fn without_sigpipe<T>(work: impl FnOnce() -> (T, bool)) -> T {
    // SAFETY: plain calls on values that live on this stack.
    unsafe {
        let (mut sigpipe, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigemptyset(&mut sigpipe);
        libc::sigaddset(&mut sigpipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &sigpipe, &mut before);
        let (outcome, may_have_raised) = work();
        if may_have_raised {
            libc::sigtimedwait(&sigpipe, ptr::null_mut(), &mem::zeroed());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        outcome
    }
}
