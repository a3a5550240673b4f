//! Atomic changes to memory that this process can load and store.

use super::words::Words;
use ferry_datatype::{Datatype, Kernel, Operator, Predefined};
use ferry_endpoint::{Buffer, device};
use ferry_transport::sm::copy_bytes;
use std::mem::MaybeUninit;

/// The most that is changed without letting others have the guard.
pub(super) const STEP: usize = 8 << 10;
/// The largest element.
const ELEMENT: usize = 32;

/// What an accumulating call does to each element.
#[derive(Clone, Copy)]
pub(super) enum Update {
    Combine(Operator, Kernel),
    /// The operand is the new value, and then the one to compare with.
    CompareAndSwap,
}

impl Update {
    /// `None` if the operator does not apply to the elements of `datatype`.
    #[inline(always)]
    pub(super) fn combining(operator: Operator, datatype: &Datatype) -> Option<Self> {
        let moves_bytes = matches!(operator, Operator::Replace | Operator::NoOp);
        let kernel = Kernel::for_datatype(operator, datatype)
            .or_else(|| Kernel::find(operator, Predefined::Byte).filter(|_| moves_bytes))?;
        Some(Self::Combine(operator, kernel))
    }

    /// The length of the operand for `len` bytes of the target's.
    #[inline(always)]
    pub(super) fn operand_len(self, len: usize) -> usize {
        match self {
            Self::Combine(Operator::NoOp, _) => 0,
            Self::Combine(..) => len,
            Self::CompareAndSwap => 2 * len,
        }
    }

    /// The largest whole number of elements in `bytes`.
    pub(super) fn round_down(self, bytes: usize) -> usize {
        match self {
            Self::Combine(_, kernel) => bytes - bytes % kernel.element_size(),
            Self::CompareAndSwap => bytes,
        }
    }

    /// Changes `target` under the guard in `words`, and gives its old contents to `result`.
    #[inline(always)]
    pub(super) fn apply(
        self,
        words: Words,
        target: Buffer,
        operand: Buffer,
        result: Option<Buffer>,
    ) {
        let len = target.len();
        let (Some(here), Some(operand), ..=ELEMENT) = (target.dense(), operand.dense(), len) else {
            return self.apply_in_steps(
                words,
                &target.rebuilt(),
                &operand.rebuilt(),
                result.map(Buffer::rebuilt).as_ref(),
            );
        };
        // Staged, because programs pass one variable as both operand and result.
        let mut old = MaybeUninit::<[u8; ELEMENT]>::uninit();
        let guard = words.guard();
        // SAFETY: the stage holds `len` bytes, and the operand has the length that goes with that.
        unsafe {
            copy_bytes(here, old.as_mut_ptr().cast(), len);
            self.change(here, operand, len);
            drop(guard);
            if let Some(result) = result {
                result.write(0, old.as_ptr().cast(), len);
            }
        }
    }

    /// # Safety
    /// `target` is valid for `len` bytes of whole elements, and `operand` for its own length.
    #[inline(always)]
    pub(super) unsafe fn change(self, target: *mut u8, operand: *const u8, len: usize) {
        use std::slice::from_raw_parts;
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Combine(Operator::NoOp, _) => {}
                Self::Combine(Operator::Replace, _) => copy_bytes(operand, target, len),
                Self::Combine(_, kernel) => kernel.apply(operand, target, target, len),
                Self::CompareAndSwap => {
                    if from_raw_parts(target, len) == from_raw_parts(operand.add(len), len) {
                        copy_bytes(operand, target, len);
                    }
                }
            }
        }
    }

    #[inline(never)]
    fn apply_in_steps(
        self,
        words: Words,
        target: &Buffer,
        operand: &Buffer,
        result: Option<&Buffer>,
    ) {
        let mut stages = MaybeUninit::<[[u8; STEP]; 2]>::uninit();
        // Each step waits for the GPU several times.
        let is_on_device = [target, operand].into_iter().chain(result).any(Buffer::is_on_device);
        let room = if is_on_device { target.len().clamp(STEP, device::PIECE) } else { STEP };
        let mut wide = Vec::with_capacity(if room > STEP { 2 * room } else { 0 });
        let stage: *mut u8 =
            if room > STEP { wide.as_mut_ptr() } else { stages.as_mut_ptr().cast() };
        let step = self.round_down(room);
        for offset in (0..target.len()).step_by(step) {
            let len = step.min(target.len() - offset);
            let packed = |buffer: &Buffer, stage: *mut u8, len: usize| match buffer.dense() {
                Some(start) => start.wrapping_add(offset),
                None => {
                    // SAFETY: a stage holds a step.
                    unsafe { buffer.read(offset, stage, len) };
                    stage
                }
            };
            let changes = self.operand_len(len) > 0;
            let left = if changes { packed(operand, stage.wrapping_add(room), len) } else { stage };
            let _guard = words.guard();
            let right = packed(target, stage, len);
            // SAFETY: both lead to `len` packed bytes.
            unsafe {
                if let Some(result) = result {
                    result.write(offset, right, len);
                }
                self.change(right, left, len);
                if changes && target.dense().is_none() {
                    target.write(offset, right, len);
                }
            }
        }
    }
}
