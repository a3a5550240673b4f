//! One rank's descriptor of a file: whole reads and writes, byte-range locks, and errors in MPI's classes.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use ferry_engine::{Error, ErrorClass, Result, error};
use parking_lot::Mutex;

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
    std::fs::remove_file(path).map_err(|cause| failure("delete", path, &cause))
}

pub(crate) struct Disk {
    file: std::fs::File,
    path: PathBuf,
    /// On a file system of this host, where locks are cheap and all processes share one cache.
    is_local: bool,
    is_readable: bool,
    /// A lock on a range belongs to the descriptor, so it does not keep this rank's threads apart.
    turn: Mutex<()>,
}

/// Whom a lock keeps out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Exclude {
    Everyone,
    /// Only those that exclude everyone.
    Exclusive,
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
            let file = options
                .create(creates)
                .create_new(creates && mode.contains(OpenMode::EXCL))
                .open(path)?;
            if file.metadata()?.is_dir() {
                return Err(ErrorKind::IsADirectory.into());
            }
            // The program may change its folder before the file is deleted on closing.
            let path = std::path::absolute(path)?;
            io::Result::Ok(Self {
                is_local: is_local(&file),
                file,
                path,
                is_readable: readable,
                turn: Mutex::new(()),
            })
        };
        // Writing around holes reads them, so even a file for writing only is opened for both if it may be.
        match open(true) {
            Err(cause)
                if cause.kind() == ErrorKind::PermissionDenied
                    && mode.contains(OpenMode::WRONLY) =>
            {
                open(false)
            }
            opened => opened,
        }
        .map_err(|cause| failure("open", path, &cause))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether holes may be read and written back under a lock. Where they may, every write is locked.
    pub fn can_sieve(&self) -> bool {
        self.is_local && self.is_readable
    }

    /// Fills `bytes` unless the file ends first, and gives how many it read.
    pub fn read(&self, at: u64, bytes: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < bytes.len() {
            match self.file.read_at(&mut bytes[done..], at + done as u64) {
                Ok(0) => break,
                Ok(more) => done += more,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(failure("read", &self.path, &cause)),
            }
        }
        Ok(done)
    }

    pub fn write(&self, at: u64, bytes: &[u8]) -> Result<()> {
        let action = || format!("write {} bytes at offset {at} of", bytes.len());
        self.file.write_all_at(bytes, at).map_err(|cause| failure(&action(), &self.path, &cause))
    }

    pub fn size(&self) -> Result<u64> {
        self.check("find the size of", self.file.metadata()).map(|metadata| metadata.len())
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.check("resize", self.file.set_len(size))
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        // SAFETY: a plain call on an open descriptor. Unlike the system call, it works on every file system.
        match unsafe { libc::posix_fallocate(self.file.as_raw_fd(), 0, size as i64) } {
            0 => Ok(()),
            code => self.check("reserve space for", Err(io::Error::from_raw_os_error(code))),
        }
    }

    /// Sends this rank's writes to storage, and makes it see those that other hosts have sent.
    pub fn sync(&self) -> Result<()> {
        match self.file.sync_data() {
            // Devices such as /dev/null have nothing to flush.
            Err(cause) if cause.kind() == ErrorKind::InvalidInput => return Ok(()),
            flushed => self.check("flush", flushed)?,
        }
        if self.is_local {
            return Ok(());
        }
        let dropped = rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed);
        self.check("drop the cached pages of", dropped.map_err(Into::into))
    }

    /// A network file system may learn only on flushing that it is full.
    pub fn finish_writes(&self) -> Result<()> {
        if self.is_local { Ok(()) } else { self.sync() }
    }

    /// Runs `work` with `range` locked against other descriptors, in this job or any other.
    pub fn locked<R>(
        &self,
        range: Range<u64>,
        exclude: Exclude,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let _turn = self.turn.lock();
        // A shared lock needs a readable descriptor.
        let shared = exclude == Exclude::Exclusive && self.is_readable;
        self.set_lock(&range, if shared { libc::F_RDLCK } else { libc::F_WRLCK })?;
        let result = work();
        self.set_lock(&range, libc::F_UNLCK).and(result)
    }

    /// Runs writes that touch only their own bytes, keeping out any neighbour's write around holes.
    pub fn apart_from_sieves<R>(
        &self,
        range: Range<u64>,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        if self.is_local { self.locked(range, Exclude::Exclusive, work) } else { work() }
    }

    fn set_lock(&self, range: &Range<u64>, kind: libc::c_int) -> Result<()> {
        let lock = libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: range.start as i64,
            l_len: (range.end - range.start) as i64,
            l_pid: 0,
        };
        // SAFETY: a plain call on an open descriptor, with a structure that outlives it.
        while unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_SETLKW, &lock) } != 0 {
            let cause = io::Error::last_os_error();
            if cause.kind() != ErrorKind::Interrupted {
                return self.check("lock a range of", Err(cause));
            }
        }
        Ok(())
    }

    fn check<T>(&self, action: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| failure(action, &self.path, &cause))
    }
}

fn is_local(file: &std::fs::File) -> bool {
    const ZFS_SUPER_MAGIC: libc::c_long = 0x2fc1_2fc1;
    use libc::{
        BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC,
        XFS_SUPER_MAGIC,
    };
    let local = [
        EXT4_SUPER_MAGIC,
        XFS_SUPER_MAGIC,
        BTRFS_SUPER_MAGIC,
        F2FS_SUPER_MAGIC,
        ZFS_SUPER_MAGIC,
        TMPFS_MAGIC,
        OVERLAYFS_SUPER_MAGIC,
    ];
    rustix::fs::fstatfs(file).is_ok_and(|system| local.contains(&system.f_type))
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
