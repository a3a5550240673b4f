//! Compares the type signature that was sent with the one that is received.
//!
//! A message carries it in the 32 bits that collectives use for their own signatures: the element's
//! type in the low byte, for the report, and a hash above it. Zero matches anything.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use ferry_datatype::{Datatype, Predefined};
use ferry_engine::{ANY_TAG, Buffer, CHECK_LANE, Engine};
use ferry_engine::{Destination, Envelope, Receive, Source};

use super::buffers::Lent;
use super::{Site, position};
use crate::prelude::*;
use crate::watch::comm_of;

const ELEMENT_MASK: u32 = 0xff;

pub(super) fn signature(data: &Lent) -> u32 {
    signature_of(&data.datatype, data.buffer.len())
}

/// Reports a received message that does not fit the type of its buffer.
pub(super) fn compare(
    engine: &mut Engine,
    status: Status,
    into: &Lent,
    comm_label: &str,
    site: impl FnOnce() -> Site,
) {
    let ours = signature_of(&into.datatype, status.bytes);
    if differ(status.signature, ours) {
        let detail = format!(
            "rank {} sent {} with tag {} on {comm_label}, but it is received as {}",
            status.source,
            describe(status.signature, status.bytes),
            status.tag,
            describe(ours, status.bytes),
        );
        site().report(&mut engine.endpoint, "type mismatch", detail);
    }
}

/// In a collective whose ranks all give the same signature, each tells its own to the next rank.
/// Nobody waits for these messages, so they add no synchronisation.
pub(super) fn compare_collective(call: &mut Call, args: Args) {
    let Some(data) = common_data(args) else { return };
    let comm = comm_of(args).and_then(|id| call.comms.get(id));
    let Some(comm) = comm.filter(|comm| !comm.is_inter && comm.local.len() > 1) else { return };
    let (rank, size, label) = (comm.rank, comm.local.len() as i32, comm.label().to_owned());
    let (context, previous) = (comm.context + CHECK_LANE, (rank + size - 1) % size);
    // Processes of other jobs may not be checking.
    let [before, after] = [previous, (rank + 1) % size]
        .map(|rank| comm.local.peer(rank).filter(|&peer| peer < call.endpoint.job().size()));
    let lent = Lent::of(call, data);
    let (ours, len) = lent.map_or((0, 0), |lent| (signature(&lent), lent.buffer.len()));
    // Calls that differ in kind or size are for the engine to judge.
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((args.function.name, len));
    let tag = hash as i32 & i32::MAX;
    if let Some(peer) = after {
        let to = Destination {
            peer,
            envelope: Envelope { context, source: rank, tag },
            signature: ours,
        };
        let send = call.endpoint.start_send(CommId::SELF, to, Buffer::empty());
        call.endpoint.detach(send);
    }
    if before.is_some() {
        let pattern = Envelope { context, source: previous, tag: ANY_TAG };
        let receive = Receive::new(Source { peer: before, pattern }, Buffer::empty());
        let (receive, site) = (call.endpoint.start_receive(CommId::SELF, receive), Site::of(args));
        call.endpoint.then(receive, move |endpoint, outcome| {
            let theirs = outcome.status.signature;
            if outcome.status.tag == tag && differ(theirs, ours) {
                // In rank order, so that the words do not depend on which of the two reports first.
                let mut both = [(previous, theirs), (rank, ours)];
                both.sort_unstable();
                let [low, high] =
                    both.map(|(rank, it)| format!("rank {rank} gave {}", describe(it, len)));
                let detail = format!("on {label}, {low} and {high}");
                site.report(endpoint, "type mismatch", detail);
            }
        });
    }
}

/// The data whose signature the standard makes the same on all ranks, if this is such a collective.
fn common_data(args: Args) -> Option<Data> {
    let name = args.function.name.strip_prefix("MPI_")?.trim_end_matches("_init");
    let name = name.strip_prefix('I').unwrap_or(name);
    let is = |names: &[&str]| names.iter().any(|other| other.eq_ignore_ascii_case(name));
    if is(&["bcast"]) {
        Some(Data::new(args, 0))
    } else if is(&["reduce", "allreduce", "scan", "exscan", "reduce_scatter_block"]) {
        let data = Data::new(args, 1);
        let input = Address::new(args.at(0));
        Some(if input.is(MPI_IN_PLACE) { data } else { data.at(input) })
    } else if is(&["gather", "allgather", "alltoall", "scatter"]) {
        let [sent, received] = [0, position(args, "recvbuf")?].map(|first| Data::new(args, first));
        let [own, other] = if is(&["scatter"]) { [received, sent] } else { [sent, received] };
        Some(if own.is_in_place() { other } else { own })
    } else {
        None
    }
}

fn signature_of(datatype: &Datatype, bytes: usize) -> u32 {
    let Some(hash) = datatype.prefix_hash(bytes).filter(|_| bytes > 0) else { return 0 };
    let element = datatype.uniform().map_or(ELEMENT_MASK, |named| named as u32 + 1);
    ((hash ^ hash >> 24 ^ hash >> 48) as u32) << 8 | element
}

fn differ(one: u32, other: u32) -> bool {
    one != 0 && other != 0 && (one ^ other) & !ELEMENT_MASK != 0
}

fn describe(signature: u32, bytes: usize) -> String {
    match Predefined::ALL.get((signature & ELEMENT_MASK) as usize - 1) {
        Some(named) => format!("{bytes} bytes of {}", named.name()),
        None => format!("{bytes} bytes of a struct type (signature {:06x})", signature >> 8),
    }
}
