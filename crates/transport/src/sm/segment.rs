//! The host's one nameless file, and where everything lies in it.
//!
//! The layout depends on the number of local ranks alone and zeroed memory is a valid start, so no
//! rank waits for another to set it up. Pages cost nothing until they are touched.
//!
//! ```text
//! a control block for each rank | who is on call | a ring for each (reader, writer) | a pool for each rank | heaps
//! ```

use super::bell::Bell;
use super::pool::POOL_BYTES;
use super::ring::{Ring, Slot};
use super::sync::{AtomicU32, AtomicU64};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::retry_on_intr;
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::process::{Resource, getrlimit};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Two cache lines, since processors fetch them in pairs.
const LINE_PAIR: usize = 128;
/// A multiple of every page size in use.
const PAGE: usize = 64 << 10;
/// What the rings of one reader may add up to, as long as each keeps [`MIN_SLOTS`].
const RING_BUDGET: usize = 1 << 20;
const MIN_SLOTS: usize = 16;
const MAX_SLOTS: usize = 1024;

/// The start of a control block.
#[repr(C)]
pub(super) struct Identity {
    state: AtomicU32,
    pub(super) pid: AtomicU32,
    /// A random value, and where its owner keeps a private copy: proof that `pid` is that rank.
    pub(super) cookie: AtomicU64,
    pub(super) cookie_address: AtomicU64,
    /// Under which others may [attach](super::attachments) its memory, or zero.
    pub(super) memory_name: AtomicU64,
}

/// The end of a control block: what a rank says of its [absence](super::absence).
#[repr(C)]
pub(super) struct Away {
    pub(super) open_work: AtomicU32,
    /// How its helper thread sleeps.
    pub(super) helper: AtomicU32,
}

/// References into the mapping are `'static` in name only: whoever keeps one also keeps this.
pub(super) struct Segment {
    file: OwnedFd,
    base: *mut u8,
    ranks: usize,
    slots: usize,
    rung_at: usize,
    feedback_at: usize,
    control_bytes: usize,
    rings_at: usize,
    pools_at: usize,
    len: usize,
}

// SAFETY: the mapping belongs to the whole process, and is reached through atomics and cells.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and the holders of references have gone.
        let _ = unsafe { rustix::mm::munmap(self.base.cast(), self.len) };
    }
}

impl Segment {
    pub(super) fn map(file: OwnedFd, ranks: usize) -> io::Result<Self> {
        let bitmap_bytes = ranks.div_ceil(64) * 8;
        let rung_at = (size_of::<Identity>() + bitmap_bytes).next_multiple_of(LINE_PAIR);
        let feedback_at = rung_at + bitmap_bytes.next_multiple_of(LINE_PAIR);
        let control_bytes = feedback_at + (ranks * 16).next_multiple_of(LINE_PAIR) + LINE_PAIR;
        let slots =
            1 << (RING_BUDGET / size_of::<Slot>() / ranks).clamp(MIN_SLOTS, MAX_SLOTS).ilog2();
        let rings_at = (ranks * control_bytes + bitmap_bytes).next_multiple_of(PAGE);
        let pools_at =
            (rings_at + ranks * ranks * slots * size_of::<Slot>()).next_multiple_of(PAGE);
        let len = pools_at + ranks * POOL_BYTES;
        // The kernel would answer with SIGXFSZ, which explains nothing.
        if let Some(limit) = getrlimit(Resource::Fsize).current.filter(|&it| it < len as u64) {
            let cause = format!("it takes {len} bytes, and `ulimit -f` allows {limit}");
            return Err(io::Error::other(cause));
        }
        // Unlike `ftruncate` this never shrinks a file that a quicker rank has already grown.
        retry_on_intr(|| fallocate(&file, FallocateFlags::empty(), len as u64 - 1, 1))?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice.
        let base =
            unsafe { mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, &file, 0) }?.cast();
        Ok(Self {
            file,
            base,
            ranks,
            slots,
            rung_at,
            feedback_at,
            control_bytes,
            rings_at,
            pools_at,
            len,
        })
    }

    pub(super) fn identity(&self, rank: usize) -> &'static Identity {
        &self.array(rank * self.control_bytes, 1)[0]
    }

    pub(super) fn away(&self, rank: usize) -> &'static Away {
        &self.array((rank + 1) * self.control_bytes - LINE_PAIR, 1)[0]
    }

    /// A bit for each rank.
    pub(super) fn on_call(&self) -> &'static [AtomicU64] {
        self.array(self.ranks * self.control_bytes, self.ranks.div_ceil(64))
    }

    pub(super) fn bell(&self, rank: usize) -> Bell {
        let (control, words) = (rank * self.control_bytes, self.ranks.div_ceil(64));
        Bell {
            state: &self.identity(rank).state,
            watched: self.array(control + size_of::<Identity>(), words),
            rung: self.array(control + self.rung_at, words),
        }
    }

    pub(super) fn ring(&self, writer: usize, reader: usize) -> Ring {
        let at = self.rings_at + (reader * self.ranks + writer) * self.slots * size_of::<Slot>();
        Ring::new(self.array(at, self.slots), &self.feedback(writer, reader)[0])
    }

    /// Where `reader` tells `writer` which stores to use.
    pub(super) fn advice(&self, writer: usize, reader: usize) -> &'static AtomicU64 {
        &self.feedback(writer, reader)[1]
    }

    fn feedback(&self, writer: usize, reader: usize) -> &'static [AtomicU64; 2] {
        &self.array(reader * self.control_bytes + self.feedback_at, self.ranks)[writer]
    }

    pub(super) fn pool(&self, rank: usize) -> *mut u8 {
        self.base.wrapping_add(self.pools_at + rank * POOL_BYTES)
    }

    /// The file, and the first offset in it that the transport does not use.
    pub(super) fn spare(&self) -> (BorrowedFd<'_>, u64) {
        (self.file.as_fd(), self.len as u64)
    }

    fn array<T>(&self, offset: usize, count: usize) -> &'static [T] {
        assert!(
            offset + count * size_of::<T>() <= self.len && offset.is_multiple_of(align_of::<T>())
        );
        // SAFETY: inside the mapping and aligned. `T` is always made of atomics and cells, for
        // which any bytes are valid and other processes' writes are expected.
        unsafe { std::slice::from_raw_parts(self.base.add(offset).cast(), count) }
    }
}
