//! MPI's Fortran interfaces, derived from the tables of the C interface: the procedures, `mpif.h`, the sources of
//! the modules, and the names that each face's library exports.

#![forbid(unsafe_code)]

mod constants;
mod exports;
mod interfaces;
mod peer_data;
mod procedures;
mod sentinels;
mod sources;

pub use exports::{Part, linker_script};
pub use peer_data::peer_data;
pub use procedures::{Interface, Procedure, procedures};
pub use sentinels::{Block, SENTINELS, blocks, f08_variables};
pub use sources::{Compiler, include_file, module_sources};
