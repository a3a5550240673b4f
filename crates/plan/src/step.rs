//! What a plan is made of.

/// A rank of the communicator. In an intercommunicator, the remote ranks follow the local ones.
pub type Rank = u32;

/// One of the buffers of a call. Only the v and w forms have blocks other than 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buf {
    Send(u32),
    Recv(u32),
    Scratch,
}

/// A range of the packed bytes of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub buf: Buf,
    pub offset: usize,
    pub len: usize,
}

impl Region {
    /// The first `len` bytes of `buf`.
    pub const fn new(buf: Buf, len: usize) -> Region {
        Region { buf, offset: 0, len }
    }

    /// `len` bytes, starting `offset` bytes into this region.
    pub const fn part(self, offset: usize, len: usize) -> Region {
        Region { buf: self.buf, offset: self.offset + offset, len }
    }
}

/// Which operand of a reduction something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// One action. Messages between two ranks match in the order of their steps.
///
/// The result of a reduction is either one of its operands or apart from both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Starts a send.
    Send { to: Rank, data: Region },
    /// Starts sending the same bytes to all of [`Plan::readers`], which share this rank's memory.
    Share { first: u32, count: u32, data: Region },
    /// Starts a receive.
    Recv { from: Rank, into: Region },
    /// Receives one operand, reduces it with the other, and only then goes on.
    RecvReduce { from: Rank, incoming: Side, with: Region, out: Region },
    /// `out = left op right`.
    Reduce { left: Region, right: Region, out: Region },
    /// Copies between regions that do not overlap.
    Copy { from: Region, to: Region },
    /// Copies `count` times, moving each region by its stride in between.
    CopyStrided { from: Region, to: Region, count: u32, from_stride: isize, to_stride: isize },
    /// Awaits the transfer started by the step with this index.
    Wait(u32),
    /// Awaits every transfer started so far.
    WaitAll,
}

/// One rank's part in a collective. Nothing is in flight after its last step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// The size of [`Buf::Scratch`].
    pub scratch: usize,
    /// The ranks that the [`Step::Share`]s name.
    pub readers: Vec<Rank>,
}

impl Plan {
    /// The ranks that a [`Step::Share`] names.
    pub fn readers(&self, first: u32, count: u32) -> &[Rank] {
        &self.readers[first as usize..][..count as usize]
    }
}
