//! The smallest collectives of two ranks, in a straight line.
//!
//! They send the very messages that their plans would, so each rank chooses its path alone.

use super::Collective;
use super::reduction::Reducer;
use super::signature::{Signature, Verdict};
use crate::p2p::{Combine, Destination, Envelope, Receive, Source};
use crate::{Buffer, COLLECTIVE_LANE, CommId, Engine, Entered, Result};
use ferry_plan::Kind;

/// Up to this size the plans are a single exchange.
const MAX_BYTES: usize = 1024;

/// What is left of a collective once its message, if any, has gone.
pub(super) struct Sent {
    pub signature: Signature,
    pub receive: Option<Receive>,
}

impl Entered<'_> {
    /// `None`, with nothing done, if the call needs its plan.
    #[inline(always)]
    pub(super) fn pair_collective(
        &mut self,
        comm: CommId,
        call: &Collective,
    ) -> Option<Result<()>> {
        let Sent { signature, receive } = self.begin_pair(comm, call)?;
        let Some(receive) = receive else { return Some(Ok(())) };
        let expected = receive.buffer.len();
        let outcome = self.receive(comm, receive);
        Some(match signature.judge(self, comm, outcome, expected) {
            Verdict::Fine => Ok(()),
            Verdict::GoOn(error) | Verdict::Stop(error) => Err(error),
        })
    }
}

impl Engine {
    #[inline(always)]
    pub(super) fn begin_pair(&mut self, id: CommId, call: &Collective) -> Option<Sent> {
        let comm = self.comms.get(id).filter(|comm| comm.local.len() == 2 && !comm.is_inter)?;
        let nothing = Buffer::empty();
        let (rank, recv) = (comm.rank, call.recv.first().unwrap_or(&nothing));
        let size = (call.kind != Kind::Barrier).then_some(recv.len());
        if !self.collectives.has_default_pairs
            || size.is_some_and(|size| !(1..=MAX_BYTES).contains(&size))
        {
            return None;
        }
        let (send, receives, operator, combine) = match (call.kind, call.reduction) {
            (Kind::Barrier, _) => (Some(recv), true, None, None),
            (Kind::Bcast, _) if call.root == rank => (Some(recv), false, None, None),
            (Kind::Bcast, _) if call.root == 1 - rank => (None, true, None, None),
            (Kind::Allreduce, Some(with)) => {
                let Ok(Reducer::Predefined(operator, kernel)) = Reducer::new(self, with) else {
                    return None;
                };
                let send = call.send.first().unwrap_or(recv);
                let operand =
                    send.dense().filter(|_| recv.dense().is_some() && send.len() == recv.len())?;
                // SAFETY: the operand is the send buffer or the receive buffer itself.
                let combine = unsafe { Combine::new(kernel, operand, rank == 1) }?;
                (Some(send), true, Some(operator), Some(combine))
            }
            _ => return None,
        };
        let (peer, signature) =
            (comm.local.peer(1 - rank)?, Signature::new(call.kind, call.root, operator, size));
        let envelope = Envelope {
            context: comm.context + COLLECTIVE_LANE,
            source: rank,
            tag: comm.collectives.tag(),
        };
        let to = Destination { peer, envelope, signature: signature.bits() };
        if send.is_some_and(|send| !self.try_send_now(&to, send)) {
            return None;
        }
        self.comms[id].collectives.count(signature);
        self.audit_now_and_then(id);
        let from = Source { peer: Some(peer), pattern: Envelope { source: 1 - rank, ..envelope } };
        Some(Sent {
            signature,
            receive: receives.then(|| Receive::new(from, recv.clone()).combining(combine)),
        })
    }
}
