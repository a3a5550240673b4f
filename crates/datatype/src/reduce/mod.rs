//! The predefined reduction operators, on packed data.

mod loops;
mod number;

use half::{bf16, f16};

use self::loops::{Combine, Loop};
use self::number::{Complex, F80, F128, Number, Ring};
use crate::predefined::{Kind, Scalar};
use crate::signature::Basis;
use crate::{Datatype, Predefined};

/// A predefined operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[repr(u8)]
#[allow(missing_docs, reason = "these are the standard's names")]
pub enum Operator {
    Max,
    Min,
    Sum,
    Prod,
    Land,
    Band,
    Lor,
    Bor,
    Lxor,
    Bxor,
    Maxloc,
    Minloc,
    /// Gives the left operand, as the standard's `inout = in op inout` has the origin there.
    Replace,
    /// Gives the right operand.
    NoOp,
}

impl Operator {
    /// Every operator, in the order of their discriminants.
    pub const ALL: &[Self] = {
        use Operator::*;
        &[Max, Min, Sum, Prod, Land, Band, Lor, Bor, Lxor, Bxor, Maxloc, Minloc, Replace, NoOp]
    };

    /// The name in C, such as `MPI_SUM`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Max => "MPI_MAX",
            Self::Min => "MPI_MIN",
            Self::Sum => "MPI_SUM",
            Self::Prod => "MPI_PROD",
            Self::Land => "MPI_LAND",
            Self::Band => "MPI_BAND",
            Self::Lor => "MPI_LOR",
            Self::Bor => "MPI_BOR",
            Self::Lxor => "MPI_LXOR",
            Self::Bxor => "MPI_BXOR",
            Self::Maxloc => "MPI_MAXLOC",
            Self::Minloc => "MPI_MINLOC",
            Self::Replace => "MPI_REPLACE",
            Self::NoOp => "MPI_NO_OP",
        }
    }
}

/// One operator on one element type.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    run: Loop,
    element: Element,
}

/// What a loop may need to know of its elements at run time. It fills a word, since padding would be
/// copied piece by piece.
#[derive(Clone, Copy, Debug)]
struct Element {
    size: u32,
    /// How the index of a pair is stored.
    index: Scalar,
}

/// Evaluates `$body` with `$T` standing for the Rust type that stores `$scalar`.
macro_rules! with_scalar {
    ($scalar:expr, $T:ident => $body:expr) => {
        with_scalar!($scalar, $T => $body; I8 i8, I16 i16, I32 i32, I64 i64, I128 i128, U8 u8, U16 u16,
            U32 u32, U64 u64, F16 f16, Bf16 bf16, F32 f32, F64 f64, F80 F80, F128 F128)
    };
    ($scalar:expr, $T:ident => $body:expr; $($variant:ident $type:ty),*) => {
        match $scalar {
            $(Scalar::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}
use with_scalar;

impl Kernel {
    /// The kernel for an operator on a named type, if the operator applies to it.
    #[inline(always)]
    pub fn find(operator: Operator, named: Predefined) -> Option<Self> {
        static TABLE: [[Option<Kernel>; Operator::ALL.len()]; Predefined::ALL.len()] = {
            let mut table = [[None; Operator::ALL.len()]; Predefined::ALL.len()];
            let mut cell = 0;
            while cell < Predefined::ALL.len() * Operator::ALL.len() {
                let (row, column) = (cell / Operator::ALL.len(), cell % Operator::ALL.len());
                let named = Predefined::ALL[row];
                table[row][column] =
                    Kernel::select(Operator::ALL[column], named.kind(), named.size());
                cell += 1;
            }
            table
        };
        TABLE[named as usize][operator as usize]
    }

    /// The kernel for an operator on any type that is built from one named type or unnamed pair.
    #[inline(always)]
    pub fn for_datatype(operator: Operator, datatype: &Datatype) -> Option<Self> {
        match datatype.signature.basis {
            Basis::Named(named) => Self::find(operator, named),
            Basis::UnnamedPair(value, index) => {
                let (run, element) = Self::for_pair(
                    operator,
                    Kind::Pair(value, index),
                    value.size() + index.size(),
                )?;
                Some(Self { run, element })
            }
            Basis::Mixed => None,
        }
    }

    #[cold]
    fn for_pair(operator: Operator, kind: Kind, size: usize) -> Option<(Loop, Element)> {
        Self::select(operator, kind, size).map(|it| (it.run, it.element))
    }

    /// Packed bytes in one element.
    #[inline]
    pub fn element_size(&self) -> usize {
        self.element.size as usize
    }

    /// Computes `out = left op right` over `bytes` of packed, possibly unaligned elements.
    ///
    /// # Safety
    /// All three must be valid for `bytes`, a multiple of the element size. `out` may be exactly
    /// `left` or `right`, and must otherwise overlap neither.
    #[inline]
    pub unsafe fn apply(&self, left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
        // SAFETY: the loops ask what the caller promised.
        unsafe { (self.run)(left, right, out, bytes, self.element) }
    }

    const fn select(operator: Operator, kind: Kind, size: usize) -> Option<Self> {
        use {Kind::*, Operator as Op, loops::elementwise as each};
        let mut element = Element { size: size as u32, index: Scalar::I32 };
        let run: Loop = match (operator, kind) {
            (_, Marker) => return None,
            (Op::Replace, _) => loops::keep::<true>,
            (Op::NoOp, _) => loops::keep::<false>,
            (Op::Max, Integer(scalar) | Real(scalar)) => with_scalar!(scalar, T => each::<T, Max>),
            (Op::Min, Integer(scalar) | Real(scalar)) => with_scalar!(scalar, T => each::<T, Min>),
            (Op::Sum, Integer(scalar) | Real(scalar) | Complex(scalar)) => {
                with_scalar!(scalar, T => each::<<T as Number>::Signless, Sum>)
            }
            (Op::Prod, Integer(scalar) | Real(scalar)) => {
                with_scalar!(scalar, T => each::<<T as Number>::Signless, Prod>)
            }
            (Op::Prod, Complex(scalar)) => match scalar {
                Scalar::F16 => each::<self::Complex<f16>, Prod>,
                Scalar::F32 => each::<self::Complex<f32>, Prod>,
                Scalar::F64 => each::<self::Complex<f64>, Prod>,
                Scalar::F80 => each::<self::Complex<F80>, Prod>,
                _ => each::<self::Complex<F128>, Prod>,
            },
            (Op::Land, Integer(scalar) | Real(scalar) | Logical(scalar)) => {
                with_scalar!(scalar, T => each::<<T as Number>::Signless, Land>)
            }
            (Op::Lor, Integer(scalar) | Real(scalar) | Logical(scalar)) => {
                with_scalar!(scalar, T => each::<<T as Number>::Signless, Lor>)
            }
            (Op::Lxor, Integer(scalar) | Real(scalar) | Logical(scalar)) => {
                with_scalar!(scalar, T => each::<<T as Number>::Signless, Lxor>)
            }
            (Op::Band, Integer(_)) => each::<u8, Band>,
            (Op::Bor, Integer(_)) => each::<u8, Bor>,
            (Op::Bxor, Integer(_)) => each::<u8, Bxor>,
            (Op::Maxloc | Op::Minloc, Pair(value, index)) => {
                let (Integer(value) | Real(value), Some(index)) = (value.kind(), index.scalar())
                else {
                    return None;
                };
                element.index = index;
                match operator {
                    Op::Maxloc => with_scalar!(value, T => loops::locate::<T, true>),
                    _ => with_scalar!(value, T => loops::locate::<T, false>),
                }
            }
            _ => return None,
        };
        Some(Self { run, element })
    }
}

macro_rules! operators {
    ($($name:ident: $bound:path = |$left:ident, $right:ident| $result:expr;)*) => {$(
        struct $name;

        impl<T: $bound> Combine<T> for $name {
            #[inline(always)]
            fn combine($left: T, $right: T) -> T {
                $result
            }
        }
    )*};
}

operators! {
    Max: Number = |left, right| if left > right { left } else { right };
    Min: Number = |left, right| if left < right { left } else { right };
    Sum: Ring = |left, right| left.plus(right);
    Prod: Ring = |left, right| left.times(right);
    Land: Number = |left, right| T::from_truth((left != T::ZERO) & (right != T::ZERO));
    Lor: Number = |left, right| T::from_truth((left != T::ZERO) | (right != T::ZERO));
    Lxor: Number = |left, right| T::from_truth((left != T::ZERO) ^ (right != T::ZERO));
    Band: std::ops::BitAnd<Output = T> = |left, right| left & right;
    Bor: std::ops::BitOr<Output = T> = |left, right| left | right;
    Bxor: std::ops::BitXor<Output = T> = |left, right| left ^ right;
}
