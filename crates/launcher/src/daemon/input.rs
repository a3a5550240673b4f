//! Passes the head's standard input on to the ranks that read it.
//!
//! More is asked for when any rank has had all, since a slower one may be waiting for that one in MPI.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use rustix::io::{Errno, ioctl_fionbio, write};
use rustix::pipe::{PipeFlags, pipe_with};

use crate::system::poll::Poll;
use crate::wire::Report;

#[derive(Default)]
pub struct Input {
    feeds: Vec<Feed>,
    pieces: u64,
    has_asked: bool,
    has_ended: bool,
}

/// The daemon's end of one rank's input.
struct Feed {
    file: OwnedFd,
    unwritten: VecDeque<Rc<[u8]>>,
    /// How much of the first of those has been written.
    offset: usize,
}

impl Input {
    /// Gives the end that a reading rank gets.
    pub fn open(&mut self) -> io::Result<OwnedFd> {
        let (theirs, file) = pipe_with(PipeFlags::CLOEXEC)?;
        ioctl_fionbio(&file, true)?;
        self.feeds.push(Feed { file, unwritten: VecDeque::new(), offset: 0 });
        Ok(theirs)
    }

    /// No bytes mean that the input has ended.
    pub fn add(&mut self, bytes: Vec<u8>) {
        (self.pieces, self.has_asked, self.has_ended) = (self.pieces + 1, false, bytes.is_empty());
        let piece = Rc::from(bytes);
        for feed in self.feeds.iter_mut().filter(|_| !self.has_ended) {
            feed.unwritten.push_back(Rc::clone(&piece));
        }
    }

    pub fn watch(&self, poll: &mut Poll) {
        for feed in self.feeds.iter().filter(|feed| !feed.unwritten.is_empty()) {
            poll.write(feed.file.as_fd());
        }
    }

    /// Writes what can be written, and gives the request for more if that is due.
    pub fn serve(&mut self) -> Option<Report> {
        self.feeds
            .retain_mut(|feed| feed.write() && !(self.has_ended && feed.unwritten.is_empty()));
        let wants_more = self.feeds.iter().any(|feed| feed.unwritten.is_empty());
        (wants_more && !std::mem::replace(&mut self.has_asked, true))
            .then_some(Report::InputTaken { pieces: self.pieces })
    }
}

impl Feed {
    /// False if the rank has closed its end.
    fn write(&mut self) -> bool {
        let Some(piece) = self.unwritten.front() else { return true };
        match write(&self.file, &piece[self.offset..]) {
            Ok(written) if self.offset + written < piece.len() => self.offset += written,
            Ok(_) => {
                self.unwritten.pop_front();
                self.offset = 0;
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => return false,
        }
        true
    }
}
