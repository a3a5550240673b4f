//! Whether something that never yields, such as a compiler, wants this rank's core.
//!
//! A yield hands it a whole time slice, while a sleeper gets the core back when it is woken. So after
//! a slow yield the rank sleeps instead for a spell, which doubles as long as slow yields recur.

use std::time::{Duration, Instant};

/// What each rank of the host may add to a yield, as when it copies its part of a large collective.
const TURN: Duration = Duration::from_micros(250);
const LONGEST_SPELL: Duration = Duration::from_millis(100);
/// After this many quick yields in a row, only one in [`TIMED_EVERY`] needs the clock.
const CALM: u64 = 64;
const TIMED_EVERY: u64 = 8;

pub(super) struct Hogs {
    slow_yield: Duration,
    spell: Duration,
    spell_ends: Instant,
    quick_yields: u64,
}

impl Hogs {
    /// A yield is slow if it takes half of the time after which a wait sleeps anyway. By default
    /// that is just under the shortest time slice.
    pub(super) fn new(sleep_after: Duration, ranks_on_host: u32) -> Self {
        let slow_yield = sleep_after / 2 + TURN * ranks_on_host;
        Self { slow_yield, spell: Duration::ZERO, spell_ends: Instant::now(), quick_yields: 0 }
    }

    pub(super) fn are_about(&self, now: Instant) -> bool {
        now < self.spell_ends
    }

    /// Whether the next yield may go untimed, in which case it counts as a quick one.
    #[inline(always)]
    pub(super) fn try_trust_yield(&mut self) -> bool {
        let is_trusted = self.quick_yields > CALM && !self.quick_yields.is_multiple_of(TIMED_EVERY);
        self.quick_yields += u64::from(is_trusted);
        is_trusted
    }

    pub(super) fn note_yield(&mut self, began: Instant, ended: Instant) {
        let took = ended - began;
        self.quick_yields += 1;
        if took >= self.slow_yield {
            self.quick_yields = 0;
            let recurs = began - self.spell_ends < self.spell;
            self.spell = LONGEST_SPELL.min(if recurs { 2 * self.spell } else { took });
            self.spell_ends = ended + self.spell;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_grow_while_slow_yields_recur_and_start_small_again() {
        let mut hogs = Hogs::new(Duration::from_millis(2), 2);
        let mut spell_after = |rest, took| {
            let began = hogs.spell_ends + Duration::from_millis(rest);
            let ended = began + Duration::from_millis(took);
            hogs.note_yield(began, ended);
            let is_in_spell = |ms: &u64| hogs.are_about(ended + Duration::from_millis(*ms));
            (0..).take_while(is_in_spell).count()
        };
        assert_eq!(spell_after(0, 1), 0);
        assert_eq!([(); 7].map(|()| spell_after(1, 3)), [3, 6, 12, 24, 48, 96, 100]);
        assert_eq!(spell_after(500, 3), 3);
    }

    #[test]
    fn yields_go_untimed_only_after_a_calm_and_never_for_long() {
        let mut hogs = Hogs::new(Duration::from_millis(2), 2);
        let untimed_before = |hogs: &mut Hogs, took| {
            let untimed = std::iter::from_fn(|| hogs.try_trust_yield().then_some(())).count();
            hogs.note_yield(hogs.spell_ends, hogs.spell_ends + Duration::from_millis(took));
            untimed
        };
        assert!((0..=CALM).all(|_| untimed_before(&mut hogs, 0) == 0));
        assert_eq!([0, 0, 3, 0].map(|took| untimed_before(&mut hogs, took)), [7, 7, 7, 0]);
    }
}
