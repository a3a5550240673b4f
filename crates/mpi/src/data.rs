//! The types whose values can travel.

use crate::runtime::enter;
use ferry_datatype::{Constructor, Datatype, Predefined};
use ferry_engine::TypeId;
use parking_lot::Mutex;
use std::any;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A type of which any bytes are a valid value: numbers, arrays of `Data`, and structs that derive
/// it. Fields travel in the order of their declaration, and padding does not travel.
///
/// # Safety
/// Any bytes are a valid value, and `LAYOUT` is the type's own. Derive it rather than promise that.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent or received",
    note = "only numbers, arrays and structs with `#[derive(Data)]` are valid whatever bytes arrive"
)]
pub unsafe trait Data: Copy + Send + Sync + 'static {
    /// The type itself, or for an array that of its elements.
    type Element: Data;

    #[doc(hidden)]
    const LAYOUT: Layout;
}

/// `Data` that the predefined arithmetic operators apply to: numbers, and arrays of them.
pub trait Number: Data {}

/// A single integer.
pub trait Integer: Number {}

/// Where the numbers in a type lie.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Layout {
    shape: Shape,
    extent: usize,
    /// The bytes that travel.
    pub(crate) size: usize,
    /// Whether those are all of its bytes, in the order of memory.
    pub(crate) is_dense: bool,
}

#[derive(Clone, Copy)]
enum Shape {
    Named(Predefined),
    Array(usize, &'static Layout),
    Struct(&'static [(usize, Layout)]),
}

impl Layout {
    /// The layout of `T`, from the offset and layout of each field.
    pub const fn of_struct<T>(fields: &'static [(usize, Self)]) -> Self {
        let (mut size, mut is_dense, mut rest) = (0, true, fields);
        while let [(offset, field), others @ ..] = rest {
            is_dense &= field.is_dense && *offset == size;
            (size, rest) = (size + field.size, others);
        }
        let extent = size_of::<T>();
        Self { shape: Shape::Struct(fields), extent, size, is_dense: is_dense && size == extent }
    }

    /// The size of the smallest part that is no array.
    pub(crate) const fn element_size(&self) -> usize {
        match self.shape {
            Shape::Array(_, item) => item.element_size(),
            _ => self.size,
        }
    }

    fn datatype(&self) -> Result<Arc<Datatype>, ferry_datatype::Error> {
        match self.shape {
            Shape::Named(named) => Ok(Arc::clone(Datatype::predefined(named))),
            Shape::Array(count, item) => Datatype::contiguous(count, &item.datatype()?),
            Shape::Struct(fields) => {
                let fields =
                    fields.iter().map(|(at, field)| Ok((1, *at as isize, field.datatype()?)));
                let fields = fields.collect::<Result<_, ferry_datatype::Error>>()?;
                Datatype::resized(
                    0,
                    self.extent as isize,
                    &Datatype::new(Constructor::Struct(fields))?,
                )
            }
        }
    }
}

/// The engine's handle for `T`. Not to be called from inside the engine.
#[inline]
pub(crate) fn handle_of<T: Data>() -> TypeId {
    match T::LAYOUT.shape {
        Shape::Named(named) => TypeId::predefined(named),
        _ => registered(any::TypeId::of::<T>(), &T::LAYOUT).0,
    }
}

/// The datatype of `T`. Not to be called from inside the engine.
pub(crate) fn datatype_of<T: Data>() -> Arc<Datatype> {
    match T::LAYOUT.shape {
        Shape::Named(named) => Arc::clone(Datatype::predefined(named)),
        _ => registered(any::TypeId::of::<T>(), &T::LAYOUT).1,
    }
}

fn registered(key: any::TypeId, layout: &Layout) -> (TypeId, Arc<Datatype>) {
    static KNOWN: Mutex<BTreeMap<any::TypeId, (TypeId, Arc<Datatype>)>> =
        Mutex::new(BTreeMap::new());
    let register = || {
        let datatype = layout.datatype().expect("a Rust type is neither too large nor too deep");
        let handle = enter(|engine| engine.type_handle(Arc::clone(&datatype)));
        (handle.expect("a program has fewer Rust types than the engine has handles"), datatype)
    };
    KNOWN.lock().entry(key).or_insert_with(register).clone()
}

/// `count` items with all bytes zero.
pub(crate) fn zeroed<T: Data>(count: usize) -> Vec<T> {
    // SAFETY: any bytes are a valid `T`.
    unsafe { Box::new_zeroed_slice(count).assume_init() }.into_vec()
}

macro_rules! numbers {
    ($($type:ty => $named:ident $(, $integer:ident)?;)*) => {$(
        // SAFETY: any bytes are a number, and the sizes are checked to agree.
        unsafe impl Data for $type {
            type Element = Self;
            const LAYOUT: Layout = {
                let (shape, size) = (Shape::Named(Predefined::$named), Predefined::$named.size());
                assert!(size == size_of::<$type>());
                Layout { shape, extent: size, size, is_dense: true }
            };
        }
        impl Number for $type {}
        $(impl $integer for $type {})?
    )*};
}

numbers! {
    i8 => Int8, Integer;
    i16 => Int16, Integer;
    i32 => Int32, Integer;
    i64 => Int64, Integer;
    i128 => Integer16, Integer;
    isize => Int64, Integer;
    u8 => Uint8, Integer;
    u16 => Uint16, Integer;
    u32 => Uint32, Integer;
    u64 => Uint64, Integer;
    usize => Uint64, Integer;
    f32 => Float;
    f64 => Double;
}

// SAFETY: an array is its items, one after the other.
unsafe impl<T: Data, const N: usize> Data for [T; N] {
    type Element = T::Element;
    const LAYOUT: Layout = Layout {
        shape: Shape::Array(N, &T::LAYOUT),
        extent: size_of::<Self>(),
        size: N * T::LAYOUT.size,
        is_dense: T::LAYOUT.is_dense,
    };
}

impl<T: Number, const N: usize> Number for [T; N] {}
