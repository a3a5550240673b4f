//! The portable representation: big-endian, unpadded, with a 4-byte `long`, a 2-byte `wchar_t` and
//! binary128 for `long double`.

use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use crate::error::{Error, Result};
use crate::predefined::Scalar;
use crate::{Datatype, Predefined};

/// Native bytes converted at a time; a multiple of every element's size.
const BATCH: usize = 4096;

impl Datatype {
    /// Writes `count` items at `base` to the first `count * external32_size()` bytes of `out`.
    ///
    /// # Safety
    /// The items must be readable.
    pub unsafe fn pack_external32(
        &self,
        base: *const u8,
        count: usize,
        mut out: &mut [u8],
    ) -> Result<()> {
        self.in_batches(count, |named, offset, native, external_bytes| {
            // SAFETY: the batch lies within the `count` items that the caller vouches for.
            unsafe { self.pack(base, offset, native.as_mut_ptr(), native.len()) };
            let external = out.split_off_mut(..external_bytes).ok_or_else(too_short)?;
            named.to_external32(native, external)
        })
    }

    /// Reads `count` items from the first `count * external32_size()` bytes of `src` to `base`.
    ///
    /// # Safety
    /// The items must be writable.
    pub unsafe fn unpack_external32(
        &self,
        base: *mut u8,
        count: usize,
        mut src: &[u8],
    ) -> Result<()> {
        self.in_batches(count, |named, offset, native, external_bytes| {
            named.read_external32(src.split_off(..external_bytes).ok_or_else(too_short)?, native);
            // SAFETY: the batch lies within the `count` items that the caller vouches for.
            unsafe { self.unpack(base, offset, native.as_ptr(), native.len()) };
            Ok(())
        })
    }

    /// Calls `convert` with an element type, a packed offset, scratch space for some elements from
    /// there on, and their external size.
    fn in_batches(
        &self,
        count: usize,
        mut convert: impl FnMut(Predefined, usize, &mut [u8], usize) -> Result<()>,
    ) -> Result<()> {
        let (mut scratch, mut offset) = ([0; BATCH], 0);
        self.element_runs(count, |named, mut left| {
            while left > 0 {
                let elements = left.min(BATCH / named.size());
                let native = &mut scratch[..elements * named.size()];
                convert(named, offset, native, elements * named.external32_size())?;
                (offset, left) = (offset + native.len(), left - elements);
            }
            Ok(())
        })
    }
}

fn too_short() -> Error {
    Error::Argument("the buffer is too short for the data in external32".into())
}

impl Predefined {
    /// Converts packed basic elements of this type to external32.
    pub fn to_external32(self, native: &[u8], external: &mut [u8]) -> Result<()> {
        let Some(scalar) = self.scalar() else { return Ok(()) };
        let (wide, narrow) = (self.size(), self.external32_size());
        if narrow < wide {
            for (from, to) in native.chunks_exact(wide).zip(external.chunks_exact_mut(narrow)) {
                let value = widen(from.iter().rev(), scalar);
                to.copy_from_slice(&value.to_be_bytes()[16 - narrow..]);
                if widen(to.iter(), scalar) != value {
                    return Err(Error::Unrepresentable { of: self, value });
                }
            }
        } else if scalar == Scalar::F80 {
            map_numbers(native, external, |bytes| {
                let number =
                    X87DoubleExtended::from_bits(u128::from_le_bytes(bytes) & ((1 << 80) - 1));
                FloatConvert::<Quad>::convert(number, &mut false).value.to_bits().to_be_bytes()
            });
        } else {
            swap_bytes(scalar, native, external);
        }
        Ok(())
    }

    /// Converts basic elements of this type from external32 to their packed form.
    pub fn read_external32(self, external: &[u8], native: &mut [u8]) {
        let Some(scalar) = self.scalar() else { return };
        let (wide, narrow) = (self.size(), self.external32_size());
        if narrow < wide {
            for (from, to) in external.chunks_exact(narrow).zip(native.chunks_exact_mut(wide)) {
                to.copy_from_slice(&widen(from.iter(), scalar).to_le_bytes()[..wide]);
            }
        } else if scalar == Scalar::F80 {
            map_numbers(external, native, |bytes| {
                let number = Quad::from_bits(u128::from_be_bytes(bytes));
                FloatConvert::<X87DoubleExtended>::convert(number, &mut false)
                    .value
                    .to_bits()
                    .to_le_bytes()
            });
        } else {
            swap_bytes(scalar, external, native);
        }
    }
}

const _: () =
    assert!(cfg!(target_endian = "little"), "external32 conversion assumes a little-endian host");

/// The integer with these bytes, most significant first.
fn widen<'a>(bytes: impl Iterator<Item = &'a u8>, scalar: Scalar) -> i128 {
    let mut bytes = bytes.peekable();
    let negative = scalar == Scalar::I64 && bytes.peek().is_some_and(|&&top| top >= 0x80);
    bytes.fold(-i128::from(negative), |value, &byte| value << 8 | i128::from(byte))
}

fn swap_bytes(scalar: Scalar, from: &[u8], to: &mut [u8]) {
    match scalar.size() {
        1 => map_numbers(from, to, |byte: [u8; 1]| byte),
        2 => map_numbers(from, to, |bytes| u16::from_le_bytes(bytes).to_be_bytes()),
        4 => map_numbers(from, to, |bytes| u32::from_le_bytes(bytes).to_be_bytes()),
        8 => map_numbers(from, to, |bytes| u64::from_le_bytes(bytes).to_be_bytes()),
        _ => map_numbers(from, to, |bytes| u128::from_le_bytes(bytes).to_be_bytes()),
    }
}

fn map_numbers<const N: usize>(from: &[u8], to: &mut [u8], convert: impl Fn([u8; N]) -> [u8; N]) {
    for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
        *to = convert(*from);
    }
}
