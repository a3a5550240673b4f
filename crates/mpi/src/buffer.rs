//! What can be sent from and received into.

use crate::Data;
use crate::data::datatype_of;
use ferry_datatype::Datatype;
use ferry_engine::{Buffer, Location};

/// Items that lie side by side: one value, a slice or a `Vec`. An array is one value.
pub trait Items: sealed::Items {
    /// Their type.
    type Item: Data;

    #[doc(hidden)]
    fn items(&self) -> &[Self::Item];

    #[doc(hidden)]
    fn items_mut(&mut self) -> &mut [Self::Item];
}

/// A buffer to send from: a reference to [`Items`], or a strided view.
pub trait Outgoing: sealed::Borrow {
    /// The type of what it holds.
    type Item: Data;

    #[doc(hidden)]
    fn region(&mut self) -> Region<Self::Item>;
}

/// A buffer to receive into: a mutable reference to [`Items`], or a mutable strided view.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a buffer that can be written to")]
pub trait Incoming: Outgoing + sealed::Mutable {}

/// A buffer of the same elements as `B`, however they are grouped into arrays.
pub trait Like<B>: Outgoing {}

impl<A: Outgoing, B: Outgoing> Like<B> for A where
    A::Item: Data<Element = <B::Item as Data>::Element>
{
}

/// The engine trusts these traits, so other crates cannot implement them.
pub(crate) mod sealed {
    pub trait Items {}
    pub trait Borrow {}
    pub trait Mutable {}
}

/// `blocks` runs of `length` items, which start `stride` items apart.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Region<T> {
    pub(crate) base: *mut T,
    pub(crate) blocks: usize,
    pub(crate) length: usize,
    pub(crate) stride: usize,
    pub(crate) is_on_device: bool,
}

impl<T: Data> Region<T> {
    #[inline(always)]
    fn of(items: *mut [T]) -> Self {
        Self { base: items.cast(), blocks: 1, length: items.len(), stride: 0, is_on_device: false }
    }

    #[inline(always)]
    pub(crate) fn count(self) -> usize {
        self.blocks * self.length
    }

    /// Not to be called from inside the engine.
    ///
    /// # Safety
    /// What the region was taken from stays borrowed until the engine has done with the result.
    #[inline(always)]
    pub(crate) unsafe fn buffer(self) -> Buffer {
        // SAFETY: the caller's promise.
        unsafe {
            match T::LAYOUT.is_dense && self.blocks == 1 && !self.is_on_device {
                true => Buffer::bytes(self.base.cast(), self.length * size_of::<T>()),
                false => self.scattered(),
            }
        }
    }

    #[inline(never)]
    unsafe fn scattered(self) -> Buffer {
        let location = match self.is_on_device {
            true => Location::device("a call that was given a DeviceSlice"),
            false => Location::HOST,
        };
        let (count, datatype) = match (self.blocks, datatype_of::<T>()) {
            (1, item) => (self.length, item),
            (blocks, item) => {
                let vector = Datatype::vector(blocks, self.length, self.stride as isize, &item);
                (1, vector.expect("a view lies within one slice"))
            }
        };
        // SAFETY: the caller's promise.
        unsafe { Buffer::typed_in(location, self.base.cast(), count, &datatype) }
    }
}

/// The engine's view of a buffer. Not to be called from inside the engine.
///
/// # Safety
/// What `buffer` borrows stays borrowed until the engine has done with the result, and the engine
/// writes to it only if it is [`Incoming`].
#[inline(always)]
pub(crate) unsafe fn lend(mut buffer: impl Outgoing) -> Buffer {
    // SAFETY: the caller's promise.
    unsafe { buffer.region().buffer() }
}

impl<T: Data> sealed::Items for T {}

impl<T: Data> Items for T {
    type Item = T;

    #[inline(always)]
    fn items(&self) -> &[T] {
        std::slice::from_ref(self)
    }

    #[inline(always)]
    fn items_mut(&mut self) -> &mut [T] {
        std::slice::from_mut(self)
    }
}

macro_rules! slices {
    ($($type:ty),*) => {$(
        impl<T: Data> sealed::Items for $type {}

        impl<T: Data> Items for $type {
            type Item = T;

            #[inline(always)]
            fn items(&self) -> &[T] {
                self
            }

            #[inline(always)]
            fn items_mut(&mut self) -> &mut [T] {
                self
            }
        }
    )*};
}

slices!([T], Vec<T>, Box<[T]>);

impl<B: Items + ?Sized> sealed::Borrow for &B {}
impl<B: Items + ?Sized> sealed::Borrow for &mut B {}

impl<B: Items + ?Sized> Outgoing for &B {
    type Item = B::Item;

    #[inline(always)]
    fn region(&mut self) -> Region<B::Item> {
        Region::of(std::ptr::from_ref(B::items(self)).cast_mut())
    }
}

impl<B: Items + ?Sized> Outgoing for &mut B {
    type Item = B::Item;

    #[inline(always)]
    fn region(&mut self) -> Region<B::Item> {
        Region::of(B::items_mut(self))
    }
}

impl<B: Items + ?Sized> sealed::Mutable for &mut B {}
impl<B: Items + ?Sized> Incoming for &mut B {}
