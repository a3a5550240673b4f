//! Reliable delivery over byte streams that may break or damage data, free of any socket.
//!
//! A [`Session`] outlives its connections, the *lanes*. Frames are numbered, kept until they are
//! acknowledged, and travel on one lane at a time. Bulk data is cut into chunks that take any lane,
//! and each chunk is answered by a receipt, which is itself a frame.

mod bulk;
mod channel;
mod lane;
mod record;
mod session;
#[cfg(test)]
mod tests;

pub use lane::{LaneId, Pipe};
pub use record::MAX_PAYLOAD;
pub use session::{Input, Session, Sizes};
