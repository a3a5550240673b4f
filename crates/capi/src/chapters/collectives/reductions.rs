//! The collectives that reduce.

use ferry_engine::{Buffer, Collective, Reduction};
use smallvec::SmallVec;

use super::{Role, unless_in_place};
use crate::prelude::*;

pub(crate) fn reduce(
    call: &mut Call,
    send: Address,
    recv: Data,
    op: In<OpId>,
    root: i32,
    on: Launch,
) -> Result<()> {
    let role = Role::new(call, on, root)?;
    let with = if root == MPI_PROC_NULL { None } else { Some((op.get()?, recv.datatype.get()?)) };
    let (send, recv) = (role.own(call, recv.at(send))?, Role { peers: 1, ..role }.all(call, recv)?);
    on.run(call, Collective::reduce(send.as_ref(), &recv, with, root))
}

#[inline(always)]
pub(crate) fn allreduce(
    call: &mut Call,
    send: Address,
    recv: Data,
    op: OpId,
    on: Launch,
) -> Result<()> {
    let (send, recv, with) = vectors(call, send, recv, op)?;
    on.run(call, Collective::allreduce(send.as_ref(), &recv, with))
}

pub(crate) fn scan(call: &mut Call, send: Address, recv: Data, op: OpId, on: Launch) -> Result<()> {
    let (send, recv, with) = vectors(call, send, recv, op)?;
    on.run(call, Collective::scan(send.as_ref(), &recv, with))
}

pub(crate) fn exscan(
    call: &mut Call,
    send: Address,
    recv: Data,
    op: OpId,
    on: Launch,
) -> Result<()> {
    let is_apart = !send.is(MPI_IN_PLACE) && send.pointer() != recv.address.pointer();
    let (send, with) = (unless_in_place(call, recv.at(send))?, (op, recv.datatype.get()?));
    let is_unused = call.comm(on.comm)?.rank == 0 && is_apart;
    let recv = if is_unused { Buffer::empty() } else { call.buffer(recv)? };
    on.run(call, Collective::exscan(send.as_ref(), &recv, with))
}

pub(crate) fn reduce_scatter_block(
    call: &mut Call,
    send: Address,
    recv: Data,
    op: OpId,
    on: Launch,
) -> Result<()> {
    let (count, datatype) = (recv.count.get()?, recv.datatype.get()?);
    let total = count.saturating_mul(call.comm(on.comm)?.local.len());
    let (send, recv) = scattered(call, (send, total), (recv.address, count), datatype)?;
    on.run(call, Collective::reduce_scatter_block(send.as_ref(), &recv, (op, datatype)))
}

pub(crate) fn reduce_scatter(
    call: &mut Call,
    send: Address,
    recv: Address,
    counts: Array<usize>,
    datatype: TypeId,
    op: OpId,
    on: Launch,
) -> Result<()> {
    let (comm, size) = (call.comm(on.comm)?, call.committed_type(datatype)?.size());
    let counts = (0..comm.local.len()).map(|rank| counts.at(rank)?.get());
    let mut shares = counts.collect::<Result<SmallVec<[usize; 64]>>>()?;
    let total = shares.iter().copied().fold(0, usize::saturating_add);
    let (send, recv) =
        scattered(call, (send, total), (recv, shares[comm.rank as usize]), datatype)?;
    shares.iter_mut().for_each(|count| *count *= size);
    on.run(call, Collective::reduce_scatter(send.as_ref(), &recv, &shares, (op, datatype)))
}

#[inline(always)]
fn vectors(
    call: &Call,
    send: Address,
    recv: Data,
    op: OpId,
) -> Result<(Option<Buffer>, Buffer, Reduction)> {
    let (count, datatype) = (recv.count.get()?, recv.datatype.get()?);
    let send =
        if send.is(MPI_IN_PLACE) { None } else { Some(call.buffer_of(send, count, datatype)?) };
    Ok((send, call.buffer_of(recv.address, count, datatype)?, (op, datatype)))
}

/// The buffers of a reduce-scatter, each given with its count.
fn scattered(
    call: &Call,
    (send, total): (Address, usize),
    (recv, count): (Address, usize),
    datatype: TypeId,
) -> Result<(Option<Buffer>, Buffer)> {
    if send.is(MPI_IN_PLACE) {
        return Ok((None, call.buffer_of(recv, total, datatype)?));
    }
    let count =
        if send.pointer() == recv.pointer() && !send.pointer().is_null() { total } else { count };
    Ok((Some(call.buffer_of(send, total, datatype)?), call.buffer_of(recv, count, datatype)?))
}
