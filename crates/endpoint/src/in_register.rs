//! An owning pointer that the compiler can keep in a register.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

/// Dropping an `Arc` or a `Box` passes on its address, even if only a panic could lead there. Whatever
/// holds one must therefore live in memory. This one is dropped by value.
#[derive(Clone, Debug)]
pub struct InRegister<T>(ManuallyDrop<T>);

impl<T> InRegister<T> {
    #[inline(always)]
    pub fn new(pointer: T) -> Self {
        Self(ManuallyDrop::new(pointer))
    }
}

impl<T> Deref for InRegister<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for InRegister<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for InRegister<T> {
    #[inline(always)]
    fn drop(&mut self) {
        /// It cannot unwind, so its callers need no code for that.
        #[inline(never)]
        extern "C" fn release<T>(_pointer: T) {}
        // SAFETY: it is not used again.
        release(unsafe { ManuallyDrop::take(&mut self.0) })
    }
}
