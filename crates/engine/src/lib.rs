//! The meaning of MPI, free of any ABI.
//!
//! An [`Engine`] is one rank's whole state. A [`Process`] owns it and its lock. [`Process::enter`]
//! gives an [`Entered`], which has MPI's calls.

// Each module uses only those above it. `tests/layers.rs` holds them to that.
mod awaited;

mod engine;

mod diagnosis;
mod profiler;

mod process;

mod calls;

pub use awaited::Awaited;
pub use calls::{Command, Manner, Resource, SpawnCount, Spawned, Split, survival};
pub use diagnosis::{describe_wait, snapshot};
pub use engine::Engine;
pub use ferry_endpoint::*;
pub use ferry_objects::*;
pub use ferry_services::collective::{Collective, Reduction, Signature};
pub use ferry_services::memory::{allocate_private, free_private};
pub use ferry_services::window;
pub use process::{Entered, Operation, Process, ThreadLevel, operation_of};
pub use profiler::{Profiler, Subject, Timing};
