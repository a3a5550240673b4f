//! The engine's protocols in the simulator. A failure names its seed, which replays it.

mod collectives;
mod messages;
