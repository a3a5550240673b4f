//! One-sided communication.
//!
//! An epoch is a closure, so that it cannot be left open, and the window is borrowed meanwhile. A
//! reference into the window's memory exists only under this rank's own exclusive lock.

use crate::buffer::lend;
use crate::comm::engine_rank;
use crate::data::handle_of;
use crate::runtime::{call, enter, without_unwinding};
use crate::scope::Invariant;
use crate::{Comm, Data, Incoming, Integer, Op, Outgoing, Result};
use ferry_engine::window::{LockKind, Memory, Remote, WinId};
use ferry_engine::{Entered, TypeId};
use std::marker::PhantomData;

/// Items on every rank of a communicator, which the others read and write without its help.
///
/// Dropping it waits for nobody: the memory is freed once all ranks have dropped theirs.
pub struct Window<T> {
    id: WinId,
    comm: Comm,
    len: usize,
    items: PhantomData<fn(T) -> T>,
}

/// Access to a [`Window`]. A place in it is a rank and the index of an item there.
///
/// The calls that borrow a buffer for the whole epoch are complete when it ends. Those that return
/// a value wait for it.
pub struct Epoch<'epoch, 'env: 'epoch, T> {
    id: WinId,
    datatype: TypeId,
    lifetimes: Invariant<'epoch, 'env>,
    /// Also keeps it on its thread.
    items: PhantomData<*mut T>,
}

impl Comm {
    /// A window in which this rank has `len` items, with all bytes zero.
    pub fn window<T: Data>(&self, len: usize) -> Result<Window<T>> {
        let (comm, size) = (self.duplicate()?, len.saturating_mul(size_of::<T>()));
        let id = call("MPI_Win_allocate", |engine| {
            let memory = Memory::Allocated { size, alignment: align_of::<T>() };
            // SAFETY: nothing is lent, and the new memory has that size. Nobody else touches it
            // before the fence.
            let id = unsafe {
                let id = engine.create_window(comm.id, memory, size_of::<T>().max(1))?;
                engine.windows.get(id)?.own().base.write_bytes(0, size);
                id
            };
            engine.windows[id].origin = engine.window_origin("MPI_Win_allocate", self.id);
            engine.fence(id, true).map(|()| id)
        })?;
        Ok(Window { id, comm, len, items: PhantomData })
    }
}

impl<T: Data> Window<T> {
    /// Lends this rank's items to `body`, while other ranks wait for their turn.
    pub fn local<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let (id, len) = (self.id, self.len);
        self.lock(self.comm.rank(), |_| {
            let base = call("MPI_Win_get_attr", |engine| Ok(engine.windows.get(id)?.own().base))?;
            // SAFETY: the memory is aligned, and any bytes are valid items. Other ranks need this
            // lock, or this rank's part in a fence, to touch it.
            Ok(body(unsafe { std::slice::from_raw_parts_mut(base.cast(), len) }))
        })
    }

    /// An epoch of all ranks together, in which each may reach any.
    pub fn fence<'env, R>(
        &mut self,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        call("MPI_Win_fence", |engine| engine.fence(self.id, false))?;
        self.run(body, "MPI_Win_fence", |engine, id| engine.fence(id, true))
    }

    /// An epoch in which no other rank reaches the items of `rank`.
    pub fn lock<'env, R>(
        &mut self,
        rank: usize,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.locked(rank, LockKind::Exclusive, body)
    }

    /// An epoch in which other ranks may have a shared lock on `rank` too.
    pub fn lock_shared<'env, R>(
        &mut self,
        rank: usize,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.locked(rank, LockKind::Shared, body)
    }

    /// An epoch with a shared lock on every rank.
    pub fn lock_all<'env, R>(
        &mut self,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        call("MPI_Win_lock_all", |engine| engine.lock_all(self.id, true))?;
        self.run(body, "MPI_Win_unlock_all", |engine, id| engine.unlock_all(id))
    }

    fn locked<'env, R>(
        &mut self,
        rank: usize,
        kind: LockKind,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let rank = engine_rank(rank);
        call("MPI_Win_lock", |engine| engine.lock(self.id, rank, Some(kind)))?;
        self.run(body, "MPI_Win_unlock", |engine, id| engine.unlock(id, rank))
    }

    /// Runs the open epoch, and ends it whatever the result.
    fn run<'env, R>(
        &mut self,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
        name: &'static str,
        end: impl FnOnce(&mut Entered<'static>, WinId) -> ferry_engine::Result<()>,
    ) -> Result<R> {
        without_unwinding(|| {
            let epoch = Epoch {
                id: self.id,
                datatype: handle_of::<T>(),
                lifetimes: PhantomData,
                items: PhantomData,
            };
            let result = body(&epoch);
            let ended = call(name, |engine| end(engine, self.id));
            result.and_then(|value| ended.map(|()| value))
        })
    }
}

impl<T> Drop for Window<T> {
    fn drop(&mut self) {
        _ = enter(|engine| engine.free_window_later(self.id, self.comm.id));
    }
}

impl<'epoch, T: Data> Epoch<'epoch, '_, T> {
    /// Writes `data` to `rank`, from `index` on.
    pub fn put(
        &'epoch self,
        mut data: impl Outgoing<Item = T> + 'epoch,
        rank: usize,
        index: usize,
    ) -> Result<()> {
        let to = self.place(rank, index, data.region().count());
        // SAFETY: it is borrowed until the epoch has ended.
        let data = unsafe { lend(data) };
        call("MPI_Put", |engine| engine.put(data, to))
    }

    /// Fills `buffer` from `rank`, from `index` on.
    pub fn get(
        &'epoch self,
        mut buffer: impl Incoming<Item = T> + 'epoch,
        rank: usize,
        index: usize,
    ) -> Result<()> {
        let from = self.place(rank, index, buffer.region().count());
        // SAFETY: it is borrowed until the epoch has ended.
        let buffer = unsafe { lend(buffer) };
        call("MPI_Get", |engine| engine.get(buffer, from))
    }

    /// Combines `data` into the items of `rank`, each atomically. `op` is no closure.
    pub fn accumulate(
        &'epoch self,
        mut data: impl Outgoing<Item = T> + 'epoch,
        rank: usize,
        index: usize,
        op: Op<T>,
    ) -> Result<()> {
        let at = self.place(rank, index, data.region().count());
        // SAFETY: it is borrowed until the epoch has ended.
        let data = unsafe { lend(data) };
        op.run("MPI_Accumulate", |engine, (op, _)| engine.accumulate(data, None, at, op))
    }

    /// Combines `value` into one item atomically, and gives what was there. `op` is no closure.
    pub fn fetch_and_op(&self, value: T, rank: usize, index: usize, op: Op<T>) -> Result<T> {
        let (at, mut old) = (self.place(rank, index, 1), value);
        // SAFETY: both outlive the request.
        let (operand, result) = unsafe { (lend(&value), lend(&mut old)) };
        op.run("MPI_Fetch_and_op", |engine, (op, _)| {
            now(engine, at, |engine| engine.accumulate(operand, Some(result), at, op))
        })?;
        Ok(old)
    }

    /// Replaces one item with `value` if it equals `expected`, and gives what was there.
    pub fn compare_and_swap(&self, expected: T, value: T, rank: usize, index: usize) -> Result<T>
    where
        T: Integer,
    {
        let (at, mut old) = (self.place(rank, index, 1), value);
        // SAFETY: all three outlive the request.
        let buffers = unsafe { [lend(&value), lend(&expected), lend(&mut old)] };
        call("MPI_Compare_and_swap", |engine| {
            now(engine, at, |engine| engine.compare_and_swap(buffers, at))
        })?;
        Ok(old)
    }

    /// Under a lock: waits until the operations so far have reached their targets.
    pub fn flush(&self) -> Result<()> {
        call("MPI_Win_flush_all", |engine| engine.flush_all(self.id, true))
    }

    fn place(&self, rank: usize, index: usize, count: usize) -> Remote {
        let displacement = index.try_into().unwrap_or(isize::MAX);
        Remote {
            window: self.id,
            rank: engine_rank(rank),
            displacement,
            count,
            datatype: self.datatype,
        }
    }
}

/// Runs an access, and waits until it has done with its buffers.
fn now(
    engine: &mut Entered<'static>,
    at: Remote,
    access: impl FnOnce(&mut Entered<'static>) -> ferry_engine::Result<()>,
) -> ferry_engine::Result<()> {
    let request = engine.with_request(at, access)?;
    engine.wait(request).into_result().map(drop)
}
