//! The check and the translation of each kind of value.

use super::{Arg, Kind, Parameter};
use crate::objects::error_codes;
use crate::prelude::*;

/// What a body can be given.
pub(crate) trait Decode: Sized {
    fn decode(arg: Arg) -> Result<Self>;
}

/// What a body can give back.
pub(crate) trait Encode {
    fn encode(self, arg: Arg) -> Word;
}

impl Decode for i32 {
    #[inline(always)]
    fn decode(arg: Arg) -> Result<Self> {
        let value = arg.word as i32;
        match arg.parameter.kind {
            Kind::Family(family) => match family.to_standard(arg.face, value) {
                Some(standard) => Ok(standard),
                None => Err(refuse(family.error, arg.parameter, arg.word, "is not a valid value")),
            },
            Kind::ErrorCode => Ok(error_codes::to_standard(arg.face, value)),
            _ => Ok(value),
        }
    }
}

impl Encode for i32 {
    #[inline(always)]
    fn encode(self, arg: Arg) -> Word {
        (match arg.parameter.kind {
            Kind::Family(family) => family.to_face(arg.face, self).unwrap_or(self),
            Kind::ErrorCode => error_codes::to_face(arg.face, self),
            _ => self,
        }) as Word
    }
}

impl Decode for usize {
    #[inline(always)]
    fn decode(arg: Arg) -> Result<Self> {
        match arg.parameter.kind {
            Kind::Natural(class) if arg.word < 0 => {
                Err(refuse(class, arg.parameter, arg.word, "is negative"))
            }
            _ => Ok(arg.word as usize),
        }
    }
}

impl Encode for usize {
    #[inline(always)]
    fn encode(self, _: Arg) -> Word {
        self as Word
    }
}

impl Decode for bool {
    #[inline(always)]
    fn decode(arg: Arg) -> Result<Self> {
        Ok(arg.word != 0)
    }
}

impl Encode for bool {
    #[inline(always)]
    fn encode(self, _: Arg) -> Word {
        self.into()
    }
}

macro_rules! unchecked {
    ($($type:ty),*) => {$(
        impl Decode for $type {
            #[inline(always)]
            fn decode(arg: Arg) -> Result<Self> {
                Ok(arg.word as Self)
            }
        }

        impl Encode for $type {
            #[inline(always)]
            fn encode(self, _: Arg) -> Word {
                self as Word
            }
        }
    )*};
}

unchecked!(isize, i64, *mut c_void);

/// A handle of whichever kind the parameter has, which may be null.
impl Decode for Object {
    #[inline(always)]
    fn decode(arg: Arg) -> Result<Self> {
        match arg.parameter.kind {
            Kind::Handle(kind) => object(arg, kind),
            _ => unreachable!("the table marks only handles as `any`"),
        }
    }
}

impl<T: Handle> Decode for Option<T> {
    #[inline(always)]
    fn decode(arg: Arg) -> Result<Self> {
        let object = object(arg, T::KIND)?;
        Ok(if object.is_null() { None } else { Some(T::from_bits(object.bits)) })
    }
}

impl<T: Handle> Decode for T {
    #[inline(always)]
    fn decode(arg: Arg) -> Result<Self> {
        match Object::decode(arg.face, T::KIND, arg.word) {
            Some(object) if !object.is_null() => Ok(T::from_bits(object.bits)),
            found => Err(bad_handle(T::KIND, arg.parameter, arg.word, found.is_some())),
        }
    }
}

impl<T: Handle> Encode for T {
    #[inline(always)]
    fn encode(self, arg: Arg) -> Word {
        self.object().encode(arg.face)
    }
}

#[inline(always)]
fn object(arg: Arg, kind: HandleKind) -> Result<Object> {
    match Object::decode(arg.face, kind, arg.word) {
        Some(object) => Ok(object),
        None => Err(bad_handle(kind, arg.parameter, arg.word, false)),
    }
}

#[cold]
fn bad_handle(kind: HandleKind, parameter: &Parameter, word: Word, is_null: bool) -> Error {
    let problem = match Object::null(kind).name() {
        Some(null) if is_null => format!("is {null}"),
        _ => format!("({word:#x}) is not an MPI_{kind:?}"),
    };
    Error::new(kind.error(), format!("{} {problem}", parameter.name))
}

#[cold]
fn refuse(class: ErrorClass, parameter: &Parameter, value: Word, problem: &str) -> Error {
    Error::new(class, format!("{} ({value}) {problem}", parameter.name))
}
