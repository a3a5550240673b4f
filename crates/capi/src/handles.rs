//! Handles: how each face names the engine's objects.
//!
//! Every handle has an integer form, which is also its Fortran value. A predefined object takes it from the
//! table of constants. Any other has its kind above the 27 bits of its id, and on MPICH's face the top bit set.

use ferry_datatype::{Operator, Predefined};

use crate::HandleStyle;
use crate::prelude::*;

include!(concat!(env!("OUT_DIR"), "/handles.rs"));

/// An id that C programs hold as a handle.
pub(crate) trait Handle: Copy {
    const KIND: HandleKind;

    fn from_bits(bits: u32) -> Self;

    fn object(self) -> Object;
}

macro_rules! handles {
    ($($id:ty => $kind:ident,)*) => {$(
        impl Handle for $id {
            const KIND: HandleKind = HandleKind::$kind;

            #[inline(always)]
            fn from_bits(bits: u32) -> Self {
                <$id>::from_bits(bits)
            }

            #[inline(always)]
            fn object(self) -> Object {
                Object { kind: Self::KIND, bits: self.bits() }
            }
        }
    )*};
}

handles! {
    CommId => Comm,
    GroupId => Group,
    TypeId => Datatype,
    OpId => Op,
    RequestId => Request,
    MessageId => Message,
    InfoId => Info,
    WinId => Win,
    FileId => File,
    ErrhandlerId => Errhandler,
    SessionId => Session,
}

impl HandleKind {
    /// The class of the error that a bad handle of this kind raises.
    pub(crate) fn error(self) -> ErrorClass {
        match self {
            Self::Comm => ErrorClass::Comm,
            Self::Group => ErrorClass::Group,
            Self::Datatype => ErrorClass::Type,
            Self::Op => ErrorClass::Op,
            Self::Request | Self::Message => ErrorClass::Request,
            Self::Info => ErrorClass::Info,
            Self::Errhandler => ErrorClass::Errhandler,
            Self::Session => ErrorClass::Session,
            Self::Win => ErrorClass::Win,
            Self::File => ErrorClass::File,
        }
    }

    /// Starts at 2, since MPICH's pair types would pass for objects with the tag 1.
    #[inline(always)]
    const fn tag(self) -> u32 {
        (self as u32 + 2) << ID_BITS
    }

    #[inline(always)]
    fn tag_on(self, face: &Face) -> u32 {
        self.tag() | u32::from(matches!(face.handles, HandleStyle::Int)) << 31
    }
}

const ID_BITS: u32 = 27;

/// A handle of any kind, null ones included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Object {
    pub kind: HandleKind,
    pub bits: u32,
}

impl Object {
    #[inline(always)]
    pub const fn null(kind: HandleKind) -> Self {
        Self { kind, bits: 0 }
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.bits == 0
    }

    /// The id, if this is an object of that kind.
    #[inline(always)]
    pub fn id<T: Handle>(self) -> Option<T> {
        (self.kind == T::KIND && !self.is_null()).then(|| T::from_bits(self.bits))
    }

    /// A key for what is noted about an object, under which its successor replaces what a freed one left.
    pub fn slot(self) -> (HandleKind, usize) {
        (self.kind, ferry_engine::Key::index(CommId::from_bits(self.bits)))
    }

    /// The name of a predefined handle.
    pub fn name(self) -> Option<&'static str> {
        NAMED[self.kind as usize]
            .iter()
            .find(|named| named.bits == self.bits)
            .map(|named| named.name)
    }

    /// The name of the C handle `word`, if it is a predefined one of `kind`.
    pub fn name_of(face: &Face, kind: HandleKind, word: Word) -> Option<&'static str> {
        let matches = |named: &&Named| Self { kind, bits: named.bits }.encode(face) == word;
        NAMED[kind as usize].iter().find(matches).map(|named| named.name)
    }

    /// What the C handle `word` names, unless it is no handle of `kind`. The object may have been freed.
    #[inline(always)]
    pub fn decode(face: &Face, kind: HandleKind, word: Word) -> Option<Self> {
        let world = CommId::WORLD.object();
        if kind == HandleKind::Comm && word == world.encode(face) {
            return Some(world);
        }
        match face.handles {
            HandleStyle::Int => Self::from_integer(face, kind, word as i32),
            HandleStyle::Pointer => Self::from_wide_integer(face, kind, word),
            HandleStyle::Address(_) if word & 1 == 1 => {
                Self::tagged(kind, (word >> 1) as u32 ^ kind.tag())
            }
            HandleStyle::Address(_) if word < 4096 || word % 8 != 0 => None,
            HandleStyle::Address(_) => {
                // SAFETY: an even handle is the address of a predefined object, or of the program's copy of one.
                let first_word = unsafe { *(word as *const u32) };
                Self::tagged(kind, first_word ^ kind.tag())
            }
        }
    }

    /// The C handle. It can be passed by value or by address on any face, whatever the handle's width.
    #[inline(always)]
    pub fn encode(self, face: &Face) -> Word {
        let integer = self.to_integer(face);
        match face.handles {
            HandleStyle::Int | HandleStyle::Pointer => integer as Word,
            HandleStyle::Address(_) if integer >> ID_BITS != 0 => (integer as Word) << 1 | 1,
            HandleStyle::Address(address) => address(self.kind, integer),
        }
    }

    /// What the integer form of a handle names.
    #[inline(always)]
    pub fn from_integer(face: &Face, kind: HandleKind, integer: i32) -> Option<Self> {
        Self::from_wide_integer(face, kind, integer as Word)
    }

    #[inline(always)]
    fn from_wide_integer(face: &Face, kind: HandleKind, integer: Word) -> Option<Self> {
        let bits = (integer ^ kind.tag_on(face) as i32 as Word) as usize;
        if bits >> ID_BITS == 0 {
            return Some(Self { kind, bits: bits as u32 });
        }
        let (known, bits) =
            LOOKUPS[face.flavor as usize][kind as usize].by_slot[slot(integer as i32)];
        if known as Word == integer {
            // SAFETY: only vacant slots hold no bits, and they equal nothing that is looked for.
            unsafe { std::hint::assert_unchecked(bits != 0) };
            return Some(Self { kind, bits: bits.into() });
        }
        std::hint::cold_path();
        (integer == NULLS[face.flavor as usize][kind as usize] as Word).then_some(Self::null(kind))
    }

    /// The integer form of the handle.
    #[inline(always)]
    pub fn to_integer(self, face: &Face) -> i32 {
        if self.is_null() {
            std::hint::cold_path();
            return NULLS[face.flavor as usize][self.kind as usize];
        }
        if self.kind == HandleKind::Comm && self.bits == CommId::WORLD.bits() {
            return WORLDS[face.flavor as usize];
        }
        let by_bits = &LOOKUPS[face.flavor as usize][self.kind as usize].by_bits;
        match by_bits.get(self.bits as usize) {
            Some(&Some(integer)) if self.kind as u8 != HandleKind::Request as u8 => integer,
            _ => (self.bits | self.kind.tag_on(face)) as i32,
        }
    }

    #[inline(always)]
    fn tagged(kind: HandleKind, bits: u32) -> Option<Self> {
        (bits >> ID_BITS == 0).then_some(Self { kind, bits })
    }
}

/// The contents of the exported object that is the `index`th predefined handle of `kind`.
pub const fn predefined_object<const WORDS: usize>(kind: HandleKind, index: usize) -> [u64; WORDS] {
    let mut contents = [0; WORDS];
    contents[0] = (kind.tag() | NAMED[kind as usize][index].bits) as u64;
    contents
}

/// A predefined handle.
struct Named {
    name: &'static str,
    bits: u32,
    integers: [Option<i32>; 3],
}

/// The predefined handles of one kind on one face, indexed both ways.
#[derive(Clone, Copy)]
struct Lookup {
    /// A vacant slot holds an integer that belongs in another, and so equals none that is looked for.
    by_slot: [(i32, u8); 256],
    by_bits: [Option<i32>; 128],
}

/// A hash under which no two predefined handles of a kind collide, on any face.
#[inline(always)]
const fn slot(integer: i32) -> usize {
    (integer ^ integer >> 24) as u8 as usize
}

const NULLS: [[i32; KINDS]; 3] = {
    let mut nulls = [[0; KINDS]; 3];
    let mut cell = 0;
    while cell < 3 * KINDS {
        nulls[cell % 3][cell / 3] = NAMED[cell / 3][0].integers[cell % 3].unwrap();
        cell += 1;
    }
    nulls
};

/// `MPI_COMM_WORLD`, as a constant that hot calls compare with before they look anything up.
const WORLDS: [i32; 3] = {
    let world = &NAMED[HandleKind::Comm as usize][1];
    assert!(world.bits == CommId::WORLD.bits());
    [world.integers[0].unwrap(), world.integers[1].unwrap(), world.integers[2].unwrap()]
};

static LOOKUPS: [[Lookup; KINDS]; 3] = {
    let mut by_slot = [(0, 0); 256];
    by_slot[0].0 = 1;
    let mut lookups = [[Lookup { by_slot, by_bits: [None; 128] }; KINDS]; 3];
    let mut cell = 0;
    while cell < 3 * KINDS {
        let (lookup, mut rest) = (&mut lookups[cell % 3][cell / 3], NAMED[cell / 3]);
        while let [named, others @ ..] = rest {
            if let (Some(integer), 1..) = (named.integers[cell % 3], named.bits) {
                assert!(
                    slot(lookup.by_slot[slot(integer)].0) != slot(integer),
                    "two predefined handles share a slot"
                );
                lookup.by_slot[slot(integer)] = (integer, named.bits as u8);
                lookup.by_bits[named.bits as usize] = Some(integer);
            }
            rest = others;
        }
        cell += 1;
    }
    lookups
};
