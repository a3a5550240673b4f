//! Compares the type signature that was sent with the one that is received.
//!
//! A message carries it in the 32 bits that collectives use for their own signatures: the element's
//! type in the low byte, for the report, and a hash above it. Zero matches anything.

use ferry_datatype::{Datatype, Predefined};
use ferry_engine::{Engine, PROC_NULL};

use super::Caller;
use super::buffers::{Lent, Transfer};
use crate::prelude::*;

const ELEMENT_MASK: u32 = 0xff;

pub(super) fn signature(data: &Lent) -> u32 {
    signature_of(&data.datatype, data.buffer.len())
}

/// Reports a received message that does not fit the type of its buffer.
pub(super) fn compare(
    engine: &mut Engine,
    status: Status,
    transfer: &Transfer,
    caller: impl FnOnce() -> Caller,
) {
    let Some(into) = transfer.received.first().filter(|_| transfer.is_message) else { return };
    let ours = signature_of(&into.datatype, status.bytes);
    if differ(status.signature, ours) {
        let comm = transfer.comm.and_then(|comm| engine.comms.get(comm));
        let detail = format!(
            "rank {} sent {} with tag {} on {}, but it is received as {}",
            status.source,
            describe(status.signature, status.bytes),
            status.tag,
            comm.map_or("a freed communicator".into(), |comm| comm.label()),
            describe(ours, status.bytes),
        );
        caller().report(&mut engine.endpoint, "type mismatch", detail);
    }
}

/// Reports a one-sided call whose origin or result has other types than its target.
pub(super) fn compare_access(call: &mut Call, args: Args, transfer: &Transfer) -> Option<()> {
    args.value::<i32>(&["target_rank"]).filter(|&rank| rank != PROC_NULL)?;
    let target = call.datatype(args.value(&["target_datatype"])?).ok()?;
    let room = target.size().checked_mul(args.value(&["target_count"])?)?;
    let detail = transfer.sent.iter().chain(&transfer.received).find_map(|own| {
        let bytes = own.buffer.len().min(room);
        let [here, there] = [&own.datatype, target].map(|datatype| signature_of(datatype, bytes));
        let [ours, theirs] =
            differ(here, there).then_some([here, there])?.map(|it| describe(it, bytes));
        Some(format!("{ours} here are {theirs} at the target"))
    })?;
    Caller::of(args).report(&mut call.endpoint, "type mismatch", detail);
    Some(())
}

fn signature_of(datatype: &Datatype, bytes: usize) -> u32 {
    let Some(hash) = datatype.prefix_hash(bytes).filter(|_| bytes > 0) else { return 0 };
    let element = datatype.uniform().map_or(ELEMENT_MASK, |named| named as u32 + 1);
    ((hash ^ hash >> 24 ^ hash >> 48) as u32) << 8 | element
}

pub(super) fn differ(one: u32, other: u32) -> bool {
    one != 0 && other != 0 && (one ^ other) & !ELEMENT_MASK != 0
}

pub(super) fn describe(signature: u32, bytes: usize) -> String {
    match Predefined::ALL.get((signature & ELEMENT_MASK) as usize - 1) {
        Some(named) => format!("{bytes} bytes of {}", named.name()),
        None => format!("{bytes} bytes of a struct type (signature {:06x})", signature >> 8),
    }
}
