//! A writer's room for payloads too large for a slot, shared by all its readers.
//!
//! Payloads are laid end to end in the current chunk. A full chunk is used again once every reader
//! has released its last frame there, which the rings already tell: readers never write to a pool.

use smallvec::SmallVec;
use std::collections::VecDeque;

pub(super) const POOL_BYTES: usize = 2 << 20;
/// How much a writer with a core of its own writes before it comes back to a line. A store to a line
/// that is still in its reader's cache must first take it from there, but a wider span would push the
/// program's own data out of the writer's.
pub(super) const WIDE_SPAN: usize = POOL_BYTES / 4;
/// Also the largest payload.
pub(super) const CHUNK_BYTES: usize = 32 << 10;
pub(super) const LINE: usize = 64;

/// A claim on a chunk until `reader` has released `frames` frames.
#[derive(Clone, Copy)]
struct Pin {
    reader: u32,
    frames: u64,
}

#[derive(Default)]
struct Chunk {
    /// In place, so that the first use of a chunk allocates nothing.
    pins: SmallVec<[Pin; 4]>,
    /// Counts reuses, so that a [`Place`] can tell whether its bytes are still there.
    epoch: u64,
}

/// Where a payload lies.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) offset: usize,
    epoch: u64,
}

pub(super) struct Pool {
    /// Grows on demand, so that a quiet rank touches few pages.
    chunks: Vec<Chunk>,
    max_chunks: usize,
    /// None is reused until there are this many, which gives its lines time to leave its reader's cache.
    min_chunks: usize,
    /// Chunks that were filled, oldest first.
    retired: VecDeque<usize>,
    current: Option<usize>,
    used: usize,
}

impl Pool {
    pub(super) fn new(bytes: usize) -> Self {
        let max_chunks = bytes.clamp(2 * CHUNK_BYTES, POOL_BYTES) / CHUNK_BYTES;
        let (chunks, retired) =
            (Vec::with_capacity(max_chunks), VecDeque::with_capacity(max_chunks));
        Self { chunks, max_chunks, min_chunks: 0, retired, current: None, used: 0 }
    }

    /// Has at least `bytes` written, or half the pool if that is less, before any chunk is reused.
    pub(super) fn set_span(&mut self, bytes: usize) {
        self.min_chunks = (bytes / CHUNK_BYTES).min(self.max_chunks / 2);
    }

    pub(super) fn span(&self) -> usize {
        self.min_chunks * CHUNK_BYTES
    }

    /// Finds `len` bytes for `reader`. `has_released(reader, frames)` asks a ring.
    #[inline]
    pub(super) fn allocate(
        &mut self,
        reader: u32,
        len: usize,
        has_released: impl FnMut(u32, u64) -> bool,
    ) -> Option<Place> {
        assert!(len <= CHUNK_BYTES);
        let chunk = match self.current {
            Some(chunk) if self.used + len <= CHUNK_BYTES => chunk,
            _ => self.next_chunk(reader, has_released)?,
        };
        let offset = chunk * CHUNK_BYTES + self.used;
        self.used += len.next_multiple_of(LINE);
        Some(Place { offset, epoch: self.chunks[chunk].epoch })
    }

    /// The offsets of the lines that the next `len` bytes would take, as far as that is known.
    #[inline]
    pub(super) fn next_lines(&self, len: usize) -> impl Iterator<Item = usize> + use<> {
        let start = match self.retired.front() {
            _ if self.used + len <= CHUNK_BYTES => {
                Some(self.current.unwrap_or(0) * CHUNK_BYTES + self.used)
            }
            // In a wide pool, the readers have long since left the oldest chunk.
            Some(oldest) if self.min_chunks > 0 => Some(oldest * CHUNK_BYTES),
            _ => None,
        };
        start.map_or(0..0, |start| start..start + len).step_by(LINE)
    }

    /// Keeps `place` intact until `reader` has released `frames` frames.
    #[inline]
    pub(super) fn pin(&mut self, place: Place, reader: u32, frames: u64) {
        let pins = &mut self.chunks[place.offset / CHUNK_BYTES].pins;
        // A few readers are looked for; more only repeat pins, of which a chunk's size is the bound.
        match pins.iter_mut().rev().take(4).find(|pin| pin.reader == reader) {
            Some(pin) => pin.frames = frames,
            None => pins.push(Pin { reader, frames }),
        }
    }

    /// Whether the bytes written at `place` are still there.
    pub(super) fn holds(&self, place: Place) -> bool {
        self.chunks[place.offset / CHUNK_BYTES].epoch == place.epoch
    }

    fn next_chunk(
        &mut self,
        reader: u32,
        mut has_released: impl FnMut(u32, u64) -> bool,
    ) -> Option<usize> {
        let mut held_by_reader = 0;
        let reusable = if self.chunks.len() < self.min_chunks { 0 } else { self.retired.len() };
        let free = self.retired.iter().take(reusable).position(|&chunk| {
            let pins = &mut self.chunks[chunk].pins;
            while let Some(pin) = pins.last() {
                if !has_released(pin.reader, pin.frames) {
                    held_by_reader += usize::from(pin.reader == reader);
                    return false;
                }
                pins.pop();
            }
            true
        });
        let next = match free {
            Some(position) => self.retired.remove(position),
            // One slow reader may take only half, which leaves room for the others.
            None if self.chunks.len() < self.max_chunks && held_by_reader < self.max_chunks / 2 => {
                self.chunks.push(Chunk::default());
                Some(self.chunks.len() - 1)
            }
            None => None,
        };
        self.retired.extend(std::mem::replace(&mut self.current, next));
        self.used = 0;
        self.chunks[next?].epoch += 1;
        next
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn fill(pool: &mut Pool, reader: u32, released: u64) -> Vec<Place> {
        let mut places = Vec::new();
        while let Some(place) = pool.allocate(reader, CHUNK_BYTES, |_, frames| frames <= released) {
            places.push(place);
            pool.pin(place, reader, released + places.len() as u64);
        }
        places
    }

    #[test]
    fn a_stalled_reader_leaves_room_for_another() {
        let mut pool = Pool::new(16 * CHUNK_BYTES);
        let (first, second) = (fill(&mut pool, 0, 0), fill(&mut pool, 1, 0));
        assert_eq!((first.len(), second.len()), (9, 7));
        assert!(first.iter().all(|place| pool.holds(*place)));
    }

    #[test]
    fn a_prompt_reader_is_led_through_half_the_pool() {
        let mut pool = Pool::new(8 * CHUNK_BYTES);
        pool.set_span(usize::MAX);
        let mut next = || pool.allocate(0, CHUNK_BYTES, |_, _| true).unwrap().offset / CHUNK_BYTES;
        assert_eq!([(); 9].map(|()| next()), [0, 1, 2, 3, 0, 1, 2, 3, 0]);
    }

    #[test]
    fn a_chunk_is_reused_only_after_all_its_readers() {
        let mut pool = Pool::new(2 * CHUNK_BYTES);
        let shared = fill(&mut pool, 0, 0)[0];
        pool.pin(shared, 1, 1);
        assert!(pool.allocate(0, 64, |reader, frames| reader == 0 && frames == 1).is_none());
        assert!(pool.holds(shared));
        assert_eq!(
            pool.allocate(0, 64, |_, frames| frames == 1).map(|place| place.offset),
            Some(shared.offset)
        );
        assert!(!pool.holds(shared));
    }
}
