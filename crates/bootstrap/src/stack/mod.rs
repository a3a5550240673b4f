//! Where in the program a thread is, in a form that `mpiexec` can turn into files and lines.

mod site;
mod unwind;

use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use ferry_diagnosis::Frame;
use ferry_process::{LoadedFile, find_in_loaded_files, on_spare_stack};

pub use self::site::Site;
pub use self::unwind::{Registers, Tables};
use crate::python::{Interpreter, ScriptFrame};

/// How many frames are followed of a stack.
const DEPTH: usize = 80;
/// How many of them [`callers`] gives: enough to get past bindings and tools.
const CALLERS: usize = 48;
/// How many frames of a script it gives.
const SCRIPT_DEPTH: usize = 24;
/// A mark is `OPEN`, then `PATH+0xOFFSET` and `NEXT` for each frame, then `CLOSE`. A script's frame has
/// `FUNCTION` and that function's name before the `NEXT`.
pub(crate) const OPEN: char = '\u{2}';
pub(crate) const CLOSE: char = '\u{3}';
const FUNCTION: char = '\u{1e}';
const NEXT: char = '\u{1f}';

/// The frames that led to this call into the library, innermost first.
pub fn callers() -> Vec<Frame> {
    on_spare_stack(|| {
        let mut addresses = Vec::with_capacity(DEPTH);
        walk_compiled(Registers::here(), DEPTH, |address| addresses.push(address));
        let is_inside = |address: &usize| {
            find_in_loaded_files(|file| file.mapping_of(address - 1).map(|_| is_ours(file)))
        };
        let outside = addresses.into_iter().skip_while(|it| is_inside(it) == Some(true));
        outside.filter_map(frame_at).take(CALLERS).chain(script_frames()).collect()
    })
}

/// Visits up to `most` return addresses. It stops at an interpreter, whose script tells the rest better.
pub(crate) fn walk_compiled(start: Registers, most: usize, mut visit: impl FnMut(usize)) {
    let (python, mut count) = (Interpreter::running(), 0);
    unwind::walk(start, |address| {
        if count > 0 && python.is_some_and(|it| it.code.contains(&address)) {
            return false;
        }
        visit(address);
        count += 1;
        count < most
    });
}

/// Visits this thread's innermost frames in a script. Allocates nothing.
pub(crate) fn walk_script(visit: impl FnMut(ScriptFrame)) {
    Interpreter::running().iter().flat_map(|it| it.frames().take(SCRIPT_DEPTH)).for_each(visit);
}

fn script_frames() -> Vec<Frame> {
    let mut frames = Vec::new();
    walk_script(|ScriptFrame { file, function, line }| {
        let (object, function) = (file.to_string().into(), Some(function.to_string()));
        frames.push(Frame { object, offset: line.into(), function })
    });
    frames
}

/// Whether this is Ferry's shared library. A Rust program has Ferry in its own file, which is not.
fn is_ours(file: &LoadedFile) -> bool {
    !file.name.is_empty() && file.mapping_of(is_ours as *const () as usize).is_some()
}

fn path_of<'a>(file: &LoadedFile<'a>) -> &'a Path {
    Path::new(OsStr::from_bytes(file.name.to_bytes()))
}

/// The frame of the call that returns to `address`.
fn frame_at(address: usize) -> Option<Frame> {
    let mut frame = None;
    locate(address, &mut |object, offset| {
        frame =
            std::path::absolute(object).ok().map(|object| Frame { object, offset, function: None })
    });
    frame
}

/// Text that stands for `frames` in a warning or in the reason of an abort. `mpiexec` prints the
/// caller's function, file and line in its place.
pub fn mark(frames: &[Frame]) -> String {
    let mut text = String::from(OPEN);
    for Frame { object, offset, function } in frames {
        _ = write_frame(&mut text, &object.display(), *offset, function.as_ref());
    }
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
            let mut parts = frame.split(FUNCTION);
            let (object, offset) = parts.next()?.rsplit_once("+0x")?;
            let (offset, function) = (u64::from_str_radix(offset, 16).ok()?, parts.next());
            Some(Frame { object: object.into(), offset, function: function.map(String::from) })
        });
        expanded += before;
        expanded += &name(&frames.collect::<Vec<_>>());
        rest = after;
    }
    expanded + rest
}

/// Whether `text` has a mark, which only a reader of symbols can make the most of.
pub fn has_mark(text: &str) -> bool {
    text.contains(OPEN)
}

/// Names the caller among `frames` with no help from symbols.
pub fn plain_name(frames: &[Frame]) -> String {
    let caller = Frame::script_caller(frames).or(frames.first());
    caller.map_or("an unknown place".into(), Frame::to_string)
}

pub(crate) fn write_frame(
    text: &mut impl Write,
    object: &dyn fmt::Display,
    offset: u64,
    function: Option<impl fmt::Display>,
) -> fmt::Result {
    write!(text, "{object}+{offset:#x}")?;
    function.map_or(Ok(()), |function| write!(text, "{FUNCTION}{function}"))?;
    text.write_char(NEXT)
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
        let frames = [("/a b/c+0x1", 0x2f, None), ("/lib/x.so", 0, None), ("/a.py", 12, Some("f"))]
            .map(|(object, offset, function)| Frame {
                object: object.into(),
                offset,
                function: function.map(String::from),
            });
        let text = format!("made at {} and {OPEN}", mark(&frames));
        let expanded = expand(&text, |found| {
            assert_eq!(found, frames);
            plain_name(found)
        });
        assert_eq!(expanded, format!("made at f (a.py:12) and {OPEN}"));
    }
}
