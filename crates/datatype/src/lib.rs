//! MPI datatypes and predefined reductions, free of any ABI and of any I/O.
//!
//! A [`Datatype`] keeps three views of one type map, none of which is ever expanded: the
//! [`Constructor`] that made it (for decoding and for the wire), a simplified layout (for copying),
//! and its signature (for counting and converting elements).
//!
//! ```
//! use ferry_datatype::{Datatype, Predefined};
//!
//! let column = Datatype::vector(3, 1, 2, Datatype::predefined(Predefined::Byte))?;
//! let mut pieces = Vec::new();
//! column.runs(1, 2, |displacement, length| pieces.push((displacement, length)));
//! assert_eq!(pieces, [(2, 1), (4, 1)]);
//! # Ok::<(), ferry_datatype::Error>(())
//! ```

mod array;
mod constructor;
mod contents;
mod copy;
mod cursor;
mod datatype;
mod error;
mod external32;
mod layout;
mod pattern;
mod predefined;
mod rebuild;
mod reduce;
mod signature;
mod spares;
mod typemap;

pub use array::{Distribution, Order, Share, Slice};
pub use constructor::{Constructor, Unit};
pub use contents::{Combiner, Contents, Integer};
pub use datatype::{Datatype, MAX_NESTING};
pub use error::Error;
pub use pattern::Pattern;
pub use predefined::{Predefined, TypeClass};
pub use reduce::{Kernel, Operator};
pub use spares::Spares;
pub use typemap::BoundsRule;
