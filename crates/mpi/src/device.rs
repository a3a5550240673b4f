//! Items in a GPU's memory.

use crate::buffer::{Region, sealed};
use crate::{Data, Incoming, Outgoing};
use std::marker::PhantomData;

/// Items in the memory of an NVIDIA GPU, to send from or receive into. Pass a reference to it, as to a slice.
pub struct DeviceSlice<'a, T>(Region<T>, PhantomData<&'a mut [T]>);

impl<T: Data> DeviceSlice<'_, T> {
    /// The `len` items at the device address `start`.
    ///
    /// # Safety
    /// They stay allocated while this lives. No kernel or copy of the program's writes them while an
    /// operation uses them, or reads them while one writes them.
    pub unsafe fn new(start: *mut T, len: usize) -> Self {
        Self(
            Region { base: start, blocks: 1, length: len, stride: 0, is_on_device: true },
            PhantomData,
        )
    }
}

impl<T> sealed::Borrow for &DeviceSlice<'_, T> {}
impl<T> sealed::Borrow for &mut DeviceSlice<'_, T> {}
impl<T> sealed::Mutable for &mut DeviceSlice<'_, T> {}

impl<T: Data> Outgoing for &DeviceSlice<'_, T> {
    type Item = T;

    fn region(&mut self) -> Region<T> {
        self.0
    }
}

impl<T: Data> Outgoing for &mut DeviceSlice<'_, T> {
    type Item = T;

    fn region(&mut self) -> Region<T> {
        self.0
    }
}

impl<T: Data> Incoming for &mut DeviceSlice<'_, T> {}
