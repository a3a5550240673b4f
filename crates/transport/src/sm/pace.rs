//! Which stores to write a pair's fragments with, learnt from their own timings.
//!
//! Between cores that share no cache, stores that go straight to memory halve a transfer's time.
//! Between cores that do, they can double it. A virtual machine hides which holds, and changes it
//! while a job runs. A string move saves a quarter on some processors, and takes six times as long on others.
//! So the writer now and then times a fragment, each kind of store in turn; the
//! reader adds the time it took to read it, and leaves its advice in shared memory. String moves are
//! timed, and then used, at both ends.

use super::copy::{HAS_KINDS, Kind, SMALL_FRAGMENT, use_strings};
use super::sync::{AtomicU64, Ordering};
use std::time::Instant;

/// Smaller fragments get plain stores: the start or the fence of the others would cost more than their lines.
pub(super) const MIN_PACED: usize = 2 << 10;
/// One fragment in this many is timed.
const SAMPLE_EVERY: u32 = 64;
const KINDS: [Kind; 3] = [Kind::Plain, Kind::Streaming, Kind::String];
/// Streaming also uses up memory bandwidth.
const HANDICAPS: [f32; 3] = [1.0, 1.1, 1.0];
/// A string move that takes this many times as long as the best gets one of so many of its turns.
const HOPELESS: f32 = 2.0;
const TURNS_WHEN_HOPELESS: u32 = 16;
/// The advice has a byte for each size: the kind, and these flags.
const IS_STRING_HOPELESS: u8 = 4;
const STREAMING_BEATS_PLAIN: u8 = 8;

/// How to write one fragment.
#[derive(Clone, Copy)]
pub(super) struct Stores {
    pub(super) kind: Kind,
    pub(super) is_timed: bool,
}

/// What a timed fragment tells its reader: nanoseconds, then the kind of store. Never zero.
pub(super) type Sample = u64;

/// The writer's part.
pub(super) struct Pace {
    advice: &'static AtomicU64,
    last_read: [u8; 8],
    fragments: [u32; 2],
}

/// The reader's part.
pub(super) struct Judge {
    advice: &'static AtomicU64,
    /// For each size and kind of store, the last nanoseconds a byte; zero until known.
    costs: [[[f32; 3]; KINDS.len()]; 2],
    /// The timed fragment that is being read, its length, and since when.
    reading: Option<(Sample, usize, Instant)>,
}

fn class(len: usize) -> usize {
    usize::from(len > SMALL_FRAGMENT)
}

/// That of a sample, or of a byte of advice.
fn kind_of(bits: u64) -> Kind {
    KINDS[bits as usize & 3]
}

impl Pace {
    pub(super) fn new(advice: &'static AtomicU64) -> Self {
        Self { advice, last_read: [0; 8], fragments: [0; 2] }
    }

    /// Data that is packed would gain nothing from a string move after that.
    #[inline]
    fn advised(&self, len: usize, is_packed: bool) -> Kind {
        match self.last_read[class(len)] {
            advice if !is_packed => kind_of(advice.into()),
            advice if advice & STREAMING_BEATS_PLAIN != 0 => Kind::Streaming,
            _ => Kind::Plain,
        }
    }

    /// Whether the next fragment of this sort is written with plain stores, and not timed.
    #[inline]
    pub(super) fn is_next_plain(&self, len: usize, is_packed: bool) -> bool {
        self.advised(len, is_packed) == Kind::Plain
            && !self.fragments[class(len)].wrapping_add(1).is_multiple_of(SAMPLE_EVERY)
    }

    #[inline]
    pub(super) fn next(&mut self, len: usize, is_packed: bool) -> Stores {
        let count = &mut self.fragments[class(len)];
        *count = count.wrapping_add(1);
        if HAS_KINDS && count.is_multiple_of(SAMPLE_EVERY) {
            self.last_read = self.advice.load(Ordering::Relaxed).to_le_bytes();
            let turn = *count / SAMPLE_EVERY;
            let kind = KINDS[turn as usize % KINDS.len()];
            let has_hope = self.last_read[class(len)] & IS_STRING_HOPELESS == 0
                || turn.is_multiple_of(TURNS_WHEN_HOPELESS);
            if kind != Kind::String || (has_hope && !is_packed) {
                return Stores { kind, is_timed: true };
            }
        }
        Stores { kind: self.advised(len, is_packed), is_timed: false }
    }
}

impl Stores {
    pub(super) fn time(self, copy: impl FnOnce()) -> Sample {
        let start = Instant::now();
        copy();
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        (start.elapsed().as_nanos() as u64 + 1) << 2 | self.kind as u64
    }
}

impl Judge {
    pub(super) fn new(advice: &'static AtomicU64) -> Self {
        Self { advice, costs: Default::default(), reading: None }
    }

    #[cold]
    pub(super) fn begin(&mut self, sample: Sample, len: usize) {
        use_strings(kind_of(sample) == Kind::String);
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
            self.record(len, kind_of(sample), (sample >> 2) + start.elapsed().as_nanos() as u64);
        }
    }

    fn record(&mut self, len: usize, kind: Kind, nanoseconds: u64) {
        let costs = &mut self.costs[class(len)][kind as usize];
        *costs = [nanoseconds as f32 / len as f32, costs[0], costs[1]];
        let [small, large] = self.costs.map(advise);
        use_strings(kind_of(large.into()) == Kind::String);
        self.advice.store(u16::from_le_bytes([small, large]).into(), Ordering::Relaxed);
    }
}

fn advise(costs: [[f32; 3]; KINDS.len()]) -> u8 {
    // The median ignores a page fault or an interrupt.
    let median = |[a, b, c]: [f32; 3]| a.max(b).min(a.min(b).max(c));
    let cost = |kind: Kind| median(costs[kind as usize]) * HANDICAPS[kind as usize];
    let better =
        |kind, rival| if cost(rival) > 0.0 && cost(rival) < cost(kind) { rival } else { kind };
    let for_packed = better(Kind::Plain, Kind::Streaming);
    let best = better(for_packed, Kind::String);
    let is_hopeless = cost(best) > 0.0 && cost(Kind::String) > HOPELESS * cost(best);
    best as u8
        | if is_hopeless { IS_STRING_HOPELESS } else { 0 }
        | if for_packed == Kind::Streaming { STREAMING_BEATS_PLAIN } else { 0 }
}

#[cfg(all(test, not(loom), target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn the_writer_follows_a_lasting_change_and_not_an_outlier() {
        static ADVICE: AtomicU64 = AtomicU64::new(0);
        let (mut pace, mut judge) = (Pace::new(&ADVICE), Judge::new(&ADVICE));
        let mut after = |plain, string| {
            for (kind, cost) in KINDS.into_iter().zip([plain, 500, string]) {
                judge.record(4096, kind, cost);
            }
            while !pace.next(4096, false).is_timed {}
            pace.next(4096, false).kind
        };
        use Kind::*;
        assert_eq!([400, 400, 9000, 400, 400].map(|it| after(it, 700)), [Plain; 5]);
        let expected = [Plain, Streaming, Streaming, Streaming, Plain];
        assert_eq!([900, 900, 900, 400, 400].map(|it| after(it, 700)), expected);
        assert_eq!([300, 300, 300].map(|it| after(400, it)), [Plain, String, String]);
    }

    #[test]
    fn packed_data_gets_the_best_of_the_other_stores_when_string_moves_win() {
        for (plain, expected) in [(400, Kind::Plain), (900, Kind::Streaming)] {
            let advice = Box::leak(Box::new(AtomicU64::new(0)));
            let (mut pace, mut judge) = (Pace::new(advice), Judge::new(advice));
            for (kind, cost) in KINDS.into_iter().zip([plain, 500, 300]).cycle().take(9) {
                judge.record(4096, kind, cost);
            }
            assert!((0..1000).all(|_| pace.next(4096, true).kind != Kind::String));
            assert_eq!(pace.next(4096, true).kind, expected);
            assert_eq!(pace.next(4096, false).kind, Kind::String);
        }
    }

    #[test]
    fn a_string_move_that_is_far_slower_is_seldom_tried() {
        static ADVICE: AtomicU64 = AtomicU64::new(0);
        let (mut pace, mut judge) = (Pace::new(&ADVICE), Judge::new(&ADVICE));
        let mut strings = 0;
        for _ in 0..100_000 {
            let Stores { kind, is_timed } = pace.next(4096, false);
            strings += usize::from(kind == Kind::String);
            if is_timed {
                judge.record(4096, kind, [400, 500, 2400][kind as usize]);
            }
        }
        assert!((10..40).contains(&strings), "{strings}");
    }
}
