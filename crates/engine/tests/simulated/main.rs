//! The engine's protocols in the simulator. A failure names its seed, which replays it.

mod blocking;
mod collectives;
mod deadlock_model;
mod deadlocks;
mod messages;
mod reaper;
mod simulation;
mod survival;
