//! What a wait on a window is for.

use super::locks::LOCK;
use super::{WinId, Window};
use crate::{Engine, Group};
use ferry_diagnosis::{Goal, Kind};

const MOST_LOCKS: usize = 16;

/// A wait that only ranks of a window can end.
#[derive(Clone, Copy)]
pub struct WindowWait {
    pub(super) id: WinId,
    pub(super) what: &'static str,
    /// The rank of the window that it concerns, if there is just one.
    pub(super) rank: Option<i32>,
    /// Whether it ends unannounced, by a change in shared memory.
    pub(crate) is_polled: bool,
}

impl Engine {
    /// The goal, and the window's ranks.
    pub(crate) fn describe_window_wait(&self, wait: &WindowWait) -> (Goal, Group) {
        let window = &self.windows.table[wait.id];
        let locked = wait.rank.filter(|_| wait.what == LOCK).map(|it| &window.targets[it as usize]);
        let goal = Goal {
            kind: Kind::Window(wait.what.into()),
            peer: wait.rank.and_then(|rank| window.group.peer(rank)),
            context: locked.map_or(0, |target| target.window.bits().into()),
            on: window.label(),
            ..Goal::default()
        };
        (goal, window.group.clone())
    }

    /// The processes of each window.
    pub(crate) fn window_groups(&self) -> impl Iterator<Item = &Group> {
        self.windows.table.iter().map(|(_, window)| &window.group)
    }

    /// The first few locks that this rank holds: the target's number for the window, and the target.
    pub(crate) fn locks_held(&self) -> Vec<(u64, u32)> {
        let locks = self.windows.table.iter().flat_map(|(_, window)| {
            let locked = window.targets.iter().filter(|target| target.lock.is_some());
            locked.map(|target| (target.window.bits().into(), target.peer))
        });
        locks.take(MOST_LOCKS).collect()
    }
}

impl Window {
    fn label(&self) -> String {
        match self.name.is_empty() {
            true => format!("an unnamed window of {} ranks", self.group.len()),
            false => format!("the window {}", self.name),
        }
    }
}
