//! Reading and writing files.

use ferry_io::Direction::{self, Read, Write};
use ferry_io::Position::{self, At, Individual, Shared};
use ferry_io::{Access, Memory};

use crate::chapters::tools::events::Event;
use crate::objects::files;
use crate::prelude::*;

pub(crate) fn file_read(call: &mut Call, file: FileId, data: Data, status: CStatus) -> Result<()> {
    blocking(call, file, alone(Read, Individual), data, status)
}

pub(crate) fn file_iread(
    call: &mut Call,
    file: FileId,
    data: Data,
    request: Out<RequestId>,
) -> Result<()> {
    nonblocking(call, file, alone(Read, Individual), data, request)
}

pub(crate) fn file_read_at(
    call: &mut Call,
    file: FileId,
    offset: i64,
    data: Data,
    status: CStatus,
) -> Result<()> {
    blocking(call, file, alone(Read, At(offset)), data, status)
}

pub(crate) fn file_iread_at(
    call: &mut Call,
    file: FileId,
    offset: i64,
    data: Data,
    request: Out<RequestId>,
) -> Result<()> {
    nonblocking(call, file, alone(Read, At(offset)), data, request)
}

pub(crate) fn file_read_shared(
    call: &mut Call,
    file: FileId,
    data: Data,
    status: CStatus,
) -> Result<()> {
    blocking(call, file, alone(Read, Shared), data, status)
}

pub(crate) fn file_iread_shared(
    call: &mut Call,
    file: FileId,
    data: Data,
    request: Out<RequestId>,
) -> Result<()> {
    nonblocking(call, file, alone(Read, Shared), data, request)
}

pub(crate) fn file_read_all(
    call: &mut Call,
    file: FileId,
    data: Data,
    status: CStatus,
) -> Result<()> {
    blocking(call, file, together(Read, Individual), data, status)
}

pub(crate) fn file_read_all_begin(call: &mut Call, file: FileId, data: Data) -> Result<()> {
    begin(call, file, together(Read, Individual), data)
}

pub(crate) fn file_read_at_all(
    call: &mut Call,
    file: FileId,
    offset: i64,
    data: Data,
    status: CStatus,
) -> Result<()> {
    blocking(call, file, together(Read, At(offset)), data, status)
}

pub(crate) fn file_read_at_all_begin(
    call: &mut Call,
    file: FileId,
    offset: i64,
    data: Data,
) -> Result<()> {
    begin(call, file, together(Read, At(offset)), data)
}

pub(crate) fn file_read_ordered(
    call: &mut Call,
    file: FileId,
    data: Data,
    status: CStatus,
) -> Result<()> {
    blocking(call, file, together(Read, Shared), data, status)
}

pub(crate) fn file_read_ordered_begin(call: &mut Call, file: FileId, data: Data) -> Result<()> {
    begin(call, file, together(Read, Shared), data)
}

pub(crate) fn file_read_all_end(
    _: &mut Call,
    file: FileId,
    _: Address,
    status: CStatus,
) -> Result<()> {
    status.set_moved(files::get(file)?.end(Read)?);
    Ok(())
}

pub(crate) fn file_write(call: &mut Call, file: FileId, data: Data, status: CStatus) -> Result<()> {
    blocking(call, file, alone(Write, Individual), data, status)
}

pub(crate) fn file_iwrite(
    call: &mut Call,
    file: FileId,
    data: Data,
    request: Out<RequestId>,
) -> Result<()> {
    nonblocking(call, file, alone(Write, Individual), data, request)
}

pub(crate) fn file_write_at(
    call: &mut Call,
    file: FileId,
    offset: i64,
    data: Data,
    status: CStatus,
) -> Result<()> {
    blocking(call, file, alone(Write, At(offset)), data, status)
}

pub(crate) fn file_iwrite_at(
    call: &mut Call,
    file: FileId,
    offset: i64,
    data: Data,
    request: Out<RequestId>,
) -> Result<()> {
    nonblocking(call, file, alone(Write, At(offset)), data, request)
}

pub(crate) fn file_write_shared(
    call: &mut Call,
    file: FileId,
    data: Data,
    status: CStatus,
) -> Result<()> {
    blocking(call, file, alone(Write, Shared), data, status)
}

pub(crate) fn file_iwrite_shared(
    call: &mut Call,
    file: FileId,
    data: Data,
    request: Out<RequestId>,
) -> Result<()> {
    nonblocking(call, file, alone(Write, Shared), data, request)
}

pub(crate) fn file_write_all(
    call: &mut Call,
    file: FileId,
    data: Data,
    status: CStatus,
) -> Result<()> {
    blocking(call, file, together(Write, Individual), data, status)
}

pub(crate) fn file_write_all_begin(call: &mut Call, file: FileId, data: Data) -> Result<()> {
    begin(call, file, together(Write, Individual), data)
}

pub(crate) fn file_write_at_all(
    call: &mut Call,
    file: FileId,
    offset: i64,
    data: Data,
    status: CStatus,
) -> Result<()> {
    blocking(call, file, together(Write, At(offset)), data, status)
}

pub(crate) fn file_write_at_all_begin(
    call: &mut Call,
    file: FileId,
    offset: i64,
    data: Data,
) -> Result<()> {
    begin(call, file, together(Write, At(offset)), data)
}

pub(crate) fn file_write_ordered(
    call: &mut Call,
    file: FileId,
    data: Data,
    status: CStatus,
) -> Result<()> {
    blocking(call, file, together(Write, Shared), data, status)
}

pub(crate) fn file_write_ordered_begin(call: &mut Call, file: FileId, data: Data) -> Result<()> {
    begin(call, file, together(Write, Shared), data)
}

pub(crate) fn file_write_all_end(
    _: &mut Call,
    file: FileId,
    _: Address,
    status: CStatus,
) -> Result<()> {
    status.set_moved(files::get(file)?.end(Write)?);
    Ok(())
}

fn blocking(
    call: &mut Call,
    file: FileId,
    access: Access,
    data: Data,
    status: CStatus,
) -> Result<()> {
    status.set_moved(transfer(call, file, access, data)?);
    Ok(())
}

/// The work never waits for another rank, which is why the table sends the nonblocking collectives here too.
fn nonblocking(
    call: &mut Call,
    file: FileId,
    access: Access,
    data: Data,
    request: Out<RequestId>,
) -> Result<()> {
    request.set_null();
    let (file, memory) = (files::get(file)?, memory(call, data)?);
    // SAFETY: the C caller lends this memory until the request is complete.
    let id = unsafe { file.start(call, access, &memory) }?;
    request.set(id);
    let moved = call.endpoint.is_done(id).then(|| call.peek_outcome(id).status.bytes);
    announce(call, access, moved.unwrap_or(memory.buffer().len()));
    Ok(())
}

fn begin(call: &mut Call, file: FileId, access: Access, data: Data) -> Result<()> {
    let (file, memory) = (files::get(file)?, memory(call, data)?);
    file.begin(call, access, &memory).map(|bytes| announce(call, access, bytes))
}

fn transfer(call: &mut Call, file: FileId, access: Access, data: Data) -> Result<usize> {
    let (file, memory) = (files::get(file)?, memory(call, data)?);
    let bytes = file.transfer(call, access, &memory)?;
    announce(call, access, bytes);
    Ok(bytes)
}

fn announce(call: &mut Call, access: Access, bytes: usize) {
    match access.direction {
        Read => Event::FileRead(bytes).announce_in(call),
        Write => Event::FileWritten(bytes).announce_in(call),
    }
}

fn memory(call: &Call, data: Data) -> Result<Memory> {
    call.buffer(data)?;
    // SAFETY: the C caller lends this memory for the call.
    unsafe { Memory::new(call, data.address.pointer(), data.count.get()?, data.datatype.get()?) }
}

fn alone(direction: Direction, position: Position) -> Access {
    Access { direction, position, is_collective: false }
}

fn together(direction: Direction, position: Position) -> Access {
    Access { direction, position, is_collective: true }
}
