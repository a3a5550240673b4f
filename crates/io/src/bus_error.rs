//! Surviving a store to a mapped file that the kernel cannot serve.
//!
//! A full disk, or a file that someone has just cut short, shows as `SIGBUS`. Our handler is in place
//! only during a copy, and passes on every signal that is not about the mapping.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::{mem, ptr};

use libc::{SIGBUS, sigaction, siginfo_t};
use parking_lot::Mutex;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

/// A process has one handler, so its threads copy one at a time. The holder may write `PROGRAMS`.
static COPYING: Mutex<()> = Mutex::new(());
// SAFETY: all zeros is the default action.
static mut PROGRAMS: sigaction = unsafe { mem::zeroed() };
static START: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
static LEN: AtomicUsize = AtomicUsize::new(0);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// Runs `copy`, and gives whether all its stores to the mapping reached the file.
///
/// # Safety
/// The caller owns the mapping of `len` bytes at `start`, which other memory may replace.
pub(crate) unsafe fn survive(start: *mut c_void, len: usize, copy: impl FnOnce()) -> bool {
    let _copying = COPYING.lock();
    START.store(start, SeqCst);
    LEN.store(len, SeqCst);
    // SAFETY: all zeros is a valid start for these structures, which outlive the calls.
    unsafe {
        let [mut ours, mut replaced]: [sigaction; 2] = mem::zeroed();
        let [mut only_bus, mut mask]: [libc::sigset_t; 2] = mem::zeroed();
        ours.sa_sigaction = on_bus_error as *const () as libc::sighandler_t;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        sigaction(SIGBUS, &ours, &mut replaced);
        if replaced.sa_sigaction != ours.sa_sigaction {
            PROGRAMS = replaced;
        }
        // A fault while the signal is blocked would end the process.
        libc::sigaddset(&mut only_bus, SIGBUS);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only_bus, &mut mask);

        copy();

        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
        sigaction(SIGBUS, &raw const PROGRAMS, &mut replaced);
        // Another thread has meanwhile set an action of its own.
        if replaced.sa_sigaction != ours.sa_sigaction {
            sigaction(SIGBUS, &replaced, ptr::null_mut());
        }
    }
    LEN.store(0, SeqCst);
    !HAS_FAILED.swap(false, SeqCst)
}

extern "C" fn on_bus_error(_: c_int, info: *mut siginfo_t, _: *mut c_void) {
    let (start, len) = (START.load(SeqCst), LEN.load(SeqCst));
    // SAFETY: the kernel's description is valid, and `survive` was allowed to replace the mapping.
    unsafe {
        let is_fault = (*info).si_code > 0;
        let is_ours = is_fault && (*info).si_addr().addr().wrapping_sub(start.addr()) < len;
        let (access, flags) = (ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::FIXED);
        // The rest of the copy goes to memory that is thrown away.
        if is_ours && mmap_anonymous(start, len, access, flags).is_ok() {
            return HAS_FAILED.store(true, SeqCst);
        }
        // A fault repeats by itself on return.
        sigaction(SIGBUS, &raw const PROGRAMS, ptr::null_mut());
        if !is_fault {
            libc::raise(SIGBUS);
        }
    }
}
