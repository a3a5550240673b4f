//! Nonblocking calls that own their buffers, and can be awaited.

use crate::buffer::lend;
use crate::runtime::{call, enter};
use crate::scope::{is_complete, start_all_reduce, start_broadcast};
use crate::{Comm, Data, Op, Peer, Result, Status, wakers};
use ferry_engine::{Buffer, Collective, Mode, RequestId};
use std::pin::Pin;
use std::task::{Context, Poll};

/// An operation that owns its buffer. Wait for it, or await it on any executor, to get the buffer
/// back.
///
/// Dropping a receive cancels it, and a message that it had already matched is lost. Anything else
/// runs to its end unobserved.
#[must_use = "the buffer comes back only by waiting"]
pub struct Pending<T: Data> {
    /// `None` once it has been collected.
    id: Option<RequestId>,
    name: &'static str,
    items: Vec<T>,
    is_receive: bool,
}

impl Comm {
    /// Starts to send `data`.
    pub fn isend<T: Data>(&self, data: Vec<T>, to: impl Into<Peer>) -> Result<Pending<T>> {
        const NAME: &str = "MPI_Isend";
        let Peer { rank, tag } = to.into();
        Pending::start(NAME, data, |data| {
            call(NAME, |engine| engine.isend(data, rank, tag, self.id, Mode::Standard.into()))
        })
    }

    /// Starts to receive a message that fits `buffer`, which is then cut to the message's length.
    pub fn irecv<T: Data>(&self, buffer: Vec<T>, from: impl Into<Peer>) -> Result<Pending<T>> {
        const NAME: &str = "MPI_Irecv";
        let Peer { rank, tag } = from.into();
        let mut pending = Pending::start(NAME, buffer, |buffer| {
            call(NAME, |engine| engine.irecv(buffer, rank, tag, self.id))
        })?;
        pending.is_receive = true;
        Ok(pending)
    }

    /// Starts a [`Self::barrier`].
    pub fn ibarrier(&self) -> Result<Pending<u8>> {
        const NAME: &str = "MPI_Ibarrier";
        Pending::start(NAME, Vec::new(), |_| {
            call(NAME, |engine| engine.start_collective(self.id, &Collective::barrier()))
        })
    }

    /// Starts a [`Self::broadcast`].
    pub fn ibroadcast<T: Data>(&self, buffer: Vec<T>, root: usize) -> Result<Pending<T>> {
        Pending::start("MPI_Ibcast", buffer, |buffer| start_broadcast(self.id, buffer, root))
    }

    /// Starts a [`Self::all_reduce`].
    pub fn iall_reduce<T: Data>(&self, buffer: Vec<T>, op: Op<T>) -> Result<Pending<T>> {
        Pending::start("MPI_Iallreduce", buffer, |buffer| start_all_reduce(self.id, buffer, op))
    }
}

impl<T: Data> Pending<T> {
    /// Blocks until it is complete.
    pub fn wait(mut self) -> Result<(Vec<T>, Status)> {
        self.collect()
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn is_complete(&self) -> bool {
        self.id.is_none_or(is_complete)
    }

    fn start(
        name: &'static str,
        mut items: Vec<T>,
        start: impl FnOnce(Buffer) -> Result<RequestId>,
    ) -> Result<Self> {
        // SAFETY: the vector's storage is out of reach, and not freed, until the request is complete.
        let id = start(unsafe { lend(&mut items) })?;
        Ok(Self { id: Some(id), name, items, is_receive: false })
    }

    fn collect(&mut self) -> Result<(Vec<T>, Status)> {
        let id = self.id.take().expect("a future is not polled after it is ready");
        let _waker = wakers::withdraw(id);
        let status = call(self.name, |engine| Status::of::<T>(engine.wait(id).into_result()?))?;
        if self.is_receive {
            self.items.truncate(status.count);
        }
        Ok((std::mem::take(&mut self.items), status))
    }
}

impl<T: Data> Unpin for Pending<T> {}

impl<T: Data> Future for Pending<T> {
    type Output = Result<(Vec<T>, Status)>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.id {
            Some(id) if !is_complete(id) => {
                wakers::wake_when_done(id, context.waker());
                Poll::Pending
            }
            _ => Poll::Ready(self.collect()),
        }
    }
}

impl<T: Data> Drop for Pending<T> {
    fn drop(&mut self) {
        let Some(id) = self.id else { return };
        // Dropped last, since that runs the executor's code, which may panic.
        let _waker = wakers::withdraw(id);
        let items = std::mem::take(&mut self.items);
        enter(|engine| {
            if self.is_receive {
                _ = engine.cancel(id);
            }
            if id != RequestId::SENT {
                engine.endpoint.then(id, move |_, _| drop(items));
            }
        });
    }
}
