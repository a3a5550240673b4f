//! What tells one binary interface from another.

use crate::HandleKind;

const _: () = assert!(
    size_of::<Word>() == 8 && cfg!(target_endian = "little"),
    "a word must hold an MPI_Count, and a pointer to one must also point to its low `int`"
);

/// Any C argument: an integer, sign-extended, or an address.
pub type Word = isize;

/// A binary interface. Each face crate has one.
pub trait Abi {
    /// The C type of every handle but `MPI_File`.
    type Handle;
    /// Its description. Hot calls fold it into their code; the rest read it as they run, and so compile once.
    const FACE: &'static Face;
}

/// How a binary interface lays out its values.
pub struct Face {
    /// Whose constants it uses.
    pub flavor: Flavor,
    /// What a handle is.
    pub handles: HandleStyle,
    /// What an `MPI_Status` holds.
    pub status: StatusLayout,
}

/// A column of the table of constants.
#[derive(Clone, Copy, PartialEq)]
pub enum Flavor {
    /// The standard ABI.
    Standard,
    /// MPICH's.
    Mpich,
    /// Open MPI's.
    OpenMpi,
}

impl Flavor {
    /// Its name, for people.
    pub fn description(self) -> &'static str {
        match self {
            Self::Standard => "standard ABI",
            Self::Mpich => "libmpi.so.12 ABI",
            Self::OpenMpi => "libmpi.so.40 ABI",
        }
    }
}

/// How the integer that names an object becomes a C handle.
#[derive(Clone, Copy)]
pub enum HandleStyle {
    /// It is the handle.
    Int,
    /// It is cast to a pointer.
    Pointer,
    /// A predefined handle is the address, which this function gives, of an exported object. The rest are odd.
    Address(fn(HandleKind, i32) -> Word),
}

/// The size of an `MPI_Status`, and offsets into it, in bytes.
pub struct StatusLayout {
    /// The distance between statuses in an array.
    pub size: usize,
    /// Where the source, the tag and the error lie, in that order.
    pub public: usize,
    /// Where the rest lies.
    pub private: PrivateStatus,
}

/// Where a status keeps its length and whether its request was cancelled.
#[derive(Clone, Copy)]
pub enum PrivateStatus {
    /// In an `int` and a 64-bit number.
    Apart {
        /// The offset of the flag.
        cancelled: usize,
        /// The offset of the length.
        bytes: usize,
    },
    /// In the first two `int`s: the length's low half, then its high half shifted over the flag.
    Folded,
}
