//! Runs plans without an engine: on real bytes for their results, and on a clock for their cost.

mod cost;
mod executor;
mod results;
