//! Small collectives that go straight to and from one rank of a host, in a straight line.
//!
//! As in [`super::pair`], the messages are those of the plans. This matters most on a crowded host,
//! where a rank starts each turn with a cold processor and every instruction costs threefold.

use super::pair::{MAX_BYTES, Rest};
use super::sequence::Form;
use super::{Signature, Small};
use crate::p2p::{Destination, Envelope};
use crate::{COLLECTIVE_LANE, CommId, Engine, Entered, Plain, Result};
use ferry_plan::{Family, Kind, Layout, Tuning};

/// The families whose small plans on one communicator are stars.
#[derive(Clone, Copy, Default)]
pub(super) struct Stars(u16);

impl Stars {
    pub(super) fn new(layout: &Layout, tuning: &Tuning) -> Self {
        let flat = Family::ALL.into_iter().filter(|&it| tuning.is_flat(it, layout, MAX_BYTES));
        Self(flat.map(|family| 1 << family as u16).sum())
    }

    #[inline(always)]
    fn has(self, call: Small) -> bool {
        let family = match call {
            Small::Barrier => Family::Barrier,
            Small::Bcast { .. } => Family::Bcast,
            Small::Allreduce { .. } => Family::Allreduce,
            Small::Reduce { .. } => Family::Reduce,
            Small::Gather { .. } => Family::Gather,
            Small::Scatter { .. } => Family::Scatter,
            _ => return false,
        };
        self.0 >> family as u16 & 1 == 1
    }
}

impl Entered<'_> {
    /// Runs a blocking collective. `None`, with nothing done, if it needs its plan.
    #[inline(always)]
    pub(super) fn try_star(&mut self, id: CommId, call: Small) -> Option<Result<()>> {
        let comm = self.comms.get(id).filter(|comm| comm.collectives.stars.has(call))?;
        match call {
            Small::Bcast { data, root } if root == comm.rank => self.try_radiate(id, data).map(Ok),
            _ => self.try_as_leaf(id, call),
        }
    }

    #[inline(never)]
    fn try_as_leaf(&mut self, id: CommId, call: Small) -> Option<Result<()>> {
        let size = |data: Plain| Some(data.len()).filter(|len| (1..=MAX_BYTES).contains(len));
        let operator = |with| Some(self.plain_kernel(with)?.0);
        let (kind, root, operator, size, send, recv) = match call {
            Small::Barrier => (Kind::Barrier, 0, None, 0, Some(Plain::EMPTY), Some(Plain::EMPTY)),
            Small::Bcast { data, root } => (Kind::Bcast, root, None, size(data)?, None, Some(data)),
            Small::Allreduce { send, recv, with } if send.len() == recv.len() => {
                (Kind::Allreduce, 0, Some(operator(with)?), size(send)?, Some(send), Some(recv))
            }
            Small::Reduce { send, with, root, .. } => {
                (Kind::Reduce, root, Some(operator(with)?), size(send)?, Some(send), None)
            }
            Small::Gather { send, root, .. } => {
                (Kind::Gather, root, None, size(send)?, Some(send), None)
            }
            Small::Scatter { recv, root, .. } => {
                (Kind::Scatter, root, None, size(recv)?, None, Some(recv))
            }
            _ => return None,
        };
        let peer = self.comms[id].local.peer(root).filter(|&peer| peer != self.me)?;
        let signature = Signature::new(kind, root, operator, Some(size));
        let envelope = self.next_envelope(id);
        let to = Destination { peer, envelope, signature: signature.bits() };
        if send.is_some_and(|send| !self.try_send_plain(&to, send)) {
            return None;
        }
        self.count_collective(id, Form::Blocking, signature);
        let Some(recv) = recv else { return Some(Ok(())) };
        let pattern = Envelope { source: root, ..envelope };
        Some(self.receive_rest(id, Rest { peer, pattern, signature, recv, combine: None }))
    }
}

impl Engine {
    /// The root's part in a broadcast that fits a slot, if every ring has one free.
    #[inline(never)]
    fn try_radiate(&mut self, id: CommId, data: Plain) -> Option<()> {
        (1..=self.tiny_limit()?).contains(&data.len()).then_some(())?;
        let (group, me) = (self.comms[id].local.clone(), self.me);
        let others = || group.iter().filter(|&peer| peer != me);
        others().all(|peer| self.prepare_tiny_send(peer)).then_some(())?;
        let envelope = self.next_envelope(id);
        let signature = Signature::new(Kind::Bcast, envelope.source, None, Some(data.len()));
        for peer in others() {
            let to = Destination { peer, envelope, signature: signature.bits() };
            assert!(self.try_send_plain(&to, data), "a prepared send has room");
        }
        self.count_collective(id, Form::Blocking, signature);
        Some(())
    }

    /// What this rank's messages in the next blocking collective are matched by.
    #[inline(always)]
    fn next_envelope(&self, id: CommId) -> Envelope {
        let comm = &self.comms[id];
        let tag = comm.collectives.sequences.tag(Form::Blocking);
        Envelope { context: comm.context + COLLECTIVE_LANE, source: comm.rank, tag }
    }
}
