//! One rank's descriptor of a file: whole reads and writes, caches, and errors in MPI's classes.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use ferry_engine::{Error, ErrorClass, Result, error};
use rustix::fs::{Advice, FallocateFlags, OFlags};
use rustix::io::Errno;

use crate::file_system::{
    Cache, needs_direct_for_size, refresh_name, size_on_server, stalls_rivals,
};

bitflags::bitflags! {
    /// How a file is opened. The bits are those of the standard ABI's `MPI_MODE_` constants.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct OpenMode: i32 {
        /// The file pointers start at the end.
        const APPEND = 1;
        /// The file is made if it does not exist.
        const CREATE = 2;
        /// The file is deleted when it is closed.
        const DELETE_ON_CLOSE = 4;
        /// With `CREATE`, the file must not exist.
        const EXCL = 8;
        /// For reading only.
        const RDONLY = 16;
        /// For reading and writing.
        const RDWR = 32;
        /// Only the shared file pointer is used.
        const SEQUENTIAL = 64;
        /// Nobody else opens the file meanwhile.
        const UNIQUE_OPEN = 128;
        /// For writing only.
        const WRONLY = 256;
    }
}

impl OpenMode {
    pub(crate) fn check(self) -> Result<()> {
        let problem = if (self & (Self::RDONLY | Self::RDWR | Self::WRONLY)).iter().count() != 1 {
            "needs exactly one of MPI_MODE_RDONLY, MPI_MODE_RDWR and MPI_MODE_WRONLY"
        } else if self.contains(Self::RDONLY) && self.intersects(Self::CREATE | Self::EXCL) {
            "cannot join MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL"
        } else if self.contains(Self::RDWR | Self::SEQUENTIAL) {
            "cannot join MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL"
        } else {
            return Ok(());
        };
        Err(error!(Amode, "the access mode {problem}"))
    }
}

/// Deletes a file.
pub fn delete(name: &Path) -> Result<()> {
    let path = without_driver(name);
    refresh_name(path);
    std::fs::remove_file(path).map_err(|cause| failure("delete", path, &cause))
}

/// It is the only one that a handle opens, since closing any would release the program's `fcntl` locks.
pub(crate) struct Disk {
    file: std::fs::File,
    path: PathBuf,
    cache: Cache,
    is_readable: bool,
    stalls_rivals: bool,
    /// Reads and writes bypass a private cache.
    is_direct: AtomicBool,
}

impl Disk {
    /// Only the rank that `creates` heeds `CREATE` and `EXCL`.
    pub fn open(name: &Path, mode: OpenMode, creates: bool, permissions: u32) -> Result<Self> {
        let _streams = ferry_process::ClosedStreams::reserve();
        let path = without_driver(name);
        let creates = creates && mode.contains(OpenMode::CREATE);
        let open = |readable| {
            let mut options = std::fs::File::options();
            options.read(readable).write(!mode.contains(OpenMode::RDONLY)).mode(permissions);
            let is_exclusive = creates && mode.contains(OpenMode::EXCL);
            let file = match options.create(creates).create_new(is_exclusive).open(path) {
                // Through FUSE, that is how it ends when another host creates the file at the same time.
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists && !is_exclusive => {
                    options.create(false).open(path)
                }
                opened => opened,
            }?;
            if file.metadata()?.is_dir() {
                return Err(ErrorKind::IsADirectory.into());
            }
            // The program may change its folder before the file is deleted on closing.
            let path = std::path::absolute(path)?;
            let cache = Cache::of(&file);
            let is_direct = cache == Cache::Private
                && (!mode.contains(OpenMode::RDONLY) || needs_direct_for_size(&file))
                && rustix::fs::fcntl_setfl(&file, OFlags::DIRECT).is_ok();
            io::Result::Ok(Self {
                stalls_rivals: cache == Cache::Private && stalls_rivals(&file),
                file,
                path,
                cache,
                is_readable: readable,
                is_direct: is_direct.into(),
            })
        };
        refresh_name(path);
        // Only a readable file can be mapped, so even one for writing only is opened for both if it may be.
        let disk = match open(true) {
            Err(cause)
                if cause.kind() == ErrorKind::PermissionDenied
                    && mode.contains(OpenMode::WRONLY) =>
            {
                open(false)
            }
            opened => opened,
        }
        .map_err(|cause| failure("open", path, &cause))?;
        // Some file systems that cannot be written refuse this, and have no need of it.
        _ = disk.refresh();
        Ok(disk)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn can_map(&self) -> bool {
        self.cache == Cache::Mappable && self.is_readable
    }

    pub fn has_private_cache(&self) -> bool {
        self.cache == Cache::Private
    }

    /// It ceases to be so when a read or write fails for that reason. They may then be made again.
    pub fn is_direct(&self) -> bool {
        self.is_direct.load(Ordering::Relaxed)
    }

    /// Whether a write may carry stale bytes of its pages to the server along with its own.
    pub fn may_widen_writes(&self) -> bool {
        self.has_private_cache() && !self.is_direct()
    }

    /// Whether writes must not run side by side with those of other hosts.
    pub fn writes_in_turn(&self) -> bool {
        self.may_widen_writes() || self.stalls_rivals
    }

    /// Fills `bytes` unless the file ends first, and gives how many it read.
    pub fn read(&self, at: u64, bytes: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < bytes.len() {
            match self.file.read_at(&mut bytes[done..], at + done as u64) {
                Ok(0) => break,
                Ok(more) => done += more,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(self.transfer_failure("read", &cause)),
            }
        }
        Ok(done)
    }

    pub fn write(&self, at: u64, bytes: &[u8]) -> Result<()> {
        let action = || format!("write {} bytes at offset {at} of", bytes.len());
        self.file.write_all_at(bytes, at).map_err(|cause| self.transfer_failure(&action(), &cause))
    }

    pub fn size(&self) -> Result<u64> {
        if self.has_private_cache()
            && let Ok(size) = size_on_server(&self.file)
        {
            return Ok(size);
        }
        self.check("find the size of", self.file.metadata()).map(|metadata| metadata.len())
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.check("resize", self.file.set_len(size))
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        let reserve = || rustix::fs::fallocate(self, FallocateFlags::empty(), 0, size);
        match rustix::io::retry_on_intr(reserve) {
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => self.fill_with_zeros_to(size),
            reserved => self.check("reserve space for", reserved),
        }
    }

    /// Sends this rank's writes to storage, and makes it see those that other hosts have sent.
    pub fn sync(&self) -> Result<()> {
        if self.has_private_cache() { self.refresh() } else { self.flush() }
    }

    /// Lets other hosts see this rank's writes. A network file system may learn only now that it is full.
    pub fn publish(&self) -> Result<()> {
        if self.has_private_cache() { self.flush() } else { Ok(()) }
    }

    /// Forgets what a private cache holds of the file's size and contents.
    pub fn refresh(&self) -> Result<()> {
        if !self.has_private_cache() {
            return Ok(());
        }
        // A FUSE client has a cache of its own behind the kernel's, which only this renews.
        self.flush()?;
        self.size()?;
        self.check("drop the cached pages of", rustix::fs::fadvise(self, 0, None, Advice::DontNeed))
    }

    /// Reports the failed writes that closing the descriptor would hide.
    pub fn finish_writes(&self) -> Result<()> {
        if matches!(self.cache, Cache::Coherent | Cache::Private) { self.flush() } else { Ok(()) }
    }

    fn flush(&self) -> Result<()> {
        match self.file.sync_data() {
            // Devices such as /dev/null have nothing to flush.
            Err(cause) if cause.kind() == ErrorKind::InvalidInput => Ok(()),
            flushed => self.check("flush", flushed),
        }
    }

    /// `posix_fallocate` would also write within the file, over what others may be writing there.
    fn fill_with_zeros_to(&self, size: u64) -> Result<()> {
        let zeros = vec![0; 1 << 20];
        (self.size()?..size)
            .step_by(zeros.len())
            .try_for_each(|at| self.write(at, &zeros[..zeros.len().min((size - at) as usize)]))
    }

    fn transfer_failure(&self, action: &str, cause: &io::Error) -> Error {
        // Some file systems bypass their cache only for whole blocks.
        if cause.kind() == ErrorKind::InvalidInput
            && self.is_direct()
            && rustix::fs::fcntl_setfl(self, OFlags::empty()).is_ok()
        {
            self.is_direct.store(false, Ordering::Relaxed);
        }
        failure(action, &self.path, cause)
    }

    fn check<T>(
        &self,
        action: &str,
        result: std::result::Result<T, impl Into<io::Error>>,
    ) -> Result<T> {
        result.map_err(|cause| failure(action, &self.path, &cause.into()))
    }
}

impl AsFd for Disk {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// Programs written for ROMIO may name its driver first, as in `ufs:results.dat`.
fn without_driver(name: &Path) -> &Path {
    const DRIVERS: [&str; 7] = ["ufs:", "nfs:", "lustre:", "gpfs:", "panfs:", "xfs:", "beegfs:"];
    let bytes = name.as_os_str().as_bytes();
    let rest = DRIVERS.iter().find_map(|driver| {
        let (head, rest) = bytes.split_at_checked(driver.len())?;
        head.eq_ignore_ascii_case(driver.as_bytes()).then_some(rest)
    });
    rest.map_or(name, |rest| OsStr::from_bytes(rest).as_ref())
}

fn failure(action: &str, path: &Path, cause: &io::Error) -> Error {
    let class = match cause.kind() {
        ErrorKind::NotFound => ErrorClass::NoSuchFile,
        ErrorKind::AlreadyExists => ErrorClass::FileExists,
        ErrorKind::PermissionDenied => ErrorClass::Access,
        ErrorKind::StorageFull => ErrorClass::NoSpace,
        ErrorKind::QuotaExceeded => ErrorClass::Quota,
        ErrorKind::ReadOnlyFilesystem => ErrorClass::ReadOnly,
        ErrorKind::ResourceBusy | ErrorKind::ExecutableFileBusy => ErrorClass::FileInUse,
        ErrorKind::IsADirectory | ErrorKind::NotADirectory | ErrorKind::InvalidFilename => {
            ErrorClass::BadFile
        }
        _ => ErrorClass::Io,
    };
    Error::new(class, format_args!("cannot {action} {path:?}: {cause}"))
}
