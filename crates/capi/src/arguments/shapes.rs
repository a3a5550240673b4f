//! Values, pointers to values and arrays of values.

use std::marker::PhantomData;

use super::Arg;
use super::values::{Decode, Encode};
use crate::prelude::*;

/// Turns an unchecked argument into `T`, the type that a body declares for it.
pub(crate) trait Accept<T> {
    fn accept(self) -> Result<T>;
}

/// Declares that a body takes these types as they come.
macro_rules! accept_as_is {
    ($($type:ident $(<$value:ident>)?),*) => {$(
        impl$(<$value>)? $crate::arguments::Accept<Self> for $type$(<$value>)? {
            #[inline(always)]
            fn accept(self) -> Result<Self> {
                Ok(self)
            }
        }
    )*};
}
pub(super) use accept_as_is;

accept_as_is!(In<T>, Array<T>);

/// An argument passed by value and not yet checked. A body takes it so if it is not always significant.
#[derive(Clone, Copy)]
pub(crate) struct In<T>(pub(super) Arg, PhantomData<T>);

impl<T: Decode> In<T> {
    #[inline(always)]
    pub fn new(arg: Arg) -> Self {
        Self(arg, PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> Result<T> {
        T::decode(self.0)
    }
}

impl<T: Decode> Accept<T> for In<T> {
    #[inline(always)]
    fn accept(self) -> Result<T> {
        self.get()
    }
}

impl<T: Handle> Accept<Option<T>> for In<T> {
    #[inline(always)]
    fn accept(self) -> Result<Option<T>> {
        Decode::decode(self.0)
    }
}

/// A pointer, not null, to one value that the body sets.
#[derive(Clone, Copy)]
pub(crate) struct Out<T>(Arg, PhantomData<T>);

/// A pointer, not null, to one value that the body reads and may set.
pub(crate) type InOut<T> = Out<T>;

impl<T> Out<T> {
    #[inline(always)]
    pub fn new(arg: Arg) -> Self {
        Self(arg, PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> Result<T>
    where
        T: Decode,
    {
        T::decode(self.0.load(0))
    }

    /// Writes `value`, or `MPI_UNDEFINED` if it does not fit the caller's `int`.
    #[inline(always)]
    pub fn set(&self, value: T)
    where
        T: Encode,
    {
        self.0.store(0, value.encode(self.0));
    }

    /// Whether the `_c` form was called.
    pub fn is_wide(&self) -> bool {
        self.0.wide
    }
}

impl Out<i32> {
    /// Where it lies, for a value that is written after the call has returned.
    pub fn address(&self) -> usize {
        self.0.word as usize
    }
}

impl Out<usize> {
    /// Writes `value`, or `MPI_UNDEFINED` for none.
    #[inline(always)]
    pub fn set_or_undefined(&self, value: Option<usize>) {
        self.0.store(0, value.map_or(MPI_UNDEFINED as Word, |value| value as Word));
    }
}

impl<T: Handle> Out<T> {
    /// The handle, unless it is null.
    #[inline(always)]
    pub fn get_optional(&self) -> Result<Option<T>> {
        Decode::decode(self.0.load(0))
    }

    /// Writes the handle, or the null one for none.
    #[inline(always)]
    pub fn set_optional(&self, id: Option<T>) {
        self.0.store(0, id.map_or(Object::null(T::KIND), T::object).encode(self.0.face));
    }

    #[inline(always)]
    pub fn set_null(&self) {
        self.set_optional(None);
    }
}

impl<T> Accept<Self> for Out<T> {
    #[inline(always)]
    fn accept(self) -> Result<Self> {
        self.0.non_null()?;
        Ok(self)
    }
}

impl<T> Accept<Option<Self>> for Out<T> {
    fn accept(self) -> Result<Option<Self>> {
        Ok((self.0.word != 0).then_some(self))
    }
}

/// A C array, not yet checked. If the table names its length, a body can take it as a `Vec` instead.
#[derive(Clone, Copy)]
pub(crate) struct Array<T> {
    arg: Arg,
    length: Option<Word>,
    element: PhantomData<T>,
}

impl<T> Array<T> {
    #[inline(always)]
    pub fn new(arg: Arg, length: Option<Arg>) -> Self {
        Self { arg, length: length.map(|length| length.word), element: PhantomData }
    }

    /// Whether the caller passed `sentinel`, such as `MPI_UNWEIGHTED`, instead of an array.
    pub fn is(&self, sentinel: PerFace) -> bool {
        self.arg.word == sentinel.on(self.arg.face)
    }

    pub fn is_null(&self) -> bool {
        self.arg.word == 0
    }

    /// The first `length` values, each checked.
    pub fn read(&self, length: usize) -> Result<Vec<T>>
    where
        T: Decode,
    {
        (0..length).map(|index| self.at(index)?.get()).collect()
    }

    /// Writes `values`, as many as fit if the table names the array's length.
    #[inline(always)]
    pub fn write(&self, values: impl IntoIterator<Item = T>) -> Result<()>
    where
        T: Encode,
    {
        let room = self.length.map_or(usize::MAX, |length| length.max(0) as usize);
        for (index, value) in values.into_iter().take(room).enumerate() {
            self.at(index)?.set(value);
        }
        Ok(())
    }

    /// One element, which the body knows to exist.
    #[inline(always)]
    pub fn at(&self, index: usize) -> Result<InOut<T>> {
        let size = if self.arg.is_narrow() { size_of::<i32>() } else { size_of::<Word>() };
        Ok(Out::new(Arg { word: self.arg.non_null()?.word + (index * size) as Word, ..self.arg }))
    }

    /// The same, as if it had been passed by itself.
    pub fn element(&self, index: usize) -> Result<In<T>> {
        Ok(In(self.at(index)?.0.load(0), PhantomData))
    }

    fn length(&self) -> usize {
        self.length.expect("a body takes a Vec only where the table names a length").max(0) as usize
    }
}

impl<T: Decode> Accept<Vec<T>> for Array<T> {
    fn accept(self) -> Result<Vec<T>> {
        self.read(self.length())
    }
}

impl Accept<Vec<[i32; 3]>> for Array<[i32; 3]> {
    fn accept(self) -> Result<Vec<[i32; 3]>> {
        Ok(Array::<i32>::new(self.arg, None).read(3 * self.length())?.as_chunks().0.to_vec())
    }
}
