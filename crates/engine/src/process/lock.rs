//! Entering the engine and leaving it.

use super::Process;
use crate::Engine;
use crate::engine::QUICK_CALLS;
use ferry_lock::{Hold, Reentered};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering;

/// The right to use the engine, for the length of one MPI call.
pub struct Entered<'a> {
    pub(super) process: &'a Process,
    hold: Hold<'a>,
    /// The function that the program called, for reports. One word, so that it takes one store.
    pub call_name: &'static &'static str,
}

impl Process {
    #[inline(always)]
    pub fn enter(&self) -> Entered<'_> {
        Entered { process: self, hold: self.acquire(), call_name: &"" }
    }

    #[inline(always)]
    fn acquire(&self) -> Hold<'_> {
        self.lock.acquire().unwrap_or_else(|Reentered| refuse_reentry())
    }

    /// Raises the level to `Multiple`. Any thread may, while another is in a call.
    pub fn allow_threads(&self) {
        let _entered = self.enter();
        self.admits_threads.store(true, Ordering::Relaxed);
        self.lock.prepare_for_others();
    }

    /// Runs `work`, which neither waits long nor leaves a network holding frames, if that takes no
    /// mutex and no chores are due. It is [`Self::enter`] with less to store.
    #[inline(always)]
    pub fn try_alone<R>(&self, work: impl FnOnce(&mut Engine) -> Option<R>) -> Option<R> {
        let mut hold = self.lock.try_favour()?;
        // SAFETY: the lock is held.
        let engine = unsafe { &mut *self.engine.get() };
        let result = if engine.quick_calls_left > 0 { work(engine) } else { None };
        self.lock.release(&mut hold);
        result
    }

    /// Lends the engine to the background thread, unless the program is using it.
    pub(super) fn try_borrow<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> Option<R> {
        self.lock.try_borrow(|| {
            // SAFETY: the lock is held.
            let engine = unsafe { &mut *self.engine.get() };
            let result = work(engine);
            engine.alert_sleeper();
            result
        })
    }
}

impl Entered<'_> {
    /// Runs `work` with the engine free for others, and for MPI calls that `work` itself makes.
    #[inline]
    pub fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        /// Takes the lock back even if `work` unwinds, since `Entered` then still releases it.
        struct Relock<'b, 'a>(&'b mut Entered<'a>);
        impl Drop for Relock<'_, '_> {
            #[inline]
            fn drop(&mut self) {
                self.0.hold = self.0.process.acquire();
            }
        }
        self.release();
        let _relock = Relock(self);
        work()
    }

    /// Whether another thread may call MPI while this one is blocked in it.
    pub(crate) fn admits_threads(&self) -> bool {
        self.process.admits_threads.load(Ordering::Relaxed)
    }

    /// Whether this thread came in by the mutex.
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.hold.is_shared()
    }

    /// Whether another thread may be waiting for the engine.
    #[inline(always)]
    pub(super) fn is_wanted(&self) -> bool {
        self.process.lock.is_wanted(&self.hold)
    }

    /// Lets in a thread that waits for the lock, if there is one.
    #[inline]
    pub(super) fn give_way(&mut self) {
        self.alert_sleeper();
        match self.is_shared() {
            true => self.process.lock.give_way(&mut self.hold),
            false => self.unlocked(|| {}),
        }
    }

    /// Waits, unlocked, until the thread that sleeps for all has woken.
    pub(super) fn wait_for_sleeper(&mut self) {
        self.alert_sleeper();
        self.process.lock.wait_for(&self.process.sleeper_woke, &mut self.hold);
    }

    pub(super) fn wake_other_waiters(&self) {
        self.process.sleeper_woke.notify_all();
    }

    #[inline]
    fn release(&mut self) {
        if self.is_shared() {
            self.alert_sleeper();
        }
        self.process.lock.release(&mut self.hold);
    }

    #[inline(never)]
    fn leave_slowly(&mut self) {
        if self.quick_calls_left <= 0 && !std::thread::panicking() {
            self.quick_calls_left = QUICK_CALLS;
            self.poll();
            self.tend_work();
        }
        if !self.process.background.is_running()
            && self.needs_background()
            && let Some(process) = self.process.forever.get()
            && let Err(cause) = process.run_background()
        {
            self.fail(format_args!("cannot start the progress thread (see `ulimit -u`): {cause}"));
        }
        self.release();
    }
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.quick_calls_left <= 0
            || self.is_shared()
            || self.router.has_network()
            || self.background_users > 0
        {
            self.leave_slowly();
        } else {
            self.process.lock.release(&mut self.hold);
        }
    }
}

impl Deref for Entered<'_> {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        // SAFETY: this value holds the lock, and is borrowed while it lets go of it.
        unsafe { &*self.process.engine.get() }
    }
}

impl DerefMut for Entered<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        // SAFETY: as above.
        unsafe { &mut *self.process.engine.get() }
    }
}

/// The engine is half way through a change, so nothing in it can be trusted.
#[cold]
fn refuse_reentry() -> ! {
    let reason = "MPI was called from inside another MPI call, as by a signal handler; only MPI_Abort may be";
    ferry_bootstrap::abort(1, reason)
}
