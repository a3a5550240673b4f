//! MPI's Fortran interfaces, derived from the tables of the C interface: the procedures, `mpif.h`, the sources of
//! the modules, and the names that each face's library exports.

#![forbid(unsafe_code)]

mod constants;
mod exports;
mod interfaces;
mod procedures;
mod sentinels;
mod sources;

pub use exports::linker_script;
pub use procedures::{Interface, Procedure, procedures};
pub use sentinels::{Block, SENTINELS, blocks};
pub use sources::{include_file, module_sources};
