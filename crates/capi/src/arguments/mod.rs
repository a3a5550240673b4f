//! From C arguments to the values that bodies take, and back.
//!
//! Everything here trusts the promise of the C caller: a pointer that is not null, and not a sentinel,
//! points to what the standard says it does until the call returns.

mod buffers;
mod launch;
mod shapes;
mod status;
mod text;
mod values;

pub(crate) use buffers::{Address, Callback, Data};
pub(crate) use launch::Launch;
pub(crate) use shapes::{Accept, Array, In, InOut, Out};
pub(crate) use status::CStatus;
pub(crate) use text::TextOut;
pub(crate) use values::{Decode, Encode};

use crate::HandleStyle;
use crate::prelude::*;

/// A line of the function table.
pub(crate) struct Function {
    /// Its place among the functions that have bodies.
    pub number: usize,
    pub name: &'static str,
    pub returns: Kind,
    /// Whether a parameter hands back a handle, other than a request.
    pub makes_object: bool,
    pub makes_request: bool,
    pub is_hot: bool,
    /// Whether it neither starts nor awaits a transfer.
    pub is_local: bool,
    pub parameters: &'static [Parameter],
}

pub(crate) struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub width: Width,
    pub passing: Passing,
}

/// How a value is checked and translated.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Integer,
    /// An integer that raises this error if it is negative.
    Natural(ErrorClass),
    Family(&'static Family),
    ErrorCode,
    Handle(HandleKind),
    Address,
}

/// How much memory a value takes.
#[derive(Clone, Copy)]
pub(crate) enum Width {
    Int,
    IntUnlessWide,
    Word,
    Handle,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Passing {
    Value,
    Out,
    InOut,
    Array,
}

/// The arguments of one call.
#[derive(Clone, Copy)]
pub(crate) struct Args<'a> {
    pub face: &'static Face,
    pub function: &'static Function,
    /// Whether the `_c` form was called.
    pub wide: bool,
    pub words: &'a [Word],
}

impl Args<'_> {
    #[inline(always)]
    pub fn at(self, index: usize) -> Arg {
        Arg {
            face: self.face,
            parameter: &self.function.parameters[index],
            wide: self.wide,
            word: self.words[index],
        }
    }

    /// The place of the parameter with this name.
    pub fn position(self, name: &str) -> Option<usize> {
        self.function.parameters.iter().position(|parameter| parameter.name == name)
    }

    /// The argument with the first of these names that the function has.
    pub fn named(self, names: &[&str]) -> Option<Arg> {
        Some(self.at(names.iter().find_map(|name| self.position(name))?))
    }

    /// The same as a value, unless it is not valid.
    pub fn value<T: Decode>(self, names: &[&str]) -> Option<T> {
        In::new(self.named(names)?).get().ok()
    }

    /// The first communicator that is given by value.
    pub fn comm(self) -> Option<CommId> {
        let is_comm = |parameter: &Parameter| {
            matches!(parameter.kind, Kind::Handle(HandleKind::Comm))
                && parameter.passing == Passing::Value
        };
        In::new(self.at(self.function.parameters.iter().position(is_comm)?)).get().ok()
    }

    /// The handles that the caller passed in, by value or by address.
    pub fn given_handles(self) -> impl Iterator<Item = Object> {
        self.iter().filter(|arg| arg.parameter.passing != Passing::Out).filter_map(Arg::handle)
    }

    /// The object that a successful call has made.
    pub fn new_object(self) -> Option<Object> {
        let mut written =
            self.iter().filter(|arg| arg.parameter.passing == Passing::Out).filter_map(Arg::handle);
        written.next().filter(|new| !new.is_null())
    }

    pub fn iter(self) -> impl Iterator<Item = Arg> {
        (0..self.words.len()).map(move |index| self.at(index))
    }
}

/// One argument, or one value read through it.
#[derive(Clone, Copy)]
pub(crate) struct Arg {
    pub face: &'static Face,
    pub parameter: &'static Parameter,
    pub wide: bool,
    pub word: Word,
}

impl Arg {
    /// The `index`th value behind this pointer, which must not be null.
    #[inline(always)]
    pub fn load(self, index: usize) -> Self {
        // SAFETY: the C caller promises that the pointer leads to enough values of the parameter's type.
        let word = unsafe {
            if self.is_narrow() {
                (self.word as *const i32).add(index).read_unaligned() as Word
            } else {
                (self.word as *const Word).add(index).read_unaligned()
            }
        };
        Self { word, ..self }
    }

    /// Sets the `index`th value behind this pointer. A number too large for an `int` becomes `MPI_UNDEFINED`.
    #[inline(always)]
    fn store(self, index: usize, word: Word) {
        // SAFETY: as in `load`; the table marks the parameter as one that MPI writes.
        unsafe {
            if self.is_narrow() {
                (self.word as *mut i32)
                    .add(index)
                    .write_unaligned(i32::try_from(word).unwrap_or(MPI_UNDEFINED));
            } else {
                (self.word as *mut Word).add(index).write_unaligned(word);
            }
        }
    }

    /// The handle in or behind this argument, if it is of a kind that has an error handler or leads to one.
    fn handle(self) -> Option<Object> {
        use HandleKind::{Comm, Errhandler, File, Group, Session, Win};

        let Kind::Handle(kind @ (Comm | Errhandler | File | Group | Session | Win)) =
            self.parameter.kind
        else {
            return None;
        };
        match self.parameter.passing {
            Passing::Value => Object::decode(self.face, kind, self.word),
            Passing::InOut | Passing::Out if self.word != 0 => {
                Object::decode(self.face, kind, self.load(0).word)
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn is_narrow(self) -> bool {
        match self.parameter.width {
            Width::Int => true,
            Width::IntUnlessWide => !self.wide,
            Width::Word => false,
            Width::Handle => matches!(self.face.handles, HandleStyle::Int),
        }
    }

    #[inline(always)]
    fn non_null(self) -> Result<Self> {
        if self.word == 0 { Err(null_pointer(self.parameter)) } else { Ok(self) }
    }
}

#[cold]
fn null_pointer(parameter: &Parameter) -> Error {
    Error::new(ErrorClass::Arg, format!("{} is a null pointer", parameter.name))
}
