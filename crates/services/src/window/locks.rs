//! Taking and releasing a target's lock.
//!
//! Where all ranks share their words, each origin works the lock itself. Otherwise it sends orders,
//! and the target works the lock for it. A reader that comes again and again with no writer between may keep
//! the lock from one epoch to the next. The target recalls it when a writer asks.

use super::order::Verb;
use super::waits::{Until, WindowWait};
use super::words::Counter;
use super::{Window, Windows};
use ferry_endpoint::Endpoint;
use ferry_transport::Keys;
use ferry_transport::sm::{WaitingReader, WaitingWriter, WindowLock};
use rustix::time::{ClockId, clock_gettime};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

pub(super) const LOCK: &str = "the target's lock";
const GIVING_WAY: &str = "a shared lock, to let an exclusive one go first";
/// A recall makes a writer wait for a rank that may be computing, so a reader must first have come this often.
const READS_BEFORE_KEEPING: u64 = 4;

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
    /// How many shared locks each origin has been granted since a writer last asked.
    reads: BTreeMap<i32, u64>,
}

/// Whether an origin holds on to a target's shared lock between epochs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keeping {
    Forbidden,
    /// It may when the current epoch ends.
    Allowed,
    Kept,
}

/// How far an origin has come in taking a lock. A reader with a deadline lets a writer go first until then.
#[derive(Clone, Copy)]
pub(super) enum LockStep {
    Reader(&'static WindowLock, WaitingReader, Option<Duration>),
    Writer(&'static WindowLock, WaitingWriter),
    /// It has asked the target, whose grants must reach this number.
    Asked(u64, Option<Duration>),
}

impl LockStep {
    pub(super) fn deadline(self) -> Option<Duration> {
        match self {
            Self::Reader(.., deadline) | Self::Asked(_, deadline) => deadline,
            Self::Writer(..) => None,
        }
    }
}

impl Window {
    /// Takes the lock on `rank`, or gives the first wait for it. [`Self::go_on_locking`] follows each.
    #[inline]
    pub fn begin_locking(
        &mut self,
        endpoint: &mut Endpoint,
        rank: i32,
        kind: LockKind,
    ) -> Option<WindowWait> {
        let step = match (self.shared_lock(rank), kind) {
            (Some(lock), LockKind::Shared) => lock.read(host_clock).err().map(|reader| {
                LockStep::Reader(lock, reader, reader.gives_way_for.map(|time| host_clock() + time))
            }),
            (Some(lock), LockKind::Exclusive) => {
                lock.write().err().map(|it| LockStep::Writer(lock, it))
            }
            (None, LockKind::Shared) if self.target_mut(rank).keeping == Keeping::Kept => {
                self.target_mut(rank).keeping = Keeping::Allowed;
                None
            }
            (None, _) => {
                self.stop_keeping(endpoint, rank);
                self.target_mut(rank).grants += 1;
                match rank == self.rank {
                    true => self.serve_lock(endpoint, rank, kind),
                    false => self.order(endpoint, rank, Verb::Lock, kind as usize, 0),
                }
                Some(LockStep::Asked(self.target_mut(rank).grants, None))
            }
        };
        self.lock_wait(rank, kind, step)
    }

    /// The next wait after one that is over, unless the lock is now held.
    pub fn go_on_locking(
        &mut self,
        endpoint: &mut Endpoint,
        kind: LockKind,
        last: &WindowWait,
    ) -> Option<WindowWait> {
        let (Some(rank), Until::Lock(step), false) = (last.rank, last.until, self.is_broken())
        else {
            return None;
        };
        let time = self.target_mut(rank).gives_way_for.take();
        let next = match step {
            LockStep::Reader(lock, reader, Some(_)) => Some(LockStep::Reader(lock, reader, None)),
            LockStep::Asked(grants, deadline) if !self.is_granted(rank, grants) => {
                match deadline {
                    None => {}
                    Some(_) if rank == self.rank => self.serve_insistence(endpoint, rank),
                    Some(_) => self.order(endpoint, rank, Verb::Insist, 0, 0),
                }
                Some(LockStep::Asked(grants, time.map(|time| host_clock() + time)))
            }
            _ => None,
        };
        self.lock_wait(rank, kind, next)
    }

    /// The wait, if any, that must come before [`Self::release_lock`]. An unlock that is an order
    /// follows the other orders by itself, but not what an adapter moves, or the kernel may yet.
    #[inline]
    pub fn before_release(&mut self, endpoint: &mut Endpoint, rank: i32) -> Option<WindowWait> {
        let (is_shared, target) = (self.shared_lock(rank).is_some(), self.target_mut(rank));
        let is_due = target.lock.is_some()
            && !target.is_quiet
            && (is_shared || target.keys != Keys::default() || target.revocables.are_open());
        is_due.then(|| self.completion(endpoint, rank, is_shared))
    }

    /// Lets go of the lock on `rank`, if there is one. An answer may remain to be waited for.
    #[inline]
    pub fn release_lock(&mut self, endpoint: &mut Endpoint, rank: i32) {
        let Some(kind) = self.target_mut(rank).lock.take() else { return };
        match (self.shared_lock(rank), kind) {
            (Some(lock), LockKind::Shared) => lock.end_read(),
            (Some(lock), LockKind::Exclusive) => lock.end_write(),
            (None, _) if rank == self.rank => self.serve_unlock(endpoint, kind),
            (None, _) if self.target_mut(rank).keeping == Keeping::Allowed => {
                self.target_mut(rank).keeping = Keeping::Kept;
                // Only an answer proves that what an adapter wrote is in place.
                if self.target_mut(rank).keys != Keys::default() {
                    self.ask(endpoint, rank, Verb::Flush, 0);
                }
            }
            (None, _) => self.ask(endpoint, rank, Verb::Unlock, kind as usize),
        }
    }

    /// Gives the shared lock on `rank` back: now if it is only kept, and else when its epoch ends.
    pub(super) fn stop_keeping(&mut self, endpoint: &mut Endpoint, rank: i32) {
        let keeping = &mut self.target_mut(rank).keeping;
        if std::mem::replace(keeping, Keeping::Forbidden) == Keeping::Kept {
            self.order(endpoint, rank, Verb::GiveBack, 0, 0);
        }
    }

    pub(super) fn is_lock_step_over(&self, rank: i32, step: LockStep) -> bool {
        let is_served = match step {
            LockStep::Reader(lock, reader, Some(_)) => lock.has_admitted(reader),
            LockStep::Reader(lock, reader, None) => lock.insist(reader),
            LockStep::Writer(lock, writer) => lock.take_turn(writer, host_clock),
            LockStep::Asked(grants, _) => {
                self.is_granted(rank, grants) || self.targets[rank as usize].gives_way_for.is_some()
            }
        };
        is_served || step.deadline().is_some_and(|end| host_clock() >= end)
    }

    #[inline]
    fn lock_wait(
        &mut self,
        rank: i32,
        kind: LockKind,
        step: Option<LockStep>,
    ) -> Option<WindowWait> {
        self.target_mut(rank).lock = step.is_none().then_some(kind);
        step.map(|step| {
            self.wait(Some(rank), step.deadline().map_or(LOCK, |_| GIVING_WAY), Until::Lock(step))
        })
    }

    #[inline]
    fn shared_lock(&self, rank: i32) -> Option<&'static WindowLock> {
        Some(self.targets[0].words.filter(|_| self.shares_words)?.lock_of(rank))
    }

    fn is_granted(&self, rank: i32, grants: u64) -> bool {
        self.words.has_reached(Counter::grants(rank), grants)
    }
}

impl Windows {
    /// For a process that may exit with windows unfreed, and could then hear no recall.
    pub fn give_back_locks(&mut self, endpoint: &mut Endpoint) {
        for id in Vec::from_iter(self.table.iter().map(|(id, _)| id)) {
            let window = &mut self.table[id];
            window.ranks().for_each(|rank| window.stop_keeping(endpoint, rank));
        }
    }
}

/// The target's side.
impl Window {
    /// Takes the lock for `origin`, which may be this rank, or queues it.
    pub(super) fn serve_lock(&mut self, endpoint: &mut Endpoint, origin: i32, kind: LockKind) {
        let lock = self.words.lock();
        match kind {
            LockKind::Shared => {
                let Err(reader) = lock.read(host_clock) else {
                    self.offer_keeping(endpoint, origin);
                    return self.grant(endpoint, origin);
                };
                self.lockers.readers.insert(origin, reader);
                match reader.gives_way_for {
                    None => {}
                    time if origin == self.rank => self.target_mut(origin).gives_way_for = time,
                    Some(time) => {
                        self.order(endpoint, origin, Verb::GiveWay, time.as_micros() as usize, 0)
                    }
                }
            }
            LockKind::Exclusive => {
                let reads = std::mem::take(&mut self.lockers.reads).into_iter();
                for (keeper, _) in reads.filter(|&(_, reads)| reads > READS_BEFORE_KEEPING) {
                    self.order(endpoint, keeper, Verb::Recall, 0, 0);
                }
                let Err(writer) = lock.write() else { return self.grant(endpoint, origin) };
                self.lockers.writers.push_back((origin, writer));
                self.grant_to_next_writer(endpoint);
            }
        }
    }

    /// `origin` has given way for long enough. Its grant may be on the way already.
    pub(super) fn serve_insistence(&mut self, endpoint: &mut Endpoint, origin: i32) {
        let (lock, readers) = (self.words.lock(), &mut self.lockers.readers);
        if readers.get(&origin).is_some_and(|&reader| lock.insist(reader)) {
            readers.remove(&origin);
            self.grant(endpoint, origin);
        }
    }

    pub(super) fn serve_giving_back(&mut self, endpoint: &mut Endpoint, origin: i32) {
        self.lockers.reads.remove(&origin);
        self.serve_unlock(endpoint, LockKind::Shared);
    }

    pub(super) fn serve_unlock(&mut self, endpoint: &mut Endpoint, kind: LockKind) {
        match kind {
            LockKind::Shared => self.words.lock().end_read(),
            LockKind::Exclusive => {
                self.words.lock().end_write();
                let admitted = std::mem::take(&mut self.lockers.readers);
                admitted.into_keys().for_each(|origin| self.grant(endpoint, origin));
            }
        }
        self.grant_to_next_writer(endpoint);
    }

    /// Comes just before a shared lock is granted.
    fn offer_keeping(&mut self, endpoint: &mut Endpoint, origin: i32) {
        if origin == self.rank || !self.lockers.writers.is_empty() {
            return;
        }
        let reads = self.lockers.reads.entry(origin).or_default();
        *reads += 1;
        if *reads > READS_BEFORE_KEEPING {
            self.order(endpoint, origin, Verb::Keep, 0, 0);
        }
    }

    fn grant_to_next_writer(&mut self, endpoint: &mut Endpoint) {
        if let Some(&(origin, writer)) = self.lockers.writers.front()
            && self.words.lock().take_turn(writer, host_clock)
        {
            self.lockers.writers.pop_front();
            self.grant(endpoint, origin);
        }
    }

    fn grant(&self, endpoint: &mut Endpoint, origin: i32) {
        self.advance(endpoint, origin, Counter::grants(self.rank));
    }
}

/// Unlike an `Instant`, this means the same in all processes of a host.
fn host_clock() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}
