//! The regions of a dynamic window, whose displacements are addresses.

use super::order::Place;
use super::{Flavor, Path, Window, locate};
use ferry_endpoint::{Location, Result, error};

impl Window {
    /// Opens `size` bytes at `base` to the other ranks.
    ///
    /// # Safety
    /// The memory is valid until it is detached or the window is freed.
    pub unsafe fn attach(&mut self, base: *mut u8, size: usize) -> Result<()> {
        self.check_dynamic()?;
        let (start, end) = (base as usize, (base as usize).saturating_add(size));
        let mut earlier = self.attached.range(..end).rev();
        if size > 0 && earlier.find(|(from, to)| from < to).is_some_and(|(_, &to)| to > start) {
            return Err(error!(RmaAttach, "the {size} bytes at {base:p} overlap attached memory"));
        }
        let location = locate(base, size);
        if location != Location::HOST {
            self.location = location;
            self.target_mut(self.rank).path = Path::OnDevice(self.own.base);
        }
        let known_end = self.attached.entry(start).or_insert(end);
        *known_end = end.max(*known_end);
        self.publish_regions();
        Ok(())
    }

    /// Closes the region that starts at `base`.
    pub fn detach(&mut self, base: *mut u8) -> Result<()> {
        self.check_dynamic()?;
        // Regions of no bytes leave no trace if they share an address, so null is always accepted.
        if self.attached.remove(&(base as usize)).is_none() && !base.is_null() {
            return Err(error!(Base, "no memory is attached at {base:p}"));
        }
        self.publish_regions();
        Ok(())
    }

    fn check_dynamic(&self) -> Result<()> {
        match self.flavor {
            Flavor::Dynamic => Ok(()),
            _ => Err(error!(RmaFlavor, "the window was not made by MPI_Win_create_dynamic")),
        }
    }

    /// Whether every byte of `place` lies in attached memory.
    pub(super) fn has_attached(&self, place: &Place) -> bool {
        let mut is_covered = true;
        place.runs(|start, len| is_covered &= self.covers(start as usize, len));
        is_covered
    }

    fn covers(&self, mut start: usize, len: usize) -> bool {
        let end = start.saturating_add(len);
        while start < end {
            match self.attached.range(..=start).rev().find(|(from, to)| from < to) {
                Some((_, &to)) if to > start => start = to,
                _ => return false,
            }
        }
        true
    }

    fn publish_regions(&self) {
        // Other ranks copy by the kernel only what is published, and that cannot reach a GPU's memory.
        let is_on_host = |region: &std::ops::Range<usize>| {
            !self.is_on_device() || locate(region.start as *mut u8, region.len()) == Location::HOST
        };
        self.words
            .publish(self.attached.iter().map(|(&start, &end)| start..end).filter(is_on_host));
    }
}
