//! The primitives of rings, doorbells and window locks, which `loom` replaces when it checks them.

#[cfg(loom)]
pub(super) use loom::{
    cell::UnsafeCell,
    sync::atomic::{AtomicU32, AtomicU64, Ordering, fence},
};
#[cfg(not(loom))]
pub(super) use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

/// `std`'s cell behind `loom`'s interface.
#[cfg(not(loom))]
#[repr(transparent)]
pub(super) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    #[inline(always)]
    pub(super) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub(super) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// The busy side's half of a full fence. It costs nothing, and holds only against [`heavy_fence`].
#[inline(always)]
pub(super) fn light_fence() {
    #[cfg(loom)]
    fence(Ordering::SeqCst);
    #[cfg(not(loom))]
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
}

/// Makes a full fence of every [`light_fence`] in the processes that have called [`join_fences`].
pub(super) fn heavy_fence() {
    fence(Ordering::SeqCst);
    // It cannot fail once `join_fences` has succeeded, and nobody relies on it otherwise.
    #[cfg(not(loom))]
    let _ = rustix::thread::membarrier(rustix::thread::MembarrierCommand::GlobalExpedited);
}

/// Whether the kernel lets this process take part in light and heavy fences.
pub(super) fn join_fences() -> bool {
    rustix::thread::membarrier(rustix::thread::MembarrierCommand::RegisterGlobalExpedited).is_ok()
}
