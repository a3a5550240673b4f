//! A hook for `LD_AUDIT`. When a process asks the loader for a library whose file name is among
//! the paths in `FERRY_LIBRARIES`, it gets that path, whatever its RPATH says. Two MPIs have used the
//! name `libmpi.so.0`, so of several such paths it gets the one beside the first that it was given.
//!
//! Cargo only checks this crate. The build script of `xtask` compiles the installed hook with
//! `-C panic=abort`, so that it needs no library at all, not even that of C.

#![cfg_attr(panic = "abort", no_std)]
#![no_builtins]

mod thread_locals;

use core::ffi::{c_char, c_int, c_uint};
use core::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

const VARIABLE: &[u8] = b"FERRY_LIBRARIES=";
/// Marks the name as the program gave it, before any search.
const LA_SER_ORIG: c_uint = 1;
const CAPACITY: usize = 32 << 10;

/// The paths, each ended by a zero, and then an empty one. They are copied because programs that
/// set their title overwrite the environment.
static PATHS: [AtomicU8; CAPACITY] = [const { AtomicU8::new(0) }; CAPACITY];

static FIRST_GIVEN: AtomicPtr<u8> = AtomicPtr::new(core::ptr::null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: unsafe extern "C" fn(c_int, *mut *const u8, *mut *const u8) = at_load;

/// Accepts the loader's version of the interface: the calls used here are in all of them.
#[unsafe(no_mangle)]
pub extern "C" fn la_version(version: c_uint) -> c_uint {
    version
}

/// Gives the loader the name to look for in place of `name`.
///
/// # Safety
/// `name` must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    _cookie: *mut usize,
    flag: c_uint,
) -> *const c_char {
    let (mut path, first) = (PATHS.as_ptr().cast::<u8>(), FIRST_GIVEN.load(Relaxed));
    let mut chosen = None;
    // SAFETY: `name` is a C string, and `PATHS` holds C strings up to an empty one.
    unsafe {
        let (wanted, _) = file_name(name.cast());
        while flag == LA_SER_ORIG && *path != 0 {
            let (offered, end) = file_name(path);
            if are_equal(wanted, offered)
                && (chosen.is_none() || (!first.is_null() && share_folder(path, first)))
            {
                chosen = Some(path);
            }
            path = end.add(1);
        }
    }
    if let (Some(path), true) = (chosen, first.is_null()) {
        FIRST_GIVEN.store(path.cast_mut(), Relaxed);
    }
    chosen.map_or(name, <*const u8>::cast)
}

unsafe fn share_folder(mut left: *const u8, mut right: *const u8) -> bool {
    // SAFETY: the walk stops at the file name of either C string.
    unsafe {
        let (left_end, right_end) = (file_name(left).0, file_name(right).0);
        while left != left_end && right != right_end && *left == *right {
            (left, right) = (left.add(1), right.add(1));
        }
        left == left_end && right == right_end
    }
}

/// # Safety
/// The arguments must be those that glibc passes to constructors.
unsafe extern "C" fn at_load(
    _count: c_int,
    arguments: *mut *const u8,
    environment: *mut *const u8,
) {
    // SAFETY: no read goes past the end of a string.
    unsafe {
        thread_locals::prepare(arguments, environment);
        let Some((_, mut next)) = find_variable(environment, VARIABLE) else { return };
        for slot in &PATHS[..CAPACITY - 2] {
            match *next {
                0 => return,
                b':' => {}
                byte => slot.store(byte, Relaxed),
            }
            next = next.add(1);
        }
    }
}

/// The entry of `environment` that begins with `start`, and what follows that.
unsafe fn find_variable(
    mut environment: *mut *const u8,
    start: &[u8],
) -> Option<(*mut *const u8, *const u8)> {
    // SAFETY: the array holds C strings up to a null pointer.
    unsafe {
        while !(*environment).is_null() {
            if let Some(value) = after(*environment, start) {
                return Some((environment, value));
            }
            environment = environment.add(1);
        }
    }
    None
}

/// The rest of a C string, if it begins with `start`.
unsafe fn after(text: *const u8, start: &[u8]) -> Option<*const u8> {
    // SAFETY: the comparison stops at the string's zero, which `start` does not hold.
    unsafe {
        let begins = start.iter().enumerate().all(|(index, &byte)| *text.add(index) == byte);
        begins.then(|| text.add(start.len()))
    }
}

/// What follows the last slash of a C string, and where its zero is.
unsafe fn file_name(mut next: *const u8) -> (*const u8, *const u8) {
    let mut start = next;
    // SAFETY: the walk stops at the string's zero.
    unsafe {
        while *next != 0 {
            if *next == b'/' {
                start = next.add(1);
            }
            next = next.add(1);
        }
    }
    (start, next)
}

unsafe fn are_equal(mut left: *const u8, mut right: *const u8) -> bool {
    // SAFETY: the walk stops at the first zero of either C string.
    unsafe {
        while *left == *right && *left != 0 {
            (left, right) = (left.add(1), right.add(1));
        }
        *left == *right
    }
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
