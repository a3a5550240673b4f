//! Files that ranks read and write together.

use crate::data::{datatype_of, handle_of};
use crate::runtime::call;
use crate::{Comm, Data, OpenMode, Result};
use ferry_datatype::Datatype;
use ferry_engine::{Info, error};
use ferry_io::{Access, Direction, Memory, Position, Representation};
use std::marker::PhantomData;
use std::path::Path;

/// A file of `T`s, without their padding, that all ranks of a communicator have open.
///
/// Positions count items of the current view. A read gives how many items it got, which are fewer
/// than asked only at the end of the file. The calls that end in `_all`, and those marked
/// collective, are made by all ranks.
#[must_use = "`close` reports whether the data was stored"]
pub struct File<T> {
    file: ferry_io::File,
    items: PhantomData<fn(T) -> T>,
}

impl Comm {
    /// Opens a file on all ranks, or on none.
    pub fn open<T: Data>(&self, path: impl AsRef<Path>, mode: OpenMode) -> Result<File<T>> {
        let (path, hints) = (path.as_ref(), Info::default());
        let file = call("MPI_File_open", |engine| {
            ferry_io::File::open(engine, self.id, path, mode, &hints)
        })?;
        let mut file = File { file, items: PhantomData };
        file.set_view(0, 1, 1)?;
        Ok(file)
    }
}

impl<T: Data> File<T> {
    /// Collective: from now on this rank sees the first `length` items of every `stride`, counted
    /// from item `first` of the file. The shared position goes back to 0.
    pub fn set_view(&mut self, first: u64, length: usize, stride: usize) -> Result<()> {
        let item = datatype_of::<T>();
        call("MPI_File_set_view", |engine| {
            let bytes = |items: u64| {
                items.checked_mul(T::LAYOUT.size as u64).and_then(|it| i64::try_from(it).ok())
            };
            let (Some(start), Some(extent), true) =
                (bytes(first), bytes(stride as u64), 0 < length && length <= stride)
            else {
                return Err(error!(
                    Arg,
                    "no view has {length} items of every {stride} from {first}"
                ));
            };
            let packed = match T::LAYOUT.is_dense {
                true => item,
                false => Datatype::contiguous(
                    T::LAYOUT.size,
                    Datatype::predefined(ferry_datatype::Predefined::Byte),
                )?,
            };
            let pattern =
                Datatype::resized(0, extent as isize, &Datatype::contiguous(length, &packed)?)?;
            self.file.set_view(engine, Some(start), packed, pattern, Representation::Native, false)
        })
    }

    /// Reads from `position` on.
    pub fn read_at(&self, position: u64, buffer: &mut [T]) -> Result<usize> {
        self.read("MPI_File_read_at", at(position), false, buffer)
    }

    /// As [`Self::read_at`], together, which is faster when the ranks' items are interleaved.
    pub fn read_at_all(&self, position: u64, buffer: &mut [T]) -> Result<usize> {
        self.read("MPI_File_read_at_all", at(position), true, buffer)
    }

    /// Reads at the position that all ranks share, and moves it on.
    pub fn read_shared(&self, buffer: &mut [T]) -> Result<usize> {
        self.read("MPI_File_read_shared", Position::Shared, false, buffer)
    }

    /// Collective: as [`Self::read_shared`], in the order of the ranks.
    pub fn read_ordered(&self, buffer: &mut [T]) -> Result<usize> {
        self.read("MPI_File_read_ordered", Position::Shared, true, buffer)
    }

    /// Writes from `position` on.
    pub fn write_at(&self, position: u64, data: &[T]) -> Result<()> {
        self.write("MPI_File_write_at", at(position), false, data)
    }

    /// As [`Self::write_at`], together, which is faster when the ranks' items are interleaved.
    pub fn write_at_all(&self, position: u64, data: &[T]) -> Result<()> {
        self.write("MPI_File_write_at_all", at(position), true, data)
    }

    /// Writes at the position that all ranks share, and moves it on.
    pub fn write_shared(&self, data: &[T]) -> Result<()> {
        self.write("MPI_File_write_shared", Position::Shared, false, data)
    }

    /// Collective: as [`Self::write_shared`], in the order of the ranks.
    pub fn write_ordered(&self, data: &[T]) -> Result<()> {
        self.write("MPI_File_write_ordered", Position::Shared, true, data)
    }

    /// The length of the whole file, in bytes.
    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(|cause| crate::Error::new("MPI_File_get_size", cause))
    }

    /// Collective: cuts or extends the file to so many bytes.
    pub fn set_size(&self, bytes: u64) -> Result<()> {
        call("MPI_File_set_size", |engine| {
            self.file.set_size(engine, bytes.try_into().unwrap_or(i64::MAX))
        })
    }

    /// Collective: sends all ranks' writes to storage, and lets each see those of the others.
    pub fn sync(&self) -> Result<()> {
        call("MPI_File_sync", |engine| self.file.sync(engine))
    }

    /// Collective: closes the file. Merely dropping it waits for nobody and reports nothing.
    pub fn close(self) -> Result<()> {
        call("MPI_File_close", |engine| self.file.close(engine))
    }

    fn read(
        &self,
        name: &'static str,
        position: Position,
        is_collective: bool,
        buffer: &mut [T],
    ) -> Result<usize> {
        let access = Access { direction: Direction::Read, position, is_collective };
        Ok(self.transfer(name, access, buffer)? / T::LAYOUT.size.max(1))
    }

    fn write(
        &self,
        name: &'static str,
        position: Position,
        is_collective: bool,
        data: &[T],
    ) -> Result<()> {
        let access = Access { direction: Direction::Write, position, is_collective };
        self.transfer(name, access, std::ptr::from_ref(data).cast_mut()).map(drop)
    }

    fn transfer(&self, name: &'static str, access: Access, items: *mut [T]) -> Result<usize> {
        let datatype = handle_of::<T>();
        call(name, |engine| {
            // SAFETY: both callers borrow the items for the whole transfer, mutably for a read.
            let memory = unsafe { Memory::new(engine, items.cast(), items.len(), datatype) }?;
            self.file.transfer(engine, access, &memory)
        })
    }
}

fn at(position: u64) -> Position {
    Position::At(position.try_into().unwrap_or(i64::MAX))
}
