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
    /// A power of two in number.
    pub(super) slots: &'static [Slot],
    /// How many frames the reader has released.
    pub(super) released: &'static AtomicU64,
}

impl Ring {
    #[inline(always)]
    fn slot(&self, position: u64) -> &Slot {
        // SAFETY: the length is a power of two, so the masked index is inside it.
        unsafe { self.slots.get_unchecked(position as usize & (self.slots.len() - 1)) }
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
        assert!(ring.slots.len().is_power_of_two());
        let depth = depth.min(ring.slots.len()) as u64;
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

    /// How many frames have been written.
    #[inline(always)]
    pub(super) fn written(&self) -> u64 {
        self.written
    }

    /// Asks for the slot of the frame that comes after `frames` more.
    #[inline(always)]
    pub(super) fn prefetch(&self, frames: u64) {
        prefetch_for_write(std::ptr::from_ref(self.ring.slot(self.written + frames)).cast());
    }

    /// Writes the next frame. [`Self::has_room`] must have said yes.
    #[inline(always)]
    pub(super) fn write(&mut self, fill: impl FnOnce(*mut Body)) {
        let slot = self.ring.slot(self.written);
        slot.body.with_mut(fill);
        slot.stamp.store(self.written.wrapping_add(1) as u32, Ordering::Release);
        self.prefetch(PREFETCH_SLOTS);
        self.written += 1;
    }
}

pub(super) struct Reader {
    ring: Ring,
    read: u64,
}

/// A reader's position, apart from the reader so that a loop can keep it in registers.
pub struct Burst {
    ring: Ring,
    read: u64,
}

impl Burst {
    /// Offers `take` the header and payload of the next frame, if there is one and it fits its
    /// slot, and passes it if `take` says so.
    #[inline(always)]
    pub fn next_if(&mut self, take: impl FnOnce(Header, &[u8]) -> bool) -> bool {
        let slot = self.ring.slot(self.read);
        if slot.stamp.load(Ordering::Acquire) != (self.read + 1) as u32 {
            return false;
        }
        let body = slot.body.with(|body| body);
        // SAFETY: the stamp shows that the writer has finished with the slot.
        let (len, header, inline) = unsafe {
            (
                (*body).len as usize,
                (*body).header,
                &*(&raw const (*body).inline).cast::<[u8; MIN_FRAGMENT]>(),
            )
        };
        if len > MIN_FRAGMENT || !take(header, &inline[..len]) {
            return false;
        }
        self.read += 1;
        true
    }
}

impl Reader {
    #[inline(always)]
    pub(super) fn burst(&self) -> Burst {
        Burst { ring: self.ring, read: self.read }
    }

    #[inline(always)]
    pub(super) fn end_burst(&mut self, burst: Burst) {
        self.read = burst.read;
        self.ring.released.store(self.read, Ordering::Release);
    }

    pub(super) fn new(ring: Ring) -> Self {
        assert!(ring.slots.len().is_power_of_two());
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
        if self.has_frame() { Some(self.ring.slot(self.read).body.with(look)) } else { None }
    }

    #[inline(always)]
    pub(super) fn release(&mut self) {
        self.read += 1;
        self.ring.released.store(self.read, Ordering::Release);
    }
}
