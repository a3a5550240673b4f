//! Telling the launcher what this rank waits for.
//!
//! No thread or signal serves this. A rank looks for the launcher's question ten times a second,
//! from the slow branches of its own calls, and speaks unasked once it has waited for long. It does
//! that on a spare stack, since the program's may have no room for it.

mod goals;
mod idling;
mod snapshot;
mod threads;

use crate::awaited::Awaited;
use crate::engine::Engine;
use ferry_bootstrap::protocol::STATUS_DEADLOCK;
use ferry_bootstrap::{Job, stack};
use ferry_diagnosis::{Activity, Evidence, Ranks, Snapshot, Snapshots, Verdict, Wait};
use ferry_params::{Settings, diagnosis};
use ferry_process::on_spare_stack;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use goals::describe_wait;
pub use snapshot::snapshot;

/// The longest sleep, and so about the longest time to an answer.
pub(crate) const TICK: Duration = Duration::from_millis(100);
/// A little less, so that the coarse clock is sure to have passed it after such a sleep.
const LOOK_EVERY_MS: u64 = 88;
/// After how long a wait the rank speaks unasked, and how often at most.
const STALL: Duration = Duration::from_millis(400);
/// A loop of quick polls reads the clock once in this many.
const LONGEST_STRIDE: u32 = 64;

/// What a rank remembers for this.
#[derive(Default)]
pub(crate) struct Lookout {
    searches: bool,
    patience: Duration,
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
    idling: idling::Idling,
    polls_left: u32,
    stride: u32,
    last_poll: u64,
    /// The last snapshot of a rank that has to judge itself.
    earlier: Option<Arc<Snapshot>>,
    warnings: BTreeSet<String>,
}

struct Watched {
    thread: i32,
    since: Instant,
    is_reported: bool,
    wait: Wait,
}

/// One blocking call's wait.
#[derive(Clone, Copy)]
pub(crate) struct Vigil {
    pub(crate) since: Instant,
    /// Zero until it has been described.
    id: u64,
}

impl Vigil {
    pub(crate) fn new(since: Instant) -> Self {
        Self { since, id: 0 }
    }
}

/// The call that has a moment for the lookout. It lets it read the engine, and no more.
pub(crate) struct Caller<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) name: &'static str,
    /// Another thread may call MPI while this one is blocked.
    pub(crate) admits_threads: bool,
}

impl Caller<'_> {
    fn job(&self) -> &Job {
        self.engine.endpoint.job()
    }

    /// Changes whenever a frame or a request moves.
    fn motion(&self) -> u64 {
        let frames = self.engine.endpoint.links().into_iter().map(|link| link.sent + link.received);
        frames.fold(self.engine.endpoint.activity(), u64::wrapping_add)
    }

    fn describe(&self, on: Awaited) -> Wait {
        Wait { call: self.name.into(), stack: stack::callers(), ..describe_wait(self.engine, on) }
    }
}

impl Lookout {
    pub(crate) fn new(settings: &Settings) -> Self {
        let now = coarse_milliseconds();
        Self {
            searches: settings.get(&diagnosis::DEADLOCK) != "off",
            patience: settings.get(&diagnosis::PATIENCE),
            report_after: settings.get(&diagnosis::REPORT_WAIT_AFTER),
            next_look: now + LOOK_EVERY_MS,
            // The next program that a script runs as this rank must not repeat an id.
            last_id: now << 16,
            ..Self::default()
        }
    }

    pub(crate) fn end_vigil(&mut self, vigil: Vigil) {
        self.waits.retain(|watched| watched.wait.id != vigil.id);
    }

    /// Counts a fruitless poll. True if it is time for [`Self::tend_poll`].
    #[inline(always)]
    pub(crate) fn count_poll(&mut self) -> bool {
        let is_due;
        (self.polls_left, is_due) = self.polls_left.overflowing_sub(1);
        is_due
    }

    /// The polls so far are no sign that the program is idle.
    pub(crate) fn excuse_polls(&mut self) {
        self.idling.end_spell();
    }

    #[inline]
    fn is_time_to_look(&mut self, now: u64) -> bool {
        let is_time = now >= self.next_look;
        if is_time {
            self.next_look = now + LOOK_EVERY_MS;
        }
        is_time
    }

    /// Called by a wait that has just looked in vain. If this is true it must look again before it
    /// sleeps: an answer vouches for a look that came after the question.
    #[inline]
    pub(crate) fn tend_wait(
        &mut self,
        caller: &Caller,
        vigil: &mut Vigil,
        now: Instant,
        on: Awaited,
    ) -> bool {
        let Vigil { since, id } = vigil;
        if *id == 0 && (self.question.is_some() || now - *since >= STALL) {
            *id = on_spare_stack(|| self.watch_wait(caller, *since, on));
        }
        if self.question.is_some() {
            on_spare_stack(|| self.tell_status(caller, Activity::Waiting, *id, None));
        }
        self.is_time_to_look(coarse_milliseconds()) && self.look_while_waiting(caller, *id)
    }

    /// Called now and then by calls that find nothing and return.
    #[cold]
    #[inline(never)]
    pub(crate) fn tend_poll(&mut self, caller: &Caller, on: Option<Awaited>) {
        let (now, activity) = (coarse_milliseconds(), caller.engine.endpoint.activity());
        let is_quick = std::mem::replace(&mut self.last_poll, now) == now;
        self.idling.polls += u64::from(self.stride) + 1;
        self.stride = if is_quick { (2 * self.stride + 1).min(LONGEST_STRIDE) } else { 0 };
        (self.polls_left, self.still_for) = (self.stride, Duration::ZERO);
        self.polling.take_if(|(_, then)| *then != activity);
        let (since, _) = *self.polling.get_or_insert_with(|| (Instant::now(), activity));
        if self.is_time_to_look(now) {
            let is_news =
                self.searches && self.idling.review(now, self.patience, || caller.motion());
            if self.fetch_question(caller) || is_news {
                on_spare_stack(|| self.tell_of_poll(caller, on, since));
            }
        }
    }

    #[cold]
    fn tell_of_poll(&mut self, caller: &Caller, on: Option<Awaited>, since: Instant) {
        let requests = caller.engine.endpoint.requests().iter();
        let pending: Vec<_> =
            requests.filter(|(_, it)| it.is_pending()).map(|(id, _)| id).collect();
        let (id, still_for) = self.idling.long_spell(caller.motion()).unwrap_or_default();
        let wait = Wait {
            id,
            lasted: since.elapsed(),
            ..caller.describe(on.unwrap_or(Awaited::AnyOf(&pending)))
        };
        let snapshot = self.snapshot_of_threads(caller, Activity::Polling, 0, Some(wait));
        caller.job().tell_status(self.question.take(), Snapshot { still_for, ..snapshot });
    }

    /// Called now and then by calls that have done their work.
    #[inline]
    pub(crate) fn tend_work(&mut self, caller: &Caller) {
        if self.is_time_to_look(coarse_milliseconds()) && self.fetch_question(caller) {
            on_spare_stack(|| {
                let wait = caller.describe(Awaited::AnyOf(&[]));
                self.tell_status(caller, Activity::Working, 0, Some(wait));
            });
        }
    }

    #[cold]
    fn fetch_question(&mut self, caller: &Caller) -> bool {
        self.question = caller.job().take_question().or(self.question);
        self.question.is_some()
    }

    #[cold]
    fn tell_status(&mut self, caller: &Caller, activity: Activity, id: u64, own: Option<Wait>) {
        let (question, snapshot) =
            (self.question.take(), self.snapshot_of_threads(caller, activity, id, own));
        caller.job().tell_status(question, snapshot);
    }

    #[cold]
    fn watch_wait(&mut self, caller: &Caller, since: Instant, on: Awaited) -> u64 {
        self.last_id += 1;
        let wait = Wait { id: self.last_id, ..caller.describe(on) };
        let thread = rustix::thread::gettid().as_raw_pid();
        self.waits.push(Watched { thread, since, is_reported: false, wait });
        self.last_id
    }

    #[cold]
    fn look_while_waiting(&mut self, caller: &Caller, id: u64) -> bool {
        if id != 0 {
            on_spare_stack(|| {
                self.note_motion(caller);
                self.report_long_waits(caller);
                if self.searches {
                    self.speak_unasked(caller, id);
                }
            });
        }
        self.fetch_question(caller)
    }

    /// Counts by ticks and not by the clock, so that time spent stopped does not count.
    fn note_motion(&mut self, caller: &Caller) {
        let ids = self.waits.iter().map(|watched| watched.wait.id);
        let motion = ids.fold(caller.motion(), u64::wrapping_add);
        let is_still = std::mem::replace(&mut self.motion, motion) == motion;
        self.still_for = if is_still { self.still_for + TICK } else { Duration::ZERO };
    }

    fn speak_unasked(&mut self, caller: &Caller, id: u64) {
        let Lookout { motion, spoken, .. } = *self;
        if spoken.is_some_and(|(_, when)| when.elapsed() < STALL) {
            return;
        }
        let is_news = spoken.is_none_or(|(then, _)| then != motion);
        if if caller.job().is_watched() { is_news } else { caller.job().size() == 1 } {
            self.spoken = Some((motion, Instant::now()));
            let snapshot = self.snapshot_of_threads(caller, Activity::Waiting, id, None);
            match caller.job().is_watched() {
                true => caller.job().tell_status(None, snapshot),
                false => self.judge_alone(caller, Arc::new(snapshot)),
            }
        }
    }

    /// A job of one rank needs no launcher to see that it is deadlocked.
    fn judge_alone(&mut self, caller: &Caller, snapshot: Arc<Snapshot>) {
        let earlier = self.earlier.replace(Arc::clone(&snapshot));
        let before = earlier.into_iter().map(|earlier| (0, earlier)).collect();
        let (after, gone) = (Snapshots::from([(0, snapshot)]), Ranks::default());
        let evidence = Evidence { size: 1, before: &before, after: &after, gone: &gone };
        for verdict in evidence.judge(self.patience) {
            let action = match verdict {
                Verdict::Deadlock { .. } => caller.engine.settings.get(&diagnosis::DEADLOCK),
                _ => caller.engine.settings.get(&diagnosis::LIKELY_DEADLOCK),
            };
            let report = ferry_diagnosis::describe_verdict(&verdict, &evidence, &mut stack::mark);
            match action {
                "abort" if !caller.engine.settings.get(&diagnosis::HOLD) => {
                    ferry_bootstrap::abort(STATUS_DEADLOCK.into(), &report)
                }
                "abort" | "warn" if self.warnings.insert(report.clone()) => {
                    ferry_bootstrap::warn(&report)
                }
                _ => {}
            }
        }
    }

    fn report_long_waits(&mut self, caller: &Caller) {
        let limit = self.report_after;
        let is_due = |it: &&mut Watched| !it.is_reported && it.since.elapsed() >= limit;
        if let Some(due) = self.waits.iter_mut().find(is_due).filter(|_| !limit.is_zero()) {
            due.is_reported = true;
            let id = due.wait.id;
            let snapshot = self.snapshot_of_threads(caller, Activity::Waiting, id, None);
            let report =
                ferry_diagnosis::describe_alone(caller.job().rank(), &snapshot, &mut stack::mark);
            ferry_bootstrap::warn(&report);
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
