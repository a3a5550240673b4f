//! Partitioned communication.

use ferry_engine::Buffer;

use crate::prelude::*;

pub(crate) fn psend_init(
    call: &mut Call,
    address: Address,
    partitions: usize,
    count: usize,
    datatype: TypeId,
    dest: i32,
    tag: i32,
    comm: CommId,
    _hints: Info,
    new: Out<RequestId>,
) -> Result<()> {
    let buffer = whole_buffer(call, address, partitions, count, datatype)?;
    new.set(call.psend_init(buffer, partitions, dest, tag, comm)?);
    Ok(())
}

pub(crate) fn precv_init(
    call: &mut Call,
    address: Address,
    partitions: usize,
    count: usize,
    datatype: TypeId,
    source: i32,
    tag: i32,
    comm: CommId,
    _hints: Info,
    new: Out<RequestId>,
) -> Result<()> {
    let buffer = whole_buffer(call, address, partitions, count, datatype)?;
    new.set(call.precv_init(buffer, partitions, source, tag, comm)?);
    Ok(())
}

fn whole_buffer(
    call: &Call,
    address: Address,
    partitions: usize,
    count: usize,
    datatype: TypeId,
) -> Result<Buffer> {
    call.buffer_of(address, count.saturating_mul(partitions), datatype)
}

pub(crate) fn pready(call: &mut Call, partition: usize, request: RequestId) -> Result<()> {
    mark_ready(call, [partition], request)
}

pub(crate) fn pready_range(
    call: &mut Call,
    low: usize,
    high: usize,
    request: RequestId,
) -> Result<()> {
    mark_ready(call, low..=high, request)
}

pub(crate) fn pready_list(
    call: &mut Call,
    _length: usize,
    partitions: Vec<usize>,
    request: RequestId,
) -> Result<()> {
    mark_ready(call, partitions, request)
}

fn mark_ready(
    call: &mut Call,
    partitions: impl IntoIterator<Item = usize>,
    request: RequestId,
) -> Result<()> {
    call.blame_request(request)?;
    partitions.into_iter().try_for_each(|partition| call.pready(request, partition))
}

pub(crate) fn parrived(
    call: &mut Call,
    request: Option<RequestId>,
    partition: usize,
    flag: Out<bool>,
) -> Result<()> {
    flag.set(match request {
        Some(request) => {
            call.blame_request(request)?;
            call.parrived(request, partition)?
        }
        None => true,
    });
    Ok(())
}
