//! `mpiexec`'s own output, written without ever blocking, so that a reader who pauses does not
//! keep it from ending a job.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, write};
use rustix::pipe::PIPE_BUF;
use rustix::stdio::{stderr, stdout};

use crate::system::poll::Poll;
use crate::wire::Stream;

/// Unwritten bytes past which ranks must wait with their output.
const CONGESTION: usize = 1 << 20;

/// One queue serves both streams, because they often lead to the same place.
#[derive(Default)]
pub struct Console {
    queue: VecDeque<(Stream, Vec<u8>)>,
    /// How much of the first entry has been written.
    written: usize,
    backlog: usize,
    broken: [bool; 2],
    is_file: [Option<bool>; 2],
}

impl Console {
    pub fn push(&mut self, stream: Stream, bytes: Vec<u8>) {
        if !bytes.is_empty() && !self.broken[stream as usize] {
            self.backlog += bytes.len();
            self.queue.push_back((stream, bytes));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn is_congested(&self) -> bool {
        self.backlog > CONGESTION
    }

    pub fn watch(&self, poll: &mut Poll) {
        if let Some(&(stream, _)) = self.queue.front() {
            poll.write(file_of(stream));
        }
    }

    /// Writes what can be written now. A stream that fails does so once, and is then discarded.
    pub fn flush(&mut self) -> io::Result<()> {
        let mut result = Ok(());
        while let Some(&(stream, ref bytes)) = self.queue.front() {
            let rest = &bytes[self.written..];
            let is_file = *self.is_file[stream as usize]
                .get_or_insert_with(|| is_regular_file(file_of(stream)));
            let outcome = match self.broken[stream as usize] {
                true => Ok(rest.len()),
                false if is_file => write(file_of(stream), rest),
                false => write_if_room(file_of(stream), rest),
            };
            match outcome {
                Ok(count) => {
                    self.backlog -= count;
                    self.written += count;
                    if count == rest.len() {
                        self.written = 0;
                        self.queue.pop_front();
                    }
                }
                Err(Errno::AGAIN | Errno::INTR) => break,
                Err(error) => {
                    self.broken[stream as usize] = true;
                    result = Err(error.into());
                }
            }
        }
        result
    }
}

/// The stream is shared with other processes, so it cannot be made non-blocking. But one that has
/// room takes `PIPE_BUF` bytes at once.
fn write_if_room(file: BorrowedFd, bytes: &[u8]) -> Result<usize, Errno> {
    match poll(&mut [PollFd::new(&file, PollFlags::OUT)], Some(&Timespec::default()))? {
        0 => Err(Errno::AGAIN),
        _ => write(file, &bytes[..bytes.len().min(PIPE_BUF)]),
    }
}

fn is_regular_file(file: BorrowedFd) -> bool {
    rustix::fs::fstat(file).is_ok_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFREG)
}

fn file_of(stream: Stream) -> BorrowedFd<'static> {
    match stream {
        Stream::Out => stdout(),
        Stream::Error => stderr(),
    }
}
