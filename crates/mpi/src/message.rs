//! Blocking point-to-point calls.

use crate::buffer::lend;
use crate::comm::engine_rank;
use crate::data::zeroed;
use crate::runtime::call;
use crate::{Comm, Data, Error, Incoming, Outgoing, Result};
use ferry_engine::{Mode, PROC_NULL, error};

/// Receives from whichever rank sends.
pub const ANY_SOURCE: Peer = Peer { rank: ferry_engine::ANY_SOURCE, tag: 0 };
/// Receives whatever the tag.
pub const ANY_TAG: i32 = ferry_engine::ANY_TAG;

/// The other end of a message: a rank, or `(rank, tag)`. The tag is otherwise 0.
///
/// A rank is a `usize`, [`ANY_SOURCE`], or an `Option<usize>` in which `None` is nobody: a call to
/// or from nobody does nothing.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub(crate) rank: i32,
    pub(crate) tag: i32,
}

/// What was received, or waits to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender, unless it was nobody or the operation was no receive.
    pub source: Option<usize>,
    /// The message's tag.
    pub tag: i32,
    /// How many items it has.
    pub count: usize,
}

impl Comm {
    /// Sends `data`, and returns when it may be changed.
    #[inline]
    pub fn send(&self, data: impl Outgoing, to: impl Into<Peer>) -> Result<()> {
        self.send_in("MPI_Send", Mode::Standard, data, to.into())
    }

    /// Sends `data`, and returns only once its receive has started.
    pub fn send_synchronous(&self, data: impl Outgoing, to: impl Into<Peer>) -> Result<()> {
        self.send_in("MPI_Ssend", Mode::Synchronous, data, to.into())
    }

    /// Receives a message that fits `buffer`.
    #[inline]
    pub fn recv_into<B: Incoming>(&self, buffer: B, from: impl Into<Peer>) -> Result<Status> {
        // SAFETY: `buffer` is borrowed until the receive is complete.
        let (Peer { rank, tag }, buffer) = (from.into(), unsafe { lend(buffer) });
        call("MPI_Recv", |engine| {
            Status::of::<B::Item>(engine.recv(buffer, rank, tag, self.id).into_result()?)
        })
    }

    /// Receives one value.
    #[inline]
    pub fn recv<T: Data>(&self, from: impl Into<Peer>) -> Result<(T, Status)> {
        // SAFETY: any bytes are a valid `T`.
        let mut value: T = unsafe { std::mem::zeroed() };
        match self.recv_into(&mut value, from)? {
            Status { count: 0, .. } if T::LAYOUT.size > 0 => {
                Err(Error::new("MPI_Recv", error!(Count, "a value was wanted, but none was sent")))
            }
            status => Ok((value, status)),
        }
    }

    /// Receives a message of any length.
    pub fn recv_vec<T: Data>(&self, from: impl Into<Peer>) -> Result<(Vec<T>, Status)> {
        let Peer { rank, tag } = from.into();
        let (message, status) = call("MPI_Mprobe", |engine| engine.mprobe(rank, tag, self.id))?;
        let mut items = zeroed(status.bytes.div_ceil(T::LAYOUT.size.max(1)));
        // SAFETY: the vector outlives the receive.
        let buffer = unsafe { lend(&mut items) };
        let status = call("MPI_Mrecv", |engine| {
            let request = engine.endpoint.receive_claimed(message, buffer)?;
            Status::of::<T>(engine.wait(request).into_result()?)
        })?;
        Ok((items, status))
    }

    /// Sends and receives at once, which cannot deadlock in a ring.
    pub fn send_recv<B: Incoming>(
        &self,
        data: impl Outgoing,
        to: impl Into<Peer>,
        buffer: B,
        from: impl Into<Peer>,
    ) -> Result<Status> {
        let (to, from) = (to.into(), from.into());
        // SAFETY: both are borrowed until both transfers are complete.
        let (data, buffer) = unsafe { (lend(data), lend(buffer)) };
        call("MPI_Sendrecv", |engine| {
            let (to, from) = ((to.rank, to.tag), (from.rank, from.tag));
            Status::of::<B::Item>(
                engine
                    .sendrecv(Some(data), to, buffer, from, self.id, Mode::Standard.into())
                    .into_result()?,
            )
        })
    }

    /// Waits for a message without receiving it, and counts it in items of `T`.
    pub fn probe<T: Data>(&self, from: impl Into<Peer>) -> Result<Status> {
        let Peer { rank, tag } = from.into();
        call("MPI_Probe", |engine| Status::of::<T>(engine.probe(rank, tag, self.id)?))
    }

    /// As [`Self::probe`], but `None` if there is no such message yet.
    pub fn try_probe<T: Data>(&self, from: impl Into<Peer>) -> Result<Option<Status>> {
        let Peer { rank, tag } = from.into();
        call("MPI_Iprobe", |engine| {
            engine.iprobe(rank, tag, self.id)?.map(Status::of::<T>).transpose()
        })
    }

    #[inline(always)]
    fn send_in(&self, name: &'static str, mode: Mode, data: impl Outgoing, to: Peer) -> Result<()> {
        // SAFETY: `data` is borrowed until the send is complete.
        let data = unsafe { lend(data) };
        call(name, |engine| engine.send(data, to.rank, to.tag, self.id, mode.into()))
    }
}

impl Status {
    #[inline(always)]
    pub(crate) fn of<T: Data>(status: ferry_engine::Status) -> ferry_engine::Result<Self> {
        let (bytes, size) = (status.bytes, T::LAYOUT.size.max(1));
        if bytes % size != 0 {
            return Err(partial_item(bytes, std::any::type_name::<T>()));
        }
        Ok(Self { source: status.source.try_into().ok(), tag: status.tag, count: bytes / size })
    }
}

#[cold]
fn partial_item(bytes: usize, item: &str) -> ferry_engine::Error {
    error!(Type, "the message's {bytes} bytes are not a whole number of {item}")
}

impl From<usize> for Peer {
    #[inline(always)]
    fn from(rank: usize) -> Self {
        Self { rank: engine_rank(rank), tag: 0 }
    }
}

impl From<Option<usize>> for Peer {
    #[inline(always)]
    fn from(rank: Option<usize>) -> Self {
        Self { rank: rank.map_or(PROC_NULL, engine_rank), tag: 0 }
    }
}

impl<P: Into<Peer>> From<(P, i32)> for Peer {
    #[inline(always)]
    fn from((peer, tag): (P, i32)) -> Self {
        Self { tag, ..peer.into() }
    }
}
