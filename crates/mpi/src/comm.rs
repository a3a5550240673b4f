//! Communicators.

use crate::Result;
use crate::runtime::{call, enter};
use ferry_engine::{CommId, Engine, Entered, Resource, Split};

/// An ordered group of ranks, whose messages are kept apart from those of all others.
///
/// Threads may share it. As in C, all its ranks make its collective calls in the same order, and
/// those include the calls that make communicators, windows and files.
#[derive(Debug)]
pub struct Comm {
    pub(crate) id: CommId,
    rank: usize,
    size: usize,
}

impl Comm {
    pub(crate) fn new(engine: &Engine, id: CommId) -> ferry_engine::Result<Self> {
        let comm = engine.comm(id)?;
        Ok(Self { id, rank: comm.rank as usize, size: comm.local.len() })
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The ranks before and after this one, where the last comes before the first.
    pub fn ring(&self) -> (usize, usize) {
        ((self.rank + self.size - 1) % self.size, (self.rank + 1) % self.size)
    }

    /// Another communicator of the same ranks.
    pub fn duplicate(&self) -> Result<Self> {
        self.make("MPI_Comm_dup", |engine| engine.dup_comm(self.id).map(Some))
    }

    /// A communicator of the ranks that pass the same `colour`, in the order of their keys and then
    /// of their ranks.
    pub fn split(&self, colour: usize, key: i32) -> Result<Self> {
        self.make("MPI_Comm_split", |engine| {
            let colour = i64::try_from(colour)
                .map_err(|_| ferry_engine::error!(Arg, "the colour {colour} is too large"))?;
            engine.split_comm(self.id, Some(colour), key)
        })
    }

    /// A communicator of the ranks on this host.
    pub fn split_by_host(&self) -> Result<Self> {
        self.make("MPI_Comm_split_type", |engine| {
            engine.split_by_kind(self.id, Split::By(Resource::Machine), 0)
        })
    }

    /// Gives it a name for errors and reports of hangs.
    pub fn set_name(&self, name: &str) {
        enter(|engine| engine.comms[self.id].name = name.to_owned());
    }

    /// Ends the whole job with `code` as its exit status.
    pub fn abort(&self, code: i32) -> ! {
        ferry_bootstrap::abort_on_request(code)
    }

    /// Runs the constructor `name`, which leaves no rank out.
    pub(crate) fn make(
        &self,
        name: &'static str,
        body: impl FnOnce(&mut Entered<'static>) -> ferry_engine::Result<Option<CommId>>,
    ) -> Result<Self> {
        call(name, |engine| {
            let id = body(engine)?.expect("every rank is in the new communicator");
            engine.note_origin(id, name, Some(self.id));
            Self::new(engine, id)
        })
    }
}

/// Waits for nobody. Operations under way go on.
impl Drop for Comm {
    fn drop(&mut self) {
        _ = enter(|engine| engine.free_comm(self.id));
    }
}

/// A rank as the engine takes it. One that is too large stays so, and never becomes a wildcard.
#[inline(always)]
pub(crate) fn engine_rank(rank: usize) -> i32 {
    i32::try_from(rank).unwrap_or(i32::MAX)
}
