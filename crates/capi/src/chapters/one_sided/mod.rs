//! One-sided communication.

pub(crate) mod access;
pub(crate) mod memory;
pub(crate) mod synchronisation;
pub(crate) mod windows;
