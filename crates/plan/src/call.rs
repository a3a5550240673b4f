//! A collective call, reduced to what decides its plan.

use crate::step::{Buf, Rank, Region};

/// Which collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Barrier,
    Bcast,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    /// Also the w form: a plan does not see datatypes.
    Alltoallv,
    Reduce,
    Allreduce,
    ReduceScatterBlock,
    ReduceScatter,
    Scan,
    Exscan,
    /// Also the v form.
    NeighborAllgather,
    /// Also the v and w forms.
    NeighborAlltoall,
}

/// The root of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// A rank; of the remote group in an intercommunicator.
    Rank(Rank),
    /// This rank of an intercommunicator (`MPI_ROOT`).
    Here,
    /// The call has no root, or it is another rank of this group (`MPI_PROC_NULL`).
    None,
}

/// The packed sizes of a buffer's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizes<'a> {
    /// Blocks of one size, one after the other in block 0 of the buffer; or its only block.
    Even(usize),
    /// Blocks that each have their own place and datatype.
    Each(&'a [usize]),
}

impl Sizes<'_> {
    /// The size of block `index`.
    pub fn of(self, index: u32) -> usize {
        match self {
            Sizes::Even(bytes) => bytes,
            Sizes::Each(sizes) => sizes[index as usize],
        }
    }

    fn block(self, buf: fn(u32) -> Buf, index: u32) -> Region {
        match self {
            Sizes::Even(len) => Region { buf: buf(0), offset: index as usize * len, len },
            Sizes::Each(sizes) => Region::new(buf(index), sizes[index as usize]),
        }
    }
}

/// One rank's arguments.
///
/// A broadcast uses the receive buffer on every rank. A reduction gives its size in `recv` on every
/// rank; for a reduce-scatter these are the sizes of all the results, which lie one after the other
/// in the input. A side that is not significant on this rank is `Even(0)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call<'a> {
    pub kind: Kind,
    pub root: Root,
    pub send: Sizes<'a>,
    pub recv: Sizes<'a>,
    pub in_place: bool,
    /// A reduction is cut only at multiples of this.
    pub element: usize,
    pub commutative: bool,
}

impl<'a> Call<'a> {
    /// A call with no root that is not in place.
    pub const fn new(kind: Kind, send: Sizes<'a>, recv: Sizes<'a>) -> Call<'a> {
        Call { kind, root: Root::None, send, recv, in_place: false, element: 1, commutative: true }
    }

    pub(crate) fn send_block(&self, index: u32) -> Region {
        self.send.block(Buf::Send, index)
    }

    pub(crate) fn recv_block(&self, index: u32) -> Region {
        self.recv.block(Buf::Recv, index)
    }

    /// The operand of a reduction.
    pub(crate) fn input(&self, len: usize) -> Region {
        Region::new(if self.in_place { Buf::Recv(0) } else { Buf::Send(0) }, len)
    }
}

/// Where each block starts when `sizes` are laid end to end, for indices up to their number.
pub(crate) fn offsets(sizes: Sizes<'_>) -> impl Fn(u32) -> usize {
    let mut starts = Vec::new();
    if let Sizes::Each(sizes) = sizes {
        starts.push(0);
        starts.extend(sizes.iter().scan(0, |end, size| {
            *end += size;
            Some(*end)
        }));
    }
    move |index| match sizes {
        Sizes::Even(bytes) => index as usize * bytes,
        Sizes::Each(_) => starts[index as usize],
    }
}
