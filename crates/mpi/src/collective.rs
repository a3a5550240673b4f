//! Blocking collectives.
//!
//! Every buffer here is borrowed for the whole call, and the engine has done with it on return.

use crate::buffer::lend;
use crate::comm::engine_rank;
use crate::data::zeroed;
use crate::runtime::call;
use crate::{Comm, Data, Error, Incoming, Like, Op, Outgoing, Result};
use ferry_engine::{Buffer, Collective, error};

/// Reductions, item by item and in place.
impl Comm {
    /// Combines all ranks' buffers, and gives every rank the result.
    #[inline]
    pub fn all_reduce<B: Incoming>(&self, buffer: B, op: Op<B::Item>) -> Result<()> {
        // SAFETY: see the top of this file.
        let buffer = unsafe { lend(buffer) };
        op.run("MPI_Allreduce", |engine, with| {
            engine.collective(self.id, &Collective::allreduce(None, &buffer, with))
        })
    }

    /// Combines one value of each rank.
    #[inline]
    pub fn all_reduce_value<T: Data>(&self, mut value: T, op: Op<T>) -> Result<T> {
        self.all_reduce(&mut value, op).map(|()| value)
    }

    /// Combines all ranks' buffers into that of `root`. The others stay as they are.
    pub fn reduce<B: Incoming>(&self, buffer: B, op: Op<B::Item>, root: usize) -> Result<()> {
        // SAFETY: see the top of this file.
        let (buffer, nothing) = (unsafe { lend(buffer) }, Buffer::empty());
        let (send, recv) =
            if root == self.rank() { (None, &buffer) } else { (Some(&buffer), &nothing) };
        op.run("MPI_Reduce", |engine, with| {
            engine
                .collective(self.id, &Collective::reduce(send, recv, Some(with), engine_rank(root)))
        })
    }

    /// Gives each rank the combination of its buffer and those of all lower ranks.
    pub fn scan<B: Incoming>(&self, buffer: B, op: Op<B::Item>) -> Result<()> {
        // SAFETY: see the top of this file.
        let buffer = unsafe { lend(buffer) };
        op.run("MPI_Scan", |engine, with| {
            engine.collective(self.id, &Collective::scan(None, &buffer, with))
        })
    }

    /// Gives each rank the combination of the buffers of all lower ranks. Rank 0 keeps its own.
    pub fn exclusive_scan<B: Incoming>(&self, buffer: B, op: Op<B::Item>) -> Result<()> {
        // SAFETY: see the top of this file.
        let buffer = unsafe { lend(buffer) };
        op.run("MPI_Exscan", |engine, with| {
            engine.collective(self.id, &Collective::exscan(None, &buffer, with))
        })
    }

    /// Combines all ranks' `data`, and gives each rank one equal block of the result.
    pub fn reduce_scatter<T: Data>(
        &self,
        data: impl Outgoing<Item = T>,
        block: impl Incoming<Item = T>,
        op: Op<T>,
    ) -> Result<()> {
        const NAME: &str = "MPI_Reduce_scatter_block";
        // SAFETY: see the top of this file.
        let (data, block) = unsafe { (lend(data), lend(block)) };
        let [all, each] = [&data, &block].map(|it| it.len() / T::LAYOUT.size.max(1));
        let ranks = self.size();
        if each.checked_mul(ranks) != Some(all) {
            let cause = error!(Count, "{all} items do not make {ranks} blocks of {each}");
            return Err(Error::new(NAME, cause));
        }
        op.run(NAME, |engine, with| {
            engine.collective(self.id, &Collective::reduce_scatter_block(Some(&data), &block, with))
        })
    }
}

/// Moving blocks of one size. A buffer for all ranks holds their blocks in order. Where only the
/// root's matters, the others may pass an empty one.
impl Comm {
    /// Returns once all ranks have called it.
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        call("MPI_Barrier", |engine| engine.barrier(self.id))
    }

    /// Gives every rank the buffer of `root`.
    #[inline]
    pub fn broadcast(&self, buffer: impl Incoming, root: usize) -> Result<()> {
        // SAFETY: see the top of this file.
        self.run("MPI_Bcast", &Collective::bcast(&unsafe { lend(buffer) }, engine_rank(root)))
    }

    /// Gives `root` the block of every rank.
    pub fn gather<B: Incoming>(&self, block: impl Like<B>, all: B, root: usize) -> Result<()> {
        // SAFETY: see the top of this file.
        let (block, all) = unsafe { (lend(block), lend(all)) };
        check_blocks::<B::Item>(
            "MPI_Gather",
            &all,
            if root == self.rank() { self.size() } else { 1 },
        )?;
        self.run("MPI_Gather", &Collective::gather(Some(&block), &all, engine_rank(root)))
    }

    /// Gives every rank the block of every rank.
    pub fn all_gather<B: Incoming>(&self, block: impl Like<B>, all: B) -> Result<()> {
        // SAFETY: see the top of this file.
        let (block, all) = unsafe { (lend(block), lend(all)) };
        check_blocks::<B::Item>("MPI_Allgather", &all, self.size())?;
        self.run("MPI_Allgather", &Collective::allgather(Some(&block), &all))
    }

    /// Gives each rank its block of the buffer of `root`.
    pub fn scatter<B: Outgoing>(
        &self,
        all: B,
        block: impl Incoming + Like<B>,
        root: usize,
    ) -> Result<()> {
        // SAFETY: see the top of this file.
        let (all, block) = unsafe { (lend(all), lend(block)) };
        check_blocks::<B::Item>(
            "MPI_Scatter",
            &all,
            if root == self.rank() { self.size() } else { 1 },
        )?;
        self.run("MPI_Scatter", &Collective::scatter(&all, Some(&block), engine_rank(root)))
    }

    /// Sends each rank its block of `data`, and receives a block from each.
    pub fn all_to_all<A: Like<B>, B: Incoming>(&self, data: A, buffer: B) -> Result<()> {
        // SAFETY: see the top of this file.
        let (data, buffer) = unsafe { (lend(data), lend(buffer)) };
        check_blocks::<A::Item>("MPI_Alltoall", &data, self.size())?;
        check_blocks::<B::Item>("MPI_Alltoall", &buffer, self.size())?;
        self.run("MPI_Alltoall", &Collective::alltoall(Some(&data), &buffer))
    }

    /// On a grid or graph: sends `block` to each neighbour, and receives a block from each.
    pub fn neighbor_all_gather<B: Incoming>(&self, block: impl Like<B>, all: B) -> Result<()> {
        const NAME: &str = "MPI_Neighbor_allgather";
        // SAFETY: see the top of this file.
        let (block, all) = unsafe { (lend(block), lend(all)) };
        check_blocks::<B::Item>(NAME, &all, self.degrees(NAME)?.0)?;
        self.run(NAME, &Collective::neighbor_allgather(&block, &all))
    }

    /// On a grid or graph: sends each neighbour its block of `data`, and receives a block from each.
    pub fn neighbor_all_to_all<A: Like<B>, B: Incoming>(&self, data: A, buffer: B) -> Result<()> {
        const NAME: &str = "MPI_Neighbor_alltoall";
        // SAFETY: see the top of this file.
        let (data, buffer) = unsafe { (lend(data), lend(buffer)) };
        let (sources, destinations) = self.degrees(NAME)?;
        check_blocks::<A::Item>(NAME, &data, destinations)?;
        check_blocks::<B::Item>(NAME, &buffer, sources)?;
        self.run(NAME, &Collective::neighbor_alltoall(&data, &buffer))
    }

    fn degrees(&self, name: &'static str) -> Result<(usize, usize)> {
        call(name, |engine| engine.comm(self.id)?.degrees())
    }

    #[inline(always)]
    fn run(&self, name: &'static str, collective: &Collective) -> Result<()> {
        call(name, |engine| engine.collective(self.id, collective))
    }
}

/// Moving blocks whose lengths only their senders know.
impl Comm {
    /// Gives every rank the vector of `root`.
    pub fn broadcast_vec<T: Data>(&self, items: &mut Vec<T>, root: usize) -> Result<()> {
        let mut len = items.len();
        self.broadcast(&mut len, root)?;
        if len != items.len() {
            *items = zeroed(len);
        }
        self.broadcast(items, root)
    }

    /// The block of each rank at `root`, and none elsewhere.
    pub fn gather_vecs<T: Data>(&self, block: &[T], root: usize) -> Result<Vec<Vec<T>>> {
        let mut lens = vec![0_usize; if root == self.rank() { self.size() } else { 0 }];
        self.gather(&block.len(), &mut lens, root)?;
        // SAFETY: see the top of this file.
        let block = unsafe { lend(block) };
        into_vecs(lens, |all| {
            self.run("MPI_Gatherv", &Collective::gatherv(Some(&block), all, engine_rank(root)))
        })
    }

    /// The block of each rank.
    pub fn all_gather_vecs<T: Data>(&self, block: &[T]) -> Result<Vec<Vec<T>>> {
        let mut lens = vec![0_usize; self.size()];
        self.all_gather(&block.len(), &mut lens)?;
        // SAFETY: see the top of this file.
        let block = unsafe { lend(block) };
        into_vecs(lens, |all| {
            self.run("MPI_Allgatherv", &Collective::allgatherv(Some(&block), all))
        })
    }

    /// This rank's one of the `blocks` of `root`.
    pub fn scatter_vecs<T: Data>(&self, blocks: &[Vec<T>], root: usize) -> Result<Vec<T>> {
        let mut len = 0_usize;
        let blocks = if root == self.rank() { self.one_each("MPI_Scatterv", blocks)? } else { &[] };
        self.scatter(&blocks.iter().map(Vec::len).collect::<Vec<_>>(), &mut len, root)?;
        let mut items = zeroed(len);
        // SAFETY: see the top of this file.
        let (all, block) = unsafe { (lend_each(blocks), lend(&mut items)) };
        self.run("MPI_Scatterv", &Collective::scatterv(&all, Some(&block), engine_rank(root)))?;
        Ok(items)
    }

    /// Sends each rank its one of `blocks`, and gives what each had for this one.
    pub fn all_to_all_vecs<T: Data>(&self, blocks: &[Vec<T>]) -> Result<Vec<Vec<T>>> {
        let (blocks, mut lens) =
            (self.one_each("MPI_Alltoallv", blocks)?, vec![0_usize; self.size()]);
        self.all_to_all(&blocks.iter().map(Vec::len).collect::<Vec<_>>(), &mut lens)?;
        // SAFETY: see the top of this file.
        let data = unsafe { lend_each(blocks) };
        into_vecs(lens, |all| self.run("MPI_Alltoallv", &Collective::alltoallv(Some(&data), all)))
    }

    fn one_each<'a, B>(&self, name: &'static str, blocks: &'a [B]) -> Result<&'a [B]> {
        let (given, ranks) = (blocks.len(), self.size());
        let miscounted =
            || Error::new(name, error!(Arg, "{given} blocks are given for {ranks} ranks"));
        (given == ranks).then_some(blocks).ok_or_else(miscounted)
    }
}

/// Vectors of these lengths, once the blocking call `receive` has filled them.
fn into_vecs<T: Data>(
    lens: Vec<usize>,
    receive: impl FnOnce(&[Buffer]) -> Result<()>,
) -> Result<Vec<Vec<T>>> {
    let mut blocks: Vec<Vec<T>> = lens.into_iter().map(zeroed).collect();
    // SAFETY: the vectors outlive the call.
    receive(&blocks.iter_mut().map(|block| unsafe { lend(block) }).collect::<Vec<_>>())?;
    Ok(blocks)
}

/// # Safety
/// As for [`lend`].
unsafe fn lend_each<T: Data>(blocks: &[Vec<T>]) -> Vec<Buffer> {
    // SAFETY: the caller's promise.
    blocks.iter().map(|block| unsafe { lend(block) }).collect()
}

/// An array is one item, but may be cut like a slice.
fn check_blocks<T: Data>(name: &'static str, buffer: &Buffer, blocks: usize) -> Result<()> {
    let (unit, len) = (T::LAYOUT.element_size().max(1), buffer.len());
    if len.is_multiple_of(unit * blocks) {
        return Ok(());
    }
    Err(Error::new(name, error!(Count, "{} items do not make {blocks} equal blocks", len / unit)))
}
