//! The regions of a dynamic window, whose displacements are addresses.

use super::order::Place;
use super::{Flavor, WinId, Window};
use crate::{Engine, Result, error};

impl Engine {
    /// Opens `size` bytes at `base` to the other ranks.
    ///
    /// # Safety
    /// The memory is valid until it is detached or the window is freed.
    pub unsafe fn attach(&mut self, id: WinId, base: *mut u8, size: usize) -> Result<()> {
        let window = self.dynamic_window(id)?;
        let (start, end) = (base as usize, (base as usize).saturating_add(size));
        let mut earlier = window.attached.range(..end).rev();
        if size > 0 && earlier.find(|(from, to)| from < to).is_some_and(|(_, &to)| to > start) {
            return Err(error!(RmaAttach, "the {size} bytes at {base:p} overlap attached memory"));
        }
        let known_end = window.attached.entry(start).or_insert(end);
        *known_end = end.max(*known_end);
        window.publish_regions();
        Ok(())
    }

    /// Closes the region that starts at `base`.
    pub fn detach_memory(&mut self, id: WinId, base: *mut u8) -> Result<()> {
        let window = self.dynamic_window(id)?;
        // Regions of no bytes leave no trace if they share an address, so null is always accepted.
        if window.attached.remove(&(base as usize)).is_none() && !base.is_null() {
            return Err(error!(Base, "no memory is attached at {base:p}"));
        }
        window.publish_regions();
        Ok(())
    }

    fn dynamic_window(&mut self, id: WinId) -> Result<&mut Window> {
        let window = self.window_mut(id)?;
        match window.flavor {
            Flavor::Dynamic => Ok(window),
            _ => Err(error!(RmaFlavor, "the window was not made by MPI_Win_create_dynamic")),
        }
    }
}

impl Window {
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
        self.words.publish(self.attached.iter().map(|(&start, &end)| start..end));
    }
}
