//! Which epochs are open, and the steps that open and close them.

use super::order::Verb;
use super::waits::{Until, WindowWait};
use super::words::Counter;
use super::{Access, Sequel, Window};
use ferry_endpoint::{Endpoint, Error, Result, error};
use ferry_objects::Group;
use std::sync::atomic::{Ordering, fence};

/// Calls that complete on the spot make progress, and may give up the core, once in this many.
const CALLS_PER_POLL: u32 = 128;

/// Epochs in which the target takes part.
impl Window {
    /// Fails if an epoch is open that needs a call of its own to end it.
    pub fn check_idle(&self) -> Result<()> {
        if self.is_broken() {
            return Ok(());
        }
        if self.access != Access::FencedAndUsed {
            self.check_closed()?;
        }
        self.check_unexposed()
    }

    /// Opens this rank's memory to `origins`.
    pub fn post(&mut self, endpoint: &mut Endpoint, origins: &Group) -> Result<()> {
        self.check_unbroken()?;
        self.check_unexposed()?;
        let origins = self.ranks_of(origins)?;
        self.completions += origins.len() as u64;
        self.exposure = Some(self.completions);
        origins
            .into_iter()
            .for_each(|origin| self.advance(endpoint, origin, Counter::posts(self.rank)));
        Ok(())
    }

    /// The wait for all origins to complete, which [`Self::end_exposure`] follows.
    pub fn origins(&self) -> Result<WindowWait> {
        let all =
            self.exposure.ok_or_else(|| error!(RmaSync, "MPI_Win_post has not been called"))?;
        Ok(self.wait(
            None,
            "the origins' MPI_Win_complete",
            Until::Count(self.words, Counter::COMPLETED, all),
        ))
    }

    pub fn end_exposure(&mut self) {
        self.exposure = None;
    }

    /// Opens an epoch to `targets`, and gives the waits for their posts.
    pub fn start(&mut self, targets: &Group) -> Result<Vec<WindowWait>> {
        self.check_unbroken()?;
        self.check_closed()?;
        (self.started, self.access) = (self.ranks_of(targets)?, Access::Started);
        let ranks = self.started.clone();
        let open = |rank| {
            let target = self.target_mut(rank);
            (target.is_open, target.posts) = (true, target.posts + 1);
            let until =
                Until::Count(self.words, Counter::posts(rank), self.targets[rank as usize].posts);
            self.wait(Some(rank), "the target's MPI_Win_post", until)
        };
        Ok(ranks.into_iter().map(open).collect())
    }

    /// Ends that epoch, and gives its targets. Each is to be [told](Self::announce_completion) once its
    /// operations are complete here.
    pub fn end_start(&mut self) -> Result<Vec<i32>> {
        if self.access != Access::Started {
            return Err(error!(RmaSync, "MPI_Win_start has not been called"));
        }
        self.access = Access::Closed;
        Ok(std::mem::take(&mut self.started))
    }

    pub fn announce_completion(&mut self, endpoint: &mut Endpoint, rank: i32) {
        self.target_mut(rank).is_open = false;
        match self.is_quiet(rank) {
            true => self.advance(endpoint, rank, Counter::COMPLETED),
            // As an order it follows the others, so no answer is needed.
            false => self.order(endpoint, rank, Verb::Advance, Counter::COMPLETED.0, 0),
        }
    }

    fn check_unexposed(&self) -> Result<()> {
        match self.exposure {
            None => Ok(()),
            Some(_) => {
                Err(error!(RmaSync, "the window is still posted: MPI_Win_wait must come first"))
            }
        }
    }

    fn ranks_of(&self, members: &Group) -> Result<Vec<i32>> {
        let ranks = members.iter().map(|peer| self.group.rank_of(peer)).collect::<Option<_>>();
        ranks.ok_or_else(|| error!(Group, "the group has a process that is not in the window"))
    }

    /// Fails unless a new access epoch may begin.
    fn check_closed(&self) -> Result<()> {
        let missing = match self.access {
            Access::Closed | Access::Fenced => return Ok(()),
            Access::Started => "MPI_Win_complete",
            Access::Locked(_) => "MPI_Win_unlock",
            Access::LockedAll => "MPI_Win_unlock_all",
            Access::FencedAndUsed => "MPI_Win_fence",
        };
        Err(error!(
            RmaSync,
            "an access epoch is still open on the window: {missing} must come first"
        ))
    }
}

/// Epochs in which the target takes no part. A `rank` of `None` stands for all.
impl Window {
    #[inline]
    pub fn open_passive(&mut self, rank: Option<i32>) -> Result<()> {
        self.check_unbroken()?;
        let locked = match (self.access, rank) {
            (Access::Locked(count), Some(_)) => count,
            _ => self.check_closed().map(|()| 0)?,
        };
        match rank {
            None => self.access = Access::LockedAll,
            Some(ferry_endpoint::PROC_NULL) => {}
            Some(rank) if self.target(rank)?.is_open => {
                return Err(error!(RmaSync, "rank {rank} is already locked by this process"));
            }
            Some(rank) => {
                (self.access, self.target_mut(rank).is_open) = (Access::Locked(locked + 1), true)
            }
        }
        Ok(())
    }

    /// Fails unless [`Self::open_passive`] was called with just that `rank`.
    #[inline]
    pub fn check_unlockable(&self, rank: Option<i32>) -> Result<()> {
        match (rank, self.access) {
            (None, Access::LockedAll) => Ok(()),
            (None, _) => Err(error!(RmaSync, "MPI_Win_lock_all has not been called")),
            (Some(rank), Access::LockedAll) => self.target(rank).and(Err(not_locked(rank))),
            _ => self.check_flushable(rank),
        }
    }

    #[inline(always)]
    pub fn check_flushable(&self, rank: Option<i32>) -> Result<()> {
        let is_open =
            rank.map_or(Ok(true), |rank| self.target(rank).map(|target| target.is_open))?;
        match (self.access, rank) {
            (Access::LockedAll, _) => Ok(()),
            (Access::Locked(_), _) if is_open => Ok(()),
            (_, Some(rank)) => Err(not_locked(rank)),
            (_, None) => Err(error!(RmaSync, "no rank of the window is locked")),
        }
    }

    #[inline]
    pub fn close_passive(&mut self, rank: Option<i32>) {
        rank.inspect(|&rank| self.target_mut(rank).is_open = false);
        self.access = match self.access {
            Access::Locked(count @ 2..) => Access::Locked(count - 1),
            _ => Access::Closed,
        };
    }

    /// Counts a call that a program may spin on, which must not starve those it waits for.
    #[inline(always)]
    pub fn count_poll(&mut self) -> Sequel {
        let is_due = self.polls_left == 0;
        self.polls_left = if is_due { CALLS_PER_POLL } else { self.polls_left - 1 };
        match (is_due, self.is_served) {
            (true, _) => Sequel::Poll,
            (false, true) => Sequel::Step,
            (false, false) => Sequel::Nothing,
        }
    }
}

/// Completes this thread's accesses to window memory, which were loads, stores or kernel copies.
///
/// Only a full fence keeps a later load from overtaking a store, even one made under a guard. Local
/// completion is about loads: a later store must not announce that they are done before they are.
#[inline(always)]
pub fn fence_accesses(is_remote: bool) {
    fence(if is_remote { Ordering::SeqCst } else { Ordering::AcqRel });
}

#[cold]
fn not_locked(rank: i32) -> Error {
    error!(RmaSync, "rank {rank} has not been locked")
}
