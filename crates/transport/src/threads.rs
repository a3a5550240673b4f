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
