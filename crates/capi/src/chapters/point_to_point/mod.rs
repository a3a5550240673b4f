//! Point-to-point communication.

pub(crate) mod buffered;
pub(crate) mod completion;
pub(crate) mod generalized;
pub(crate) mod receive;
pub(crate) mod send;
pub(crate) mod status;
