//! MPI's C interface, once for all three binary interfaces.
//!
//! A call passes through a face's exported symbol, a generated entry point that checks and translates the
//! arguments, and a body under `chapters/`. `CONTRIBUTING.md` shows how to add one.

// The standard fixes how many parameters a body has.
#![allow(clippy::too_many_arguments)]

mod allocator;
mod arguments;
mod call;
mod chapters;
pub mod constants;
mod face;
mod failure;
pub mod fortran;
pub mod glance;
mod handles;
mod lifecycle;
mod objects;
mod prelude;
mod rivals;
mod watch;

pub use face::{Abi, Face, Flavor, HandleStyle, PrivateStatus, StatusLayout, Word};
pub use ferry_bootstrap::abort;
pub use handles::{HandleKind, predefined_object};

/// One function for each C function, which takes its arguments as words.
///
/// All are unsafe in the same way: the words must be what the standard asks of a C caller on that face.
#[allow(clippy::missing_safety_doc, unused_variables)]
pub mod entries {
    use crate::arguments::{Accept, Function, Kind, Parameter, Passing, Width};
    use crate::call::*;
    use crate::chapters::tools::run_tool;
    use crate::prelude::*;

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
