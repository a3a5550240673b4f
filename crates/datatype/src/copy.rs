//! The copy loops behind pack and unpack.

use std::ptr::copy_nonoverlapping;

use crate::cursor::Visitor;
use crate::layout::Part;

pub(crate) const PACK: bool = true;
pub(crate) const UNPACK: bool = false;

/// Copies the runs it is given between a user's buffer and a packed one.
pub(crate) struct Copier<const PACKS: bool> {
    base: *mut u8,
    packed: *mut u8,
}

/// Evaluates `$fixed` with the constant `N` if `$length` is a common one, so that each copy
/// compiles to a move or two.
macro_rules! by_length {
    ($length:expr, $fixed:expr, $other:expr) => {
        by_length!($length, $fixed, $other, 1 2 4 8 12 16 24 32 64)
    };
    ($length:expr, $fixed:expr, $other:expr, $($common:literal)*) => {
        match $length {
            $($common => {
                const N: usize = $common;
                $fixed
            })*
            _ => $other,
        }
    };
}

impl<const PACKS: bool> Copier<PACKS> {
    /// # Safety
    /// Every run that this is given must be valid memory at that displacement from `base`, and
    /// `packed` valid for all of them together, without overlap.
    pub unsafe fn new(base: *mut u8, packed: *mut u8) -> Self {
        Self { base, packed }
    }

    /// Not an offset: with `MPI_BOTTOM` the base is null and the displacement is the address.
    #[inline(always)]
    fn address(&self, at: isize) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.base.expose_provenance().wrapping_add_signed(at))
    }

    #[inline(always)]
    fn advance(&mut self, bytes: usize) -> *mut u8 {
        let packed = self.packed;
        self.packed = packed.wrapping_add(bytes);
        packed
    }
}

impl<const PACKS: bool> Visitor for Copier<PACKS> {
    #[inline(always)]
    fn run(&mut self, at: isize, length: usize) {
        let (user, packed) = (self.address(at), self.advance(length));
        // SAFETY: promised to `new`.
        unsafe { transfer_any::<PACKS>(user, packed, length) }
    }

    fn strided(&mut self, at: isize, length: usize, stride: isize, count: usize) {
        let (user, packed) = (self.address(at), self.advance(length * count));
        let places =
            (0..count).map(|index| user.wrapping_offset(stride.wrapping_mul(index as isize)));
        // SAFETY: promised to `new`.
        unsafe {
            by_length!(
                length,
                strided_fixed::<PACKS, N>(user, stride, packed, N, count),
                transfer_each::<PACKS>(places, packed, length)
            )
        }
    }

    /// An array of small structs goes field by field, a cache-sized batch at a time, so that the
    /// length of a field is looked at once per batch.
    fn records(&mut self, origin: isize, stride: isize, count: usize, parts: &[Part]) -> bool {
        const BATCH: usize = 32;
        // Fields within their own item's stride cannot overlap another's, so order does not matter.
        let is_field = |Part { layout, .. }: &Part| {
            layout.is_run()
                && layout.offset >= 0
                && layout.offset.saturating_add_unsigned(layout.size) <= stride
        };
        if count < 8 || stride > 256 || !parts.iter().all(is_field) {
            return false;
        }
        let size = parts.iter().map(|part| part.layout.size).sum::<usize>();
        for first in (0..count).step_by(BATCH) {
            let items = BATCH.min(count - first);
            let (user, packed) = (
                self.address(origin.wrapping_add(first as isize * stride)),
                self.advance(items * size),
            );
            for Part { start, layout } in parts {
                let (user, packed) =
                    (user.wrapping_offset(layout.offset), packed.wrapping_add(*start));
                // SAFETY: promised to `new`.
                unsafe {
                    by_length!(
                        layout.size,
                        strided_fixed::<PACKS, N>(user, stride, packed, size, items),
                        (0..items).for_each(|item| {
                            transfer_any::<PACKS>(
                                user.add(item * stride as usize),
                                packed.add(item * size),
                                layout.size,
                            )
                        })
                    )
                }
            }
        }
        true
    }

    fn scattered(&mut self, origin: isize, length: usize, offsets: &[isize]) {
        let packed = self.advance(length * offsets.len());
        let places = offsets.iter().map(|&offset| self.address(origin.wrapping_add(offset)));
        // SAFETY: promised to `new`.
        unsafe {
            by_length!(
                length,
                places.enumerate().for_each(|(index, user)| transfer::<PACKS>(
                    user,
                    packed.add(index * N),
                    N
                )),
                transfer_each::<PACKS>(places, packed, length)
            )
        }
    }
}

/// Asks for a cache line ahead of a store to it, which would else wait for each line in turn.
#[inline(always)]
pub(crate) fn prefetch_for_write(_line: *const u8) {
    // SAFETY: a hint, which cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
    }
}

#[inline(always)]
unsafe fn strided_fixed<const PACKS: bool, const N: usize>(
    mut user: *mut u8,
    stride: isize,
    mut packed: *mut u8,
    packed_stride: usize,
    count: usize,
) {
    const UNROLL: usize = 8;
    /// How many runs ahead the next lines are asked for.
    const AHEAD: isize = 64;
    let to_step = if PACKS { packed_stride as isize } else { stride };
    let mut next = |asks_ahead| {
        if asks_ahead {
            prefetch_for_write(
                if PACKS { packed } else { user }.wrapping_offset(to_step.wrapping_mul(AHEAD)),
            );
        }
        // SAFETY: the caller vouches for `count` runs on both sides.
        unsafe { transfer::<PACKS>(user, packed, N) };
        (user, packed) = (user.wrapping_offset(stride), packed.wrapping_add(packed_stride));
    };
    let (groups, last_groups) = (count / UNROLL, AHEAD as usize / UNROLL);
    for _ in last_groups..groups {
        (0..UNROLL).for_each(|run| next(run == 0));
    }
    for _ in 0..last_groups.min(groups) {
        (0..UNROLL).for_each(|_| next(false));
    }
    (0..count % UNROLL).for_each(|_| next(false));
}

unsafe fn transfer_each<const PACKS: bool>(
    places: impl Iterator<Item = *mut u8>,
    packed: *mut u8,
    length: usize,
) {
    for (index, user) in places.enumerate() {
        // SAFETY: the caller vouches for each place, and for their sum in `packed`.
        unsafe { transfer_any::<PACKS>(user, packed.add(index * length), length) }
    }
}

/// Short runs are two overlapping moves, which is several times cheaper than calling `memcpy`.
#[inline(always)]
unsafe fn transfer_any<const PACKS: bool>(user: *mut u8, packed: *mut u8, length: usize) {
    // SAFETY: every move lies within the `length` bytes that the caller vouches for.
    unsafe {
        match length {
            8..=16 => transfer_ends::<PACKS, 8>(user, packed, length),
            4..8 => transfer_ends::<PACKS, 4>(user, packed, length),
            17..=32 => transfer_ends::<PACKS, 16>(user, packed, length),
            2..4 => transfer_ends::<PACKS, 2>(user, packed, length),
            1 => transfer::<PACKS>(user, packed, 1),
            _ => transfer::<PACKS>(user, packed, length),
        }
    }
}

#[inline(always)]
unsafe fn transfer_ends<const PACKS: bool, const N: usize>(
    user: *mut u8,
    packed: *mut u8,
    length: usize,
) {
    // SAFETY: the caller vouches for `length` bytes, which is at least `N`.
    unsafe {
        transfer::<PACKS>(user, packed, N);
        transfer::<PACKS>(user.add(length - N), packed.add(length - N), N);
    }
}

#[inline(always)]
unsafe fn transfer<const PACKS: bool>(user: *mut u8, packed: *mut u8, length: usize) {
    let (from, to) = if PACKS { (user, packed) } else { (packed, user) };
    // SAFETY: the caller vouches for both sides.
    unsafe { copy_nonoverlapping(from, to, length) }
}
