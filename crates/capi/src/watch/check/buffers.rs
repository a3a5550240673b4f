//! The memory that a call lends to MPI.

use std::ops::Range;
use std::sync::Arc;

use crc_fast::{CrcAlgorithm, Digest};
use ferry_datatype::{Datatype, Operator};
use ferry_engine::{Buffer, PROC_NULL};

use super::sides::Sides;
use crate::prelude::*;

/// Of a scattered buffer, only so many runs of bytes are checked for overlap.
const MAX_RUNS: usize = 1 << 16;
const DIGEST_STEP: usize = 64 << 10;

/// The buffers of a call. One that is invalid, or whose peer is `MPI_PROC_NULL`, counts as absent.
#[derive(Default)]
pub(super) struct Transfer {
    /// Those that MPI reads.
    pub sent: Vec<Lent>,
    /// Those that it may write.
    pub received: Vec<Lent>,
    pub is_persistent: bool,
    /// Set for a point-to-point call, which has at most one of each.
    pub is_message: bool,
    pub comm: Option<CommId>,
}

/// Checked data, with the type that a [`Buffer`] may have dropped.
#[derive(Clone)]
pub(super) struct Lent {
    pub datatype: Arc<Datatype>,
    pub buffer: Buffer,
    address: usize,
}

impl Transfer {
    pub fn of(call: &Call, args: Args, sides: Option<&Sides>) -> Self {
        let name = args.function.name;
        let transfer = match sides {
            Some(sides) => Self {
                sent: sides.sent.buffers(),
                received: sides.received.buffers(),
                ..Self::default()
            },
            None if name.starts_with("MPI_File_") => Self::of_file(call, args),
            None if args.position("target_rank").is_some() => Self::of_access(call, args),
            None => Self::of_message(call, args),
        };
        Self { is_persistent: name.ends_with("_init"), ..transfer }
    }

    fn of_message(call: &Call, args: Args) -> Self {
        let lent = |own_name| {
            // The program fills and reads a partitioned buffer while it is pending.
            if args.position("partitions").is_some() {
                return None;
            }
            let first = args.position(own_name).or_else(|| args.position("buf"))?;
            Lent::of(call, Data::new(args, first))
        };
        let message = matches!(args.function.name, "MPI_Mrecv" | "MPI_Imrecv")
            .then(|| Array::<MessageId>::new(args.at(3), None).at(0).ok()?.get().ok())
            .flatten()
            .filter(|&id| id != MessageId::NO_PROC);
        let sent = has_peer(args, "dest").then(|| lent("sendbuf")).flatten();
        let received =
            (has_peer(args, "source") || message.is_some()).then(|| lent("recvbuf")).flatten();
        Self {
            sent: Vec::from_iter(sent),
            received: Vec::from_iter(received),
            is_persistent: false,
            is_message: true,
            comm: args.comm().or_else(|| call.endpoint.comm_of_claimed(message?).ok()),
        }
    }

    fn of_access(call: &Call, args: Args) -> Self {
        let lent =
            |name| Lent::of_access(call, args, name).filter(|_| has_peer(args, "target_rank"));
        let is_ignored = args.value(&["op"]) == Some(OpId::predefined(Operator::NoOp));
        let (origin, result) = (lent("origin_addr").filter(|_| !is_ignored), lent("result_addr"));
        let (sent, received) = match args.function.name {
            "MPI_Get" | "MPI_Rget" => (Vec::new(), origin),
            _ => (origin.into_iter().chain(lent("compare_addr")).collect(), result),
        };
        Self { sent, received: Vec::from_iter(received), ..Self::default() }
    }

    fn of_file(call: &Call, args: Args) -> Self {
        let first = args.position("buf").filter(|_| args.position("count").is_some());
        let lent = Vec::from_iter(first.and_then(|first| Lent::of(call, Data::new(args, first))));
        match args.function.name.contains("read") {
            true => Self { received: lent, ..Self::default() },
            false => Self { sent: lent, ..Self::default() },
        }
    }

    /// A checksum of what MPI only reads, unless it also writes there.
    pub fn digest(&self) -> Option<u64> {
        let is_shared = |(sent, received): (&Lent, &Lent)| sent.address == received.address;
        let is_replaced = self
            .sent
            .first()
            .is_some_and(|sent| self.received.iter().any(|it| is_shared((sent, it))))
            || self.sent.last().zip(self.received.last()).is_some_and(is_shared);
        (!self.sent.is_empty() && !is_replaced)
            .then(|| digest(self.sent.iter().map(|it| &it.buffer)))
    }
}

fn has_peer(args: Args, name: &str) -> bool {
    args.value::<i32>(&[name]).is_some_and(|rank| rank != PROC_NULL)
}

pub(super) fn digest<'a>(buffers: impl IntoIterator<Item = &'a Buffer>) -> u64 {
    let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
    for buffer in buffers {
        for offset in (0..buffer.len()).step_by(DIGEST_STEP) {
            digest.update(&buffer.slice(offset, DIGEST_STEP.min(buffer.len() - offset)).to_vec());
        }
    }
    digest.finalize()
}

impl Lent {
    pub fn new(call: &Call, address: Address, count: usize, datatype: TypeId) -> Option<Self> {
        let buffer = call.buffer_of(address, count, datatype).ok()?;
        Some(Self {
            datatype: Arc::clone(call.datatype(datatype).ok()?),
            buffer,
            address: address.pointer() as usize,
        })
    }

    pub fn of(call: &Call, data: Data) -> Option<Self> {
        Self::new(call, data.address, data.count.get().ok()?, data.datatype.get().ok()?)
    }

    /// The buffer of a one-sided call whose address has this name.
    pub fn of_access(call: &Call, args: Args, name: &str) -> Option<Self> {
        let first = args.position(name)?;
        match args.position("datatype") {
            Some(_) => Self::new(call, Address::new(args.at(first)), 1, args.value(&["datatype"])?),
            None => Self::of(call, Data::new(args, first)),
        }
    }

    /// The addresses of its bytes.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let mut runs = Vec::new();
        self.datatype.runs(0, self.buffer.len(), |displacement, len| {
            let start = self.address.wrapping_add_signed(displacement);
            if len > 0 && runs.len() < MAX_RUNS {
                runs.push(start..start.saturating_add(len));
            }
        });
        runs
    }
}
