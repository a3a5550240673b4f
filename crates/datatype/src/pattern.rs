//! A type's bytes as rows of equal runs, which is what a GPU copies in one go.

use crate::Datatype;
use crate::cursor::Visitor;
use crate::layout::Part;

/// `count` runs of `length` bytes. Neither is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// The displacement of the first, and the distance to the next.
    pub at: isize,
    pub stride: isize,
    /// The same among the packed bytes of the walk.
    pub packed_at: usize,
    pub packed_stride: usize,
    pub length: usize,
    pub count: usize,
}

impl Datatype {
    /// Gives patterns that cover each of packed bytes `offset..offset + len` once.
    pub fn patterns(&self, offset: usize, len: usize, each: impl FnMut(Pattern)) {
        self.walk(offset, len, &mut Patterns { done: 0, each });
    }
}

struct Patterns<F> {
    done: usize,
    each: F,
}

impl<F: FnMut(Pattern)> Visitor for Patterns<F> {
    fn run(&mut self, at: isize, length: usize) {
        self.strided(at, length, 0, 1);
    }

    fn strided(&mut self, at: isize, length: usize, stride: isize, count: usize) {
        let (length, count) =
            if stride == length as isize { (length * count, 1) } else { (length, count) };
        if length * count > 0 {
            (self.each)(Pattern {
                at,
                stride,
                packed_at: self.done,
                packed_stride: length,
                length,
                count,
            });
            self.done += length * count;
        }
    }

    /// Each field is one pattern.
    fn records(&mut self, origin: isize, stride: isize, count: usize, parts: &[Part]) -> bool {
        let Some(last) =
            parts.last().filter(|_| count > 1 && parts.iter().all(|it| it.layout.is_run()))
        else {
            return false;
        };
        let packed_stride = last.start + last.layout.size;
        for Part { start, layout } in parts {
            let (at, packed_at) = (origin.wrapping_add(layout.offset), self.done + start);
            (self.each)(Pattern {
                at,
                stride,
                packed_at,
                packed_stride,
                length: layout.size,
                count,
            });
        }
        self.done += packed_stride * count;
        true
    }
}
