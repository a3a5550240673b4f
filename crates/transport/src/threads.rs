//! What the standard library does not offer for threads.

/// An address that is this thread's alone.
#[inline(always)]
pub fn this_thread() -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: by the platform's ABI, a thread's control block starts with its own address.
    unsafe {
        let block;
        std::arch::asm!("mov {}, fs:0", out(reg) block, options(nostack, pure, nomem, preserves_flags));
        block
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the call has no requirements.
    unsafe {
        libc::pthread_self() as usize
    }
}

/// A thread inherits its creator's mask, and the program's signals are not ours to take.
pub fn with_signals_blocked<R>(spawn: impl FnOnce() -> R) -> R {
    // SAFETY: plain calls on signal sets that live on this stack.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}
