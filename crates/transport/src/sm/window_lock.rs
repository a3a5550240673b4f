//! The lock of a window's passive epochs, which readers share and a writer holds alone.
//!
//! Writers take turns among themselves, and each lets in all waiting readers as it leaves. So no
//! reader starves. For the writer's sake new readers hold back while it waits, but only for a time,
//! since the readers inside may be waiting for them. These times grow with the writer's wait until
//! they outlast the readers' epochs. So no writer starves either.
//!
//! Nothing here blocks: the caller asks again until it has the lock.

use super::sync::AtomicU64;
use super::sync::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

// The fields of the state.
const READER: u64 = 1;
const READERS: u64 = WAITING_READER - READER;
const WAITING_READER: u64 = 1 << 30;
const WAITING_READERS: u64 = WRITER - WAITING_READER;
const WRITER: u64 = 1 << 60;
/// The writer whose turn it is waits for readers to leave.
const WANTED: u64 = 1 << 61;
/// Flips as a writer leaves. It cannot flip back until those who waited have come and gone.
const PHASE: u64 = 1 << 62;

/// New readers hold back until a writer has waited for this many microseconds, and a quarter more.
const FIRST_RESPITE: u64 = 1 << 12;

/// Zeroed memory is an open lock.
#[derive(Default)]
#[repr(C)]
pub struct WindowLock {
    state: AtomicU64,
    next_ticket: AtomicU64,
    turn: AtomicU64,
    /// In microseconds, on the clock that the callers share.
    wanted_since: AtomicU64,
}

/// A reader that waits. It must get the lock before anyone can write again.
#[derive(Clone, Copy)]
pub struct WaitingReader {
    phase: u64,
    /// If it only gives way to a writer that waits: after how long to [`WindowLock::insist`].
    pub gives_way_for: Option<Duration>,
}

/// A writer that waits.
#[derive(Clone, Copy)]
pub struct WaitingWriter {
    ticket: u64,
}

impl WindowLock {
    /// Takes the lock shared, or joins those who wait.
    #[inline]
    pub fn read(&self, now: impl Fn() -> Duration) -> Result<(), WaitingReader> {
        let mut waiting = None;
        _ = self.state.fetch_update(Acquire, Acquire, |state| {
            let gives_way_for = (state & WANTED != 0).then(|| self.respite(now())).flatten();
            waiting = (state & WRITER != 0 || gives_way_for.is_some())
                .then_some(WaitingReader { phase: state & PHASE, gives_way_for });
            Some(state + if waiting.is_some() { WAITING_READER } else { READER })
        });
        waiting.map_or(Ok(()), Err)
    }

    /// Whether a writer has left, and so given `reader` the lock.
    pub fn has_admitted(&self, reader: WaitingReader) -> bool {
        self.state.load(Acquire) & PHASE != reader.phase
    }

    /// Gives `reader` the lock unless a writer holds it.
    pub fn insist(&self, reader: WaitingReader) -> bool {
        let enter = |state| {
            (state & (PHASE | WRITER) == reader.phase).then(|| state - WAITING_READER + READER)
        };
        match self.state.fetch_update(Acquire, Acquire, enter) {
            Ok(_) => true,
            Err(state) => state & PHASE != reader.phase,
        }
    }

    #[inline]
    pub fn end_read(&self) {
        self.state.fetch_sub(READER, Release);
    }

    /// Takes the lock exclusively, or joins the queue. Then [`Self::take_turn`] must follow.
    #[inline]
    pub fn write(&self) -> Result<(), WaitingWriter> {
        let is_first = self.next_ticket.load(Relaxed) == self.turn.load(Relaxed);
        let enter = |state| (state & !PHASE == 0).then_some(state | WRITER);
        match is_first && self.state.fetch_update(Acquire, Relaxed, enter).is_ok() {
            true => Ok(()),
            false => Err(WaitingWriter { ticket: self.next_ticket.fetch_add(1, Relaxed) }),
        }
    }

    /// Gives `writer` the lock if it is next and nobody holds it.
    pub fn take_turn(&self, writer: WaitingWriter, now: impl Fn() -> Duration) -> bool {
        if self.turn.load(Acquire) != writer.ticket {
            return false;
        }
        let advance = |state: u64| {
            if state & (WRITER | READERS) == 0 {
                return Some(state & !WANTED | WRITER);
            }
            (state & (WRITER | WANTED) == 0).then(|| {
                self.wanted_since.store(now().as_micros() as u64, Relaxed);
                state | WANTED
            })
        };
        let before = self.state.fetch_update(AcqRel, Relaxed, advance);
        let is_taken = before.is_ok_and(|state| state & READERS == 0);
        if is_taken {
            self.turn.store(writer.ticket + 1, Release);
        }
        is_taken
    }

    #[inline]
    pub fn end_write(&self) {
        _ = self.state.fetch_update(Release, Relaxed, |state| {
            Some((!state & PHASE) + (state & WAITING_READERS) / WAITING_READER * READER)
        });
    }

    /// For how much longer new readers hold back: each time that the writer's wait has doubled,
    /// they do for a quarter of it.
    #[cold]
    fn respite(&self, now: Duration) -> Option<Duration> {
        let waited = (now.as_micros() as u64).saturating_sub(self.wanted_since.load(Relaxed));
        let start = 1_u64 << waited.max(FIRST_RESPITE).ilog2();
        (start + start / 4).checked_sub(waited).map(Duration::from_micros)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn at(milliseconds: u64) -> impl Fn() -> Duration {
        move || Duration::from_millis(milliseconds)
    }

    #[test]
    fn a_writer_outlasts_overlapping_readers_however_long_they_stay() {
        for stay in [2, 30, 1000, 100_000] {
            let lock = WindowLock::default();
            assert!(lock.read(at(0)).is_ok());
            let writer = lock.write().unwrap_err();
            let (mut now, mut inside, mut outside) = (0, vec![stay], Vec::new());
            while !lock.take_turn(writer, at(now)) {
                now += 1;
                assert!(now < 20 * stay, "readers that stay for {stay} ms starve a writer");
                if now % (stay / 2) == 0 {
                    match lock.read(at(now)) {
                        Ok(()) => inside.push(now + stay),
                        Err(it) => outside.push((at(now)() + it.gives_way_for.unwrap(), it)),
                    }
                }
                for (_, reader) in outside.extract_if(.., |(until, _)| *until <= at(now)()) {
                    assert!(lock.insist(reader));
                    inside.push(now + stay);
                }
                inside.extract_if(.., |until| *until == now).for_each(|_| lock.end_read());
            }
            assert!(inside.is_empty());
        }
    }

    #[test]
    fn readers_lose_little_time_to_a_writer_that_cannot_get_in() {
        let lock = WindowLock::default();
        assert!(lock.read(at(0)).is_ok());
        assert!(!lock.take_turn(lock.write().unwrap_err(), at(0)));
        let mut now = 0;
        for _ in 0..10_000 {
            if let Err(reader) = lock.read(at(now)) {
                now += reader.gives_way_for.unwrap().as_millis() as u64;
                assert!(lock.insist(reader));
            }
            now += 1;
            lock.end_read();
        }
        assert!(now < 20_000, "{now}");
    }
}
