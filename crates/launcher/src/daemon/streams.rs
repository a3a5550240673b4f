//! The ranks' standard streams.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, ioctl_fionbio, read, write};
use rustix::pipe::{PipeFlags, pipe_with};

use super::Daemon;
use crate::system::poll::Poll;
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

/// The daemon's end of a rank's input.
pub struct Feed {
    file: OwnedFd,
    unwritten: Vec<u8>,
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

    /// Gives the end that the reading rank gets, and asks the head for input.
    pub(super) fn open_feed(&mut self) -> io::Result<OwnedFd> {
        let (theirs, file) = pipe_with(PipeFlags::CLOEXEC)?;
        ioctl_fionbio(&file, true)?;
        self.feed = Some(Feed { file, unwritten: Vec::new() });
        self.reports.push(Report::InputTaken);
        Ok(theirs)
    }

    /// Passes on the head's input; no bytes mean that it has ended.
    pub fn feed(&mut self, bytes: Vec<u8>) {
        match &mut self.feed {
            Some(feed) if !bytes.is_empty() => feed.unwritten = bytes,
            _ => self.feed = None,
        }
    }

    pub(super) fn watch_feed(&self, poll: &mut Poll) {
        if let Some(feed) = self.feed.as_ref().filter(|feed| !feed.unwritten.is_empty()) {
            poll.write(feed.file.as_fd());
        }
    }

    pub(super) fn serve_feed(&mut self) {
        let Some(feed) = self.feed.as_mut().filter(|feed| !feed.unwritten.is_empty()) else {
            return;
        };
        match write(&feed.file, &feed.unwritten) {
            Ok(written) => {
                feed.unwritten.drain(..written);
                if feed.unwritten.is_empty() {
                    self.reports.push(Report::InputTaken);
                }
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => self.feed = None,
        }
    }
}

impl AsFd for Pipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
