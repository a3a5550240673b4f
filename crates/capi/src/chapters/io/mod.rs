//! MPI-IO.

pub(crate) mod access;
pub(crate) mod management;
pub(crate) mod representations;
