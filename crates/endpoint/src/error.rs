//! What goes wrong, in MPI's classes and in words.

use crate::InRegister;
use ferry_bootstrap::{Shortage, stack};
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. One pointer wide, so that success costs nothing on the fast path.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", stack::expand(&.0.message, stack::plain_name))]
pub struct Error(InRegister<Box<Details>>);

/// The contents of an [`Error`].
#[derive(Clone, Debug)]
pub struct Details {
    pub class: ErrorClass,
    /// The cause and the values involved. Whoever reports it adds the rank and the call, and has its
    /// [marks](stack::mark) expanded.
    pub message: String,
    /// An error code that a user's callback returned, to be passed on as it is.
    pub user_code: Option<i32>,
    /// For a request of a window, which has no communicator: the bits of that window's handle.
    pub window: Option<u32>,
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(class: ErrorClass, message: impl fmt::Display) -> Self {
        let message = Shortage::explain(message.to_string());
        Self(InRegister::new(Box::new(Details { class, message, user_code: None, window: None })))
    }

    /// The same, for the error handler of that window.
    #[cold]
    pub fn of_window(&self, window: u32) -> Self {
        Self(InRegister::new(Box::new(Details { window: Some(window), ..Details::clone(self) })))
    }

    /// Whether a death or a revocation is its cause.
    pub fn is_failure(&self) -> bool {
        use ErrorClass::*;
        matches!(self.class, ProcFailed | ProcFailedPending | Revoked)
    }

    /// The failure of a user's callback, which returned `code`.
    #[cold]
    pub fn from_callback(code: i32, callback: &str) -> Self {
        let message = format!("the {callback} callback returned error code {code}");
        Self(InRegister::new(Box::new(Details {
            class: ErrorClass::Other,
            message,
            user_code: Some(code),
            window: None,
        })))
    }
}

impl From<ferry_datatype::Error> for Error {
    fn from(cause: ferry_datatype::Error) -> Self {
        use ferry_datatype::Error::*;
        let class = match cause {
            Overflow | Argument(_) => ErrorClass::Arg,
            TooDeep | Damaged => ErrorClass::Type,
            Unrepresentable { .. } => ErrorClass::Conversion,
        };
        Self::new(class, cause)
    }
}

impl std::ops::Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

/// Makes an [`Error`]: `error!(Rank, "rank {rank} does not exist")`.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorClass::$class, format_args!($($message)+))
    };
}

macro_rules! classes {
    ($($variant:ident = $number:literal, $name:literal, $text:literal;)+) => {
        /// MPI's error classes, numbered as in the standard ABI.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(i32)]
        pub enum ErrorClass {
            $(#[doc = $text] $variant = $number,)+
        }

        impl ErrorClass {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name of the C constant.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            /// What the class means, in a few words.
            pub const fn description(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }
    };
}

classes! {
    Buffer = 1, "MPI_ERR_BUFFER", "invalid buffer";
    Count = 2, "MPI_ERR_COUNT", "invalid count";
    Type = 3, "MPI_ERR_TYPE", "invalid datatype";
    Tag = 4, "MPI_ERR_TAG", "invalid tag";
    Comm = 5, "MPI_ERR_COMM", "invalid communicator";
    Rank = 6, "MPI_ERR_RANK", "invalid rank";
    Request = 7, "MPI_ERR_REQUEST", "invalid request";
    Root = 8, "MPI_ERR_ROOT", "invalid root";
    Group = 9, "MPI_ERR_GROUP", "invalid group";
    Op = 10, "MPI_ERR_OP", "invalid operator";
    Topology = 11, "MPI_ERR_TOPOLOGY", "invalid topology";
    Dims = 12, "MPI_ERR_DIMS", "invalid dimensions";
    Arg = 13, "MPI_ERR_ARG", "invalid argument";
    Unknown = 14, "MPI_ERR_UNKNOWN", "unknown error";
    Truncate = 15, "MPI_ERR_TRUNCATE", "message truncated";
    Other = 16, "MPI_ERR_OTHER", "other error";
    Intern = 17, "MPI_ERR_INTERN", "internal error";
    Pending = 18, "MPI_ERR_PENDING", "request still pending";
    InStatus = 19, "MPI_ERR_IN_STATUS", "the error is in a status";
    Access = 20, "MPI_ERR_ACCESS", "permission denied";
    Amode = 21, "MPI_ERR_AMODE", "invalid access mode";
    Assert = 22, "MPI_ERR_ASSERT", "invalid assertion";
    BadFile = 23, "MPI_ERR_BAD_FILE", "invalid file name";
    Base = 24, "MPI_ERR_BASE", "invalid base address";
    Conversion = 25, "MPI_ERR_CONVERSION", "data conversion failed";
    Disp = 26, "MPI_ERR_DISP", "invalid displacement";
    DupDatarep = 27, "MPI_ERR_DUP_DATAREP", "data representation already defined";
    FileExists = 28, "MPI_ERR_FILE_EXISTS", "file exists";
    FileInUse = 29, "MPI_ERR_FILE_IN_USE", "file in use";
    File = 30, "MPI_ERR_FILE", "invalid file";
    InfoKey = 31, "MPI_ERR_INFO_KEY", "invalid info key";
    InfoNokey = 32, "MPI_ERR_INFO_NOKEY", "no such info key";
    InfoValue = 33, "MPI_ERR_INFO_VALUE", "invalid info value";
    Info = 34, "MPI_ERR_INFO", "invalid info object";
    Io = 35, "MPI_ERR_IO", "input or output failed";
    Keyval = 36, "MPI_ERR_KEYVAL", "invalid attribute key";
    Locktype = 37, "MPI_ERR_LOCKTYPE", "invalid lock type";
    Name = 38, "MPI_ERR_NAME", "no such service name";
    NoMem = 39, "MPI_ERR_NO_MEM", "out of memory";
    NotSame = 40, "MPI_ERR_NOT_SAME", "collective arguments differ between processes";
    NoSpace = 41, "MPI_ERR_NO_SPACE", "no space left";
    NoSuchFile = 42, "MPI_ERR_NO_SUCH_FILE", "no such file";
    Port = 43, "MPI_ERR_PORT", "invalid port name";
    Quota = 44, "MPI_ERR_QUOTA", "quota exceeded";
    ReadOnly = 45, "MPI_ERR_READ_ONLY", "read-only file or file system";
    RmaAttach = 46, "MPI_ERR_RMA_ATTACH", "memory cannot be attached";
    RmaConflict = 47, "MPI_ERR_RMA_CONFLICT", "conflicting accesses to a window";
    RmaRange = 48, "MPI_ERR_RMA_RANGE", "access outside the window";
    RmaShared = 49, "MPI_ERR_RMA_SHARED", "memory cannot be shared";
    RmaSync = 50, "MPI_ERR_RMA_SYNC", "wrong synchronisation of one-sided calls";
    Service = 51, "MPI_ERR_SERVICE", "invalid service name";
    Size = 52, "MPI_ERR_SIZE", "invalid size";
    Spawn = 53, "MPI_ERR_SPAWN", "processes could not be spawned";
    UnsupportedDatarep = 54, "MPI_ERR_UNSUPPORTED_DATAREP", "unsupported data representation";
    UnsupportedOperation = 55, "MPI_ERR_UNSUPPORTED_OPERATION", "unsupported operation";
    Win = 56, "MPI_ERR_WIN", "invalid window";
    RmaFlavor = 57, "MPI_ERR_RMA_FLAVOR", "wrong kind of window";
    ProcAborted = 58, "MPI_ERR_PROC_ABORTED", "a peer process has aborted";
    ValueTooLarge = 59, "MPI_ERR_VALUE_TOO_LARGE", "value too large to store";
    Session = 60, "MPI_ERR_SESSION", "invalid session";
    Errhandler = 61, "MPI_ERR_ERRHANDLER", "invalid error handler";
    Abi = 62, "MPI_ERR_ABI", "ABI error";
    ProcFailed = 101, "MPIX_ERR_PROC_FAILED", "a process has died";
    ProcFailedPending = 102, "MPIX_ERR_PROC_FAILED_PENDING", "a possible sender has died";
    Revoked = 103, "MPIX_ERR_REVOKED", "the communicator is revoked";
}
