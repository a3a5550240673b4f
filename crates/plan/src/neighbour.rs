//! Neighbourhood collectives.

use crate::builder::Builder;
use crate::call::{Call, Kind};
use crate::select::Tuning;
use crate::step::{Plan, Rank};

/// Whom a rank hears from and speaks to, in the order of its blocks. `None` is `MPI_PROC_NULL`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbours {
    pub sources: Vec<Option<Rank>>,
    pub destinations: Vec<Option<Rank>>,
    /// Whether they come in pairs, below and above in each dimension of a grid.
    pub cartesian: bool,
}

/// This rank's part in a neighbourhood collective. Empty blocks travel too, so that a rank always
/// waits for its sources, as on other MPIs.
pub fn neighbour_plan(call: &Call, neighbours: &Neighbours) -> Plan {
    let tuning = Tuning::default();
    let mut b = Builder::new(call, &tuning);
    for (index, to) in (0..).zip(&neighbours.destinations) {
        let block = if call.kind == Kind::NeighborAllgather { 0 } else { index };
        to.iter().for_each(|&to| b.send_even_if_empty(to, call.send_block(block)));
    }
    for index in 0..neighbours.sources.len() as u32 {
        // What is sent downwards arrives from above. In a periodic dimension of one or two ranks
        // both neighbours are the same rank, and only this order tells its messages apart.
        let block = index ^ u32::from(neighbours.cartesian);
        if let Some(from) = neighbours.sources[block as usize] {
            b.recv_even_if_empty(from, call.recv_block(block));
        }
    }
    b.finish()
}
