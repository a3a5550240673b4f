//! Waiting: spin, then yield, then sleep.
//!
//! When ranks outnumber cores the spinning is left out, since the peer may need this very core.
//! Of several waiting threads one sleeps on the transports, and the rest wait for it to wake.

use super::Entered;
use super::crowding::Crowding;
use super::hogs::Hogs;
use super::polling::Polling;
use crate::diagnosis::{TICK, Vigil};
use crate::p2p::{Look, PATIENCE, Source};
use crate::window::WindowWait;
use crate::{CONTEXT_LANES, CommId, Engine, RequestId, Work};
use ferry_bootstrap::Job;
use ferry_params::Settings;
use std::time::{Duration, Instant};

/// The clock is read once in this many spins.
const SPINS_PER_LOOK: u32 = 64;
/// How many steps of progress a nonblocking call may make.
const STEPS_PER_POLL: usize = 64;
/// How many frames a wait takes from the one ring it is after, before it serves all peers again.
const FOCUS: u32 = 256;
/// How many of those each pause counts for.
const FOCUS_PER_PAUSE: u32 = 32;
/// The length of a sleep that nothing is sure to interrupt.
const NAP: Duration = Duration::from_micros(500);

/// What a thread waits for.
#[derive(Clone, Copy)]
pub enum Awaited<'a> {
    /// One of these requests.
    AnyOf(&'a [RequestId]),
    /// A message, in a blocking probe.
    Message(CommId, &'a Source),
    /// The ranks of a window.
    Window(&'a WindowWait),
    /// Something that follows from a frame or from [`Engine::note_activity`], in words.
    Event(&'a str),
    /// Something that changes unannounced, such as a word of shared memory, in words.
    Polled(&'a str),
}

/// How this rank waits, and who is waiting.
pub(crate) struct Waiting {
    pub(super) crowding: Crowding,
    spin: Duration,
    sleep_after: Duration,
    wakes_to_report: bool,
    pub(super) polling: Polling,
    hogs: Hogs,
    /// While a thread sleeps: the engine's activity when it was last told to look.
    sleeper: Option<u64>,
    /// How many threads are in a blocking call and past their first look.
    waiters: u32,
}

/// How long one wait has found nothing to do.
#[derive(Default)]
struct Patience {
    spins: u32,
    since: Option<Instant>,
    is_yielding: bool,
}

impl Waiting {
    pub(crate) fn new(settings: &Settings, job: &Job) -> Self {
        let microseconds =
            |parameter| Duration::from_micros(settings.get::<usize>(parameter) as u64);
        let crowding = Crowding::new(settings, job);
        let sleep_after = microseconds(&ferry_params::wait::SLEEP_AFTER_MICROSECONDS);
        Self {
            spin: microseconds(&ferry_params::wait::SPIN_MICROSECONDS),
            sleep_after,
            polling: Polling::new(),
            crowding,
            hogs: Hogs::new(sleep_after, job.local_ranks().len() as u32),
            wakes_to_report: settings.get(&ferry_params::wait::WAKES_TO_REPORT),
            sleeper: None,
            waiters: 0,
        }
    }
}

impl Engine {
    /// Whether this thread may keep the core and the engine while it waits a moment.
    #[inline(always)]
    pub(crate) fn may_spin(&self) -> bool {
        !self.waiting.crowding.is_crowded && self.waiting.waiters == 0
    }

    /// Tells the budget of a wait or a poll that has found nothing. True if that let senders go on.
    #[inline]
    fn note_look_in_vain(&mut self, on: Option<Awaited>, blocked_for: Option<Duration>) -> bool {
        self.messaging.wants_reviews() && {
            let sender = |from: &Source| {
                from.peer.filter(|_| from.pattern.context.is_multiple_of(CONTEXT_LANES))
            };
            let sender_of = |id: &RequestId| match &self.requests.get(*id)?.work {
                Work::Receive(receive) => sender(&receive.from),
                _ => None,
            };
            let senders: Option<Vec<_>> = match on {
                Some(Awaited::Message(_, from)) => sender(from).map(|peer| vec![peer]),
                Some(Awaited::AnyOf(ids)) => ids.iter().map(sender_of).collect(),
                None => self.messaging.oldest_posted().map(|id| sender_of(&id)).collect(),
                Some(_) => None,
            };
            self.review_budget(Look { blocked_for, senders: &senders.unwrap_or_default() })
        }
    }

    /// Wakes the sleeping thread if anything has happened since it went to sleep.
    #[inline]
    pub(super) fn alert_sleeper(&mut self) {
        if let Some(seen) = &mut self.waiting.sleeper
            && std::mem::replace(seen, self.activity) != self.activity
        {
            self.router.sm.alarm().wake_self();
        }
    }
}

impl Entered<'_> {
    /// Makes progress until `look` finds something.
    #[inline]
    pub fn wait_until<T>(
        &mut self,
        awaited: Awaited<'_>,
        mut look: impl FnMut(&mut Engine) -> Option<T>,
    ) -> T {
        let (mut patience, mut vigil, mut focus) = (Patience::default(), None, FOCUS);
        let mut profiled_since = None;
        loop {
            if self.is_wanted() {
                self.give_way();
            }
            if let Some(found) = look(self) {
                self.lookout.end_vigil(&vigil);
                if let Some(began) = profiled_since {
                    self.count_wait(awaited, began);
                }
                return found;
            }
            if self.poll_awaited(awaited, &mut focus) {
                patience = Patience::default();
            } else if self.may_spin() && !patience.is_yielding && patience.spins < SPINS_PER_LOOK {
                patience.spins += 1;
                std::hint::spin_loop();
            } else {
                focus = focus.saturating_sub(FOCUS_PER_PAUSE);
                if self.profiler.is_some() {
                    profiled_since.get_or_insert_with(Instant::now);
                }
                self.pause(&mut patience, &mut vigil, awaited);
            }
        }
    }

    /// Makes what progress can be made at once, stopping when `look` finds something. A loop of
    /// fruitless calls gives up the core like any wait.
    #[inline]
    pub fn poll_for<T>(&mut self, look: impl FnMut(&mut Engine) -> Option<T>) -> Option<T> {
        self.poll_on(None, look)
    }

    /// The same for a probe.
    #[inline]
    pub(crate) fn poll_for_message<T>(
        &mut self,
        comm: CommId,
        from: &Source,
        look: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Option<T> {
        self.poll_on(Some((comm, from)), look)
    }

    #[inline(always)]
    fn poll_on<T>(
        &mut self,
        probe: Option<(CommId, &Source)>,
        mut look: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Option<T> {
        for step in 0..=STEPS_PER_POLL {
            if let Some(found) = look(self) {
                self.waiting.polling.fruitless_polls = 0;
                self.count_quick_call();
                return Some(found);
            }
            if step == STEPS_PER_POLL || !self.poll() {
                if step == 0 {
                    if self.lookout.count_poll() {
                        let probe = probe.map(|(comm, from)| Awaited::Message(comm, from));
                        self.tend_poll(probe);
                        self.note_look_in_vain(probe, None);
                    }
                    self.note_fruitless_poll();
                }
                break;
            }
        }
        None
    }

    /// One step of progress, deferred work included. False if there was nothing to do.
    #[inline]
    pub fn poll(&mut self) -> bool {
        let has_moved = self.progress();
        if self.deferred.is_empty() { has_moved } else { self.run_deferred() }
    }

    /// The same, on the awaited receive alone while there is `focus` left.
    #[inline]
    fn poll_awaited(&mut self, awaited: Awaited<'_>, focus: &mut u32) -> bool {
        if let Awaited::AnyOf(&[id]) = awaited
            && *focus > 0
            && let Some(has_moved) = self.progress_only(id)
        {
            *focus -= u32::from(has_moved);
            return has_moved;
        }
        self.poll()
    }

    #[inline(never)]
    fn run_deferred(&mut self) -> bool {
        while let Some(work) = self.deferred.pop_front() {
            work(self);
        }
        true
    }

    /// The engine has been held since `look` last found nothing, or a wake-up could be lost.
    #[inline(never)]
    fn pause(&mut self, patience: &mut Patience, vigil: &mut Vigil, awaited: Awaited<'_>) {
        let now = Instant::now();
        let blocked_for = vigil.map_or(Duration::ZERO, |(since, _)| now - since);
        if self.tend_wait(vigil, now, awaited)
            || self.note_look_in_vain(Some(awaited), Some(blocked_for))
        {
            return;
        }
        let waited = now - *patience.since.get_or_insert(now);
        patience.spins = 0;
        patience.is_yielding = !self.may_spin() || waited >= self.waiting.spin;
        self.waiting.waiters += 1;
        let is_yield_costly = patience.is_yielding && self.waiting.hogs.are_about(now);
        if is_yield_costly || waited >= self.waiting.sleep_after {
            if self.sleep(awaited) {
                *patience = Patience::default();
            }
        } else if patience.is_yielding {
            let back = self.yield_core();
            self.waiting.hogs.note_yield(now, back);
        }
        self.waiting.waiters -= 1;
    }

    /// Gives up a crowded core once, unless a wait would rather sleep or has to be measured.
    #[inline(always)]
    pub(crate) fn try_pass_turn(&mut self) -> bool {
        let Waiting { crowding, sleep_after, .. } = &self.waiting;
        if !crowding.is_crowded || sleep_after.is_zero() || self.profiler.is_some() {
            return false;
        }
        if self.waiting.hogs.try_trust_yield() {
            self.yield_untimed();
            return true;
        }
        let now = Instant::now();
        if self.waiting.hogs.are_about(now) {
            return false;
        }
        let back = self.yield_core();
        self.waiting.hogs.note_yield(now, back);
        true
    }

    /// Returns when the core came back.
    pub(super) fn yield_core(&mut self) -> Instant {
        self.yield_untimed();
        Instant::now()
    }

    #[inline(always)]
    fn yield_untimed(&mut self) {
        self.unlocked(std::thread::yield_now);
        if self.waiting.crowding.note_yield() {
            let is_crowded = self.waiting.crowding.is_crowded;
            self.router.sm.share_core(is_crowded);
        }
    }

    /// True if a last look found work instead.
    fn sleep(&mut self, awaited: Awaited<'_>) -> bool {
        let is_polled = matches!(
            awaited,
            Awaited::Polled(_) | Awaited::Window(WindowWait { is_polled: true, .. })
        );
        if self.waiting.sleeper.is_some() {
            if is_polled {
                self.unlocked(|| std::thread::sleep(NAP))
            } else {
                self.wait_for_sleeper()
            }
            return false;
        }
        self.audit_collectives(None);
        let next_review = self.messaging.wants_reviews().then_some(PATIENCE);
        self.sleep_for_all(next_review.into_iter().chain(is_polled.then_some(NAP)).min())
    }

    /// Sleeps until there is news or `longest` has passed, unless another thread already does.
    pub(super) fn nap(&mut self, longest: Duration) {
        if self.waiting.sleeper.is_none() && self.deferred.is_empty() {
            self.sleep_for_all(Some(longest));
        }
    }

    /// True if a last look found work instead.
    fn sleep_for_all(&mut self, longest: Option<Duration>) -> bool {
        let Some(mut watch) = self.router.idle() else { return true };
        watch.shorten(longest);
        watch.shorten(self.waiting.wakes_to_report.then_some(TICK));
        let wants_room = self.messaging.is_blocked();
        watch.shorten((wants_room && !self.router.sm.wakes_for_room()).then_some(NAP));
        if let Err(cause) = self.router.sm.announce_sleep(!watch.fds.is_empty(), wants_room) {
            self.fail(format_args!("cannot make a socket to sleep on (see `ulimit -n`): {cause}"));
        }
        let alarm = std::sync::Arc::clone(self.router.sm.alarm());
        // The last look may leave a network with work or a deadline, and yet report nothing.
        let Some(after_look) = (!self.progress()).then(|| self.router.idle()).flatten() else {
            alarm.cancel_sleep();
            return true;
        };
        watch.shorten(after_look.timeout);
        self.waiting.sleeper = Some(self.activity);
        self.unlocked(|| alarm.sleep(&watch.fds, watch.timeout));
        self.waiting.sleeper = None;
        self.wake_other_waiters();
        false
    }
}
