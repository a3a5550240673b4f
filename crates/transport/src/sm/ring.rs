//! A queue of frames from one writer to one reader, a cache line each.
//!
//! A slot's stamp, header and small payload share the line, so a small message costs one transfer
//! between cores. Zeroed memory is an empty ring.

use super::sync::{AtomicU32, AtomicU64, Ordering, UnsafeCell};
use crate::{Header, MIN_FRAGMENT};

/// How many slots ahead the writer asks for ownership, so that a burst never waits for a line.
const PREFETCH_SLOTS: u64 = 6;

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
    /// The reader's position when last fetched, which happens only when the ring looks full.
    released: u64,
}

impl Writer {
    pub(super) fn new(ring: Ring, depth: usize) -> Self {
        assert!(ring.slots.len().is_power_of_two());
        Self { ring, depth: depth.min(ring.slots.len()) as u64, written: 0, released: 0 }
    }

    #[inline(always)]
    pub(super) fn has_room(&mut self) -> bool {
        self.written < self.depth || self.has_released(self.written + 1 - self.depth)
    }

    /// Whether the reader is done with the first `count` frames.
    #[inline(always)]
    pub(super) fn has_released(&mut self, count: u64) -> bool {
        if self.released < count {
            self.released = self.ring.released.load(Ordering::Acquire);
        }
        self.released >= count
    }

    /// How many frames have been written.
    #[inline(always)]
    pub(super) fn written(&self) -> u64 {
        self.written
    }

    /// Writes the next frame. [`Self::has_room`] must have said yes.
    #[inline(always)]
    pub(super) fn write(&mut self, fill: impl FnOnce(*mut Body)) {
        let slot = self.ring.slot(self.written);
        slot.body.with_mut(fill);
        slot.stamp.store(self.written.wrapping_add(1) as u32, Ordering::Release);
        super::copy::prefetch_for_write(
            std::ptr::from_ref(self.ring.slot(self.written + PREFETCH_SLOTS)).cast(),
        );
        self.written += 1;
    }
}

pub(super) struct Reader {
    ring: Ring,
    read: u64,
    /// How many frames in a row were there at the first look.
    backlog: u32,
}

impl Reader {
    pub(super) fn new(ring: Ring) -> Self {
        assert!(ring.slots.len().is_power_of_two());
        Self { ring, read: 0, backlog: 0 }
    }

    #[inline(always)]
    pub(super) fn has_frame(&mut self) -> bool {
        let has_frame =
            self.ring.slot(self.read).stamp.load(Ordering::Acquire) == (self.read + 1) as u32;
        if !has_frame {
            self.backlog = 0;
        }
        has_frame
    }

    /// Looks at the oldest frame, which stays in place until [`Self::release`].
    #[inline(always)]
    pub(super) fn peek<R>(&mut self, look: impl FnOnce(*const Body) -> R) -> Option<R> {
        if self.has_frame() { Some(self.ring.slot(self.read).body.with(look)) } else { None }
    }

    #[inline(always)]
    pub(super) fn release(&mut self) {
        self.read += 1;
        self.ring.released.store(self.read, Ordering::Release);
        // Fetching ahead takes lines from the writer, so it pays only when the writer is ahead.
        self.backlog = self.backlog.wrapping_add(1);
        if self.backlog > 2 {
            super::copy::prefetch(
                std::ptr::from_ref(self.ring.slot(self.read + PREFETCH_SLOTS)).cast(),
            );
        }
    }
}
