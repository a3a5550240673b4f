//! Taking and releasing a target's lock.
//!
//! Where all ranks share their words, each origin works the lock itself. Otherwise it sends orders,
//! and the target works the lock for it.

use super::order::Verb;
use super::words::Counter;
use super::{WinId, WindowWait};
use crate::{Awaited, Engine, Entered};
use ferry_transport::sm::{WaitingReader, WaitingWriter, WindowLock};
use rustix::time::{ClockId, clock_gettime};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

pub(super) const LOCK: &str = "the target's lock";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
}

/// The origins that wait for this rank to grant them its lock.
#[derive(Default)]
pub(super) struct Lockers {
    readers: BTreeMap<i32, WaitingReader>,
    writers: VecDeque<(i32, WaitingWriter)>,
}

impl Entered<'_> {
    pub(super) fn acquire_lock(&mut self, id: WinId, rank: i32, kind: LockKind) {
        let window = self.win(id);
        match window.targets[rank as usize].words.filter(|_| window.shares_words) {
            Some(words) => self.take_lock(id, rank, kind, words.lock()),
            None => self.ask_for_lock(id, rank, kind),
        }
        self.win(id).target_mut(rank).lock = Some(kind);
    }

    /// Lets go of the lock on `rank`, if there is one. An answer may remain to be waited for.
    pub(super) fn release_lock(&mut self, id: WinId, rank: i32) {
        let window = self.win(id);
        let (is_own, shares_words) = (rank == window.rank, window.shares_words);
        let target = window.target_mut(rank);
        let Some(kind) = target.lock else { return };
        let words = target.words.filter(|_| shares_words);
        if !target.is_quiet {
            // An unlock that is an order follows the puts by itself, but not the reads.
            self.complete_at(id, rank, words.is_some());
        }
        self.win(id).target_mut(rank).lock = None;
        match (words, kind) {
            (Some(words), LockKind::Shared) => words.lock().end_read(),
            (Some(words), LockKind::Exclusive) => words.lock().end_write(),
            (None, _) if is_own => self.serve_unlock(id, kind),
            (None, _) => self.ask(id, rank, Verb::Unlock, kind as usize),
        }
    }

    fn take_lock(&mut self, id: WinId, rank: i32, kind: LockKind, lock: &WindowLock) {
        let wait = WindowWait { id, what: LOCK, rank: Some(rank), is_polled: true };
        let awaited = Awaited::Window(&wait);
        match kind {
            LockKind::Shared => {
                let Err(reader) = lock.read(host_clock) else { return };
                if let Some(time) = reader.gives_way_for {
                    self.give_way_to_writer(time, || lock.has_admitted(reader));
                }
                self.wait_until(awaited, |_| lock.insist(reader).then_some(()));
            }
            LockKind::Exclusive => {
                let Err(writer) = lock.write() else { return };
                self.wait_until(awaited, |_| lock.take_turn(writer, host_clock).then_some(()));
            }
        }
    }

    fn ask_for_lock(&mut self, id: WinId, rank: i32, kind: LockKind) {
        let window = self.win(id);
        let (own, is_own) = (window.words, rank == window.rank);
        let target = window.target_mut(rank);
        target.grants += 1;
        let grants = target.grants;
        let is_granted = || own.has_reached(Counter::grants(rank), grants);
        match is_own {
            true => self.serve_lock(id, rank, kind),
            false => self.order(id, rank, Verb::Lock, kind as usize, 0),
        }
        let wait = WindowWait { id, what: LOCK, rank: Some(rank), is_polled: false };
        while let Some(time) = self.wait_until(Awaited::Window(&wait), |engine| {
            let time = engine.win(id).target_mut(rank).gives_way_for.take();
            if is_granted() { Some(None) } else { time.map(Some) }
        }) {
            self.give_way_to_writer(time, is_granted);
            match is_own {
                _ if is_granted() => return,
                true => self.serve_insistence(id, rank),
                false => self.order(id, rank, Verb::Insist, 0, 0),
            }
        }
    }

    /// This wait ends by itself, so it is not one on the window, which could be part of a deadlock.
    fn give_way_to_writer(&mut self, time: Duration, is_granted: impl Fn() -> bool) {
        let end = host_clock() + time;
        self.wait_until(Awaited::Polled("a shared lock, to let an exclusive one go first"), |_| {
            (is_granted() || host_clock() >= end).then_some(())
        });
    }
}

impl Engine {
    /// Takes the lock for `origin`, which may be this rank, or queues it.
    pub(super) fn serve_lock(&mut self, id: WinId, origin: i32, kind: LockKind) {
        let window = self.win(id);
        let lock = window.words.lock();
        match kind {
            LockKind::Shared => {
                let Err(reader) = lock.read(host_clock) else { return self.grant(id, origin) };
                window.lockers.readers.insert(origin, reader);
                match reader.gives_way_for {
                    None => {}
                    time if origin == window.rank => window.target_mut(origin).gives_way_for = time,
                    Some(time) => {
                        self.order(id, origin, Verb::GiveWay, time.as_micros() as usize, 0)
                    }
                }
            }
            LockKind::Exclusive => {
                let Err(writer) = lock.write() else { return self.grant(id, origin) };
                window.lockers.writers.push_back((origin, writer));
                self.grant_to_next_writer(id);
            }
        }
    }

    /// `origin` has given way for long enough. Its grant may be on the way already.
    pub(super) fn serve_insistence(&mut self, id: WinId, origin: i32) {
        let window = self.win(id);
        let (lock, readers) = (window.words.lock(), &mut window.lockers.readers);
        if readers.get(&origin).is_some_and(|&reader| lock.insist(reader)) {
            readers.remove(&origin);
            self.grant(id, origin);
        }
    }

    pub(super) fn serve_unlock(&mut self, id: WinId, kind: LockKind) {
        let window = self.win(id);
        match kind {
            LockKind::Shared => window.words.lock().end_read(),
            LockKind::Exclusive => {
                window.words.lock().end_write();
                let admitted = std::mem::take(&mut window.lockers.readers);
                admitted.into_keys().for_each(|origin| self.grant(id, origin));
            }
        }
        self.grant_to_next_writer(id);
    }

    fn grant_to_next_writer(&mut self, id: WinId) {
        let window = self.win(id);
        if let Some(&(origin, writer)) = window.lockers.writers.front()
            && window.words.lock().take_turn(writer, host_clock)
        {
            window.lockers.writers.pop_front();
            self.grant(id, origin);
        }
    }

    fn grant(&mut self, id: WinId, origin: i32) {
        let grants = Counter::grants(self.win(id).rank);
        self.advance(id, origin, grants);
    }
}

/// Unlike an `Instant`, this means the same in all processes of a host.
fn host_clock() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}
