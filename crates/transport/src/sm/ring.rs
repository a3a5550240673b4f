//! A queue of frames from one writer to one reader, a cache line each.
//!
//! A slot's stamp, header and small payload share the line, so a small message costs one transfer
//! between cores. Zeroed memory is an empty ring.

use super::copy::prefetch_for_write;
use super::sync::{AtomicU32, AtomicU64, Ordering, UnsafeCell};
use crate::{Header, MIN_FRAGMENT};

/// How many slots ahead the writer asks for ownership. Further ahead, the reader's own
/// prefetching takes the line back.
const PREFETCH_SLOTS: u64 = 4;
/// A ring is nearly full with less than this part of it free.
const NEARLY_FULL: u64 = 16;

#[repr(C, align(64))]
pub(super) struct Slot {
    /// The low bits of the slot's position plus one, stored last.
    pub(super) stamp: AtomicU32,
    pub(super) body: UnsafeCell<Body>,
}

#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub(super) struct Body {
    pub(super) len: u32,
    pub(super) header: Header,
    /// The payload if it fits; otherwise its offset in the writer's pool, and a timing or zero.
    pub(super) inline: [u64; MIN_FRAGMENT / 8],
}

/// The memory of one ring.
#[derive(Clone, Copy)]
pub(super) struct Ring {
    slots: *const Slot,
    /// One less than their number, which is a power of two.
    mask: u64,
    /// How many frames the reader has released.
    released: &'static AtomicU64,
}

// SAFETY: it stands for a `&'static [Slot]`.
unsafe impl Send for Ring {}

impl Ring {
    pub(super) fn new(slots: &'static [Slot], released: &'static AtomicU64) -> Self {
        assert!(slots.len().is_power_of_two());
        Self { slots: slots.as_ptr(), mask: slots.len() as u64 - 1, released }
    }

    #[inline(always)]
    fn slot(self, position: u64) -> &'static Slot {
        // SAFETY: the masked index is that of a slot.
        unsafe { &*self.slots.add((position & self.mask) as usize) }
    }
}

pub(super) struct Writer {
    ring: Ring,
    depth: u64,
    written: u64,
    /// `depth` past the reader's position when last fetched, which happens only when the ring looks full.
    limit: u64,
}

impl Writer {
    pub(super) fn new(ring: Ring, depth: usize) -> Self {
        let depth = (ring.mask + 1).min(depth as u64);
        Self { ring, depth, written: 0, limit: depth }
    }

    #[inline(always)]
    pub(super) fn has_room(&mut self) -> bool {
        self.has_known_room() || self.find_room()
    }

    /// The same, without asking the reader.
    #[inline(always)]
    pub(super) fn has_known_room(&self) -> bool {
        self.written < self.limit
    }

    /// Each look takes a cache line from the reader. A writer that filled slots as fast as they came
    /// free would slow it to one frame for each passage of that line, so it lets the reader get ahead.
    #[inline(never)]
    fn find_room(&mut self) -> bool {
        let enough = self.depth / NEARLY_FULL;
        self.ask_reader();
        if (1..enough).contains(&(self.limit - self.written)) {
            (0..enough).for_each(|_| std::hint::spin_loop());
            self.ask_reader();
        }
        self.has_known_room()
    }

    #[inline(always)]
    fn ask_reader(&mut self) {
        self.limit = self.ring.released.load(Ordering::Acquire) + self.depth;
    }

    /// Whether the reader is done with the first `count` frames.
    #[inline(always)]
    pub(super) fn has_released(&mut self, count: u64) -> bool {
        if self.limit < count + self.depth {
            self.ask_reader();
        }
        self.limit >= count + self.depth
    }

    /// How many frames the reader is done with, unless that is all of them.
    #[inline]
    pub(super) fn released_unless_all(&mut self) -> Option<u64> {
        (!self.has_released(self.written)).then(|| self.limit - self.depth)
    }

    /// Counts all frames as released for good, since the reader has died. No further one may be written.
    pub(super) fn abandon(&mut self) {
        self.limit = u64::MAX;
    }

    /// How many frames have been written.
    #[inline(always)]
    pub(super) fn written(&self) -> u64 {
        self.written
    }

    /// Asks for the slot of the next frame.
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        prefetch_for_write(std::ptr::from_ref(self.ring.slot(self.written)).cast());
    }

    /// Writes the next frame. [`Self::has_room`] must have said yes.
    #[inline(always)]
    pub(super) fn write(&mut self, fill: impl FnOnce(*mut Body)) {
        let (ring, position) = (self.ring, self.written);
        let slot = ring.slot(position);
        slot.body.with_mut(fill);
        slot.stamp.store((position + 1) as u32, Ordering::Release);
        prefetch_for_write(std::ptr::from_ref(ring.slot(position + PREFETCH_SLOTS)).cast());
        self.written = position + 1;
    }
}

pub(super) struct Reader {
    ring: Ring,
    read: u64,
}

impl Reader {
    pub(super) fn new(ring: Ring) -> Self {
        Self { ring, read: 0 }
    }

    /// How many frames have been released.
    pub(super) fn read(&self) -> u64 {
        self.read
    }

    #[inline(always)]
    pub(super) fn has_frame(&self) -> bool {
        self.ring.slot(self.read).stamp.load(Ordering::Acquire) == (self.read + 1) as u32
    }

    /// Looks at the oldest frame, which stays in place until [`Self::release`].
    #[inline(always)]
    pub(super) fn peek<R>(&self, look: impl FnOnce(*const Body) -> R) -> Option<R> {
        self.has_frame().then(|| self.look(look))
    }

    /// Looks at the oldest frame's slot, whether or not it is written.
    #[inline(always)]
    pub(super) fn look<R>(&self, look: impl FnOnce(*const Body) -> R) -> R {
        self.ring.slot(self.read).body.with(look)
    }

    #[inline(always)]
    pub(super) fn release(&mut self) {
        self.pass();
        self.release_passed();
    }

    /// Goes on to the next frame without telling the writer, whose cache line that would take.
    #[inline(always)]
    pub(super) fn pass(&mut self) {
        self.read += 1;
    }

    #[inline(always)]
    pub(super) fn release_passed(&mut self) {
        self.ring.released.store(self.read, Ordering::Release);
    }
}
