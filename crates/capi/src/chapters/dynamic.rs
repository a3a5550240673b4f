//! Dynamic processes. Most arguments count only at the root, so they are read only there.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;

use ferry_engine::BufferScope;
use ferry_engine::Command;

use crate::chapters::tools::events::Event;
use crate::prelude::*;

pub(crate) fn comm_spawn(
    call: &mut Call,
    command: In<&CStr>,
    argv: In<Vec<&CStr>>,
    maxprocs: In<usize>,
    info: In<InfoId>,
    root: i32,
    comm: CommId,
    new: Out<CommId>,
    codes: Array<i32>,
) -> Result<()> {
    spawn(call, root, comm, new, codes, || {
        Ok(vec![to_command(command.get()?, argv.get()?, maxprocs.get()?, info.contents()?)])
    })
}

pub(crate) fn comm_spawn_multiple(
    call: &mut Call,
    count: In<usize>,
    commands: Array<&CStr>,
    argvs: Array<Vec<&CStr>>,
    maxprocs: Array<usize>,
    infos: Array<InfoId>,
    root: i32,
    comm: CommId,
    new: Out<CommId>,
    codes: Array<i32>,
) -> Result<()> {
    let command = |index| {
        let argv = if argvs.is_null() { Vec::new() } else { argvs.element(index)?.get()? };
        Ok(to_command(
            commands.element(index)?.get()?,
            argv,
            maxprocs.element(index)?.get()?,
            infos.element(index)?.contents()?,
        ))
    };
    spawn(call, root, comm, new, codes, || (0..count.get()?).map(command).collect())
}

fn spawn(
    call: &mut Call,
    root: i32,
    comm: CommId,
    new: Out<CommId>,
    codes: Array<i32>,
    commands: impl FnOnce() -> Result<Vec<Command>>,
) -> Result<()> {
    new.set_null();
    let spawned = call.spawn(comm, root, commands);
    if !codes.is_null() {
        let outcomes = spawned.counts.iter().flat_map(|count| {
            let code =
                |rank| if rank < count.started { MPI_SUCCESS } else { ErrorClass::Spawn as i32 };
            (0..count.asked).map(code)
        });
        codes.write(outcomes)?;
    }
    new.set(spawned.children?);
    Event::ProcessesSpawned(spawned.counts.iter().map(|count| count.started as c_int).sum())
        .announce_in(call);
    Ok(())
}

fn to_command(program: &CStr, arguments: Vec<&CStr>, ranks: usize, info: Info) -> Command {
    Command {
        words: [program]
            .into_iter()
            .chain(arguments)
            .map(|word| OsStr::from_bytes(word.to_bytes()).into())
            .collect(),
        ranks: ranks.try_into().unwrap_or(u32::MAX),
        hints: info.iter().map(|(key, value)| (key.into(), value.into())).collect(),
    }
}

pub(crate) fn comm_get_parent(call: &mut Call, parent: Out<CommId>) -> Result<()> {
    parent.set_optional(call.parent());
    Ok(())
}

pub(crate) fn open_port(call: &mut Call, _: Info, port: TextOut) -> Result<()> {
    port.set(call.open_port()?).map(drop)
}

pub(crate) fn close_port(call: &mut Call, port: String) -> Result<()> {
    call.close_port(&port)
}

pub(crate) fn comm_accept(
    call: &mut Call,
    port: In<&CStr>,
    _: In<InfoId>,
    root: i32,
    comm: CommId,
    new: Out<CommId>,
) -> Result<()> {
    new.set_null();
    new.set(call.accept(comm, root, || Ok(port.get()?.to_string_lossy().into()))?);
    Ok(())
}

pub(crate) fn comm_connect(
    call: &mut Call,
    port: In<&CStr>,
    info: In<InfoId>,
    root: i32,
    comm: CommId,
    new: Out<CommId>,
) -> Result<()> {
    new.set_null();
    new.set(
        call.connect(comm, root, || Ok((port.get()?.to_string_lossy().into(), info.contents()?)))?,
    );
    Ok(())
}

pub(crate) fn comm_join(call: &mut Call, socket: i32, new: Out<CommId>) -> Result<()> {
    new.set_null();
    if socket < 0 {
        return fail(ErrorClass::Arg, "fd is negative");
    }
    // SAFETY: the C caller promises a socket that stays open during the call.
    new.set(call.join_by_socket(unsafe { BorrowedFd::borrow_raw(socket) })?);
    Ok(())
}

pub(crate) fn comm_disconnect(call: &mut Call, comm: InOut<CommId>) -> Result<()> {
    let id = comm.get()?;
    call.check_freeable(id)?;
    call.delete_attributes(id)?;
    call.detach_buffer(BufferScope::Comm(id));
    call.disconnect(id)?;
    comm.set_null();
    Ok(())
}

pub(crate) fn publish_name(call: &mut Call, name: String, _: Info, port: String) -> Result<()> {
    call.endpoint
        .job_mut()
        .publish(&name, &port)
        .map_err(|cause| Error::new(ErrorClass::Service, cause))
}

pub(crate) fn unpublish_name(
    call: &mut Call,
    name: String,
    _: Info,
    _port: In<&CStr>,
) -> Result<()> {
    call.endpoint.job_mut().unpublish(&name).map_err(|cause| Error::new(ErrorClass::Service, cause))
}

pub(crate) fn lookup_name(call: &mut Call, name: String, _: Info, port: TextOut) -> Result<()> {
    port.set(
        call.endpoint
            .job_mut()
            .look_up(&name)
            .map_err(|cause| Error::new(ErrorClass::Name, cause))?,
    )
    .map(drop)
}
