//! What the ranks of a host know of each other's absences from MPI, and how they wake each other's helper.
//!
//! A rank whose program has left MPI with operations open says so in a word of its own. A peer that it
//! keeps waiting then *summons* its helper thread. If the rank expects to be away for long it also
//! goes *on call*, and peers summon the helper at once. Nobody pays for a summons unless frames lie unread.

use super::SharedMemory;
use super::alarm::Sleeper;
use super::segment::Segment;
use super::sync::{AtomicU32, AtomicU64, Ordering, fence};
use crate::{PeerId, WithinHost};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// This rank's words. Threads use them without holding the engine.
#[derive(Clone)]
pub struct Absence {
    open_work: &'static AtomicU32,
    on_call: &'static AtomicU64,
    bit: u64,
    _segment: Arc<Segment>,
}

/// Whom a summons reaches, of the peers that have frames of this rank's unread.
#[derive(Clone, Copy)]
pub enum Summons {
    /// Those that are on call, and those that have been away for `grace` by `now`.
    Overdue { now: Instant, grace: Duration },
    /// All that are away, since this rank will not look again.
    AllAway,
}

/// What a rank was left with after a [`Summons`], the least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unread {
    Nothing,
    /// Frames lie with a peer that has no operation open, or is in MPI.
    ByOthers,
    /// Frames lie with a peer that is away.
    ByAbsent,
}

impl Absence {
    /// Says whether the program has left operations open. It has not while it waits in MPI.
    #[inline(always)]
    pub fn publish(&self, has_open_work: bool) {
        self.open_work.store(has_open_work.into(), Ordering::Relaxed);
    }

    #[inline]
    pub fn has_open_work(&self) -> bool {
        self.open_work.load(Ordering::Relaxed) != 0
    }

    /// The caller then looks once more for frames, which their writers may have left unannounced.
    pub fn go_on_call(&self) {
        self.on_call.fetch_or(self.bit, Ordering::SeqCst);
        fence(Ordering::SeqCst);
    }

    pub fn go_off_call(&self) {
        self.on_call.fetch_and(!self.bit, Ordering::Relaxed);
    }
}

impl SharedMemory {
    pub fn absence(&self) -> Absence {
        Absence {
            open_work: &self.segment.away(self.me).open_work,
            on_call: &self.on_call[self.me / 64],
            bit: 1 << (self.me % 64),
            _segment: Arc::clone(&self.segment),
        }
    }

    pub fn is_on_call(&self, peer: PeerId) -> bool {
        self.on_call[peer as usize / 64].load(Ordering::Relaxed) >> (peer % 64) & 1 == 1
    }

    /// Summons the peers that are on call and have frames unread. With none on call it costs one load.
    #[inline]
    pub fn summon_those_on_call(&mut self) {
        for (word, bits) in (0..).zip(self.on_call) {
            let mut bits = bits.load(Ordering::Relaxed);
            while bits != 0 {
                self.summon_if_behind(word * 64 + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
    }

    pub fn summon(&mut self, summons: Summons) -> Unread {
        fence(Ordering::SeqCst);
        let mut unread = Unread::Nothing;
        for link in self.links.iter_mut().flatten() {
            let Some(released) = link.writer.released_unless_all() else { continue };
            let away = self.segment.away(link.peer as usize);
            if away.open_work.load(Ordering::Relaxed) == 0 {
                (link.absent_since, unread) = (None, unread.max(Unread::ByOthers));
                continue;
            }
            unread = Unread::ByAbsent;
            // A program that is between two calls of one exchange will soon read for itself.
            if let Summons::Overdue { now, grace } = summons {
                link.absent_since.take_if(|(_, then)| *then != released);
                if now - link.absent_since.get_or_insert((now, released)).0 < grace {
                    continue;
                }
            }
            self.alarm.wake_if_asleep(Sleeper::Helper, &away.helper, link.peer);
        }
        self.summon_those_on_call();
        unread
    }

    #[inline(never)]
    fn summon_if_behind(&mut self, peer: PeerId) {
        if self.links[peer as usize].is_some() && !self.has_caught_up(peer) {
            // The helper announces its sleep and then looks for frames.
            fence(Ordering::SeqCst);
            self.alarm.wake_if_asleep(
                Sleeper::Helper,
                &self.segment.away(peer as usize).helper,
                peer,
            );
        }
    }
}
