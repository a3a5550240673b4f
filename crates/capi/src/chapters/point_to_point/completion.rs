//! Starting, cancelling and completing requests.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ferry_engine::{Engine, Outcome, State};
use smallvec::SmallVec;

use super::generalized::is_generalized;
use crate::objects::errhandlers::{self, Errhandler};
use crate::objects::{error_codes, files};
use crate::prelude::*;

type Requests = Array<RequestId>;

/// What a call does about requests that are not done, and with those that are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Manner {
    Wait,
    Test,
    /// Tests, but leaves the request as it is.
    Peek,
}

#[inline(always)]
pub(crate) fn start(call: &mut Call, request: InOut<RequestId>) -> Result<()> {
    let id = blamed(call, request)?;
    call.start(id)?;
    call.note_started(id);
    Ok(())
}

#[inline(always)]
pub(crate) fn startall(call: &mut Call, count: usize, requests: Requests) -> Result<()> {
    (0..count).try_for_each(|index| start(call, requests.at(index)?))
}

pub(crate) fn cancel(call: &mut Call, request: InOut<RequestId>) -> Result<()> {
    let id = blamed(call, request)?;
    call.cancel(id)
}

pub(crate) fn request_free(call: &mut Call, request: InOut<RequestId>) -> Result<()> {
    let id = blamed(call, request)?;
    request.set_null();
    call.note_freed(id);
    call.free_request(id)
}

/// The request, whose communicator is to hear of any error from here on.
#[inline(always)]
fn blamed(call: &mut Call, request: InOut<RequestId>) -> Result<RequestId> {
    let id = request.get()?;
    call.blame_request(id).and(Ok(id))
}

#[inline(always)]
pub(crate) fn wait(call: &mut Call, request: InOut<RequestId>, status: CStatus) -> Result<()> {
    match if_active(call, request.get_optional()?)? {
        Some(id) => collect(call, Manner::Wait, id, Some(request), status),
        None => {
            status.set_empty();
            Ok(())
        }
    }
}

#[inline(always)]
pub(crate) fn test(
    call: &mut Call,
    request: InOut<RequestId>,
    flag: Out<bool>,
    status: CStatus,
) -> Result<()> {
    test_one(call, Manner::Test, request.get_optional()?, Some(request), flag, status)
}

pub(crate) fn request_get_status(
    call: &mut Call,
    id: Option<RequestId>,
    flag: Out<bool>,
    status: CStatus,
) -> Result<()> {
    test_one(call, Manner::Peek, id, None, flag, status)
}

#[inline(always)]
fn test_one(
    call: &mut Call,
    manner: Manner,
    id: Option<RequestId>,
    handle: Option<InOut<RequestId>>,
    flag: Out<bool>,
    status: CStatus,
) -> Result<()> {
    let Some(id) = if_active(call, id)? else {
        flag.set(true);
        status.set_empty();
        return Ok(());
    };
    let is_done = call.poll_for(|engine| engine.endpoint.is_done(id).then_some(())).is_some();
    flag.set(is_done);
    if is_done { collect(call, manner, id, handle, status) } else { Ok(()) }
}

#[inline(always)]
pub(crate) fn waitall(
    call: &mut Call,
    count: usize,
    requests: Requests,
    statuses: CStatus,
) -> Result<()> {
    call.endpoint.router_mut().end_bursts();
    // Compiled twice, since most programs ignore the statuses and need not pay for making them.
    match statuses.is_ignored() {
        true => collect_all(call, Manner::Wait, count, requests, statuses.ignored()),
        false => collect_all(call, Manner::Wait, count, requests, statuses),
    }
}

#[inline(always)]
pub(crate) fn testall(
    call: &mut Call,
    count: usize,
    requests: Requests,
    flag: Out<bool>,
    statuses: CStatus,
) -> Result<()> {
    test_all(call, Manner::Test, count, requests, flag, statuses)
}

pub(crate) fn request_get_status_all(
    call: &mut Call,
    count: usize,
    requests: Requests,
    flag: Out<bool>,
    statuses: CStatus,
) -> Result<()> {
    test_all(call, Manner::Peek, count, requests, flag, statuses)
}

#[inline(always)]
fn test_all(
    call: &mut Call,
    manner: Manner,
    count: usize,
    requests: Requests,
    flag: Out<bool>,
    statuses: CStatus,
) -> Result<()> {
    let are_done = poll(call, count, requests, true)?;
    flag.set(are_done);
    if are_done { collect_all(call, manner, count, requests, statuses) } else { Ok(()) }
}

#[inline(always)]
fn collect_all(
    call: &mut Call,
    manner: Manner,
    count: usize,
    requests: Requests,
    statuses: CStatus,
) -> Result<()> {
    let mut failure = FirstFailure::default();
    for index in 0..count {
        let (request, status) = (requests.at(index)?, statuses.at(index));
        match if_active(call, request.get_optional()?)? {
            Some(id) => {
                let result = collect(call, manner, id, Some(request), status);
                failure.note(call, index, status, result)?;
            }
            None => status.set_empty(),
        }
    }
    failure.into_result(call)
}

#[inline(always)]
pub(crate) fn waitany(
    call: &mut Call,
    count: usize,
    requests: Requests,
    index: Out<i32>,
    status: CStatus,
) -> Result<()> {
    collect_any(call, Manner::Wait, count, requests, index, None, status)
}

#[inline(always)]
pub(crate) fn testany(
    call: &mut Call,
    count: usize,
    requests: Requests,
    index: Out<i32>,
    flag: Out<bool>,
    status: CStatus,
) -> Result<()> {
    collect_any(call, Manner::Test, count, requests, index, Some(flag), status)
}

pub(crate) fn request_get_status_any(
    call: &mut Call,
    count: usize,
    requests: Requests,
    index: Out<i32>,
    flag: Out<bool>,
    status: CStatus,
) -> Result<()> {
    collect_any(call, Manner::Peek, count, requests, index, Some(flag), status)
}

#[inline(always)]
fn collect_any(
    call: &mut Call,
    manner: Manner,
    count: usize,
    requests: Requests,
    index: Out<i32>,
    flag: Option<Out<bool>>,
    status: CStatus,
) -> Result<()> {
    if let Some(flag) = flag {
        let is_ready = poll(call, count, requests, false)?;
        flag.set(is_ready);
        if !is_ready {
            index.set(MPI_UNDEFINED);
            return Ok(());
        }
    }
    let mut active = Active::default();
    active.gather(call, count, requests)?;
    let next = active.next_done(call, manner);
    index.set(next.map_or(MPI_UNDEFINED, |next| active.indices[next] as i32));
    if active.ids.is_empty() {
        status.set_empty();
    }
    let Some(next) = next else { return Ok(()) };
    collect(call, manner, active.ids[next], Some(requests.at(active.indices[next])?), status)
}

#[inline(always)]
pub(crate) fn waitsome(
    call: &mut Call,
    count: usize,
    requests: Requests,
    done: Out<usize>,
    indices: Array<i32>,
    statuses: CStatus,
) -> Result<()> {
    collect_some(call, Manner::Wait, count, requests, done, indices, statuses)
}

#[inline(always)]
pub(crate) fn testsome(
    call: &mut Call,
    count: usize,
    requests: Requests,
    done: Out<usize>,
    indices: Array<i32>,
    statuses: CStatus,
) -> Result<()> {
    collect_some(call, Manner::Test, count, requests, done, indices, statuses)
}

pub(crate) fn request_get_status_some(
    call: &mut Call,
    count: usize,
    requests: Requests,
    done: Out<usize>,
    indices: Array<i32>,
    statuses: CStatus,
) -> Result<()> {
    collect_some(call, Manner::Peek, count, requests, done, indices, statuses)
}

#[inline(always)]
fn collect_some(
    call: &mut Call,
    manner: Manner,
    count: usize,
    requests: Requests,
    done: Out<usize>,
    indices: Array<i32>,
    statuses: CStatus,
) -> Result<()> {
    if manner != Manner::Wait && !poll(call, count, requests, false)? {
        done.set(0);
        return Ok(());
    }
    let mut active = Active::default();
    active.gather(call, count, requests)?;
    // Takes in what has come. Otherwise a request that is always done at once would starve the others.
    let most_steps = active.ids.len();
    call.aside(move |it| it.take_in(most_steps, count));
    let candidates = active.next_done(call, manner).map_or(0, |_| active.ids.len());
    let (mut collected, mut failure) = (0, FirstFailure::default());
    for (&id, &index) in active.ids.iter().zip(&active.indices).take(candidates) {
        if call.endpoint.is_done(id) {
            indices.at(collected)?.set(index as i32);
            let status = statuses.at(collected);
            let result = collect(call, manner, id, Some(requests.at(index)?), status);
            failure.note(call, index, status, result)?;
            collected += 1;
        }
    }
    done.set_or_undefined((!active.ids.is_empty()).then_some(collected));
    failure.into_result(call)
}

/// Makes what progress can be made at once, and says whether that leaves nothing to wait for: all
/// requests are done or, unless `needs_all`, one is.
#[inline(always)]
fn poll(call: &mut Call, count: usize, requests: Requests, needs_all: bool) -> Result<bool> {
    // One open request settles a test of all, so its search goes round from where the last one stopped.
    // Otherwise each call of a loop would pass over all that are done.
    static LAST_OPEN: AtomicUsize = AtomicUsize::new(0);
    let start = Some(LAST_OPEN.load(Relaxed)).filter(|&it| needs_all && it < count).unwrap_or(0);
    let mut passed = 0;
    let mut look = {
        #[inline(always)]
        |engine: &mut Engine| {
            let (mut is_any_open, rest) = (false, start + passed..start + count);
            for place in rest {
                let index = if place < count { place } else { place - count };
                let Some(id) = requests.at(index)?.get_optional()? else { continue };
                match engine.endpoint.request(id)?.state {
                    State::Complete if !needs_all => return Ok(true),
                    State::Active if needs_all => {
                        passed = place - start;
                        LAST_OPEN.store(index, Relaxed);
                        return Ok(false);
                    }
                    state => is_any_open |= state == State::Active,
                }
            }
            Ok(!is_any_open)
        }
    };
    let found = call.poll_for_many(
        if needs_all { count } else { 0 },
        #[inline(always)]
        |engine| Some(look(engine)).filter(|it| !matches!(it, Ok(false))),
    );
    found.unwrap_or(Ok(false))
}

/// The request, unless it is null or inactive.
#[inline(always)]
fn if_active(call: &Call, id: Option<RequestId>) -> Result<Option<RequestId>> {
    match id {
        Some(id)
            if id != RequestId::SENT && call.endpoint.request(id)?.state == State::Inactive =>
        {
            Ok(None)
        }
        _ => Ok(id),
    }
}

/// Gives the caller the outcome of an active request, and clears its handle if it is gone.
#[inline(always)]
pub(crate) fn collect(
    call: &mut Call,
    manner: Manner,
    id: RequestId,
    handle: Option<InOut<RequestId>>,
    status: CStatus,
) -> Result<()> {
    let mut message_on = None;
    let (outcome, is_persistent) = if id == RequestId::SENT {
        (Outcome::DONE, false)
    } else {
        let request = call.endpoint.request(id)?;
        let (comm, is_persistent) = (request.comm, request.is_persistent);
        if call.is_watched && manner != Manner::Peek && !is_generalized(request) {
            message_on = Some(comm);
        }
        let outcome = match manner {
            Manner::Peek => call.aside(move |it| it.peek_outcome(id)).rebuilt(),
            _ => call.wait(id),
        };
        if let Some(error) = &outcome.error {
            call.blamed = Some(owner_of_failure(comm, error.window));
        }
        (outcome, is_persistent)
    };
    if let Some(handle) = handle.filter(|_| manner != Manner::Peek && !is_persistent) {
        handle.set_null();
    }
    call.note_completed(id, &outcome);
    if let Some(comm) = message_on {
        call.note_message(comm, &outcome);
    }
    status.deliver(outcome)
}

#[cold]
#[inline(never)]
fn owner_of_failure(comm: CommId, window: Option<u32>) -> Object {
    window.map_or_else(|| files::owner_of(comm), |bits| WinId::from_bits(bits).object())
}

/// The active requests of an array, and where they stand in it.
#[derive(Default)]
struct Active {
    ids: SmallVec<[RequestId; 64]>,
    indices: SmallVec<[usize; 64]>,
}

impl Active {
    /// In place, since moving these lists would cost more than the rest of a test.
    #[inline(always)]
    fn gather(&mut self, call: &Call, count: usize, requests: Requests) -> Result<()> {
        for index in 0..count {
            if let Some(id) = if_active(call, requests.at(index)?.get_optional()?)? {
                self.ids.push(id);
                self.indices.push(index);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn next_done(&self, call: &mut Call, manner: Manner) -> Option<usize> {
        let ids = &self.ids[..];
        match manner {
            Manner::Wait if !ids.is_empty() => Some(call.aside(move |it| it.wait_for_any(ids))),
            _ => call.endpoint.next_done(ids),
        }
    }
}

/// The first request that failed in a call that completes several, and whose handler is to hear of it.
#[derive(Default)]
pub(crate) struct FirstFailure(Option<(Error, Option<Object>)>);

impl FirstFailure {
    /// Sets the error field even if all goes well, as the peers do and programs expect.
    #[inline(always)]
    pub fn note(
        &mut self,
        call: &Call,
        index: usize,
        status: CStatus,
        result: Result<()>,
    ) -> Result<()> {
        let Err(error) = result else {
            status.set_error(MPI_SUCCESS);
            return Ok(());
        };
        status.set_error(error_codes::of(call.face, &error));
        let blamed = call.blamed.filter(|comm| comm.id().is_some_and(|id| call.comm(id).is_ok()));
        self.0.get_or_insert((Self::postpone(blamed, index, error)?, call.blamed));
        Ok(())
    }

    /// Fails at once if the error is fatal, since the other requests may never complete.
    #[cold]
    fn postpone(blamed: Option<Object>, index: usize, error: Error) -> Result<Error> {
        let is_fatal = |comm| matches!(errhandlers::of(comm), Errhandler::Fatal);
        let message = format!("request {index}: {error}");
        if blamed.is_some_and(is_fatal) {
            fail(error.class, message)
        } else {
            Ok(Error::new(ErrorClass::InStatus, message))
        }
    }

    #[inline(always)]
    pub fn into_result(self, call: &mut Call) -> Result<()> {
        let Some((error, blamed)) = self.0 else { return Ok(()) };
        call.blamed = blamed;
        Err(error)
    }
}
