//! Answers to the questions that libraries ask in their inner loops.
//!
//! Each function answers, or does nothing and leaves the call to its body, which alone reports errors.
//! None calls anything, so the exported function saves no registers. They are unsafe as their C functions
//! are: a pointer that is not null leads to what the standard says.

#![allow(clippy::missing_safety_doc, reason = "the module says it for all")]

use std::num::NonZeroU64;

use ferry_datatype::Predefined;
use ferry_engine::{Answers, Posting, Question, Topology};

use crate::lifecycle;
use crate::prelude::*;

/// In the order of their ids, which start at one.
const PREDEFINED_SIZES: [u8; Predefined::ALL.len()] = {
    let (mut sizes, mut index) = ([0; _], 0);
    while index < sizes.len() {
        sizes[index] = Predefined::ALL[index].size() as u8;
        index += 1;
    }
    sizes
};

static ANSWERS: Answers = Answers::new();

/// What the bodies post for the functions here.
#[derive(Clone, Copy)]
pub(crate) enum Topic {
    Rank,
    /// The size of a communicator.
    Ranks,
    /// The size of a datatype.
    Bytes,
    /// The value under this key on a communicator.
    Attribute(i32),
}

impl Topic {
    /// `posting` is part of something that the engine's lock guards, so one thread posts at a time.
    pub(crate) fn post(self, face: &Face, object: Object, value: usize, posting: &mut Posting) {
        ANSWERS.post(self.about(object.encode(face)), value, posting);
    }

    #[inline(always)]
    fn find(self, handle: Word) -> Option<usize> {
        lifecycle::unwatched().and_then(|_| ANSWERS.find(self.about(handle)))
    }

    #[inline(always)]
    fn about(self, handle: Word) -> Question {
        let topic = match self {
            Self::Rank => 1,
            Self::Ranks => 2,
            Self::Bytes => 3,
            Self::Attribute(key) => 1 << 32 | u64::from(key as u32),
        };
        Question { handle: handle as usize, topic: NonZeroU64::new(topic).expect("none is zero") }
    }
}

/// For `MPI_COMM_WORLD` this and the next need no lock, since programs ask from signal handlers.
#[inline(always)]
pub unsafe fn comm_rank(face: &'static Face, _: bool, [comm, rank]: [Word; 2]) -> Option<()> {
    let value = match comm == CommId::WORLD.object().encode(face) {
        true => lifecycle::place()?.0 as usize,
        false => Topic::Rank.find(comm)?,
    };
    // SAFETY: the C caller's promise.
    unsafe { answer(rank, false, value) }
}

#[inline(always)]
pub unsafe fn comm_size(face: &'static Face, _: bool, [comm, size]: [Word; 2]) -> Option<()> {
    let value = match comm == CommId::WORLD.object().encode(face) {
        true => lifecycle::place()?.1 as usize,
        false => Topic::Ranks.find(comm)?,
    };
    // SAFETY: the C caller's promise.
    unsafe { answer(size, false, value) }
}

#[inline(always)]
pub unsafe fn type_size(
    face: &'static Face,
    wide: bool,
    [datatype, size]: [Word; 2],
) -> Option<()> {
    // SAFETY: the C caller's promise.
    unsafe { answer(size, wide, size_of_type(face, datatype)?) }
}

#[inline(always)]
pub unsafe fn get_count(
    face: &'static Face,
    wide: bool,
    [status, datatype, count]: [Word; 3],
) -> Option<()> {
    let (bytes, size) = (CStatus::at_address(face, status).bytes()?, size_of_type(face, datatype)?);
    let items = if size.is_power_of_two() {
        bytes >> size.trailing_zeros()
    } else {
        bytes.checked_div(size)?
    };
    // SAFETY: the C caller's promise.
    unsafe { answer(count, wide, (items * size == bytes).then_some(items)?) }
}

#[inline(always)]
pub unsafe fn cart_rank(
    face: &'static Face,
    _: bool,
    [comm, coords, rank]: [Word; 3],
) -> Option<()> {
    let coords = std::ptr::NonNull::new(coords as *mut i32)?;
    let comm = CommId::from_bits(Object::decode(face, HandleKind::Comm, comm)?.bits);
    let value = lifecycle::unwatched()?.glance(
        #[inline(always)]
        |engine| match engine.comms.get(comm)?.topology.as_deref()? {
            Topology::Grid(grid) => {
                // SAFETY: the C caller gives a coordinate for each axis.
                grid.rank_inside(|axis| unsafe { coords.add(axis).read_unaligned() })
            }
            _ => None,
        },
    )?;
    // SAFETY: the C caller's promise.
    unsafe { answer(rank, false, value) }
}

#[inline(always)]
pub unsafe fn get_attr(
    _: &'static Face,
    _: bool,
    [comm, key, value, flag]: [Word; 4],
) -> Option<()> {
    let found = Topic::Attribute(key as i32).find(comm).filter(|_| value != 0)?;
    // SAFETY: the C caller's promise.
    unsafe { answer(flag, false, 1).map(|()| (value as *mut usize).write_unaligned(found)) }
}

#[inline(always)]
fn size_of_type(face: &Face, datatype: Word) -> Option<usize> {
    let bits = Object::decode(face, HandleKind::Datatype, datatype)?.bits;
    match PREDEFINED_SIZES.get((bits as usize).wrapping_sub(1)) {
        Some(&size) => lifecycle::unwatched().map(|_| size.into()),
        None => Topic::Bytes.find(datatype),
    }
}

#[inline(always)]
unsafe fn answer(place: Word, wide: bool, value: usize) -> Option<()> {
    (place != 0).then_some(())?;
    // SAFETY: the caller's pointer leads to an integer of that width.
    unsafe {
        match wide {
            true => (place as *mut usize).write_unaligned(value),
            false => (place as *mut i32).write_unaligned(value.try_into().ok()?),
        }
    }
    Some(())
}
