//! The ranks' output.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, ioctl_fionbio, read};
use rustix::pipe::{PipeFlags, pipe_with};

use super::Daemon;
use crate::wire::{RankId, Report, Stream};

const READ_SIZE: usize = 64 << 10;
/// Enough reads to empty the largest pipe, yet an end to a writer that never stops.
const DRAIN_READS: usize = 17;

/// The daemon's end of a rank's output.
pub struct Pipe {
    file: OwnedFd,
    from: RankId,
    stream: Stream,
}

impl Daemon {
    /// Gives the new pipe's key, and the end that the rank writes to.
    pub(super) fn open_pipe(&mut self, from: RankId, stream: Stream) -> io::Result<(u64, OwnedFd)> {
        let (file, theirs) = pipe_with(PipeFlags::CLOEXEC)?;
        ioctl_fionbio(&file, true)?;
        Ok((self.pipes.insert(Pipe { file, from, stream })?, theirs))
    }

    /// Reports all that a rank has written so far.
    pub(super) fn drain_output(&mut self, who: RankId) {
        for key in self.ranks.get(&who).map(|rank| rank.pipes.clone()).unwrap_or_default() {
            (0..DRAIN_READS).all(|_| self.read_output(key));
        }
    }

    /// Reads once, and says whether there may be more.
    pub(super) fn read_output(&mut self, key: u64) -> bool {
        let Some(&Pipe { ref file, from, stream }) = self.pipes.items.get(&key) else {
            return false;
        };
        let mut bytes = Vec::with_capacity(READ_SIZE);
        if let Err(Errno::AGAIN | Errno::INTR) = read(file, spare_capacity(&mut bytes)) {
            return false;
        }
        let is_open = !bytes.is_empty();
        bytes.shrink_to_fit();
        self.reports.push(Report::Output { from, stream, bytes });
        if !is_open {
            self.pipes.items.remove(&key);
            self.ranks.entry(from).and_modify(|rank| rank.pipes.retain(|&open| open != key));
            self.forget_if_done(from);
        }
        is_open
    }
}

impl AsFd for Pipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
