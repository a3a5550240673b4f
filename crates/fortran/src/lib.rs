//! MPI's Fortran procedures, as a thin layer over the `PMPI_` functions of a C face.
//!
//! This is an archive. `xtask` links it once for each face, with a script from `ferry-fortran-declarations` that gives
//! the functions their Fortran names. Most are generated; the modules hold the conversions that they call, and the
//! few that are written by hand.

// The standard fixes how many parameters a procedure has.
#![allow(clippy::too_many_arguments)]

mod arguments;
mod attributes;
mod callbacks;
mod face;
mod handles;
mod lengths;
mod removed;
mod sections;
mod spawn;
mod text;
mod trivial;
mod version;

/// Any C argument: an integer, sign-extended, or an address.
type Word = isize;

/// The C library.
#[allow(dead_code)]
mod c {
    use std::ffi::c_char;

    use crate::Word;
    use crate::sections::Observer;

    include!(concat!(env!("OUT_DIR"), "/c.rs"));

    // `ferry_capi::fortran` explains these.
    unsafe extern "C" {
        pub safe fn ferry_mpi_fortran_procedure(address: Word);
        pub safe fn ferry_mpi_fortran_to_attribute(integer: Word) -> Word;
        pub safe fn ferry_mpi_fortran_from_attribute(value: Word) -> Word;
        pub fn ferry_mpi_fortran_observe(request: i32, observer: Observer) -> i32;
        pub fn ferry_mpi_fortran_refuse(
            kind: *const c_char,
            handle: i32,
            report: *const c_char,
        ) -> i32;

        pub static mut MPI_F_STATUS_IGNORE: *const u8;
        pub static mut MPI_F_STATUSES_IGNORE: *const u8;
    }
}

/// All are unsafe in the same way: the arguments must be what the standard asks of a Fortran caller.
#[allow(unsafe_op_in_unsafe_fn, clippy::let_and_return, clippy::unused_unit)]
mod entries {
    use crate::arguments::{Detached, IndexOut, Ref};
    use crate::attributes::{self, AttributeOut};
    use crate::face::Kind;
    use crate::handles::{HandleOut, Handles};
    use crate::sections::{self, Converted, Sections, Use};
    use crate::text::{Room, Text, TextOut};
    use crate::{Word, c, callbacks, lengths};

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
