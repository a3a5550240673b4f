//! Moves frames to a peer, in order, and says when there is no room.
//!
//! A transport sees no datatype, matches nothing and calls nothing above it. [`Transport`] is the
//! whole contract.

mod contract;
pub mod crc;
pub mod fabrics;
mod foreign;
pub mod loopback;
pub mod mtl;
pub mod openib;
pub mod sim;
pub mod sm;
pub mod tcp;

pub use contract::*;
