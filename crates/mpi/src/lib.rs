#![doc = include_str!("../../../docs/rust.md")]
#![warn(missing_docs)]

mod buffer;
mod collective;
mod comm;
mod data;
mod device;
mod error;
mod file;
mod message;
mod op;
mod pending;
mod runtime;
mod scope;
#[cfg(doctest)]
mod soundness;
mod strided;
mod survival;
#[doc(hidden)]
pub mod testing;
mod topology;
mod wakers;
mod window;

pub use buffer::{Incoming, Items, Like, Outgoing};
pub use comm::Comm;
pub use data::{Data, Integer, Layout, Number};
pub use device::DeviceSlice;
pub use error::{Error, Result};
pub use ferry_engine::ErrorClass;
pub use ferry_io::OpenMode;
pub use ferry_mpi_macros::{Data, test};
pub use file::File;
pub use message::{ANY_SOURCE, ANY_TAG, Peer, Status};
pub use op::Op;
pub use pending::Pending;
pub use runtime::world;
pub use scope::{Request, Scope};
pub use strided::{Strided, StridedMut};
pub use topology::Grid;
pub use window::{Epoch, Window};
