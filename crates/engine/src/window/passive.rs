//! Epochs in which the target takes no part: locks and flushes.

use super::{Access, LockKind, WinId, Window};
use crate::{Entered, Error, PROC_NULL, Result, error};
use std::sync::atomic::{Ordering, fence};

/// Calls that complete on the spot make progress, and may give up the core, once in this many.
const CALLS_PER_POLL: u32 = 128;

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
        if let Some(kind) = kind {
            self.acquire_lock(id, rank, kind);
        }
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
            self.acquire_lock(id, rank, LockKind::Shared);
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
        fence_accesses(is_remote);
        let refusal = self.win(id).take_refusal();
        self.note_window_poll(id);
        refusal
    }
}

impl Window {
    /// `None` if it is time to make progress.
    #[inline(always)]
    pub(super) fn count_poll(&mut self) -> Option<()> {
        self.polls_left.checked_sub(1).map(|left| self.polls_left = left)
    }
}

/// Completes this thread's accesses to window memory, which were loads, stores or kernel copies.
///
/// Only a full fence keeps a later load from overtaking a store, even one made under a guard. Local
/// completion is about loads: a later store must not announce that they are done before they are.
#[inline(always)]
pub(super) fn fence_accesses(is_remote: bool) {
    fence(if is_remote { Ordering::SeqCst } else { Ordering::AcqRel });
}

#[cold]
fn not_locked(rank: i32) -> Error {
    error!(RmaSync, "rank {rank} has not been locked")
}
