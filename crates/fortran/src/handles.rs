//! Handles: integers in Fortran, and in C whatever the face makes of them.

use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use smallvec::SmallVec;

use crate::Word;
use crate::arguments::{Ref, out};
use crate::face::{CONVERSIONS, Flavor, Kind, face};

/// No handle on any face, whether C writes all of the word or only half.
const UNWRITTEN: Word = Word::MAX;
/// Open MPI's predefined handles are smaller integers than this, and all others larger.
const PREDEFINED: usize = 128;

/// The C handle. This repeats how `ferry_capi` encodes handles, to spare each of them a call.
#[inline]
pub fn to_c(kind: Kind, integer: Word) -> Word {
    match face().flavor {
        Flavor::OpenMpi if (integer as usize) < PREDEFINED => predefined_object(kind, integer),
        Flavor::OpenMpi => integer << 1 | 1,
        _ => integer,
    }
}

/// The Fortran handle.
#[inline]
pub fn to_fortran(kind: Kind, handle: Word) -> i32 {
    match face().flavor {
        Flavor::OpenMpi if handle & 1 == 1 => (handle >> 1) as i32,
        Flavor::OpenMpi if handle == predefined_object(kind, 0) => 0,
        // SAFETY: the C library made this handle.
        Flavor::OpenMpi => unsafe { CONVERSIONS[kind as usize].1(handle) },
        _ => handle as i32,
    }
}

#[inline(never)]
fn predefined_object(kind: Kind, integer: Word) -> Word {
    static KNOWN: [[AtomicIsize; PREDEFINED]; CONVERSIONS.len()] =
        [const { [const { AtomicIsize::new(0) }; PREDEFINED] }; CONVERSIONS.len()];

    let known = &KNOWN[kind as usize][integer as usize];
    if known.load(Relaxed) == 0 {
        // SAFETY: the conversion takes any integer, at any time.
        known.store(unsafe { CONVERSIONS[kind as usize].0(integer) }, Relaxed);
    }
    known.load(Relaxed)
}

impl Ref {
    #[inline]
    pub fn handle(self, kind: Kind) -> Word {
        to_c(kind, self.int())
    }
}

/// A handle that C may write.
pub struct HandleOut(Word);

impl HandleOut {
    #[inline]
    pub fn new(kind: Kind, argument: Ref) -> Self {
        Self(argument.handle(kind))
    }

    #[inline]
    pub fn unwritten() -> Self {
        Self(UNWRITTEN)
    }

    #[inline]
    pub fn address(&mut self) -> Word {
        out(&mut self.0)
    }

    #[inline]
    pub fn finish(self, kind: Kind, argument: Ref) {
        if self.0 != UNWRITTEN {
            argument.set(0, to_fortran(kind, self.0));
        }
    }
}

/// An array of handles for C. It stays empty on MPICH's face, where C can use Fortran's own.
#[derive(Default)]
pub struct Handles(SmallVec<[Word; 128]>);

impl Handles {
    /// Converts `array`, and gives the address for C.
    pub fn read(&mut self, kind: Kind, array: Ref, length: Word) -> Word {
        self.fill(array, length, |index| to_c(kind, array.get::<i32>(index) as Word))
    }

    /// Gives the address of room for C to write.
    pub fn unwritten(&mut self, _: Kind, array: Ref, length: Word) -> Word {
        self.fill(array, length, |_| UNWRITTEN)
    }

    pub fn finish(&self, kind: Kind, array: Ref) {
        for (index, &handle) in self.0.iter().enumerate().filter(|(_, it)| **it != UNWRITTEN) {
            array.set(index, to_fortran(kind, handle));
        }
    }

    fn fill(&mut self, array: Ref, length: Word, handle: impl Fn(usize) -> Word) -> Word {
        if face().flavor == Flavor::Mpich {
            return array.address();
        }
        self.0.extend((0..length.max(0) as usize).map(handle));
        self.0.as_mut_ptr() as Word
    }
}
