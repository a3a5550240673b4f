//! The synchronising calls on windows.

use crate::awaited::Awaited;
use crate::engine::Engine;
use crate::process::Entered;
use ferry_endpoint::{Endpoint, PROC_NULL, Result};
use ferry_objects::Group;
use ferry_services::window::{LockKind, WinId, Window, WindowWait, fence_accesses};
use std::sync::atomic::{Ordering, fence};

impl Entered<'_> {
    /// Completes all ranks' operations and, unless `is_last`, opens the next epoch.
    pub fn fence(&mut self, id: WinId, is_last: bool) -> Result<()> {
        self.windows.get(id)?.check_idle()?;
        match self.windows[id].counts_fences() {
            true => self.fence_by_count(id),
            false => self.fence_in_rounds(id),
        }
        self.windows[id].end_fence(is_last)
    }

    fn fence_by_count(&mut self, id: WinId) {
        let delegated = self.on_window(id, Window::delegate_shares);
        self.complete_all(id, true);
        self.step(id, |window, _| Some(window.arrive(delegated)));
    }

    fn fence_in_rounds(&mut self, id: WinId) {
        let (ranks, first) = (self.windows[id].ranks(), self.windows[id].first_in_order());
        for rank in ranks.clone() {
            self.on_window(id, |window, endpoint| window.flush_orders(endpoint, rank));
        }
        // Even there what this rank fetches must have come, as others may read it from here next.
        ranks.for_each(|rank| self.complete_at(id, rank, Some(rank) != first));
        self.step(id, |window, endpoint| window.barrier_round(endpoint, 0));
        first.inspect(|&rank| self.complete_at(id, rank, true));
        self.disseminate(id, 1);
    }

    /// Opens this rank's memory to `origins`.
    pub fn post(&mut self, id: WinId, origins: &Group) -> Result<()> {
        let Engine { windows, endpoint, .. } = &mut **self;
        windows.get_mut(id)?.post(endpoint, origins)
    }

    /// Opens an epoch to `targets`, once each has posted.
    pub fn start_access(&mut self, id: WinId, targets: &Group) -> Result<()> {
        self.windows.get_mut(id)?.start(targets)?.iter().for_each(|wait| self.await_window(wait));
        self.windows[id].check_unbroken()
    }

    /// Ends the epoch that [`Self::start_access`] opened.
    pub fn complete_access(&mut self, id: WinId) -> Result<()> {
        for rank in self.windows.get_mut(id)?.end_start()? {
            self.complete_at(id, rank, false);
            self.on_window(id, |window, endpoint| window.announce_completion(endpoint, rank));
        }
        self.windows[id].take_refusal()
    }

    /// Ends the exposure that [`Self::post`] began, once all origins have completed.
    pub fn wait_for_origins(&mut self, id: WinId) -> Result<()> {
        self.await_window(&self.windows.get(id)?.origins()?);
        self.windows[id].end_exposure();
        self.windows[id].check_unbroken()
    }

    /// As [`Self::wait_for_origins`] if that would not block; otherwise false.
    pub fn test_origins(&mut self, id: WinId) -> Result<bool> {
        let wait = self.windows.get(id)?.origins()?;
        let found = self.poll_for(|engine| is_over(engine, &wait));
        found.inspect(|()| self.windows[id].end_exposure());
        self.windows[id].check_unbroken().map(|()| found.is_some())
    }

    /// Opens an epoch to `rank`, and returns with the lock held. `None` takes no lock: the
    /// program vouches that nobody holds one that conflicts.
    pub fn lock(&mut self, id: WinId, rank: i32, kind: Option<LockKind>) -> Result<()> {
        self.windows.get_mut(id)?.open_passive(Some(rank))?;
        kind.filter(|_| rank != PROC_NULL).inspect(|&kind| self.acquire_lock(id, rank, kind));
        self.windows[id].check_unbroken()
    }

    pub fn unlock(&mut self, id: WinId, rank: i32) -> Result<()> {
        let window = self.windows.get(id)?;
        if rank == PROC_NULL {
            return Ok(());
        }
        window.check_unlockable(Some(rank))?;
        self.release_lock(id, rank);
        self.complete_at(id, rank, true);
        self.windows[id].close_passive(Some(rank));
        self.end_passive_call(id, true)
    }

    /// Opens an epoch to all ranks, with a shared lock on each unless the program vouches that
    /// nobody takes an exclusive one.
    pub fn lock_all(&mut self, id: WinId, needs_locks: bool) -> Result<()> {
        self.windows.get_mut(id)?.open_passive(None)?;
        // One by one and in order, or two of these and two exclusive locks could form a ring.
        for rank in self.windows[id].ranks().filter(|_| needs_locks) {
            self.acquire_lock(id, rank, LockKind::Shared);
        }
        self.windows[id].check_unbroken()
    }

    pub fn unlock_all(&mut self, id: WinId) -> Result<()> {
        self.windows.get(id)?.check_unlockable(None)?;
        self.windows[id].ranks().for_each(|rank| self.release_lock(id, rank));
        self.complete_all(id, true);
        self.windows[id].close_passive(None);
        self.end_passive_call(id, true)
    }

    /// Completes the operations so far on `rank`: here, and if `is_remote` also there.
    #[inline(always)]
    pub fn flush(&mut self, id: WinId, rank: i32, is_remote: bool) -> Result<()> {
        let window = self.windows.get(id)?;
        if rank == PROC_NULL {
            return Ok(());
        }
        window.check_flushable(Some(rank))?;
        self.complete_at(id, rank, is_remote);
        self.end_passive_call(id, is_remote)
    }

    #[inline]
    pub fn flush_all(&mut self, id: WinId, is_remote: bool) -> Result<()> {
        self.windows.get(id)?.check_flushable(None)?;
        self.complete_all(id, is_remote);
        self.end_passive_call(id, is_remote)
    }

    /// Orders this process's loads and stores against those of others.
    #[inline]
    pub fn sync_window(&mut self, id: WinId) -> Result<()> {
        let sequel = self.windows.get_mut(id)?.count_poll();
        self.follow_up(sequel);
        fence(Ordering::SeqCst);
        Ok(())
    }

    /// As [`Self::complete_at`], for all targets at once.
    pub(super) fn complete_all(&mut self, id: WinId, is_remote: bool) {
        let ranks = if self.windows[id].is_served() { self.windows[id].ranks().end } else { 0 };
        for rank in (0..ranks).filter(|_| is_remote) {
            self.on_window(id, |window, endpoint| window.flush_orders(endpoint, rank));
        }
        (0..ranks).for_each(|rank| self.complete_at(id, rank, is_remote));
    }

    /// A barrier in which each rank looks at its own words only, from one of its rounds on.
    pub(super) fn disseminate(&mut self, id: WinId, first_round: u32) {
        _ = (first_round..)
            .all(|round| self.step(id, |window, endpoint| window.barrier_round(endpoint, round)));
    }

    /// Takes a step on a window, and the wait that it gives. False if it gives none.
    #[inline(always)]
    pub(super) fn step(
        &mut self,
        id: WinId,
        step: impl FnOnce(&mut Window, &mut Endpoint) -> Option<WindowWait>,
    ) -> bool {
        self.on_window(id, step).inspect(|wait| self.await_window(wait)).is_some()
    }

    #[inline(always)]
    pub(super) fn on_window<R>(
        &mut self,
        id: WinId,
        work: impl FnOnce(&mut Window, &mut Endpoint) -> R,
    ) -> R {
        let Engine { windows, endpoint, .. } = &mut **self;
        work(&mut windows[id], endpoint)
    }

    #[inline(always)]
    fn complete_at(&mut self, id: WinId, rank: i32, is_remote: bool) {
        if !self.windows[id].is_quiet(rank) {
            self.aside(move |this| {
                this.step(id, |window, endpoint| Some(window.completion(endpoint, rank, is_remote)))
            });
        }
    }

    #[inline(always)]
    fn end_passive_call(&mut self, id: WinId, is_remote: bool) -> Result<()> {
        let window = &mut self.windows[id];
        let (refusal, sequel) = (window.take_refusal(), window.count_poll());
        self.follow_up(sequel);
        fence_accesses(is_remote);
        refusal
    }

    fn acquire_lock(&mut self, id: WinId, rank: i32, kind: LockKind) {
        let mut next =
            self.on_window(id, |window, endpoint| window.begin_locking(endpoint, rank, kind));
        while let Some(wait) = next {
            self.await_window(&wait);
            next =
                self.on_window(id, |window, endpoint| window.go_on_locking(endpoint, kind, &wait));
        }
    }

    fn release_lock(&mut self, id: WinId, rank: i32) {
        self.step(id, |window, endpoint| window.before_release(endpoint, rank));
        self.on_window(id, |window, endpoint| window.release_lock(endpoint, rank));
    }

    #[inline(never)]
    fn await_window(&mut self, wait: &WindowWait) {
        let awaited =
            if wait.ends_by_itself() { Awaited::Polled(wait.what) } else { Awaited::Window(wait) };
        self.wait_until(awaited, |engine| is_over(engine, wait));
    }
}

fn is_over(Engine { windows, endpoint, .. }: &mut Engine, wait: &WindowWait) -> Option<()> {
    windows[wait.id].is_over(endpoint, wait).then_some(())
}
