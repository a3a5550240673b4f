//! Sessions, and which groups and communicators derive from which.

use std::collections::BTreeMap;

use ferry_engine::{Table, key};
use parking_lot::Mutex;

use crate::prelude::*;

key!(pub(crate) SessionId);

/// All sessions share the one engine, so a session is little more than its hints.
pub(crate) struct Session {
    pub info: Info,
}

pub(crate) static SESSIONS: Mutex<Table<SessionId, Session>> = Mutex::new(Table::new());

/// The session of each group and communicator that has one, by [`Object::slot`].
static ORIGINS: Mutex<BTreeMap<(HandleKind, usize), SessionId>> = Mutex::new(BTreeMap::new());

/// The hints of a session that is open.
pub(crate) fn info(id: SessionId) -> Result<Info> {
    let info = SESSIONS.lock().get(id).map(|session| session.info.clone());
    info.ok_or_else(|| Error::new(ErrorClass::Session, "the session was finalized"))
}

/// Notes that `new`, which a call has just made, derives from the same session as the call's arguments.
pub(crate) fn inherit(args: Args, new: Object) {
    if !matches!(new.kind, HandleKind::Group | HandleKind::Comm) {
        return;
    }
    let mut origins = ORIGINS.lock();
    let origin = args
        .given_handles()
        .find_map(|given| given.id().or_else(|| origins.get(&given.slot()).copied()));
    let Some(session) = origin.filter(|_| new.name().is_none()) else {
        origins.remove(&new.slot());
        return;
    };
    origins.insert(new.slot(), session);
    drop(origins);
    if let Some(id) = new.id()
        && let Ok(mut call) = Call::enter(args.face)
        && let Ok(comm) = call.comm_mut(id)
    {
        comm.session = Some(session.bits());
    }
}
