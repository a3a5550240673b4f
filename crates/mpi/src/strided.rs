//! Views of evenly spaced blocks of a slice, such as the columns of a matrix.

use crate::buffer::{Region, sealed};
use crate::{Data, Incoming, Outgoing};
use std::marker::PhantomData;

/// Evenly spaced blocks of a slice, to send from.
#[derive(Clone, Copy)]
pub struct Strided<'a, T>(Region<T>, PhantomData<&'a [T]>);

/// Evenly spaced blocks of a slice, to send from or receive into.
pub struct StridedMut<'a, T>(Region<T>, PhantomData<&'a mut [T]>);

impl<'a, T: Data> Strided<'a, T> {
    /// The first `length` items of every `stride`, for as many whole blocks as `items` holds.
    ///
    /// # Panics
    /// Unless `0 < length <= stride`.
    pub fn new(items: &'a [T], length: usize, stride: usize) -> Self {
        Self(blocks(std::ptr::from_ref(items).cast_mut(), length, stride), PhantomData)
    }
}

impl<'a, T: Data> StridedMut<'a, T> {
    /// As [`Strided::new`].
    pub fn new(items: &'a mut [T], length: usize, stride: usize) -> Self {
        Self(blocks(items, length, stride), PhantomData)
    }

    /// Several columns of a matrix that is stored row by row, which can all be in flight at once.
    ///
    /// # Panics
    /// If a column is named twice, or is not below `width`.
    pub fn columns<const N: usize>(
        matrix: &'a mut [T],
        width: usize,
        columns: [usize; N],
    ) -> [Self; N] {
        let (len, base) = (matrix.len(), matrix.as_mut_ptr());
        std::array::from_fn(|index| {
            let column = columns[index];
            assert!(column < width, "column {column} is not in a matrix of {width} columns");
            assert!(!columns[..index].contains(&column), "column {column} is named twice");
            let rest = std::ptr::slice_from_raw_parts_mut(
                base.wrapping_add(column),
                len.saturating_sub(column),
            );
            Self(blocks(rest, 1, width), PhantomData)
        })
    }
}

fn blocks<T>(items: *mut [T], length: usize, stride: usize) -> Region<T> {
    assert!(0 < length && length <= stride, "blocks of {length} items cannot start {stride} apart");
    let blocks = items.len().checked_sub(length).map_or(0, |rest| rest / stride + 1);
    Region { base: items.cast(), blocks, length, stride, is_on_device: false }
}

impl<T> sealed::Borrow for Strided<'_, T> {}
impl<T> sealed::Borrow for StridedMut<'_, T> {}

impl<T: Data> Outgoing for Strided<'_, T> {
    type Item = T;

    fn region(&mut self) -> Region<T> {
        self.0
    }
}

impl<T: Data> Outgoing for StridedMut<'_, T> {
    type Item = T;

    fn region(&mut self) -> Region<T> {
        self.0
    }
}

impl<T: Data> crate::buffer::sealed::Mutable for StridedMut<'_, T> {}
impl<T: Data> Incoming for StridedMut<'_, T> {}
