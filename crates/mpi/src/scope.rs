//! Nonblocking calls on borrowed buffers.
//!
//! A destructor can be skipped, so no request guards its buffer. The scope does: like a scope of
//! threads, it does not return before everything that was started in it is complete.

use crate::comm::engine_rank;
use crate::runtime::{call, enter, without_unwinding};
use crate::{Comm, Incoming, Op, Outgoing, Peer, Result, Status};
use ferry_engine::{Buffer, Collective, CommId, Mode, Outcome, RequestId};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// Starts operations on buffers that outlive it. See [`Comm::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    comm: CommId,
    /// What nobody has waited for yet.
    open: RefCell<Vec<Option<Started>>>,
    lifetimes: Invariant<'scope, 'env>,
}

/// Keeps a scope's lifetimes from being shortened to that of a buffer which dies inside it.
pub(crate) type Invariant<'scope, 'env> = PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>;

/// An operation of a [`Scope`]. Dropping it leaves the waiting to the scope.
pub struct Request<'scope, B> {
    open: &'scope RefCell<Vec<Option<Started>>>,
    index: usize,
    /// Hidden from the compiler, which may otherwise assume that nothing else writes through it.
    buffer: MaybeUninit<B>,
}

#[derive(Clone, Copy)]
struct Started {
    id: RequestId,
    name: &'static str,
    status_of: fn(ferry_engine::Status) -> ferry_engine::Result<Status>,
}

impl Comm {
    /// Runs `body`, and then waits for all operations that it started.
    ///
    /// If `body` fails, its sends and receives are cancelled. If it panics, the job ends.
    pub fn scope<'env, R>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
    ) -> Result<R> {
        let scope = Scope { comm: self.id, open: RefCell::default(), lifetimes: PhantomData };
        without_unwinding(|| {
            let result = body(&scope);
            let open = scope.open.take();
            if result.is_err() {
                enter(|engine| {
                    open.iter().flatten().for_each(|started| _ = engine.cancel(started.id))
                });
            }
            let mut waited = Ok(());
            for started in open.into_iter().flatten() {
                waited = waited.and(started.wait().map(drop));
            }
            result.and_then(|value| waited.map(|()| value))
        })
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts to send `data`.
    pub fn send<B: Outgoing + 'scope>(
        &'scope self,
        data: B,
        to: impl Into<Peer>,
    ) -> Result<Request<'scope, B>> {
        const NAME: &str = "MPI_Isend";
        let Peer { rank, tag } = to.into();
        self.start(NAME, data, |data| {
            call(NAME, |engine| engine.isend(data, rank, tag, self.comm, Mode::Standard.into()))
        })
    }

    /// Starts to receive a message that fits `buffer`.
    pub fn recv<B: Incoming + 'scope>(
        &'scope self,
        buffer: B,
        from: impl Into<Peer>,
    ) -> Result<Request<'scope, B>> {
        const NAME: &str = "MPI_Irecv";
        let Peer { rank, tag } = from.into();
        self.start(NAME, buffer, |buffer| {
            call(NAME, |engine| engine.irecv(buffer, rank, tag, self.comm))
        })
    }

    /// Starts a [`Comm::broadcast`].
    pub fn broadcast<B: Incoming + 'scope>(
        &'scope self,
        buffer: B,
        root: usize,
    ) -> Result<Request<'scope, B>> {
        self.start("MPI_Ibcast", buffer, |buffer| start_broadcast(self.comm, buffer, root))
    }

    /// Starts a [`Comm::all_reduce`].
    pub fn all_reduce<B: Incoming + 'scope>(
        &'scope self,
        buffer: B,
        op: Op<B::Item>,
    ) -> Result<Request<'scope, B>> {
        self.start("MPI_Iallreduce", buffer, |buffer| start_all_reduce(self.comm, buffer, op))
    }

    fn start<B: Outgoing + 'scope>(
        &'scope self,
        name: &'static str,
        buffer: B,
        start: impl FnOnce(Buffer) -> Result<RequestId>,
    ) -> Result<Request<'scope, B>> {
        let mut buffer = MaybeUninit::new(buffer);
        // SAFETY: it is borrowed for the whole scope, and given back only once complete.
        let id = start(unsafe { buffer.assume_init_mut().region().buffer() })?;
        let mut open = self.open.borrow_mut();
        open.push(Some(Started { id, name, status_of: Status::of::<B::Item> }));
        Ok(Request { open: &self.open, index: open.len() - 1, buffer })
    }
}

impl<B> Request<'_, B> {
    /// Waits until it is complete, and gives the buffer back.
    pub fn wait(self) -> Result<(B, Status)> {
        let started = self.started();
        let mut open = self.open.borrow_mut();
        open[self.index] = None;
        // A long loop of starts and waits takes no more room than one round.
        while open.pop_if(|last| last.is_none()).is_some() {}
        drop(open);
        let status = started.wait()?;
        // SAFETY: it was made from a value, which the engine has done with.
        Ok((unsafe { self.buffer.assume_init() }, status))
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn is_complete(&self) -> bool {
        is_complete(self.started().id)
    }

    /// Waits until one of `requests` is complete, and takes it out. `None` if there are none.
    pub fn wait_any(requests: &mut Vec<Self>) -> Option<Result<(B, Status)>> {
        let ids: Vec<_> = requests.iter().map(|request| request.started().id).collect();
        let index = (!ids.is_empty()).then(|| enter(|engine| engine.wait_for_any(&ids)))?;
        Some(requests.remove(index).wait())
    }

    fn started(&self) -> Started {
        self.open.borrow()[self.index].expect("only its own request waits for an operation")
    }
}

impl Started {
    fn wait(self) -> Result<Status> {
        call(self.name, |engine| {
            Outcome::into_result(engine.wait(self.id)).and_then(self.status_of)
        })
    }
}

pub(crate) fn is_complete(id: RequestId) -> bool {
    enter(|engine| engine.poll_for(|engine| engine.endpoint.is_done(id).then_some(())).is_some())
}

pub(crate) fn start_broadcast(comm: CommId, buffer: Buffer, root: usize) -> Result<RequestId> {
    call("MPI_Ibcast", |engine| {
        engine.start_collective(comm, &Collective::bcast(&buffer, engine_rank(root)))
    })
}

pub(crate) fn start_all_reduce<T: crate::Data>(
    comm: CommId,
    buffer: Buffer,
    op: Op<T>,
) -> Result<RequestId> {
    op.run("MPI_Iallreduce", |engine, with| {
        engine.start_collective(comm, &Collective::allreduce(None, &buffer, with))
    })
}
