//! Whether something that never yields, such as a compiler, wants this rank's core.
//!
//! A yield hands it a whole time slice, while a sleeper gets the core back when it is woken. So after
//! a slow yield the rank sleeps instead for a spell, which doubles as long as slow yields recur.

use std::time::{Duration, Instant};

/// What each rank of the host may add to a yield, as when it copies its part of a large collective.
const TURN: Duration = Duration::from_micros(250);
const LONGEST_SPELL: Duration = Duration::from_millis(100);

pub(super) struct Hogs {
    slow_yield: Duration,
    spell: Duration,
    spell_ends: Instant,
}

impl Hogs {
    /// A yield is slow if it takes half of the time after which a wait sleeps anyway. By default
    /// that is just under the shortest time slice.
    pub(super) fn new(sleep_after: Duration, ranks_on_host: u32) -> Self {
        let slow_yield = sleep_after / 2 + TURN * ranks_on_host;
        Self { slow_yield, spell: Duration::ZERO, spell_ends: Instant::now() }
    }

    pub(super) fn are_about(&self, now: Instant) -> bool {
        now < self.spell_ends
    }

    pub(super) fn note_yield(&mut self, began: Instant, ended: Instant) {
        let took = ended - began;
        if took >= self.slow_yield {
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
}
