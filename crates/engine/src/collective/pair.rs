//! The smallest collectives of two ranks, in a straight line.
//!
//! They send the very messages that their plans would, so each rank chooses its path alone.

use super::sequence::Form;
use super::signature::Signature;
use super::{Collective, Reduction};
use crate::p2p::{Combine, Destination, Envelope, Receive, Source};
use crate::{
    Buffer, COLLECTIVE_LANE, CommId, Engine, Entered, Id, PeerId, Plain, RequestId, Result,
};
use ferry_datatype::Operator;
use ferry_plan::Kind;
use ferry_transport::sm::copy_bytes;

/// Up to this size the plans are a single exchange.
pub(super) const MAX_BYTES: usize = 4096;

/// A collective on contiguous buffers, in values that fit registers.
#[derive(Clone, Copy)]
pub enum Small {
    Barrier,
    Bcast {
        data: Plain,
        root: i32,
    },
    /// In place, `send` is `recv`.
    Allreduce {
        send: Plain,
        recv: Plain,
        with: Reduction,
    },
    /// In these five, a buffer that is the root's alone is ignored on the other rank.
    Reduce {
        send: Plain,
        recv: Plain,
        with: Reduction,
        root: i32,
    },
    Gather {
        send: Plain,
        recv: Plain,
        root: i32,
    },
    Scatter {
        send: Plain,
        recv: Plain,
        root: i32,
    },
    Gatherv {
        send: Plain,
        recv: [Plain; 2],
        root: i32,
    },
    Scatterv {
        send: [Plain; 2],
        recv: Plain,
        root: i32,
    },
    Allgather {
        send: Plain,
        recv: Plain,
    },
    Alltoall {
        send: Plain,
        recv: Plain,
    },
}

/// The receive that is all that is left of a collective.
#[derive(Clone, Copy)]
pub(super) struct Rest {
    pub(super) peer: PeerId,
    pub(super) pattern: Envelope,
    pub(super) signature: Signature,
    pub(super) recv: Plain,
    pub(super) combine: Option<Combine>,
}

impl Rest {
    #[inline(always)]
    fn receive(self) -> Receive {
        Receive::new(Source { peer: Some(self.peer), pattern: self.pattern }, self.recv.into())
            .combining(self.combine)
    }
}

/// A nonblocking collective that waits for that receive.
pub(super) struct Expecting {
    collective: RequestId,
    receive: RequestId,
    signature: Signature,
    len: usize,
}

impl Collective<'_> {
    #[inline(always)]
    pub(super) fn as_small(&self) -> Option<Small> {
        let (send, recv) = (|| self.send.first()?.plain(), || self.recv.first()?.plain());
        let (operand, root) = (|| if self.in_place { recv() } else { send() }, self.root);
        let blocks = |blocks: &[Buffer]| match blocks {
            [] => Some([Plain::EMPTY; 2]),
            [first, second] => Some([first.plain()?, second.plain()?]),
            _ => None,
        };
        match (self.kind, self.reduction) {
            (Kind::Barrier, _) => Some(Small::Barrier),
            (Kind::Bcast, _) => Some(Small::Bcast { data: recv()?, root }),
            (Kind::Allreduce, Some(with)) => {
                Some(Small::Allreduce { send: operand()?, recv: recv()?, with })
            }
            (Kind::Reduce, Some(with)) => {
                Some(Small::Reduce { send: operand()?, recv: recv()?, with, root })
            }
            (Kind::Gather, _) => Some(Small::Gather { send: send()?, recv: recv()?, root }),
            (Kind::Scatter, _) => Some(Small::Scatter { send: send()?, recv: recv()?, root }),
            (Kind::Gatherv, _) => {
                Some(Small::Gatherv { send: send()?, recv: blocks(self.recv)?, root })
            }
            (Kind::Scatterv, _) => {
                Some(Small::Scatterv { send: blocks(self.send)?, recv: recv()?, root })
            }
            (Kind::Allgather, _) => Some(Small::Allgather { send: send()?, recv: recv()? }),
            (Kind::Alltoall, _) => Some(Small::Alltoall { send: send()?, recv: recv()? }),
            _ => None,
        }
    }
}

impl Entered<'_> {
    /// Runs a blocking collective. `None`, with nothing done, if it needs its plan.
    #[inline(always)]
    pub fn try_collective(&mut self, id: CommId, call: Small) -> Option<Result<()>> {
        if self.comms.get(id)?.local.len() != 2 {
            return self.try_star(id, call);
        }
        let Some(rest) = self.begin_pair(id, call, Form::Blocking)? else { return Some(Ok(())) };
        Some(self.receive_rest(id, rest))
    }

    #[inline(always)]
    pub(super) fn receive_rest(&mut self, id: CommId, rest: Rest) -> Result<()> {
        let Rest { peer, pattern, signature, recv, combine } = rest;
        let taken = self.try_take_next(
            peer,
            pattern,
            #[inline(always)]
            |_, theirs, data| {
                let data = Some(data)
                    .filter(|data| theirs == signature.bits() && data.len() == recv.len())?;
                match combine {
                    // SAFETY: the data is as long as the buffers, which are lent for this call.
                    Some(combine) => unsafe { combine.apply(0, data, recv.base()) },
                    // SAFETY: as above.
                    None => unsafe { copy_bytes(data.as_ptr(), recv.base(), data.len()) },
                }
                Some(())
            },
        );
        if taken.is_some() {
            return Ok(());
        }
        self.receive_and_judge(id, signature, rest.receive())
    }

    #[inline(never)]
    fn receive_and_judge(
        &mut self,
        comm: CommId,
        signature: Signature,
        receive: Receive,
    ) -> Result<()> {
        let expected = receive.buffer.len();
        let outcome = self.receive(comm, receive);
        signature.judge(self, comm, outcome, expected).into_result()
    }
}

impl Engine {
    /// The nonblocking form of [`Entered::try_collective`].
    #[inline(always)]
    pub fn try_start_collective(&mut self, id: CommId, call: Small) -> Option<RequestId> {
        let Some(rest) = self.begin_pair(id, call, Form::Nonblocking)? else {
            return Some(RequestId::SENT);
        };
        let (collective, receive) =
            (self.new_request(id, None), self.start_receive(id, rest.receive()));
        let expecting =
            Expecting { collective, receive, signature: rest.signature, len: rest.recv.len() };
        let expecting = self.collectives.pairs.insert(expecting);
        self.notify(receive, Self::end_pair, expecting.bits());
        Some(collective)
    }

    fn end_pair(&mut self, id: u32) {
        let expecting = self.collectives.pairs.remove(Id::from_bits(id));
        let Expecting { collective, receive, signature, len } =
            expecting.expect("a receive completes once");
        let (comm, outcome) = (self.requests[collective].comm, self.take(receive));
        let result = signature.judge(self, comm, outcome, len).into_result();
        self.complete(collective, result.into());
    }

    /// Does all but receive the peer's message, if there is one.
    #[inline(always)]
    fn begin_pair(&mut self, id: CommId, call: Small, form: Form) -> Option<Option<Rest>> {
        let comm = self.comms.get(id).filter(|comm| {
            comm.local.len() == 2 && !comm.is_inter && self.collectives.has_short_cuts
        })?;
        let (rank, fits) = (comm.rank, |data: Plain| (1..=MAX_BYTES).contains(&data.len()));
        let (ours, theirs, mut kept) = (rank == 1, rank == 0, None);
        // The root's own block and its peer's, if the first is as long as `part`.
        let split = |blocks: [Plain; 2], part: Plain| {
            Some((blocks[usize::from(ours)], blocks[usize::from(theirs)]))
                .filter(|&(own, other)| own.len() == part.len() && fits(other))
        };
        let (signature, send, recv, combine) = match call {
            Small::Barrier => (
                Signature::new(Kind::Barrier, 0, None, None),
                Some(Plain::EMPTY),
                Some(Plain::EMPTY),
                None,
            ),
            Small::Bcast { data, root: root @ (0 | 1) } if fits(data) => {
                let signature = Signature::new(Kind::Bcast, root, None, Some(data.len()));
                (signature, (root == rank).then_some(data), (root != rank).then_some(data), None)
            }
            Small::Allreduce { send, recv, with } if fits(recv) && send.len() == recv.len() => {
                let (operator, combine) = self.combine_with(with, send, rank)?;
                (
                    Signature::new(Kind::Allreduce, 0, Some(operator), Some(recv.len())),
                    Some(send),
                    Some(recv),
                    Some(combine),
                )
            }
            Small::Reduce { send, recv, with, root: root @ (0 | 1) }
                if fits(send) && (root != rank || send.len() == recv.len()) =>
            {
                let (operator, combine) = self.combine_with(with, send, rank)?;
                let signature =
                    Signature::new(Kind::Reduce, root, Some(operator), Some(send.len()));
                (
                    signature,
                    (root != rank).then_some(send),
                    (root == rank).then_some(recv),
                    Some(combine),
                )
            }
            Small::Gather { send, recv, root: root @ (0 | 1) }
                if fits(send) && (root != rank || recv.len() == 2 * send.len()) =>
            {
                let signature = Signature::new(Kind::Gather, root, None, Some(send.len()));
                kept = (root == rank).then_some((send, recv.half(ours)));
                (signature, (root != rank).then_some(send), kept.and(Some(recv.half(theirs))), None)
            }
            Small::Scatter { send, recv, root: root @ (0 | 1) }
                if fits(recv) && (root != rank || send.len() == 2 * recv.len()) =>
            {
                let signature = Signature::new(Kind::Scatter, root, None, Some(recv.len()));
                kept = (root == rank).then_some((send.half(ours), recv));
                (signature, kept.and(Some(send.half(theirs))), (root != rank).then_some(recv), None)
            }
            Small::Gatherv { send, recv, root: root @ (0 | 1) } if fits(send) => {
                let signature = Signature::new(Kind::Gatherv, root, None, None);
                if root == rank {
                    let (own, other) = split(recv, send)?;
                    kept = Some((send, own));
                    (signature, None, Some(other), None)
                } else {
                    (signature, Some(send), None, None)
                }
            }
            Small::Scatterv { send, recv, root: root @ (0 | 1) } if fits(recv) => {
                let signature = Signature::new(Kind::Scatterv, root, None, None);
                if root == rank {
                    let (own, other) = split(send, recv)?;
                    kept = Some((own, recv));
                    (signature, Some(other), None, None)
                } else {
                    (signature, None, Some(recv), None)
                }
            }
            Small::Allgather { send, recv } if fits(send) && recv.len() == 2 * send.len() => {
                kept = Some((send, recv.half(ours)));
                (
                    Signature::new(Kind::Allgather, 0, None, Some(send.len())),
                    Some(send),
                    Some(recv.half(theirs)),
                    None,
                )
            }
            Small::Alltoall { send, recv } if fits(send.half(ours)) && recv.len() == send.len() => {
                kept = Some((send.half(ours), recv.half(ours)));
                let signature = Signature::new(Kind::Alltoall, 0, None, Some(send.len() / 2));
                (signature, Some(send.half(theirs)), Some(recv.half(theirs)), None)
            }
            _ => return None,
        };
        let (peer, context, tag) = (
            comm.local.peer(1 - rank)?,
            comm.context + COLLECTIVE_LANE,
            comm.collectives.sequences.tag(form),
        );
        let to = Destination {
            peer,
            envelope: Envelope { context, source: rank, tag },
            signature: signature.bits(),
        };
        if let Some(send) = send
            && !self.try_send_plain(&to, send)
            && !self.try_send_far(peer, context, rank, tag, signature, send)
        {
            return None;
        }
        if let Some((from, to)) = kept {
            // SAFETY: they are equally long, and lent for this call.
            unsafe { std::ptr::copy(from.base(), to.base(), from.len()) };
        }
        self.count_collective(id, form, signature);
        let pattern = Envelope { context, source: 1 - rank, tag };
        Some(recv.map(|recv| Rest { peer, pattern, signature, recv, combine }))
    }

    /// How `rank` reduces the peer's data with its `operand`, if the operator is a predefined one.
    #[inline(always)]
    fn combine_with(
        &self,
        with: Reduction,
        operand: Plain,
        rank: i32,
    ) -> Option<(Operator, Combine)> {
        let (operator, kernel) = self.plain_kernel(with)?;
        // SAFETY: the operand is the send buffer or the receive buffer itself.
        Some((operator, unsafe { Combine::new(kernel, operand.base(), rank == 1) }?))
    }

    /// Takes the destination in pieces, so that the caller need not keep it in memory.
    #[inline(never)]
    fn try_send_far(
        &mut self,
        peer: PeerId,
        context: u64,
        source: i32,
        tag: i32,
        signature: Signature,
        data: Plain,
    ) -> bool {
        self.try_send_now(
            &Destination {
                peer,
                envelope: Envelope { context, source, tag },
                signature: signature.bits(),
            },
            &data.into(),
        )
    }
}
