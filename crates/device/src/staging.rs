//! Moving data between a GPU and ordinary memory, by way of pieces of pinned memory.
//!
//! The GPU fills or empties one piece while the processor works on another. A message keeps two pieces from
//! fragment to fragment. If none is free it goes on with the two that no message may keep, so none waits.

use crate::cuda::{Current, Event, Stream};
use crate::moves::Direction;
use crate::workplace::{self, Workplace};
use crate::{Items, Result};
use std::ops::Range;

/// The size of a piece of pinned memory.
pub const PIECE: usize = 512 << 10;
/// The pieces that every call gives back before it returns.
const RESERVED: usize = 2;

/// Names a message that is read or written a fragment at a time, for as long as that lasts.
pub type Transfer = u32;

/// Part of a message, in ordinary memory.
#[derive(Clone, Copy)]
pub struct Fragment {
    pub transfer: Transfer,
    /// In the message's packed bytes.
    pub offset: usize,
    pub bytes: *mut u8,
    pub len: usize,
}

pub(crate) struct Pool(Vec<Piece>);

struct Piece {
    address: usize,
    /// Follows the last copy to or from here.
    event: Event,
    is_in_flight: bool,
    /// The message that keeps it, and which of its packed bytes are here.
    keeper: Option<Transfer>,
    holds: Range<usize>,
}

impl Pool {
    pub fn new(current: &Current, bytes: usize) -> Result<Self> {
        let count = (bytes / PIECE).max(RESERVED);
        let start = current.allocate_pinned(count * PIECE)?;
        let piece = |index| {
            let (address, event) = (start + index * PIECE, current.new_event()?);
            Ok(Piece { address, event, is_in_flight: false, keeper: None, holds: 0..0 })
        };
        (0..count).map(piece).collect::<Result<_>>().map(Self)
    }

    pub fn address(&self) -> usize {
        self.0[0].address
    }

    /// Waits for all that a copy on `stream` would now wait for.
    pub fn catch_up(&self, current: &Current, stream: Stream) -> Result<()> {
        current.record(self.0[0].event, stream)?;
        current.wait_for(self.0[0].event)
    }

    fn find(&self, transfer: Transfer, test: impl Fn(&Piece) -> bool) -> Option<usize> {
        self.0.iter().position(|piece| piece.keeper == Some(transfer) && test(piece))
    }

    fn claim(&mut self, transfer: Transfer, holds: Range<usize>) -> Option<usize> {
        let index = (RESERVED..self.0.len()).find(|&index| self.0[index].keeper.is_none())?;
        (self.0[index].keeper, self.0[index].holds) = (Some(transfer), holds);
        Some(index)
    }
}

impl Items<'_> {
    /// Packs all the bytes.
    ///
    /// # Safety
    /// The items are lent for this call, and `to` is writable for their length.
    pub unsafe fn read(self, to: *mut u8) -> Result<()> {
        let Some(home) = self.home() else {
            // SAFETY: the caller's promise, and these bytes are all in ordinary memory.
            unsafe { self.datatype.pack(self.base as *const u8, self.start, to, self.len) };
            return Ok(());
        };
        let pieces = self.len.div_ceil(PIECE);
        workplace::at(&home, |current, place| {
            let mut stage = Stage { current, place, items: self };
            stage.start(0, self.piece(0), Direction::Pack)?;
            for number in 0..pieces {
                if number + 1 < pieces {
                    stage.start(
                        (number + 1) % RESERVED,
                        self.piece(number + 1),
                        Direction::Pack,
                    )?;
                }
                let (from, range) = (stage.settle(number % RESERVED)?, self.piece(number));
                // SAFETY: the piece holds that range, for which the caller has room.
                unsafe { to.add(range.start).copy_from_nonoverlapping(from, range.len()) };
            }
            Ok(())
        })
    }

    /// Unpacks all the bytes.
    ///
    /// # Safety
    /// The items are lent for this call, and `from` is readable for their length.
    pub unsafe fn write(self, from: *const u8) -> Result<()> {
        let Some(home) = self.home() else {
            // SAFETY: the caller's promise, and these bytes are all in ordinary memory.
            unsafe { self.datatype.unpack(self.base as *mut u8, self.start, from, self.len) };
            return Ok(());
        };
        workplace::at(&home, |current, place| {
            let mut stage = Stage { current, place, items: self };
            for number in 0..self.len.div_ceil(PIECE) {
                let (to, range) = (stage.settle(number % RESERVED)?, self.piece(number));
                // SAFETY: the piece has room for that range of the caller's bytes.
                unsafe { to.copy_from_nonoverlapping(from.add(range.start), range.len()) };
                stage.start(number % RESERVED, range, Direction::Unpack)?;
            }
            (0..RESERVED).try_for_each(|index| stage.settle(index).map(drop))
        })
    }

    /// Packs a fragment, and has the GPU start on what follows it.
    ///
    /// # Safety
    /// The items are lent, and stay as they are, until the caller has read all from here to their end, in
    /// order. The fragment is writable, and lies within one aligned [`PIECE`] of the message.
    pub unsafe fn read_ahead(self, fragment: Fragment) -> Result<()> {
        let Fragment { transfer, offset, bytes, len } = fragment;
        let home = self.home().filter(|_| len < self.len);
        let read = |current: &Current, place: &mut Workplace| {
            let mut stage = Stage { current, place, items: self };
            if offset == 0 {
                // An earlier message of that name may have been cut off.
                stage.give_back(transfer)?;
            }
            let Some(index) = stage.fetch(transfer, offset)? else { return Ok(false) };
            let holds = stage.place.pool.0[index].holds.clone();
            if holds.end < self.len {
                stage.fetch(transfer, holds.end)?;
            }
            let from = stage.settle(index)?;
            // SAFETY: the piece holds the fragment, for which the caller has room.
            unsafe { bytes.copy_from_nonoverlapping(from.add(offset - holds.start), len) };
            stage.place.pool.0[index].keeper.take_if(|_| offset + len == holds.end);
            Ok(true)
        };
        match home.map_or(Ok(false), |home| workplace::at(&home, read))? {
            true => Ok(()),
            // SAFETY: the caller's promise.
            false => unsafe { self.part(offset, len).read(bytes) },
        }
    }

    /// Unpacks a fragment, at the latest when it is given one that `is_last`.
    ///
    /// # Safety
    /// The items are lent until then. The fragment is readable, and lies within them unless it is empty.
    pub unsafe fn write_behind(self, fragment: Fragment, is_last: bool) -> Result<()> {
        let Fragment { transfer, offset, bytes, len } = fragment;
        let write = |current: &Current, place: &mut Workplace| {
            let mut stage = Stage { current, place, items: self };
            let index = if len > 0 { stage.make_room(fragment)? } else { None };
            if let Some(piece) = index.map(|index| &mut stage.place.pool.0[index]) {
                let to = (piece.address + piece.holds.len()) as *mut u8;
                // SAFETY: the piece has room for the caller's bytes.
                unsafe { to.copy_from_nonoverlapping(bytes, len) };
                piece.holds.end += len;
            }
            if is_last {
                stage.send_off(transfer)?;
                stage.give_back(transfer)?;
            }
            Ok(index.is_some())
        };
        match self.home().map_or(Ok(false), |home| workplace::at(&home, write))? || len == 0 {
            true => Ok(()),
            // SAFETY: the caller's promise.
            false => unsafe { self.part(offset, len).write(bytes) },
        }
    }

    /// Ends the copies for a message that is cut off, and gives its pieces back.
    pub fn abandon(self, transfer: Transfer) -> Result<()> {
        let give_back = |current: &Current, place: &mut Workplace| {
            Stage { current, place, items: self }.give_back(transfer)
        };
        self.home().map_or(Ok(()), |home| workplace::at(&home, give_back))
    }

    fn piece(self, number: usize) -> Range<usize> {
        number * PIECE..self.len.min((number + 1) * PIECE)
    }
}

/// The pool, at work on some items. Its callers have been lent those for as long as a piece is in flight.
struct Stage<'a> {
    current: &'a Current,
    place: &'a mut Workplace,
    items: Items<'a>,
}

impl Stage<'_> {
    /// Has the GPU fill a piece with `range` of the packed bytes, or empty it there.
    fn start(&mut self, index: usize, range: Range<usize>, direction: Direction) -> Result<()> {
        let (queue, piece) = (&self.place.queue, &mut self.place.pool.0[index]);
        let items = self.items.part(range.start, range.len());
        // SAFETY: the items are lent, and the piece is not touched until it has settled.
        unsafe { queue.add(self.current, items, piece.address, direction) }?;
        piece.is_in_flight = true;
        self.current.record(piece.event, queue.stream)
    }

    /// Waits until the GPU has done with a piece.
    fn settle(&mut self, index: usize) -> Result<*mut u8> {
        let piece = &mut self.place.pool.0[index];
        if std::mem::take(&mut piece.is_in_flight) {
            self.current.wait_for(piece.event)?;
        }
        Ok(piece.address as *mut u8)
    }

    /// The piece that holds the byte at `offset`, or soon will. `None` if none is free.
    fn fetch(&mut self, transfer: Transfer, offset: usize) -> Result<Option<usize>> {
        if let Some(index) = self.place.pool.find(transfer, |it| it.holds.contains(&offset)) {
            return Ok(Some(index));
        }
        let range = offset..self.items.piece(offset / PIECE).end;
        let Some(index) = self.place.pool.claim(transfer, range.clone()) else { return Ok(None) };
        self.start(index, range, Direction::Pack).map(|()| Some(index))
    }

    /// The piece that `fragment` can be appended to. `None` if none is free.
    fn make_room(
        &mut self,
        Fragment { transfer, offset, len, .. }: Fragment,
    ) -> Result<Option<usize>> {
        let fits = |it: &Piece| {
            !it.is_in_flight && it.holds.end == offset && it.holds.len() + len <= PIECE
        };
        if let Some(index) = self.place.pool.find(transfer, fits) {
            return Ok(Some(index));
        }
        if let Some(older) = self.place.pool.find(transfer, |it| it.is_in_flight) {
            self.settle(older)?;
            self.place.pool.0[older].keeper = None;
        }
        self.send_off(transfer)?;
        Ok(if len <= PIECE { self.place.pool.claim(transfer, offset..offset) } else { None })
    }

    /// Has the GPU empty the piece that is being filled.
    fn send_off(&mut self, transfer: Transfer) -> Result<()> {
        let Some(index) = self.place.pool.find(transfer, |it| !it.is_in_flight) else {
            return Ok(());
        };
        self.start(index, self.place.pool.0[index].holds.clone(), Direction::Unpack)
    }

    fn give_back(&mut self, transfer: Transfer) -> Result<()> {
        while let Some(index) = self.place.pool.find(transfer, |_| true) {
            self.settle(index)?;
            self.place.pool.0[index].keeper = None;
        }
        Ok(())
    }
}
