//! Turns a [`Frame`] into a function, a file and a line, from the symbols of the file it lies in.
//!
//! The launcher does this for the ranks, so that the library need not carry a reader of DWARF. [`Needs`]
//! reads which libraries a file was linked with.

#![forbid(unsafe_code)]

mod needs;
mod short;

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use addr2line::Loader;
pub use ferry_diagnosis::Frame;
pub use needs::{Needs, imports_any};
use object::{Object, ObjectSymbol, ReadCache, SymbolKind};

use self::short::shorten;

/// How the functions between a program and Ferry's engine begin: bindings, tools and runtimes.
const NOT_THE_USERS: [&str; 9] =
    ["MPI_", "PMPI_", "MPI::", "PMPI::", "ferry_", "core::", "std::", "alloc::", "__rust"];

/// A place in a program's source, as far as its symbols tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub frame: Frame,
}

/// The files that have been read so far.
#[derive(Default)]
pub struct Symbols(HashMap<PathBuf, Option<Binary>>);

struct Binary {
    lines: Loader,
    /// With their extents, since in a stripped file the nearest symbol is often another function.
    functions: Vec<(Range<u64>, String)>,
}

impl Symbols {
    /// The innermost place that is the program's own, and not MPI's, with the script that led there.
    pub fn caller(&mut self, frames: &[Frame]) -> Option<String> {
        let compiled = frames.iter().filter(|frame| !frame.is_script());
        let compiled = compiled.flat_map(|frame| self.places_of(frame)).find(Place::is_users);
        match (compiled, Frame::script_caller(frames)) {
            (Some(compiled), Some(script)) => Some(format!("{compiled}, called from {script}")),
            (Some(compiled), None) => Some(compiled.to_string()),
            (None, script) => script.map(Frame::to_string),
        }
    }

    /// A place for each frame, and one more for each call that was inlined into it.
    pub fn describe(&mut self, frames: &[Frame]) -> Vec<Place> {
        frames.iter().flat_map(|frame| self.places_of(frame)).collect()
    }

    fn places_of(&mut self, frame: &Frame) -> Vec<Place> {
        let unknown = Place { function: None, file: None, line: None, frame: frame.clone() };
        let known = self.0.entry(frame.object.clone());
        let load = |path: &PathBuf| (!frame.is_script()).then(|| Binary::load(path))?;
        let Some(binary) = known.or_insert_with_key(load) else {
            return vec![unknown];
        };
        let symbol = binary.functions.iter().find(|(extent, _)| extent.contains(&frame.offset));
        let symbol = symbol.map(|(_, name)| shorten(&addr2line::demangle_auto(name.into(), None)));
        let (mut places, mut inlined) = (Vec::new(), binary.lines.find_frames(frame.offset).ok());
        while let Some(found) = inlined.as_mut().and_then(|frames| frames.next().ok()?) {
            let function = found.function.and_then(|name| Some(shorten(&name.demangle().ok()?)));
            places.push(Place {
                function: function.or_else(|| symbol.clone()),
                file: found.location.as_ref().and_then(|at| Some(at.file?.to_owned())),
                line: found.location.and_then(|at| at.line),
                frame: frame.clone(),
            });
        }
        if places.is_empty() {
            places.push(Place { function: symbol, ..unknown });
        }
        places
    }
}

impl Binary {
    fn load(path: &Path) -> Option<Self> {
        let file = ReadCache::new(path.is_file().then(|| File::open(path).ok())??);
        let file = object::File::parse(&file).ok()?;
        let symbols = file.symbols().chain(file.dynamic_symbols());
        let functions = symbols.filter(|it| it.kind() == SymbolKind::Text).filter_map(|it| {
            Some((it.address()..it.address().checked_add(it.size())?, it.name().ok()?.to_owned()))
        });
        Some(Self { functions: functions.collect(), lines: Loader::new(path).ok()? })
    }
}

impl Place {
    /// False for MPI itself, its bindings, and the runtimes of C++ and Rust.
    pub fn is_users(&self) -> bool {
        let name = self.function.as_deref().unwrap_or_default().trim_start_matches('<');
        !NOT_THE_USERS.iter().any(|prefix| name.starts_with(prefix))
            && !Frame::is_binding(&self.frame.object)
    }
}

/// Such as `main (ring.c:12)`, or with fewer symbols `main (ring+0x11a8)` and `ring+0x11a8`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.as_deref().and_then(|file| Path::new(file).file_name());
        let position = match (file, self.line) {
            (Some(file), Some(line)) => format!("{}:{line}", file.display()),
            _ => self.frame.to_string(),
        };
        match &self.function {
            Some(function) => write!(f, "{function} ({position})"),
            None => f.write_str(&position),
        }
    }
}
