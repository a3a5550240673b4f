//! Memory that the library allocates for the program.

use ferry_engine::{allocate_private, free_private};

use crate::prelude::*;
use crate::{lifecycle, watch};

pub(crate) fn alloc_mem(_: &Face, size: isize, info: Info, base: Out<*mut c_void>) -> Result<()> {
    let size = usize::try_from(size).or_else(|_| fail(ErrorClass::Arg, "size is negative"))?;
    let address = match lifecycle::process() {
        Ok(process) => process.enter().allocate_memory(size, alignment(&info)),
        Err(_) => allocate_private(size, alignment(&info)),
    };
    base.set(address?.cast());
    Ok(())
}

pub(crate) fn free_mem(_: &Face, base: Address) -> Result<()> {
    watch::freeing(base.pointer() as usize);
    // SAFETY: the C caller promises an address from `MPI_Alloc_mem`, which before there was an
    // engine came from the C library.
    unsafe {
        match lifecycle::started() {
            Some(process) => process.enter().free_memory(base.pointer()),
            None => free_private(base.pointer()),
        }
    }
}

/// The alignment that `info` asks for, as a power of two.
pub(super) fn alignment(info: &Info) -> usize {
    let wanted = info.get("mpi_minimum_memory_alignment").and_then(|text| text.trim().parse().ok());
    wanted.and_then(usize::checked_next_power_of_two).unwrap_or(1)
}
