//! What MPI builds on messages. Each service owns its state, and is lent the endpoint and the objects.
//!
//! None waits or calls the program. Where a call must wait, its service says for what, and the
//! engine does the waiting.

pub mod collective;
pub mod memory;
pub mod outsiders;
pub mod partitioned;
pub mod survival;
pub mod window;
