//! Compares the types that the ranks of a collective give.
//!
//! Signatures travel in empty messages of their own. Nobody waits for those, so they add no synchronisation.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use ferry_engine::{Buffer, CHECK_LANE, Destination, Envelope, Receive, Source};

use super::Caller;
use super::buffers::Lent;
use super::sides::Sides;
use super::types::{describe, differ, signature};
use crate::prelude::*;
use crate::watch::collective::Flow;

/// How often each function has been called on each communicator, by its slot and with its context.
#[derive(Default)]
pub(super) struct Counts(HashMap<usize, (u64, HashMap<&'static str, u64>)>);

/// One call's messages.
struct Exchange<'a> {
    args: Args<'a>,
    comm: CommId,
    number: u64,
}

impl Counts {
    pub fn next(&mut self, call: &Call, args: Args, comm: CommId) -> u64 {
        let context = call.comms[comm].context;
        let (known, counts) = self.0.entry(comm.object().slot().1).or_default();
        if std::mem::replace(known, context) != context {
            counts.clear();
        }
        let count = counts.entry(args.function.name).or_default();
        *count += 1;
        *count
    }
}

/// `number` counts this function's calls on the communicator.
pub(super) fn compare(call: &mut Call, args: Args, sides: &Sides, number: u64) {
    let (exchange, comm) = (Exchange { args, comm: sides.comm, number }, &call.comms[sides.comm]);
    let (me, size, is_inter) = (comm.rank, comm.local.len() as i32, comm.is_inter);
    let is_uneven = args.named(&["displs", "sdispls"]).is_some()
        || matches!(sides.flow, Flow::NeighborAllgather | Flow::NeighborAlltoall);
    let [given, taken] = [sides.given(me), sides.received.pairs().collect()].map(unambiguous);
    if !is_inter {
        let [sent, received] =
            [&given, &taken].map(|all| all.iter().find(|(partner, _)| *partner == me));
        sent.zip(received)
            .inspect(|(sent, received)| exchange.compare_own(call, sent.1, received.1));
    }
    if is_inter || is_uneven {
        let is_other = |(partner, _): &&(i32, &Lent)| is_inter || *partner != me;
        given
            .iter()
            .filter(is_other)
            .for_each(|&(partner, block)| exchange.tell(call, partner, block));
        for &(partner, block) in taken.iter().filter(is_other) {
            exchange.hear(call, partner, block, move |theirs, ours| {
                format!("rank {partner} sent {theirs}, but rank {me} receives them as {ours}")
            });
        }
    } else if let Some(block) = sides.common().filter(|_| size > 1) {
        // All ranks give the same, so each need tell only the next.
        let previous = (me + size - 1) % size;
        exchange.tell(call, (me + 1) % size, block);
        exchange.hear(call, previous, block, move |theirs, ours| {
            // In rank order, so that the words do not depend on which of the two reports first.
            let mut both = [(previous, theirs), (me, ours)];
            both.sort_unstable();
            both.map(|(rank, it)| format!("rank {rank} gave {it}")).join(" and ")
        });
    }
}

/// Leaves out the partners that have several blocks, as a neighbour on both sides has.
fn unambiguous(mut pairs: Vec<(i32, &Lent)>) -> Vec<(i32, &Lent)> {
    pairs.sort_by_key(|(partner, _)| *partner);
    let alike = pairs.chunk_by(|a, b| a.0 == b.0);
    alike.filter(|it| it.len() == 1 && !it[0].1.buffer.is_empty()).map(|it| it[0]).collect()
}

impl Exchange<'_> {
    fn compare_own(&self, call: &mut Call, sent: &Lent, received: &Lent) {
        let (len, [ours, theirs]) = (sent.buffer.len(), [sent, received].map(signature));
        if len == received.buffer.len() && differ(ours, theirs) {
            let detail = format!(
                "this rank sends {}, but receives its own as {}",
                describe(ours, len),
                describe(theirs, len)
            );
            Caller::of(self.args).report(&mut call.endpoint, "type mismatch", detail);
        }
    }

    /// The way to a partner, with `source` in the envelope. Processes of other jobs may not be checking.
    fn route(
        &self,
        call: &Call,
        partner: i32,
        source: i32,
        block: &Lent,
    ) -> Option<(u32, Envelope)> {
        let comm = &call.comms[self.comm];
        let peer = comm.remote.peer(partner).filter(|&peer| !call.is_outsider(peer))?;
        // Calls that differ in kind or size are for the engine to judge, so their messages do not match.
        let which = (self.args.function.name, self.number, block.buffer.len());
        let tag = BuildHasherDefault::<DefaultHasher>::new().hash_one(which) as i32 & i32::MAX;
        Some((peer, Envelope { context: comm.context + CHECK_LANE, source, tag }))
    }

    fn tell(&self, call: &mut Call, partner: i32, block: &Lent) {
        if let Some((peer, envelope)) = self.route(call, partner, call.comms[self.comm].rank, block)
        {
            let to = Destination { peer, envelope, signature: signature(block) };
            let send = call.endpoint.start_send(CommId::SELF, to, Buffer::empty());
            call.endpoint.detach(send);
        }
    }

    /// `contrast` is given the partner's types and this rank's, if they differ.
    fn hear(
        &self,
        call: &mut Call,
        partner: i32,
        block: &Lent,
        contrast: impl FnOnce(String, String) -> String + Send + 'static,
    ) {
        let Some((peer, pattern)) = self.route(call, partner, partner, block) else { return };
        let (ours, len) = (signature(block), block.buffer.len());
        let (label, caller) = (call.comms[self.comm].label(), Caller::of(self.args));
        let receive = Receive::new(Source { peer: Some(peer), pattern }, Buffer::empty());
        let receive = call.endpoint.start_receive(CommId::SELF, receive);
        call.endpoint.then(receive, move |endpoint, outcome| {
            let theirs = outcome.status.signature;
            if differ(theirs, ours) {
                let detail =
                    format!("on {label}, {}", contrast(describe(theirs, len), describe(ours, len)));
                caller.report(endpoint, "type mismatch", detail);
            }
        });
    }
}
