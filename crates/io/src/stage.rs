//! A range of the file held in memory, so that many small runs cost one system call.

use std::ops::Range;

use ferry_engine::{Buffer, Result};

use crate::disk::Disk;
use crate::layout::Stretch;
use crate::mapping;

/// Kept from call to call, since faulting fresh pages in costs more than copying through them.
#[derive(Default)]
pub(crate) struct Stage {
    range: Range<u64>,
    bytes: Mirror,
    /// The runs that have been given new contents, as ranges of `bytes`.
    changed: Vec<Range<usize>>,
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
        let hull = stretch.hull();
        assert!(
            self.range.start <= hull.start && hull.end <= self.range.end,
            "a stretch outside the stage"
        );
        // SAFETY: the stretch lies within `bytes`; the caller bounds the buffer's life.
        unsafe { stretch.in_image(self.bytes.of(&self.range).as_mut_ptr(), self.range.start) }
    }

    /// Notes that `stretch` is to be stored.
    pub fn mark(&mut self, stretch: &Stretch) {
        stretch.runs(|offset, length| {
            let at = (offset - self.range.start) as usize;
            self.changed.push(at..at + length);
        });
    }

    /// Writes the marked runs, the last of which ends the range, and no other byte.
    pub fn store(&mut self, disk: &Disk, may_map: bool) -> Result<()> {
        self.merge_changes();
        let (range, changed) = (&self.range, &self.changed);
        let bytes = &*self.bytes.of(range);
        let copy = |base: *mut u8| {
            for run in changed {
                let from = &bytes[run.clone()];
                // SAFETY: the mapping is as long as `bytes`.
                unsafe { base.add(run.start).copy_from_nonoverlapping(from.as_ptr(), from.len()) };
            }
        };
        if may_map
            && mapping::pays(range, changed.len())
            && mapping::store(disk, range.clone(), bytes[bytes.len() - 1], copy)?
        {
            return Ok(());
        }
        changed
            .iter()
            .try_for_each(|run| disk.write(range.start + run.start as u64, &bytes[run.clone()]))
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
