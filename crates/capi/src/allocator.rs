//! The C library's allocator, but naming the limit when it fails. Rust's own last words give only the size.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};

use ferry_bootstrap::Shortage;

struct Explaining;

#[global_allocator]
static ALLOCATOR: Explaining = Explaining;

// SAFETY: each call goes to `System` unchanged, and a failure's report allocates nothing.
unsafe impl GlobalAlloc for Explaining {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.realloc(old, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(old, layout) }
    }
}

#[inline]
fn checked(address: *mut u8) -> *mut u8 {
    if address.is_null() {
        report();
    }
    address
}

#[cold]
fn report() {
    let _ = writeln!(io::stderr(), "Ferry MPI is out of memory: {}", Shortage::Memory);
}
