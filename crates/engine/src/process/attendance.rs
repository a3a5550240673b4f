//! Who attends to open operations: the program's thread while it waits, and else the helper.

use super::Process;
use super::habit::Habit;
use super::helper::{BACKSTOP, Helper, SOON, Visit};
use super::wait::Waiting;
use crate::engine::Engine;
use ferry_bootstrap::abort;
use ferry_endpoint::Endpoint;
use ferry_transport::sm::{Absence, Summons, Unread};
use std::time::{Duration, Instant};

/// The backstop for work that another host waits for, since none can summon the helper.
const NETWORK_BACKSTOP: Duration = Duration::from_millis(1);
/// Bounds how long the program can be kept out of the engine.
const STEPS_PER_VISIT: usize = 64;
/// About a round trip to a peer that is in MPI.
const LINGER: Duration = Duration::from_micros(40);
/// The same over a network, where the peer must also sum and write a chunk.
const NETWORK_LINGER: Duration = Duration::from_micros(120);
/// What a visit costs the program's core beside the work itself.
const SWITCHES: Duration = Duration::from_micros(15);

pub(super) struct Attendance {
    absence: Absence,
    has_tried_helper: bool,
    /// Why the helper could not be started.
    refusal: Option<std::io::Error>,
    is_handed_over: bool,
    habit: Habit,
}

impl Attendance {
    pub(super) fn new(engine: &Engine) -> Self {
        Self {
            absence: engine.endpoint.router().absence(),
            has_tried_helper: false,
            refusal: None,
            is_handed_over: false,
            habit: Habit::new(&engine.settings),
        }
    }

    /// A call begins.
    #[inline(always)]
    pub(super) fn note_return(&mut self) {
        #[cold]
        #[inline(never)]
        fn end_absence(habit: &mut Habit) {
            habit.note_return(Instant::now());
        }
        if self.habit.is_absent() {
            end_absence(&mut self.habit);
        }
    }

    /// A call returns, or runs code that may take long.
    #[inline]
    pub(super) fn leave(&mut self, engine: &mut Engine, process: &Process, waiting: &Waiting) {
        let is_attended = waiting.is_anybody_waiting();
        let has_network = engine.endpoint.router().has_network();
        let is_pressing = !is_attended && has_pressing_work(engine);
        engine.endpoint.set_needs_review(has_network || is_pressing);
        let is_standing = has_network || engine.windows.are_served();
        engine.endpoint.set_standing_work(is_standing);
        if !is_pressing && self.habit.is_in_episode() {
            self.end_episode(&mut engine.endpoint, &process.helper);
        }
        let has_open_work = !is_attended
            && (is_pressing || engine.endpoint.expects_frames())
            && self.has_helper(&mut engine.endpoint, process, is_standing);
        engine.endpoint.publish_absence(has_open_work);
        if has_open_work && is_pressing {
            process.helper.look_within(self.leave_pressing_work(engine, &process.helper));
            let is_costly = has_network
                || (!waiting.polling.is_under_way() && engine.endpoint.has_long_transfers());
            self.habit.note_leaving(is_costly, Instant::now);
        } else if has_open_work && has_network {
            process.helper.look_within(backstop_beside_network(engine));
        }
    }

    /// A thread of the program's begins to wait, or goes on with that.
    #[inline(always)]
    pub(super) fn attend(&mut self, endpoint: &mut Endpoint, helper: &Helper) {
        if self.habit.is_in_episode() || self.is_handed_over {
            self.end_episode(endpoint, helper);
        }
        endpoint.publish_absence(false);
    }

    /// The helper does what it can.
    pub(super) fn visit(&mut self, engine: &mut Engine, helper: &Helper) -> Visit {
        // The program may have begun to wait since the helper last looked.
        if !self.absence.has_open_work() {
            return Visit { has_moved: false, next: None };
        }
        let began = Instant::now();
        let steps = make_progress(engine, began);
        let next = if steps == STEPS_PER_VISIT {
            engine.endpoint.router_mut().summon(Summons::AllAway);
            Some(Duration::ZERO)
        } else if has_open_work(engine) {
            let (next, unread) = self.hand_over(&mut engine.endpoint, helper);
            // A receiver that posts a short receive and leaves will not say so.
            let is_awaiting = unread != Unread::Nothing && engine.endpoint.open_sends() > 0;
            next.into_iter()
                .chain((is_awaiting || is_blocked(&engine.endpoint)).then_some(SOON))
                .min()
        } else {
            let router = engine.endpoint.router_mut();
            router.summon(Summons::AllAway);
            router.acknowledge_all();
            router.idle();
            self.take_back(helper);
            engine.endpoint.publish_absence(false);
            None
        };
        self.habit.excuse(began.elapsed() + SWITCHES);
        Visit { has_moved: steps > 0, next }
    }

    /// Says within what time the helper is to look.
    #[inline]
    fn leave_pressing_work(&mut self, engine: &mut Engine, helper: &Helper) -> Duration {
        engine.endpoint.allow_postponing(self.habit.computes());
        if !self.habit.computes() {
            engine.endpoint.router_mut().summon_those_on_call();
            return if helper.gate.get().is_some() { NETWORK_BACKSTOP } else { BACKSTOP };
        }
        engine.endpoint.router_mut().end_bursts();
        if engine.endpoint.router().has_network() && !has_pressing_work(engine) {
            return backstop_beside_network(engine);
        }
        helper.recall();
        // A network is often left just short of knowing that it has nothing more.
        if !engine.endpoint.has_due_work() && engine.endpoint.router_mut().idle().is_none() {
            engine.progress();
        }
        let (next, _) = self.hand_over(&mut engine.endpoint, helper);
        let next = if is_blocked(&engine.endpoint) { SOON } else { next.unwrap_or(BACKSTOP) };
        // A deadline of a few milliseconds is not worth a timer of its own.
        if next < NETWORK_BACKSTOP { next.max(SOON) } else { BACKSTOP }
    }

    /// Has all news wake the helper from now on. Says when it must look even with none.
    fn hand_over(
        &mut self,
        endpoint: &mut Endpoint,
        helper: &Helper,
    ) -> (Option<Duration>, Unread) {
        if !std::mem::replace(&mut self.is_handed_over, true) {
            self.absence.go_on_call();
        }
        let unread = endpoint.router_mut().summon(Summons::AllAway);
        let next = match endpoint.router_mut().idle() {
            _ if endpoint.has_unread_frames() || endpoint.has_due_work() => Some(Duration::ZERO),
            Some(watch) if helper.gate.get().is_none_or(|gate| gate.open(&watch.fds)) => {
                watch.timeout
            }
            _ => Some(Duration::ZERO),
        };
        (next, unread)
    }

    fn take_back(&mut self, helper: &Helper) {
        if std::mem::take(&mut self.is_handed_over) {
            self.absence.go_off_call();
            helper.gate.get().inspect(|gate| gate.shut());
        }
    }

    #[inline(never)]
    fn end_episode(&mut self, endpoint: &mut Endpoint, helper: &Helper) {
        if self.habit.is_in_episode() {
            self.habit.end_episode();
            endpoint.allow_postponing(self.habit.computes());
            endpoint.set_known_to_compute(self.habit.is_known_to_compute());
            endpoint.forget_long_receives();
        }
        self.take_back(helper);
    }

    #[inline]
    fn has_helper(&mut self, endpoint: &mut Endpoint, process: &Process, is_needed: bool) -> bool {
        let lacks_gate = endpoint.router().has_network() && process.helper.gate.get().is_none();
        (self.has_tried_helper && self.refusal.is_none() && !lacks_gate)
            || self.prepare_helper(endpoint, process, is_needed)
    }

    /// Within a host, messages and collectives only lose their overlap if there is no helper.
    #[cold]
    fn prepare_helper(
        &mut self,
        endpoint: &mut Endpoint,
        process: &Process,
        is_needed: bool,
    ) -> bool {
        endpoint.settle_helper();
        let Some(process) = process.forever.get() else { return false };
        if endpoint.router().has_network()
            && let Err(cause) = process.helper.make_gate()
        {
            abort(
                1,
                &format!("the progress thread has nothing to sleep on (see `ulimit -n`): {cause}"),
            );
        }
        if !std::mem::replace(&mut self.has_tried_helper, true) {
            self.refusal = process.start_helper().err();
        }
        if let (Some(cause), true) = (&self.refusal, is_needed) {
            abort(1, &format!("cannot start the progress thread (see `ulimit -u`): {cause}"));
        }
        endpoint.allow_postponing(self.refusal.is_none() && self.habit.computes());
        endpoint.set_known_to_compute(self.habit.is_known_to_compute());
        self.refusal.is_none()
    }
}

/// Takes steps until there is none to take, and says how many.
///
/// A thread that has just had its turn does not get the core back from one that computes. So with a
/// transfer under way the helper waits a moment for the peer's next frame, rather than sleep.
fn make_progress(engine: &mut Engine, mut moved_at: Instant) -> usize {
    let mut steps = 0;
    while steps < STEPS_PER_VISIT {
        if engine.progress() {
            (steps, moved_at) = (steps + 1, Instant::now());
            continue;
        }
        let endpoint = &mut engine.endpoint;
        if steps == 0
            || !endpoint.may_spin()
            || !endpoint.has_transfers()
            || moved_at.elapsed()
                > if endpoint.router().has_network() { NETWORK_LINGER } else { LINGER }
        {
            break;
        }
        endpoint.router_mut().summon_those_on_call();
    }
    steps
}

#[inline]
fn has_pressing_work(engine: &mut Engine) -> bool {
    engine.collectives.are_running() || engine.endpoint.has_pressing_work()
}

/// A window is not handed over at once, since programs that use them make many calls between short steps of
/// work. Once the helper has looked, it serves each access as it comes.
fn backstop_beside_network(engine: &Engine) -> Duration {
    if engine.windows.are_served() { NETWORK_BACKSTOP } else { BACKSTOP }
}

/// What a network has not had acknowledged may have to be sent again. Others' recovery passes through this rank.
fn has_open_work(engine: &mut Engine) -> bool {
    has_pressing_work(engine)
        || engine.windows.are_served()
        || engine.endpoint.survives_deaths()
        || engine.endpoint.posted_receives() > 0
        || !engine.endpoint.router().is_drained()
}

/// No reader of shared memory tells the helper when it has made room.
fn is_blocked(endpoint: &Endpoint) -> bool {
    endpoint.blocked_peers().iter().any(|&peer| endpoint.router().transport_to(peer) == Some("sm"))
}
