//! MPI's constants. Bodies work with the standard ABI's values; a [`Family`] translates at the border.

use std::ops::RangeInclusive;

use ferry_engine::ErrorClass;

use crate::{Face, Word};

include!(concat!(env!("OUT_DIR"), "/constants.rs"));

/// A limit or a sentinel, which is not translated but looked up.
#[derive(Clone, Copy)]
pub struct PerFace([Word; 3]);

impl PerFace {
    /// Its value on `face`.
    #[inline(always)]
    pub const fn on(self, face: &Face) -> Word {
        self.0[face.flavor as usize]
    }
}

/// Integers that stand for the same things under different numbers.
pub struct Family {
    pub(crate) error: ErrorClass,
    passes: Option<RangeInclusive<i32>>,
    bits: bool,
    members: &'static [Member],
}

struct Member {
    name: &'static str,
    values: [Option<i32>; 3],
}

impl Family {
    /// The standard value of what `face` calls `value`, if that is one of the family.
    #[inline(always)]
    pub fn to_standard(&self, face: &Face, value: i32) -> Option<i32> {
        if self.passes(value) {
            Some(value)
        } else {
            std::hint::cold_path();
            self.translate(value, face.flavor as usize, 0)
        }
    }

    /// What `face` calls the standard `value`, if it has a name for it.
    #[inline(always)]
    pub fn to_face(&self, face: &Face, value: i32) -> Option<i32> {
        if self.passes(value) {
            Some(value)
        } else {
            std::hint::cold_path();
            self.translate(value, 0, face.flavor as usize)
        }
    }

    /// The standard value called `name`.
    pub fn value(&self, name: &str) -> Option<i32> {
        self.members.iter().find(|member| member.name == name)?.values[0]
    }

    /// The name of the standard `value`.
    pub fn name(&self, value: i32) -> Option<&'static str> {
        self.members.iter().find(|member| member.values[0] == Some(value)).map(|member| member.name)
    }

    #[inline(always)]
    fn passes(&self, value: i32) -> bool {
        matches!(&self.passes, Some(range) if *range.start() <= value && value <= *range.end())
    }

    #[inline]
    fn translate(&self, value: i32, from: usize, to: usize) -> Option<i32> {
        let mut pairs =
            self.members.iter().filter_map(|member| member.values[from].zip(member.values[to]));
        if !self.bits {
            return pairs.find(|pair| pair.0 == value).map(|pair| pair.1);
        }
        let set = pairs.filter(|pair| value & pair.0 != 0);
        let (known, translated) = set.fold((0, 0), |sum, pair| (sum.0 | pair.0, sum.1 | pair.1));
        (known == value).then_some(translated)
    }
}
