//! The collectives that follow a topology.

use ferry_engine::Collective;

use super::{Blocks, Spread, Types, repeated};
use crate::prelude::*;

pub(crate) fn neighbor_allgather(
    call: &mut Call,
    send: Data,
    recv: Data,
    on: Launch,
) -> Result<()> {
    let (sources, destinations) = call.comm(on.comm)?.degrees()?;
    let (send, recv) = (repeated(call, send, destinations.min(1))?, repeated(call, recv, sources)?);
    on.run(call, Collective::neighbor_allgather(&send, &recv))
}

pub(crate) fn neighbor_allgatherv(
    call: &mut Call,
    send: Data,
    recv: Address,
    counts: Array<usize>,
    places: Array<isize>,
    datatype: In<TypeId>,
    on: Launch,
) -> Result<()> {
    let (sources, destinations) = call.comm(on.comm)?.degrees()?;
    let send = repeated(call, send, destinations.min(1))?;
    let room = &mut Blocks::new();
    let recv = Spread(recv, counts, places, Types::One(datatype)).blocks(call, sources, room)?;
    on.run(call, Collective::neighbor_allgatherv(&send, recv))
}

pub(crate) fn neighbor_alltoall(call: &mut Call, send: Data, recv: Data, on: Launch) -> Result<()> {
    let (sources, destinations) = call.comm(on.comm)?.degrees()?;
    let (send, recv) = (repeated(call, send, destinations)?, repeated(call, recv, sources)?);
    on.run(call, Collective::neighbor_alltoall(&send, &recv))
}

pub(crate) fn neighbor_alltoallv(
    call: &mut Call,
    send: Address,
    send_counts: Array<usize>,
    send_places: Array<isize>,
    send_type: In<TypeId>,
    recv: Address,
    recv_counts: Array<usize>,
    recv_places: Array<isize>,
    recv_type: In<TypeId>,
    on: Launch,
) -> Result<()> {
    let send = Spread(send, send_counts, send_places, Types::One(send_type));
    exchange(call, send, Spread(recv, recv_counts, recv_places, Types::One(recv_type)), on)
}

pub(crate) fn neighbor_alltoallw(
    call: &mut Call,
    send: Address,
    send_counts: Array<usize>,
    send_places: Array<isize>,
    send_types: Array<TypeId>,
    recv: Address,
    recv_counts: Array<usize>,
    recv_places: Array<isize>,
    recv_types: Array<TypeId>,
    on: Launch,
) -> Result<()> {
    let send = Spread(send, send_counts, send_places, Types::Each(send_types));
    exchange(call, send, Spread(recv, recv_counts, recv_places, Types::Each(recv_types)), on)
}

fn exchange(call: &mut Call, send: Spread, recv: Spread, on: Launch) -> Result<()> {
    let (sources, destinations) = call.comm(on.comm)?.degrees()?;
    let (send_room, recv_room) = (&mut Blocks::new(), &mut Blocks::new());
    let send = send.blocks(call, destinations, send_room)?;
    let recv = recv.blocks(call, sources, recv_room)?;
    on.run(call, Collective::neighbor_alltoallv(send, recv))
}
