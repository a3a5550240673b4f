//! The collectives that only move data.

use ferry_engine::{Buffer, Collective};

use super::{Blocks, Role, Spread, Types, repeated, unless_in_place};
use crate::prelude::*;

#[inline(always)]
pub(crate) fn barrier(call: &mut Call, on: Launch) -> Result<()> {
    on.run(call, Collective::barrier())
}

#[inline(always)]
pub(crate) fn bcast(call: &mut Call, data: Data, root: i32, on: Launch) -> Result<()> {
    let buffer = if root == MPI_PROC_NULL { Buffer::empty() } else { call.buffer(data)? };
    on.run(call, Collective::bcast(&buffer, root))
}

pub(crate) fn gather(call: &mut Call, send: Data, recv: Data, root: i32, on: Launch) -> Result<()> {
    let role = Role::new(call, on, root)?;
    let (send, recv) = (role.own(call, send)?, role.all(call, recv)?);
    on.run(call, Collective::gather(send.as_ref(), &recv, root))
}

pub(crate) fn gatherv(
    call: &mut Call,
    send: Data,
    recv: Address,
    counts: Array<usize>,
    places: Array<isize>,
    datatype: In<TypeId>,
    root: i32,
    on: Launch,
) -> Result<()> {
    let (role, room) = (Role::new(call, on, root)?, &mut Blocks::new());
    let (send, recv) = (
        role.own(call, send)?,
        role.each(call, Spread(recv, counts, places, Types::One(datatype)), room)?,
    );
    on.run(call, Collective::gatherv(send.as_ref(), recv, root))
}

pub(crate) fn scatter(
    call: &mut Call,
    send: Data,
    recv: Data,
    root: i32,
    on: Launch,
) -> Result<()> {
    let role = Role::new(call, on, root)?;
    let (send, recv) = (role.all(call, send)?, role.own(call, recv)?);
    on.run(call, Collective::scatter(&send, recv.as_ref(), root))
}

pub(crate) fn scatterv(
    call: &mut Call,
    send: Address,
    counts: Array<usize>,
    places: Array<isize>,
    datatype: In<TypeId>,
    recv: Data,
    root: i32,
    on: Launch,
) -> Result<()> {
    let (role, room) = (Role::new(call, on, root)?, &mut Blocks::new());
    let (send, recv) = (
        role.each(call, Spread(send, counts, places, Types::One(datatype)), room)?,
        role.own(call, recv)?,
    );
    on.run(call, Collective::scatterv(send, recv.as_ref(), root))
}

pub(crate) fn allgather(call: &mut Call, send: Data, recv: Data, on: Launch) -> Result<()> {
    let (send, recv) = (unless_in_place(call, send)?, repeated(call, recv, peers(call, on)?)?);
    on.run(call, Collective::allgather(send.as_ref(), &recv))
}

pub(crate) fn allgatherv(
    call: &mut Call,
    send: Data,
    recv: Address,
    counts: Array<usize>,
    places: Array<isize>,
    datatype: In<TypeId>,
    on: Launch,
) -> Result<()> {
    let (peers, room) = (peers(call, on)?, &mut Blocks::new());
    let recv = Spread(recv, counts, places, Types::One(datatype)).blocks(call, peers, room)?;
    let send = unless_in_place(call, send)?;
    on.run(call, Collective::allgatherv(send.as_ref(), recv))
}

#[inline(always)]
pub(crate) fn alltoall(call: &mut Call, send: Data, recv: Data, on: Launch) -> Result<()> {
    let peers = peers(call, on)?;
    let send = (!send.is_in_place()).then(|| repeated(call, send, peers)).transpose()?;
    let recv = repeated(call, recv, peers)?;
    on.run(call, Collective::alltoall(send.as_ref(), &recv))
}

pub(crate) fn alltoallv(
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

pub(crate) fn alltoallw(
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
    let peers = peers(call, on)?;
    let (send_room, recv_room) = (&mut Blocks::new(), &mut Blocks::new());
    let send =
        (!send.0.is(MPI_IN_PLACE)).then(|| send.blocks(call, peers, send_room)).transpose()?;
    let recv = recv.blocks(call, peers, recv_room)?;
    on.run(call, Collective::alltoallv(send, recv))
}

#[inline(always)]
fn peers(call: &Call, on: Launch) -> Result<usize> {
    Ok(call.comm(on.comm)?.remote.len())
}
