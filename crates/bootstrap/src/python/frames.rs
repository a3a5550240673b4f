//! The frames of the script that this thread runs.
//!
//! A thread that is in MPI has let go of the interpreter's lock, and taking it back could deadlock. But no other
//! thread changes its frames. So they are read as they lie, with only such functions as write nothing.

use std::ffi::c_int;
use std::fmt::{self, Write};
use std::ops::Range;
use std::sync::OnceLock;

use ferry_process::find_in_loaded_files;
use libloading::os::unix::Library;

use super::symbol;

type Object = *const u8;

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

pub(crate) struct Interpreter {
    /// Where its machine code lies.
    pub code: Range<usize>,
    offsets: Offsets,
    code_type: usize,
    this_thread: unsafe extern "C" fn() -> Object,
    line: Line,
    length: unsafe extern "C" fn(Object) -> isize,
    character: unsafe extern "C" fn(Object, isize) -> u32,
}

/// Where the members lie that CPython's headers name in the comments.
#[derive(Clone, Copy)]
struct Offsets {
    /// From a thread's state to its innermost frame: `frame`, `cframe` and `current_frame`.
    to_frame: &'static [usize],
    /// `f_back` or `previous`.
    caller: usize,
    /// `f_code` or `f_executable`.
    code: usize,
    /// `owner`, where frames that stand for C code have a code object too.
    owner: Option<usize>,
    /// `ob_type`.
    kind: usize,
    /// `co_filename`, which `co_name` follows.
    file: usize,
}

#[derive(Clone, Copy)]
enum Line {
    OfFrame(unsafe extern "C" fn(Object) -> c_int),
    /// Python 3.11 has a function only for a place in a code object.
    OfInstruction(unsafe extern "C" fn(Object, c_int) -> c_int),
}

/// One call of a script's function.
pub(crate) struct ScriptFrame {
    pub file: Text,
    pub function: Text,
    pub line: u32,
}

/// One of Python's strings, which displays without control characters.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Text(Object);

impl Offsets {
    /// `None` for a version whose layout is not known.
    fn of(minor: u32, is_free_threaded: bool) -> Option<Self> {
        let oldest = Self { to_frame: &[24], caller: 24, code: 32, owner: None, kind: 8, file: 96 };
        let newest = Self { to_frame: &[72], caller: 8, code: 0, file: 112, ..oldest };
        Some(match minor {
            6 | 7 => oldest,
            8..=10 => Self { file: 104, ..oldest },
            11 => Self { to_frame: &[56, 8], caller: 48, file: 112, ..oldest },
            12 => Self { to_frame: &[56, 0], owner: Some(70), ..newest },
            13 | 14 if is_free_threaded => Self { kind: 24, file: 128, ..newest },
            13 | 14 => newest,
            _ => return None,
        })
    }
}

impl Interpreter {
    pub(super) fn find(process: &Library, minor: u32, is_free_threaded: bool) -> Option<()> {
        // SAFETY: the signatures are those of CPython's headers.
        let found = unsafe {
            let code_type = symbol::<Object>(process, "PyCode_Type")? as usize;
            let evaluator = symbol::<Object>(process, "_PyEval_EvalFrameDefault")? as usize;
            Self {
                code: find_in_loaded_files(|file| file.mapping_of(evaluator))?,
                offsets: Offsets::of(minor, is_free_threaded)?,
                code_type,
                this_thread: symbol(process, "PyGILState_GetThisThreadState")?,
                line: match minor {
                    ..=10 => Line::OfFrame(symbol(process, "PyFrame_GetLineNumber")?),
                    11 => Line::OfInstruction(symbol(process, "PyCode_Addr2Line")?),
                    _ => Line::OfFrame(symbol(process, "PyUnstable_InterpreterFrame_GetLine")?),
                },
                length: symbol(process, "PyUnicode_GetLength")?,
                character: symbol(process, "PyUnicode_ReadChar")?,
            }
        };
        INTERPRETER.set(found).ok()
    }

    /// The interpreter, if this thread is inside a script.
    #[inline]
    pub fn running() -> Option<&'static Self> {
        INTERPRETER.get().filter(|it| !it.innermost().is_null())
    }

    /// Innermost first. Allocates nothing.
    pub fn frames(&self) -> impl Iterator<Item = ScriptFrame> {
        let present = |frame: Object| (!frame.is_null()).then_some(frame);
        // SAFETY: each is a frame of this thread, which is not running it.
        unsafe {
            let caller = move |&frame: &Object| present(member(frame, self.offsets.caller));
            std::iter::successors(present(self.innermost()), caller).filter_map(|it| self.read(it))
        }
    }

    fn innermost(&self) -> Object {
        // SAFETY: any thread may ask for its state at any time, and gets null if it has none.
        unsafe {
            let follow = |from: Object, &at| if from.is_null() { from } else { member(from, at) };
            self.offsets.to_frame.iter().fold((self.this_thread)(), follow)
        }
    }

    /// # Safety
    /// `frame` is one of this thread's.
    unsafe fn read(&self, frame: Object) -> Option<ScriptFrame> {
        const OWNED_BY_C: u8 = 3;
        /// From Python 3.14 on, the lowest bits of a reference hold flags.
        const FLAGS: usize = 3;
        const LAST_INSTRUCTION: usize = 56;
        const FIRST_INSTRUCTION: usize = 184;
        let Offsets { code, owner, kind, file, .. } = self.offsets;
        // SAFETY: the frame keeps its code alive, and that its strings.
        unsafe {
            let code = member(frame, code).map_addr(|address| address & !FLAGS);
            if code.is_null()
                || owner.is_some_and(|at| *frame.add(at) == OWNED_BY_C)
                || member(code, kind) as usize != self.code_type
            {
                return None;
            }
            let line = match self.line {
                Line::OfFrame(line) => line(frame),
                Line::OfInstruction(line) => {
                    let first = code as isize + FIRST_INSTRUCTION as isize;
                    line(code, (member(frame, LAST_INSTRUCTION) as isize - first) as c_int)
                }
            };
            let [file, function] =
                [file, file + size_of::<Object>()].map(|at| Text(member(code, at)));
            Some(ScriptFrame { file, function, line: line.max(0) as u32 })
        }
    }
}

/// # Safety
/// A pointer lies at `offset` in `object`.
unsafe fn member(object: Object, offset: usize) -> Object {
    // SAFETY: the caller's promise.
    unsafe { *object.add(offset).cast() }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let python = INTERPRETER.get().ok_or(fmt::Error)?;
        // SAFETY: it is a string, and only characters within its length are read.
        let mut codes =
            unsafe { (0..(python.length)(self.0)).map(|at| (python.character)(self.0, at)) };
        let printable = |code| char::from_u32(code).filter(|it| !it.is_control()).unwrap_or('?');
        codes.try_for_each(|code| f.write_char(printable(code)))
    }
}
