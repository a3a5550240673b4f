//! The algorithms, each over one team. Every entry point chooses among its family, and leaves
//! nothing in flight.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod butterfly;
mod gather;
mod reduce;
mod reduce_scatter;
mod scan;

pub(crate) use allgather::{allgather, allgather_apart};
pub(crate) use allreduce::allreduce;
pub(crate) use alltoall::alltoall;
pub(crate) use barrier::{barrier, fan_in, fan_out};
pub(crate) use bcast::bcast;
pub(crate) use gather::{gather, scatter};
pub(crate) use reduce::reduce;
pub(crate) use reduce_scatter::reduce_scatter;
pub(crate) use scan::{exscan, scan};
