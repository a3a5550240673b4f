//! The ranks that opened a file, talking on a communicator of their own.

use std::collections::HashSet;

use ferry_datatype::Operator;
use ferry_engine::{Buffer, CommId, Entered, Error, ErrorClass, Mode, RequestId, Result, error};

pub(crate) struct Team {
    pub comm: CommId,
    pub rank: usize,
    pub size: usize,
}

/// The kinds of message in a two-phase transfer.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    Order,
    Data,
}

impl Team {
    /// `name` is what a report of a hang calls it.
    pub fn new(engine: &mut Entered<'_>, parent: CommId, name: String) -> Result<Self> {
        let comm = engine.dup_comm(parent)?;
        // Revoking the parent may have failed the opening on only some ranks.
        let serves = engine.endpoint.survives_deaths().then_some(parent);
        let communicator = engine.comm_mut(comm)?;
        communicator.recovery.serves = serves;
        (communicator.name, communicator.recovery.is_indivisible) = (name, true);
        Ok(Self { comm, rank: communicator.rank as usize, size: communicator.local.len() })
    }

    pub fn disband(&self, engine: &mut Entered<'_>) -> Result<()> {
        engine.free_comm(self.comm)
    }

    pub fn hosts(&self, engine: &Entered<'_>) -> Result<usize> {
        let group = &engine.comm(self.comm)?.local;
        let peers = (0..self.size as i32).filter_map(|rank| group.peer(rank));
        Ok(peers.map(|peer| engine.endpoint.host_of(peer)).collect::<HashSet<_>>().len())
    }

    /// Waits for all ranks, and fails on all of them if `result` is an error on any.
    pub fn agree<T>(&self, engine: &mut Entered<'_>, result: Result<T>) -> Result<T> {
        let mine = if result.is_err() { self.rank } else { self.size };
        let [first] = engine.allreduce_words(self.comm, [mine as i64], Operator::Min)?;
        if first == self.size as i64 {
            return result;
        }
        let mut report = result
            .as_ref()
            .err()
            .map_or(Vec::new(), |error| [&[error.class as u8], error.message.as_bytes()].concat());
        engine.bcast_bytes(self.comm, &mut report, first as i32)?;
        let class = ErrorClass::ALL
            .iter()
            .find(|&&class| class as u8 == report[0])
            .unwrap_or(&ErrorClass::Io);
        result.and(Err(Error::new(
            *class,
            format_args!("on rank {first} of the file: {}", String::from_utf8_lossy(&report[1..])),
        )))
    }

    /// Runs `work` on rank 0, and gives all ranks its result.
    pub fn on_leader(
        &self,
        engine: &mut Entered<'_>,
        work: impl FnOnce(&mut Entered<'_>) -> Result<()>,
    ) -> Result<()> {
        let result = if self.rank == 0 { work(engine) } else { Ok(()) };
        self.agree(engine, result)
    }

    /// Waits for all ranks, and fails on all of them unless they have the same `value`.
    pub fn check_same(&self, engine: &mut Entered<'_>, what: &str, value: i64) -> Result<()> {
        let [most, least] = engine.allreduce_words(self.comm, [value, !value], Operator::Max)?;
        if most == !least {
            Ok(())
        } else {
            Err(error!(NotSame, "{what} is {} on one rank and {most} on another", !least))
        }
    }

    /// Which of the `flags` any rank has set.
    pub fn any<const N: usize>(
        &self,
        engine: &mut Entered<'_>,
        flags: [bool; N],
    ) -> Result<[bool; N]> {
        let most = engine.allreduce_words(self.comm, flags.map(i64::from), Operator::Max)?;
        Ok(most.map(|flag| flag != 0))
    }

    /// Every rank's `row`, in rank order.
    pub fn gather<const N: usize>(
        &self,
        engine: &mut Entered<'_>,
        row: [u64; N],
    ) -> Result<Vec<[u64; N]>> {
        let rows = engine.allgather_words(self.comm, row.map(u64::cast_signed))?;
        Ok(rows.into_iter().map(|row| row.map(i64::cast_unsigned)).collect())
    }

    pub fn send(
        &self,
        engine: &mut Entered<'_>,
        rank: usize,
        tag: Tag,
        data: Buffer,
    ) -> Result<RequestId> {
        engine.isend(data, rank as i32, tag as i32, self.comm, Mode::Standard.into())
    }

    pub fn receive(
        &self,
        engine: &mut Entered<'_>,
        rank: usize,
        tag: Tag,
        data: Buffer,
    ) -> Result<RequestId> {
        engine.irecv(data, rank as i32, tag as i32, self.comm)
    }

    /// Sends bytes that [`collect`](Self::collect) receives.
    pub fn post(
        &self,
        engine: &mut Entered<'_>,
        rank: usize,
        tag: Tag,
        bytes: Vec<u8>,
    ) -> Result<RequestId> {
        let to = engine.comm(self.comm)?.destination(rank as i32, tag as i32, 0)?;
        Ok(to.map_or(RequestId::SENT, |to| engine.endpoint.start_send_owned(self.comm, to, bytes)))
    }

    /// Waits for a message of any length.
    pub fn collect(&self, engine: &mut Entered<'_>, rank: usize, tag: Tag) -> Result<Vec<u8>> {
        let mut bytes = vec![0; engine.probe(rank as i32, tag as i32, self.comm)?.bytes];
        // SAFETY: the receive is over before the vector is used again.
        let buffer = unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) };
        engine.recv(buffer, rank as i32, tag as i32, self.comm).into_result()?;
        Ok(bytes)
    }
}
