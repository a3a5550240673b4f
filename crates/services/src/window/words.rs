//! Each rank's words of synchronisation: its locks, and the counters that others advance.
//!
//! Ranks that have them mapped change them with the processor's atomics. The others send an order,
//! and the owner does the same for them.

use ferry_transport::sm::WindowLock;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

// Positions, in words. What different ranks write at the same time lies 128 bytes apart.
const GUARD: usize = 0;
const LOCK: usize = 16;
const LOCK_WORDS: usize = 16;
const COMPLETED: usize = 32;
const ARRIVED: usize = 48;
const ROUNDS: usize = 64;
const REGIONS: usize = 96;
const PER_RANK: usize = REGIONS + 2 * PUBLISHED_REGIONS;

/// How many regions of a dynamic window its neighbours can see.
const PUBLISHED_REGIONS: usize = 32;
const SPINS_PER_YIELD: u32 = 256;

/// One of the counters, by its position.
#[derive(Clone, Copy)]
pub(super) struct Counter(pub(super) usize);

impl Counter {
    /// Origins that have ended their access epoch.
    pub(super) const COMPLETED: Self = Self(COMPLETED);
    /// At rank 0: the shares of those that have come to a fence.
    pub(super) const ARRIVED: Self = Self(ARRIVED);

    /// Arrivals in one round of a dissemination barrier.
    pub(super) fn round(round: u32) -> Self {
        Self(ROUNDS + round as usize)
    }

    /// Exposure epochs that `target` has opened to the owner.
    pub(super) fn posts(target: i32) -> Self {
        Self(PER_RANK + 4 * target as usize)
    }

    /// Flushes and unlocks that `target` has answered.
    pub(super) fn answers(target: i32) -> Self {
        Self(Self::posts(target).0 + 1)
    }

    /// Locks that `target` has granted.
    pub(super) fn grants(target: i32) -> Self {
        Self(Self::posts(target).0 + 2)
    }

    /// Twice the [revocable accesses](super::revocable) of `origin` that one side or the other has taken
    /// on, less one while the target is in the middle of one.
    fn claims(origin: i32) -> Self {
        Self(Self::posts(origin).0 + 3)
    }
}

/// A rank's words, which start as zero.
#[derive(Clone, Copy)]
pub(super) struct Words(&'static [AtomicU64]);

/// The right to accumulate into one rank's memory. Its holder waits for nothing.
pub(super) struct Guard(&'static AtomicU64);

/// The target's hold on one revocable access, and what its counter becomes afterwards.
pub(super) struct Claim(&'static AtomicU64, u64);

impl Words {
    /// Their size at `rank` of a window of `ranks` ranks.
    pub(super) fn bytes(rank: i32, ranks: usize) -> usize {
        let locks = if rank == 0 { ranks } else { 0 };
        ((PER_RANK + 4 * ranks).next_multiple_of(LOCK_WORDS) + locks * LOCK_WORDS)
            * size_of::<u64>()
    }

    /// # Safety
    /// `address` is aligned, and valid for `bytes` for as long as the result is used.
    pub(super) unsafe fn at(address: *mut u8, bytes: usize) -> Self {
        // SAFETY: the caller's promise; any bytes are valid atomics.
        Self(unsafe { std::slice::from_raw_parts(address.cast(), bytes / size_of::<u64>()) })
    }

    pub(super) fn address(self) -> *mut u8 {
        self.0.as_ptr().cast_mut().cast()
    }

    pub(super) fn advance(self, counter: Counter) {
        self.advance_by(counter, 1);
    }

    pub(super) fn advance_by(self, counter: Counter, steps: u64) {
        self.0[counter.0].fetch_add(steps, AcqRel);
    }

    /// For their owner: takes on the revocable access of `origin` with this number, unless it has been revoked.
    pub(super) fn claim(self, origin: i32, number: u64) -> Option<Claim> {
        let word = &self.0[Counter::claims(origin).0];
        word.compare_exchange(2 * number - 2, 2 * number - 1, AcqRel, Acquire).ok()?;
        Some(Claim(word, 2 * number))
    }

    /// For `origin`: takes on all up to number `last`. Says up to which they were taken on before, and are done.
    pub(super) fn claim_all(self, origin: i32, last: u64) -> u64 {
        let word = &self.0[Counter::claims(origin).0];
        let take = |state: u64| state.is_multiple_of(2).then_some(2 * last);
        spin_for(|| word.fetch_update(AcqRel, Acquire, take).ok()) / 2
    }

    #[inline]
    pub(super) fn has_reached(self, counter: Counter, count: u64) -> bool {
        self.0[counter.0].load(Acquire) >= count
    }

    #[inline(always)]
    pub(super) fn guard(self) -> Guard {
        let word = &self.0[GUARD];
        if word.swap(1, Acquire) != 0 {
            contend(word);
        }
        Guard(word)
    }

    /// The lock of passive epochs, where the owner works it for others.
    #[inline]
    pub(super) fn lock(self) -> &'static WindowLock {
        self.lock_at(LOCK)
    }

    /// At rank 0: the lock of `rank`, where each origin works it. Those of all ranks lie together,
    /// so that locking them all touches few pages.
    #[inline]
    pub(super) fn lock_of(self, rank: i32) -> &'static WindowLock {
        self.lock_at(self.0.len() - (rank as usize + 1) * LOCK_WORDS)
    }

    #[inline]
    fn lock_at(self, position: usize) -> &'static WindowLock {
        const { assert!(size_of::<WindowLock>() <= LOCK_WORDS * size_of::<u64>()) };
        // SAFETY: it is made of words like these, which have no other use.
        unsafe { &*self.0[position..position + LOCK_WORDS].as_ptr().cast() }
    }

    /// Shows the first regions of a dynamic window to those who copy without asking.
    pub(super) fn publish(self, mut regions: impl Iterator<Item = Range<usize>>) {
        let _guard = self.guard();
        for bounds in self.0[REGIONS..PER_RANK].chunks(2) {
            let region = regions.next().unwrap_or_default();
            bounds[0].store(region.start as u64, Relaxed);
            bounds[1].store(region.end as u64, Relaxed);
        }
    }

    pub(super) fn is_published(self, start: usize, len: usize) -> bool {
        let _guard = self.guard();
        let (start, end) = (start as u64, start.saturating_add(len) as u64);
        let mut regions = self.0[REGIONS..PER_RANK].chunks(2);
        regions.any(|bounds| bounds[0].load(Relaxed) <= start && end <= bounds[1].load(Relaxed))
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.store(self.1, Release);
    }
}

#[cold]
fn contend(word: &AtomicU64) {
    spin_for(|| (word.load(Relaxed) == 0 && word.swap(1, Acquire) == 0).then_some(()))
}

fn spin_for<T>(attempt: impl Fn() -> Option<T>) -> T {
    let mut spins = 0_u32;
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        spins = spins.wrapping_add(1);
        // The holder may have lost its core to this very process.
        if spins.is_multiple_of(SPINS_PER_YIELD) {
            std::thread::yield_now();
        } else {
            std::hint::spin_loop();
        }
    }
}
