//! When a program that polls in vain gives up its core.
//!
//! With a core to itself it rarely does. On a crowded host it keeps the core for a *turn* of several
//! polls, since programs do their work in small steps between polls and a switch costs many steps.
//! After a few turns with no traffic it naps as well, until a message comes or for a multiple of the
//! time that others held the core. So the ranks that have work do not queue behind the idle ones.

use super::wait::Waiting;
use super::{Entered, State};
use crate::awaited::Awaited;
use crate::engine::Engine;
use ferry_endpoint::{CommId, Source};
use std::time::{Duration, Instant};

/// A call that does not wait takes at most this many steps of progress.
const STEPS_PER_POLL: usize = 64;
/// So many steps in a row show a flood of messages.
const FLOOD: usize = 16;
/// A fruitless step takes about as long as a look at this many requests.
const REQUESTS_PER_STEP: usize = 8;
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
    fruitless_polls: u32,
    turn_began: Instant,
    /// Turns in a row without traffic, and the counts that a message to or from here changes.
    quiet_turns: u32,
    traffic: (u64, i64),
}

impl Polling {
    pub(super) fn new() -> Self {
        Self { fruitless_polls: 0, turn_began: Instant::now(), quiet_turns: 0, traffic: (0, 0) }
    }

    /// Whether the program has lately been polling in vain.
    #[inline]
    pub(super) fn is_under_way(&self) -> bool {
        self.fruitless_polls > 0
    }
}

impl Entered<'_> {
    /// Makes what progress can be made at once, stopping when `look` finds something. A loop of
    /// fruitless calls gives up the core like any wait.
    #[inline(always)]
    pub fn poll_for<T>(&mut self, look: impl FnMut(&mut Engine) -> Option<T>) -> Option<T> {
        self.poll_on(None, STEPS_PER_POLL, look)
    }

    /// The same for a look at `count` requests, which earns as many steps.
    #[inline(always)]
    pub fn poll_for_many<T>(
        &mut self,
        count: usize,
        look: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Option<T> {
        self.poll_on(None, count.max(STEPS_PER_POLL), look)
    }

    /// Takes what has come, for a call that must look at all of `count` requests. It outlasts a gap in
    /// a flood for about as long as that look takes, or a loop of such calls would make one for each ringful.
    pub fn take_in(&mut self, most_steps: usize, count: usize) {
        let (mut steps, mut patience) = (0, count / REQUESTS_PER_STEP);
        while steps < most_steps {
            if self.poll() {
                steps += 1;
            } else if steps >= FLOOD && patience > 0 {
                patience -= 1;
            } else {
                break;
            }
        }
    }

    /// [`Self::poll_for`] for a program that may be spinning on a window. No frame shows what it gets done there.
    pub(crate) fn poll_beside_window(&mut self) {
        self.state().lookout.excuse_polls();
        self.poll_for(|_| None::<()>);
    }

    /// The same for a probe.
    #[inline(always)]
    pub(crate) fn poll_for_message<T>(
        &mut self,
        comm: CommId,
        from: Source,
        look: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Option<T> {
        self.poll_on(Some((comm, from)), STEPS_PER_POLL, look)
    }

    #[inline(always)]
    fn poll_on<T>(
        &mut self,
        probe: Option<(CommId, Source)>,
        most_steps: usize,
        mut look: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Option<T> {
        let mut steps = 0;
        loop {
            if let Some(found) = look(self) {
                self.state().waiting.polling.fruitless_polls = 0;
                self.endpoint.count_quick_call();
                return Some(found);
            }
            let is_idle = self.endpoint.is_plainly_idle() && self.deferred.is_empty();
            if is_idle || steps == most_steps || !self.aside(Self::take_step) {
                break;
            }
            steps += 1;
        }
        if steps == 0 {
            self.note_fruitless_poll(probe);
        }
        None
    }

    #[inline(always)]
    fn note_fruitless_poll(&mut self, probe: Option<(CommId, Source)>) {
        if self.state().lookout.count_poll() {
            self.aside(move |this| {
                let probe = probe.as_ref().map(|(comm, from)| Awaited::Message(*comm, from));
                this.with_lookout(|lookout, caller| lookout.tend_poll(caller, probe));
                this.review_budget(probe, None);
                let State { engine, waiting, .. } = this.state();
                waiting.summon(&mut engine.endpoint, Instant::now(), Duration::MAX);
            });
        }
        let Waiting { polling, crowding, .. } = &mut self.state().waiting;
        polling.fruitless_polls += 1;
        if polling.fruitless_polls
            >= if crowding.is_crowded { POLLS_PER_TURN } else { POLLS_PER_YIELD }
        {
            self.aside(Self::end_turn);
        }
    }

    fn take_step(&mut self) -> bool {
        let has_moved = self.poll();
        if has_moved && !self.endpoint.expects_frames() {
            self.endpoint.publish_absence(false);
        }
        has_moved
    }

    fn end_turn(&mut self) {
        let traffic = (self.endpoint.activity(), self.endpoint.quick_calls_left());
        let (now, Waiting { polling, crowding, .. }) = (Instant::now(), &mut self.state().waiting);
        let is_quiet = std::mem::replace(&mut polling.traffic, traffic) == traffic
            && now - polling.turn_began < IDLE_STEP * polling.fruitless_polls;
        polling.quiet_turns = if is_quiet { polling.quiet_turns.saturating_add(1) } else { 0 };
        polling.fruitless_polls = 0;
        let may_nap = crowding.is_crowded && polling.quiet_turns >= TURNS_BEFORE_NAP;
        let away = self.yield_core() - now;
        if may_nap && away > LONE_YIELD {
            self.nap(LONGEST_NAP.min(away * NAP_FACTOR));
        }
        self.state().waiting.polling.turn_began = Instant::now();
    }
}
