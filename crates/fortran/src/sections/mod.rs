//! The buffers of `mpi_f08`, which may be array sections with gaps.
//!
//! MPI treats such a section as if its elements lay side by side. A call that outlasts its return gets a datatype
//! for the section where one will do; otherwise C works on a copy.

mod copy;
mod datatype;
mod interoperable;
mod layout;

use std::ffi::{CStr, CString};

pub use copy::Observer;
use copy::PackedCopy;
use datatype::Datatype;
pub use interoperable::Converted;
pub use layout::Descriptor;
use layout::Layout;

use crate::arguments::{Ref, buffer};
use crate::{Word, c};

/// What C takes for the address of a buffer's first element.
#[inline]
pub fn first_element(argument: Ref) -> Word {
    buffer(Descriptor::base_of(argument))
}

/// When C uses the buffers of a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    DuringCall,
    DuringRequest,
    /// At times that no request marks, so a copy cannot be kept in step.
    Later,
}

/// What stands in for the sections of one call.
pub struct Sections {
    when: Use,
    /// Absent, and free of cost, while all buffers are contiguous.
    substitutes: Option<Box<Substitutes>>,
}

#[derive(Default)]
struct Substitutes {
    copies: Vec<PackedCopy>,
    datatypes: Vec<Datatype>,
    refusal: Option<Refusal>,
}

impl Sections {
    #[inline]
    pub fn new(when: Use) -> Self {
        Self { when, substitutes: None }
    }

    /// The address for C.
    #[inline(never)]
    pub fn buffer(&mut self, argument: Ref, is_written: bool) -> Word {
        match Layout::with_gaps(argument) {
            None => first_element(argument),
            Some(layout) => self.copy(layout, is_written, Refusal::NeedsContiguous),
        }
    }

    /// The address, count and datatype for C.
    #[inline(never)]
    pub fn data(
        &mut self,
        argument: Ref,
        count: Word,
        datatype: Word,
        is_written: bool,
    ) -> [Word; 3] {
        let Some(layout) = Layout::with_gaps(argument).filter(|_| count > 0) else {
            return [first_element(argument), count, datatype];
        };
        match Datatype::of_section(&layout, count, datatype) {
            Ok(section) => {
                let handle = section.handle();
                self.substitutes.get_or_insert_default().datatypes.push(section);
                [layout.base as Word, 1, handle]
            }
            Err(Refusal::TooSmall) => [self.refuse(Refusal::TooSmall), count, datatype],
            Err(why) => [self.copy(layout, is_written, why), count, datatype],
        }
    }

    /// Why the call cannot be made.
    #[inline]
    pub fn refusal(&self) -> Option<Refusal> {
        self.substitutes.as_ref()?.refusal
    }

    /// Follows the call, which gave `code` and has set `request`.
    #[inline]
    pub fn finish(self, code: i32, request: Option<Ref>) {
        if let Some(substitutes) = self.substitutes {
            substitutes.finish(request.filter(|_| code == 0));
        }
    }

    fn copy(&mut self, layout: Layout, is_written: bool, if_impossible: Refusal) -> Word {
        if self.when == Use::Later {
            return self.refuse(if_impossible);
        }
        let mut copy = PackedCopy::new(layout, is_written);
        let address = copy.address();
        self.substitutes.get_or_insert_default().copies.push(copy);
        address
    }

    fn refuse(&mut self, why: Refusal) -> Word {
        self.substitutes.get_or_insert_default().refusal = Some(why);
        0
    }
}

impl Substitutes {
    #[cold]
    fn finish(mut self, request: Option<Ref>) {
        match request {
            Some(request) if !self.copies.is_empty() => copy::follow(request, self.copies),
            _ => self.copies.iter_mut().for_each(PackedCopy::store),
        }
    }
}

/// Why a section cannot be used.
#[derive(Clone, Copy)]
pub enum Refusal {
    NeedsContiguous,
    ItemsSpanGaps,
    TooSmall,
}

impl Refusal {
    /// Calls the error handler of `subject`, a kind of handle and a handle.
    #[cold]
    pub fn raise(self, call: &str, subject: Option<(&CStr, Ref)>) -> i32 {
        let cause = match self {
            Self::NeedsContiguous => "this call needs contiguous memory",
            Self::ItemsSpanGaps => "an item of the datatype reaches over one of them",
            Self::TooSmall => "it holds fewer items than the count",
        };
        let report = format!("{call}: the buffer is an array section with gaps, and {cause}");
        let report = CString::new(report).unwrap_or_default();
        let (kind, handle) = subject.map_or((c"", -1), |(kind, handle)| (kind, handle.get(0)));
        // SAFETY: both are C strings.
        unsafe { c::ferry_mpi_fortran_refuse(kind.as_ptr(), handle, report.as_ptr()) }
    }
}
