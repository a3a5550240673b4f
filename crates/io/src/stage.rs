//! A range of the file held in memory, so that many small runs cost one system call.

use std::ops::Range;

use ferry_engine::{Buffer, Result};

use crate::disk::{Disk, Exclude};
use crate::layout::Stretch;

/// Below this many bytes of the file for each run, reading the holes and writing them back is
/// cheaper than a write for each run.
const SIEVE_SPACING: usize = 8 << 10;

/// Kept from call to call, since faulting fresh pages in costs more than copying through them.
#[derive(Default)]
pub(crate) struct Stage {
    range: Range<u64>,
    bytes: Mirror,
    /// The runs that have been given new contents, as ranges of `bytes`.
    changed: Vec<Range<usize>>,
    /// What the file held, when there are holes to fill.
    old: Mirror,
}

/// How a write keeps from harming its neighbours.
#[derive(Clone, Copy)]
pub(crate) struct Care {
    pub may_sieve: bool,
    /// The caller has locked everybody out already.
    pub is_locked: bool,
}

impl Care {
    /// Runs writes that touch only their own bytes within `range`.
    pub fn write_exactly<R>(
        self,
        disk: &Disk,
        range: Range<u64>,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        if self.is_locked { work() } else { disk.apart_from_sieves(range, work) }
    }
}

impl Stage {
    /// Stands for `range` from now on, with contents unknown.
    pub fn move_to(&mut self, range: Range<u64>) {
        self.changed.clear();
        self.range = range;
    }

    /// Reads the range, and gives the offset where its contents end, which is sooner at the end of the file.
    pub fn load(&mut self, disk: &Disk) -> Result<u64> {
        Ok(self.range.start + disk.read(self.range.start, self.bytes.of(&self.range))? as u64)
    }

    /// The bytes of an ascending `stretch` within the range, as they lie here.
    ///
    /// # Safety
    /// The buffer must be out of use before this stage is next moved, loaded, stored or dropped.
    pub unsafe fn buffer(&mut self, stretch: &Stretch) -> Buffer {
        if stretch.len == 0 {
            return Buffer::empty();
        }
        let (hull, tile) = (stretch.hull(), &stretch.tiling.tile);
        assert!(
            self.range.start <= hull.start && hull.end <= self.range.end,
            "a stretch outside the stage"
        );
        let (first, skip) = (stretch.start / tile.size(), stretch.start % tile.size());
        let origin =
            stretch.tiling.origin - self.range.start as i64 + first as i64 * tile.extent() as i64;
        let base = self.bytes.of(&self.range).as_mut_ptr().wrapping_offset(origin as isize);
        // SAFETY: the slice reaches only the stretch, which lies within `bytes`; the caller bounds its life.
        unsafe { Buffer::typed(base, (skip + stretch.len).div_ceil(tile.size()), tile) }
            .slice(skip, stretch.len)
    }

    /// Notes that `stretch` is to be stored.
    pub fn mark(&mut self, stretch: &Stretch) {
        stretch.runs(|offset, length| {
            let at = (offset - self.range.start) as usize;
            self.changed.push(at..at + length);
        });
    }

    /// Writes the marked runs. Every other byte of the file keeps its value.
    pub fn store(&mut self, disk: &Disk, care: Care) -> Result<()> {
        self.merge_changes();
        let range = self.range.clone();
        let bytes = self.bytes.of(&range);
        if !care.may_sieve || self.changed.len() <= (bytes.len() / SIEVE_SPACING).max(2) {
            let write = |run: &Range<usize>| {
                disk.write(range.start + run.start as u64, &bytes[run.clone()])
            };
            return care
                .write_exactly(disk, range.clone(), || self.changed.iter().try_for_each(write));
        }
        let mut sieve = || {
            let merged = self.old.of(&range);
            let existing = disk.read(range.start, merged)?;
            merged[existing..].fill(0);
            self.changed
                .iter()
                .for_each(|run| merged[run.clone()].copy_from_slice(&bytes[run.clone()]));
            disk.write(range.start, merged)
        };
        if care.is_locked { sieve() } else { disk.locked(range.clone(), Exclude::Everyone, sieve) }
    }

    /// Ranks may write the same bytes, so adding up lengths would not show whether there are holes.
    fn merge_changes(&mut self) {
        self.changed.sort_by_key(|run| run.start);
        self.changed.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
    }
}

/// Memory that sits in its pages as a range of the file does in the page cache. The kernel's copy is
/// several times slower on some processors if the destination is a few bytes ahead of the source.
#[derive(Default)]
struct Mirror(Vec<u8>);

impl Mirror {
    /// The same bytes for the same range, until a longer one is asked for.
    fn of(&mut self, range: &Range<u64>) -> &mut [u8] {
        const PAGE: usize = 4096;
        let len = (range.end - range.start) as usize;
        if self.0.len() < len + PAGE {
            self.0 = vec![0; len + PAGE];
        }
        let skip = (range.start as usize).wrapping_sub(self.0.as_ptr().addr()) % PAGE;
        &mut self.0[skip..][..len]
    }
}
