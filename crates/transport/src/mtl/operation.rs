//! The adapter's record of a send or receive, and the tags that it uses.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::tagged::{HEADROOM, Prefix, Ticket};
use crate::{Header, PeerId, Token};

/// No endpoint sends a longer payload in a frame and all have room for it, whatever their settings.
pub const MAX_FRAGMENT: usize = 64 << 10;
pub const MAX_FRAME: usize = size_of::<Header>() + MAX_FRAGMENT;

pub const WORD: usize = size_of::<u64>();
/// How many bits of a word a [`Label`] takes.
pub const LABEL_BITS: u32 = 47;

pub const MAX_RANKS: u32 = 1 << 24;
/// Frames are numbered modulo this.
pub const SEQUENCE: u16 = 1 << 9;

/// What any tag but a bulk transfer's says.
#[derive(Clone, Copy)]
pub struct Label {
    pub kind: Kind,
    pub sender: PeerId,
    pub sequence: u16,
    /// How many more frames the sender has consumed.
    pub credits: u16,
    /// A bit for each word of the header that is left out, being that of the frame before.
    pub repeats: u8,
}

/// All but `Frame` are notices, which have no header and no number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Frame,
    /// Its payload is [frames](super::bundles), or nothing if it only returns credits.
    Bundle,
    /// The sender wants to end, and so needs its credits back at once.
    Finishing,
    /// The sender has closed its endpoint.
    Goodbye,
}

impl Label {
    pub fn notice(kind: Kind, sender: PeerId, credits: u16) -> Self {
        Self { kind, sender, sequence: 0, credits, repeats: 0b111 }
    }

    /// The size of the header's words that go with it.
    #[inline(always)]
    pub fn words_len(self) -> usize {
        [24, 16, 16, 8, 16, 8, 8, 0][usize::from(self.repeats) % 8]
    }

    #[inline]
    pub fn tag(self) -> u64 {
        u64::from(self.sender)
            | u64::from(self.sequence) << 24
            | u64::from(self.credits) << 33
            | (self.kind as u64) << 42
            | u64::from(self.repeats) << 44
    }

    #[inline]
    pub fn of(tag: u64) -> Self {
        let kinds = [Kind::Frame, Kind::Bundle, Kind::Finishing, Kind::Goodbye];
        Self {
            kind: kinds[(tag >> 42) as usize % kinds.len()],
            sender: tag as u32 % MAX_RANKS,
            sequence: (tag >> 24) as u16 % SEQUENCE,
            credits: (tag >> 33) as u16 % SEQUENCE,
            repeats: (tag >> 44) as u8 % 8,
        }
    }
}

impl From<Label> for Prefix {
    fn from(label: Label) -> Self {
        Self { words: [label.tag(), 0, 0, 0], count: 1 }
    }
}

#[derive(Clone, Copy)]
pub enum Purpose {
    /// Takes the next frame or notice from anyone.
    Listen,
    /// Holds copies of frames that were not taken as they came.
    Shelf,
    Frame,
    Notice,
    BulkOut(Progress),
    /// A bulk transfer that its receiver has not asked for yet.
    Push(Token),
    BulkIn(Progress),
}

/// A bulk transfer goes in pieces that the library can take, one after another.
#[derive(Clone, Copy)]
pub struct Progress {
    pub token: Token,
    pub done: usize,
    pub len: usize,
}

#[repr(C)]
pub struct Operation {
    pub ticket: Ticket,
    pub purpose: Purpose,
    pub peer: PeerId,
    /// How many frames that have arrived are in its room.
    pub frames: u32,
    /// Where a frame is kept. Pages that no frame has reached cost no memory.
    room: Box<[MaybeUninit<Line>]>,
}

/// Copies are fastest between aligned places. A room's first line is its [`HEADROOM`].
#[repr(C, align(64))]
struct Line([u8; 64]);

const _: () = assert!(HEADROOM <= size_of::<Line>());

/// An operation of a [`Pool`]. A raw pointer, since the library writes to it too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Handle(NonNull<Operation>);

impl Handle {
    #[inline]
    pub fn ticket(self) -> NonNull<Ticket> {
        self.0.cast()
    }

    /// # Safety
    /// `ticket` came from [`Self::ticket`].
    #[inline]
    pub unsafe fn of(ticket: NonNull<Ticket>) -> Self {
        Self(ticket.cast())
    }
}

impl Deref for Handle {
    type Target = Operation;

    #[inline]
    fn deref(&self) -> &Operation {
        // SAFETY: handles stay inside the adapter, whose pool outlives them.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for Handle {
    #[inline]
    fn deref_mut(&mut self) -> &mut Operation {
        // SAFETY: as above, and an operation is in one place at a time.
        unsafe { self.0.as_mut() }
    }
}

/// Grows to the most operations that were ever open at once.
#[derive(Default)]
pub struct Pool {
    all: Vec<Handle>,
    with_room: Vec<Handle>,
    bare: Vec<Handle>,
}

impl Pool {
    /// An operation whose ticket points at room for a frame, if its purpose needs that.
    #[inline]
    pub fn take(&mut self, purpose: Purpose, peer: PeerId) -> Handle {
        let needs_room =
            !matches!(purpose, Purpose::BulkOut(_) | Purpose::Push(_) | Purpose::BulkIn(_));
        let free = if needs_room { &mut self.with_room } else { &mut self.bare };
        let mut operation = free.pop().unwrap_or_else(|| self.grow(needs_room));
        (operation.purpose, operation.peer) = (purpose, peer);
        operation.ticket.data = operation.room.as_mut_ptr().wrapping_add(1).cast();
        operation
    }

    #[inline]
    pub fn give_back(&mut self, operation: Handle) {
        if operation.room.is_empty() { &mut self.bare } else { &mut self.with_room }
            .push(operation);
    }

    #[cold]
    fn grow(&mut self, needs_room: bool) -> Handle {
        let operation = Box::new(Operation {
            ticket: Ticket {
                scratch: [0; 8],
                tag: 0,
                data: std::ptr::null_mut(),
                len: 0,
                prefix: Prefix::default(),
            },
            purpose: Purpose::Notice,
            peer: 0,
            frames: 0,
            room: Box::new_uninit_slice(if needs_room {
                1 + MAX_FRAME.div_ceil(size_of::<Line>())
            } else {
                0
            }),
        });
        *self.all.push_mut(Handle(NonNull::from(Box::leak(operation))))
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: each was leaked once, and the library has been closed.
        self.all.iter().for_each(|handle| drop(unsafe { Box::from_raw(handle.0.as_ptr()) }));
    }
}
