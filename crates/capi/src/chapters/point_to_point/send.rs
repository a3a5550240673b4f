//! Sends in every mode, and exchanges. A ready send is a standard one.

use ferry_engine::Mode;

use crate::prelude::*;

#[inline(always)]
pub(crate) fn send(call: &mut Call, data: Data, dest: i32, tag: i32, comm: CommId) -> Result<()> {
    let (buffer, manner) = (call.buffer(data)?, call.manner(Mode::Standard));
    call.send(buffer, dest, tag, comm, manner)
}

pub(crate) fn ssend(call: &mut Call, data: Data, dest: i32, tag: i32, comm: CommId) -> Result<()> {
    let (buffer, manner) = (call.buffer(data)?, call.manner(Mode::Synchronous));
    call.send(buffer, dest, tag, comm, manner)
}

pub(crate) fn bsend(call: &mut Call, data: Data, dest: i32, tag: i32, comm: CommId) -> Result<()> {
    let (buffer, manner) = (call.buffer(data)?, call.manner(Mode::Buffered));
    call.send(buffer, dest, tag, comm, manner)
}

#[inline(always)]
pub(crate) fn isend(
    call: &mut Call,
    data: Data,
    dest: i32,
    tag: i32,
    comm: CommId,
    new: Out<RequestId>,
) -> Result<()> {
    let (buffer, manner) = (call.buffer(data)?, call.manner(Mode::Standard));
    new.set(call.isend(buffer, dest, tag, comm, manner)?);
    Ok(())
}

pub(crate) fn issend(
    call: &mut Call,
    data: Data,
    dest: i32,
    tag: i32,
    comm: CommId,
    new: Out<RequestId>,
) -> Result<()> {
    let (buffer, manner) = (call.buffer(data)?, call.manner(Mode::Synchronous));
    new.set(call.isend(buffer, dest, tag, comm, manner)?);
    Ok(())
}

pub(crate) fn ibsend(
    call: &mut Call,
    data: Data,
    dest: i32,
    tag: i32,
    comm: CommId,
    new: Out<RequestId>,
) -> Result<()> {
    let (buffer, manner) = (call.buffer(data)?, call.manner(Mode::Buffered));
    new.set(call.isend(buffer, dest, tag, comm, manner)?);
    Ok(())
}

pub(crate) fn send_init(
    call: &mut Call,
    data: Data,
    dest: i32,
    tag: i32,
    comm: CommId,
    new: Out<RequestId>,
) -> Result<()> {
    let (buffer, manner) = (call.buffer(data)?, call.manner(Mode::Standard));
    new.set(call.send_init(buffer, dest, tag, comm, manner)?);
    Ok(())
}

pub(crate) fn ssend_init(
    call: &mut Call,
    data: Data,
    dest: i32,
    tag: i32,
    comm: CommId,
    new: Out<RequestId>,
) -> Result<()> {
    let (buffer, manner) = (call.buffer(data)?, call.manner(Mode::Synchronous));
    new.set(call.send_init(buffer, dest, tag, comm, manner)?);
    Ok(())
}

pub(crate) fn bsend_init(
    call: &mut Call,
    data: Data,
    dest: i32,
    tag: i32,
    comm: CommId,
    new: Out<RequestId>,
) -> Result<()> {
    let (buffer, manner) = (call.buffer(data)?, call.manner(Mode::Buffered));
    new.set(call.send_init(buffer, dest, tag, comm, manner)?);
    Ok(())
}

#[inline(always)]
pub(crate) fn sendrecv(
    call: &mut Call,
    sent: Data,
    dest: i32,
    sendtag: i32,
    received: Data,
    source: i32,
    recvtag: i32,
    comm: CommId,
    status: CStatus,
) -> Result<()> {
    let (sent, received) = (call.buffer(sent)?, call.buffer(received)?);
    let manner = call.manner(Mode::Standard);
    let outcome =
        call.sendrecv(Some(sent), (dest, sendtag), received, (source, recvtag), comm, manner);
    status.deliver(call.note_received(comm, outcome))
}

pub(crate) fn sendrecv_replace(
    call: &mut Call,
    data: Data,
    dest: i32,
    sendtag: i32,
    source: i32,
    recvtag: i32,
    comm: CommId,
    status: CStatus,
) -> Result<()> {
    let buffer = call.buffer(data)?;
    let manner = call.manner(Mode::Standard);
    let outcome = call.sendrecv(None, (dest, sendtag), buffer, (source, recvtag), comm, manner);
    status.deliver(call.note_received(comm, outcome))
}

pub(crate) fn isendrecv(
    call: &mut Call,
    sent: Data,
    dest: i32,
    sendtag: i32,
    received: Data,
    source: i32,
    recvtag: i32,
    comm: CommId,
    new: Out<RequestId>,
) -> Result<()> {
    let (sent, received) = (call.buffer(sent)?, call.buffer(received)?);
    let manner = call.manner(Mode::Standard);
    new.set(call.isendrecv(
        Some(sent),
        (dest, sendtag),
        received,
        (source, recvtag),
        comm,
        manner,
    )?);
    Ok(())
}

pub(crate) fn isendrecv_replace(
    call: &mut Call,
    data: Data,
    dest: i32,
    sendtag: i32,
    source: i32,
    recvtag: i32,
    comm: CommId,
    new: Out<RequestId>,
) -> Result<()> {
    let buffer = call.buffer(data)?;
    let manner = call.manner(Mode::Standard);
    new.set(call.isendrecv(None, (dest, sendtag), buffer, (source, recvtag), comm, manner)?);
    Ok(())
}
