//! Receives and probes.

use crate::prelude::*;

#[inline(always)]
pub(crate) fn recv(
    call: &mut Call,
    data: Data,
    source: i32,
    tag: i32,
    comm: CommId,
    status: CStatus,
) -> Result<()> {
    let buffer = call.buffer(data)?;
    let outcome = call.recv(buffer, source, tag, comm);
    status.deliver(call.note_received(comm, outcome))
}

#[inline(always)]
pub(crate) fn irecv(
    call: &mut Call,
    data: Data,
    source: i32,
    tag: i32,
    comm: CommId,
    new: Out<RequestId>,
) -> Result<()> {
    let buffer = call.buffer(data)?;
    new.set(call.irecv(buffer, source, tag, comm)?);
    Ok(())
}

pub(crate) fn recv_init(
    call: &mut Call,
    data: Data,
    source: i32,
    tag: i32,
    comm: CommId,
    new: Out<RequestId>,
) -> Result<()> {
    let buffer = call.buffer(data)?;
    new.set(call.recv_init(buffer, source, tag, comm)?);
    Ok(())
}

#[inline(always)]
pub(crate) fn probe(
    call: &mut Call,
    source: i32,
    tag: i32,
    comm: CommId,
    status: CStatus,
) -> Result<()> {
    status.set(call.probe(source, tag, comm)?);
    Ok(())
}

#[inline(always)]
pub(crate) fn iprobe(
    call: &mut Call,
    source: i32,
    tag: i32,
    comm: CommId,
    flag: Out<bool>,
    status: CStatus,
) -> Result<()> {
    let found = call.iprobe(source, tag, comm)?;
    flag.set(found.is_some());
    if let Some(found) = found {
        status.set(found);
    }
    Ok(())
}

#[inline(always)]
pub(crate) fn mprobe(
    call: &mut Call,
    source: i32,
    tag: i32,
    comm: CommId,
    message: Out<MessageId>,
    status: CStatus,
) -> Result<()> {
    let (id, found) = call.mprobe(source, tag, comm)?;
    message.set(id);
    status.set(found);
    Ok(())
}

#[inline(always)]
pub(crate) fn improbe(
    call: &mut Call,
    source: i32,
    tag: i32,
    comm: CommId,
    flag: Out<bool>,
    message: Out<MessageId>,
    status: CStatus,
) -> Result<()> {
    let found = call.improbe(source, tag, comm)?;
    flag.set(found.is_some());
    message.set_optional(found.map(|(id, _)| id));
    if let Some((_, found)) = found {
        status.set(found);
    }
    Ok(())
}

#[inline(always)]
pub(crate) fn mrecv(
    call: &mut Call,
    data: Data,
    message: InOut<MessageId>,
    status: CStatus,
) -> Result<()> {
    let (comm, request) = receive_message(call, data, message)?;
    let outcome = call.wait(request);
    status.deliver(call.note_received(comm, outcome))
}

pub(crate) fn imrecv(
    call: &mut Call,
    data: Data,
    message: InOut<MessageId>,
    new: Out<RequestId>,
) -> Result<()> {
    new.set(receive_message(call, data, message)?.1);
    Ok(())
}

#[inline(always)]
fn receive_message(
    call: &mut Call,
    data: Data,
    message: InOut<MessageId>,
) -> Result<(CommId, RequestId)> {
    let id = message.get()?;
    let comm = call.endpoint.comm_of_claimed(id)?;
    call.blame(comm);
    let buffer = call.buffer(data)?;
    let request = call.endpoint.receive_claimed(id, buffer)?;
    message.set_null();
    Ok((comm, request))
}
