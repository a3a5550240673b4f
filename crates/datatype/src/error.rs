use crate::{MAX_NESTING, Predefined};

/// Why a datatype could not be built, decoded or converted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Arithmetic on sizes or displacements overflowed.
    #[error("the datatype's size or extent does not fit in 63 bits")]
    Overflow,
    /// The type is deeper than [`MAX_NESTING`].
    #[error("datatypes nest at most {MAX_NESTING} deep, counting each array dimension as a level")]
    TooDeep,
    /// The arguments of a constructor contradict each other.
    #[error("{0}")]
    Argument(String),
    /// The input of [`Datatype::from_bytes`](crate::Datatype::from_bytes) describes no type.
    #[error("the description of a datatype is damaged")]
    Damaged,
    /// external32 has fewer bytes for this type than the value needs.
    #[error("the {} value {value} does not fit the {} bytes it has in external32", .of.name(), .of.external32_size())]
    Unrepresentable {
        /// The element's type.
        of: Predefined,
        /// The element.
        value: i128,
    },
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
