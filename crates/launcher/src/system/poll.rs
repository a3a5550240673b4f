//! One wait for the few descriptors and the deadlines of all parts of a node.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Instant;

#[derive(Default)]
pub struct Poll {
    entries: Vec<libc::pollfd>,
    deadline: Option<Instant>,
}

impl Poll {
    pub fn clear(&mut self) {
        self.entries.clear();
        self.deadline = None;
    }

    pub fn read(&mut self, file: BorrowedFd) {
        self.entries.push(libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 });
    }

    pub fn write(&mut self, file: BorrowedFd) {
        self.entries.push(libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLOUT, revents: 0 });
    }

    /// Ends the wait no later than `deadline`.
    pub fn until(&mut self, deadline: Option<Instant>) {
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }

    pub fn wait(&mut self) -> io::Result<()> {
        let milliseconds = self.deadline.map_or(-1, |deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            left.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX)
        });
        // SAFETY: the pointer and length are those of `entries`.
        if unsafe { libc::poll(self.entries.as_mut_ptr(), self.entries.len() as _, milliseconds) }
            >= 0
        {
            self.entries.retain(|entry| entry.revents != 0);
            self.entries.sort_unstable_by_key(|entry| entry.fd);
            return Ok(());
        }
        let error = io::Error::last_os_error();
        self.entries.clear();
        if error.kind() == io::ErrorKind::Interrupted { Ok(()) } else { Err(error) }
    }

    /// Of use only after [`Self::wait`], which keeps just the descriptors that are.
    pub fn is_ready(&self, file: BorrowedFd) -> bool {
        self.entries.binary_search_by_key(&file.as_raw_fd(), |entry| entry.fd).is_ok()
    }
}

/// Whether `deadline` is set and has passed.
pub fn is_due(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}
