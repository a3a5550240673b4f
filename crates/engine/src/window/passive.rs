//! Epochs in which the target takes no part: locks and flushes.

use super::order::Verb;
use super::words::Counter;
use super::{Access, WinId, Window, WindowWait};
use crate::{Awaited, Entered, Error, PROC_NULL, Result, error};
use std::sync::atomic::{Ordering, fence};

/// Calls that complete on the spot make progress, and may give up the core, once in this many.
const CALLS_PER_POLL: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
}

impl Entered<'_> {
    /// Opens an epoch to `rank`, and returns with the lock held. `None` takes no lock: the
    /// program vouches that nobody holds one that conflicts.
    pub fn lock(&mut self, id: WinId, rank: i32, kind: Option<LockKind>) -> Result<()> {
        let window = self.window_mut(id)?;
        let locked = match window.access {
            Access::Locked(count) => count,
            _ => window.check_closed().map(|()| 0)?,
        };
        if rank == PROC_NULL {
            return Ok(());
        }
        if window.target(rank)?.is_open {
            return Err(error!(RmaSync, "rank {rank} is already locked by this process"));
        }
        window.access = Access::Locked(locked + 1);
        window.target_mut(rank).is_open = true;
        self.acquire_lock(id, rank, kind);
        Ok(())
    }

    pub fn unlock(&mut self, id: WinId, rank: i32) -> Result<()> {
        let window = self.window_mut(id)?;
        if rank == PROC_NULL {
            return Ok(());
        }
        if !(window.target(rank)?.is_open && matches!(window.access, Access::Locked(_))) {
            return Err(not_locked(rank));
        }
        self.release_lock(id, rank);
        if !self.win(id).target_mut(rank).is_quiet {
            self.complete_at(id, rank, true);
        }
        let window = self.win(id);
        window.target_mut(rank).is_open = false;
        window.access = match window.access {
            Access::Locked(count @ 2..) => Access::Locked(count - 1),
            _ => Access::Closed,
        };
        self.end_passive_call(id, true)
    }

    /// Opens an epoch to all ranks, with a shared lock on each unless the program vouches that
    /// nobody takes an exclusive one.
    pub fn lock_all(&mut self, id: WinId, needs_locks: bool) -> Result<()> {
        let window = self.window_mut(id)?;
        window.check_closed()?;
        window.access = Access::LockedAll;
        // One by one and in order, or two of these and two exclusive locks could form a ring.
        for rank in window.ranks().filter(|_| needs_locks) {
            self.acquire_lock(id, rank, Some(LockKind::Shared));
        }
        Ok(())
    }

    pub fn unlock_all(&mut self, id: WinId) -> Result<()> {
        let window = self.window_mut(id)?;
        if window.access != Access::LockedAll {
            return Err(error!(RmaSync, "MPI_Win_lock_all has not been called"));
        }
        for rank in window.ranks() {
            self.release_lock(id, rank);
        }
        self.complete_all(id, true);
        self.win(id).access = Access::Closed;
        self.end_passive_call(id, true)
    }

    /// Completes the operations so far on `rank`: here, and if `is_remote` also there.
    pub fn flush(&mut self, id: WinId, rank: i32, is_remote: bool) -> Result<()> {
        let window = self.window_mut(id)?;
        if rank == PROC_NULL {
            return Ok(());
        }
        let target = window.target(rank)?;
        match window.access {
            Access::LockedAll => {}
            Access::Locked(_) if target.is_open => {}
            _ => return Err(not_locked(rank)),
        }
        if !target.is_quiet {
            self.complete_at(id, rank, is_remote);
        }
        self.end_passive_call(id, is_remote)
    }

    #[inline]
    pub fn flush_all(&mut self, id: WinId, is_remote: bool) -> Result<()> {
        if !matches!(self.window(id)?.access, Access::Locked(_) | Access::LockedAll) {
            return Err(error!(RmaSync, "no rank of the window is locked"));
        }
        self.complete_all(id, is_remote);
        self.end_passive_call(id, is_remote)
    }

    /// Orders this process's loads and stores against those of others.
    #[inline]
    pub fn sync_window(&mut self, id: WinId) -> Result<()> {
        self.window(id)?;
        self.note_window_poll(id);
        fence(Ordering::SeqCst);
        Ok(())
    }

    /// Keeps a program that spins on a window from starving those it waits for.
    #[inline(always)]
    pub(super) fn note_window_poll(&mut self, id: WinId) {
        let window = self.win(id);
        let is_due = window.count_poll().is_none();
        if is_due {
            window.polls_left = CALLS_PER_POLL;
        }
        if is_due || window.is_served {
            self.poll_window(is_due);
        }
    }

    #[inline(never)]
    fn poll_window(&mut self, may_yield: bool) {
        match may_yield {
            true => _ = self.poll_for(|_| None::<()>),
            false => _ = self.poll(),
        }
    }

    #[inline(always)]
    fn end_passive_call(&mut self, id: WinId, is_remote: bool) -> Result<()> {
        let window = self.win(id);
        if is_remote {
            window.fence_stores();
        }
        let refusal = window.take_refusal();
        self.note_window_poll(id);
        refusal
    }

    fn acquire_lock(&mut self, id: WinId, rank: i32, kind: Option<LockKind>) {
        let Some(kind) = kind else { return };
        let window = self.win(id);
        let (own, is_own, shares_words) = (window.words, rank == window.rank, window.shares_words);
        let target = window.target_mut(rank);
        target.lock = Some(kind);
        let wait =
            |is_polled| WindowWait { id, what: "the target's lock", rank: Some(rank), is_polled };
        if let Some(words) = target.words.filter(|_| shares_words) {
            let ticket = words.take_ticket();
            let look = |_: &mut _| words.try_lock(ticket, kind).then_some(());
            return self.wait_until(Awaited::Window(&wait(true)), look);
        }
        target.grants += 1;
        let grants = target.grants;
        match is_own {
            true => self.serve_lock(id, rank, kind),
            false => self.order(id, rank, Verb::Lock, kind as usize, 0),
        }
        let look = |_: &mut _| own.has_reached(Counter::grants(rank), grants).then_some(());
        self.wait_until(Awaited::Window(&wait(false)), look);
    }

    /// Lets go of the lock on `rank`, if there is one. An answer may remain to be waited for.
    fn release_lock(&mut self, id: WinId, rank: i32) {
        let window = self.win(id);
        let (is_own, shares_words) = (rank == window.rank, window.shares_words);
        let target = window.target_mut(rank);
        let Some(kind) = target.lock.take() else { return };
        let words = target.words.filter(|_| shares_words);
        if !target.is_quiet {
            // An unlock that is an order follows the puts by itself, but not the reads.
            self.complete_at(id, rank, words.is_some());
        }
        match words {
            Some(words) => {
                words.unlock(kind);
                // That was a full barrier where a flush needs one.
                self.win(id).has_unfenced_stores &= !cfg!(target_arch = "x86_64");
            }
            None if is_own => self.serve_unlock(id, kind),
            None => self.ask(id, rank, Verb::Unlock, kind as usize),
        }
    }
}

impl Window {
    /// `None` if it is time to make progress.
    #[inline(always)]
    pub(super) fn count_poll(&mut self) -> Option<()> {
        self.polls_left.checked_sub(1).map(|left| self.polls_left = left)
    }

    /// Makes puts visible before anything that follows. Accumulates are ordered by their guard.
    #[inline(always)]
    pub(super) fn fence_stores(&mut self) {
        if self.has_unfenced_stores {
            self.has_unfenced_stores = false;
            fence(Ordering::SeqCst);
        } else {
            fence(Ordering::AcqRel);
        }
    }
}

#[cold]
fn not_locked(rank: i32) -> Error {
    error!(RmaSync, "rank {rank} has not been locked")
}
