//! Buffers in a GPU's memory, which the processor cannot load or store.
//!
//! Only `cuda` knows the driver. The rest sees allocations, queues of copies, and handles that another
//! process can open. The state here is the process's, as the driver's is.

mod cuda;
mod items;
mod moves;
mod options;
mod reduction;
mod scratch;
mod sharing;
mod staging;
mod workplace;

pub use cuda::Error;
pub use items::{Items, holds};
pub use options::{configure, describe, is_expected, is_wanted, memory_kinds, memory_kinds_if};
pub use reduction::Reduction;
pub use scratch::Scratch;
pub use sharing::Ticket;
pub use staging::{Fragment, PIECE, Transfer};

pub type Result<T> = std::result::Result<T, Error>;
