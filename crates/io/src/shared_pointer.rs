//! The file pointer that all ranks share: one word in a window on rank 0. Ranks of that host reach it with
//! the processor's atomics, and no file has to be made for it.

use ferry_datatype::{Operator, Predefined};
use ferry_engine::window::{Memory, Remote, WinId};
use ferry_engine::{Buffer, Entered, OpId, Result, TypeId};

use crate::team::Team;

const WORD: usize = size_of::<u64>();

/// Counts bytes of the view's stream.
pub(crate) struct SharedPointer(WinId);

impl SharedPointer {
    /// Collective; it starts at rank 0's `position`.
    pub fn new(engine: &mut Entered<'_>, team: &Team, position: usize) -> Result<Self> {
        let memory =
            Memory::Allocated { size: if team.rank == 0 { WORD } else { 0 }, alignment: WORD };
        // SAFETY: the window owns its memory.
        let pointer = Self(unsafe { engine.create_window(team.comm, memory, WORD) }?);
        engine.lock_all(pointer.0, false)?;
        team.on_leader(engine, |engine| pointer.set(engine, position))?;
        Ok(pointer)
    }

    /// Moves it on, and gives where it was.
    pub fn advance(&self, engine: &mut Entered<'_>, bytes: usize) -> Result<usize> {
        self.update(engine, Operator::Sum, bytes)
    }

    pub fn set(&self, engine: &mut Entered<'_>, position: usize) -> Result<()> {
        self.update(engine, Operator::Replace, position).map(drop)
    }

    /// Collective.
    pub fn close(&self, engine: &mut Entered<'_>) -> Result<()> {
        engine.unlock_all(self.0).and(engine.free_window(self.0))
    }

    fn update(
        &self,
        engine: &mut Entered<'_>,
        operator: Operator,
        operand: usize,
    ) -> Result<usize> {
        let datatype = TypeId::predefined(Predefined::Uint64);
        let word = Remote { window: self.0, rank: 0, displacement: 0, count: 1, datatype };
        let (operand, mut old) = (operand.to_ne_bytes(), [0; WORD]);
        // SAFETY: both words stay where they are until the flush has completed the operation.
        let (origin, result) = unsafe {
            (Buffer::bytes(operand.as_ptr(), WORD), Buffer::bytes(old.as_mut_ptr(), WORD))
        };
        engine.accumulate(origin, Some(result), word, OpId::predefined(operator))?;
        engine.flush(self.0, 0, true)?;
        Ok(usize::from_ne_bytes(old))
    }
}
