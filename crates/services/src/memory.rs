//! Memory for the program and its windows: the C library's, or the [host's](ferry_transport::sm::Heap).

use ferry_endpoint::{Endpoint, Error, Result, error};
use ferry_transport::sm::Contents;
use parking_lot::Mutex;

const CACHE_LINE: usize = 64;

/// The private blocks that were freed last and not handed out again, so that freeing one twice is an
/// error and no crash. Other libraries take memory from `malloc` too, so the live ones are not listed.
static FREED: Mutex<[usize; 16]> = Mutex::new([0; _]);

/// Memory that the host's other ranks can map if the limits allow, and otherwise private memory.
/// Programs lean on the zeros that other libraries' newly mapped windows hold.
pub fn allocate_anywhere(
    endpoint: &mut Endpoint,
    len: usize,
    alignment: usize,
    contents: Contents,
) -> Result<*mut u8> {
    let shared = endpoint.heap().allocate(len, alignment, contents);
    shared.map_or_else(|| allocate_private(len, alignment), Ok)
}

/// Memory of the C library's, aligned to at least `alignment`, a power of two.
pub fn allocate_private(len: usize, alignment: usize) -> Result<*mut u8> {
    let mut address = std::ptr::null_mut();
    // SAFETY: the call checks its arguments, and writes only `address`.
    match unsafe { libc::posix_memalign(&mut address, alignment.max(CACHE_LINE), len) } {
        0 => {
            FREED.lock().iter_mut().filter(|it| **it == address as usize).for_each(|it| *it = 0);
            Ok(address.cast())
        }
        _ => {
            Err(error!(NoMem, "cannot allocate {len} bytes; {}", ferry_bootstrap::Shortage::Memory))
        }
    }
}

/// # Safety
/// `address` came from this module or from the heap, and is not used again.
pub unsafe fn free(endpoint: &mut Endpoint, address: *mut u8) -> Result<()> {
    if endpoint.heap().locate(address).is_none() {
        // SAFETY: the caller's promise, and it is not from the shared file.
        return unsafe { free_private(address) };
    }
    endpoint.heap().release(address).ok_or_else(|| not_allocated(address))
}

/// # Safety
/// `address` came from [`allocate_private`], and is not used again.
pub unsafe fn free_private(address: *mut u8) -> Result<()> {
    let mut freed = FREED.lock();
    if !address.is_null() && freed.contains(&(address as usize)) {
        return Err(not_allocated(address));
    }
    freed.rotate_right(1);
    freed[0] = address as usize;
    // SAFETY: the caller's promise.
    unsafe { libc::free(address.cast()) };
    Ok(())
}

fn not_allocated(address: *mut u8) -> Error {
    error!(Base, "the memory at {address:p} was freed or never allocated")
}
