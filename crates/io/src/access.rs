//! Reading, writing and the file pointers.

use ferry_engine::{Buffer, Entered, Result, error};

use crate::independent::Transfer;
use crate::{File, Memory, View};

/// One of the standard's data access calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Which way data moves.
    pub direction: Direction,
    /// Where in the view it begins.
    pub position: Position,
    /// Whether all ranks take part and may wait for each other. At the shared pointer, they go in rank order.
    pub is_collective: bool,
}

/// Which way data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file.
    Read,
    /// To the file.
    Write,
}

/// Where in the view an access begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// So many etypes in.
    At(i64),
    /// At this rank's file pointer, which moves on.
    Individual,
    /// At the file pointer that all ranks share, which moves on.
    Shared,
}

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The file pointer.
    Current,
    /// The end of the file.
    End,
}

impl File {
    /// Reads or writes `memory`, and gives how many of its packed bytes moved. That is all of them,
    /// except where a read meets the end of the file.
    pub fn transfer(
        &self,
        engine: &mut Entered<'_>,
        access: Access,
        memory: &Memory,
    ) -> Result<usize> {
        self.check_access(access)?;
        self.backlog.finish(engine);
        let view = self.view();
        let representation = &view.representation;
        if representation.is_native() {
            return self.transfer_bytes(engine, access, &view, memory.buffer.clone());
        }
        let converted = engine.unlocked(|| {
            let mut bytes = vec![0; representation.file_bytes(memory)?];
            if access.direction == Direction::Write {
                representation.write(memory, &mut bytes)?;
            }
            Ok(bytes)
        });
        let mut bytes = match converted {
            Ok(bytes) => bytes,
            // The other ranks of a collective still count on this one.
            Err(error) => {
                return self.transfer_bytes(engine, access, &view, Buffer::empty()).and(Err(error));
            }
        };
        // SAFETY: the vector is left alone until the transfer is over.
        let moved = self.transfer_bytes(engine, access, &view, unsafe {
            Buffer::bytes(bytes.as_mut_ptr(), bytes.len())
        })?;
        match access.direction {
            Direction::Read => engine.unlocked(|| representation.read(memory, &mut bytes[..moved])),
            Direction::Write => Ok(memory.buffer.len()),
        }
    }

    /// Begins a split collective. As the standard allows, all its work is done here, so it
    /// already gives what [`end`](Self::end) will.
    pub fn begin(
        &self,
        engine: &mut Entered<'_>,
        access: Access,
        memory: &Memory,
    ) -> Result<usize> {
        if self.state.lock().split.is_some() {
            return Err(error!(Io, "an earlier split collective on this file has not been ended"));
        }
        let moved = self.transfer(engine, access, memory)?;
        self.state.lock().split = Some((access, moved));
        Ok(moved)
    }

    /// Ends a split collective, and gives what [`transfer`](Self::transfer) would have.
    pub fn end(&self, direction: Direction) -> Result<usize> {
        let begun = self.state.lock().split.take_if(|(access, _)| access.direction == direction);
        begun
            .map(|(_, moved)| moved)
            .ok_or_else(|| error!(Io, "no such split collective has begun on this file"))
    }

    /// The individual file pointer, in etypes.
    pub fn position(&self) -> Result<i64> {
        self.check_seekable()?;
        let state = self.state.lock();
        Ok(state.view.offset_at(state.position))
    }

    /// Moves the individual file pointer.
    pub fn seek(&self, engine: &mut Entered<'_>, offset: i64, whence: Whence) -> Result<()> {
        if matches!(whence, Whence::End) {
            self.finish_transfers(engine);
        }
        let position = self.target(offset, whence, self.position()?)?;
        self.state.lock().position = position;
        Ok(())
    }

    /// The shared file pointer, in etypes.
    pub fn shared_position(&self, engine: &mut Entered<'_>) -> Result<i64> {
        Ok(self.view().offset_at(self.shared.advance(engine, 0)?))
    }

    /// Collective: moves the shared file pointer.
    pub fn seek_shared(&self, engine: &mut Entered<'_>, offset: i64, whence: Whence) -> Result<()> {
        self.check_seekable()?;
        if matches!(whence, Whence::End) {
            self.finish_transfers(engine);
        }
        self.team.check_same(engine, "the offset", offset)?;
        self.team.on_leader(engine, |engine| {
            let position = self.target(offset, whence, self.shared_position(engine)?)?;
            self.shared.set(engine, position)
        })
    }

    pub(crate) fn check_access(&self, access: Access) -> Result<()> {
        match access.direction {
            Direction::Read => self.check_readable()?,
            Direction::Write => self.check_writable()?,
        }
        if access.position == Position::Shared { Ok(()) } else { self.check_seekable() }
    }

    fn target(&self, offset: i64, whence: Whence, current: i64) -> Result<usize> {
        let view = self.view();
        let base = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => view.offset_at(view.tiling.bytes_before(self.size()?)),
        };
        view.position_of(base.saturating_add(offset))
    }

    /// Moves `data`, which is in the file's representation.
    fn transfer_bytes(
        &self,
        engine: &mut Entered<'_>,
        access: Access,
        view: &View,
        data: Buffer,
    ) -> Result<usize> {
        let Access { direction, position, is_collective } = access;
        // A view that shows nothing reads as an empty file.
        let len = if view.tiling.tile.size() == 0 && direction == Direction::Read {
            0
        } else {
            data.len()
        };
        let start = self.claim(engine, access, view, len);
        let checked = start.clone().and_then(|start| view.tiling.stretch(start, len));
        let stretch = checked.clone().or_else(|_| view.tiling.stretch(0, 0))?;

        let (hints, is_atomic, mut stage) = {
            let mut state = self.state.lock();
            (state.hints, state.is_atomic, std::mem::take(&mut state.stage))
        };
        let (grain, data) = (view.grain(&stretch), data.slice(0, stretch.len));
        let transfer = Transfer {
            disk: &self.disk,
            turns: &self.turns,
            hints,
            is_atomic,
            direction,
            stretch,
            grain,
            data,
        };
        let moved = if is_collective && position != Position::Shared && self.team.size > 1 {
            transfer.run_together(engine, &self.team, &mut stage)
        } else {
            transfer.run_alone(engine, &mut stage)
        };
        let moved = checked.and(moved);

        let mut state = self.state.lock();
        state.stage = stage;
        if let (Position::Individual, Ok(start)) = (position, start) {
            let reached = start + moved.as_ref().map_or(0, |&moved| moved);
            if reached < start.saturating_add(len) {
                state.position = reached;
            }
        }
        moved
    }

    /// Where `len` bytes begin in the stream. A file pointer moves past them at once, for other threads' sake.
    pub(crate) fn claim(
        &self,
        engine: &mut Entered<'_>,
        access: Access,
        view: &View,
        len: usize,
    ) -> Result<usize> {
        match access.position {
            Position::At(offset) => view.position_of(offset),
            Position::Individual => {
                let position = &mut self.state.lock().position;
                Ok(std::mem::replace(position, position.saturating_add(len)))
            }
            Position::Shared if access.is_collective => {
                let lengths = self.team.gather(engine, [len as u64])?;
                let sum = |ranks: usize| {
                    lengths[..ranks].iter().map(|&[len]| len as usize).sum::<usize>()
                };
                let start = if self.team.rank == 0 {
                    self.shared.advance(engine, sum(self.team.size))?
                } else {
                    0
                };
                Ok(self.team.gather(engine, [start as u64])?[0][0] as usize + sum(self.team.rank))
            }
            Position::Shared => self.shared.advance(engine, len),
        }
    }
}
