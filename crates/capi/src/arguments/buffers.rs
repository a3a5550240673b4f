//! Addresses: of the user's data, and of the user's functions.

use super::Arg;
use super::shapes::accept_as_is;
use crate::prelude::*;

accept_as_is!(Address, Data, Callback);

/// The address of user data, or a sentinel.
#[derive(Clone, Copy)]
pub(crate) struct Address(Arg);

impl Address {
    #[inline(always)]
    pub fn new(arg: Arg) -> Self {
        Self(arg)
    }

    #[inline(always)]
    pub fn pointer(self) -> *mut u8 {
        self.0.word as *mut u8
    }

    /// The address `bytes` further on.
    pub fn offset(self, bytes: isize) -> Self {
        Self(Arg { word: self.0.word.wrapping_add(bytes as Word), ..self.0 })
    }

    /// Whether the caller passed `sentinel`, such as `MPI_IN_PLACE`.
    #[inline(always)]
    pub fn is(self, sentinel: PerFace) -> bool {
        self.0.word == sentinel.on(self.0.face)
    }

    /// The name of the parameter.
    #[inline(always)]
    pub fn name(self) -> &'static str {
        self.0.parameter.name
    }
}

/// An address, a count and a datatype, not yet checked. [`Call::buffer`] checks them.
#[derive(Clone, Copy)]
pub(crate) struct Data {
    pub address: Address,
    pub count: In<usize>,
    pub datatype: In<TypeId>,
}

impl Data {
    #[inline(always)]
    pub fn new(args: Args, first: usize) -> Self {
        Self {
            address: Address(args.at(first)),
            count: In::new(args.at(first + 1)),
            datatype: In::new(args.at(first + 2)),
        }
    }

    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.address.is(MPI_IN_PLACE)
    }

    /// The same count and datatype at another address, as reductions have.
    #[inline(always)]
    pub fn at(self, address: Address) -> Self {
        Self { address, ..self }
    }
}

/// A pointer to a function of the user's, or a sentinel.
#[derive(Clone, Copy)]
pub(crate) struct Callback {
    pub address: Word,
    /// Whether it came through a `_c` form, and so takes large counts.
    pub wide: bool,
    name: &'static str,
}

impl Callback {
    pub fn new(arg: Arg) -> Self {
        Self { address: arg.word, wide: arg.wide, name: arg.parameter.name }
    }

    /// The function, or an error if it is null.
    ///
    /// # Safety
    /// `F` must be a function pointer type that matches the parameter's C type. A [`Word`] matches any handle.
    pub unsafe fn function<F: Copy>(self) -> Result<F> {
        const { assert!(size_of::<F>() == size_of::<Word>()) };
        if self.address == 0 {
            return fail(ErrorClass::Arg, format!("{} is a null pointer", self.name));
        }
        // SAFETY: the address is not null, and the caller vouches for the type.
        Ok(unsafe { std::mem::transmute_copy(&self.address) })
    }
}
