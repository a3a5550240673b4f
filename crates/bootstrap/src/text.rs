//! Text for signal handlers, which must not allocate.

use std::fmt::{self, Write};

/// Text in a fixed room, which always has one more byte free.
pub struct Text<'a> {
    room: &'a mut [u8],
    len: usize,
}

impl<'a> Text<'a> {
    pub fn new(room: &'a mut [u8]) -> Self {
        Self { room, len: 0 }
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.room[..self.len]).unwrap_or_default()
    }

    /// Adds a last character, even to text that has filled its room.
    pub fn end_with(&mut self, ascii: char) {
        self.room[self.len] = ascii as u8;
        self.len += 1;
    }

    /// One write to standard error, so that the lines of several ranks do not mix.
    pub fn print(&self) {
        // SAFETY: the pointer and length are those of the text.
        unsafe { libc::write(libc::STDERR_FILENO, self.room.as_ptr().cast(), self.len) };
    }
}

impl Write for Text<'_> {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        let end = Some(self.len + more.len()).filter(|&end| end < self.room.len());
        self.room[self.len..end.ok_or(fmt::Error)?].copy_from_slice(more.as_bytes());
        self.len += more.len();
        Ok(())
    }
}
