//! Ferry MPI's MCA parameters: what exists, what it is set to, and who set it.
//!
//! ```
//! use ferry_params::{Origin, Settings, select, sm};
//!
//! let mut settings = Settings::defaults();
//! settings.set("btl_vader_eager_limit", "4k", Origin::Program)?;
//! settings.set("btl", "^vader", Origin::Program)?;
//! assert_eq!(settings.get(&sm::EAGER_LIMIT), 4096);
//! assert!(!settings.get(&select::BTL).allows("sm"));
//! # Ok::<(), ferry_params::Problem>(())
//! ```
//!
//! To add a parameter, declare it in its area's file under `src/registry/`.

mod component;
mod faces;
mod file;
mod handoff;
mod load;
mod names;
mod param;
mod prefix;
mod registry;
mod settings;
mod value;

#[cfg(test)]
mod tests;

pub use component::{Component, Selection, Support};
pub use faces::{FACES, InstalledFace};
pub use file::EXPORT;
pub use handoff::HANDOFF_VARIABLE;
pub use load::Assignment;
pub use names::{all, find, is_foreign, nearest};
pub use param::{Param, Spec};
pub use prefix::install_prefix;
pub use registry::*;
pub use settings::{Origin, Problem, Settings};
pub use value::{Kind, Value};
