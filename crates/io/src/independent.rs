//! A transfer that one rank makes alone.

use std::ops::Range;

use ferry_engine::{Buffer, Entered, Result};

use crate::disk::Disk;
use crate::hints::Hints;
use crate::layout::Stretch;
use crate::stage::Stage;
use crate::turns::Turns;
use crate::{Direction, mapping};

/// Runs that lie further apart than this are each worth a read of their own.
const SPARSE: u64 = 8 << 10;

/// The bytes of `data`, to be moved to or from `stretch` of a file.
pub(crate) struct Transfer<'a> {
    pub disk: &'a Disk,
    pub turns: &'a Turns,
    pub hints: Hints,
    pub is_atomic: bool,
    pub direction: Direction,
    pub stretch: Stretch,
    /// The usual length of the stretch's runs, if they ascend.
    pub grain: Option<usize>,
    pub data: Buffer,
}

impl Transfer<'_> {
    /// Gives the bytes moved, which are fewer than asked only where a read meets the end of the file.
    pub fn run_alone(&self, engine: &mut Entered<'_>, stage: &mut Stage) -> Result<usize> {
        if self.stretch.len == 0 {
            return Ok(0);
        }
        self.on_disk(engine, || self.move_data(stage))
    }

    /// The same, once it is this transfer's turn.
    pub fn move_data(&self, stage: &mut Stage) -> Result<usize> {
        let runs = self.grain.map_or(0, |grain| self.stretch.len / grain);
        let suits =
            |test: fn(&Range<u64>, usize) -> bool| runs > 1 && test(&self.stretch.hull(), runs);
        match self.direction {
            _ if self.stretch.len == 0 => Ok(0),
            Direction::Read if suits(is_crowded) => self.read_staged(stage),
            Direction::Read => self.read_runs(),
            Direction::Write
                if self.may_map() && suits(mapping::pays) && self.write_mapped()? =>
            {
                Ok(self.stretch.len)
            }
            Direction::Write => self.write_runs(),
        }
    }

    /// Runs `work`, which may be repeated, when this transfer may touch the disk.
    pub fn on_disk<R>(
        &self,
        engine: &mut Entered<'_>,
        work: impl FnMut() -> Result<R>,
    ) -> Result<R> {
        self.turns.access(engine, self.disk, self.direction, self.is_atomic, work)
    }

    pub fn may_map(&self) -> bool {
        // A fault in the mapping must not strike in the middle of a copy from the GPU.
        self.hints.maps_writes && self.disk.can_map() && !self.data.is_on_device()
    }

    /// As much of the stretch, from byte `done` on, as lies within `span` bytes of the file.
    fn next_piece(&self, done: usize, span: u64) -> Stretch {
        let rest = self.stretch.part(done, self.stretch.len - done);
        rest.part(0, rest.bytes_before(rest.hull().start + span))
    }

    fn read_staged(&self, stage: &mut Stage) -> Result<usize> {
        let mut done = 0;
        while done < self.stretch.len {
            let piece = self.next_piece(done, self.hints.buffer_size as u64);
            stage.move_to(piece.hull());
            let present = piece.part(0, piece.bytes_before(stage.load(self.disk)?));
            // SAFETY: the buffer is dropped at once.
            self.data.slice(done, present.len).copy_from(&unsafe { stage.buffer(&present) });
            done += present.len;
            if present.len < piece.len {
                break;
            }
        }
        Ok(done)
    }

    /// Gives whether it wrote everything.
    fn write_mapped(&self) -> Result<bool> {
        let mut done = 0;
        while done < self.stretch.len {
            let piece = self.next_piece(done, mapping::WINDOW);
            let (hull, data) = (piece.hull(), self.data.slice(done, piece.len));
            let last = data.slice(piece.len - 1, 1).to_vec()[0];
            // SAFETY: the mapping holds the piece, and the buffer is dropped at once.
            let copy = |base| unsafe { piece.in_image(base, hull.start) }.copy_from(&data);
            if !mapping::store(self.disk, hull.clone(), last, copy)? {
                return Ok(false);
            }
            done += piece.len;
        }
        Ok(true)
    }

    fn write_runs(&self) -> Result<usize> {
        self.in_batches(|piece, data| {
            let packed;
            let bytes = match data.dense() {
                // SAFETY: a dense buffer is that many bytes, lent for this call.
                Some(base) => unsafe { std::slice::from_raw_parts(base, data.len()) },
                None => {
                    packed = data.to_vec();
                    &packed
                }
            };
            each_run(piece, |offset, run| {
                self.disk.write(offset, &bytes[run.clone()]).map(|()| run.len())
            })
        })
    }

    fn read_runs(&self) -> Result<usize> {
        self.in_batches(|piece, data| {
            let read_into = |bytes: &mut [u8]| {
                each_run(piece, |offset, run| self.disk.read(offset, &mut bytes[run]))
            };
            if let Some(base) = data.dense() {
                // SAFETY: a dense buffer is that many bytes, lent for this call to be written.
                return read_into(unsafe { std::slice::from_raw_parts_mut(base, data.len()) });
            }
            let mut packed = vec![0; data.len()];
            read_into(&mut packed).inspect(|&count| data.fill_from(&packed[..count]))
        })
    }

    /// Cuts scattered memory into batches small enough to pack, and stops at one that falls short.
    fn in_batches(
        &self,
        mut transfer: impl FnMut(&Stretch, Buffer) -> Result<usize>,
    ) -> Result<usize> {
        let batch =
            if self.data.dense().is_some() { self.stretch.len } else { self.hints.buffer_size };
        for done in (0..self.stretch.len).step_by(batch) {
            let len = batch.min(self.stretch.len - done);
            let moved = transfer(&self.stretch.part(done, len), self.data.slice(done, len))?;
            if moved < len {
                return Ok(done + moved);
            }
        }
        Ok(self.stretch.len)
    }
}

/// Whether so many runs in `range` are better read together.
fn is_crowded(range: &Range<u64>, runs: usize) -> bool {
    runs > 2 && (range.end - range.start) / (runs as u64) < SPARSE
}

/// Gives `transfer` each run's offset in the file and range in the stretch, until one falls short or fails.
fn each_run(
    stretch: &Stretch,
    mut transfer: impl FnMut(u64, Range<usize>) -> Result<usize>,
) -> Result<usize> {
    let (mut asked, mut moved) = (0, Ok(0));
    stretch.runs(|offset, length| {
        if moved.as_ref().is_ok_and(|&moved| moved == asked) {
            moved = transfer(offset, asked..asked + length).map(|more| asked + more);
        }
        asked += length;
    });
    moved
}
