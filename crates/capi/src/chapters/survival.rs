//! The calls of ULFM, with which a program recovers from the deaths of its ranks.

use ferry_engine::{Outcome, Status, Work, survival};

use crate::prelude::*;

pub(crate) fn comm_revoke(call: &mut Call, comm: CommId) -> Result<()> {
    survival::revoke(call, comm)
}

pub(crate) fn comm_is_revoked(call: &mut Call, comm: CommId, flag: Out<bool>) -> Result<()> {
    flag.set(survival::is_revoked(call, comm)?);
    Ok(())
}

pub(crate) fn comm_shrink(call: &mut Call, comm: CommId, new: Out<CommId>) -> Result<()> {
    new.set(survival::shrink(call, comm)?);
    Ok(())
}

pub(crate) fn comm_ishrink(
    call: &mut Call,
    comm: CommId,
    new: Out<CommId>,
    request: Out<RequestId>,
) -> Result<()> {
    let (shrunken, id) = survival::start_shrinking(call, comm)?;
    new.set(shrunken);
    request.set(id);
    Ok(())
}

pub(crate) fn comm_agree(call: &mut Call, comm: CommId, flag: InOut<i32>) -> Result<()> {
    let (agreed, result) = survival::agree(call, comm, flag.get()?)?;
    flag.set(agreed);
    result
}

pub(crate) fn comm_iagree(
    call: &mut Call,
    comm: CommId,
    flag: InOut<i32>,
    request: Out<RequestId>,
) -> Result<()> {
    let agreement = survival::start_agreement(call, comm, flag.get()?)?;
    let (id, address) = (call.endpoint.new_request(comm, Work::Other(None)), flag.address());
    call.endpoint.then(agreement, move |endpoint, Outcome { status, error }| {
        // SAFETY: the C caller lends the flag until the request is complete.
        unsafe { (address as *mut i32).write_unaligned(status.tag) };
        endpoint.complete(id, Outcome { status: Status::EMPTY, error });
    });
    request.set(id);
    Ok(())
}

pub(crate) fn comm_get_failed(call: &mut Call, comm: CommId, new: Out<GroupId>) -> Result<()> {
    let group = survival::failed(call, comm)?;
    new.set(call.add_group(group)?);
    Ok(())
}

pub(crate) fn comm_ack_failed(
    call: &mut Call,
    comm: CommId,
    count: usize,
    acknowledged: Out<usize>,
) -> Result<()> {
    acknowledged.set(survival::acknowledge(call, comm, count)?);
    Ok(())
}

pub(crate) fn comm_failure_ack(call: &mut Call, comm: CommId) -> Result<()> {
    survival::acknowledge(call, comm, usize::MAX).map(drop)
}

pub(crate) fn comm_failure_get_acked(
    call: &mut Call,
    comm: CommId,
    new: Out<GroupId>,
) -> Result<()> {
    let group = survival::acknowledged(call, comm)?;
    new.set(call.add_group(group)?);
    Ok(())
}
