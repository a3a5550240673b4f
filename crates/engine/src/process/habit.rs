//! Whether the program computes while it has operations open, learnt from what it did last.
//!
//! An *episode* lasts from a call that returns with pressing work until the program waits, or the work
//! is done. Handing that work to the helper costs a few microseconds, which a program that waits at once
//! would pay for nothing. So it is handed over only if a recent episode had a long absence.

use ferry_params::Settings;
use std::time::{Duration, Instant};

/// An absence is long if it takes several times what a helper's visit costs.
const LONG: Duration = Duration::from_micros(50);
/// One long absence is remembered for this many episodes.
const MEMORY: u32 = 32;
/// But not past this many calls in a row with no long absence between them.
const FLOOD: u32 = 1024;
/// One in this many of the cheapest episodes is timed.
const SAMPLED: u32 = 8;

pub(super) struct Habit {
    /// The user's answer, which nothing changes.
    pinned: Option<bool>,
    episodes: u32,
    episodes_left: u32,
    /// Until then the program is only presumed to compute.
    has_been_absent: bool,
    calls_in_a_row: u32,
    is_in_episode: bool,
    /// During an absence: when it began.
    left_at: Option<Instant>,
}

impl Habit {
    pub(super) fn new(settings: &Settings) -> Self {
        let pinned = settings.get(&ferry_params::wait::OVERLAP).parse().ok();
        Self {
            pinned,
            episodes: 0,
            episodes_left: MEMORY,
            has_been_absent: false,
            calls_in_a_row: 0,
            is_in_episode: false,
            left_at: None,
        }
    }

    #[inline]
    pub(super) fn computes(&self) -> bool {
        self.pinned.unwrap_or(self.episodes_left > 0)
    }

    #[inline]
    pub(super) fn is_known_to_compute(&self) -> bool {
        self.pinned.unwrap_or(self.episodes_left > 0 && self.has_been_absent)
    }

    #[inline(always)]
    pub(super) fn is_in_episode(&self) -> bool {
        self.is_in_episode
    }

    #[inline(always)]
    pub(super) fn is_absent(&self) -> bool {
        self.left_at.is_some()
    }

    /// A call returns with pressing work. Unless that is `costly`, reading the clock would show, so
    /// while the program does not compute only some episodes are timed.
    #[inline]
    pub(super) fn note_leaving(&mut self, is_costly: bool, clock: impl FnOnce() -> Instant) {
        // The top bits of this sequence follow no period that a program's could match.
        let is_sampled = self.episodes.wrapping_mul(0x9e37_79b9) < u32::MAX / SAMPLED;
        self.is_in_episode = true;
        self.left_at = (is_costly || is_sampled || self.episodes_left > 0).then(clock);
    }

    #[inline]
    pub(super) fn end_episode(&mut self) {
        self.episodes_left = self.episodes_left.saturating_sub(1);
        (self.is_in_episode, self.calls_in_a_row) = (false, 0);
        self.episodes = self.episodes.wrapping_add(1);
    }

    /// The helper may have had the program's core for `time`, which is then no sign of computing.
    pub(super) fn excuse(&mut self, time: Duration) {
        self.left_at.iter_mut().for_each(|left_at| *left_at += time);
    }

    #[inline]
    pub(super) fn note_return(&mut self, now: Instant) {
        if self.left_at.take().is_some_and(|left_at| now - left_at >= LONG) {
            (self.episodes_left, self.calls_in_a_row, self.has_been_absent) = (MEMORY, 0, true);
        } else if self.calls_in_a_row == FLOOD {
            self.episodes_left = 0;
        } else {
            self.calls_in_a_row += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn episode(habit: &mut Habit, calls: u32, absence: Duration, excused: Duration) -> bool {
        let now = Instant::now();
        for _ in 0..calls {
            habit.note_leaving(true, || now);
            habit.excuse(excused);
            habit.note_return(now + absence);
        }
        habit.end_episode();
        habit.computes()
    }

    #[test]
    fn one_long_absence_is_remembered_for_a_while() {
        let (mut habit, none) = (Habit::new(&Settings::default()), Duration::ZERO);
        assert!(habit.computes() && !habit.is_known_to_compute());
        for _ in 0..2 {
            assert!(episode(&mut habit, 6, LONG, none) && habit.is_known_to_compute());
            assert!((2..MEMORY).all(|_| episode(&mut habit, 6, none, none)));
            assert!(!episode(&mut habit, 6, none, none));
            assert!(!episode(&mut habit, 6, LONG, LONG / 2), "the helper took that time");
        }
        assert!(episode(&mut habit, 1, LONG, none));
        assert!(!episode(&mut habit, FLOOD + 1, none, none));
    }
}
