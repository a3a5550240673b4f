//! The objects that only the C interface has. All of them outlive the engine, and each has a lock of its own.

pub(crate) mod attributes;
pub(crate) mod errhandlers;
pub(crate) mod error_codes;
pub(crate) mod files;
pub(crate) mod infos;
pub(crate) mod sessions;
