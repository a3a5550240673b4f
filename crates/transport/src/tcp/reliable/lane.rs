//! One connection's place in its byte stream, in each direction.

use std::io::{self, IoSlice, IoSliceMut};

use super::bulk::{Attempt, Meter};
use super::record::{HEAD, Head};

/// Never used for two connections of one process.
pub type LaneId = u32;

/// A byte stream that does not block.
pub trait Pipe {
    /// Writes what fits, which may be nothing.
    fn write(&mut self, parts: &[IoSlice]) -> usize;
    /// The same, but `body` will not change until the peer has it, so it need not be copied.
    fn lend(&mut self, head: &[u8], body: &[u8]) -> usize {
        self.write(&[IoSlice::new(head), IoSlice::new(body)])
    }
    /// Reads what there is, which may be nothing. The end of the stream is an error.
    fn read(&mut self, parts: &mut [IoSliceMut]) -> io::Result<usize>;
    /// False from a short write until the stream has room again.
    fn is_writable(&self) -> bool;
}

const SMALLEST_INBOX: usize = 4 << 10;
const LARGEST_INBOX: usize = 256 << 10;
/// How far to read ahead while chunks are expected: what is read ahead of one must be copied.
const BULK_READ_AHEAD: usize = 1 << 10;

pub struct Lane<P> {
    pub id: LaneId,
    pub pipe: P,
    pub meter: Meter,
    /// The unwritten end of a record; `body` follows it.
    pub pending: Vec<u8>,
    /// The unwritten end of a chunk, with its transfer.
    pub body: Option<(u64, *const [u8])>,
    inbox: Vec<u8>,
    /// The part of `inbox` that is read but not taken.
    start: usize,
    end: usize,
    /// The size of the record at `start`, if it is known to be incomplete.
    pub awaited: usize,
    pub landing: Option<Landing>,
}

/// A chunk whose head has been read.
pub struct Landing {
    pub head: Head,
    pub attempt: Attempt,
    pub got: usize,
}

impl<P: Pipe> Lane<P> {
    pub fn new(id: LaneId, pipe: P) -> Self {
        Self {
            id,
            pipe,
            meter: Meter::new(),
            pending: Vec::new(),
            body: None,
            inbox: vec![0; SMALLEST_INBOX],
            start: 0,
            end: 0,
            awaited: 0,
            landing: None,
        }
    }

    pub fn is_mid_record(&self) -> bool {
        !self.pending.is_empty() || self.body.is_some()
    }

    /// Writes the end of the current record. True if a new one may start now.
    #[inline]
    pub fn finish_record(&mut self) -> bool {
        if self.is_mid_record() && self.pipe.is_writable() {
            // SAFETY: the sender's buffer is readable until its transfer completes, which detaches it.
            let body = self.body.map_or(&[][..], |(_, body)| unsafe { &*body });
            let written = self.pipe.lend(&self.pending, body);
            let of_pending = written.min(self.pending.len());
            self.pending.drain(..of_pending);
            let rest = &body[written - of_pending..];
            self.body =
                self.body.filter(|_| !rest.is_empty()).map(|(id, _)| (id, &raw const *rest));
        }
        !self.is_mid_record() && self.pipe.is_writable()
    }

    /// Stops relying on the buffer of `transfer`, which an earlier attempt has completed.
    pub fn detach(&mut self, transfer: u64) {
        if let Some((_, body)) = self.body.take_if(|(id, _)| *id == transfer) {
            // SAFETY: the buffer has not been given back yet.
            self.pending.extend_from_slice(unsafe { &*body });
        }
    }

    /// Reads once: into `direct`, the rest of the landing chunk, if given, and into the inbox.
    /// True if anything came.
    #[inline]
    pub fn read(&mut self, direct: Option<&mut [u8]>, expects_bulk: bool) -> io::Result<bool> {
        self.make_room();
        let missing = self.awaited.saturating_sub(self.end);
        let room = &mut self.inbox[self.end..];
        let (read, landed) = match direct {
            Some(direct) => {
                let wanted = direct.len();
                let mut parts = [IoSliceMut::new(direct), IoSliceMut::new(&mut room[..HEAD])];
                let read = self.pipe.read(&mut parts)?;
                (read, read.min(wanted))
            }
            None => {
                let most = if expects_bulk { missing + BULK_READ_AHEAD } else { usize::MAX };
                let most = most.min(room.len());
                (self.pipe.read(&mut [IoSliceMut::new(&mut room[..most])])?, 0)
            }
        };
        if let Some(landing) = &mut self.landing {
            landing.got += landed;
        }
        self.end += read - landed;
        Ok(read > 0)
    }

    /// Moves what is left to the front, and grows an inbox that proved too small.
    #[inline]
    fn make_room(&mut self) {
        if self.end == self.inbox.len() || self.awaited > self.inbox.len() {
            let size = (2 * self.inbox.len()).max(self.awaited).next_power_of_two();
            self.inbox.resize(size.min(LARGEST_INBOX), 0);
        }
        if self.start > 0 {
            self.inbox.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
    }

    pub fn buffered(&self) -> &[u8] {
        &self.inbox[self.start..self.end]
    }

    /// Takes `len` buffered bytes, which stay where they are until the next read.
    pub fn take(&mut self, len: usize) -> &[u8] {
        self.start += len;
        self.awaited = 0;
        &self.inbox[self.start - len..self.start]
    }
}
