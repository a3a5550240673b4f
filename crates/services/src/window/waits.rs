//! What a wait on a window is for, and when it is over.

use super::locks::{LOCK, LockStep};
use super::words::{Counter, Words};
use super::{WinId, Window, Windows};
use ferry_diagnosis::{Goal, Kind};
use ferry_endpoint::Endpoint;
use ferry_objects::{Group, Origin};

const MOST_LOCKS: usize = 16;

/// A wait that only ranks of a window can end.
#[derive(Clone, Copy)]
pub struct WindowWait {
    pub id: WinId,
    pub what: &'static str,
    /// Whether it ends unannounced, by a change in shared memory.
    pub is_polled: bool,
    /// The rank of the window that it concerns, if there is just one.
    pub(super) rank: Option<i32>,
    pub(super) until: Until,
}

#[derive(Clone, Copy)]
pub(super) enum Until {
    Count(Words, Counter, u64),
    /// So many transfers to the rank are done, and so many of its answers have come.
    Done {
        retired: u64,
        answers: Option<u64>,
    },
    Lock(LockStep),
}

impl WindowWait {
    /// Whether it is for another rank to act, and not for data to move.
    pub fn is_for_partner(&self) -> bool {
        !matches!(self.until, Until::Done { .. })
    }

    /// Such a wait can be no part of a deadlock.
    pub fn ends_by_itself(&self) -> bool {
        matches!(self.until, Until::Lock(step) if step.deadline().is_some())
    }
}

impl Window {
    pub fn is_over(&mut self, endpoint: &mut Endpoint, wait: &WindowWait) -> bool {
        let rank = wait.rank.unwrap_or_default();
        match wait.until {
            Until::Done { retired, .. } if self.is_broken() => {
                self.has_completed(endpoint, rank, retired, None)
            }
            _ if self.is_broken() => true,
            Until::Count(words, counter, count) => words.has_reached(counter, count),
            Until::Done { retired, answers } => {
                self.has_completed(endpoint, rank, retired, answers)
            }
            Until::Lock(step) => self.is_lock_step_over(rank, step),
        }
    }

    pub(super) fn wait(&self, rank: Option<i32>, what: &'static str, until: Until) -> WindowWait {
        let is_polled = self.shares_words && !matches!(until, Until::Done { .. });
        WindowWait { id: self.id, what, is_polled, rank, until }
    }

    /// Its name for the user.
    pub fn title(&self) -> String {
        match self.unnamed_origin() {
            Some(origin) => origin.title("window"),
            None if self.name.is_empty() => "a window of the library's own".into(),
            None => format!("the window {}", self.name),
        }
    }

    fn unnamed_origin(&self) -> Option<&Origin> {
        self.origin.as_deref().filter(|_| self.name.is_empty())
    }
}

impl Windows {
    /// The goal, and the window's ranks.
    pub fn describe(&self, wait: &WindowWait) -> (Goal, &Group) {
        let window = &self.table[wait.id];
        let locked = wait.rank.filter(|_| wait.what == LOCK).map(|it| &window.targets[it as usize]);
        let goal = Goal {
            kind: Kind::Window(wait.what.into()),
            peer: wait.rank.and_then(|rank| window.group.peer(rank)),
            context: locked.map_or(0, |target| target.window.bits().into()),
            on: window.title(),
            made: window.unnamed_origin().map(Origin::made),
            ..Goal::default()
        };
        (goal, &window.group)
    }

    /// The processes of each window.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.table.values().map(|window| &window.group)
    }

    /// The first few locks that this rank holds: the target's number for the window, and the target.
    pub fn locks_held(&self) -> Vec<(u64, u32)> {
        let locked = self.table.values().flat_map(|it| &it.targets).filter(|it| it.lock.is_some());
        locked.map(|target| (target.window.bits().into(), target.peer)).take(MOST_LOCKS).collect()
    }
}
