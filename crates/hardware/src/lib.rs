//! How a host's processors are grouped, as the kernel describes it: one reading for the launcher,
//! which binds ranks, and for the ranks, which ask where they are.

#![forbid(unsafe_code)]

mod gpus;
mod lists;
mod resource;
mod topology;

pub use gpus::{Gpu, gpus};
pub use lists::{format_list, parse_list, parse_ranges};
pub use resource::Resource;
pub use topology::{Shape, Topology};
