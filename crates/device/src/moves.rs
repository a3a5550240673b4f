//! Queueing the copies between a program's items and their packed bytes.

use crate::cuda::kernels::{MOVES_PER_LAUNCH, UNITS, move_name};
use crate::cuda::{Allocation, Current, Module};
use crate::workplace::{self, Queue};
use crate::{Items, Result};

/// A run of this size is worth a copy of its own, even where a kernel could take it along with others.
const LONG_RUN: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Pack,
    Unpack,
}

/// `count` rows of `width` bytes.
#[derive(Clone, Copy)]
pub(crate) struct Move {
    pub from: usize,
    pub to: usize,
    pub from_stride: isize,
    pub to_stride: isize,
    pub width: usize,
    pub count: usize,
}

impl Items<'_> {
    /// Copies `source` here without the host's help, if one of the two is a run in one allocation, and both
    /// are in one context. False if they are not.
    ///
    /// # Safety
    /// Both are equally long, and lent for this call.
    pub unsafe fn copy_on_device(self, source: Self) -> Result<bool> {
        let (Some(home), Some(other)) = (self.home(), source.home()) else { return Ok(false) };
        let whole = |items: Self, home: &Allocation| {
            items.run().filter(|start| home.range.contains(&(start + items.len - 1)))
        };
        let (items, packed, direction) = match (whole(source, &other), whole(self, &home)) {
            _ if (home.context, home.ordinal) != (other.context, other.ordinal) => {
                return Ok(false);
            }
            (Some(packed), _) => (self, packed, Direction::Unpack),
            (None, Some(packed)) => (source, packed, Direction::Pack),
            (None, None) => return Ok(false),
        };
        workplace::at(&home, |current, place| {
            // SAFETY: the caller's promise.
            unsafe { place.queue.add(current, items, packed, direction) }?;
            current.finish(place.queue.stream).map(|()| true)
        })
    }
}

impl Queue {
    /// # Safety
    /// The items, and as many bytes at `packed`, which this context's kernels can reach, are lent until
    /// the stream has come that far.
    pub unsafe fn add(
        &self,
        current: &Current,
        items: Items,
        packed: usize,
        direction: Direction,
    ) -> Result<()> {
        let is_run = items.run().is_some();
        let mut mover =
            Mover { queue: self, current, direction, is_run, last: None, batch: Vec::new() };
        let mut outcome = Ok(());
        items.datatype.patterns(items.start, items.len, |pattern| {
            let rows = Move {
                from: items.base.wrapping_add_signed(pattern.at),
                to: packed + pattern.packed_at,
                from_stride: pattern.stride,
                to_stride: pattern.packed_stride as isize,
                width: pattern.length,
                count: pattern.count,
            };
            if outcome.is_ok() {
                outcome = mover.add(rows);
            }
        });
        outcome.and_then(|()| mover.launch())
    }
}

/// Its moves lead from the items to the packed bytes, until they are given to the driver.
struct Mover<'a> {
    queue: &'a Queue,
    current: &'a Current,
    direction: Direction,
    is_run: bool,
    /// The allocation that the last move lay in.
    last: Option<Allocation>,
    batch: Vec<(Module, Move)>,
}

impl Mover<'_> {
    fn add(&mut self, rows: Move) -> Result<()> {
        let last_row = rows.row(rows.count - 1).from;
        let (low, end) = (rows.from.min(last_row), rows.from.max(last_row) + rows.width);
        if let Some(allocation) = self.allocation_at(low).filter(|it| end <= it.range.end) {
            let is_long = rows.count == 1 && (self.is_run || rows.width >= LONG_RUN);
            if let Some(kernels) = self.queue.kernels_for(&allocation).filter(|_| !is_long) {
                self.batch.push((kernels, self.directed(rows)));
                return if self.batch.len() == MOVES_PER_LAUNCH { self.launch() } else { Ok(()) };
            }
            // SAFETY: promised to `Queue::add`.
            let copy_rows =
                || unsafe { self.current.copy_rows(self.directed(rows), self.queue.stream) };
            if rows.count > 1 && copy_rows()? {
                return Ok(());
            }
        }
        (0..rows.count).try_for_each(|index| self.add_run(rows.row(index)))
    }

    /// The driver refuses a copy that leaves its allocation. That is right unless it goes on in a neighbour,
    /// as a type of addresses may.
    fn add_run(&mut self, mut run: Move) -> Result<()> {
        while run.width > 0 {
            let end = self.allocation_at(run.from).map(|it| it.range.end);
            let is_cut =
                |&end: &usize| end < run.from + run.width && self.allocation_at(end).is_some();
            let room = end.filter(is_cut).map(|end| end - run.from);
            let (len, Move { from, to, .. }) =
                (run.width.min(room.unwrap_or(run.width)), self.directed(run));
            // SAFETY: promised to `Queue::add`.
            unsafe { self.current.copy(from, to, len, self.queue.stream) }?;
            run = Move { from: run.from + len, to: run.to + len, width: run.width - len, ..run };
        }
        Ok(())
    }

    fn launch(&mut self) -> Result<()> {
        let Some(&(kernels, _)) = self.batch.first() else { return Ok(()) };
        let bits = self.batch.iter().fold(0, |bits, (_, it)| {
            bits | it.from | it.to | it.width | (it.from_stride | it.to_stride) as usize
        });
        let unit = UNITS.into_iter().find(|unit| bits % unit == 0).unwrap_or(1);
        let (mut table, rows) = ([[0; 6]; MOVES_PER_LAUNCH], self.batch.len());
        for (entry, (_, it)) in table.iter_mut().zip(self.batch.drain(..)) {
            let (strides, width) =
                ([it.from_stride, it.to_stride].map(|it| it as usize), it.width / unit);
            *entry = [it.from, it.to, strides[0], strides[1], width, width * it.count];
        }
        let shape = (rows, table.iter().map(|entry| entry[5]).max().unwrap_or(0));
        // SAFETY: promised to `Queue::add`.
        unsafe {
            self.current.launch(
                (kernels, &move_name(unit)),
                shape,
                table.as_flattened(),
                self.queue.stream,
            )
        }
    }

    fn allocation_at(&mut self, address: usize) -> Option<Allocation> {
        if self.last.as_ref().is_none_or(|last| !last.range.contains(&address)) {
            self.last = self.current.driver().device_allocation_at(address);
        }
        self.last.clone()
    }

    fn directed(&self, rows: Move) -> Move {
        let Move { from, to, from_stride, to_stride, .. } = rows;
        match self.direction {
            Direction::Pack => rows,
            Direction::Unpack => {
                Move { from: to, to: from, from_stride: to_stride, to_stride: from_stride, ..rows }
            }
        }
    }
}

impl Move {
    fn row(self, index: usize) -> Self {
        let step = |start: usize, stride: isize| start.wrapping_add_signed(stride * index as isize);
        Self {
            from: step(self.from, self.from_stride),
            to: step(self.to, self.to_stride),
            count: 1,
            ..self
        }
    }
}
