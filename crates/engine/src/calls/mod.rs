//! MPI's calls. Each checks its arguments, has the endpoint or a service start the work, and waits.

mod collectives;
mod communicators;
mod dynamic;
mod epochs;
mod joining;
mod life;
mod meeting;
mod messages;
mod partitioned;
mod ports;
mod requests;
mod soft;
pub mod survival;
mod unreceived;
mod windows;

pub use communicators::Split;
pub use dynamic::{SpawnCount, Spawned};
pub use ferry_bootstrap::protocol::Command;
pub use ferry_hardware::Resource;
pub use messages::Manner;
