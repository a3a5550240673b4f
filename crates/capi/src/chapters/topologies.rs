//! Process topologies.

use ferry_engine::{Communicator, Edges, Graph, Grid, Topology, balance_dims};

use super::communicators::deliver;
use crate::prelude::*;

#[inline(always)]
pub(crate) fn topo_test(call: &mut Call, comm: CommId, status: Out<i32>) -> Result<()> {
    status.set(match call.comm(comm)?.topology.as_deref() {
        Some(Topology::Grid(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::Distributed(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    });
    Ok(())
}

pub(crate) fn dims_create(
    _: &mut Call,
    nodes: usize,
    count: In<usize>,
    dims: Array<i32>,
) -> Result<()> {
    let mut extents = dims.read(dimensions(count)?)?;
    balance_dims(nodes, &mut extents)?;
    dims.write(extents)
}

pub(crate) fn cart_create(
    call: &mut Call,
    comm: CommId,
    count: In<usize>,
    dims: Vec<i32>,
    periods: Vec<bool>,
    _reorder: bool,
    new: Out<CommId>,
) -> Result<()> {
    new.set_optional(None);
    let grid =
        dimensions(count).and_then(|_| Grid::new(&dims, &periods, call.comm(comm)?.local.len()))?;
    new.set_optional(call.topology_comm(comm, Topology::Grid(grid))?);
    Ok(())
}

pub(crate) fn cart_map(
    call: &mut Call,
    comm: CommId,
    count: In<usize>,
    dims: Vec<i32>,
    periods: Vec<bool>,
    rank: Out<i32>,
) -> Result<()> {
    let comm = call.comm(comm)?;
    dimensions(count)?;
    rank.set(rank_within(comm, Grid::new(&dims, &periods, comm.local.len())?.size()));
    Ok(())
}

pub(crate) fn cart_sub(
    call: &mut Call,
    comm: CommId,
    keep: Array<bool>,
    new: Out<CommId>,
) -> Result<()> {
    let keep = keep.read(call.comm(comm)?.grid()?.dims().len())?;
    let mut slice = call.slice_grid(comm, &keep)?;
    // MPICH gives a grid of no dimensions to rank 0 alone, and its programs test for that.
    if call.face.flavor == Flavor::Mpich && !keep.contains(&true) && call.comm(comm)?.rank != 0 {
        slice.take().map(|unwanted| call.free_comm(unwanted)).transpose()?;
    }
    new.set_optional(slice);
    Ok(())
}

pub(crate) fn cartdim_get(call: &mut Call, comm: CommId, count: Out<usize>) -> Result<()> {
    count.set(call.comm(comm)?.grid()?.dims().len());
    Ok(())
}

pub(crate) fn cart_get(
    call: &mut Call,
    id: CommId,
    room: usize,
    dims: Array<i32>,
    periods: Array<bool>,
    coords: Array<i32>,
) -> Result<()> {
    let comm = call.comm(id)?;
    dims.write(comm.grid()?.dims().iter().map(|&extent| extent as i32))?;
    periods.write(comm.grid()?.periods().iter().copied())?;
    let rank = comm.rank;
    cart_coords(call, id, rank, room, coords)
}

#[inline(always)]
pub(crate) fn cart_coords(
    call: &mut Call,
    comm: CommId,
    rank: i32,
    _: usize,
    coords: Array<i32>,
) -> Result<()> {
    let comm = call.comm(comm)?;
    coords.write(comm.grid()?.coords(checked_rank(comm, rank)?).map(|coord| coord as i32))
}

#[inline(always)]
pub(crate) fn cart_rank(
    call: &mut Call,
    comm: CommId,
    coords: Array<i32>,
    rank: Out<i32>,
) -> Result<()> {
    let grid = call.comm(comm)?.grid()?;
    rank.set(grid.rank(
        #[inline(always)]
        |axis| coords.at(axis)?.get(),
    )? as i32);
    Ok(())
}

#[inline(always)]
pub(crate) fn cart_shift(
    call: &mut Call,
    comm: CommId,
    axis: i32,
    distance: i32,
    source: Out<i32>,
    destination: Out<i32>,
) -> Result<()> {
    let comm = call.comm(comm)?;
    let (grid, distance) = (comm.grid()?, i64::from(distance));
    if axis as usize >= grid.dims().len() {
        return fail(
            ErrorClass::Arg,
            format!("a grid of {} dimensions has no direction {axis}", grid.dims().len()),
        );
    }
    for (end, distance) in [(source, -distance), (destination, distance)] {
        end.set(
            grid.shifted(comm.rank as usize, axis as usize, distance)
                .map_or(MPI_PROC_NULL, |rank| rank as i32),
        );
    }
    Ok(())
}

pub(crate) fn graph_create(
    call: &mut Call,
    comm: CommId,
    _: usize,
    index: Vec<i32>,
    edges: Array<i32>,
    _reorder: bool,
    new: Out<CommId>,
) -> Result<()> {
    let graph = read_graph(call.comm(comm)?, index, edges)?;
    new.set_optional(call.topology_comm(comm, Topology::Graph(graph))?);
    Ok(())
}

pub(crate) fn graph_map(
    call: &mut Call,
    comm: CommId,
    _: usize,
    index: Vec<i32>,
    edges: Array<i32>,
    rank: Out<i32>,
) -> Result<()> {
    let comm = call.comm(comm)?;
    rank.set(rank_within(comm, read_graph(comm, index, edges)?.index.len()));
    Ok(())
}

pub(crate) fn graphdims_get(
    call: &mut Call,
    comm: CommId,
    nodes: Out<usize>,
    edges: Out<usize>,
) -> Result<()> {
    let graph = call.comm(comm)?.graph()?;
    nodes.set(graph.index.len());
    edges.set(graph.edges.len());
    Ok(())
}

pub(crate) fn graph_get(
    call: &mut Call,
    comm: CommId,
    _: usize,
    _: usize,
    index: Array<i32>,
    edges: Array<i32>,
) -> Result<()> {
    let graph = call.comm(comm)?.graph()?;
    index.write(graph.index.iter().copied())?;
    edges.write(graph.edges.iter().copied())
}

pub(crate) fn graph_neighbors_count(
    call: &mut Call,
    comm: CommId,
    rank: i32,
    count: Out<usize>,
) -> Result<()> {
    let comm = call.comm(comm)?;
    count.set(comm.graph()?.neighbours(checked_rank(comm, rank)?).len());
    Ok(())
}

pub(crate) fn graph_neighbors(
    call: &mut Call,
    comm: CommId,
    rank: i32,
    _: usize,
    neighbours: Array<i32>,
) -> Result<()> {
    let comm = call.comm(comm)?;
    neighbours.write(comm.graph()?.neighbours(checked_rank(comm, rank)?).iter().copied())
}

pub(crate) fn dist_graph_create_adjacent(
    call: &mut Call,
    comm: CommId,
    _: usize,
    sources: Vec<i32>,
    source_weights: Array<i32>,
    _: usize,
    destinations: Vec<i32>,
    destination_weights: Array<i32>,
    info: Info,
    _reorder: bool,
    new: Out<CommId>,
) -> Result<()> {
    let is_weighted = !source_weights.is(MPI_UNWEIGHTED) && !destination_weights.is(MPI_UNWEIGHTED);
    let (incoming, outgoing) =
        (weighed(sources, source_weights)?, weighed(destinations, destination_weights)?);
    let made =
        call.topology_comm(comm, Topology::Distributed(Edges { incoming, outgoing, is_weighted }))?;
    deliver(call, made, &info, new)
}

pub(crate) fn dist_graph_create(
    call: &mut Call,
    comm: CommId,
    _: usize,
    sources: Vec<i32>,
    degrees: Vec<usize>,
    destinations: Array<i32>,
    weights: Array<i32>,
    info: Info,
    _reorder: bool,
    new: Out<CommId>,
) -> Result<()> {
    let ends = weighed(destinations.read(degrees.iter().sum())?, weights)?;
    let starts = sources
        .into_iter()
        .zip(degrees)
        .flat_map(|(source, degree)| std::iter::repeat_n(source, degree));
    let known: Vec<_> = starts
        .zip(ends)
        .map(|(source, [destination, weight])| [source, destination, weight])
        .collect();
    let edges = call.distribute_edges(comm, &known, !weights.is(MPI_UNWEIGHTED))?;
    let made = call.topology_comm(comm, Topology::Distributed(edges))?;
    deliver(call, made, &info, new)
}

pub(crate) fn dist_graph_neighbors_count(
    call: &mut Call,
    comm: CommId,
    incoming: Out<usize>,
    outgoing: Out<usize>,
    is_weighted: Out<bool>,
) -> Result<()> {
    let edges = call.comm(comm)?.edges()?;
    incoming.set(edges.incoming.len());
    outgoing.set(edges.outgoing.len());
    is_weighted.set(edges.is_weighted);
    Ok(())
}

pub(crate) fn dist_graph_neighbors(
    call: &mut Call,
    comm: CommId,
    source_room: usize,
    sources: Array<i32>,
    source_weights: Array<i32>,
    destination_room: usize,
    destinations: Array<i32>,
    destination_weights: Array<i32>,
) -> Result<()> {
    let edges = call.comm(comm)?.edges()?;
    let write = |side: &[[i32; 2]], room, ranks: Array<i32>, weights: Array<i32>| {
        ranks.write(side.iter().map(|&[rank, _]| rank))?;
        let is_wanted =
            edges.is_weighted && !weights.is(MPI_UNWEIGHTED) && !weights.is(MPI_WEIGHTS_EMPTY);
        weights.write(side.iter().take(if is_wanted { room } else { 0 }).map(|&[_, weight]| weight))
    };
    write(&edges.incoming, source_room, sources, source_weights)?;
    write(&edges.outgoing, destination_room, destinations, destination_weights)
}

fn dimensions(count: In<usize>) -> Result<usize> {
    count.get().or_else(|error| fail(ErrorClass::Dims, error.to_string()))
}

fn rank_within(comm: &Communicator, places: usize) -> i32 {
    if (comm.rank as usize) < places { comm.rank } else { MPI_UNDEFINED }
}

#[inline(always)]
fn checked_rank(comm: &Communicator, rank: i32) -> Result<usize> {
    comm.local.member(rank).map(|_| rank as usize)
}

fn read_graph(comm: &Communicator, index: Vec<i32>, edges: Array<i32>) -> Result<Graph> {
    let edges = edges.read(index.last().map_or(0, |&count| count.max(0) as usize))?;
    Graph::new(index, edges, comm.local.len())
}

fn weighed(ranks: Vec<i32>, weights: Array<i32>) -> Result<Vec<[i32; 2]>> {
    if weights.is(MPI_WEIGHTS_EMPTY) && !ranks.is_empty() {
        return fail(ErrorClass::Arg, "MPI_WEIGHTS_EMPTY is given for edges that exist");
    }
    let weights = if weights.is(MPI_UNWEIGHTED) {
        vec![1; ranks.len()]
    } else {
        weights.read(ranks.len())?
    };
    Ok(ranks.into_iter().zip(weights).map(Into::into).collect())
}
