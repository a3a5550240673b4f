//! The books of bulk transfers: which chunks wait, travel or have landed.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::LaneId;
use crate::{BulkKey, Header, Token};

/// One piece of one transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    pub transfer: u64,
    pub index: u64,
}

/// One sending of a chunk. After a lane breaks, two may be arriving at once, and only the one with
/// the higher number may touch the buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub chunk: Chunk,
    pub number: u64,
}

impl Attempt {
    pub fn words(self) -> Header {
        [self.chunk.transfer, self.chunk.index, self.number]
    }

    pub fn from_words([transfer, index, number]: Header) -> Self {
        Self { chunk: Chunk { transfer, index }, number }
    }
}

/// A user's buffer, cut into chunks.
struct Buffer {
    token: Token,
    start: *mut u8,
    len: usize,
    chunk: usize,
    /// Chunks that have not arrived intact.
    missing: usize,
}

impl Buffer {
    fn new(token: Token, start: *mut u8, len: usize, chunk: usize) -> Self {
        Self { token, start, len, chunk, missing: len.div_ceil(chunk).max(1) }
    }

    fn part(&self, index: u64) -> *mut [u8] {
        let offset = index as usize * self.chunk;
        let len = self.chunk.min(self.len - offset);
        std::ptr::slice_from_raw_parts_mut(self.start.wrapping_add(offset), len)
    }
}

/// A chunk on its way.
pub struct Flight {
    pub lane: LaneId,
    attempt: Attempt,
    pub len: usize,
    pub since: Instant,
}

/// The transfers we send. A chunk with no receipt is in exactly one of `waiting` and `flights`.
#[derive(Default)]
pub struct Departures {
    buffers: HashMap<u64, Buffer>,
    waiting: VecDeque<Chunk>,
    flights: VecDeque<Flight>,
    attempts: u64,
}

impl Departures {
    pub fn add(&mut self, token: Token, [transfer, chunk]: BulkKey, data: *const u8, len: usize) {
        let buffer = Buffer::new(token, data.cast_mut(), len, (chunk as usize).max(1));
        self.waiting.extend((0..buffer.missing as u64).map(|index| Chunk { transfer, index }));
        self.buffers.insert(transfer, buffer);
    }

    pub fn is_empty(&self) -> bool {
        self.buffers.is_empty()
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn tokens(&self) -> impl Iterator<Item = Token> {
        self.buffers.values().map(|buffer| buffer.token)
    }

    /// Gives the next waiting chunk to `lane`.
    pub fn launch(&mut self, lane: LaneId) -> Option<(Attempt, *const [u8])> {
        let chunk = self.waiting.pop_front()?;
        let data = self.buffers[&chunk.transfer].part(chunk.index);
        self.attempts += 1;
        let attempt = Attempt { chunk, number: self.attempts };
        self.flights.push_back(Flight { lane, attempt, len: data.len(), since: Instant::now() });
        Some((attempt, data))
    }

    /// Books a receipt. Returns the flight that it ends, and the token if the transfer is complete.
    pub fn confirm(&mut self, chunk: Chunk) -> (Option<Flight>, Option<Token>) {
        let flying = self.flights.iter().position(|flight| flight.attempt.chunk == chunk);
        let flight = flying.and_then(|at| self.flights.remove(at));
        if flight.is_none() {
            let Some(at) = self.waiting.iter().position(|waiting| *waiting == chunk) else {
                return (None, None);
            };
            self.waiting.remove(at);
        }
        (flight, arrive(&mut self.buffers, chunk.transfer, |buffer| buffer).map(|done| done.token))
    }

    /// Queues a damaged attempt again, unless a later one has replaced it.
    pub fn redo(&mut self, attempt: Attempt) -> Option<Flight> {
        let at = self.flights.iter().position(|flight| flight.attempt == attempt)?;
        self.waiting.push_front(attempt.chunk);
        self.flights.remove(at)
    }

    /// Queues again all that a broken lane carried, and returns how many chunks that is.
    pub fn recall(&mut self, lane: LaneId) -> u64 {
        let before = self.flights.len();
        for flight in self.flights.iter().rev().filter(|flight| flight.lane == lane) {
            self.waiting.push_front(flight.attempt.chunk);
        }
        self.flights.retain(|flight| flight.lane != lane);
        (before - self.flights.len()) as u64
    }
}

/// The transfers we expect.
#[derive(Default)]
pub struct Arrivals {
    /// With each buffer, per chunk, the highest attempt seen, or [`LANDED`].
    buffers: HashMap<u64, (Buffer, Vec<u64>)>,
    transfers: u64,
}

const LANDED: u64 = u64::MAX;

impl Arrivals {
    pub fn add(&mut self, token: Token, start: *mut u8, len: usize, chunk: usize) -> BulkKey {
        let buffer = Buffer::new(token, start, len, chunk);
        let owners = vec![0; buffer.missing];
        self.transfers += 1;
        self.buffers.insert(self.transfers, (buffer, owners));
        [self.transfers, chunk as u64]
    }

    pub fn is_empty(&self) -> bool {
        self.buffers.is_empty()
    }

    /// Where the `len` bytes of this attempt belong, or `None` if they are not wanted (any more).
    pub fn claim(&mut self, attempt: Attempt, len: usize) -> Option<*mut u8> {
        let (buffer, owners) = self.buffers.get_mut(&attempt.chunk.transfer)?;
        let owner = owners.get_mut(attempt.chunk.index as usize)?;
        let place = buffer.part(attempt.chunk.index);
        if *owner > attempt.number || *owner == LANDED || place.len() != len {
            return None;
        }
        *owner = attempt.number;
        Some(place.cast())
    }

    /// Books a claimed chunk as intact. Returns token and size if that completes the transfer.
    pub fn land(&mut self, chunk: Chunk) -> Option<(Token, usize)> {
        self.buffers.get_mut(&chunk.transfer)?.1[chunk.index as usize] = LANDED;
        let (done, _) = arrive(&mut self.buffers, chunk.transfer, |entry| &mut entry.0)?;
        Some((done.token, done.len))
    }
}

/// Counts one chunk of `transfer`, and takes the entry out if that was its last.
fn arrive<T>(
    entries: &mut HashMap<u64, T>,
    transfer: u64,
    buffer: impl Fn(&mut T) -> &mut Buffer,
) -> Option<T> {
    let missing = &mut buffer(entries.get_mut(&transfer)?).missing;
    *missing -= 1;
    (*missing == 0).then(|| entries.remove(&transfer))?
}

/// A lane's bandwidth, measured from its receipts.
pub struct Meter {
    /// Sums that forget slowly, since receipts come in bunches.
    bytes: f64,
    seconds: f64,
    last_receipt: Instant,
    pub in_flight: usize,
}

impl Meter {
    /// How long a lane may go unused before it is measured again.
    const STALE: Duration = Duration::from_secs(1);

    pub fn new() -> Self {
        Self { bytes: 0.0, seconds: 0.0, last_receipt: Instant::now(), in_flight: 0 }
    }

    pub fn record(&mut self, flight: &Flight, now: Instant) {
        self.in_flight -= flight.len;
        self.bytes = self.bytes * 0.95 + flight.len as f64;
        self.seconds =
            self.seconds * 0.95 + (now - flight.since.max(self.last_receipt)).as_secs_f64();
        self.last_receipt = now;
    }

    /// In how many seconds `len` more bytes would have arrived. A lane of unknown speed is offered
    /// one chunk, to find out.
    pub fn finish_time(&self, len: usize, now: Instant) -> f64 {
        if self.in_flight == 0 && (self.bytes == 0.0 || now - self.last_receipt > Self::STALE) {
            0.0
        } else if self.bytes == 0.0 {
            f64::INFINITY
        } else {
            (self.in_flight + len) as f64 * self.seconds / self.bytes
        }
    }
}
