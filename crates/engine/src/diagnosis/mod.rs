//! Telling the launcher what this rank waits for.
//!
//! No thread or signal serves this. A rank looks for the launcher's question ten times a second,
//! from the slow branches of its own calls, and speaks unasked once it has waited for long. It does
//! that on a spare stack, since the program's may have no room for it.

mod goals;
mod snapshot;
mod threads;

use crate::{Awaited, Entered};
use ferry_bootstrap::protocol::STATUS_DEADLOCK;
use ferry_bootstrap::stack;
use ferry_diagnosis::{Activity, Evidence, Ranks, Snapshot, Snapshots, Verdict, Wait};
use ferry_params::{Settings, diagnosis};
use ferry_process::on_spare_stack;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The longest sleep, and so about the longest time to an answer.
pub(crate) const TICK: Duration = Duration::from_millis(100);
/// A little less, so that the coarse clock is sure to have passed it after such a sleep.
const LOOK_EVERY_MS: u64 = 88;
/// After how long a wait the rank speaks unasked, and how often at most.
const STALL: Duration = Duration::from_millis(400);
/// A loop of quick polls reads the clock once in this many.
const LONGEST_STRIDE: u32 = 64;

/// The engine's state for this.
#[derive(Default)]
pub(crate) struct Lookout {
    searches: bool,
    report_after: Duration,
    /// On the coarse clock.
    next_look: u64,
    question: Option<u64>,
    /// The long waits of all threads.
    waits: Vec<Watched>,
    last_id: u64,
    /// Changes whenever anything moves.
    motion: u64,
    still_for: Duration,
    /// The motion at which the rank last spoke unasked, and when.
    spoken: Option<(u64, Instant)>,
    thread_time: Option<u64>,
    /// Since when polls have been fruitless, and the engine's activity then.
    polling: Option<(Instant, u64)>,
    polls_left: u32,
    stride: u32,
    last_poll: u64,
    /// The last snapshot of a rank that has to judge itself.
    earlier: Option<Arc<Snapshot>>,
}

struct Watched {
    thread: i32,
    since: Instant,
    is_reported: bool,
    wait: Wait,
}

/// One blocking call's wait: since when, and its id once it has been described.
pub(crate) type Vigil = Option<(Instant, u64)>;

impl Lookout {
    pub(crate) fn new(settings: &Settings) -> Self {
        let now = coarse_milliseconds();
        Self {
            searches: settings.get(&diagnosis::DEADLOCK) != "off",
            report_after: settings.get(&diagnosis::REPORT_WAIT_AFTER),
            next_look: now + LOOK_EVERY_MS,
            // The next program that a script runs as this rank must not repeat an id.
            last_id: now << 16,
            ..Self::default()
        }
    }

    #[inline(always)]
    pub(crate) fn end_vigil(&mut self, vigil: &Vigil) {
        if let Some((_, id @ 1..)) = *vigil {
            self.forget(id);
        }
    }

    #[cold]
    #[inline(never)]
    fn forget(&mut self, id: u64) {
        self.waits.retain(|watched| watched.wait.id != id);
    }

    /// Counts a fruitless poll. True if it is time for [`Entered::tend_poll`].
    #[inline(always)]
    pub(crate) fn count_poll(&mut self) -> bool {
        let is_due;
        (self.polls_left, is_due) = self.polls_left.overflowing_sub(1);
        is_due
    }

    /// Counts it only if that time has not come.
    #[inline(always)]
    pub(crate) fn try_count_poll(&mut self) -> Option<()> {
        self.polls_left.checked_sub(1).map(|left| self.polls_left = left)
    }

    #[inline]
    fn is_time_to_look(&mut self, now: u64) -> bool {
        let is_time = now >= self.next_look;
        if is_time {
            self.next_look = now + LOOK_EVERY_MS;
        }
        is_time
    }
}

impl Entered<'_> {
    /// Called by a wait that has just looked in vain. If this is true it must look again before it
    /// sleeps: an answer vouches for a look that came after the question.
    #[inline]
    pub(crate) fn tend_wait(&mut self, vigil: &mut Vigil, now: Instant, on: Awaited) -> bool {
        let (since, id) = vigil.get_or_insert((now, 0));
        if *id == 0 && (self.lookout.question.is_some() || now - *since >= STALL) {
            *id = on_spare_stack(|| self.watch_wait(*since, on));
        }
        if self.lookout.question.is_some() {
            on_spare_stack(|| self.tell_status(Activity::Waiting, *id, None));
        }
        self.lookout.is_time_to_look(coarse_milliseconds()) && self.look_while_waiting(*id)
    }

    /// Called now and then by calls that find nothing and return.
    #[cold]
    #[inline(never)]
    pub(crate) fn tend_poll(&mut self, on: Option<Awaited>) {
        let (now, activity, lookout) = (coarse_milliseconds(), self.activity, &mut self.lookout);
        let is_quick = std::mem::replace(&mut lookout.last_poll, now) == now;
        lookout.stride = if is_quick { (2 * lookout.stride + 1).min(LONGEST_STRIDE) } else { 0 };
        (lookout.polls_left, lookout.still_for) = (lookout.stride, Duration::ZERO);
        lookout.polling.take_if(|(_, then)| *then != activity);
        let (since, _) = *lookout.polling.get_or_insert_with(|| (Instant::now(), activity));
        if lookout.is_time_to_look(now) && self.fetch_question() {
            on_spare_stack(|| {
                let pending = self.pending_requests();
                let wait = self.describe_call(on.unwrap_or(Awaited::AnyOf(&pending)));
                self.tell_status(
                    Activity::Polling,
                    0,
                    Some(Wait { lasted: since.elapsed(), ..wait }),
                );
            });
        }
    }

    /// Called now and then by calls that have done their work.
    #[inline]
    pub(crate) fn tend_work(&mut self) {
        if self.lookout.is_time_to_look(coarse_milliseconds()) && self.fetch_question() {
            on_spare_stack(|| {
                let wait = self.describe_call(Awaited::AnyOf(&[]));
                self.tell_status(Activity::Working, 0, Some(wait));
            });
        }
    }

    #[cold]
    fn fetch_question(&mut self) -> bool {
        self.lookout.question = self.job.take_question().or(self.lookout.question);
        self.lookout.question.is_some()
    }

    #[cold]
    fn tell_status(&mut self, activity: Activity, id: u64, own: Option<Wait>) {
        let (question, snapshot) =
            (self.lookout.question.take(), self.snapshot_of_threads(activity, id, own));
        self.job.tell_status(question, snapshot);
    }

    #[cold]
    fn watch_wait(&mut self, since: Instant, on: Awaited) -> u64 {
        self.lookout.last_id += 1;
        let wait = Wait { id: self.lookout.last_id, ..self.describe_call(on) };
        let thread = rustix::thread::gettid().as_raw_pid();
        self.lookout.waits.push(Watched { thread, since, is_reported: false, wait });
        self.lookout.last_id
    }

    fn describe_call(&self, on: Awaited) -> Wait {
        Wait { call: (*self.call_name).into(), stack: stack::callers(), ..self.describe_wait(on) }
    }

    #[cold]
    fn look_while_waiting(&mut self, id: u64) -> bool {
        if id != 0 {
            on_spare_stack(|| {
                self.note_motion();
                self.report_long_waits();
                if self.lookout.searches {
                    self.speak_unasked(id);
                }
            });
        }
        self.fetch_question()
    }

    /// Counts by ticks and not by the clock, so that time spent stopped does not count.
    fn note_motion(&mut self) {
        let ids = self.lookout.waits.iter().map(|watched| watched.wait.id);
        let frames = self.router.links().into_iter().map(|link| link.sent + link.received);
        let motion = ids.chain(frames).fold(self.activity, u64::wrapping_add);
        let lookout = &mut self.lookout;
        let is_still = std::mem::replace(&mut lookout.motion, motion) == motion;
        lookout.still_for = if is_still { lookout.still_for + TICK } else { Duration::ZERO };
    }

    fn speak_unasked(&mut self, id: u64) {
        let Lookout { motion, spoken, .. } = self.lookout;
        if spoken.is_some_and(|(_, when)| when.elapsed() < STALL) {
            return;
        }
        let is_news = spoken.is_none_or(|(then, _)| then != motion);
        if if self.job.is_watched() { is_news } else { self.job.size() == 1 } {
            self.lookout.spoken = Some((motion, Instant::now()));
            let snapshot = self.snapshot_of_threads(Activity::Waiting, id, None);
            match self.job.is_watched() {
                true => self.job.tell_status(None, snapshot),
                false => self.judge_alone(Arc::new(snapshot)),
            }
        }
    }

    /// A job of one rank needs no launcher to see that it is deadlocked.
    fn judge_alone(&mut self, snapshot: Arc<Snapshot>) {
        let earlier = self.lookout.earlier.replace(Arc::clone(&snapshot));
        let before = earlier.into_iter().map(|earlier| (0, earlier)).collect();
        let (after, gone) = (Snapshots::from([(0, snapshot)]), Ranks::default());
        let evidence = Evidence { size: 1, before: &before, after: &after, gone: &gone };
        for verdict in evidence.judge(self.settings.get(&diagnosis::PATIENCE)) {
            let action = match verdict {
                Verdict::Deadlock { .. } => self.settings.get(&diagnosis::DEADLOCK),
                _ => self.settings.get(&diagnosis::LIKELY_DEADLOCK),
            };
            let report = ferry_diagnosis::describe_verdict(&verdict, &evidence, &mut stack::mark);
            match action {
                "abort" => self.job.abort(STATUS_DEADLOCK.into(), &report),
                "warn" => self.job.warn_once(&report),
                _ => {}
            }
        }
    }

    fn report_long_waits(&mut self) {
        let limit = self.lookout.report_after;
        let is_due = |it: &&mut Watched| !it.is_reported && it.since.elapsed() >= limit;
        if let Some(due) = self.lookout.waits.iter_mut().find(is_due).filter(|_| !limit.is_zero()) {
            due.is_reported = true;
            let id = due.wait.id;
            let snapshot = self.snapshot_of_threads(Activity::Waiting, id, None);
            let report = ferry_diagnosis::describe_alone(self.me, &snapshot, &mut stack::mark);
            self.job.warn_once(&report);
        }
    }
}

/// A clock that costs no system call on any machine.
#[inline]
fn coarse_milliseconds() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer leads to a timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut now) };
    now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}
