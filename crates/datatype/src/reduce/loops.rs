//! The loops that apply an operator. One source is compiled for each instruction set, and elements
//! never meet their neighbours, so every set gives the same results.
//!
//! All loops have the contract of [`Kernel::apply`](super::Kernel::apply).

use std::cmp::Ordering;

use half::{bf16, f16};

use super::number::{F80, F128, Number, Ring};
use super::{Element, with_scalar};
use crate::predefined::Scalar;

pub(super) type Loop = unsafe fn(*const u8, *const u8, *mut u8, usize, Element);

pub(super) trait Combine<T> {
    fn combine(left: T, right: T) -> T;
}

/// Bytes handled at a time. AVX-512 would take them in one register, but the loops wait for memory,
/// and on some processors it lowers the clock for the program too.
const BLOCK: usize = 64;
const STORES_AHEAD: usize = 16 * BLOCK;

pub(super) unsafe fn elementwise<T: Ring, C: Combine<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
    _: Element,
) {
    // SAFETY: the caller vouches for the buffers, and each instruction set is checked before use.
    unsafe {
        if !T::IN_HARDWARE || bytes < BLOCK {
            return one_by_one::<T, C>(left, right, out, bytes);
        }
        #[cfg(target_arch = "x86_64")]
        if const { T::IN_HARDWARE } && is_x86_feature_detected!("avx2") {
            return blocks_avx2::<T, C>(left, right, out, bytes);
        }
        blocks::<T, C>(left, right, out, bytes)
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn blocks_avx2<T, C: Combine<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    // SAFETY: the same contract.
    unsafe { blocks::<T, C>(left, right, out, bytes) }
}

/// Each block is read whole before any of it is written. A plain loop would be vectorised only
/// behind a check that `out` is neither input, which it usually is.
#[inline(always)]
unsafe fn blocks<T, C: Combine<T>>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    let whole = bytes - bytes % BLOCK;
    // SAFETY: all offsets are below `bytes`, and `BLOCK` is a multiple of every element's size.
    unsafe {
        for block in 0..bytes / BLOCK {
            let (at, mut result) = (block * BLOCK, [0; BLOCK]);
            crate::copy::prefetch_for_write(out.add((at + STORES_AHEAD).min(whole - 1)));
            one_by_one::<T, C>(left.add(at), right.add(at), result.as_mut_ptr(), BLOCK);
            out.add(at).cast::<[u8; BLOCK]>().write(result);
        }
        one_by_one::<T, C>(left.add(whole), right.add(whole), out.add(whole), bytes - whole);
    }
}

#[inline(always)]
unsafe fn one_by_one<T, C: Combine<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    for index in 0..bytes / size_of::<T>() {
        // SAFETY: the element lies within `bytes`, and any bits are a valid `T`.
        unsafe {
            let result =
                C::combine(left.add(index).read_unaligned(), right.add(index).read_unaligned());
            out.add(index).write_unaligned(result);
        }
    }
}

/// `MPI_MAXLOC` and `MPI_MINLOC`. Of equal values, the one with the lower index wins.
pub(super) unsafe fn locate<T: Number, const MAX: bool>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
    element: Element,
) {
    let pairs = |size: usize| {
        for at in (0..bytes / size).map(|index| index * size) {
            // SAFETY: the pair lies within `bytes`; it is a `T` followed by an `element.index`.
            unsafe {
                let (left, right) = (left.add(at), right.add(at));
                let left_wins = match compare::<T>(left, right) {
                    Some(Ordering::Equal) => {
                        let (left, right) = (left.add(size_of::<T>()), right.add(size_of::<T>()));
                        match element.index {
                            Scalar::I32 => compare::<i32>(left, right) == Some(Ordering::Less),
                            other => is_lower(other, left, right),
                        }
                    }
                    order => order == Some(if MAX { Ordering::Greater } else { Ordering::Less }),
                };
                std::ptr::copy(if left_wins { left } else { right }, out.add(at), size);
            }
        }
    };
    // The usual index is an int; spelling that size out makes the copies inline.
    if element.index.size() == 4 { pairs(size_of::<T>() + 4) } else { pairs(element.size as usize) }
}

unsafe fn is_lower(scalar: Scalar, left: *const u8, right: *const u8) -> bool {
    // SAFETY: the caller vouches for one such number on each side.
    unsafe { with_scalar!(scalar, T => compare::<T>(left, right)) == Some(Ordering::Less) }
}

#[inline(always)]
unsafe fn compare<T: Number>(left: *const u8, right: *const u8) -> Option<Ordering> {
    // SAFETY: the caller vouches for one `T` on each side.
    unsafe { left.cast::<T>().read_unaligned().partial_cmp(&right.cast::<T>().read_unaligned()) }
}

/// `MPI_REPLACE` and `MPI_NO_OP`.
pub(super) unsafe fn keep<const LEFT: bool>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
    _: Element,
) {
    let kept = if LEFT { left } else { right };
    if kept != out {
        // SAFETY: the caller vouches for the buffers, which are either the same or apart.
        unsafe { std::ptr::copy_nonoverlapping(kept, out, bytes) }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use crate::reduce::{Max, Prod, Sum};

    fn every_set_agrees<T, C: Combine<T>>() {
        let noise =
            |seed: usize| (0..1000).map(|at| ((at * seed) >> 3) as u8 & 0xbf).collect::<Vec<_>>();
        let (left, right) = (noise(7919), noise(104_729));
        let result = |run: unsafe fn(*const u8, *const u8, *mut u8, usize)| {
            let mut out = vec![0; left.len()];
            // SAFETY: three separate buffers of one length; the instruction set was checked.
            unsafe { run(left.as_ptr(), right.as_ptr(), out.as_mut_ptr(), out.len()) };
            out
        };
        let expected = result(one_by_one::<T, C>);
        assert_eq!(result(blocks::<T, C>), expected);
        if is_x86_feature_detected!("avx2") {
            assert_eq!(result(blocks_avx2::<T, C>), expected);
        }
    }

    #[test]
    fn instruction_sets_give_the_same_bits() {
        every_set_agrees::<f64, Sum>();
        every_set_agrees::<f32, Max>();
        every_set_agrees::<u8, Prod>();
        every_set_agrees::<crate::reduce::Complex<f32>, Prod>();
    }
}
