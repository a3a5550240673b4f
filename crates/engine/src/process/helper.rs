//! The thread that makes progress while the program computes. It starts on first need.
//!
//! It sleeps until a rank of the host summons it, a network has news, or a deadline passes that the
//! program's thread has set. It sets timers of its own only for a transport that announces nothing, and
//! for a peer that leaves frames unread, and then ever longer ones.

use super::Process;
use super::gate::Gate;
use ferry_transport::sm::{Absence, Alarm, Sleeper};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering, compiler_fence};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// How long open work may lie when the program computes against its habit, and no peer can say so.
pub(super) const BACKSTOP: Duration = Duration::from_millis(8);
/// Long enough for the program to start the rest of an exchange.
pub(super) const SOON: Duration = Duration::from_micros(20);
/// Calls that use a network are long, and one that leaves work for the helper recalls it.
const NETWORK_RETRY: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
const NO_DEADLINE: u32 = u32::MAX;

/// What the helper and the program's threads share without the engine's lock.
pub(super) struct Helper {
    alarm: Arc<Alarm>,
    absence: Absence,
    pub(super) gate: OnceLock<Gate>,
    /// Within how many microseconds of being asked the helper is going to look.
    deadline: AtomicU32,
    /// It found the program in a call, and waits to try again.
    is_turned_away: AtomicBool,
    /// The call that it may find the program in is about to leave work to it.
    is_recalled: AtomicBool,
}

/// How a visit to the engine ended.
pub(super) struct Visit {
    pub(super) has_moved: bool,
    /// When to come back unasked. If that is no time at all, there may be more to do.
    pub(super) next: Option<Duration>,
}

impl Helper {
    pub(super) fn new(alarm: Arc<Alarm>, absence: Absence) -> Self {
        Self {
            alarm,
            absence,
            gate: OnceLock::new(),
            deadline: NO_DEADLINE.into(),
            is_turned_away: false.into(),
            is_recalled: false.into(),
        }
    }

    /// Called with the engine held, once there is a network.
    pub(super) fn make_gate(&self) -> std::io::Result<()> {
        self.alarm.listen(Sleeper::Helper)?;
        _ = self.gate.set(Gate::new()?);
        self.deadline.store(NO_DEADLINE, Ordering::Relaxed);
        self.alarm.wake_own(Sleeper::Helper);
        Ok(())
    }

    /// Has the helper look within about `time`. Called with the engine held, after the open work has
    /// been published. Asking again before then costs nothing.
    #[inline]
    pub(super) fn look_within(&self, time: Duration) {
        // The helper pays for the other half, when a deadline passes.
        compiler_fence(Ordering::SeqCst);
        if (time.as_micros() as u32) < self.deadline.load(Ordering::Relaxed) {
            self.set_deadline(time);
        }
    }

    /// Has a helper that was turned away, or is before this call returns, come back as soon as the
    /// program makes no further call.
    pub(super) fn recall(&self) {
        self.is_recalled.store(true, Ordering::Relaxed);
        if let Some(gate) = self.gate.get().filter(|_| self.is_turned_away.load(Ordering::Relaxed))
        {
            gate.set_timer(SOON);
        }
    }

    fn wait_to_try_again(&self, pause: Duration, is_recalled: bool) {
        self.alarm.cancel_sleep(Sleeper::Helper);
        self.is_turned_away.store(true, Ordering::Relaxed);
        match self.gate.get() {
            Some(gate) if is_recalled => gate.wait_for_timer(SOON),
            Some(gate) => gate.wait_for_timer(pause.max(NETWORK_RETRY)),
            None => std::thread::sleep(pause),
        }
        self.is_turned_away.store(false, Ordering::Relaxed);
    }

    /// A futex has no timer that another thread could set, so there the helper looks at once as well.
    fn set_deadline(&self, time: Duration) {
        self.deadline.store(time.as_micros() as u32, Ordering::Relaxed);
        match self.gate.get() {
            Some(gate) => gate.set_timer(time),
            None => self.alarm.wake_own(Sleeper::Helper),
        }
    }

    /// Says whether a deadline has passed. `backstop` stands in for the timer of a gate.
    fn review_deadline(&self, gate: Option<&Gate>, backstop: &mut Option<Instant>) -> bool {
        let now = Instant::now();
        let has_passed =
            backstop.take_if(|end| now >= *end).is_some() || gate.is_some_and(Gate::has_rung);
        if has_passed {
            self.deadline.store(NO_DEADLINE, Ordering::SeqCst);
        } else if gate.is_none() && self.deadline.load(Ordering::Relaxed) != NO_DEADLINE {
            self.deadline.store(BACKSTOP.as_micros() as u32, Ordering::SeqCst);
            backstop.get_or_insert(now + BACKSTOP);
        }
        has_passed
    }
}

impl Process {
    /// Called with the engine held.
    pub(super) fn start_helper(&'static self) -> std::io::Result<()> {
        self.lock.prepare_for_others();
        // Carrying on after a fault in the engine could deliver wrong data.
        let help = || {
            drop(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.help())));
            std::process::abort()
        };
        ferry_process::spawn_thread("ferry-progress", help).map(drop)
    }

    fn help(&self) {
        ferry_process::ask_for_prompt_wakeups();
        let (helper, mut pause, mut backstop) = (&self.helper, SOON, None);
        loop {
            let gate = helper.gate.get();
            helper.alarm.announce_helper(gate.is_some());
            if gate.is_some() != helper.gate.get().is_some() {
                continue;
            }
            if helper.review_deadline(gate, &mut backstop) {
                self.lock.fence_holder();
            }
            let visit = match helper.absence.has_open_work() {
                true => self.try_visit(),
                false => Some(Visit { has_moved: true, next: None }),
            };
            let is_recalled = helper.is_recalled.swap(false, Ordering::Relaxed);
            let has_moved = visit.as_ref().is_some_and(|visit| visit.has_moved);
            pause = if has_moved { SOON } else { LONGEST_PAUSE.min(pause + pause / 4) };
            match visit.map(|visit| visit.next) {
                // The program is in a call that does not wait, and so will soon have left it.
                None => {
                    pause = BACKSTOP.min(pause + pause / 2);
                    helper.wait_to_try_again(pause, is_recalled);
                }
                Some(Some(Duration::ZERO)) if has_moved => {}
                Some(next) => {
                    let until_backstop = backstop.map(|end| end - Instant::now());
                    let timeout =
                        next.map(|it| it.max(pause)).into_iter().chain(until_backstop).min();
                    helper.alarm.sleep(Sleeper::Helper, gate.map(Gate::fd).as_slice(), timeout);
                }
            }
        }
    }
}
