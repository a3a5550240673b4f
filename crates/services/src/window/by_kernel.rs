//! Reaching a neighbour's private memory by the kernel's copy, which needs nothing of its owner.

use super::order::Place;
use super::update::{STEP, Update};
use super::{Access, Flavor, Path, Window};
use ferry_endpoint::{Buffer, Result, error};
use ferry_transport::sm::Neighbour;
use std::mem::MaybeUninit;

/// From this size a kernel copy beats an order even when the target is listening.
pub(super) const KERNEL_COPY_FROM: usize = 16 << 10;

/// An address in a target's process, which that has opened to this rank.
#[derive(Clone, Copy)]
pub(super) struct Far(Neighbour, u64);

/// Both are false if the kernel refuses.
impl Far {
    /// # Safety
    /// `to` has room for `len` bytes, and the place that this stands for has as many.
    pub(super) unsafe fn read(self, to: *mut u8, len: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.0.read(self.1, to, len) }
    }

    /// # Safety
    /// `from` has `len` bytes, and so has the place that this stands for.
    pub(super) unsafe fn write(self, from: *const u8, len: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.0.write(from, self.1, len) }
    }
}

impl Window {
    /// Where `place` lies, if the kernel is the way to rely on. In a passive epoch it always is, since
    /// the target may be computing.
    pub(super) fn kernel_path(&self, rank: i32, place: &Place) -> Option<Far> {
        let target = &self.targets[rank as usize];
        let Path::Kernel(neighbour, base) = target.path else { return None };
        let address = base.wrapping_add_signed(place.offset);
        let is_passive = matches!(self.access, Access::Locked(_) | Access::LockedAll);
        let is_better = place.layout.is_none() && (is_passive || place.len >= KERNEL_COPY_FROM);
        let is_open = || {
            self.flavor != Flavor::Dynamic
                || target.words.is_some_and(|words| words.is_published(address, place.len))
        };
        (is_better && is_open()).then_some(Far(neighbour, address as u64))
    }

    /// `None`, with nothing done, if the kernel refuses to read there.
    ///
    /// # Safety
    /// The place at `far` has `len` bytes, and `operand` and `result` are those of an update of it.
    pub(super) unsafe fn update_by_kernel(
        &self,
        rank: i32,
        far: Far,
        update: Update,
        operand: &[u8],
        len: usize,
        result: &Option<Buffer>,
    ) -> Option<Result<()>> {
        assert!(len <= STEP, "a longer update is an order");
        let mut stages = MaybeUninit::<[[u8; STEP]; 2]>::uninit();
        let old: *mut u8 = stages.as_mut_ptr().cast();
        let new = old.wrapping_add(STEP);
        let _guard = self.targets[rank as usize].words?.guard();
        // SAFETY: each stage holds `len` bytes, and the rest is the caller's promise.
        unsafe {
            far.read(old, len).then_some(())?;
            new.copy_from_nonoverlapping(old, len);
            update.change(new, operand.as_ptr(), len);
            let is_same =
                std::slice::from_raw_parts(old, len) == std::slice::from_raw_parts(new, len);
            if !is_same && !far.write(new, len) {
                return Some(Err(error!(RmaRange, "the window of rank {rank} is not writable")));
            }
            if let Some(result) = result {
                result.write(0, old, len);
            }
        }
        Some(Ok(()))
    }
}
