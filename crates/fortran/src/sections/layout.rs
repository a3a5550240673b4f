//! Where the elements of an array section lie.

use crate::Word;
use crate::arguments::Ref;

/// The type codes of integers, logicals, reals and complex numbers.
const NUMBER_CODES: std::ops::RangeInclusive<u8> = 1..=4;

/// How gfortran, since version 8, passes an array of assumed rank. One [`Bounds`] for each dimension follows.
#[repr(C)]
pub struct Descriptor {
    pub base: *mut u8,
    pub offset: isize,
    pub element_size: usize,
    pub version: i32,
    pub rank: u8,
    pub type_code: u8,
    pub attribute: i16,
    /// The bytes in one unit of stride, which for a component of an array of structures exceed the element's.
    pub span: isize,
}

#[repr(C)]
pub struct Bounds {
    pub stride: isize,
    pub lower: isize,
    pub upper: isize,
}

impl Descriptor {
    #[inline]
    pub fn base_of(argument: Ref) -> Word {
        argument.wide()
    }

    /// A span that was never set is zero.
    fn unit(&self) -> isize {
        if self.span > 0 { self.span } else { self.element_size as isize }
    }
}

/// Runs of contiguous bytes, in nested loops.
pub struct Layout {
    pub base: *mut u8,
    /// The bytes in each run.
    pub run: usize,
    /// Whether the elements are numbers of 4 bytes or a multiple, which no two threads share.
    pub holds_numbers: bool,
    /// Innermost first.
    pub loops: Vec<Loop>,
}

#[derive(Clone, Copy)]
pub struct Loop {
    pub count: usize,
    /// In bytes.
    pub stride: isize,
}

impl Layout {
    /// The layout of the array behind `argument`, unless it is contiguous.
    #[inline(always)]
    pub fn with_gaps(argument: Ref) -> Option<Self> {
        let descriptor = argument.address() as *const Descriptor;
        // SAFETY: the module's interface has gfortran pass a descriptor, with bounds for each dimension.
        let (descriptor, bounds) = unsafe {
            let bounds = descriptor.add(1).cast::<Bounds>();
            (&*descriptor, std::slice::from_raw_parts(bounds, (*descriptor).rank.into()))
        };
        let (mut run, mut loops) = (descriptor.element_size, Vec::new());
        for bounds in bounds {
            // An array of assumed size, which is contiguous, has an extent of -1.
            let count =
                usize::try_from(bounds.upper - bounds.lower + 1).ok().filter(|&count| count > 0)?;
            let stride = bounds.stride * descriptor.unit();
            if count == 1 || loops.is_empty() && stride == run as isize {
                run *= count;
            } else {
                loops.push(Loop { count, stride });
            }
        }
        let holds_numbers = NUMBER_CODES.contains(&descriptor.type_code)
            && descriptor.element_size.is_multiple_of(4);
        (!loops.is_empty() && run > 0).then_some(Self {
            base: descriptor.base,
            run,
            holds_numbers,
            loops,
        })
    }

    /// The bytes of all elements.
    pub fn size(&self) -> usize {
        self.run * runs_in(&self.loops)
    }

    /// Calls `visit` with the address of each run, in order.
    pub fn for_each_run(&self, mut visit: impl FnMut(*mut u8)) {
        fn walk(start: *mut u8, loops: &[Loop], visit: &mut impl FnMut(*mut u8)) {
            let Some((outer, inner)) = loops.split_last() else { return };
            for start in
                (0..outer.count as isize).map(|at| start.wrapping_offset(at * outer.stride))
            {
                if inner.is_empty() { visit(start) } else { walk(start, inner, visit) }
            }
        }
        walk(self.base, &self.loops, &mut visit);
    }
}

pub fn runs_in(loops: &[Loop]) -> usize {
    loops.iter().map(|it| it.count).product()
}
