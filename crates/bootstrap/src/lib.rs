//! How a rank learns its job and its peers' addresses: from Ferry's `mpiexec`, from another
//! launcher through PMI or PMIx, or alone.
//!
//! Ranks use [`Job`]. The public modules are the control protocol, shared with the launcher.

mod abort;
pub mod channel;
pub mod choices;
mod crash;
mod daemon;
mod error;
pub mod fates;
pub mod finding;
mod foreign;
mod job;
pub mod layout;
pub mod litter;
pub mod profile;
pub mod protocol;
pub mod python;
mod services;
mod shortage;
pub mod stack;
pub mod table;
mod text;

pub use abort::{abort, abort_alone, abort_alone_on_request, abort_on_request};
pub use error::{Error, Result};
pub use job::{Job, warn};
pub use shortage::Shortage;
