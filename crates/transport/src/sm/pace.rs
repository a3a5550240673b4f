//! Whether to write a pair's fragments past the cache, learnt from their own timings.
//!
//! Between cores that share no cache, a plain store must first take its line back from the reader,
//! and stores that go straight to memory take half the time. Between cores that do, the reader pays
//! for them. A virtual machine hides which holds, and changes it while a job runs.

use std::time::Instant;

/// Smaller fragments never stream: their fence would cost more than their lines.
pub const MIN_PACED: usize = 2 << 10;
/// One fragment in this many is timed, in turn with each kind of store.
const SAMPLE_EVERY: u32 = 16;
/// How much slower plain stores must be. Streaming also slows the reader, which is not timed.
const HANDICAP: f32 = 1.75;

/// How to write one fragment.
#[derive(Clone, Copy)]
pub(super) struct Stores {
    pub(super) is_streaming: bool,
    pub(super) is_timed: bool,
}

/// What is known of fragments of one range of sizes.
#[derive(Default)]
pub(super) struct Pace {
    fragments: u32,
    /// The last nanoseconds a byte of plain and of streaming stores; zero until known.
    samples: [[f32; 3]; 2],
    is_streaming: bool,
}

impl Pace {
    #[inline]
    pub(super) fn next(&mut self) -> Stores {
        self.fragments = self.fragments.wrapping_add(1);
        let is_timed = super::copy::CAN_STREAM && self.fragments.is_multiple_of(SAMPLE_EVERY);
        let is_streaming = if is_timed {
            self.fragments.is_multiple_of(2 * SAMPLE_EVERY)
        } else {
            self.is_streaming
        };
        Stores { is_streaming, is_timed }
    }

    pub(super) fn time(&mut self, stores: Stores, len: usize, copy: impl FnOnce()) {
        let start = Instant::now();
        copy();
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        self.record(stores.is_streaming, start.elapsed().as_nanos() as f32 / len as f32);
    }

    fn record(&mut self, is_streaming: bool, cost: f32) {
        let samples = &mut self.samples[usize::from(is_streaming)];
        *samples = [cost, samples[0], samples[1]];
        // The median ignores a page fault or an interrupt.
        let [plain, streaming] = self.samples.map(|[a, b, c]| a.max(b).min(a.min(b).max(c)));
        self.is_streaming = streaming > 0.0 && plain > streaming * HANDICAP;
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_choice_follows_a_lasting_change_and_not_an_outlier() {
        let mut pace = Pace::default();
        let mut after = |plain: f32| {
            pace.record(true, 0.1);
            pace.record(false, plain);
            pace.is_streaming
        };
        assert_eq!([0.1, 0.1, 9.0, 0.1, 0.1].map(&mut after), [false; 5]);
        assert_eq!([0.3, 0.3, 0.3, 0.1, 0.1].map(&mut after), [false, true, true, true, false]);
    }
}
