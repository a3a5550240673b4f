//! Collective algorithms as pure functions.
//!
//! [`plan`] turns one rank's view of a collective [`Call`] into a [`Plan`]: a flat list of
//! [`Step`]s over packed bytes. A plan holds no address, so one can be cached and run again by
//! blocking, nonblocking and persistent calls alike.

#![forbid(unsafe_code)]

mod algorithm;
mod builder;
mod call;
mod inter;
mod intra;
mod layout;
mod neighbour;
mod select;
mod step;
mod team;

pub use call::{Call, Kind, Root, Sizes};
pub use layout::Layout;
pub use neighbour::{Neighbours, neighbour_plan};
pub use select::{Algorithm, Family, RULES, Rule, Scope, Tuning};
pub use step::{Buf, Plan, Rank, Region, Side, Step};

/// This rank's part in `call`, which is any collective but a neighbourhood one.
pub fn plan(call: &Call, layout: &Layout, tuning: &Tuning) -> Plan {
    let mut builder = builder::Builder::new(call, tuning);
    if layout.remote_size() == 0 {
        intra::build(&mut builder, call, layout);
    } else {
        inter::build(&mut builder, call, layout);
    }
    builder.finish()
}
