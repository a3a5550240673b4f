//! How an operation has ended.

use crate::{ANY_SOURCE, ANY_TAG, Error, PROC_NULL, Result};

/// What a completed operation reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub bytes: usize,
    pub cancelled: bool,
    /// The sender's [`Destination::signature`](crate::Destination::signature).
    pub signature: u32,
}

impl Status {
    pub const EMPTY: Self =
        Self { source: ANY_SOURCE, tag: ANY_TAG, bytes: 0, cancelled: false, signature: 0 };
    pub const FROM_NOBODY: Self = Self { source: PROC_NULL, ..Self::EMPTY };
    pub const CANCELLED: Self = Self { cancelled: true, ..Self::EMPTY };
}

/// A status and perhaps an error: a truncated receive has both.
#[derive(Clone, Debug)]
#[must_use]
pub struct Outcome {
    pub status: Status,
    pub error: Option<Error>,
}

impl Outcome {
    pub const DONE: Self = Self { status: Status::EMPTY, error: None };

    /// See [`Buffer::rebuilt`](crate::Buffer::rebuilt).
    #[inline(always)]
    pub fn rebuilt(mut self) -> Self {
        let Status { source, tag, bytes, cancelled, signature } = self.status;
        Self {
            status: Status { source, tag, bytes, cancelled, signature },
            error: self.error.take(),
        }
    }

    #[inline(always)]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

impl From<Status> for Outcome {
    #[inline(always)]
    fn from(status: Status) -> Self {
        Self { status, error: None }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self { status: Status::EMPTY, error: Some(error) }
    }
}

impl From<Result<()>> for Outcome {
    fn from(result: Result<()>) -> Self {
        Self { status: Status::EMPTY, error: result.err() }
    }
}
