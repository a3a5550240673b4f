//! Where in the program a thread is, in a form that `mpiexec` can turn into files and lines.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use ferry_diagnosis::Frame;

/// How many frames are kept of a stack.
const DEPTH: usize = 48;
/// How many of them [`callers`] gives: enough to get past bindings and tools.
const CALLERS: usize = 24;
/// A mark is `OPEN`, then `PATH+0xOFFSET` and `NEXT` for each frame, then `CLOSE`.
pub(crate) const OPEN: char = '\u{2}';
pub(crate) const CLOSE: char = '\u{3}';
const NEXT: char = '\u{1f}';

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        argument: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, is_interrupted: *mut c_int) -> usize;
}

/// The frames that led to this call into the library, innermost first.
pub fn callers() -> Vec<Frame> {
    let mut frames = frames(&capture());
    frames.truncate(CALLERS);
    frames
}

/// The return addresses of this thread, innermost first.
pub fn capture() -> Vec<usize> {
    let mut addresses = Vec::with_capacity(DEPTH);
    walk(&mut |address, _| {
        addresses.push(address);
        addresses.len() < DEPTH
    });
    addresses
}

/// The frames of return addresses, without the innermost ones that lie in Ferry's shared library.
pub fn frames(addresses: &[usize]) -> Vec<Frame> {
    let ours = frame_at(frames as *const () as usize + 1).map(|frame| frame.object);
    let ours = ours.filter(|ours| std::env::current_exe().is_ok_and(|program| program != *ours));
    let all = addresses.iter().filter_map(|&address| frame_at(address));
    all.skip_while(|frame| Some(&frame.object) == ours.as_ref()).collect()
}

/// The frame of the call that returns to `address`.
pub fn frame_at(address: usize) -> Option<Frame> {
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

/// Calls `visit` with each return address, and whether a signal interrupted that frame, for as long
/// as it returns true. Allocates nothing.
pub(crate) fn walk(mut visit: &mut dyn FnMut(usize, bool) -> bool) {
    const GO_ON: c_int = 0;
    const STOP: c_int = 4;
    extern "C" fn step(context: *mut c_void, visit: *mut c_void) -> c_int {
        let mut is_interrupted = 0;
        // SAFETY: the unwinder passes its own context, and the argument that `walk` gave it.
        let (address, visit) = unsafe {
            let visit = &mut *visit.cast::<&mut dyn FnMut(usize, bool) -> bool>();
            (_Unwind_GetIPInfo(context, &mut is_interrupted), visit)
        };
        // An interrupted frame points at its instruction, and any other past it.
        let is_interrupted = is_interrupted != 0;
        if visit(address + usize::from(is_interrupted), is_interrupted) { GO_ON } else { STOP }
    }
    // SAFETY: `visit` outlives the call.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}

/// Tells `found` the file and offset of the call that returns to `address`. Allocates nothing.
pub(crate) fn locate(address: usize, found: &mut dyn FnMut(&Path, u64)) {
    type Search<'a> = (u64, &'a mut dyn FnMut(&Path, u64));
    extern "C" fn examine(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes a description of a loaded file, and the argument it was given.
        let (info, (address, found), segments) = unsafe {
            let segments = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (&*info, &mut *search.cast::<Search>(), segments)
        };
        let offset = address.wrapping_sub(info.dlpi_addr);
        let holds = |it: &libc::Elf64_Phdr| {
            it.p_type == libc::PT_LOAD && offset.wrapping_sub(it.p_vaddr) < it.p_memsz
        };
        if !segments.iter().any(holds) {
            return 0;
        }
        let mut program = [0; libc::PATH_MAX as usize];
        // SAFETY: the name is a C string, which is empty for the program itself.
        let mut name = unsafe { CStr::from_ptr(info.dlpi_name) }.to_bytes();
        if name.is_empty() {
            let length =
                rustix::fs::readlinkat_raw(rustix::fs::CWD, c"/proc/self/exe", &mut program[..]);
            name = &program[..length.unwrap_or(0)];
        }
        found(Path::new(OsStr::from_bytes(name)), offset);
        1
    }
    let mut search: Search = ((address as u64).wrapping_sub(1), found);
    // SAFETY: `search` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(examine), (&raw mut search).cast()) };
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
