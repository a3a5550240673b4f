//! The engine's one lock, which a single-threaded program does not pay for.
//!
//! The lock is biased to the thread that started the engine, which only notes that it is inside.
//! Another thread takes the mutex, withdraws the favour, and has the kernel fence the favoured one.
//! The background thread gives the favour back. After any other, everybody takes the mutex.

use super::{Process, ThreadLevel};
use crate::Engine;
use crate::engine::QUICK_CALLS;
use ferry_transport::this_thread;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::thread::{MembarrierCommand, membarrier};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering, compiler_fence};

const NOBODY: usize = 0;
/// For a program that itself keeps its threads from entering together.
const ANYBODY: usize = 1;

pub(super) struct Lock {
    /// The program holds the engine without the mutex.
    is_inside: AtomicBool,
    /// The thread that needs no mutex.
    favoured: AtomicUsize,
    /// Another thread may call MPI while one is blocked in it.
    admits_threads: AtomicBool,
    mutex: Mutex<()>,
    /// Where threads wait while one of them sleeps for all.
    sleeper_woke: Condvar,
}

/// The right to use the engine, for the length of one MPI call.
pub struct Entered<'a> {
    pub(super) process: &'a Process,
    guard: Option<MutexGuard<'a, ()>>,
    /// The function that the program called, for reports. One word, so that it takes one store.
    pub call_name: &'static &'static str,
}

impl Lock {
    pub(super) fn new() -> Self {
        Self {
            is_inside: AtomicBool::new(false),
            favoured: AtomicUsize::new(this_thread()),
            admits_threads: AtomicBool::new(false),
            mutex: Mutex::new(()),
            sleeper_woke: Condvar::new(),
        }
    }

    /// Called by the favoured thread before another may come. With no fence there can be no favour.
    pub(super) fn prepare_for_others(&self) {
        if membarrier(MembarrierCommand::RegisterPrivateExpedited).is_err() {
            self.favoured.store(NOBODY, Ordering::SeqCst);
        }
    }

    #[inline(always)]
    fn acquire(&self) -> Option<MutexGuard<'_, ()>> {
        if self.try_bias() { None } else { Some(self.take_mutex()) }
    }

    #[inline(always)]
    fn try_bias(&self) -> bool {
        let favoured = self.favoured.load(Ordering::Relaxed);
        if favoured != this_thread() {
            std::hint::cold_path();
            if favoured != ANYBODY {
                return false;
            }
        }
        self.is_inside.store(true, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
        if self.favoured.load(Ordering::Acquire) != NOBODY {
            return true;
        }
        // The other thread may see only this store, and must then see the last call's work too.
        self.is_inside.store(false, Ordering::Release);
        false
    }

    #[inline(never)]
    fn take_mutex(&self) -> MutexGuard<'_, ()> {
        let guard = self.mutex.lock();
        if self.favours_another() {
            self.end_bias();
        }
        guard
    }

    fn favours_another(&self) -> bool {
        ![NOBODY, ANYBODY, this_thread()].contains(&self.favoured.load(Ordering::Relaxed))
    }

    /// Waits for the favoured thread to leave. The caller holds the mutex.
    #[cold]
    fn end_bias(&self) {
        self.favoured.store(NOBODY, Ordering::SeqCst);
        // Where these fail, a program that may have two threads inside has no favoured one.
        _ = membarrier(MembarrierCommand::RegisterPrivateExpedited);
        _ = membarrier(MembarrierCommand::PrivateExpedited);
        while self.is_inside.load(Ordering::Acquire) {
            std::thread::yield_now();
        }
    }
}

impl Process {
    #[inline(always)]
    pub fn enter(&self) -> Entered<'_> {
        Entered { process: self, guard: self.lock.acquire(), call_name: &"" }
    }

    /// Sets the level that the program starts with, before it makes use of it.
    pub(super) fn set_level(&self, level: ThreadLevel) {
        match level {
            ThreadLevel::Single | ThreadLevel::Funneled => {}
            ThreadLevel::Serialized => self.lock.favoured.store(ANYBODY, Ordering::Relaxed),
            ThreadLevel::Multiple => self.allow_threads(),
        }
    }

    /// Raises the level to `Multiple`. Any thread may, while another is in a call.
    pub fn allow_threads(&self) {
        let (lock, _guard) = (&self.lock, self.lock.take_mutex());
        lock.admits_threads.store(true, Ordering::Relaxed);
        if lock.favoured.load(Ordering::Relaxed) == ANYBODY {
            lock.end_bias();
        }
        lock.prepare_for_others();
    }

    /// Runs `work`, which neither waits long nor leaves a network holding frames, if that takes no
    /// lock and no chores are due. It is [`Self::enter`] with less to store.
    #[inline(always)]
    pub fn try_alone<R>(&self, work: impl FnOnce(&mut Engine) -> Option<R>) -> Option<R> {
        if !self.lock.try_bias() {
            return None;
        }
        // SAFETY: the biased lock is held.
        let engine = unsafe { &mut *self.engine.get() };
        let result = if engine.quick_calls_left > 0 { work(engine) } else { None };
        self.lock.is_inside.store(false, Ordering::Release);
        result
    }

    /// Lends the engine to the background thread, unless the program is using it.
    pub(super) fn try_borrow<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> Option<R> {
        let lock = &self.lock;
        let _guard = lock.mutex.try_lock().filter(|_| !lock.is_inside.load(Ordering::Relaxed))?;
        let favoured = lock.favoured.swap(NOBODY, Ordering::SeqCst);
        let is_fenced =
            favoured == NOBODY || membarrier(MembarrierCommand::PrivateExpedited).is_ok();
        let result = (is_fenced && !lock.is_inside.load(Ordering::Acquire)).then(|| {
            // SAFETY: the program is outside, and now needs the mutex to come in.
            let engine = unsafe { &mut *self.engine.get() };
            let result = work(engine);
            engine.alert_sleeper();
            result
        });
        lock.favoured.store(favoured, Ordering::Release);
        result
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
                self.0.guard = self.0.process.lock.acquire();
            }
        }
        self.release();
        let _relock = Relock(self);
        work()
    }

    /// Whether another thread may call MPI while this one is blocked in it.
    pub(crate) fn admits_threads(&self) -> bool {
        self.process.lock.admits_threads.load(Ordering::Relaxed)
    }

    /// Whether this thread came in by the mutex.
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.guard.is_some()
    }

    /// Whether another thread may be waiting for the engine.
    #[inline(always)]
    pub(super) fn is_wanted(&self) -> bool {
        self.is_shared() || self.process.lock.favoured.load(Ordering::Relaxed) == NOBODY
    }

    /// Lets in a thread that waits for the lock, if there is one.
    #[inline]
    pub(super) fn give_way(&mut self) {
        self.alert_sleeper();
        match &mut self.guard {
            Some(guard) => MutexGuard::bump(guard),
            None => self.unlocked(|| {}),
        }
    }

    /// Waits, unlocked, until the thread that sleeps for all has woken.
    pub(super) fn wait_for_sleeper(&mut self) {
        self.alert_sleeper();
        if let Some(guard) = &mut self.guard {
            self.process.lock.sleeper_woke.wait(guard);
        }
    }

    pub(super) fn wake_other_waiters(&self) {
        self.process.lock.sleeper_woke.notify_all();
    }

    #[inline]
    fn release(&mut self) {
        if self.is_shared() {
            self.alert_sleeper();
            self.guard = None;
        } else {
            self.process.lock.is_inside.store(false, Ordering::Release);
        }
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
            self.process.lock.is_inside.store(false, Ordering::Release);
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
