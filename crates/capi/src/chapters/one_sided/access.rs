//! The calls that move data.

use ferry_datatype::Operator;
use ferry_engine::Buffer;
use ferry_engine::window::Remote;

use crate::prelude::*;

const NO_OP: OpId = OpId::predefined(Operator::NoOp);

#[inline(always)]
pub(crate) fn put(
    call: &mut Call,
    origin: Data,
    rank: i32,
    displacement: isize,
    count: usize,
    datatype: TypeId,
    window: WinId,
) -> Result<()> {
    let origin = call.buffer(origin)?;
    call.put(origin, Remote { window, rank, displacement, count, datatype })
}

#[inline(always)]
pub(crate) fn get(
    call: &mut Call,
    origin: Data,
    rank: i32,
    displacement: isize,
    count: usize,
    datatype: TypeId,
    window: WinId,
) -> Result<()> {
    let origin = call.buffer(origin)?;
    call.get(origin, Remote { window, rank, displacement, count, datatype })
}

#[inline(always)]
pub(crate) fn accumulate(
    call: &mut Call,
    origin: Data,
    rank: i32,
    displacement: isize,
    count: usize,
    datatype: TypeId,
    op: OpId,
    window: WinId,
) -> Result<()> {
    let origin = call.buffer(origin)?;
    call.accumulate(origin, None, Remote { window, rank, displacement, count, datatype }, op)
}

#[inline(always)]
pub(crate) fn get_accumulate(
    call: &mut Call,
    origin: Data,
    result: Data,
    rank: i32,
    displacement: isize,
    count: usize,
    datatype: TypeId,
    op: OpId,
    window: WinId,
) -> Result<()> {
    let (origin, result) = (operand(op, || call.buffer(origin))?, call.buffer(result)?);
    call.accumulate(
        origin,
        Some(result),
        Remote { window, rank, displacement, count, datatype },
        op,
    )
}

#[inline(always)]
pub(crate) fn fetch_and_op(
    call: &mut Call,
    origin: Address,
    result: Address,
    datatype: TypeId,
    rank: i32,
    displacement: isize,
    op: OpId,
    window: WinId,
) -> Result<()> {
    if rank == MPI_PROC_NULL {
        return call.windows.get(window).map(drop);
    }
    let origin = if op == NO_OP { Buffer::empty() } else { call.buffer_of(origin, 1, datatype)? };
    let result = call.buffer_of(result, 1, datatype)?;
    call.accumulate(
        origin,
        Some(result),
        Remote { window, rank, displacement, count: 1, datatype },
        op,
    )
}

#[inline(always)]
pub(crate) fn compare_and_swap(
    call: &mut Call,
    value: Address,
    expected: Address,
    result: Address,
    datatype: TypeId,
    rank: i32,
    displacement: isize,
    window: WinId,
) -> Result<()> {
    if rank == MPI_PROC_NULL {
        return call.windows.get(window).map(drop);
    }
    let buffers = [
        call.buffer_of(value, 1, datatype)?,
        call.buffer_of(expected, 1, datatype)?,
        call.buffer_of(result, 1, datatype)?,
    ];
    call.compare_and_swap(buffers, Remote { window, rank, displacement, count: 1, datatype })
}

pub(crate) fn rput(
    call: &mut Call,
    origin: Data,
    rank: i32,
    displacement: isize,
    count: usize,
    datatype: TypeId,
    window: WinId,
    new: Out<RequestId>,
) -> Result<()> {
    let (origin, to) =
        (call.buffer(origin)?, Remote { window, rank, displacement, count, datatype });
    new.set(call.with_request(to, |engine| engine.put(origin, to))?);
    Ok(())
}

pub(crate) fn rget(
    call: &mut Call,
    origin: Data,
    rank: i32,
    displacement: isize,
    count: usize,
    datatype: TypeId,
    window: WinId,
    new: Out<RequestId>,
) -> Result<()> {
    let (origin, from) =
        (call.buffer(origin)?, Remote { window, rank, displacement, count, datatype });
    new.set(call.with_request(from, |engine| engine.get(origin, from))?);
    Ok(())
}

pub(crate) fn raccumulate(
    call: &mut Call,
    origin: Data,
    rank: i32,
    displacement: isize,
    count: usize,
    datatype: TypeId,
    op: OpId,
    window: WinId,
    new: Out<RequestId>,
) -> Result<()> {
    let (origin, at) =
        (call.buffer(origin)?, Remote { window, rank, displacement, count, datatype });
    new.set(call.with_request(at, |engine| engine.accumulate(origin, None, at, op))?);
    Ok(())
}

pub(crate) fn rget_accumulate(
    call: &mut Call,
    origin: Data,
    result: Data,
    rank: i32,
    displacement: isize,
    count: usize,
    datatype: TypeId,
    op: OpId,
    window: WinId,
    new: Out<RequestId>,
) -> Result<()> {
    let (origin, result) = (operand(op, || call.buffer(origin))?, call.buffer(result)?);
    let at = Remote { window, rank, displacement, count, datatype };
    new.set(call.with_request(at, |engine| engine.accumulate(origin, Some(result), at, op))?);
    Ok(())
}

/// With `MPI_NO_OP` the origin's arguments may hold anything.
#[inline(always)]
fn operand(op: OpId, origin: impl FnOnce() -> Result<Buffer>) -> Result<Buffer> {
    if op == NO_OP { Ok(Buffer::empty()) } else { origin() }
}
