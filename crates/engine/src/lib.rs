//! The meaning of MPI, free of any ABI.
//!
//! An [`Engine`] is one rank's whole state. It never blocks and never calls the program: its
//! methods start operations, and [`Engine::progress`] advances them. A [`Process`] owns the engine
//! and its lock. [`Process::enter`] gives an [`Entered`], which adds the calls that wait or that
//! run the program's callbacks.

mod buffer;
mod collective;
mod comm;
mod communicators;
mod diagnosis;
mod dynamic;
mod engine;
mod error;
mod group;
mod heap;
mod info;
mod op;
pub mod p2p;
mod partitioned;
mod process;
mod profiler;
mod request;
mod router;
pub mod simulator;
mod status;
mod table;
mod topology;
mod types;
pub mod window;

pub use buffer::{Buffer, Plain};
pub use collective::{Collective, Reduction, Signature, Small};
pub use comm::{
    CHECK_LANE, COLLECTIVE_LANE, CONTEXT_LANES, CommId, Communicator, Context, PARTITIONED_LANE,
};
pub use communicators::{Comparison, Resource, Split, fresh_context};
pub use dynamic::{Command, SpawnCount, Spawned};
pub use engine::Engine;
pub use error::{Details, Error, ErrorClass, Result};
pub use ferry_transport::PeerId;
pub use group::{Group, GroupId};
pub use heap::allocate_private;
pub use info::Info;
pub use op::{Op, OpId, UserFunction};
pub use p2p::{ANY_SOURCE, ANY_TAG, MessageId, Mode, PROC_NULL, ROOT, TAG_UB};
pub use process::{Awaited, Entered, Process, ThreadLevel};
pub use profiler::{Subject, Timing};
pub use request::{Operation, Request, RequestId, State, Work};
pub use status::{Outcome, Status};
pub use table::{Id, Table};
pub use topology::{Edges, Graph, Grid, Topology, balance_dims};
pub use types::{TypeEntry, TypeId};
