//! Names the limit behind a want of descriptors, memory or disk.

use std::fmt;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// What a process has run out of. It displays as the limit to raise, and allocates nothing for that.
#[derive(Clone, Copy)]
pub enum Shortage {
    Descriptors,
    Memory,
    FileSize,
}

impl Shortage {
    /// Adds the limit to a message that quotes a system error about one.
    pub fn explain(message: String) -> String {
        let quotes =
            |errno: Errno| message.contains(&format!("(os error {})", errno.raw_os_error()));
        let causes = [
            (Errno::MFILE, Self::Descriptors),
            (Errno::NOMEM, Self::Memory),
            (Errno::FBIG, Self::FileSize),
        ];
        let is_unexplained = message.contains("(os error ") && !message.contains("ulimit");
        match causes.into_iter().find(|&(errno, _)| is_unexplained && quotes(errno)) {
            Some((_, shortage)) => format!("{message}; {shortage}"),
            None => message,
        }
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (limits, otherwise): (&[_], _) = match self {
            Self::Descriptors => (&[(Resource::Nofile, 'n')], "too many files are open"),
            Self::Memory => (
                &[(Resource::As, 'v'), (Resource::Data, 'd')],
                "no `ulimit` is set, so the limit is the host's memory or vm.max_map_count",
            ),
            Self::FileSize => {
                (&[(Resource::Fsize, 'f')], "no `ulimit` is set, so the limit is the file system's")
            }
        };
        match limits.iter().find_map(|&(of, option)| Some((option, getrlimit(of).current?))) {
            Some(('n', files)) => write!(f, "`ulimit -n` allows only {files} open files"),
            Some((option, bytes)) => {
                write!(f, "`ulimit -{option}` allows only {} KiB", bytes >> 10)
            }
            None => f.write_str(otherwise),
        }
    }
}
