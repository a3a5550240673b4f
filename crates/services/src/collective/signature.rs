//! Seeing that ranks disagree about a collective, with no extra message.
//!
//! Every message says which call sent it, and its receiver compares that with its own. A message
//! that nobody receives, as when two ranks both act as the root, is found by an audit.

use super::arguments::has_root;
use ferry_datatype::Operator;
use ferry_endpoint::{Error, ErrorClass};
use ferry_objects::Communicator;
use ferry_plan::Kind;
use std::fmt;

/// From the lowest bit up: the kind, the operator, the root and the size.
const OPERATOR_SHIFT: u32 = 5;
const ROOT_SHIFT: u32 = 9;
const SIZE_SHIFT: u32 = 19;
/// Roots and sizes below these are carried exactly, and others as a hash.
const EXACT_ROOTS: usize = 1 << (SIZE_SHIFT - ROOT_SHIFT - 1);
const EXACT_SIZES: usize = 1 << (u32::BITS - SIZE_SHIFT - 1);
/// Ranks whose sizes differ but are both this small still run the same algorithm.
const TINY: usize = 256;

const NAMES: [(Kind, &str); 18] = [
    (Kind::Barrier, "MPI_Barrier"),
    (Kind::Bcast, "MPI_Bcast"),
    (Kind::Gather, "MPI_Gather"),
    (Kind::Gatherv, "MPI_Gatherv"),
    (Kind::Scatter, "MPI_Scatter"),
    (Kind::Scatterv, "MPI_Scatterv"),
    (Kind::Allgather, "MPI_Allgather"),
    (Kind::Allgatherv, "MPI_Allgatherv"),
    (Kind::Alltoall, "MPI_Alltoall"),
    (Kind::Alltoallv, "MPI_Alltoallv"),
    (Kind::Reduce, "MPI_Reduce"),
    (Kind::Allreduce, "MPI_Allreduce"),
    (Kind::ReduceScatterBlock, "MPI_Reduce_scatter_block"),
    (Kind::ReduceScatter, "MPI_Reduce_scatter"),
    (Kind::Scan, "MPI_Scan"),
    (Kind::Exscan, "MPI_Exscan"),
    (Kind::NeighborAllgather, "MPI_Neighbor_allgather"),
    (Kind::NeighborAlltoall, "MPI_Neighbor_alltoall"),
];

/// What the standard makes all ranks of a collective agree on, in the 32 bits that its messages
/// carry. It displays as the call, such as `MPI_Bcast (root 0, 4 bytes)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Signature(u32);

/// What to do about a message.
pub(super) enum Verdict {
    Fine,
    /// It leaves part of its room unfilled, which the standard forbids and other libraries allow.
    Short(Error),
    /// The call fails, but finishes its plan so that the other ranks can.
    GoOn(Error),
    Stop(Error),
}

impl Signature {
    pub(super) fn new(
        kind: Kind,
        root: i32,
        operator: Option<Operator>,
        size: Option<usize>,
    ) -> Self {
        let operator = operator.map_or(0, |operator| operator as u32 + 1);
        let (root, size) =
            (squeeze(root as usize, EXACT_ROOTS), squeeze(size.unwrap_or(0), EXACT_SIZES));
        Self(
            (kind as u32 + 1)
                | operator << OPERATOR_SHIFT
                | root << ROOT_SHIFT
                | size << SIZE_SHIFT,
        )
    }

    /// The signature in a message of a collective lane.
    pub fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    #[inline(always)]
    pub(super) fn bits(self) -> u32 {
        self.0
    }

    /// Judges a receive that expected `len` bytes, by the source, signature and length of what it got.
    pub(super) fn judge(
        self,
        comm: Option<&Communicator>,
        (source, theirs, bytes): (i32, u32, usize),
        is_truncated: bool,
        len: usize,
    ) -> Verdict {
        use Kind::*;
        let theirs = Self(theirs);
        let mut problem = self.contrast(theirs, source, comm);
        if theirs == self {
            let brought = if is_truncated { "more".to_owned() } else { bytes.to_string() };
            problem =
                format!("{problem}; it expected {len} bytes from that rank, which sent {brought}");
        }
        let reduces = matches!(
            self.kind(),
            Some(Reduce | Allreduce | ReduceScatterBlock | ReduceScatter | Scan | Exscan)
        );
        let is_one_block = |of: Self, len| of.size() == squeeze(len, EXACT_SIZES) as usize;
        let is_whole = theirs == self || (is_one_block(theirs, bytes) && is_one_block(self, len));
        if self.is_same_call(theirs) && !reduces && !is_truncated && is_whole {
            return if self.size() == 0 {
                Verdict::Fine
            } else {
                Verdict::Short(Error::new(ErrorClass::Other, problem))
            };
        }
        let class = match self.is_same_call(theirs) {
            true if is_truncated => ErrorClass::Truncate,
            true => ErrorClass::Other,
            false => ErrorClass::NotSame,
        };
        let is_same_plan =
            theirs == self || (self.is_same_call(theirs) && self.size().max(theirs.size()) <= TINY);
        let error = Error::new(class, problem);
        if is_same_plan { Verdict::GoOn(error) } else { Verdict::Stop(error) }
    }

    pub(super) fn contrast(self, theirs: Self, source: i32, comm: Option<&Communicator>) -> String {
        let label = comm.map_or("a freed communicator".into(), Communicator::label);
        let me = comm.map_or("this rank".to_owned(), |comm| format!("rank {}", comm.rank));
        format!(
            "mismatched collective on {label}: rank {source} called {theirs} where {me} called {self}"
        )
    }

    /// Whether the two differ at most in size.
    pub(super) fn is_same_call(self, other: Self) -> bool {
        (self.0 ^ other.0) & ((1 << SIZE_SHIFT) - 1) == 0
    }

    fn kind(self) -> Option<Kind> {
        NAMES
            .iter()
            .map(|(kind, _)| *kind)
            .find(|&kind| kind as u32 + 1 == self.field(0, OPERATOR_SHIFT) as u32)
    }

    fn size(self) -> usize {
        (self.0 >> SIZE_SHIFT) as usize
    }

    fn field(self, from: u32, to: u32) -> usize {
        (self.0 as usize & ((1 << to) - 1)) >> from
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(kind) = self.kind() else { return f.write_str("an unknown collective") };
        let (operator, root) =
            (self.field(OPERATOR_SHIFT, ROOT_SHIFT), self.field(ROOT_SHIFT, SIZE_SHIFT));
        let number = |value, exact| match value < exact {
            true => format!("{value}"),
            false => format!("over {} [digest {value:x}]", exact - 1),
        };
        let details = [
            has_root(kind).then(|| format!("root {}", number(root, EXACT_ROOTS))),
            Operator::ALL.get(operator.wrapping_sub(1)).map(|operator| operator.name().to_owned()),
            (self.size() > 0).then(|| format!("{} bytes", number(self.size(), EXACT_SIZES))),
        ];
        let (name, details) =
            (NAMES[kind as usize].1, details.into_iter().flatten().collect::<Vec<_>>());
        if details.is_empty() {
            f.write_str(name)
        } else {
            write!(f, "{name} ({})", details.join(", "))
        }
    }
}

/// `value` itself if it is below `exact`, a power of two; else a hash between that and its double.
#[inline(always)]
fn squeeze(value: usize, exact: usize) -> u32 {
    let hash = || (value as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - exact.ilog2());
    if value < exact { value as u32 } else { exact as u32 | hash() as u32 }
}
