//! The commonest calls on mapped memory, in a straight line and on values that fit registers.
//!
//! Each function here does all of a call or nothing, and the caller then takes the general way,
//! which also makes progress and words the errors. The target's count and datatype are the origin's.

use super::passive::fence_accesses;
use super::update::Update;
use super::words::Words;
use super::{Access, Path, Remote, WinId, Window};
use crate::{Engine, OpId, Plain};
use ferry_datatype::{Kernel, Operator, Predefined};
use ferry_transport::sm::copy_bytes;

impl Engine {
    #[inline(always)]
    pub fn try_put(&mut self, data: Plain, to: Remote) -> Option<()> {
        let (_, address, _) = self.mapped(to, data.len())?;
        // SAFETY: both hold that many bytes.
        unsafe { copy_bytes(data.base(), address, data.len()) };
        Some(())
    }

    #[inline(always)]
    pub fn try_get(&mut self, into: Plain, from: Remote) -> Option<()> {
        let (_, address, _) = self.mapped(from, into.len())?;
        // SAFETY: both hold that many bytes.
        unsafe { copy_bytes(address, into.base(), into.len()) };
        Some(())
    }

    /// An accumulate of one word.
    #[inline(always)]
    pub fn try_accumulate(
        &mut self,
        operand: Plain,
        result: Option<Plain>,
        at: Remote,
        op: OpId,
    ) -> Option<()> {
        let operator = *Operator::ALL.get(op.bits().wrapping_sub(1) as usize)?;
        let update = Update::Combine(operator, Kernel::find(operator, named(at)?)?);
        let len = operand.len();
        if result.map_or(operator == Operator::NoOp, |result| result.len() != len) {
            return None;
        }
        let (window, address, words) = self.mapped(at, len)?;
        if result.is_some() {
            window.count_poll()?;
        }
        let (operand, result) = (operand.base(), result.map(Plain::base));
        // SAFETY: all three hold `len` bytes.
        unsafe {
            match len {
                8 => change_word::<u64>(update, words, address, operand, result),
                4 => change_word::<u32>(update, words, address, operand, result),
                _ => return None,
            }
        }
        Some(())
    }

    /// A flush of a window on which nothing is ever in flight.
    #[inline(always)]
    pub fn try_flush(&mut self, id: WinId, rank: i32, is_remote: bool) -> Option<()> {
        let window = self.windows.table.get_mut(id).filter(|window| !window.is_served)?;
        let target = window.targets.get(rank as u32 as usize)?;
        match window.access {
            Access::LockedAll => {}
            Access::Locked(_) if target.is_open => {}
            _ => return None,
        }
        window.count_poll()?;
        fence_accesses(is_remote);
        Some(())
    }

    /// The address of the `len` bytes `at` and their owner's words, if they are mapped.
    #[inline(always)]
    fn mapped(&mut self, at: Remote, len: usize) -> Option<(&mut Window, *mut u8, Words)> {
        let window = self.windows.table.get_mut(at.window)?;
        let target = window.targets.get(at.rank as u32 as usize)?;
        let offset = (at.displacement as usize).checked_mul(target.unit)?;
        let is_open =
            matches!(window.access, Access::LockedAll | Access::FencedAndUsed) || target.is_open;
        let (Path::Mapped(base), Some(words)) = (target.path, target.words) else { return None };
        (is_open && len <= target.size.checked_sub(offset)?).then_some((
            window,
            base.wrapping_add(offset),
            words,
        ))
    }
}

#[inline(always)]
fn named(at: Remote) -> Option<Predefined> {
    Predefined::ALL.get(at.datatype.bits().wrapping_sub(1) as usize).copied()
}

/// # Safety
/// Each address is valid for a `W`.
#[inline(always)]
unsafe fn change_word<W>(
    update: Update,
    words: Words,
    target: *mut u8,
    operand: *const u8,
    result: Option<*mut u8>,
) {
    let guard = words.guard();
    // SAFETY: the caller's promise.
    unsafe {
        let old = target.cast::<W>().read_unaligned();
        update.change(target, operand, size_of::<W>());
        drop(guard);
        if let Some(result) = result {
            result.cast::<W>().write_unaligned(old);
        }
    }
}
