//! Objects of the verbs library that are destroyed when dropped.

use std::ffi::{c_int, c_void};
use std::io;

use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

pub struct Owned<T = c_void> {
    pub raw: *mut T,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
}

impl<T> Owned<T> {
    /// Takes the result of a call that makes `what`.
    ///
    /// # Safety
    /// `raw` is null, or an object for `destroy`, dropped before those it was made from.
    pub unsafe fn new(
        raw: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> c_int,
        what: &str,
    ) -> Result<Self, String> {
        if raw.is_null() {
            Err(refusal(io::Error::last_os_error(), what))
        } else {
            Ok(Self { raw, destroy })
        }
    }

    pub fn get(&self) -> &T {
        // SAFETY: the object lives as long as this.
        unsafe { &*self.raw }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        unsafe { (self.destroy)(self.raw) };
    }
}

/// Pages for the adapter, which a child process does not share.
pub struct Pages {
    pub start: *mut u8,
    pub len: usize,
}

impl Pages {
    pub fn new(len: usize) -> Result<Self, String> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a fresh mapping, which is ours to advise on.
        let start = unsafe {
            mm::mmap_anonymous(std::ptr::null_mut(), len, access, MapFlags::PRIVATE)
                .and_then(|start| mm::madvise(start, len, Advice::LinuxDontFork).map(|()| start))
        };
        Ok(Self {
            start: start.map_err(|cause| format!("cannot map buffers: {cause}"))?.cast(),
            len,
        })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping made by `new`, no longer registered.
        _ = unsafe { mm::munmap(self.start.cast(), self.len) };
    }
}

/// The most memory that this process may register, if there is a limit.
pub fn lock_limit() -> Option<usize> {
    getrlimit(Resource::Memlock).current.map(|bytes| bytes as usize)
}

/// For the calls that return an error number.
#[inline]
pub fn check(status: c_int, what: &str) -> Result<(), String> {
    match status {
        0 => Ok(()),
        -1 => Err(refusal(io::Error::last_os_error(), what)),
        _ => Err(refusal(io::Error::from_raw_os_error(status.abs()), what)),
    }
}

fn refusal(cause: io::Error, what: &str) -> String {
    let is_short = matches!(cause.raw_os_error(), Some(libc::ENOMEM | libc::EPERM | libc::EAGAIN));
    match lock_limit().filter(|_| is_short) {
        Some(limit) => format!(
            "cannot {what}: {cause}; `ulimit -l` allows only {} KiB of locked memory, so raise it",
            limit >> 10
        ),
        None => format!("cannot {what}: {cause}"),
    }
}
