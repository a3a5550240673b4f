//! What a send to one peer costs, and whether sends come so fast that they should share one.
//!
//! No library says whether it reaches a peer by a system call, so a few sends are timed.

use std::time::{Duration, Instant};

/// A send is slow if it takes this long, and a nanosecond for each [`BYTES_PER_NANOSECOND`].
const SLOW_NANOSECONDS: usize = 1000;
const BYTES_PER_NANOSECOND: usize = 4;
/// The time of a longer send says little about its fixed cost.
const LONGEST_SCORED: usize = 8 << 10;
/// While sends are quick, one in this many is timed.
const SAMPLED: u16 = 128;
/// A slow send adds one to the score and a quick one halves it. Above half of this, sends are costly.
const TOP_SCORE: u8 = 8;
/// A pair, such as a size and then the data, is too common to hold back.
const LEADERS: u8 = 2;
/// Where sends are quick, only a flood gains: this many frames, each this small, with no answer.
const FLOOD: u8 = 6;
const LONGEST_IN_FLOOD: usize = 256;
/// A frame that follows the last send this closely is part of a burst.
const GAP: Duration = Duration::from_micros(2);

#[derive(Default)]
pub struct Pace {
    score: u8,
    /// Sends in quick succession, with nothing heard in between.
    run: u8,
    /// Frames since the last one heard, however far apart.
    unanswered: u8,
    last_send: Option<Instant>,
}

impl Pace {
    #[inline(always)]
    pub fn is_costly(&self) -> bool {
        self.score > TOP_SCORE / 2
    }

    /// Counts the frame with this number and length, and says whether to time it.
    #[inline(always)]
    pub fn wants_timing(&mut self, sequence: u16, len: usize) -> bool {
        self.unanswered = self.unanswered.saturating_add(1);
        self.score > 0 || sequence.is_multiple_of(SAMPLED) || self.may_be_flood(len)
    }

    /// Notes a send of `len` bytes. One that is not over may have been quick only for being queued.
    pub fn note_send(&mut self, len: usize, is_over: bool, began: Instant, ended: Instant) {
        let slow = Duration::from_nanos((SLOW_NANOSECONDS + len / BYTES_PER_NANOSECOND) as u64);
        let is_slow = ended - began > slow;
        if len <= LONGEST_SCORED && (is_over || is_slow) {
            self.score = if is_slow { TOP_SCORE.min(self.score + 1) } else { self.score / 2 };
        }
        self.run = if self.follows_closely(began) { self.run.saturating_add(1) } else { 1 };
        self.last_send = Some(ended);
    }

    pub fn note_bundle(&mut self, ended: Instant) {
        self.last_send = Some(ended);
    }

    /// What follows an arrival is an answer, not more of the same.
    #[inline(always)]
    pub fn note_arrival(&mut self) {
        (self.run, self.unanswered) = (0, 0);
    }

    /// Whether a frame should wait for others to share its send.
    pub fn is_bursting(&self, len: usize, now: Instant) -> bool {
        (self.is_costly() || self.may_be_flood(len))
            && self.run >= LEADERS
            && self.follows_closely(now)
    }

    #[inline(always)]
    fn may_be_flood(&self, len: usize) -> bool {
        self.unanswered > FLOOD && len <= LONGEST_IN_FLOOD
    }

    fn follows_closely(&self, now: Instant) -> bool {
        self.last_send.is_some_and(|last| now - last < GAP)
    }
}

#[test]
fn only_a_close_run_of_slow_sends_is_a_burst() {
    let mut now = Instant::now();
    let mut send = |pace: &mut Pace, pause, nanoseconds| {
        let began = now + Duration::from_nanos(pause);
        now = began + Duration::from_nanos(nanoseconds);
        pace.note_send(8, true, began, now);
        pace.is_bursting(8, now)
    };
    let mut pace = Pace::default();
    assert!((0..20).all(|_| !send(&mut pace, 50, 100)), "quick sends");
    assert!((0..20).all(|_| !send(&mut pace, 9000, 5000)) && pace.is_costly(), "lone sends");
    assert!(send(&mut pace, 50, 5000));
    pace.note_arrival();
    assert!(!send(&mut pace, 50, 5000), "the second of a pair");
    assert!(send(&mut pace, 50, 5000));
    assert!(!send(&mut pace, 50, 100) && !pace.is_costly(), "the earlier sends were merely cold");
}

#[test]
fn quick_sends_are_a_burst_only_if_small_many_and_close() {
    let first_held = |len, pause| {
        let (mut pace, mut now) = (Pace::default(), Instant::now());
        (1..100).find(|&sequence| {
            now += Duration::from_nanos(pause);
            let is_timed = pace.wants_timing(sequence, len);
            let is_held = is_timed && pace.is_bursting(len, now);
            is_timed.then(|| pace.note_send(len, true, now, now));
            is_held
        })
    };
    assert_eq!(
        [first_held(8, 50), first_held(1000, 50), first_held(8, 9000)],
        [Some(9), None, None]
    );
}
