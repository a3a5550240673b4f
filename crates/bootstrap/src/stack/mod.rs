//! Where in the program a thread is, in a form that `mpiexec` can turn into files and lines.

mod unwind;

use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use ferry_diagnosis::Frame;
use ferry_process::{find_in_loaded_files, on_spare_stack};

pub(crate) use self::unwind::{Registers, walk};

/// How many frames are kept of a stack.
const DEPTH: usize = 80;
/// How many of them [`callers`] gives: enough to get past bindings and tools.
const CALLERS: usize = 48;
/// A mark is `OPEN`, then `PATH+0xOFFSET` and `NEXT` for each frame, then `CLOSE`.
pub(crate) const OPEN: char = '\u{2}';
pub(crate) const CLOSE: char = '\u{3}';
const NEXT: char = '\u{1f}';

/// The frames that led to this call into the library, innermost first.
pub fn callers() -> Vec<Frame> {
    let mut frames = frames(&capture());
    frames.truncate(CALLERS);
    frames
}

/// The return addresses of this thread, innermost first.
pub fn capture() -> Vec<usize> {
    let mut addresses = Vec::with_capacity(DEPTH);
    on_spare_stack(|| {
        walk(Registers::here(), |address| {
            addresses.push(address);
            addresses.len() < DEPTH
        })
    });
    addresses
}

/// The frames of return addresses, without the innermost ones that lie in Ferry's shared library.
pub fn frames(addresses: &[usize]) -> Vec<Frame> {
    on_spare_stack(|| {
        let ours = frame_at(frames as *const () as usize + 1).map(|frame| frame.object);
        let ours =
            ours.filter(|ours| std::env::current_exe().is_ok_and(|program| program != *ours));
        let all = addresses.iter().filter_map(|&address| frame_at(address));
        all.skip_while(|frame| Some(&frame.object) == ours.as_ref()).collect()
    })
}

/// The frame of the call that returns to `address`.
fn frame_at(address: usize) -> Option<Frame> {
    let mut frame = None;
    locate(address, &mut |object, offset| {
        frame = std::path::absolute(object).ok().map(|object| Frame { object, offset })
    });
    frame
}

/// Text that stands for `frames` in a warning or in the reason of an abort. `mpiexec` prints the
/// caller's function, file and line in its place.
pub fn mark(frames: &[Frame]) -> String {
    let mut text = String::from(OPEN);
    frames.iter().for_each(|frame| _ = write_frame(&mut text, &frame.object, frame.offset));
    text.push(CLOSE);
    text
}

/// Replaces each mark in `text` by what `name` makes of its frames.
pub fn expand(text: &str, mut name: impl FnMut(&[Frame]) -> String) -> String {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, marked)) = rest.split_once(OPEN)
        && let Some((mark, after)) = marked.split_once(CLOSE)
    {
        let frames = mark.split(NEXT).filter_map(|frame| {
            let (object, offset) = frame.rsplit_once("+0x")?;
            Some(Frame { object: object.into(), offset: u64::from_str_radix(offset, 16).ok()? })
        });
        expanded += before;
        expanded += &name(&frames.collect::<Vec<_>>());
        rest = after;
    }
    expanded + rest
}

/// Names the first of `frames` with no help from symbols.
pub fn plain_name(frames: &[Frame]) -> String {
    frames.first().map_or("an unknown place".into(), Frame::to_string)
}

pub(crate) fn write_frame(text: &mut impl Write, object: &Path, offset: u64) -> fmt::Result {
    write!(text, "{}+{offset:#x}{NEXT}", object.display())
}

/// Tells `found` the file and offset of the call that returns to `address`. Allocates nothing.
pub(crate) fn locate(address: usize, found: &mut dyn FnMut(&Path, u64)) {
    let address = address.wrapping_sub(1);
    find_in_loaded_files(|file| {
        file.mapping_of(address)?;
        let (mut name, mut program) = (file.name.to_bytes(), [0; libc::PATH_MAX as usize]);
        if name.is_empty() {
            let length =
                rustix::fs::readlinkat_raw(rustix::fs::CWD, c"/proc/self/exe", &mut program[..]);
            name = &program[..length.unwrap_or(0)];
        }
        found(Path::new(OsStr::from_bytes(name)), address.wrapping_sub(file.base) as u64);
        Some(())
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_gives_back_its_frames() {
        let frames = [("/a b/c+0x1", 0x2f), ("/lib/x.so", 0)]
            .map(|(object, offset)| Frame { object: object.into(), offset });
        let text = format!("made at {} and {OPEN}", mark(&frames));
        let expanded = expand(&text, |found| {
            assert_eq!(found, frames);
            plain_name(found)
        });
        assert_eq!(expanded, format!("made at c+0x1+0x2f and {OPEN}"));
    }
}
