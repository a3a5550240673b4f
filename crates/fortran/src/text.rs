//! Strings, which Fortran pads with blanks and passes with their length after all other arguments.

use crate::Word;
use crate::arguments::{Ref, out};

/// The largest of the `MPI_MAX_` limits, on any face.
const LONGEST: usize = 8192;

/// A string for C to read.
pub struct Text(Vec<u8>);

impl Text {
    /// Without blanks at either end.
    pub fn trimmed(string: Ref, length: usize) -> Self {
        Self::element(string, length, 0)
    }

    /// Without its padding. The name of an object may begin with blanks.
    pub fn indented(string: Ref, length: usize) -> Self {
        Self::terminated((0..length).map(|at| string.get(at)))
    }

    /// One of an array of strings, without blanks at either end.
    pub fn element(array: Ref, length: usize, index: usize) -> Self {
        let bytes = (0..length).map(|at| array.get(index * length + at));
        Self::terminated(bytes.skip_while(|&byte| byte == b' '))
    }

    pub fn is_empty(&self) -> bool {
        self.0 == [0]
    }

    pub fn address(&self) -> Word {
        self.0.as_ptr() as Word
    }

    fn terminated(bytes: impl Iterator<Item = u8>) -> Self {
        let mut bytes: Vec<_> = bytes.collect();
        while bytes.pop_if(|byte| *byte == b' ').is_some() {}
        bytes.push(0);
        Self(bytes)
    }
}

/// A string for C to write. It holds no terminator until C has.
pub struct TextOut(Vec<u8>);

impl TextOut {
    /// With room for `characters`, and for any string that has a limit.
    pub fn new(characters: Word) -> Self {
        Self(vec![b' '; LONGEST.max(characters.max(0) as usize + 1)])
    }

    pub fn address(&mut self) -> Word {
        self.0.as_mut_ptr() as Word
    }

    pub fn finish(self, string: Ref, length: usize) {
        if let Some(end) = self.0.iter().position(|&byte| byte == 0) {
            (0..length).for_each(|at| string.set(at, if at < end { self.0[at] } else { b' ' }));
        }
    }
}

/// The room for a string, and then its length. Only C counts a terminator.
pub struct Room(i32);

impl Room {
    pub fn new(characters: Ref) -> Self {
        let characters = characters.get::<i32>(0);
        Self(if characters > 0 { characters.saturating_add(1) } else { characters })
    }

    pub fn address(&mut self) -> Word {
        out(&mut self.0)
    }

    pub fn finish(self, characters: Ref) {
        characters.set(0, if self.0 > 0 { self.0 - 1 } else { self.0 });
    }
}
