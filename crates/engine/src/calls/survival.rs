//! The calls with which a program recovers from deaths. They work on a revoked communicator too.

use crate::awaited::Awaited;
use crate::engine::Engine;
use crate::process::Entered;
use ferry_endpoint::{CommId, Error, Outcome, RequestId, Result, State};
use ferry_objects::Group;
use ferry_services::survival::failed_in;

/// Fails all further operations on `comm`, on all its ranks. It waits for none of them.
pub fn revoke(engine: &mut Entered<'_>, comm: CommId) -> Result<()> {
    engine.on_survival(|survival, setting| survival.revoke(setting, comm))?;
    engine.break_off();
    engine.poll();
    Ok(())
}

/// Whether this rank has heard that `comm` is revoked, after some progress.
pub fn is_revoked(engine: &mut Entered<'_>, comm: CommId) -> Result<bool> {
    let context = engine.comm(comm)?.context;
    Ok(engine.poll_for(|engine| engine.endpoint.closure_of(context).map(drop)).is_some())
}

/// Starts an agreement. The tag of its status is the agreed flag, even if it fails.
pub fn start_agreement(engine: &mut Engine, comm: CommId, flag: i32) -> Result<RequestId> {
    engine.on_survival(|survival, setting| survival.agree(setting, comm, flag))
}

/// Gives the agreed flag, and the error for a death that not all ranks had acknowledged.
pub fn agree(engine: &mut Entered<'_>, comm: CommId, flag: i32) -> Result<(i32, Result<()>)> {
    let request = start_agreement(engine, comm, flag)?;
    let Outcome { status, error } = engine.wait(request);
    Ok((status.tag, error.map_or(Ok(()), Err)))
}

/// Starts to make a communicator of the living, which may be used once the request is complete.
pub fn start_shrinking(engine: &mut Engine, comm: CommId) -> Result<(CommId, RequestId)> {
    engine.on_survival(|survival, setting| survival.shrink(setting, comm))
}

pub fn shrink(engine: &mut Entered<'_>, comm: CommId) -> Result<CommId> {
    let (new, request) = start_shrinking(engine, comm)?;
    engine.wait(request).into_result().map(|_| new)
}

/// The ranks of `comm` that are known to be dead after some progress, in the order of their deaths.
pub fn failed(engine: &mut Entered<'_>, comm: CommId) -> Result<Group> {
    engine.poll_for(|_| None::<()>);
    Ok(failed_in(&engine.endpoint, engine.comm(comm)?).collect())
}

/// The first few of those, whose deaths the program has acknowledged.
pub fn acknowledged(engine: &Engine, comm: CommId) -> Result<Group> {
    let comm = engine.comm(comm)?;
    Ok(failed_in(&engine.endpoint, comm).take(comm.recovery.acknowledged).collect())
}

/// Acknowledges up to `count` deaths, and says how many are acknowledged now.
pub fn acknowledge(engine: &mut Entered<'_>, comm: CommId, count: usize) -> Result<usize> {
    let known = failed(engine, comm)?.len();
    let acknowledged = &mut engine.comms[comm].recovery.acknowledged;
    *acknowledged = count.min(known).max(*acknowledged);
    Ok(*acknowledged)
}

/// Tests requests, or waits for them if `may_block`, until all or any are done. True if that is cut short:
/// a death has interrupted a wildcard receive or, while others are open, failed a request.
pub fn is_cut_short(
    engine: &mut Entered<'_>,
    ids: &[RequestId],
    needs_all: bool,
    may_block: bool,
) -> bool {
    let is_upset = |engine: &Engine, id| {
        let done = engine.endpoint.requests().get(id).filter(|it| it.state == State::Complete);
        let failure = done.and_then(|request| request.outcome.error.as_ref());
        failure.is_some_and(Error::is_failure) || engine.interruption_of(id).is_some()
    };
    // Receives from the dead fail at the first step after their start.
    if engine.endpoint.is_troubled() {
        engine.poll();
    }
    let mut seen = None;
    for awaited in ids.chunks(if needs_all { 1 } else { ids.len().max(1) }) {
        let look = |engine: &mut Engine| {
            if awaited.iter().any(|&id| engine.endpoint.is_done(id)) {
                return Some(false);
            }
            let now = engine.endpoint.activity();
            let has_news = engine.endpoint.is_troubled() && seen.replace(now) != Some(now);
            (has_news && ids.iter().any(|&id| is_upset(engine, id))).then_some(true)
        };
        let found = match may_block {
            true => Some(engine.wait_until(Awaited::AnyOf(awaited), look)),
            false => engine.poll_for(look),
        };
        if found != Some(false) {
            return found.is_some();
        }
    }
    false
}

/// Blocks until a receive is done, or fails it if it is a wildcard that may wait for the dead.
#[cold]
pub(super) fn await_wildcard(engine: &mut Entered<'_>, id: RequestId) {
    engine.wait_until(Awaited::AnyOf(&[id]), |engine| {
        engine
            .interruption_of(id)
            .into_iter()
            .for_each(|cause| engine.endpoint.fail_if_posted(id, cause));
        engine.endpoint.is_done(id).then_some(())
    });
}
