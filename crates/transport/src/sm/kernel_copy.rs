//! One copy, by the kernel, between the private memories of two ranks.

use super::segment::Identity;
use super::sync::Ordering;

/// A process whose memory this one has been shown able to read.
#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    pid: libc::pid_t,
}

/// The type of `process_vm_readv` and `process_vm_writev`.
type Call =
    unsafe extern "C" fn(i32, *const libc::iovec, u64, *const libc::iovec, u64, u64) -> isize;

impl Neighbour {
    /// Reads the rank's cookie. Containers often refuse the call, and across PID namespaces the
    /// number would name some other process.
    pub(super) fn probe(identity: &Identity) -> Option<Self> {
        let neighbour = Self { pid: identity.pid.load(Ordering::Acquire) as libc::pid_t };
        let mut cookie = 0_u64;
        // SAFETY: the eight bytes written are `cookie`.
        let read = unsafe {
            neighbour.read(
                identity.cookie_address.load(Ordering::Relaxed),
                (&raw mut cookie).cast(),
                8,
            )
        };
        (read && cookie == identity.cookie.load(Ordering::Relaxed)).then_some(neighbour)
    }

    /// Copies from address `from` of the neighbour. False if the kernel refused any of it.
    ///
    /// # Safety
    /// `to` is writable for `len` bytes.
    pub unsafe fn read(self, from: u64, to: *mut u8, len: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(libc::process_vm_readv, to, from, len) }
    }

    /// Copies to address `to` of the neighbour. False if the kernel refused any of it.
    ///
    /// # Safety
    /// The neighbour has offered `len` bytes at `to`.
    pub unsafe fn write(self, from: *const u8, to: u64, len: usize) -> bool {
        // SAFETY: the caller's promise; the local side is only read.
        unsafe { self.transfer(libc::process_vm_writev, from.cast_mut(), to, len) }
    }

    unsafe fn transfer(self, call: Call, here: *mut u8, there: u64, len: usize) -> bool {
        let mut done = 0;
        // One call moves at most 2 GiB.
        while done < len {
            let local =
                libc::iovec { iov_base: here.wrapping_add(done).cast(), iov_len: len - done };
            let remote =
                libc::iovec { iov_base: (there as usize + done) as *mut _, iov_len: len - done };
            // SAFETY: the caller vouches for both ranges, and the kernel checks them.
            match unsafe { call(self.pid, &local, 1, &remote, 1, 0) } {
                moved @ 1.. => done += moved as usize,
                _ => return false,
            }
        }
        true
    }
}
