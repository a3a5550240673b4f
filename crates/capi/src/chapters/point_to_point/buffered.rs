//! The buffers of buffered sends.

use ferry_engine::{AttachedBuffer, BufferScope};

use crate::objects::sessions;
use crate::prelude::*;

pub(crate) fn buffer_attach(call: &mut Call, buffer: Address, size: In<usize>) -> Result<()> {
    attach(call, BufferScope::Process, buffer, size)
}

pub(crate) fn buffer_detach(
    call: &mut Call,
    buffer: Out<*mut c_void>,
    size: Out<usize>,
) -> Result<()> {
    detach(call, BufferScope::Process, buffer, size)
}

pub(crate) fn buffer_flush(call: &mut Call) -> Result<()> {
    flush(call, BufferScope::Process)
}

pub(crate) fn buffer_iflush(call: &mut Call, new: Out<RequestId>) -> Result<()> {
    iflush(call, BufferScope::Process, new)
}

pub(crate) fn comm_attach_buffer(
    call: &mut Call,
    comm: CommId,
    buffer: Address,
    size: In<usize>,
) -> Result<()> {
    attach(call, of_comm(call, comm)?, buffer, size)
}

pub(crate) fn comm_detach_buffer(
    call: &mut Call,
    comm: CommId,
    buffer: Out<*mut c_void>,
    size: Out<usize>,
) -> Result<()> {
    detach(call, of_comm(call, comm)?, buffer, size)
}

pub(crate) fn comm_flush_buffer(call: &mut Call, comm: CommId) -> Result<()> {
    flush(call, of_comm(call, comm)?)
}

pub(crate) fn comm_iflush_buffer(call: &mut Call, comm: CommId, new: Out<RequestId>) -> Result<()> {
    iflush(call, of_comm(call, comm)?, new)
}

pub(crate) fn session_attach_buffer(
    call: &mut Call,
    session: SessionId,
    buffer: Address,
    size: In<usize>,
) -> Result<()> {
    attach(call, of_session(session)?, buffer, size)
}

pub(crate) fn session_detach_buffer(
    call: &mut Call,
    session: SessionId,
    buffer: Out<*mut c_void>,
    size: Out<usize>,
) -> Result<()> {
    detach(call, of_session(session)?, buffer, size)
}

pub(crate) fn session_flush_buffer(call: &mut Call, session: SessionId) -> Result<()> {
    flush(call, of_session(session)?)
}

pub(crate) fn session_iflush_buffer(
    call: &mut Call,
    session: SessionId,
    new: Out<RequestId>,
) -> Result<()> {
    iflush(call, of_session(session)?, new)
}

fn of_session(session: SessionId) -> Result<BufferScope> {
    sessions::info(session).map(|_| BufferScope::Session(session.bits()))
}

fn of_comm(call: &Call, comm: CommId) -> Result<BufferScope> {
    call.comm(comm).map(|_| BufferScope::Comm(comm))
}

fn attach(call: &mut Call, scope: BufferScope, buffer: Address, size: In<usize>) -> Result<()> {
    if buffer.is(MPI_BUFFER_AUTOMATIC) {
        return call.endpoint.attach_buffer(scope, AttachedBuffer::Automatic);
    }
    match (buffer.pointer() as usize, size.get()?) {
        (0, 1..) => fail(ErrorClass::Buffer, "buffer is a null pointer"),
        (address, size) => {
            call.endpoint.attach_buffer(scope, AttachedBuffer::Sized { address, size })
        }
    }
}

fn detach(
    call: &mut Call,
    scope: BufferScope,
    buffer: Out<*mut c_void>,
    size: Out<usize>,
) -> Result<()> {
    let (address, bytes) = match call.detach_buffer(scope) {
        Some(AttachedBuffer::Sized { address, size }) => (address, size),
        Some(AttachedBuffer::Automatic) => (MPI_BUFFER_AUTOMATIC.on(call.face) as usize, 0),
        None => (0, 0),
    };
    buffer.set(address as *mut c_void);
    size.set(bytes);
    Ok(())
}

fn flush(call: &mut Call, scope: BufferScope) -> Result<()> {
    let request = call.endpoint.start_buffer_flush(scope);
    call.wait(request).into_result().map(drop)
}

fn iflush(call: &mut Call, scope: BufferScope, new: Out<RequestId>) -> Result<()> {
    new.set(call.endpoint.start_buffer_flush(scope));
    Ok(())
}
