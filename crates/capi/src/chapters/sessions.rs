//! Sessions and their process sets.

use ferry_engine::{BufferScope, Table};

use crate::lifecycle;
use crate::objects::errhandlers;
use crate::objects::sessions::{self, SESSIONS, Session};
use crate::prelude::*;

const PROCESS_SETS: [(&str, CommId); 2] =
    [("mpi://WORLD", CommId::WORLD), ("mpi://SELF", CommId::SELF)];

pub(crate) fn session_init(
    face: &'static Face,
    hints: Info,
    errhandler: Option<ErrhandlerId>,
    new: Out<SessionId>,
) -> Result<()> {
    errhandler.map(errhandlers::get).transpose()?;
    let wanted = hints.get("thread_level").or(hints.get("mpi_thread_support_level"));
    let name = wanted.unwrap_or("MPI_THREAD_MULTIPLE").trim().to_uppercase();
    let Some(level) = family::THREAD_LEVEL.value(&name) else {
        return fail(
            ErrorClass::InfoValue,
            format!("thread_level is {name:?}, which names no MPI_THREAD_ level"),
        );
    };
    SESSIONS.lock().check_room(Table::<SessionId, Session>::CAPACITY)?;
    lifecycle::join(face, level)?;
    let kinds = (lifecycle::MEMORY_KINDS, ferry_engine::device::memory_kinds());
    let info = [("thread_level", &*name), ("mpi_thread_support_level", &name), kinds];
    new.set(SESSIONS.lock().insert(Session { info: info.into_iter().collect() }));
    Ok(())
}

pub(crate) fn session_finalize(face: &'static Face, session: InOut<SessionId>) -> Result<()> {
    let id = session.get()?;
    sessions::info(id)?;
    Call::enter(face)?.detach_buffer(BufferScope::Session(id.bits()));
    SESSIONS.lock().remove(id);
    session.set_null();
    lifecycle::leave()
}

pub(crate) fn session_get_info(_: &mut Call, session: SessionId, info: Out<InfoId>) -> Result<()> {
    info.set_new(sessions::info(session)?)
}

pub(crate) fn session_get_num_psets(
    _: &mut Call,
    session: SessionId,
    _hints: Info,
    count: Out<usize>,
) -> Result<()> {
    sessions::info(session)?;
    count.set(PROCESS_SETS.len());
    Ok(())
}

pub(crate) fn session_get_nth_pset(
    _: &mut Call,
    session: SessionId,
    _hints: Info,
    n: i32,
    room: InOut<usize>,
    name: TextOut,
) -> Result<()> {
    sessions::info(session)?;
    match PROCESS_SETS.get(n as usize) {
        Some((found, _)) => name.set_sized(room, found),
        None => {
            fail(ErrorClass::Arg, format!("there are only {} process sets", PROCESS_SETS.len()))
        }
    }
}

pub(crate) fn session_get_pset_info(
    call: &mut Call,
    session: SessionId,
    name: String,
    info: Out<InfoId>,
) -> Result<()> {
    let size = call.comm(process_set(session, &name)?)?.local.len();
    info.set_new(Info::from_iter([("mpi_size", size.to_string())]))
}

pub(crate) fn group_from_session_pset(
    call: &mut Call,
    session: SessionId,
    name: String,
    new: Out<GroupId>,
) -> Result<()> {
    let group = call.comm(process_set(session, &name)?)?.local.clone();
    new.set(call.groups.try_insert(group)?);
    Ok(())
}

/// The communicator whose processes make up the set.
fn process_set(session: SessionId, name: &str) -> Result<CommId> {
    sessions::info(session)?;
    match PROCESS_SETS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some(&(_, comm)) => Ok(comm),
        None => fail(
            ErrorClass::Arg,
            format!("there is no process set {name:?}, only mpi://WORLD and mpi://SELF"),
        ),
    }
}
