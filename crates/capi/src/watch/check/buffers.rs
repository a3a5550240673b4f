//! The memory that a point-to-point call lends to MPI.

use std::ops::Range;
use std::sync::Arc;

use crc_fast::{CrcAlgorithm, Digest};
use ferry_datatype::Datatype;
use ferry_engine::{Buffer, PROC_NULL};

use super::position;
use crate::prelude::*;
use crate::watch::comm_of;

/// Of a scattered buffer, only so many runs of bytes are checked for overlap.
const MAX_RUNS: usize = 1 << 16;
const DIGEST_STEP: usize = 64 << 10;

/// The buffers of a call. One that is invalid, or whose peer is `MPI_PROC_NULL`, counts as absent.
#[derive(Default)]
pub(super) struct Transfer {
    pub sent: Option<Lent>,
    pub received: Option<Lent>,
    /// One buffer serves both, and MPI itself overwrites what is sent.
    pub replaces: bool,
    pub is_persistent: bool,
    pub comm_label: String,
}

/// Checked data, with the type that a [`Buffer`] may have dropped.
#[derive(Clone)]
pub(super) struct Lent {
    pub datatype: Arc<Datatype>,
    pub buffer: Buffer,
    address: usize,
}

impl Transfer {
    pub fn of(call: &Call, args: Args) -> Self {
        let name = args.function.name;
        let is_persistent = name.ends_with("_init");
        let lent = |own_name| {
            // The program fills and reads a partitioned buffer while it is pending.
            if position(args, "partitions").is_some() {
                return None;
            }
            let first = position(args, own_name).or_else(|| position(args, "buf"))?;
            Lent::of(call, Data::new(args, first))
        };
        let has_peer = |name| {
            let rank = position(args, name).and_then(|at| In::<i32>::new(args.at(at)).get().ok());
            rank.is_some_and(|rank| rank != PROC_NULL)
        };
        let message = matches!(name, "MPI_Mrecv" | "MPI_Imrecv")
            .then(|| Array::<MessageId>::new(args.at(3), None).at(0).ok()?.get().ok())
            .flatten()
            .filter(|&id| id != MessageId::NO_PROC);
        let sent = has_peer("dest").then(|| lent("sendbuf")).flatten();
        let received = (has_peer("source") || message.is_some()).then(|| lent("recvbuf")).flatten();
        let comm = comm_of(args).or_else(|| call.endpoint.comm_of_claimed(message?).ok());
        let comm = comm.filter(|_| received.is_some()).and_then(|comm| call.comms.get(comm));
        Self {
            sent,
            received,
            replaces: name.ends_with("_replace"),
            is_persistent,
            comm_label: comm.map(|comm| comm.label().into()).unwrap_or_default(),
        }
    }
}

impl Lent {
    pub fn of(call: &Call, data: Data) -> Option<Self> {
        let datatype = Arc::clone(call.datatype(data.datatype.get().ok()?).ok()?);
        let address = data.address.pointer() as usize;
        Some(Self { datatype, buffer: call.buffer(data).ok()?, address })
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

    /// A checksum of its bytes.
    pub fn digest(&self) -> u64 {
        let (mut digest, len) = (Digest::new(CrcAlgorithm::Crc32Iscsi), self.buffer.len());
        for offset in (0..len).step_by(DIGEST_STEP) {
            digest.update(&self.buffer.slice(offset, DIGEST_STEP.min(len - offset)).to_vec());
        }
        digest.finalize()
    }
}
