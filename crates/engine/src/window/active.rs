//! Epochs in which the target takes part: fences, and post, start, complete and wait.

use super::order::Verb;
use super::words::Counter;
use super::{Access, WinId, Window};
use crate::{Awaited, Engine, Entered, Group, Result, error};

impl Entered<'_> {
    /// Completes all ranks' operations and, unless `is_last`, opens the next epoch.
    pub fn fence(&mut self, id: WinId, is_last: bool) -> Result<()> {
        self.check_window_idle(id)?;
        self.complete_all(id, true);
        let window = self.win(id);
        match window.targets[0].words {
            Some(words) if window.shares_words => {
                window.fences += 1;
                let (all, awaited) =
                    (window.fences * window.targets.len() as u64, window.awaited(id, None, FENCE));
                words.advance(Counter::ARRIVED);
                self.wait_until(Awaited::Window(&awaited), |_| {
                    words.has_reached(Counter::ARRIVED, all).then_some(())
                });
            }
            _ => self.disseminate(id),
        }
        let window = self.win(id);
        window.access = if is_last { Access::Closed } else { Access::Fenced };
        window.take_refusal()
    }

    /// Opens this rank's memory to `origins`.
    pub fn post(&mut self, id: WinId, origins: &Group) -> Result<()> {
        let window = self.window_mut(id)?;
        window.check_unexposed()?;
        let (origins, posts) = (window.ranks_of(origins)?, Counter::posts(window.rank));
        window.completions += origins.len() as u64;
        window.exposure = Some(window.completions);
        origins.into_iter().for_each(|origin| self.advance(id, origin, posts));
        Ok(())
    }

    /// Opens an epoch to `targets`, once each has posted.
    pub fn start_access(&mut self, id: WinId, targets: &Group) -> Result<()> {
        let window = self.window_mut(id)?;
        window.check_closed()?;
        let ranks = window.ranks_of(targets)?;
        window.access = Access::Started;
        for &rank in &ranks {
            let target = self.win(id).target_mut(rank);
            target.is_open = true;
            target.posts += 1;
            let posts = target.posts;
            self.wait_for_counter(
                (id, Some(rank)),
                Counter::posts(rank),
                posts,
                "the target's MPI_Win_post",
            );
        }
        self.win(id).started = ranks;
        Ok(())
    }

    /// Ends the epoch that [`Self::start_access`] opened.
    pub fn complete_access(&mut self, id: WinId) -> Result<()> {
        let window = self.window_mut(id)?;
        if window.access != Access::Started {
            return Err(error!(RmaSync, "MPI_Win_start has not been called"));
        }
        for rank in std::mem::take(&mut window.started) {
            if self.win(id).target_mut(rank).is_quiet {
                self.advance(id, rank, Counter::COMPLETED);
            } else {
                // As an order it follows the others, so no answer is needed.
                self.complete_at(id, rank, false);
                self.order(id, rank, Verb::Advance, Counter::COMPLETED.0, 0);
            }
            self.win(id).target_mut(rank).is_open = false;
        }
        let window = self.win(id);
        window.access = Access::Closed;
        window.take_refusal()
    }

    /// Ends the exposure that [`Self::post`] began, once all origins have completed.
    pub fn wait_for_origins(&mut self, id: WinId) -> Result<()> {
        let all = self.completions_awaited(id)?;
        self.wait_for_counter((id, None), Counter::COMPLETED, all, "the origins' MPI_Win_complete");
        self.win(id).exposure = None;
        Ok(())
    }

    /// As [`Self::wait_for_origins`] if that would not block; otherwise false.
    pub fn test_origins(&mut self, id: WinId) -> Result<bool> {
        let (all, words) = (self.completions_awaited(id)?, self.win(id).words);
        let found = self.poll_for(|_| words.has_reached(Counter::COMPLETED, all).then_some(()));
        Ok(found.inspect(|()| self.win(id).exposure = None).is_some())
    }

    /// A barrier in which each rank looks at its own words only.
    pub(super) fn disseminate(&mut self, id: WinId) {
        let window = self.win(id);
        window.barriers += 1;
        let (rank, ranks, barriers) = (window.rank as usize, window.targets.len(), window.barriers);
        for round in 0..ranks.next_power_of_two().ilog2() {
            self.advance(id, ((rank + (1 << round)) % ranks) as i32, Counter::round(round));
            self.wait_for_counter((id, None), Counter::round(round), barriers, FENCE);
        }
    }

    fn wait_for_counter(
        &mut self,
        (id, rank): (WinId, Option<i32>),
        counter: Counter,
        count: u64,
        what: &'static str,
    ) {
        let (words, awaited) = (self.win(id).words, self.win(id).awaited(id, rank, what));
        self.wait_until(Awaited::Window(&awaited), |_| {
            words.has_reached(counter, count).then_some(())
        });
    }
}

const FENCE: &str = "the same call by all ranks";

impl Engine {
    fn completions_awaited(&self, id: WinId) -> Result<u64> {
        self.window(id)?.exposure.ok_or_else(|| error!(RmaSync, "MPI_Win_post has not been called"))
    }
}

impl Window {
    pub(super) fn check_unexposed(&self) -> Result<()> {
        match self.exposure {
            None => Ok(()),
            Some(_) => {
                Err(error!(RmaSync, "the window is still posted: MPI_Win_wait must come first"))
            }
        }
    }

    fn ranks_of(&self, members: &Group) -> Result<Vec<i32>> {
        members
            .iter()
            .map(|peer| self.group.rank_of(peer))
            .collect::<Option<_>>()
            .ok_or_else(|| error!(Group, "the group has a process that is not in the window"))
    }
}
