//! The launcher's system calls. No other module has unsafe code.

pub mod lifeline;
pub mod mpir;
pub mod poll;
pub mod process;
pub mod signals;
pub mod trace;

use std::ffi::CStr;
use std::io;
use std::os::fd::IntoRawFd;

use rustix::fs::{Mode, OFlags, open};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Fills any closed standard stream, so that no later descriptor is mistaken for one.
pub fn open_standard_streams() -> io::Result<()> {
    for stream in 0..3 {
        // SAFETY: F_GETFD changes nothing, and fails on a closed descriptor.
        if unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0 {
            let _ = open("/dev/null", OFlags::RDWR, Mode::empty())?.into_raw_fd();
        }
    }
    Ok(())
}

/// Such as `Sat Jan  2 15:04:05 2027`.
pub fn local_time() -> String {
    let mut text = [0u8; 26];
    // SAFETY: `time` takes a null pointer, and `ctime_r` writes at most 26 bytes.
    unsafe { libc::ctime_r(&libc::time(std::ptr::null_mut()), text.as_mut_ptr().cast()) };
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().trim_end().into()
}

/// Raises the limit of open files, as far as allowed, if `count` of them might not fit.
pub fn allow_open_files(count: usize) {
    const OTHER_FILES: u64 = 128;
    let limit = getrlimit(Resource::Nofile);
    let wanted = count as u64 + OTHER_FILES;
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(limit.maximum.map_or(2 * wanted, |maximum| maximum.min(2 * wanted)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}
