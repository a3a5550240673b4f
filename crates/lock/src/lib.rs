//! The engine's one lock, which a single-threaded program does not pay for.
//!
//! The lock is biased to the thread that made it, which only notes that it is inside. Another thread
//! takes the mutex, withdraws the favour, and has the kernel fence the favoured one. A borrower gives
//! the favour back. After any other, everybody takes the mutex.

#[cfg(all(test, loom))]
mod loom_models;
#[cfg_attr(loom, path = "sync_loom.rs")]
mod sync;

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering;
pub use sync::this_thread;
use sync::{AtomicUsize, Mutex, MutexGuard};

const NOBODY: usize = 0;

pub struct BiasedLock {
    /// The thread that needs no mutex.
    favoured: AtomicUsize,
    /// That thread, while it holds the lock without the mutex.
    inside: AtomicUsize,
    /// The thread that holds the mutex.
    holder: AtomicUsize,
    mutex: Mutex,
}

/// How a thread holds the lock. It goes back to [`BiasedLock::release`].
#[derive(Default)]
#[must_use]
pub struct Hold<'a>(Option<ManuallyDrop<MutexGuard<'a>>>);

/// The thread holds the lock already: a signal handler, say, has interrupted it.
#[derive(Debug, PartialEq, Eq)]
pub struct Reentered;

impl Hold<'_> {
    /// Whether the thread came in by the mutex.
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.0.is_some()
    }
}

impl Default for BiasedLock {
    fn default() -> Self {
        let [favoured, inside, holder] = [this_thread(), NOBODY, NOBODY].map(AtomicUsize::new);
        Self { favoured, inside, holder, mutex: Mutex::default() }
    }
}

impl BiasedLock {
    /// Called with the lock held, before two threads may want it at once. With no fence there can be
    /// no favour.
    pub fn prepare_for_others(&self) {
        if !sync::join_fences() {
            self.favoured.store(NOBODY, Ordering::SeqCst);
        }
    }

    #[inline(always)]
    pub fn acquire(&self) -> Result<Hold<'_>, Reentered> {
        self.try_favour()
            .or_else(|| Some(Hold(Some(ManuallyDrop::new(self.take_mutex()?)))))
            .ok_or(Reentered)
    }

    /// Takes the lock if that needs no mutex.
    #[inline(always)]
    pub fn try_favour(&self) -> Option<Hold<'_>> {
        let me = this_thread();
        if self.favoured.load(Ordering::Relaxed) == me
            && self.inside.load(Ordering::Relaxed) == NOBODY
        {
            self.inside.store(me, Ordering::Relaxed);
            sync::light_fence();
            if self.favoured.load(Ordering::Acquire) != NOBODY {
                return Some(Hold(None));
            }
            // The other thread may see only this store, and must then see the last call's work too.
            self.inside.store(NOBODY, Ordering::Release);
        }
        std::hint::cold_path();
        None
    }

    /// Lets go. `hold` is of no use until it is replaced by that of the next [`Self::acquire`].
    #[inline(always)]
    pub fn release(&self, hold: &mut Hold) {
        match hold.0.take() {
            None => self.inside.store(NOBODY, Ordering::Release),
            Some(guard) => self.drop_mutex(ManuallyDrop::into_inner(guard)),
        }
    }

    /// Whether another thread may be waiting for the lock.
    #[inline(always)]
    pub fn is_wanted(&self, hold: &Hold) -> bool {
        hold.is_shared() || self.favoured.load(Ordering::Relaxed) == NOBODY
    }

    /// Runs `work` with the lock held, unless somebody holds it. The favoured thread keeps its favour.
    pub fn try_borrow<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        let is_free = |order| self.inside.load(order) == NOBODY;
        let _guard = self.mutex.try_lock().filter(|_| is_free(Ordering::Relaxed))?;
        let favoured = self.favoured.swap(NOBODY, Ordering::SeqCst);
        let is_fenced = favoured == NOBODY || sync::heavy_fence();
        let result = (is_fenced && is_free(Ordering::Acquire)).then(work);
        self.favoured.store(favoured, Ordering::Release);
        result
    }

    /// Makes a full fence of a compiler fence in a thread that holds the lock. There has been a call of
    /// [`Self::prepare_for_others`].
    pub fn fence_holder(&self) {
        // With no such fence there is no favour, and the holder's work shows once it has let go.
        if !sync::heavy_fence() {
            drop(self.mutex.lock());
        }
    }

    /// Like [`Self::try_borrow`], waiting until the holder lets go or [gives way](Self::is_wanted). There has been a call
    /// of [`Self::prepare_for_others`].
    pub fn borrow<R>(&self, work: impl FnOnce() -> R) -> R {
        let _guard = self.mutex.lock();
        let favoured = self.favoured.swap(NOBODY, Ordering::SeqCst);
        assert!(favoured == NOBODY || sync::heavy_fence(), "the kernel has offered this fence");
        while self.inside.load(Ordering::Acquire) != NOBODY {
            sync::yield_now();
        }
        let result = work();
        self.favoured.store(favoured, Ordering::Release);
        result
    }

    #[inline(never)]
    fn take_mutex(&self) -> Option<MutexGuard<'_>> {
        let me = this_thread();
        if [&self.inside, &self.holder].iter().any(|it| it.load(Ordering::Relaxed) == me) {
            return None;
        }
        let guard = self.mutex.lock();
        self.holder.store(me, Ordering::Relaxed);
        if ![NOBODY, me].contains(&self.favoured.load(Ordering::Relaxed)) {
            self.favoured.store(NOBODY, Ordering::SeqCst);
            // Where these fail, a program that may have two threads inside has no favoured one.
            _ = sync::join_fences() && sync::heavy_fence();
        }
        while self.inside.load(Ordering::Acquire) != NOBODY {
            sync::yield_now();
        }
        Some(guard)
    }

    #[inline(never)]
    fn drop_mutex(&self, _guard: MutexGuard) {
        self.holder.store(NOBODY, Ordering::Relaxed);
    }
}

#[cfg(not(loom))]
impl BiasedLock {
    /// Lets in a thread that waits for the mutex, if there is one.
    pub fn give_way(&self, hold: &mut Hold) {
        self.without_mutex(hold, MutexGuard::bump);
    }

    /// Waits, unlocked, for `condition`. Without the mutex there is no other thread to wait for.
    pub fn wait_for(&self, condition: &parking_lot::Condvar, hold: &mut Hold) {
        self.without_mutex(hold, |guard| condition.wait(guard));
    }

    fn without_mutex<'a>(&self, hold: &mut Hold<'a>, unlock: impl FnOnce(&mut MutexGuard<'a>)) {
        if let Some(guard) = &mut hold.0 {
            self.holder.store(NOBODY, Ordering::Relaxed);
            unlock(guard);
            self.holder.store(this_thread(), Ordering::Relaxed);
        }
    }
}

#[cfg(not(loom))]
#[test]
fn a_thread_that_holds_the_lock_cannot_enter_again() {
    let lock = BiasedLock::default();
    let enter_twice = |is_shared| {
        let mut hold = lock.acquire().unwrap();
        assert_eq!((hold.is_shared(), lock.acquire().err()), (is_shared, Some(Reentered)));
        assert_eq!(lock.try_borrow(|| ()), None);
        lock.release(&mut hold);
    };
    enter_twice(false);
    enter_twice(false);
    std::thread::scope(|scope| drop(scope.spawn(|| enter_twice(true))));
    enter_twice(true);
}
