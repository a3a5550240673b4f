//! Whether to write a pair's fragments past the cache, learnt from their own timings.
//!
//! Between cores that share no cache, stores that go straight to memory halve a transfer's time.
//! Between cores that do, they can double it. A virtual machine hides which holds, and changes it
//! while a job runs. So the writer now and then times a fragment, each kind of store in turn; the
//! reader adds the time it took to read it, and leaves its advice in shared memory.

use super::sync::{AtomicU64, Ordering};
use std::time::Instant;

/// Smaller fragments never stream: their fence would cost more than their lines.
pub(super) const MIN_PACED: usize = 2 << 10;
/// Fragments up to this size are paced apart from larger ones.
const SMALL_FRAGMENT: usize = 8 << 10;
/// One fragment in this many is timed.
const SAMPLE_EVERY: u32 = 64;
/// How much slower plain stores must be, since streaming also uses up memory bandwidth.
const HANDICAP: f32 = 1.1;

/// How to write one fragment.
#[derive(Clone, Copy)]
pub(super) struct Stores {
    pub(super) is_streaming: bool,
    pub(super) is_timed: bool,
}

/// What a timed fragment tells its reader: nanoseconds, then the kind of store. Never zero.
pub(super) type Sample = u64;

/// The writer's part.
pub(super) struct Pace {
    advice: &'static AtomicU64,
    /// A bit for each size, as last read.
    streaming: u64,
    fragments: [u32; 2],
}

/// The reader's part.
pub(super) struct Judge {
    advice: &'static AtomicU64,
    /// For each size and kind of store, the last nanoseconds a byte; zero until known.
    costs: [[[f32; 3]; 2]; 2],
    /// The timed fragment that is being read, its length, and since when.
    reading: Option<(Sample, usize, Instant)>,
}

fn class(len: usize) -> usize {
    usize::from(len > SMALL_FRAGMENT)
}

impl Pace {
    pub(super) fn new(advice: &'static AtomicU64) -> Self {
        Self { advice, streaming: 0, fragments: [0; 2] }
    }

    /// Whether the next fragment of this length is written with plain stores, and not timed.
    #[inline]
    pub(super) fn is_next_plain(&self, len: usize) -> bool {
        self.streaming >> class(len) & 1 == 0
            && !self.fragments[class(len)].wrapping_add(1).is_multiple_of(SAMPLE_EVERY)
    }

    #[inline]
    pub(super) fn next(&mut self, len: usize) -> Stores {
        let count = &mut self.fragments[class(len)];
        *count = count.wrapping_add(1);
        if super::copy::CAN_STREAM && count.is_multiple_of(SAMPLE_EVERY) {
            self.streaming = self.advice.load(Ordering::Relaxed);
            return Stores { is_streaming: count.is_multiple_of(2 * SAMPLE_EVERY), is_timed: true };
        }
        Stores { is_streaming: self.streaming >> class(len) & 1 == 1, is_timed: false }
    }
}

impl Stores {
    pub(super) fn time(self, copy: impl FnOnce()) -> Sample {
        let start = Instant::now();
        copy();
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        (start.elapsed().as_nanos() as u64 + 1) << 1 | u64::from(self.is_streaming)
    }
}

impl Judge {
    pub(super) fn new(advice: &'static AtomicU64) -> Self {
        Self { advice, costs: Default::default(), reading: None }
    }

    #[cold]
    pub(super) fn begin(&mut self, sample: Sample, len: usize) {
        self.reading = Some((sample, len, Instant::now()));
    }

    /// Called when any frame is released.
    #[inline(always)]
    pub(super) fn end(&mut self) {
        if self.reading.is_some() {
            self.end_timed();
        }
    }

    #[cold]
    fn end_timed(&mut self) {
        if let Some((sample, len, start)) = self.reading.take() {
            self.record(len, sample & 1 == 1, (sample >> 1) + start.elapsed().as_nanos() as u64);
        }
    }

    fn record(&mut self, len: usize, is_streaming: bool, nanoseconds: u64) {
        let costs = &mut self.costs[class(len)][usize::from(is_streaming)];
        *costs = [nanoseconds as f32 / len as f32, costs[0], costs[1]];
        // The median ignores a page fault or an interrupt.
        let median = |[a, b, c]: [f32; 3]| a.max(b).min(a.min(b).max(c));
        let [small, large] = self.costs.map(|costs| {
            let [plain, streaming] = costs.map(median);
            u64::from(streaming > 0.0 && plain > streaming * HANDICAP)
        });
        self.advice.store(small | large << 1, Ordering::Relaxed);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_writer_follows_a_lasting_change_and_not_an_outlier() {
        static ADVICE: AtomicU64 = AtomicU64::new(0);
        let (mut pace, mut judge) = (Pace::new(&ADVICE), Judge::new(&ADVICE));
        let mut after = |plain| {
            judge.record(4096, true, 500);
            judge.record(4096, false, plain);
            while !pace.next(4096).is_timed && super::super::copy::CAN_STREAM {}
            pace.next(4096).is_streaming
        };
        assert_eq!([400, 400, 9000, 400, 400].map(&mut after), [false; 5]);
        let expected =
            [false, true, true, true, false].map(|it| it && super::super::copy::CAN_STREAM);
        assert_eq!([900, 900, 900, 400, 400].map(&mut after), expected);
    }
}
