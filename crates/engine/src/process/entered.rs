//! Entering the engine and leaving it.

use super::helper::Visit;
use super::{Process, State};
use crate::engine::Engine;
use crate::profiler::Profiler;
use ferry_endpoint::{CommId, Outcome, RequestId, Work};
use ferry_lock::{Hold, Reentered};
use std::mem::{ManuallyDrop, take};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering;

/// The right to use the engine, for the length of one MPI call.
pub struct Entered<'a> {
    pub(crate) process: &'a Process,
    hold: Hold<'a>,
    /// The function that the program called, for reports. One word, so that it takes one store.
    pub call_name: &'static &'static str,
}

impl Process {
    #[inline(always)]
    pub fn enter(&self) -> Entered<'_> {
        let mut entered = self.enter_locally();
        entered.state().attendance.note_return();
        entered
    }

    /// Enters for a call that neither starts nor awaits anything, and so does not end an absence.
    #[inline(always)]
    pub fn enter_locally(&self) -> Entered<'_> {
        Entered { process: self, hold: self.acquire(), call_name: &"" }
    }

    /// Lets `read`, which must not unwind, see the engine if that takes no waiting and no call.
    #[inline(always)]
    pub fn glance<T>(&self, read: impl FnOnce(&Engine) -> Option<T>) -> Option<T> {
        let mut hold = self.lock.try_favour()?;
        // SAFETY: the lock is held.
        let found = read(unsafe { &(*self.state.get()).engine });
        self.lock.release(&mut hold);
        found
    }

    /// Raises the level to `Multiple`. Any thread may, while another is in a call.
    pub fn allow_threads(&self) {
        let _entered = self.enter();
        self.admits_threads.store(true, Ordering::Relaxed);
        self.lock.prepare_for_others();
    }

    /// Lends the engine to the helper, unless the program is using it.
    pub(super) fn try_visit(&self) -> Option<Visit> {
        self.lock.try_borrow(|| {
            // SAFETY: the lock is held.
            let State { engine, waiting, attendance, .. } = unsafe { &mut *self.state.get() };
            let visit = attendance.visit(engine, &self.helper);
            waiting.alert_sleeper(&engine.endpoint);
            visit
        })
    }

    /// Completes an [errand](Entered::begin_errand), at no lasting cost to the program's thread.
    pub fn end_errand(&self, request: RequestId, outcome: Outcome) {
        self.lock.borrow(|| {
            // SAFETY: the lock is held.
            let State { engine, waiting, .. } = unsafe { &mut *self.state.get() };
            engine.errands -= 1;
            engine.endpoint.complete(request, outcome);
            waiting.alert_sleeper(&engine.endpoint);
        })
    }

    #[inline(always)]
    fn acquire(&self) -> Hold<'_> {
        self.lock.acquire().unwrap_or_else(|Reentered| refuse_reentry())
    }
}

impl<'a> Entered<'a> {
    /// Runs `work` with the engine free for others, and for MPI calls that `work` itself makes.
    #[inline]
    pub fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        if !self.endpoint.may_end_call_quickly() || self.hold.is_shared() {
            self.leave_work();
        }
        let result = self.released(work);
        self.state().attendance.note_return();
        self.state().lookout.excuse_polls();
        result
    }

    /// The process, if it lives as long as a thread of the library's own may.
    pub fn lasting_process(&self) -> Option<&'static Process> {
        self.process.forever.get().inspect(|it| it.lock.prepare_for_others()).copied()
    }

    /// A request that such a thread is going to [complete](Process::end_errand).
    pub fn begin_errand(&mut self, comm: CommId) -> RequestId {
        self.errands += 1;
        self.endpoint.new_request(comm, Work::Other(None))
    }

    /// [`Self::unlocked`] for a thread that still attends to the open operations.
    #[inline]
    pub(super) fn released<R>(&mut self, work: impl FnOnce() -> R) -> R {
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

    /// Runs the rare part of a hot call out of line. It gets a twin of this value, which can thus stay
    /// in registers: a store to the stack would queue behind those to shared memory.
    #[inline(always)]
    pub fn aside<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        #[inline(never)]
        fn out_of_line<'a, R>(
            twin: &mut Entered<'a>,
            work: impl FnOnce(&mut Entered<'a>) -> R,
        ) -> R {
            work(twin)
        }
        /// Gives the hold back even if `work` unwinds.
        struct Loan<'b, 'a>(&'b mut Hold<'a>, &'b mut Entered<'a>);
        impl Drop for Loan<'_, '_> {
            #[inline(always)]
            fn drop(&mut self) {
                *self.0 = take(&mut self.1.hold);
            }
        }
        let mut twin = ManuallyDrop::new(Self { hold: take(&mut self.hold), ..*self });
        let loan = Loan(&mut self.hold, &mut twin);
        out_of_line(loan.1, work)
    }

    /// Starts to measure if the parameters ask for it, and says whether they do.
    pub fn start_profiler(&mut self) -> bool {
        let State { engine, profiler, .. } = self.state();
        *profiler = Profiler::new(engine).inspect(|_| engine.endpoint.start_meter());
        profiler.is_some()
    }

    /// The profiler, if it was started, and what it reads.
    #[inline]
    pub fn profiler(&mut self) -> Option<(&mut Profiler, &Engine)> {
        let State { engine, profiler, .. } = self.state();
        Some((profiler.as_deref_mut()?, engine))
    }

    #[inline(always)]
    pub(super) fn state(&mut self) -> &mut State {
        // SAFETY: this value holds the lock, and is borrowed while it lets go of it.
        unsafe { &mut *self.process.state.get() }
    }

    /// Whether another thread may be waiting for the engine.
    #[inline(always)]
    pub(super) fn is_wanted(&self) -> bool {
        self.process.lock.is_wanted(&self.hold)
    }

    /// Lets in a thread that waits for the lock, if there is one.
    #[inline(never)]
    pub(super) fn give_way(&mut self) {
        self.alert_sleeper();
        match self.hold.is_shared() {
            true => self.process.lock.give_way(&mut self.hold),
            false => self.released(|| {}),
        }
    }

    /// Waits, unlocked, until the thread that sleeps for all has woken.
    pub(super) fn wait_for_sleeper(&mut self) {
        self.alert_sleeper();
        self.process.lock.wait_for(&self.process.sleeper_woke, &mut self.hold);
    }

    fn alert_sleeper(&mut self) {
        let State { engine, waiting, .. } = self.state();
        waiting.alert_sleeper(&engine.endpoint);
    }

    #[inline]
    fn release(&mut self) {
        if self.hold.is_shared() {
            self.alert_sleeper();
        }
        self.process.lock.release(&mut self.hold);
    }

    /// Leaves the open operations to the helper, or to another thread that waits.
    #[inline(never)]
    fn leave_work(&mut self) {
        let (process, State { engine, waiting, attendance, .. }) = (self.process, self.state());
        waiting.relieve_sleeper(&mut engine.endpoint);
        attendance.leave(engine, process, waiting);
    }

    /// Ends the call, as dropping does, with the usual way of that in line. It is not for calls that
    /// make a window or open a network.
    #[inline(always)]
    pub fn end_call(self) {
        if self.endpoint.may_end_call_quickly() && !self.hold.is_shared() {
            self.end_local_call();
        }
    }

    /// The same for a call that has neither started nor awaited anything.
    #[inline(always)]
    pub fn end_local_call(self) {
        let mut this = ManuallyDrop::new(self);
        this.process.lock.release(&mut this.hold);
    }
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        leave(self.process, take(&mut self.hold), self.call_name);
    }
}

/// It takes the parts of an [`Entered`], which can thus stay in registers.
#[inline(never)]
fn leave<'a>(process: &'a Process, hold: Hold<'a>, call_name: &'static &'static str) {
    let mut entered = ManuallyDrop::new(Entered { process, hold, call_name });
    if entered.endpoint.quick_calls_left() <= 0 && !std::thread::panicking() {
        entered.endpoint.forget_quick_calls();
        entered.poll();
        entered.with_lookout(|lookout, caller| lookout.tend_work(caller));
    }
    entered.leave_work();
    entered.release();
}

impl Deref for Entered<'_> {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        // SAFETY: as in `state`.
        unsafe { &(*self.process.state.get()).engine }
    }
}

impl DerefMut for Entered<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.state().engine
    }
}

/// The engine is half way through a change, so nothing in it can be trusted.
#[cold]
fn refuse_reentry() -> ! {
    let reason = "MPI was called from inside another MPI call, as by a signal handler; only MPI_Abort may be";
    ferry_bootstrap::abort(1, reason)
}
