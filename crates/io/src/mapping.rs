//! Writing many small runs by storing them in a shared mapping of the file. That takes a few system
//! calls in all, and unlike reading and rewriting the whole range it leaves the holes alone.

use std::ops::Range;
use std::ptr::null_mut;

use ferry_engine::Result;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::bus_error;
use crate::disk::Disk;

/// How much of a file is worth mapping at a time.
pub(crate) const WINDOW: u64 = 16 << 20;
/// The kernel maps a large page of its cache with one fault only if all of it fits the mapping.
const ALIGNMENT: u64 = 2 << 20;
/// Fewer runs, or ones that lie further apart, do better with a system call each.
const FEWEST_RUNS: usize = 16;
const WIDEST_SPACING: u64 = 16 << 10;

/// Whether so many runs in `range` are better stored in a mapping.
pub(crate) fn pays(range: &Range<u64>, runs: usize) -> bool {
    runs >= FEWEST_RUNS && (range.end - range.start) / (runs as u64) < WIDEST_SPACING
}

/// Gives `copy` the address of `range`, whose last byte is to become `last`. If this gives false the
/// runs must be written by system calls after all, and those say what is wrong.
pub(crate) fn store(
    disk: &Disk,
    range: Range<u64>,
    last: u8,
    copy: impl FnOnce(*mut u8),
) -> Result<bool> {
    // Setting the size instead could cut off what another rank has just written.
    disk.write(range.end - 1, &[last])?;
    let start = range.start - range.start % ALIGNMENT;
    let len = (range.end.next_multiple_of(ALIGNMENT) - start) as usize;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new, and nothing refers to it once the copy is over.
    unsafe {
        let Ok(mapping) = mmap(null_mut(), len, access, MapFlags::SHARED, disk, start) else {
            return Ok(false);
        };
        let base = mapping.cast::<u8>().add((range.start - start) as usize);
        let is_stored = bus_error::survive(mapping, len, || copy(base));
        _ = munmap(mapping, len);
        Ok(is_stored)
    }
}
