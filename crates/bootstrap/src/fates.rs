//! How the ranks of a job that outlives its processes learn who has gone.
//!
//! The head decides, and each daemon appends its decisions to one register that the host's ranks read. So
//! all ranks learn of the same deaths in the same order, and a look for news costs one load.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use serde::{Deserialize, Serialize};

use crate::daemon::unexpected;
use crate::error::{Context, Result};
use crate::job::{Job, Launcher};
use crate::layout::nameless_file;
use crate::protocol::Request;

/// The room for one encoded [`Fate`]. The first such place holds their number instead.
const ENTRY: usize = 32;

/// What has become of some ranks of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fate {
    pub job: u64,
    pub ranks: Range<u32>,
    pub end: End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Died,
    /// They have exited in good order.
    Left,
    /// All that live have called `MPI_Finalize`.
    Parted,
}

/// One process's view of a host's register.
pub struct Register {
    file: File,
    len: NonNull<AtomicU64>,
    taken: u64,
    /// Becomes readable after each addition.
    bell: Option<OwnedFd>,
}

// SAFETY: the mapping is owned by this value, and holds an atomic.
unsafe impl Send for Register {}

impl Register {
    pub fn create() -> io::Result<Self> {
        let file = nameless_file("ferry-fates")?;
        rustix::fs::ftruncate(&file, ENTRY as u64)?;
        Self::open(file, None)
    }

    /// Another view of the register that is in `file`.
    pub fn open(file: OwnedFd, bell: Option<OwnedFd>) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { mmap(ptr::null_mut(), ENTRY, access, MapFlags::SHARED, &file, 0)? };
        let len = NonNull::new(start.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { file: file.into(), len, taken: 0, bell })
    }

    /// Only one process adds to a register.
    pub fn add(&self, fate: &Fate) -> io::Result<()> {
        let (mut entry, place) = ([0; ENTRY], self.len().load(Ordering::Relaxed) + 1);
        postcard::to_slice(fate, &mut entry).map_err(io::Error::other)?;
        self.file.write_all_at(&entry, place * ENTRY as u64)?;
        self.len().store(place, Ordering::Release);
        Ok(())
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        self.len().load(Ordering::Acquire) > self.taken
    }

    /// The oldest entry that this view has not given yet.
    pub fn take(&mut self) -> Option<Fate> {
        self.has_news().then_some(())?;
        self.taken += 1;
        let mut entry = [0; ENTRY];
        let read = self.file.read_exact_at(&mut entry, self.taken * ENTRY as u64);
        read.expect("an entry is written before it is counted");
        Some(postcard::from_bytes(&entry).expect("all processes of a job run one version"))
    }

    /// A descriptor to sleep on, if there is no news after this call.
    pub fn silence_bell(&self) -> Option<RawFd> {
        let bell = self.bell.as_ref()?;
        // It fails if it has not rung.
        _ = rustix::io::read(bell, &mut [0; 8]);
        Some(bell.as_raw_fd())
    }

    fn len(&self) -> &AtomicU64 {
        // SAFETY: it is mapped until this value is dropped.
        unsafe { self.len.as_ref() }
    }
}

impl AsFd for Register {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Register {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `open`, and no borrow of it is left.
        _ = unsafe { munmap(self.len.as_ptr().cast(), ENTRY) };
    }
}

impl Job {
    /// If the job is to outlive its ranks, has that hold for this one from now on, and gives the register.
    pub fn insure(&mut self) -> Result<Option<Register>> {
        let (Launcher::Ferry(daemon), true) = (&self.launcher, self.place.layout.survives_deaths)
        else {
            return Ok(None);
        };
        let _streams = ferry_process::ClosedStreams::reserve();
        let (reply, files) = daemon.ask(&Request::Insure)?;
        let [file, bell] = files.try_into().map_err(|_| unexpected(&reply))?;
        Register::open(file, Some(bell)).to("map the register of deaths").map(Some)
    }

    /// Says that this rank has called `MPI_Finalize`. [`End::Parted`] follows.
    pub fn part(&self) {
        self.tell_daemon(&Request::Part);
    }

    /// Says that a process cannot be reached. The head then declares it dead, or this rank.
    pub fn accuse(&self, (job, rank): (u64, u32), why: &str) {
        self.tell_daemon(&Request::Accuse { job, rank, why: why.into() });
    }

    pub(crate) fn tell_daemon(&self, request: &Request) {
        if let Launcher::Ferry(daemon) = &self.launcher {
            // Without its daemon this process is killed.
            _ = daemon.tell(request);
        }
    }
}
