//! The arguments of each collective, and their checks.

use ferry_endpoint::{Buffer, CommId, PROC_NULL, ROOT, Result, error};
use ferry_objects::{Communicator, Objects, OpId, TypeId};
use ferry_plan::{Call, Kind, Root, Sizes};
use std::slice::from_ref;

/// An operator, and the datatype of the buffers that it is applied to.
pub type Reduction = (OpId, TypeId);

/// One rank's arguments to a collective.
///
/// `None` for a buffer is `MPI_IN_PLACE`. One that is not significant on this rank may be empty. A
/// single buffer holds the blocks of all peers; a slice has one buffer for each.
#[derive(Clone, Copy)]
pub struct Collective<'a> {
    pub(super) kind: Kind,
    pub(super) send: &'a [Buffer],
    pub(super) recv: &'a [Buffer],
    pub(super) in_place: bool,
    pub(super) root: i32,
    pub(super) reduction: Option<Reduction>,
    /// The packed size of each rank's result in a reduce-scatter.
    shares: &'a [usize],
    /// Whether the send and the receive side have a buffer for each peer.
    pub(super) per_peer: [bool; 2],
    /// Whether it is in place only because both buffers are the same.
    was_aliased: bool,
}

impl<'a> Collective<'a> {
    #[inline(always)]
    pub fn barrier() -> Self {
        Self::new(Kind::Barrier, Some(&[]), &[])
    }

    #[inline(always)]
    pub fn bcast(buffer: &'a Buffer, root: i32) -> Self {
        Self { root, ..Self::new(Kind::Bcast, Some(&[]), from_ref(buffer)) }
    }

    #[inline(always)]
    pub fn gather(send: Option<&'a Buffer>, recv: &'a Buffer, root: i32) -> Self {
        Self { root, ..Self::plain(Kind::Gather, send, recv) }
    }

    #[inline(always)]
    pub fn gatherv(send: Option<&'a Buffer>, recv: &'a [Buffer], root: i32) -> Self {
        Self { kind: Kind::Gatherv, root, ..Self::allgatherv(send, recv) }
    }

    #[inline(always)]
    pub fn scatter(send: &'a Buffer, recv: Option<&'a Buffer>, root: i32) -> Self {
        let per_peer = [false; 2];
        Self { kind: Kind::Scatter, per_peer, ..Self::scatterv(from_ref(send), recv, root) }
    }

    #[inline(always)]
    pub fn scatterv(send: &'a [Buffer], recv: Option<&'a Buffer>, root: i32) -> Self {
        let call = Self::new(Kind::Scatterv, Some(send), recv.map_or(&[], from_ref));
        Self { root, in_place: recv.is_none(), per_peer: [true, false], ..call }
    }

    #[inline(always)]
    pub fn allgather(send: Option<&'a Buffer>, recv: &'a Buffer) -> Self {
        Self::plain(Kind::Allgather, send, recv)
    }

    #[inline(always)]
    pub fn allgatherv(send: Option<&'a Buffer>, recv: &'a [Buffer]) -> Self {
        Self { per_peer: [false, true], ..Self::new(Kind::Allgatherv, send.map(from_ref), recv) }
    }

    #[inline(always)]
    pub fn alltoall(send: Option<&'a Buffer>, recv: &'a Buffer) -> Self {
        Self::aliasable(Kind::Alltoall, send, recv)
    }

    /// The v and the w form.
    #[inline(always)]
    pub fn alltoallv(send: Option<&'a [Buffer]>, recv: &'a [Buffer]) -> Self {
        let was_aliased = send.is_some_and(|send| are_same(send, recv));
        Self { was_aliased, ..Self::blocks(Kind::Alltoallv, send.filter(|_| !was_aliased), recv) }
    }

    /// The operator is `None` only on the idle ranks of an intercommunicator.
    #[inline(always)]
    pub fn reduce(
        send: Option<&'a Buffer>,
        recv: &'a Buffer,
        with: Option<Reduction>,
        root: i32,
    ) -> Self {
        Self { root, reduction: with, ..Self::aliasable(Kind::Reduce, send, recv) }
    }

    #[inline(always)]
    pub fn allreduce(send: Option<&'a Buffer>, recv: &'a Buffer, with: Reduction) -> Self {
        Self { reduction: Some(with), ..Self::aliasable(Kind::Allreduce, send, recv) }
    }

    /// In place, `recv` holds the whole input.
    pub fn reduce_scatter_block(
        send: Option<&'a Buffer>,
        recv: &'a Buffer,
        with: Reduction,
    ) -> Self {
        Self { kind: Kind::ReduceScatterBlock, ..Self::allreduce(send, recv, with) }
    }

    /// `shares` are the packed sizes of all ranks' results.
    pub fn reduce_scatter(
        send: Option<&'a Buffer>,
        recv: &'a Buffer,
        shares: &'a [usize],
        with: Reduction,
    ) -> Self {
        Self { kind: Kind::ReduceScatter, shares, ..Self::allreduce(send, recv, with) }
    }

    pub fn scan(send: Option<&'a Buffer>, recv: &'a Buffer, with: Reduction) -> Self {
        Self { kind: Kind::Scan, ..Self::allreduce(send, recv, with) }
    }

    pub fn exscan(send: Option<&'a Buffer>, recv: &'a Buffer, with: Reduction) -> Self {
        Self { kind: Kind::Exscan, ..Self::allreduce(send, recv, with) }
    }

    pub fn neighbor_allgather(send: &'a Buffer, recv: &'a Buffer) -> Self {
        Self::plain(Kind::NeighborAllgather, Some(send), recv)
    }

    pub fn neighbor_allgatherv(send: &'a Buffer, recv: &'a [Buffer]) -> Self {
        Self { kind: Kind::NeighborAllgather, ..Self::allgatherv(Some(send), recv) }
    }

    pub fn neighbor_alltoall(send: &'a Buffer, recv: &'a Buffer) -> Self {
        Self::plain(Kind::NeighborAlltoall, Some(send), recv)
    }

    /// The v and the w form.
    pub fn neighbor_alltoallv(send: &'a [Buffer], recv: &'a [Buffer]) -> Self {
        Self::blocks(Kind::NeighborAlltoall, Some(send), recv)
    }

    fn blocks(kind: Kind, send: Option<&'a [Buffer]>, recv: &'a [Buffer]) -> Self {
        Self { per_peer: [send.is_some(), true], ..Self::new(kind, send, recv) }
    }

    #[inline(always)]
    fn aliasable(kind: Kind, send: Option<&'a Buffer>, recv: &'a Buffer) -> Self {
        let was_aliased = send.is_some_and(|send| send.is_same(recv));
        Self { was_aliased, ..Self::plain(kind, send.filter(|_| !was_aliased), recv) }
    }

    #[inline(always)]
    fn plain(kind: Kind, send: Option<&'a Buffer>, recv: &'a Buffer) -> Self {
        Self::new(kind, send.map(from_ref), from_ref(recv))
    }

    #[inline(always)]
    fn new(kind: Kind, send: Option<&'a [Buffer]>, recv: &'a [Buffer]) -> Self {
        let (send, in_place) = (send.unwrap_or(&[]), send.is_none());
        Self {
            kind,
            send,
            recv,
            in_place,
            root: 0,
            reduction: None,
            shares: &[],
            per_peer: [false; 2],
            was_aliased: false,
        }
    }

    /// Whether the call sends from where it receives, without saying `MPI_IN_PLACE`. The standard
    /// forbids that, though it runs as if in place.
    pub fn is_aliased(&self, objects: &Objects, comm: CommId) -> bool {
        use Kind::*;
        let (mine, all, is_per_peer) = match self.kind {
            Gather | Gatherv | Allgather | Allgatherv => (self.send, self.recv, self.per_peer[1]),
            Scatter | Scatterv => (self.recv, self.send, self.per_peer[0]),
            _ => return self.was_aliased,
        };
        let Some(comm) = objects.comms.get(comm).filter(|comm| !comm.is_inter) else {
            return false;
        };
        let (rank, size) = (comm.rank as usize, comm.local.len());
        let own_block = match is_per_peer {
            true => all.get(rank).cloned(),
            false => all.first().map(|all| all.slice(all.len() / size * rank, all.len() / size)),
        };
        mine.first().zip(own_block).is_some_and(|(mine, block)| mine.is_same(&block))
    }

    /// The operator and the datatype, if this is a reduction.
    #[inline(always)]
    pub fn reduction(&self) -> Option<Reduction> {
        self.reduction
    }

    /// Whether the peers' blocks each have a size of their own.
    #[inline(always)]
    pub(super) fn has_blocks(&self) -> bool {
        self.per_peer != [false; 2] || self.kind == Kind::ReduceScatter
    }

    /// Whether a reduction's buffers are packed already.
    #[inline(always)]
    pub(super) fn is_dense(&self) -> bool {
        [self.send, self.recv].iter().all(|side| side.first().is_none_or(|it| it.dense().is_some()))
    }

    #[inline(always)]
    pub(super) fn has_block_sizes(&self, sizes: &[usize]) -> bool {
        let Some((of_buffers, shares)) = sizes.split_at_checked(self.send.len() + self.recv.len())
        else {
            return false;
        };
        let (sent, received) = of_buffers.split_at(self.send.len());
        let have = |buffers: &[Buffer], sizes: &[usize]| {
            buffers.iter().zip(sizes).all(|(it, &size)| it.len() == size)
        };
        have(self.send, sent) && have(self.recv, received) && shares.iter().eq(self.shares)
    }

    /// The size of every buffer, then those of a reduce-scatter's results.
    pub(super) fn block_sizes(&self) -> impl Iterator<Item = usize> {
        self.send.iter().chain(self.recv).map(Buffer::len).chain(self.shares.iter().copied())
    }

    /// Checks the call and describes it for planning, with `sizes` as storage.
    pub(super) fn describe<'s>(
        &self,
        comm: &Communicator,
        sizes: &'s mut Vec<usize>,
    ) -> Result<Call<'s>> {
        use Kind::*;
        let root = self.checked_root(comm)?;
        let is_root = if comm.is_inter { root == Root::Here } else { self.root == comm.rank };
        self.check_form(comm, is_root || root == Root::None)?;
        let (sources, destinations) = match self.kind {
            NeighborAllgather | NeighborAlltoall => comm.degrees()?,
            _ => (comm.remote.len(), comm.remote.len()),
        };
        let (send_blocks, recv_blocks) = match self.kind {
            Gather | Gatherv => (1, if is_root { sources } else { 0 }),
            Scatter | Scatterv => (if is_root { destinations } else { 0 }, 1),
            Allgather | Allgatherv | NeighborAllgather => (1, sources),
            Alltoall | Alltoallv | NeighborAlltoall => (destinations, sources),
            _ => (1, 1),
        };
        let sides = [(self.send, send_blocks), (self.recv, recv_blocks)];
        for ((buffers, blocks), _) in sides.into_iter().zip(self.per_peer).filter(|side| side.1) {
            if buffers.len() < blocks {
                return Err(error!(Arg, "{} blocks are given for {blocks} peers", buffers.len()));
            }
            sizes.extend(buffers[..blocks].iter().map(Buffer::len));
        }
        sizes.extend(self.shares);
        let (send_sizes, recv_sizes) =
            sizes.split_at(if self.per_peer[0] { send_blocks } else { 0 });
        let side = |buffers, blocks, sizes, per_peer| match per_peer {
            true => Sizes::Each(sizes),
            false => Sizes::Even(total(buffers).checked_div(blocks).unwrap_or(0)),
        };
        let mut send = side(self.send, send_blocks, send_sizes, self.per_peer[0]);
        let mut recv = side(self.recv, recv_blocks, recv_sizes, self.per_peer[1]);
        if self.reduction.is_some() {
            (send, recv) = (Sizes::Even(0), self.reduction_sizes(comm, root, recv_sizes)?);
        }
        // Blocks that are shorter than their room can only travel one by one.
        let is_uneven = self.kind == Alltoall && !self.in_place && send != recv;
        let kind = if is_uneven { Alltoallv } else { self.kind };
        Ok(Call { root, in_place: self.in_place, ..Call::new(kind, send, recv) })
    }

    fn checked_root(&self, comm: &Communicator) -> Result<Root> {
        match self.root {
            _ if !has_root(self.kind) => Ok(Root::None),
            ROOT if comm.is_inter => Ok(Root::Here),
            PROC_NULL if comm.is_inter => Ok(Root::None),
            root if comm.remote.peer(root).is_some() => Ok(Root::Rank(root as u32)),
            root => Err(error!(
                Root,
                "root {root} is not in {}, which has {} ranks",
                comm.label(),
                comm.remote.len()
            )),
        }
    }

    fn check_form(&self, comm: &Communicator, may_be_in_place: bool) -> Result<()> {
        if comm.is_inter && matches!(self.kind, Kind::Scan | Kind::Exscan) {
            Err(error!(Comm, "a scan is not defined on an intercommunicator"))
        } else if self.in_place && comm.is_inter {
            Err(error!(Buffer, "a collective on an intercommunicator cannot be in place"))
        } else if self.in_place && !may_be_in_place {
            Err(error!(Buffer, "only the root, rank {}, may pass MPI_IN_PLACE", self.root))
        } else {
            Ok(())
        }
    }

    fn reduction_sizes<'s>(
        &self,
        comm: &Communicator,
        root: Root,
        shares: &'s [usize],
    ) -> Result<Sizes<'s>> {
        let input = total(if self.in_place || root == Root::Here { self.recv } else { self.send });
        let sizes = match self.kind {
            Kind::ReduceScatterBlock => Sizes::Even(input / comm.local.len()),
            Kind::ReduceScatter
                if shares.len() == comm.local.len() && shares.iter().sum::<usize>() == input =>
            {
                Sizes::Each(shares)
            }
            Kind::ReduceScatter => {
                return Err(error!(Count, "the ranks' shares do not add up to the input"));
            }
            _ => Sizes::Even(input),
        };
        let (room, needed) = (total(self.recv), self.result_len(comm, sizes));
        if room < needed {
            return Err(error!(
                Count,
                "the result has {needed} bytes, but its buffer holds {room}"
            ));
        }
        Ok(sizes)
    }

    /// How many bytes of a reduction's result this rank gets.
    pub(super) fn result_len(&self, comm: &Communicator, sizes: Sizes) -> usize {
        match self.kind {
            Kind::Reduce if self.root != if comm.is_inter { ROOT } else { comm.rank } => 0,
            Kind::Exscan if comm.rank == 0 => 0,
            _ => sizes.of(comm.rank as u32),
        }
    }
}

pub(super) fn has_root(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, Bcast | Gather | Gatherv | Scatter | Scatterv | Reduce)
}

#[inline(always)]
pub(super) fn total(buffers: &[Buffer]) -> usize {
    buffers.first().map_or(0, Buffer::len)
}

fn are_same(send: &[Buffer], recv: &[Buffer]) -> bool {
    let mut used = send.iter().zip(recv).filter(|(a, b)| !a.is_empty() || !b.is_empty()).peekable();
    send.len() == recv.len() && used.peek().is_some() && used.all(|(a, b)| a.is_same(b))
}
