//! Signals as events of the loop.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem, ptr};

use libc::{
    SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2,
};

/// The signals that `mpiexec` passes on or acts on.
pub const RELAYED: [i32; 8] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGTSTP];

pub struct Signals(OwnedFd);

impl Signals {
    /// Blocks the signals of interest, which then arrive only through [`Self::pending`].
    pub fn take_over() -> io::Result<Self> {
        let watched = RELAYED.into_iter().chain([SIGCHLD, SIGCONT]);
        // With these two blocked, the write or read that would raise them gives an error instead.
        let blocked = set_of(watched.clone().chain([libc::SIGPIPE, libc::SIGTTIN]));
        // SAFETY: the sets are initialised, and the new descriptor has no other owner.
        unsafe {
            // If it were inherited as ignored, exit statuses would be lost.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &blocked, ptr::null_mut());
            match libc::signalfd(-1, &set_of(watched), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                file => Ok(Self(OwnedFd::from_raw_fd(file))),
            }
        }
    }

    /// The signals that have arrived, but for a hang-up that `nohup` asked to ignore.
    pub fn pending(&self) -> Vec<i32> {
        const RECORD: usize = size_of::<libc::signalfd_siginfo>();
        let mut records = [0; 16 * RECORD];
        let length = rustix::io::read(&self.0, &mut records).unwrap_or(0);
        let numbers = records[..length].chunks(RECORD).filter_map(|record| record.first_chunk());
        numbers
            .map(|number| i32::from_ne_bytes(*number))
            .filter(|&signal| signal != SIGHUP || !is_ignored(signal))
            .collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Sends `signal` to every process of the group that `leader` founded.
pub fn send_to_group(leader: rustix::process::Pid, signal: i32) {
    // SAFETY: kill takes no pointer.
    unsafe { libc::kill(-leader.as_raw_pid(), signal) };
}

/// Such as "signal 11 (Segmentation fault)".
pub fn describe(signal: i32) -> String {
    // SAFETY: strsignal gives a C string for any number, valid until the next call in this one thread.
    let name = unsafe { CStr::from_ptr(libc::strsignal(signal)) };
    format!("signal {signal} ({})", name.to_string_lossy())
}

pub(super) fn set_of(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: all zeros is the empty set, and sigaddset writes only within it.
    unsafe {
        let mut set = mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid sigaction, and with no new action this only reads the old.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
