//! What a file system may be trusted with, and how to get past what its client remembers.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, SeekFrom, StatxFlags};
use rustix::io::{Errno, Result};

/// How the cache that this host keeps of a file relates to those of other hosts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cache {
    /// There is only this one, and stores to a shared mapping go straight into it.
    Mappable,
    /// There is only this one.
    Local,
    /// The file system keeps them alike, as POSIX asks.
    Coherent,
    /// It may be stale, and may write whole pages back. NFS does both, so what is unknown may too.
    Private,
}

impl Cache {
    pub fn of(file: &File) -> Self {
        if file.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Self::Local;
        }
        match rustix::fs::fstatfs(file).map_or(0, |system| system.f_type as u32) {
            EXT4 | XFS | BTRFS | F2FS | TMPFS | OVERLAYFS => Self::Mappable,
            // ZFS has a cache of its own beside the mapped pages.
            ZFS | BCACHEFS | JFS | RAMFS | FAT | EXFAT | NTFS3 => Self::Local,
            LUSTRE | GPFS | CEPH | GFS2 | OCFS2 => Self::Coherent,
            _ => Self::Private,
        }
    }
}

/// Asks the server, whatever the client has cached.
pub(crate) fn size_on_server(file: &File) -> Result<u64> {
    match ask_server(file, "".as_ref()) {
        // Before Linux 4.11. An NFS client then asks when a direct descriptor seeks to the end.
        Err(Errno::NOSYS) => rustix::fs::seek(file, SeekFrom::End(0)),
        size => size,
    }
}

/// Whether the server's size can be had only through a direct descriptor.
pub(crate) fn needs_direct_for_size(file: &File) -> bool {
    ask_server(file, "".as_ref()) == Err(Errno::NOSYS)
}

/// An empty `path` means `start` itself.
fn ask_server(start: impl AsFd, path: &Path) -> Result<u64> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
    rustix::fs::statx(start, path, flags, StatxFlags::BASIC_STATS).map(|status| status.stx_size)
}

/// Makes a client forget that `path` was missing, or named a file that another host has replaced.
/// Whatever is wrong with the path is reported by the call that then uses it.
pub(crate) fn refresh_name(path: &Path) {
    // NFS looks a name up again once it sees that the folder has changed.
    if let Some(folder) = path.parent()
        && ask_server(CWD, folder) == Err(Errno::NOSYS)
    {
        // Opening it has the same effect, and works before Linux 4.11.
        _ = File::open(std::path::absolute(Path::new(".").join(folder)).unwrap_or_default());
    }
    // GlusterFS does so once its server has denied the file, and takes this question there.
    _ = rustix::fs::statfs(path);
}

/// Whether clients that want one chunk of the file at the same time stall. The master of MooseFS 3
/// often leaves the second waiting for 30 seconds, however soon the first has finished.
pub(crate) fn stalls_rivals(file: &File) -> bool {
    let Ok(device) = file.metadata().map(|metadata| metadata.dev()) else { return false };
    let device = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
    let mounts = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    String::from_utf8_lossy(&mounts).lines().any(|mount| {
        mount.split(' ').nth(2) == Some(&device)
            && (mount.contains(" - fuse mfs") || mount.contains(" - fuse.mfs "))
    })
}

const BCACHEFS: u32 = 0xca45_1a4e;
const BTRFS: u32 = 0x9123_683e;
const CEPH: u32 = 0x00c3_6400;
const EXFAT: u32 = 0x2011_bab0;
const EXT4: u32 = 0xef53;
const F2FS: u32 = 0xf2f5_2010;
const FAT: u32 = 0x4d44;
const GFS2: u32 = 0x0116_1970;
const GPFS: u32 = 0x4750_4653;
const JFS: u32 = 0x3153_464a;
pub(crate) const LUSTRE: u32 = 0x0bd0_0bd0;
const NTFS3: u32 = 0x7366_746e;
const OCFS2: u32 = 0x7461_636f;
const OVERLAYFS: u32 = 0x794c_7630;
const RAMFS: u32 = 0x8584_58f6;
const TMPFS: u32 = 0x0102_1994;
const XFS: u32 = 0x5846_5342;
const ZFS: u32 = 0x2fc1_2fc1;
