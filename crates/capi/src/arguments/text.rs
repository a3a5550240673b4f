//! Strings.

use std::ffi::c_char;

use super::shapes::accept_as_is;
use super::values::Decode;
use super::{Accept, Arg};
use crate::prelude::*;

impl Decode for &CStr {
    fn decode(arg: Arg) -> Result<Self> {
        // SAFETY: the C caller promises a terminated string that outlasts the call.
        Ok(unsafe { CStr::from_ptr(arg.non_null()?.word as *const c_char) })
    }
}

/// A list that ends in a null pointer. A null list, such as `MPI_ARGV_NULL`, is empty.
impl Decode for Vec<&CStr> {
    fn decode(arg: Arg) -> Result<Self> {
        if arg.word == 0 {
            return Ok(Vec::new());
        }
        (0..)
            .map(|index| arg.load(index))
            .take_while(|string| string.word != 0)
            .map(Decode::decode)
            .collect()
    }
}

impl Accept<String> for In<&CStr> {
    fn accept(self) -> Result<String> {
        Ok(self.get()?.to_string_lossy().into_owned())
    }
}

accept_as_is!(TextOut);

/// The caller's room for a string.
#[derive(Clone, Copy)]
pub(crate) struct TextOut {
    arg: Arg,
    limit: Option<PerFace>,
}

impl TextOut {
    pub fn new(arg: Arg, limit: Option<PerFace>) -> Self {
        Self { arg, limit }
    }

    pub fn is_null(self) -> bool {
        self.arg.word == 0
    }

    /// Writes as much of `text` as the limit in the table allows on this face, and returns that length.
    pub fn set(self, text: impl AsRef<[u8]>) -> Result<usize> {
        let limit = self.limit.expect("a body that calls `set` has a limit in the table");
        self.set_within(limit.on(self.arg.face) as usize, text.as_ref())
    }

    /// Writes as much of `text` as fits in `room` bytes with the terminator, and returns that length.
    pub fn set_within(self, room: usize, text: &[u8]) -> Result<usize> {
        let Some(most) = room.checked_sub(1) else { return Ok(0) };
        let length = text.len().min(most);
        let target = self.arg.non_null()?.word as *mut u8;
        // SAFETY: the C caller promises `room` bytes.
        unsafe {
            target.copy_from(text.as_ptr(), length);
            target.add(length).write(0);
        }
        Ok(length)
    }

    /// Writes what fits in `room`, then sets that to the room that all of `text` needs.
    pub fn set_sized(self, room: InOut<usize>, text: &str) -> Result<()> {
        if !self.is_null() {
            self.set_within(room.get()?, text.as_bytes())?;
        }
        room.set(text.len() + 1);
        Ok(())
    }
}
