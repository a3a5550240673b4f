//! What a buffer must know unless it is one run of host memory.

use super::Location;
use ferry_datatype::Datatype;
use std::ptr::NonNull;
use std::sync::Arc;

/// No address of the heap has the eight bits from here on.
const LOCATION_SHIFT: u32 = 48;

/// An `Arc<Datatype>` and a [`Location`] in one word. A second word, though zero on the hot paths, would take
/// a register there. Like [`InRegister`](crate::InRegister), it is dropped by value.
pub(super) struct Layout(NonNull<Datatype>);

impl Layout {
    #[inline(always)]
    pub(super) fn new(datatype: &Arc<Datatype>, Location(location): Location) -> Self {
        let pointer = Arc::into_raw(Arc::clone(datatype)).cast_mut();
        debug_assert_eq!((pointer.addr() >> LOCATION_SHIFT) as u8, 0);
        // SAFETY: an `Arc` is never null.
        Self(unsafe {
            NonNull::new_unchecked(
                pointer.map_addr(|it| it | usize::from(location) << LOCATION_SHIFT),
            )
        })
    }

    /// The same datatype, which was in host memory, in `location`.
    pub(super) fn moved_to(mut self, Location(location): Location) -> Self {
        self.0 = self.0.map_addr(|it| it | usize::from(location) << LOCATION_SHIFT);
        self
    }

    #[inline(always)]
    pub(super) fn location(&self) -> Location {
        Location((self.0.addr().get() >> LOCATION_SHIFT) as u8)
    }

    #[inline(always)]
    pub(super) fn datatype(&self) -> &Datatype {
        // SAFETY: this holds a count of it.
        unsafe { &*untagged(self.0) }
    }
}

impl Clone for Layout {
    #[inline(always)]
    fn clone(&self) -> Self {
        // SAFETY: it came from an `Arc`, of which this holds a count.
        unsafe { Arc::increment_strong_count(untagged(self.0)) };
        Self(self.0)
    }
}

impl Drop for Layout {
    #[inline(always)]
    fn drop(&mut self) {
        /// It cannot unwind, so its callers need no code for that.
        #[inline(never)]
        extern "C" fn release(pointer: NonNull<Datatype>) {
            // SAFETY: it came from an `Arc`, and this is the count that the layout held.
            unsafe { Arc::decrement_strong_count(untagged(pointer)) }
        }
        release(self.0)
    }
}

#[inline(always)]
fn untagged(pointer: NonNull<Datatype>) -> *const Datatype {
    pointer.as_ptr().map_addr(|it| it & !(0xff << LOCATION_SHIFT))
}
