//! Turns the array descriptor of a `BIND(C)` call into gfortran's own.
//!
//! Given `particles%id`, gfortran passes an ordinary procedure a copy that dies with the call, and only a `BIND(C)`
//! one the array itself. So the calls whose buffers outlast them are `BIND(C)`, and pass on to the ordinary
//! procedure that the standard names for profilers.

use std::mem::MaybeUninit;

use super::layout::{Bounds, Descriptor};
use crate::arguments::Ref;

const MAX_RANK: usize = 15;

/// gfortran's `CFI_cdesc_t`. One [`Dimension`] for each dimension follows.
#[repr(C)]
struct CDescriptor {
    base: *mut u8,
    element_size: usize,
    version: i32,
    rank: u8,
    attribute: u8,
    type_code: u8,
    kind: u8,
}

#[repr(C)]
struct Dimension {
    lower: isize,
    extent: isize,
    /// In bytes.
    stride: isize,
}

/// Room for a descriptor of any rank.
#[repr(C)]
pub struct Converted {
    descriptor: MaybeUninit<Descriptor>,
    bounds: [MaybeUninit<Bounds>; MAX_RANK],
}

impl Converted {
    #[inline(always)]
    pub fn room() -> Self {
        Self {
            descriptor: MaybeUninit::uninit(),
            bounds: [const { MaybeUninit::uninit() }; MAX_RANK],
        }
    }

    /// The argument that describes the same array as `argument`.
    #[inline(never)]
    pub fn fill(&mut self, argument: Ref) -> *const Self {
        let given = argument.address() as *const CDescriptor;
        // SAFETY: the module's interface has gfortran pass a descriptor, with all its dimensions.
        let (given, dimensions) = unsafe {
            (
                &*given,
                std::slice::from_raw_parts(given.add(1).cast::<Dimension>(), (*given).rank.into()),
            )
        };
        let size = given.element_size.max(1) as isize;
        let is_regular = dimensions.iter().all(|it| it.stride == size || it.stride % size == 0);
        let (span, mut offset) = (if is_regular { size } else { 1 }, 0);
        for (bounds, &Dimension { extent, stride, .. }) in self.bounds.iter_mut().zip(dimensions) {
            let stride = if stride == span { 1 } else { stride / span };
            offset -= stride;
            bounds.write(Bounds { stride, lower: 1, upper: extent });
        }
        self.descriptor.write(Descriptor {
            base: given.base,
            offset,
            element_size: given.element_size,
            version: 0,
            rank: given.rank,
            // The two number characters and structures the other way round.
            type_code: match given.type_code {
                5 => 6,
                6 => 5,
                code => code,
            },
            attribute: 0,
            span,
        });
        self
    }
}
