//! Memory for the program and its windows: the C library's, or the [host's](ferry_transport::sm::Heap).

use ferry_endpoint::{Endpoint, Error, Result, error};
use ferry_transport::sm::Contents;
use parking_lot::Mutex;

const CACHE_LINE: usize = 64;
/// Freed private blocks keep their pages, for the next allocation, until they come to this much.
const MOST_KEPT: usize = 8 << 20;

static FREED: Mutex<Freed> = Mutex::new(Freed { last: [0; _], kept: 0 });

/// The private blocks that were freed and not handed out again.
struct Freed {
    /// So that freeing one twice is an error and no crash. Other libraries take memory from `malloc`
    /// too, so the live ones are not listed.
    last: [usize; 16],
    /// The bytes of those that kept their pages. Of a huge one, which `free` unmaps, only some count.
    kept: usize,
}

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
            let mut freed = FREED.lock();
            freed.last.iter_mut().filter(|it| **it == address as usize).for_each(|it| *it = 0);
            // SAFETY: a live block of the C library's.
            freed.kept = freed.kept.saturating_sub(unsafe { libc::malloc_usable_size(address) });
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
    if !address.is_null() && freed.last.contains(&(address as usize)) {
        return Err(not_allocated(address));
    }
    freed.last.rotate_right(1);
    freed.last[0] = address as usize;
    // SAFETY: the caller's promise.
    unsafe {
        let len = libc::malloc_usable_size(address.cast());
        match freed.kept < MOST_KEPT {
            true => freed.kept += len.min(MOST_KEPT),
            false => return_pages(address as usize, len),
        }
        libc::free(address.cast());
    }
    Ok(())
}

/// `free` gives back only the top of its heap, and one small live block there holds all below it.
///
/// # Safety
/// Nobody needs these `len` bytes any more.
unsafe fn return_pages(address: usize, len: usize) {
    let page = rustix::param::page_size();
    let (start, end) = (address.next_multiple_of(page), (address + len) / page * page);
    if start < end {
        // SAFETY: the caller's promise. If this fails, as for locked memory, the pages stay.
        unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_DONTNEED) };
    }
}

fn not_allocated(address: *mut u8) -> Error {
    error!(Base, "the memory at {address:p} was freed or never allocated")
}
