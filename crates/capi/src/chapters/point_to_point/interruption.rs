//! What a wait or a test tells the program when a death cuts it short. Open requests stay open.

use ferry_engine::survival;

use super::completion::{Active, FirstFailure, Manner, Requests, collect, if_active};
use crate::objects::files;
use crate::prelude::*;

/// Waits or tests, and says whether the outcome is one for this module. Such jobs run all calls watched.
#[inline(always)]
pub(super) fn is_cut_short(call: &mut Call, manner: Manner, id: RequestId) -> bool {
    call.is_watched && survival::is_cut_short(call, &[id], false, manner == Manner::Wait)
}

/// The same for an array, of which the call needs all or any.
#[inline(always)]
pub(super) fn are_cut_short(
    call: &mut Call,
    manner: Manner,
    (count, requests): (usize, Requests),
    needs_all: bool,
) -> Result<bool> {
    if !call.is_watched || !call.endpoint.survives_deaths() {
        return Ok(false);
    }
    let mut active = Active::default();
    active.gather(call, count, requests)?;
    Ok(survival::is_cut_short(call, &active.ids, needs_all, manner == Manner::Wait))
}

/// The error for an interrupted request, which is left open.
pub(super) fn report_one(call: &mut Call, id: RequestId) -> Result<()> {
    call.blamed = Some(files::owner_of(call.endpoint.request(id)?.comm));
    let cause = call.interruption_of(id).expect("the caller has found one");
    fail(ErrorClass::ProcFailedPending, cause.to_string())
}

pub(super) fn report_any(
    call: &mut Call,
    (count, requests): (usize, Requests),
    index: Out<i32>,
) -> Result<()> {
    let (place, id) = interrupted(call, count, requests)?[0];
    index.set(place as i32);
    report_one(call, id)
}

pub(super) fn report_some(
    call: &mut Call,
    (count, requests): (usize, Requests),
    done: Out<usize>,
    indices: Array<i32>,
    statuses: CStatus,
) -> Result<()> {
    let (all, mut failure) = (interrupted(call, count, requests)?, FirstFailure::default());
    done.set(all.len());
    for (number, (place, id)) in all.into_iter().enumerate() {
        indices.at(number)?.set(place as i32);
        let result = report_one(call, id);
        failure.note(call, place, statuses.at(number), result)?;
    }
    failure.into_result(call)
}

pub(super) fn report_all(
    call: &mut Call,
    manner: Manner,
    (count, requests): (usize, Requests),
    statuses: CStatus,
) -> Result<()> {
    let mut failure = FirstFailure::default();
    for index in 0..count {
        let (request, status) = (requests.at(index)?, statuses.at(index));
        let result = match if_active(call, request.get_optional()?)? {
            Some(id) if call.endpoint.is_done(id) => {
                collect(call, manner, id, Some(request), status)
            }
            Some(id) if call.interruption_of(id).is_some() => report_one(call, id),
            Some(_) => {
                status.set_error(MPI_ERR_PENDING);
                continue;
            }
            None => {
                status.set_empty();
                continue;
            }
        };
        failure.note(call, index, status, result)?;
    }
    failure.into_result(call)
}

/// The interrupted requests, after their places in the array.
fn interrupted(call: &Call, count: usize, requests: Requests) -> Result<Vec<(usize, RequestId)>> {
    let mut active = Active::default();
    active.gather(call, count, requests)?;
    let all = active.indices.into_iter().zip(active.ids);
    Ok(all.filter(|&(_, id)| call.interruption_of(id).is_some()).collect())
}
