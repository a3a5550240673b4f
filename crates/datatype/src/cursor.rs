//! Walks any stretch of a type's packed bytes. There is no count: items tile by their extent.

use crate::Datatype;
use crate::copy::{Copier, PACK, UNPACK};
use crate::layout::{Layout, Part, Shape};

impl Datatype {
    /// Copies packed bytes `offset..offset + len` of the items at `base` to `out`.
    ///
    /// # Safety
    /// Those bytes of the items must be readable, and `out` writable for `len` bytes that overlap
    /// none of them. `base` may be null if the displacements are addresses.
    pub unsafe fn pack(&self, base: *const u8, offset: usize, out: *mut u8, len: usize) {
        // SAFETY: the caller vouches for the runs of this stretch, which are all it is given.
        self.walk(offset, len, &mut unsafe { Copier::<PACK>::new(base.cast_mut(), out) });
    }

    /// Copies `src` to packed bytes `offset..offset + len` of the items at `base`, and writes
    /// nothing else.
    ///
    /// # Safety
    /// Those bytes of the items must be writable, and `src` readable for `len` bytes that overlap
    /// none of them. `base` may be null if the displacements are addresses.
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, src: *const u8, len: usize) {
        // SAFETY: the caller vouches for the runs of this stretch, which are all it is given.
        self.walk(offset, len, &mut unsafe { Copier::<UNPACK>::new(base, src.cast_mut()) });
    }

    /// Gives (displacement, length) of each run in packed bytes `offset..offset + len`, in order,
    /// with runs that touch merged.
    pub fn runs(&self, offset: usize, len: usize, each: impl FnMut(isize, usize)) {
        let mut merger = Merger { at: 0, length: 0, each };
        self.walk(offset, len, &mut merger);
        merger.flush();
    }

    #[inline]
    pub(crate) fn walk(&self, offset: usize, len: usize, visitor: &mut impl Visitor) {
        if len == 0 || self.size() == 0 {
            return;
        }
        match self.dense_offset(usize::MAX) {
            Some(start) => visitor.run(start.wrapping_add_unsigned(offset), len),
            None => tiles(&self.map.layout, 0, self.extent(), offset, len, visitor),
        }
    }
}

/// Receives the runs of a walk. The regular patterns come whole, so that they can be copied fast.
pub(crate) trait Visitor {
    fn run(&mut self, at: isize, length: usize);

    fn strided(&mut self, at: isize, length: usize, stride: isize, count: usize) {
        (0..count).for_each(|index| self.run(step(at, stride, index), length));
    }

    fn scattered(&mut self, origin: isize, length: usize, offsets: &[isize]) {
        offsets.iter().for_each(|&offset| self.run(origin.wrapping_add(offset), length));
    }

    /// Takes `count` items made of `parts`, if it knows a better way than run by run.
    fn records(&mut self, _origin: isize, _stride: isize, _count: usize, _parts: &[Part]) -> bool {
        false
    }
}

/// Visits `len` bytes, from `skip` on, of copies of `item` that lie `stride` apart.
fn tiles(
    item: &Layout,
    origin: isize,
    stride: isize,
    skip: usize,
    len: usize,
    visitor: &mut impl Visitor,
) {
    let cut = Cut::new(item.size, skip, len);
    if cut.head > 0 {
        part(item, step(origin, stride, cut.first - 1), cut.head_skip, cut.head, visitor);
    }
    repeated(item, step(origin, stride, cut.first), stride, cut.whole, visitor);
    if cut.tail > 0 {
        part(item, step(origin, stride, cut.first + cut.whole), 0, cut.tail, visitor);
    }
}

/// Visits bytes `skip..skip + len` of one item.
fn part(layout: &Layout, origin: isize, skip: usize, len: usize, visitor: &mut impl Visitor) {
    let origin = origin.wrapping_add(layout.offset);
    match &layout.shape {
        Shape::Run => visitor.run(origin.wrapping_add_unsigned(skip), len),
        Shape::Repeat { stride, item, .. } => tiles(item, origin, *stride, skip, len, visitor),
        Shape::Scattered { length, offsets } => {
            let cut = Cut::new(*length, skip, len);
            let at = |index: usize| origin.wrapping_add(offsets[index]);
            if cut.head > 0 {
                visitor.run(at(cut.first - 1).wrapping_add_unsigned(cut.head_skip), cut.head);
            }
            visitor.scattered(origin, *length, &offsets[cut.first..][..cut.whole]);
            if cut.tail > 0 {
                visitor.run(at(cut.first + cut.whole), cut.tail);
            }
        }
        Shape::List(parts) => {
            let (first, end) = (parts.partition_point(|next| next.start <= skip) - 1, skip + len);
            for next in parts[first..].iter().take_while(|next| next.start < end) {
                if next.start >= skip && next.start + next.layout.size <= end {
                    whole(&next.layout, origin, visitor);
                } else {
                    let (from, to) = (skip.max(next.start), end.min(next.start + next.layout.size));
                    part(&next.layout, origin, from - next.start, to - from, visitor);
                }
            }
        }
    }
}

#[inline(always)]
fn whole(layout: &Layout, origin: isize, visitor: &mut impl Visitor) {
    if layout.is_run() {
        visitor.run(origin.wrapping_add(layout.offset), layout.size);
    } else {
        repeated(layout, origin, 0, 1, visitor);
    }
}

/// Visits `count` whole items that lie `stride` apart.
fn repeated(item: &Layout, origin: isize, stride: isize, count: usize, visitor: &mut impl Visitor) {
    let first = origin.wrapping_add(item.offset);
    let origins = (0..count).map(|index| step(first, stride, index));
    match &item.shape {
        Shape::Run => visitor.strided(first, item.size, stride, count),
        Shape::Repeat { count, stride, item } => {
            origins.for_each(|origin| repeated(item, origin, *stride, *count, visitor));
        }
        Shape::Scattered { length, offsets } => {
            origins.for_each(|origin| visitor.scattered(origin, *length, offsets));
        }
        Shape::List(parts) if visitor.records(first, stride, count, parts) => {}
        Shape::List(parts) => {
            for origin in origins {
                parts.iter().for_each(|next| whole(&next.layout, origin, visitor));
            }
        }
    }
}

/// A stretch of bytes over a row of equal items: the end of one, whole ones, the start of one.
struct Cut {
    head_skip: usize,
    head: usize,
    /// The item after the head.
    first: usize,
    whole: usize,
    tail: usize,
}

impl Cut {
    #[inline]
    fn new(size: usize, skip: usize, len: usize) -> Self {
        let (index, head_skip) = (skip / size, skip % size);
        let head = if head_skip == 0 { 0 } else { len.min(size - head_skip) };
        let first = index + usize::from(head > 0);
        Self { head_skip, head, first, whole: (len - head) / size, tail: (len - head) % size }
    }
}

#[inline(always)]
fn step(origin: isize, stride: isize, index: usize) -> isize {
    origin.wrapping_add(stride.wrapping_mul(index as isize))
}

struct Merger<F> {
    at: isize,
    length: usize,
    each: F,
}

impl<F: FnMut(isize, usize)> Merger<F> {
    fn flush(&mut self) {
        if self.length > 0 {
            (self.each)(self.at, self.length);
        }
    }
}

impl<F: FnMut(isize, usize)> Visitor for Merger<F> {
    #[inline]
    fn run(&mut self, at: isize, length: usize) {
        if self.at.wrapping_add_unsigned(self.length) != at {
            self.flush();
            (self.at, self.length) = (at, 0);
        }
        self.length += length;
    }
}
