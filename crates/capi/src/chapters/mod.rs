//! The bodies of the C functions, by chapter of the standard.
//!
//! A top-level `pub(crate) fn` in these modules that is named like a function of the table, in lower case and
//! without `MPI_`, is that function's body, and the build exports it.

pub(crate) mod abi;
pub(crate) mod attributes;
pub(crate) mod collectives;
pub(crate) mod communicators;
pub(crate) mod conversions;
pub(crate) mod dynamic;
pub(crate) mod environment;
pub(crate) mod errors;
pub(crate) mod extensions;
pub(crate) mod groups;
pub(crate) mod info;
pub(crate) mod io;
pub(crate) mod one_sided;
pub(crate) mod operators;
pub(crate) mod packing;
pub(crate) mod partitioned;
pub(crate) mod point_to_point;
pub(crate) mod sessions;
pub(crate) mod survival;
pub(crate) mod tools;
pub(crate) mod topologies;
pub(crate) mod type_constructors;
pub(crate) mod type_queries;
