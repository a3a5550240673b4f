//! The functions and constants of MPI's C interface, as data for generators.
//!
//! The tables under `data/` are compiled in, so a mistake in them panics, at build time, naming the line.

#![forbid(unsafe_code)]

mod constants;
mod functions;
mod header;
mod kinds;

pub use constants::{Constant, Constants, Family, Handle, Handles, Values, constants};
pub use functions::{Direction, Function, Parameter, functions};
pub use header::{extensions_header, header};
pub use kinds::{Integer, Kind};

/// The binary interfaces, in the order of the tables' columns.
pub const FACES: [&str; 3] = ["standard", "mpich", "openmpi"];

/// The column of `face`, which is one of [`FACES`].
pub fn column(face: &str) -> usize {
    FACES.iter().position(|&name| name == face).expect("the generators name only these faces")
}

/// The lines of a table that are neither blank nor comments.
fn entries(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}
