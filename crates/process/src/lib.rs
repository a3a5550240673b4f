//! The process belongs to the program. This crate lets the library open descriptors, start threads
//! and use a stack without the program noticing.

mod forks;
mod objects;
mod random;
mod signals;
mod spare_stack;
mod streams;
mod threads;

pub use forks::keep_from_forked_children;
pub use objects::{LoadedFile, find_in_loaded_files};
pub use random::random;
pub use signals::with_signals_blocked;
pub use spare_stack::on_spare_stack;
pub use streams::ClosedStreams;
pub use threads::{ask_for_prompt_wakeups, naming_threads, spawn_thread, waking_politely};
