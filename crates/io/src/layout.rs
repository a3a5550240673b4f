//! Where the bytes of a view's stream lie in the file.

use std::ops::Range;
use std::sync::Arc;

use ferry_datatype::{Constructor, Datatype, Predefined, Unit};
use ferry_engine::{Buffer, Result, error};

/// A filetype laid over the file again and again, from `origin` on.
#[derive(Clone)]
pub(crate) struct Tiling {
    pub origin: i64,
    pub tile: Arc<Datatype>,
}

/// Some consecutive bytes of a stream. Their offsets in the file are known to be valid.
#[derive(Clone)]
pub(crate) struct Stretch {
    pub tiling: Tiling,
    pub start: usize,
    pub len: usize,
}

impl Tiling {
    pub fn stretch(&self, start: usize, len: usize) -> Result<Stretch> {
        let fits = len == 0 || start.checked_add(len).is_some_and(|end| self.holds(end));
        if !fits {
            return Err(error!(
                Arg,
                "{len} bytes from byte {start} of the view lie outside the offsets that a file can have"
            ));
        }
        Ok(Stretch { tiling: self.clone(), start, len })
    }

    /// How many bytes of the stream lie before `offset` in the file, if the stream ascends.
    pub fn bytes_before(&self, offset: u64) -> usize {
        let reach =
            (offset as i64).saturating_sub(self.origin).saturating_sub(self.tile.true_lb() as i64);
        let tiles = reach.max(0) as usize / self.tile.extent().max(1) as usize + 1;
        let len = tiles.saturating_mul(self.tile.size()).min(isize::MAX as usize);
        Stretch { tiling: self.clone(), start: 0, len }.bytes_before(offset)
    }

    /// The offset in the file of one byte of the stream.
    pub fn offset_of(&self, position: usize) -> u64 {
        let mut displacement = 0;
        self.tile.runs(position, 1, |at, _| displacement = at);
        self.origin.wrapping_add(displacement as i64) as u64
    }

    fn holds(&self, bytes: usize) -> bool {
        let offset = |displacement| {
            self.origin.checked_add(displacement as i64).filter(|&offset| offset >= 0)
        };
        self.tile.size() > 0
            && isize::try_from(bytes).is_ok()
            && self
                .tile
                .span(bytes.div_ceil(self.tile.size()))
                .is_some_and(|span| offset(span.start).and(offset(span.end)).is_some())
    }
}

impl Stretch {
    /// Gives (offset in the file, length) of each run, in order.
    pub fn runs(&self, mut each: impl FnMut(u64, usize)) {
        let Tiling { origin, tile } = &self.tiling;
        tile.runs(self.start, self.len, |at, length| each((origin + at as i64) as u64, length));
    }

    pub fn part(&self, skip: usize, len: usize) -> Self {
        Self { tiling: self.tiling.clone(), start: self.start + skip, len }
    }

    /// From the first byte to just past the last, of a stretch that ascends.
    pub fn hull(&self) -> Range<u64> {
        match self.len {
            0 => 0..0,
            len => {
                self.tiling.offset_of(self.start)..self.tiling.offset_of(self.start + len - 1) + 1
            }
        }
    }

    /// How many bytes of a stretch that ascends lie before `offset` in the file.
    pub fn bytes_before(&self, offset: u64) -> usize {
        let (mut low, mut high) = (0, self.len);
        while low < high {
            let middle = low + (high - low) / 2;
            if self.tiling.offset_of(self.start + middle) < offset {
                low = middle + 1
            } else {
                high = middle
            }
        }
        low
    }

    /// The part of a stretch that ascends within `range` of the file, and the bytes that come before it.
    pub fn within(&self, range: &Range<u64>) -> (usize, Self) {
        let skip = self.bytes_before(range.start);
        (skip, self.part(skip, self.bytes_before(range.end) - skip))
    }

    /// The bytes of a stretch that is not empty, in an image of the file that has offset `at` at `base`.
    ///
    /// # Safety
    /// The image holds all of the stretch, for as long as the buffer is in use.
    pub unsafe fn in_image(&self, base: *mut u8, at: u64) -> Buffer {
        let tile = &self.tiling.tile;
        let (first, skip) = (self.start / tile.size(), self.start % tile.size());
        let origin = self.tiling.origin - at as i64 + first as i64 * tile.extent() as i64;
        let tiles = (skip + self.len).div_ceil(tile.size());
        // SAFETY: the slice reaches only the stretch.
        unsafe { Buffer::typed(base.wrapping_offset(origin as isize), tiles, tile) }
            .slice(skip, self.len)
    }

    /// The same bytes of the file, as a plain list of runs.
    pub fn listed(&self) -> Result<Self> {
        let mut blocks = Vec::new();
        self.runs(|at, length| blocks.push((length, at as isize)));
        let of = Datatype::predefined(Predefined::Byte).clone();
        let tile = Datatype::new(Constructor::Indexed { blocks, unit: Unit::Bytes, of })?;
        Ok(Self { tiling: Tiling { origin: 0, tile }, start: 0, len: self.len })
    }
}
