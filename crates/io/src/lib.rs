//! MPI-IO, free of any ABI.
//!
//! Data takes three steps. A [`Representation`] turns the program's [`Memory`] into a stream of
//! bytes; the view says where in the file each byte of that stream belongs; and a transfer, alone
//! or in two phases with the other ranks, moves it there in as few system calls as it can. The
//! engine is unlocked around everything that may wait for a disk.
//!
//! A write stores only its own bytes, so ranks need no lock to write side by side.

mod access;
mod backlog;
mod bus_error;
mod disk;
mod file;
mod file_system;
mod hints;
mod independent;
mod layout;
mod mapping;
mod nonblocking;
mod representation;
mod shared_pointer;
mod stage;
mod striping;
mod team;
mod turns;
mod two_phase;
mod view;

pub use access::{Access, Direction, Position, Whence};
pub use disk::{OpenMode, delete};
pub use file::File;
pub use representation::{Converter, Memory, Representation};
pub use view::View;
