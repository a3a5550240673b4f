//! Which of a program's data lies in GPU memory.

use crate::cuda::{Allocation, Driver};
use ferry_datatype::Datatype;

/// The driver hands out addresses in aligned stretches of at least this size, so one look tells of all of one.
const GRANULE: usize = 2 << 20;

/// Packed bytes `start..start + len` of the items at `base`. Some of them may lie in host memory.
#[derive(Clone, Copy)]
pub struct Items<'a> {
    pub base: usize,
    pub datatype: &'a Datatype,
    pub start: usize,
    pub len: usize,
}

/// Whether any of `count` items at `base` is in GPU memory.
pub fn holds(base: usize, datatype: &Datatype, count: usize) -> bool {
    let span = datatype.span(count).filter(|span| !span.is_empty());
    let (Some(driver), Some(span)) = (Driver::loaded(), span) else { return false };
    let (low, end) = (base.wrapping_add_signed(span.start), base.wrapping_add_signed(span.end));
    let is_on_device = |address| driver.device_allocation_at(address).is_some();
    let is_run = datatype.dense_offset(count).is_some();
    let mut is_found = is_on_device(low) || (!is_run && is_on_device(end - 1));
    if is_found || is_run || span.len() <= GRANULE {
        return is_found;
    }
    // A type that is made of addresses may gather the parts of one item from anywhere.
    let mut known = low / GRANULE;
    datatype.patterns(0, datatype.size(), |pattern| {
        let is_sparse = pattern.stride.unsigned_abs() >= GRANULE;
        let step = if is_sparse { 1 } else { pattern.count.max(2) - 1 };
        for row in (0..pattern.count as isize).step_by(step) {
            let address = base.wrapping_add_signed(pattern.at + row * pattern.stride);
            if !is_found && std::mem::replace(&mut known, address / GRANULE) != known {
                is_found = is_on_device(address);
            }
        }
    });
    is_found
}

impl Items<'_> {
    /// `len` of the bytes, from `offset` on.
    pub fn part(self, offset: usize, len: usize) -> Self {
        Self { start: self.start + offset, len, ..self }
    }

    /// The address of the bytes, if they are one run.
    pub fn run(self) -> Option<usize> {
        let items = (self.start + self.len).div_ceil(self.datatype.size().max(1));
        let offset = self.datatype.dense_offset(items)?;
        Some(self.base.wrapping_add_signed(offset).wrapping_add(self.start))
    }

    /// The first allocation of a GPU's that holds any of the bytes.
    pub(crate) fn home(self) -> Option<Allocation> {
        let (driver, mut found) = (Driver::loaded()?, None);
        for len in [self.len.min(1), self.len] {
            if found.is_none() {
                self.datatype.runs(self.start, len, |at, _| {
                    let address = self.base.wrapping_add_signed(at);
                    found = found.take().or_else(|| driver.device_allocation_at(address));
                });
            }
        }
        found
    }
}
