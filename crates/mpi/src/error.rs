//! Failures, in the words of the C interface.

use ferry_engine::ErrorClass;
use std::fmt;

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. It prints as the rank, the MPI function, the cause and the class.
#[derive(Clone)]
pub struct Error(Box<(&'static str, ferry_engine::Error)>);

impl Error {
    #[cold]
    pub(crate) fn new(call: &'static str, cause: ferry_engine::Error) -> Self {
        Self(Box::new((call, cause)))
    }

    /// MPI's class for it.
    pub fn class(&self) -> ErrorClass {
        self.0.1.class
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(rank) = crate::runtime::world_rank() {
            write!(f, "rank {rank}: ")?;
        }
        write!(f, "{}: {} [{}]", self.0.0, self.0.1, self.class().name())
    }
}

/// As [`Display`](fmt::Display), since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
