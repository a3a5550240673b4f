//! Waiting: spin, then yield, then sleep.
//!
//! When ranks outnumber cores the spinning is left out, since the peer may need this very core.
//! Of several waiting threads one sleeps on the transports, and the rest wait for it to wake.

use super::crowding::Crowding;
use super::hogs::Hogs;
use super::operation::run_deferred;
use super::polling::Polling;
use super::{Entered, State};
use crate::awaited::Awaited;
use crate::diagnosis::{Caller, Lookout, TICK, Vigil};
use crate::engine::Engine;
use crate::profiler;
use ferry_bootstrap::Job;
use ferry_endpoint::Endpoint;
use ferry_params::Settings;
use ferry_services::window::WindowWait;
use ferry_transport::sm::{Sleeper, Summons, Unread};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// The clock is read once in this many spins.
const SPINS_PER_LOOK: u32 = 64;
/// How many frames a wait takes from the one ring it is after, before it serves all peers again.
const FOCUS: u32 = 256;
/// How many of those each pause counts for.
const FOCUS_PER_PAUSE: u32 = 32;
/// The length of a sleep that nothing is sure to interrupt.
const NAP: Duration = Duration::from_micros(500);
/// While one thread sleeps, another may start something that needs a network's upkeep.
const NETWORK_TICK: Duration = Duration::from_secs(1);

/// How long a rank of this host may be away with frames unread before its helper is summoned.
const GRACE: Duration = Duration::from_micros(20);
/// The same where it may only have lost its core.
const CROWDED_GRACE: Duration = Duration::from_micros(250);

/// What a simulated rank does in place of pausing.
type Stage = Box<dyn FnMut(&Engine) + Send>;

/// How this rank waits, and who is waiting.
pub(super) struct Waiting {
    pub(super) crowding: Crowding,
    pub(super) polling: Polling,
    spin: Duration,
    sleep_after: Duration,
    wakes_to_report: bool,
    hogs: Hogs,
    /// While a thread sleeps: the endpoint's activity when it was last told to look.
    sleeper: Option<u64>,
    /// How many threads are in a blocking call and past their first look.
    waiters: u32,
    /// When peers were last looked at for a summons.
    summoned_at: Instant,
    stage: Option<Stage>,
}

/// How long one wait has found nothing to do.
#[derive(Default)]
struct Patience {
    spins: u32,
    since: Option<Instant>,
    is_yielding: bool,
    /// The end of the last pause, in a rank that is profiled.
    idle_until: Option<Instant>,
}

impl Waiting {
    pub(super) fn new(settings: &Settings, job: &Job) -> Self {
        let microseconds =
            |parameter| Duration::from_micros(settings.get::<usize>(parameter) as u64);
        let sleep_after = microseconds(&ferry_params::wait::SLEEP_AFTER_MICROSECONDS);
        Self {
            crowding: Crowding::new(settings, job),
            polling: Polling::new(),
            spin: microseconds(&ferry_params::wait::SPIN_MICROSECONDS),
            sleep_after,
            wakes_to_report: settings.get(&ferry_params::wait::WAKES_TO_REPORT),
            hogs: Hogs::new(sleep_after, job.local_ranks().len() as u32),
            sleeper: None,
            waiters: 0,
            summoned_at: Instant::now(),
            stage: None,
        }
    }

    /// Tells the endpoint whether a thread may keep the core and the engine while it waits a moment.
    pub(super) fn tell(&self, endpoint: &mut Endpoint) {
        endpoint.allow_spinning(!self.crowding.is_crowded && self.waiters == 0);
    }

    /// Wakes the sleeping thread if anything has happened since it went to sleep.
    #[inline]
    pub(super) fn alert_sleeper(&mut self, endpoint: &Endpoint) {
        if let Some(seen) = &mut self.sleeper
            && std::mem::replace(seen, endpoint.activity()) != endpoint.activity()
        {
            endpoint.router().alarm().wake_own(Sleeper::Program);
        }
    }

    #[inline]
    pub(super) fn is_anybody_waiting(&self) -> bool {
        self.waiters > 0
    }

    /// Sends what another thread's call has left behind, or has the sleeper see to it.
    #[inline]
    pub(super) fn relieve_sleeper(&self, endpoint: &mut Endpoint) {
        if self.sleeper.is_some() {
            endpoint.router_mut().end_bursts();
            let unread = endpoint.router_mut().summon(Summons::AllAway);
            if endpoint.router().holds_frames() || needs_another_look(endpoint, unread) {
                endpoint.note_activity();
            }
        }
    }

    /// Wakes the helpers of the ranks that have kept this one waiting, which it has for `waited`.
    #[inline]
    pub(super) fn summon(&mut self, endpoint: &mut Endpoint, now: Instant, waited: Duration) {
        let grace = self.grace();
        if waited >= grace / 2 && now - self.summoned_at >= grace / 2 {
            self.summoned_at = now;
            endpoint.router_mut().summon(Summons::Overdue { now, grace });
        } else {
            endpoint.router_mut().summon_those_on_call();
        }
    }

    fn grace(&self) -> Duration {
        if self.crowding.is_crowded { CROWDED_GRACE } else { GRACE }
    }
}

/// Whether a peer may come to need a summons without saying so.
fn needs_another_look(endpoint: &Endpoint, unread: Unread) -> bool {
    // An access to a window awaits its answer with no send open.
    let awaits_reader = endpoint.open_sends() > 0 || endpoint.has_standing_work();
    unread == Unread::ByAbsent || (unread == Unread::ByOthers && awaits_reader)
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
        self.attend();
        loop {
            if self.is_wanted() {
                self.give_way();
            }
            if let Some(found) = look(self) {
                vigil.inspect(|&vigil| self.end_vigil(vigil, awaited));
                self.endpoint.republish_absence();
                return found;
            }
            if self.poll_awaited(awaited, &mut focus) {
                patience = Patience::default();
            } else if self.endpoint.may_spin()
                && !patience.is_yielding
                && patience.spins < SPINS_PER_LOOK
            {
                patience.spins += 1;
                std::hint::spin_loop();
            } else {
                focus = focus.saturating_sub(FOCUS_PER_PAUSE);
                self.take_pause(&mut patience, &mut vigil, awaited);
            }
        }
    }

    /// One step of progress, deferred work included. False if there was nothing to do.
    #[inline]
    pub fn poll(&mut self) -> bool {
        let has_moved = self.progress();
        let has_deferred = !self.deferred.is_empty();
        if has_deferred {
            run_deferred(self);
        }
        has_moved || has_deferred
    }

    /// Has `stage` take the place of every pause, for a simulation that runs one rank at a time.
    pub fn pause_by(&mut self, stage: impl FnMut(&Engine) + Send + 'static) {
        self.state().waiting.stage = Some(Box::new(stage));
    }

    #[inline(always)]
    fn attend(&mut self) {
        let (process, State { engine, attendance, .. }) = (self.process, self.state());
        attendance.attend(&mut engine.endpoint, &process.helper);
    }

    /// The same as a poll, on the awaited receive alone while there is `focus` left.
    #[inline]
    fn poll_awaited(&mut self, awaited: Awaited<'_>, focus: &mut u32) -> bool {
        let Engine { endpoint, windows, deferred, .. } = &mut **self;
        if let Awaited::AnyOf(&[id]) = awaited
            && *focus > 0
            && deferred.is_empty()
            && !windows.are_served()
            && let Some(has_moved) = endpoint.progress_only(id, windows)
        {
            *focus -= u32::from(has_moved);
            return has_moved;
        }
        self.poll()
    }

    /// Pauses, and tells the profiler how long there has been nothing to do.
    #[inline(never)]
    fn take_pause(
        &mut self,
        patience: &mut Patience,
        vigil: &mut Option<Vigil>,
        awaited: Awaited<'_>,
    ) {
        if self.state().profiler.is_none() {
            return self.pause(patience, vigil, awaited);
        }
        let since = patience.idle_until.unwrap_or_else(Instant::now);
        let is_late = profiler::is_partner_late(self, awaited);
        self.pause(patience, vigil, awaited);
        // A pause that has found work after all starts the patience anew.
        patience.idle_until = patience.since.map(|_| Instant::now());
        patience
            .idle_until
            .filter(|_| is_late)
            .inspect(|&until| profiler::count_late(until - since));
    }

    /// The engine has been held since `look` last found nothing, or a wake-up could be lost.
    fn pause(&mut self, patience: &mut Patience, vigil: &mut Option<Vigil>, awaited: Awaited<'_>) {
        let (now, State { engine, waiting, .. }) = (Instant::now(), self.state());
        if let Some(stage) = &mut waiting.stage {
            return stage(engine);
        }
        let vigil = vigil.get_or_insert(Vigil::new(now));
        if self.with_lookout(|lookout, caller| lookout.tend_wait(caller, vigil, now, awaited))
            || self.review_budget(Some(awaited), Some(now - vigil.since))
        {
            return;
        }
        let waited = now - *patience.since.get_or_insert(now);
        self.attend();
        let State { engine, waiting, .. } = self.state();
        waiting.summon(&mut engine.endpoint, now, waited);
        patience.spins = 0;
        // The thread that runs an errand may need this very core.
        patience.is_yielding =
            !self.endpoint.may_spin() || self.errands > 0 || waited >= self.state().waiting.spin;
        if let Awaited::Window(wait) = awaited
            && (patience.is_yielding || waited >= self.state().waiting.sleep_after)
            && let Engine { windows, endpoint, .. } = &mut **self
            && windows[wait.id].revoke_before_resting(endpoint, wait)
        {
            return;
        }
        self.count_waiters(1);
        let Waiting { hogs, sleep_after, .. } = &self.state().waiting;
        if (patience.is_yielding && hogs.are_about(now)) || waited >= *sleep_after {
            if self.sleep(awaited, waited) {
                *patience = Patience::default();
            }
        } else if patience.is_yielding {
            let back = self.yield_core();
            self.state().waiting.hogs.note_yield(now, back);
        }
        self.count_waiters(-1);
    }

    #[inline(never)]
    fn end_vigil(&mut self, vigil: Vigil, awaited: Awaited<'_>) {
        let State { engine, lookout, profiler, .. } = self.state();
        lookout.end_vigil(vigil);
        profiler.iter_mut().for_each(|profiler| profiler.count_wait(engine, awaited, vigil.since));
    }

    /// Tells the budget of a wait or a poll that has found nothing. True if that let senders go on.
    #[inline]
    pub(super) fn review_budget(
        &mut self,
        on: Option<Awaited>,
        blocked_for: Option<Duration>,
    ) -> bool {
        let (source, requests) = match on {
            _ if !self.endpoint.wants_reviews() => return false,
            Some(Awaited::Message(_, from)) => (Some(from), None),
            Some(Awaited::AnyOf(ids)) => (None, Some(ids)),
            _ => (None, on.map(|_| &[][..])),
        };
        self.endpoint.review_budget(source, requests, blocked_for)
    }

    #[inline(always)]
    pub(super) fn with_lookout<R>(&mut self, tend: impl FnOnce(&mut Lookout, &Caller) -> R) -> R {
        let (name, admits_threads) =
            (*self.call_name, self.process.admits_threads.load(Ordering::Relaxed));
        let State { engine, lookout, .. } = self.state();
        tend(lookout, &Caller { engine, name, admits_threads })
    }

    fn count_waiters(&mut self, change: i32) {
        let State { engine, waiting, .. } = self.state();
        waiting.waiters = waiting.waiters.wrapping_add_signed(change);
        waiting.tell(&mut engine.endpoint);
    }

    /// Gives up a crowded core once, unless other work is due, or a wait would rather sleep or has to
    /// be measured.
    #[inline(always)]
    pub(crate) fn try_pass_turn(&mut self) -> bool {
        let State { engine, waiting, profiler, .. } = self.state();
        let is_needed = !engine.deferred.is_empty() || engine.windows.are_served();
        if !waiting.crowding.is_crowded
            || waiting.sleep_after.is_zero()
            || profiler.is_some()
            || is_needed
        {
            return false;
        }
        if waiting.hogs.try_trust_yield() {
            self.yield_untimed();
            return true;
        }
        let now = Instant::now();
        if waiting.hogs.are_about(now) {
            return false;
        }
        let back = self.yield_core();
        self.state().waiting.hogs.note_yield(now, back);
        true
    }

    /// Returns when the core came back.
    pub(super) fn yield_core(&mut self) -> Instant {
        self.yield_untimed();
        Instant::now()
    }

    #[inline(always)]
    fn yield_untimed(&mut self) {
        // Peers must not take this for an absence.
        self.attend();
        self.released(std::thread::yield_now);
        let State { engine, waiting, .. } = self.state();
        engine.endpoint.republish_absence();
        if waiting.crowding.note_yield() {
            engine.endpoint.router_mut().share_core(waiting.crowding.is_crowded);
            waiting.tell(&mut engine.endpoint);
        }
    }

    /// True if a last look found work instead.
    fn sleep(&mut self, awaited: Awaited<'_>, waited: Duration) -> bool {
        let is_polled = matches!(
            awaited,
            Awaited::Polled(_) | Awaited::Window(WindowWait { is_polled: true, .. })
        );
        let State { engine, waiting, .. } = self.state();
        let (now, grace) = (Instant::now(), waiting.grace());
        let unread = engine.endpoint.router_mut().summon(Summons::Overdue { now, grace });
        let next_look = needs_another_look(&engine.endpoint, unread).then(|| grace.max(waited / 4));
        let longest = is_polled.then_some(NAP).into_iter().chain(next_look).min();
        if waiting.sleeper.is_some() {
            match longest {
                Some(longest) => self.released(|| std::thread::sleep(longest.min(NAP))),
                None => self.wait_for_sleeper(),
            }
            return false;
        }
        let Engine { collectives, endpoint, objects, .. } = &mut **self;
        collectives.audit(endpoint, objects, None);
        let longest = longest.into_iter().chain(endpoint.next_review()).min();
        self.sleep_for_all(longest)
    }

    /// Sleeps until there is news or `longest` has passed, unless another thread already does.
    pub(super) fn nap(&mut self, longest: Duration) {
        if self.state().waiting.sleeper.is_none() && self.deferred.is_empty() {
            self.sleep_for_all(Some(longest));
        }
    }

    /// True if a last look found work instead.
    fn sleep_for_all(&mut self, longest: Option<Duration>) -> bool {
        let State { engine, waiting, .. } = self.state();
        let wants_room = !engine.endpoint.blocked_peers().is_empty();
        let router = engine.endpoint.router_mut();
        let Some(mut watch) = router.idle() else { return true };
        let is_woken = router.announce_sleep(&watch, wants_room).unwrap_or_else(|cause| {
            ferry_bootstrap::abort(
                1,
                &format!("cannot make a socket to sleep on (see `ulimit -n`): {cause}"),
            )
        });
        let alarm = std::sync::Arc::clone(router.alarm());
        // The last look may leave a network with work or a deadline, and yet report nothing.
        let Some(after_look) =
            (!engine.progress()).then(|| engine.endpoint.router_mut().idle()).flatten()
        else {
            alarm.cancel_sleep(Sleeper::Program);
            return true;
        };
        let limits = [
            longest,
            after_look.timeout,
            waiting.wakes_to_report.then_some(TICK),
            engine.endpoint.router().has_network().then_some(NETWORK_TICK),
            (!is_woken).then_some(NAP),
        ];
        limits.into_iter().for_each(|limit| watch.shorten(limit));
        waiting.sleeper = Some(engine.endpoint.activity());
        self.released(|| alarm.sleep(Sleeper::Program, &watch.fds, watch.timeout));
        self.state().waiting.sleeper = None;
        self.process.sleeper_woke.notify_all();
        false
    }
}
