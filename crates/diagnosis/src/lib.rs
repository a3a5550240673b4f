//! Why a job does not move: what each rank says of itself, what follows, and the words for it.
//!
//! Everything here is a pure function of [`Snapshot`]s. The engine takes them, and the launcher or
//! the simulator gathers them.

#![forbid(unsafe_code)]

mod analysis;
mod clues;
mod folding;
mod frame;
mod joint;
mod ranks;
mod report;
mod snapshot;
mod table;
mod tree;

pub use analysis::{Evidence, Extent, Verdict};
pub use folding::Namer;
pub use frame::Frame;
pub use joint::Joint;
pub use ranks::Ranks;
pub use report::{describe_alone, describe_verdict};
pub use snapshot::{Activity, Doubt, Goal, Kind, Link, Made, Outsiders, Snapshot, Snapshots, Wait};
pub use table::{Row, Silence, describe_ranks};
pub use tree::{Stack, describe_stacks};
