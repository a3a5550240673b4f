//! A transfer that one rank makes alone.

use std::ops::Range;

use ferry_engine::{Buffer, Result};

use crate::Direction;
use crate::disk::{Disk, Exclude};
use crate::hints::Hints;
use crate::layout::Stretch;
use crate::stage::{Care, Stage};

/// Runs that lie further apart than this are each worth a system call.
const SPARSE: u64 = 8 << 10;

/// The bytes of `data`, to be moved to or from `stretch` of a file.
pub(crate) struct Transfer<'a> {
    pub disk: &'a Disk,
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
    pub fn run_alone(&self, stage: &mut Stage) -> Result<usize> {
        if self.stretch.len == 0 {
            return Ok(0);
        }
        let range = if self.grain.is_some() { self.stretch.hull() } else { self.stretch.bounds() };
        let writes = self.direction == Direction::Write;
        let mut run = || match self.grain {
            _ if writes && !self.care().may_sieve => self.run_by_run(range.clone()),
            Some(grain) if is_crowded(&range, self.stretch.len / grain) => self.staged(stage),
            _ => self.run_by_run(range.clone()),
        };
        match (self.is_atomic, writes) {
            (false, _) => run(),
            (true, true) => self.disk.locked(range.clone(), Exclude::Everyone, run),
            (true, false) => self.disk.locked(range.clone(), Exclude::Exclusive, run),
        }
    }

    pub fn care(&self) -> Care {
        Care {
            may_sieve: self.hints.sieves_writes && self.disk.can_sieve(),
            is_locked: self.is_atomic,
        }
    }

    fn staged(&self, stage: &mut Stage) -> Result<usize> {
        let mut done = 0;
        while done < self.stretch.len {
            let rest = self.stretch.part(done, self.stretch.len - done);
            let piece =
                rest.part(0, rest.bytes_before(rest.hull().start + self.hints.buffer_size as u64));
            stage.move_to(piece.hull());
            if self.direction == Direction::Write {
                // SAFETY: the buffer is dropped at once.
                unsafe { stage.buffer(&piece) }.copy_from(&self.data.slice(done, piece.len));
                stage.mark(&piece);
                stage.store(self.disk, self.care())?;
            } else {
                let present = piece.part(0, piece.bytes_before(stage.load(self.disk)?));
                // SAFETY: the buffer is dropped at once.
                self.data.slice(done, present.len).copy_from(&unsafe { stage.buffer(&present) });
                if present.len < piece.len {
                    return Ok(done + present.len);
                }
            }
            done += piece.len;
        }
        Ok(done)
    }

    fn run_by_run(&self, range: Range<u64>) -> Result<usize> {
        match self.direction {
            Direction::Write => self.care().write_exactly(self.disk, range, || self.write_runs()),
            Direction::Read => self.read_runs(),
        }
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

/// Whether so many runs in `range` are better moved together.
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
