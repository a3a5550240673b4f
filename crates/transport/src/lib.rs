//! Moves frames to a peer, in order, and says when there is no room.
//!
//! A transport sees no datatype and matches nothing. Of the layers above it calls only the closures
//! that it is handed. [`Transport`] is the contract for data, and [`network`] that for connections.

mod contract;
pub mod crc;
pub mod fabrics;
mod foreign;
pub mod loopback;
mod mappings;
pub mod mtl;
pub mod network;
pub mod openib;
pub mod sim;
pub mod sm;
pub mod tcp;

pub use contract::*;
