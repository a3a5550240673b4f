//! Numbers, addresses and sentinels.

use crate::Word;
use crate::face::{face, translate};

/// The same on every face.
const UNDEFINED: i32 = -32766;

/// An argument, which Fortran passes by reference.
///
/// Only a Fortran caller makes one, and each entry point uses it as the type that the standard gives it.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Ref(*mut u8);

impl Ref {
    #[inline(always)]
    pub fn address(self) -> Word {
        self.0 as Word
    }

    /// A default integer or logical.
    #[inline(always)]
    pub fn int(self) -> Word {
        self.get::<i32>(0) as Word
    }

    /// An integer of the kind of an address, an offset or a count.
    #[inline(always)]
    pub fn wide(self) -> Word {
        self.get(0)
    }

    #[inline(always)]
    pub fn buffer(self) -> Word {
        buffer(self.address())
    }

    /// A status has the same bytes in every language. Programs mix up the two sentinels, which does no harm.
    #[inline(always)]
    pub fn status(self) -> Word {
        translate(self.address(), [&face().status_ignore, &face().statuses_ignore])
    }

    pub fn weights(self) -> Word {
        translate(self.address(), [&face().unweighted, &face().weights_empty])
    }

    /// Sets `ierror`, which `mpi_f08` lets a caller leave out.
    #[inline(always)]
    pub fn set_code(self, code: i32) {
        if !self.0.is_null() {
            self.set(0, code);
        }
    }

    #[inline(always)]
    pub fn get<T>(self, index: usize) -> T {
        // SAFETY: the caller passed at least this many of this type. A common block may misalign them.
        unsafe { self.0.cast::<T>().add(index).read_unaligned() }
    }

    #[inline(always)]
    pub fn set<T>(self, index: usize, value: T) {
        // SAFETY: as for `get`, and the standard has the procedure write this argument.
        unsafe { self.0.cast::<T>().add(index).write_unaligned(value) }
    }
}

/// What C takes for the address of a buffer.
#[inline(always)]
pub fn buffer(address: Word) -> Word {
    translate(address, [&face().bottom, &face().in_place, &face().buffer_automatic])
}

/// The address of a variable for C to write.
#[inline(always)]
pub fn out<T>(variable: &mut T) -> Word {
    variable as *mut T as Word
}

/// A position in an array of requests, or the number of such positions. Fortran counts from 1.
pub struct IndexOut(i32);

impl IndexOut {
    pub fn new() -> Self {
        Self(UNDEFINED)
    }

    pub fn address(&mut self) -> Word {
        out(&mut self.0)
    }

    pub fn finish(self, index: Ref) {
        index.set(0, if self.0 < 0 { self.0 } else { self.0 + 1 });
    }

    pub fn finish_list(self, count: Ref, indices: Ref) {
        count.set(0, self.0);
        for at in 0..self.0.max(0) as usize {
            indices.set(at, indices.get::<i32>(at) + 1);
        }
    }
}

/// The address of a buffer that is being detached.
#[derive(Default)]
pub struct Detached(Word);

impl Detached {
    pub fn address(&mut self) -> Word {
        out(&mut self.0)
    }

    /// Sets the `TYPE(C_PTR)` of `mpi_f08`.
    pub fn give_to(self, pointer: Ref) {
        let automatic = &face().buffer_automatic;
        pointer.set(0, if self.0 == automatic.c { automatic.f08 as Word } else { self.0 });
    }

    /// The older interfaces pass something that may have no room for an address.
    pub fn ignore(self, _: Ref) {}
}
