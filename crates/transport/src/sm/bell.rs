//! How a rank learns which rings hold frames, and is woken from sleep.
//!
//! The owner polls the rings of a few busy peers and marks those as *watched*; their writers do
//! nothing more than write. Every other writer sets its bit in the doorbell. So polling costs the
//! same with any number of idle peers, and each pair still has a single route. Before it stops
//! watching, the owner pays for a heavy fence, which spares the writers a fence for each frame.

use super::sync::{AtomicU32, AtomicU64, Ordering, fence, heavy_fence, light_fence};

/// What a rank is doing, and so how to wake it.
pub(super) mod state {
    pub const AWAKE: u32 = 0;
    pub const ON_FUTEX: u32 = 1;
    pub const ON_SOCKET: u32 = 2;
    /// Added to either: the sleeper also waits for room to send.
    pub const WANTS_ROOM: u32 = 4;
}

/// One rank's doorbell, in shared memory. Zeroed memory is a valid start.
#[derive(Clone, Copy)]
pub(super) struct Bell {
    pub(super) state: &'static AtomicU32,
    pub(super) watched: &'static [AtomicU64],
    pub(super) rung: &'static [AtomicU64],
}

/// One writer's bit of a [`Bell`].
#[derive(Clone, Copy)]
pub(super) struct Button {
    pub(super) state: &'static AtomicU32,
    watched: &'static AtomicU64,
    rung: &'static AtomicU64,
    bit: u64,
    /// `bit`, or zero for a writer that heavy fences do not reach and that must always ring.
    trusted_bit: u64,
}

impl Bell {
    pub(super) fn button(&self, writer: usize, has_light_fence: bool) -> Button {
        let bit = 1 << (writer % 64);
        let trusted_bit = if has_light_fence { bit } else { 0 };
        Button {
            state: self.state,
            watched: &self.watched[writer / 64],
            rung: &self.rung[writer / 64],
            bit,
            trusted_bit,
        }
    }

    #[inline(always)]
    pub(super) fn is_silent(&self) -> bool {
        self.rung.iter().all(|rung| rung.load(Ordering::Relaxed) == 0)
    }

    /// Calls `found` with each writer that has rung since the last call.
    #[inline]
    pub(super) fn answer(&self, mut found: impl FnMut(usize)) {
        for (word, rung) in self.rung.iter().enumerate() {
            if rung.load(Ordering::Relaxed) == 0 {
                continue;
            }
            let mut bits = rung.swap(0, Ordering::Acquire);
            while bits != 0 {
                found(word * 64 + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }

    /// Promises to poll the ring of `writer` until [`Self::unwatch_all`].
    pub(super) fn watch(&self, writer: usize) {
        self.watched[writer / 64].fetch_or(1 << (writer % 64), Ordering::Relaxed);
    }

    /// Ends every promise to poll. Each ring that was watched must be polled once more after this.
    pub(super) fn unwatch_all(&self) {
        for word in self.watched {
            word.store(0, Ordering::Relaxed);
        }
        heavy_fence();
    }

    /// Asks to be woken. The caller then polls once more, and sleeps while the state is unchanged.
    pub(super) fn announce_sleep(&self, how: u32, is_watching: bool) {
        self.state.swap(how, Ordering::SeqCst);
        if is_watching || how & state::WANTS_ROOM != 0 {
            self.unwatch_all();
        } else {
            fence(Ordering::SeqCst);
        }
    }

    pub(super) fn is_awake(&self) -> bool {
        self.state.load(Ordering::Relaxed) == state::AWAKE
    }
}

impl Button {
    /// Asks for the line that [`Self::press`] is likely to change.
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        if !self.is_watched() {
            super::copy::prefetch_for_write(std::ptr::from_ref(self.rung).cast());
        }
    }

    /// Follows each written frame. True if the reader may be asleep and needs waking.
    #[inline(always)]
    pub(super) fn press(&self) -> bool {
        light_fence();
        !self.is_watched() && self.ring()
    }

    #[inline(always)]
    fn is_watched(&self) -> bool {
        self.watched.load(Ordering::Relaxed) & self.trusted_bit != 0
    }

    #[inline]
    fn ring(&self) -> bool {
        self.rung.fetch_or(self.bit, Ordering::SeqCst);
        // On x86 the locked instruction above is already that fence.
        if cfg!(any(loom, not(target_arch = "x86_64"))) {
            fence(Ordering::SeqCst);
        }
        self.state.load(Ordering::SeqCst) != state::AWAKE
    }

    /// Follows each released frame. True if the bell's owner sleeps for want of room.
    #[inline(always)]
    pub(super) fn wants_room(&self) -> bool {
        if self.trusted_bit == 0 {
            fence(Ordering::SeqCst);
        }
        light_fence();
        self.state.load(Ordering::Relaxed) & state::WANTS_ROOM != 0
    }
}
