//! A place in a program.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};

/// How the files begin that hold the bindings of other languages. The last is mpi4py's.
const BINDINGS: [&str; 5] = ["libmpi_", "libmpifort", "libmpich", "libferry_", "MPI."];

/// What the path of a script holds if it belongs to Python or to an installed package.
const NOT_THE_USERS: [&str; 5] =
    ["/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "<frozen "];

/// An instruction of a program, or a line of a script. In a stack the scripts' frames come last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub object: PathBuf,
    /// The address as that file's symbols count, or the script's line.
    pub offset: u64,
    /// Only a script's frame has this.
    pub function: Option<String>,
}

impl Frame {
    pub fn is_script(&self) -> bool {
        self.function.is_some()
    }

    /// Whether this file only passes the calls of another language on to MPI.
    pub fn is_binding(object: &Path) -> bool {
        let name = object.file_name().unwrap_or_default().as_encoded_bytes();
        BINDINGS.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
    }

    /// The innermost line of the user's own scripts, or failing that of any.
    pub fn script_caller(stack: &[Self]) -> Option<&Self> {
        let scripts = || stack.iter().filter(|frame| frame.is_script());
        let is_users = |frame: &&Self| {
            let path = frame.object.to_string_lossy();
            !NOT_THE_USERS.iter().any(|part| path.contains(part))
        };
        scripts().find(is_users).or_else(|| scripts().next())
    }
}

/// Such as `ring+0x11a8` or `main (ring.py:12)`.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.object.file_name().unwrap_or_default().display();
        match &self.function {
            Some(function) => write!(f, "{function} ({file}:{})", self.offset),
            None => write!(f, "{file}+{:#x}", self.offset),
        }
    }
}
