//! The portable representation: big-endian, unpadded, with a 4-byte `long`, a 2-byte `wchar_t` and
//! binary128 for `long double`.

use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use std::ops::Range;

use crate::error::{Error, Result};
use crate::predefined::Scalar;
use crate::{Datatype, Predefined};

/// Native bytes fetched or stored at a time; a multiple of every element's size.
const BATCH: usize = 256 << 10;

/// In both of these, `external` has `count * external32_size()` bytes.
impl Datatype {
    /// Converts `count` items, of whose packed bytes `fetch` gives any range.
    pub fn to_external32(
        &self,
        count: usize,
        external: &mut [u8],
        fetch: impl Fn(Range<usize>) -> Vec<u8>,
    ) -> Result<()> {
        let (mut batch, mut start) = (Vec::new(), 0);
        self.each_run(count, |named, native, place| {
            if native.end > start + batch.len() {
                start = native.start;
                batch = fetch(start..(start + BATCH).min(count * self.size()));
            }
            named
                .to_external32(&batch[native.start - start..][..native.len()], &mut external[place])
        })
    }

    /// Converts `count` items back, and gives `store` their packed bytes, each part with its offset.
    pub fn read_external32(
        &self,
        count: usize,
        external: &[u8],
        mut store: impl FnMut(usize, &[u8]),
    ) {
        let mut batch = Vec::new();
        _ = self.each_run(count, |named, native, place| {
            let filled = batch.len();
            batch.resize(filled + native.len(), 0);
            named.read_external32(&external[place], &mut batch[filled..]);
            if batch.len() >= BATCH || native.end == count * self.size() {
                store(native.end - batch.len(), &batch);
                batch.clear();
            }
            Ok(())
        });
    }

    /// Gives `convert` runs of one element, of at most a batch, with their packed bytes and their external ones.
    fn each_run(
        &self,
        count: usize,
        mut convert: impl FnMut(Predefined, Range<usize>, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (mut native, mut external) = (0..0, 0..0);
        self.element_runs(count, |named, mut left| {
            while left > 0 {
                let elements = left.min(BATCH / named.size());
                native = native.end..native.end + elements * named.size();
                external = external.end..external.end + elements * named.external32_size();
                convert(named, native.clone(), external.clone())?;
                left -= elements;
            }
            Ok(())
        })
    }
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
