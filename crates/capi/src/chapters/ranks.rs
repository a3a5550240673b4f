//! A process's place in a communicator.

use crate::prelude::*;

pub(crate) fn comm_rank(call: &mut Call, comm: CommId, rank: Out<i32>) -> Result<()> {
    rank.set(call.comm(comm)?.rank);
    Ok(())
}

pub(crate) fn comm_size(call: &mut Call, comm: CommId, size: Out<usize>) -> Result<()> {
    size.set(call.comm(comm)?.local.len());
    Ok(())
}
