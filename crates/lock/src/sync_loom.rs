//! The primitives of `sync.rs`, as `loom` models them.

pub(crate) use loom::sync::atomic::AtomicUsize;
use loom::sync::atomic::{Ordering, fence};
pub(crate) use loom::thread::yield_now;

#[derive(Default)]
pub(crate) struct Mutex(loom::sync::Mutex<()>);
pub(crate) type MutexGuard<'a> = loom::sync::MutexGuard<'a, ()>;

impl Mutex {
    pub(crate) fn lock(&self) -> MutexGuard<'_> {
        self.0.lock().unwrap()
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_>> {
        self.0.try_lock().ok()
    }
}

pub(crate) fn light_fence() {
    fence(Ordering::SeqCst);
}

pub(crate) fn heavy_fence() -> bool {
    fence(Ordering::SeqCst);
    true
}

pub(crate) fn join_fences() -> bool {
    true
}

pub fn this_thread() -> usize {
    loom::thread_local!(static PLACE: Box<u8> = Box::new(0));
    PLACE.with(|place| std::ptr::from_ref::<u8>(place) as usize)
}
