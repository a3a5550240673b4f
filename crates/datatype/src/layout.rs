//! Where a type's bytes lie, simplified for copying: element types are forgotten, neighbours are
//! merged and regular lists become loops.
//!
//! Arithmetic here wraps. `typemap` has already checked that the size and every byte's
//! displacement fit.

use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    /// Added to every displacement in `shape`.
    pub offset: isize,
    pub size: usize,
    pub shape: Shape,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Shape {
    /// One stretch of bytes.
    #[default]
    Run,
    /// Copies of `item`, `stride` bytes apart.
    Repeat { count: usize, stride: isize, item: Arc<Layout> },
    /// Runs of one length at irregular places.
    Scattered { length: usize, offsets: Arc<[isize]> },
    /// Anything else.
    List(Arc<[Part]>),
}

#[derive(Debug)]
pub(crate) struct Part {
    /// Packed bytes that come before this part, for seeking by bisection.
    pub start: usize,
    pub layout: Layout,
}

impl Layout {
    pub fn run(size: usize) -> Self {
        Self { offset: 0, size, shape: Shape::Run }
    }

    #[inline]
    pub fn is_run(&self) -> bool {
        matches!(self.shape, Shape::Run)
    }

    pub fn repeat(&self, count: usize, stride: isize) -> Self {
        let size = self.size * count;
        let shape = match &self.shape {
            _ if size == 0 => return Self::default(),
            Shape::Run if stride == self.size as isize => Shape::Run,
            Shape::Repeat { count: inner, stride: step, item }
                if step.checked_mul(*inner as isize) == Some(stride) =>
            {
                Shape::Repeat { count: count * inner, stride: *step, item: item.clone() }
            }
            _ => {
                let item = Arc::new(Self { offset: 0, ..self.clone() });
                Shape::Repeat { count, stride, item }
            }
        };
        Self { offset: self.offset, size, shape }
    }
}

/// How a layout's runs follow each other.
#[derive(Clone, Copy)]
pub(crate) struct Survey {
    pub runs: usize,
    /// Whether each run starts at or after the end of the one before.
    pub ascends: bool,
    start: isize,
    end: isize,
}

impl Layout {
    pub fn survey(&self) -> Survey {
        let run = |start: isize, length| Survey {
            runs: 1,
            ascends: true,
            start,
            end: start.wrapping_add_unsigned(length),
        };
        let chain = |first: Survey, next: Survey| Survey {
            runs: first.runs + next.runs,
            ascends: first.ascends && next.ascends && next.start.wrapping_sub(first.end) >= 0,
            end: next.end,
            ..first
        };
        let inner = match &self.shape {
            Shape::Run => None,
            Shape::Repeat { count, stride, item } => {
                let one = item.survey();
                Some(Survey {
                    runs: one.runs * count,
                    ascends: one.ascends && one.end.wrapping_sub(one.start) <= *stride,
                    end: one.end.wrapping_add(stride.wrapping_mul(*count as isize - 1)),
                    ..one
                })
            }
            Shape::Scattered { length, offsets } => {
                offsets.iter().map(|&at| run(at, *length)).reduce(chain)
            }
            Shape::List(parts) => parts.iter().map(|part| part.layout.survey()).reduce(chain),
        };
        let inner = inner.unwrap_or(run(0, self.size));
        Survey {
            start: inner.start.wrapping_add(self.offset),
            end: inner.end.wrapping_add(self.offset),
            ..inner
        }
    }
}

/// Joins layouts end to end in packed order.
#[derive(Default)]
pub(crate) struct ListBuilder {
    parts: Vec<Part>,
    size: usize,
}

impl ListBuilder {
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn push(&mut self, next: Layout) {
        let start = self.size;
        self.size += next.size;
        match self.parts.last_mut().map(|part| &mut part.layout) {
            _ if next.size == 0 => {}
            Some(last)
                if last.is_run()
                    && next.is_run()
                    && last.offset.wrapping_add_unsigned(last.size) == next.offset =>
            {
                last.size += next.size;
            }
            _ => self.parts.push(Part { start, layout: next }),
        }
    }

    pub fn finish(self) -> Layout {
        let Self { parts, size } = self;
        let (first, second) = match parts.as_slice() {
            [] => return Layout::default(),
            [only] => return only.layout.clone(),
            [first, second, ..] => (&first.layout, &second.layout),
        };
        if !parts.iter().all(|part| part.layout.is_run() && part.layout.size == first.size) {
            return Layout { offset: 0, size, shape: Shape::List(parts.into()) };
        }
        let stride = second.offset.wrapping_sub(first.offset);
        if parts
            .windows(2)
            .all(|two| two[1].layout.offset.wrapping_sub(two[0].layout.offset) == stride)
        {
            return first.repeat(parts.len(), stride);
        }
        let offsets = parts.iter().map(|part| part.layout.offset).collect();
        Layout { offset: 0, size, shape: Shape::Scattered { length: first.size, offsets } }
    }
}
