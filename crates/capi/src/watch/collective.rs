//! Which collective a call is, whatever its form.

use crate::prelude::*;

/// How the data flows, with the v and w forms counted in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    Barrier,
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    /// Every rank gives a vector and gets one.
    Allreduce,
    Exscan,
    ReduceScatter,
    NeighborAllgather,
    NeighborAlltoall,
}

const NAMES: [(&str, Flow); 14] = [
    ("barrier", Flow::Barrier),
    ("bcast", Flow::Bcast),
    ("gather", Flow::Gather),
    ("scatter", Flow::Scatter),
    ("allgather", Flow::Allgather),
    ("alltoall", Flow::Alltoall),
    ("reduce", Flow::Reduce),
    ("allreduce", Flow::Allreduce),
    ("scan", Flow::Allreduce),
    ("exscan", Flow::Exscan),
    ("reduce_scatter", Flow::ReduceScatter),
    ("reduce_scatter_block", Flow::ReduceScatter),
    ("neighbor_allgather", Flow::NeighborAllgather),
    ("neighbor_alltoall", Flow::NeighborAlltoall),
];

pub(super) fn flow_of(args: Args) -> Option<Flow> {
    args.position("comm")?;
    let name = args.function.name.split_once('_')?.1.trim_end_matches("_init");
    let name = name.strip_prefix('I').unwrap_or(name).trim_end_matches(['v', 'w']);
    NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, flow)| *flow)
}
