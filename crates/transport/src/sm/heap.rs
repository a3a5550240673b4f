//! Memory that the other ranks of the host can map.
//!
//! Each rank has its own vast range of offsets in the host's sparse file, so nothing is agreed on
//! and no descriptor is passed. A process maps a rank's range from its start, and when that is too
//! short maps it again at twice the length. No mapping is undone, so addresses stay valid and a
//! new window on old memory costs no page fault.

use super::segment::Segment;
use rustix::fs::{FallocateFlags, fallocate};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::process::{Resource, getrlimit};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const RANGE_PER_RANK: u64 = 1 << 44;
/// A multiple of every page size in use.
const PAGE: usize = 64 << 10;
const CACHE_LINE: usize = 64;
const SMALLEST_VIEW: usize = 1 << 20;
/// Freed blocks keep their pages for reuse until they add up to more than this.
const MOST_KEPT: usize = 16 << 20;

/// An address in terms that hold in every process of the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// Where in the file the owner's range starts, which is never zero.
    pub range: u64,
    pub offset: usize,
}

/// This rank's share of that memory, and its views of the others'.
pub struct Heap {
    segment: Arc<Segment>,
    /// Where this rank's range starts.
    range: u64,
    /// How much of it the file is known to hold.
    grown: usize,
    /// What has no pages, and so reads as zeros.
    free: FreeSpace,
    /// What was freed and still has its pages.
    kept: FreeSpace,
    /// The offset and length of what was handed out, by its address.
    blocks: BTreeMap<usize, (usize, usize)>,
    /// The range and length of each mapping, by its address.
    views: BTreeMap<usize, (u64, usize)>,
    /// The address and length of each range's longest mapping.
    longest: BTreeMap<u64, (usize, usize)>,
}

/// What a new block must hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    Any,
    Zeros,
}

/// Unused stretches, indexed for the best fit and for merging.
#[derive(Default)]
struct FreeSpace {
    by_len: BTreeSet<(usize, usize)>,
    by_offset: BTreeMap<usize, usize>,
    total: usize,
}

impl Heap {
    /// The heap of the rank with this `place` among the host's `ranks`.
    pub(super) fn new(segment: Arc<Segment>, place: usize, ranks: usize) -> Self {
        // Growing a file past this limit is fatal, even a file that holds no data.
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        let start = segment.spare().1.next_multiple_of(PAGE as u64);
        let len = (limit.saturating_sub(start) / ranks as u64).min(RANGE_PER_RANK);
        let len = len - len % PAGE as u64;
        let (mut free, kept, blocks, views, longest): (FreeSpace, _, _, _, _) = Default::default();
        free.give(0, len as usize);
        Self {
            segment,
            range: start + place as u64 * len,
            grown: 0,
            free,
            kept,
            blocks,
            views,
            longest,
        }
    }

    /// [`Self::map`] for a [`Self::position`], where a copy would do too. So it takes none of a limited
    /// address space, which the program would never get back.
    pub fn map_position(&mut self, position: u64, len: usize) -> Option<*mut u8> {
        let offset =
            (position - self.segment.spare().1.next_multiple_of(PAGE as u64)) % RANGE_PER_RANK;
        let location = Location { range: position - offset, offset: offset as usize };
        let is_mapped = |&(_, mapped): &(usize, usize)| location.offset + len <= mapped;
        let is_free = self.longest.get(&location.range).is_some_and(is_mapped)
            || getrlimit(Resource::As).current.is_none();
        is_free.then(|| self.map(location, len).ok())?
    }

    pub fn locate(&self, address: *mut u8) -> Option<Location> {
        let (&base, &(range, len)) = self.views.range(..=address as usize).next_back()?;
        let offset = address as usize - base;
        (offset < len).then_some(Location { range, offset })
    }

    /// Where in the file `address` lies, if it does.
    pub fn position(&self, address: *mut u8) -> Option<u64> {
        self.locate(address).map(|Location { range, offset }| range + offset as u64)
    }

    /// `None` if the limits on memory, address space or file size forbid it.
    pub fn allocate(
        &mut self,
        len: usize,
        alignment: usize,
        contents: Contents,
    ) -> Option<*mut u8> {
        let alignment = alignment.max(CACHE_LINE);
        let len = len.max(1).checked_next_multiple_of(CACHE_LINE)?;
        let len = len.checked_add(alignment - CACHE_LINE)?;
        if len > MOST_KEPT && len as u64 > machine_memory() {
            return None;
        }
        let reused = self.kept.take(len);
        let offset = reused.or_else(|| self.free.take(len)).or_else(|| {
            self.return_pages();
            self.free.take(len)
        })?;
        let location = Location { range: self.range, offset };
        let Ok(start) = self.grow(offset + len).and_then(|()| self.map(location, len)) else {
            if reused.is_some() { &mut self.kept } else { &mut self.free }.give(offset, len);
            return None;
        };
        if reused.is_some() && contents == Contents::Zeros {
            // SAFETY: the block is mapped, and nobody else has it.
            unsafe { start.write_bytes(0, len) };
        }
        let address = (start as usize).next_multiple_of(alignment);
        self.blocks.insert(address, (offset, len));
        Some(address as *mut u8)
    }

    pub fn release(&mut self, address: *mut u8) -> Option<()> {
        let (offset, len) = self.blocks.remove(&(address as usize))?;
        self.kept.give(offset, len);
        if self.kept.total > MOST_KEPT {
            self.return_pages();
        }
        Some(())
    }

    fn return_pages(&mut self) {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        for (offset, len) in std::mem::take(&mut self.kept).by_offset {
            // A page goes only if it lies in the hole whole, so take in the free neighbours.
            let (offset, len) = self.free.give(offset, len);
            let (start, len) = (self.range + offset as u64, len as u64);
            // If this fails the pages stay, and are used again.
            _ = rustix::io::retry_on_intr(|| fallocate(self.segment.spare().0, hole, start, len));
        }
    }

    fn grow(&mut self, end: usize) -> rustix::io::Result<()> {
        if end > self.grown {
            let end = end.next_multiple_of(PAGE);
            // Unlike `ftruncate` this never shrinks a file that another rank has grown further.
            let last = self.range + end as u64 - 1;
            rustix::io::retry_on_intr(|| {
                fallocate(self.segment.spare().0, FallocateFlags::empty(), last, 1)
            })?;
            self.grown = end;
        }
        Ok(())
    }

    /// The address at which this process has `len` bytes from `location` on.
    pub fn map(
        &mut self,
        Location { range, offset }: Location,
        len: usize,
    ) -> rustix::io::Result<*mut u8> {
        let (mut base, mapped) = self.longest.get(&range).copied().unwrap_or_default();
        if offset + len.max(1) > mapped {
            let len = (offset + len + 1).max(2 * mapped).next_multiple_of(SMALLEST_VIEW);
            let (anywhere, access) = (std::ptr::null_mut(), ProtFlags::READ | ProtFlags::WRITE);
            // SAFETY: a new mapping at an address of the kernel's choice.
            base = unsafe {
                mmap(anywhere, len, access, MapFlags::SHARED, self.segment.spare().0, range)
            }? as usize;
            self.views.insert(base, (range, len));
            self.longest.insert(range, (base, len));
        }
        Ok((base + offset) as *mut u8)
    }
}

/// The kernel lets a sparse file promise any amount, and kills whoever then uses it.
fn machine_memory() -> u64 {
    let system = rustix::system::sysinfo();
    (system.totalram + system.totalswap) * u64::from(system.mem_unit)
}

impl FreeSpace {
    fn take(&mut self, len: usize) -> Option<usize> {
        let &(room, offset) = self.by_len.range((len, 0)..).next()?;
        self.remove(offset);
        self.insert(offset + len, room - len);
        Some(offset)
    }

    /// Returns the stretch that it has become part of.
    fn give(&mut self, mut offset: usize, mut len: usize) -> (usize, usize) {
        len += self.remove(offset + len);
        if let Some((&before, &room)) = self.by_offset.range(..offset).next_back()
            && before + room == offset
        {
            (offset, len) = (before, len + self.remove(before));
        }
        self.insert(offset, len);
        (offset, len)
    }

    fn insert(&mut self, offset: usize, len: usize) {
        if len > 0 {
            self.by_offset.insert(offset, len);
            self.by_len.insert((len, offset));
            self.total += len;
        }
    }

    /// The length of the stretch that started at `offset`, or zero.
    fn remove(&mut self, offset: usize) -> usize {
        let len = self.by_offset.remove(&offset).unwrap_or(0);
        self.by_len.remove(&(len, offset));
        self.total -= len;
        len
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_never_overlap_and_merge_again_when_freed() {
        const ROOM: usize = 1 << 16;
        let (mut space, mut held) = (FreeSpace::default(), Vec::<(usize, usize)>::new());
        let mut random = fastrand::Rng::with_seed(1);
        space.give(0, ROOM);
        for _ in 0..2000 {
            let len = random.usize(1..2000);
            if let Some(at) = random.bool().then(|| space.take(len)).flatten() {
                assert!(at + len <= ROOM);
                assert!(held.iter().all(|&(start, n)| at + len <= start || start + n <= at));
                held.push((at, len));
            } else if !held.is_empty() {
                let (offset, len) = held.swap_remove(random.usize(..held.len()));
                space.give(offset, len);
            }
        }
        held.into_iter().for_each(|(offset, len)| _ = space.give(offset, len));
        assert_eq!(space.total, ROOM);
        assert_eq!((space.take(ROOM), space.take(1)), (Some(0), None));
    }
}
