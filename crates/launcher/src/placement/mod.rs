//! Where ranks run: the head maps them to hosts, and each daemon binds its own to processors.

mod bind;
mod gpus;
mod map;
mod policy;
mod rank_file;

#[cfg(test)]
mod tests;

pub use self::bind::{Binding, overload};
pub use self::gpus::{PCI_ORDER, Pool, VISIBLE_GPUS};
pub use self::map::{Demand, Mapping, total_slots};
pub use self::policy::Wishes;

/// The most ranks in a job.
pub const MAX_RANKS: u32 = 1 << 24;
