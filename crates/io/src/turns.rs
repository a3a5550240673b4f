//! Accesses that must not run side by side: all in atomic mode, and writes on some file systems.
//!
//! The ranks of one open take turns by the lock of a window, which needs nothing of the file system.
//! Those who opened the file separately meet at an `fcntl` lock on a byte that no file reaches.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::OnceLock;
use std::time::Duration;

use ferry_engine::window::{LockKind, Memory, WinId};
use ferry_engine::{Entered, Result, error};
use parking_lot::Mutex;

use crate::disk::Disk;
use crate::team::Team;
use crate::{Direction, OpenMode};

/// A lock that begins anywhere else is the program's own.
const MEETING_BYTE: i64 = 1 << 62;
const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

pub(crate) struct Turns {
    /// Neither of the other locks keeps a rank's threads apart.
    threads: Mutex<()>,
    ranks: OnceLock<WinId>,
    /// Some rank's writes must take turns, so those of all ranks do.
    binds_all_writes: bool,
    is_only_open: bool,
}

impl Turns {
    /// Collective.
    pub fn new(engine: &mut Entered<'_>, team: &Team, disk: &Disk, mode: OpenMode) -> Result<Self> {
        let writes = !mode.contains(OpenMode::RDONLY);
        let mine = [disk.has_private_cache(), disk.writes_in_turn()].map(|it| it && writes);
        let [may_be_needed, binds_all_writes] = team.any(engine, mine)?;
        let turns = Self {
            threads: Mutex::new(()),
            ranks: OnceLock::new(),
            binds_all_writes,
            is_only_open: mode.contains(OpenMode::UNIQUE_OPEN),
        };
        if may_be_needed {
            turns.prepare(engine, team)?;
        }
        Ok(turns)
    }

    /// Collective, and needed before atomic mode.
    pub fn prepare(&self, engine: &mut Entered<'_>, team: &Team) -> Result<()> {
        if team.size > 1 && self.ranks.get().is_none() {
            let memory = Memory::Allocated { size: 0, alignment: 1 };
            // SAFETY: the window has no memory.
            _ = self.ranks.set(unsafe { engine.create_window(team.comm, memory, 1) }?);
        }
        Ok(())
    }

    /// Collective.
    pub fn close(&self, engine: &mut Entered<'_>) -> Result<()> {
        self.ranks.get().map_or(Ok(()), |&window| engine.free_window(window))
    }

    /// Whether such an access must wait for its turn.
    pub fn are_taken(&self, disk: &Disk, direction: Direction, is_atomic: bool) -> bool {
        is_atomic
            || (direction == Direction::Write && (self.binds_all_writes || disk.writes_in_turn()))
    }

    /// Runs `work` on the disk with the engine unlocked, and in turn if it must. It may run twice.
    pub fn access<R>(
        &self,
        engine: &mut Entered<'_>,
        disk: &Disk,
        direction: Direction,
        is_atomic: bool,
        mut work: impl FnMut() -> Result<R>,
    ) -> Result<R> {
        loop {
            let was_direct = disk.is_direct();
            let result = if self.are_taken(disk, direction, is_atomic) {
                self.among_ranks(engine, direction, || self.among_opens(disk, direction, &mut work))
            } else {
                engine.unlocked(&mut work)
            };
            if result.is_ok() || disk.is_direct() == was_direct {
                return result;
            }
        }
    }

    fn among_ranks<R>(
        &self,
        engine: &mut Entered<'_>,
        direction: Direction,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let _thread = engine.unlocked(|| self.threads.lock());
        let Some(&window) = self.ranks.get() else { return engine.unlocked(work) };
        let kind = match direction {
            Direction::Read => LockKind::Shared,
            Direction::Write => LockKind::Exclusive,
        };
        engine.lock(window, 0, Some(kind))?;
        let result = engine.unlocked(work);
        engine.unlock(window, 0).and(result)
    }

    fn among_opens<R>(
        &self,
        disk: &Disk,
        direction: Direction,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let writes = direction == Direction::Write;
        let is_locked = match lock_meeting_byte(
            disk,
            if writes { libc::F_WRLCK } else { libc::F_RDLCK },
        ) {
            Err(cause) if writes && disk.may_widen_writes() && !self.is_only_open => {
                return Err(error!(
                    Io,
                    "cannot write {:?} safely, since its file system has neither direct I/O nor locks \
                     ({cause}); mount it with locks, or add MPI_MODE_UNIQUE_OPEN if nobody else opens the file",
                    disk.path()
                ));
            }
            locked => locked.unwrap_or(false),
        };
        let result = disk.refresh().and_then(|()| work());
        let published = if writes { disk.publish() } else { Ok(()) };
        if is_locked {
            // It fails only if the server has dropped the lock already.
            _ = control_lock(disk, libc::F_OFD_SETLK, libc::F_UNLCK);
        }
        published.and(result)
    }
}

/// Gives false if a lock of the program's is in the way, which may be held until this call has
/// returned. For the same reason it polls: the kernel would wait for any holder.
fn lock_meeting_byte(disk: &Disk, kind: libc::c_int) -> io::Result<bool> {
    let mut pause = SHORTEST_PAUSE;
    loop {
        match control_lock(disk, libc::F_OFD_SETLK, kind) {
            Err(cause) if matches!(cause.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {}
            taken => return taken.map(|_| true),
        }
        let obstacle = control_lock(disk, libc::F_OFD_GETLK, kind)?;
        if obstacle.l_type != libc::F_UNLCK as _ && obstacle.l_start != MEETING_BYTE {
            return Ok(false);
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

fn control_lock(
    disk: &Disk,
    mut command: libc::c_int,
    kind: libc::c_int,
) -> io::Result<libc::flock> {
    let mut lock = libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: MEETING_BYTE,
        l_len: 1,
        l_pid: 0,
    };
    // SAFETY: a plain call on an open descriptor, with a structure that outlives it.
    while unsafe { libc::fcntl(disk.as_fd().as_raw_fd(), command, &mut lock) } != 0 {
        let cause = io::Error::last_os_error();
        command = match (cause.kind(), command) {
            (ErrorKind::Interrupted, _) => command,
            // Before Linux 3.15 a lock belongs to the process, which still keeps other processes out.
            (ErrorKind::InvalidInput, libc::F_OFD_SETLK) => libc::F_SETLK,
            (ErrorKind::InvalidInput, libc::F_OFD_GETLK) => libc::F_GETLK,
            _ => return Err(cause),
        };
    }
    Ok(lock)
}
