//! The lock's primitives. `sync_loom.rs` has their twins for the model checker.

use rustix::thread::{MembarrierCommand, membarrier};
pub(crate) use std::sync::atomic::AtomicUsize;
use std::sync::atomic::{Ordering, compiler_fence};
pub(crate) use std::thread::yield_now;

pub(crate) type Mutex = parking_lot::Mutex<()>;
pub(crate) type MutexGuard<'a> = parking_lot::MutexGuard<'a, ()>;

/// The favoured thread's half of a full fence. It costs nothing, and holds only against [`heavy_fence`].
#[inline(always)]
pub(crate) fn light_fence() {
    compiler_fence(Ordering::SeqCst);
}

/// Makes a full fence of every thread's [`light_fence`]. False if the kernel will not.
pub(crate) fn heavy_fence() -> bool {
    membarrier(MembarrierCommand::PrivateExpedited).is_ok()
}

/// Whether the kernel offers [`heavy_fence`].
pub(crate) fn join_fences() -> bool {
    membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
}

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
