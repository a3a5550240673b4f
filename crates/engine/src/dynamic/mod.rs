//! Dynamic processes: ports, spawning, and the processes of other jobs that come with them.
//!
//! Two groups `meeting` through their leaders learn of each other's members, whatever joins the
//! leaders: a communicator, or a call at one of the `ports`. A spawned job is one that calls its
//! parent's port as it starts. `outsiders` is the register of the processes met in this way.

mod meeting;
mod outsiders;
mod ports;
mod soft;
mod spawn;

pub use ferry_bootstrap::protocol::Command;
pub use spawn::{SpawnCount, Spawned};

pub(crate) use outsiders::Outsiders;
