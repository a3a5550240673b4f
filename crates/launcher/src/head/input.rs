//! Reads `mpiexec`'s standard input for ranks that cannot read it themselves, at the pace of the fastest.

use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, read};
use rustix::stdio::stdin;

use crate::system::poll::{Poll, is_due};
use crate::wire::HostId;

const PIECE: usize = 256 << 10;
/// How often a job in the background looks whether it may read the terminal again.
const BACKGROUND_RETRY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Input {
    /// The host of the ranks that read, unless there are several.
    pub host: Option<HostId>,
    pieces: u64,
    wanted: bool,
    retry_at: Option<Instant>,
}

impl Input {
    pub fn want_more_than(&mut self, pieces: u64) {
        self.wanted |= pieces == self.pieces;
    }

    pub fn watch(&self, poll: &mut Poll) {
        if self.wanted && self.retry_at.is_none() {
            poll.read(stdin());
        }
        poll.until(self.retry_at);
    }

    /// The next piece. An empty one ends the input.
    pub fn serve(&mut self, poll: &Poll) -> Option<Vec<u8>> {
        if is_due(self.retry_at) {
            self.retry_at = None;
        }
        if !poll.is_ready(stdin()) {
            return None;
        }
        let mut bytes = Vec::with_capacity(PIECE);
        match read(stdin(), spare_capacity(&mut bytes)) {
            Err(Errno::AGAIN | Errno::INTR) => return None,
            Err(Errno::IO) => {
                self.retry_at = Some(Instant::now() + BACKGROUND_RETRY);
                return None;
            }
            Ok(_) | Err(_) => self.wanted = false,
        }
        self.pieces += 1;
        Some(bytes)
    }
}
