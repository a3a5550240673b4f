//! When a program that polls in vain gives up its core.
//!
//! With a core to itself it rarely does. On a crowded host it keeps the core for a *turn* of several
//! polls, since programs do their work in small steps between polls and a switch costs many steps.
//! After a few turns with no traffic it naps as well, until a message comes or for a multiple of the
//! time that others held the core. So the ranks that have work do not queue behind the idle ones.

use super::Entered;
use crate::Engine;
use std::time::{Duration, Instant};

/// With a core to itself, a loop yields once in this many fruitless polls.
const POLLS_PER_YIELD: u32 = 4096;
/// On a crowded host a turn has this many, which cost about as much as a switch.
const POLLS_PER_TURN: u32 = 16;
const TURNS_BEFORE_NAP: u32 = 2;
/// A nap is this many times as long as the yield before it, and at most [`LONGEST_NAP`].
const NAP_FACTOR: u32 = 16;
const LONGEST_NAP: Duration = Duration::from_millis(2);
/// A program that takes longer than this from poll to poll is at work.
const IDLE_STEP: Duration = Duration::from_micros(2);
/// A yield that returns sooner has found nobody else who wants the core.
const LONE_YIELD: Duration = Duration::from_micros(3);

pub(super) struct Polling {
    pub(super) fruitless_polls: u32,
    turn_began: Instant,
    /// Turns in a row without traffic, and the counts that a message to or from here changes.
    quiet_turns: u32,
    traffic: (u64, i64),
}

impl Polling {
    pub(super) fn new() -> Self {
        Self { fruitless_polls: 0, turn_began: Instant::now(), quiet_turns: 0, traffic: (0, 0) }
    }
}

impl Engine {
    /// Counts a fruitless poll, if there is plainly nothing to do, no chore is due, and the caller
    /// `is_unserved`. That comes last, since it may look at many requests.
    #[inline(always)]
    pub fn try_poll_in_vain(
        &mut self,
        is_unserved: impl FnOnce(&Self) -> Option<()>,
    ) -> Option<()> {
        let polls = self.waiting.polling.fruitless_polls + 1;
        (polls < self.polls_per_turn() && self.is_plainly_idle()).then_some(())?;
        is_unserved(self)?;
        self.lookout.try_count_poll()?;
        self.waiting.polling.fruitless_polls = polls;
        Some(())
    }

    #[inline(always)]
    fn polls_per_turn(&self) -> u32 {
        if self.waiting.crowding.is_crowded { POLLS_PER_TURN } else { POLLS_PER_YIELD }
    }
}

impl Entered<'_> {
    #[inline]
    pub(super) fn note_fruitless_poll(&mut self) {
        self.waiting.polling.fruitless_polls += 1;
        if self.waiting.polling.fruitless_polls >= self.polls_per_turn() {
            self.end_turn();
        }
    }

    #[inline(never)]
    fn end_turn(&mut self) {
        let traffic = (self.activity, self.quick_calls_left);
        let (is_crowded, polling) = (self.waiting.crowding.is_crowded, &mut self.waiting.polling);
        let now = Instant::now();
        let is_quiet = std::mem::replace(&mut polling.traffic, traffic) == traffic
            && now - polling.turn_began < IDLE_STEP * polling.fruitless_polls;
        polling.quiet_turns = if is_quiet { polling.quiet_turns.saturating_add(1) } else { 0 };
        polling.fruitless_polls = 0;
        let may_nap = is_crowded && polling.quiet_turns >= TURNS_BEFORE_NAP;
        let away = self.yield_core() - now;
        if may_nap && away > LONE_YIELD {
            self.nap(LONGEST_NAP.min(away * NAP_FACTOR));
        }
        self.waiting.polling.turn_began = Instant::now();
    }
}
