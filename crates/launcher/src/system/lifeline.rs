//! Has the kernel kill processes when the daemon goes, even by SIGKILL.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use rustix::process::Pid;

const F_SETSIG: i32 = 10;

/// Two joined sockets that each announce events with SIGKILL. The only event there ever is, is that
/// one of them closes. Unlike a parent-death signal this reaches grandchildren, and unlike `kill`
/// it cannot hit a stranger who was given a dead process's number.
pub struct Lifeline {
    ends: [OwnedFd; 2],
    /// A process, or a group as a negative number.
    owner: i32,
}

impl Lifeline {
    pub fn to_group(leader: Pid) -> io::Result<Self> {
        Self::to_owner(-leader.as_raw_pid())
    }

    pub fn to_process(process: Pid) -> io::Result<Self> {
        Self::to_owner(process.as_raw_pid())
    }

    /// Whether a process may be left for it to kill.
    pub fn holds_any(&self) -> bool {
        // SAFETY: signal 0 only asks.
        unsafe { libc::kill(self.owner, 0) == 0 }
    }

    /// Closes it and kills nobody.
    pub fn release(self) {
        self.ends.iter().for_each(|end| _ = fcntl_setfl(end, OFlags::empty()));
    }

    fn to_owner(owner: i32) -> io::Result<Self> {
        let ends: [OwnedFd; 2] =
            socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?.into();
        for end in &ends {
            for (command, argument) in
                [(libc::F_SETOWN, owner), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)]
            {
                // SAFETY: these commands take a number, and the descriptor is open.
                if unsafe { libc::fcntl(end.as_raw_fd(), command, argument) } < 0 {
                    return Err(io::Error::last_os_error());
                }
            }
        }
        Ok(Self { ends, owner })
    }
}
