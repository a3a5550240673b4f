//! The named datatypes and how each is stored.

use serde::{Deserialize, Serialize};

macro_rules! predefined {
    ($($variant:ident $name:literal $kind:expr;)*) => {
        /// A named datatype. Fortran types have gfortran's sizes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[repr(u8)]
        pub enum Predefined {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Predefined {
            /// Every named datatype, in the order of their discriminants.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in C, such as `MPI_INT`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(crate) const fn kind(self) -> Kind {
                use {Kind::*, Scalar::*};
                match self {
                    $(Self::$variant => $kind,)*
                }
            }
        }
    };
}

// MPI_CHAR, MPI_CHARACTER and MPI_BYTE count as integers because programs do arithmetic on them.
predefined! {
    Char "MPI_CHAR" Integer(C_CHAR);
    SignedChar "MPI_SIGNED_CHAR" Integer(I8);
    UnsignedChar "MPI_UNSIGNED_CHAR" Integer(U8);
    Byte "MPI_BYTE" Integer(U8);
    Packed "MPI_PACKED" Opaque(U8);
    Wchar "MPI_WCHAR" Opaque(U32);
    Short "MPI_SHORT" Integer(I16);
    UnsignedShort "MPI_UNSIGNED_SHORT" Integer(U16);
    Int "MPI_INT" Integer(I32);
    Unsigned "MPI_UNSIGNED" Integer(U32);
    Long "MPI_LONG" Integer(I64);
    UnsignedLong "MPI_UNSIGNED_LONG" Integer(U64);
    LongLong "MPI_LONG_LONG_INT" Integer(I64);
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Integer(U64);
    Int8 "MPI_INT8_T" Integer(I8);
    Int16 "MPI_INT16_T" Integer(I16);
    Int32 "MPI_INT32_T" Integer(I32);
    Int64 "MPI_INT64_T" Integer(I64);
    Uint8 "MPI_UINT8_T" Integer(U8);
    Uint16 "MPI_UINT16_T" Integer(U16);
    Uint32 "MPI_UINT32_T" Integer(U32);
    Uint64 "MPI_UINT64_T" Integer(U64);
    Aint "MPI_AINT" Integer(I64);
    Offset "MPI_OFFSET" Integer(I64);
    Count "MPI_COUNT" Integer(I64);
    Float "MPI_FLOAT" Real(F32);
    Double "MPI_DOUBLE" Real(F64);
    LongDouble "MPI_LONG_DOUBLE" Real(C_LONG_DOUBLE);
    Float16 "MPIX_C_FLOAT16" Real(F16);
    Bfloat16 "MPIX_BFLOAT16" Real(Bf16);
    CBool "MPI_C_BOOL" Logical(U8);
    CFloat16Complex "MPIX_C_SHORT_FLOAT_COMPLEX" Complex(F16);
    CFloatComplex "MPI_C_COMPLEX" Complex(F32);
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Complex(F64);
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Complex(C_LONG_DOUBLE);
    CxxBool "MPI_CXX_BOOL" Logical(U8);
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Complex(F32);
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Complex(F64);
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Complex(C_LONG_DOUBLE);
    Character "MPI_CHARACTER" Integer(U8);
    Logical "MPI_LOGICAL" Logical(I32);
    Integer "MPI_INTEGER" Integer(I32);
    Real "MPI_REAL" Real(F32);
    DoublePrecision "MPI_DOUBLE_PRECISION" Real(F64);
    Complex "MPI_COMPLEX" Complex(F32);
    DoubleComplex "MPI_DOUBLE_COMPLEX" Complex(F64);
    Logical1 "MPI_LOGICAL1" Logical(I8);
    Logical2 "MPI_LOGICAL2" Logical(I16);
    Logical4 "MPI_LOGICAL4" Logical(I32);
    Logical8 "MPI_LOGICAL8" Logical(I64);
    Logical16 "MPI_LOGICAL16" Logical(I128);
    Integer1 "MPI_INTEGER1" Integer(I8);
    Integer2 "MPI_INTEGER2" Integer(I16);
    Integer4 "MPI_INTEGER4" Integer(I32);
    Integer8 "MPI_INTEGER8" Integer(I64);
    Integer16 "MPI_INTEGER16" Integer(I128);
    Real2 "MPI_REAL2" Real(F16);
    Real4 "MPI_REAL4" Real(F32);
    Real8 "MPI_REAL8" Real(F64);
    Real16 "MPI_REAL16" Real(F128);
    Complex4 "MPI_COMPLEX4" Complex(F16);
    Complex8 "MPI_COMPLEX8" Complex(F32);
    Complex16 "MPI_COMPLEX16" Complex(F64);
    Complex32 "MPI_COMPLEX32" Complex(F128);
    FloatInt "MPI_FLOAT_INT" Pair(Self::Float, Self::Int);
    DoubleInt "MPI_DOUBLE_INT" Pair(Self::Double, Self::Int);
    LongInt "MPI_LONG_INT" Pair(Self::Long, Self::Int);
    ShortInt "MPI_SHORT_INT" Pair(Self::Short, Self::Int);
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(Self::LongDouble, Self::Int);
    TwoInt "MPI_2INT" Pair(Self::Int, Self::Int);
    TwoInteger "MPI_2INTEGER" Pair(Self::Integer, Self::Integer);
    TwoReal "MPI_2REAL" Pair(Self::Real, Self::Real);
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair(Self::DoublePrecision, Self::DoublePrecision);
    TwoComplex "MPI_2COMPLEX" Pair(Self::Complex, Self::Complex);
    TwoDoubleComplex "MPI_2DOUBLE_COMPLEX" Pair(Self::DoubleComplex, Self::DoubleComplex);
    Lb "MPI_LB" Marker;
    Ub "MPI_UB" Marker;
}

impl Predefined {
    /// Bytes of data in one item, padding left out.
    pub const fn size(self) -> usize {
        match self.kind() {
            Kind::Integer(scalar)
            | Kind::Real(scalar)
            | Kind::Logical(scalar)
            | Kind::Opaque(scalar) => scalar.size(),
            Kind::Complex(scalar) => 2 * scalar.size(),
            Kind::Pair(value, index) => value.size() + index.size(),
            Kind::Marker => 0,
        }
    }

    /// Bytes of one item in the external32 representation.
    pub const fn external32_size(self) -> usize {
        match (self, self.kind()) {
            (Self::Long | Self::UnsignedLong, _) => 4,
            (Self::Wchar, _) => 2,
            (_, Kind::Pair(value, index)) => value.external32_size() + index.external32_size(),
            _ => self.size(),
        }
    }

    /// The sized Fortran type of a class, as `MPI_Type_match_size` finds it.
    pub fn with_size(class: TypeClass, size: usize) -> Option<Self> {
        use Predefined::*;
        let family: &[Self] = match class {
            TypeClass::Integer => &[Integer1, Integer2, Integer4, Integer8, Integer16],
            TypeClass::Logical => &[Logical1, Logical2, Logical4, Logical8, Logical16],
            TypeClass::Real => &[Real2, Real4, Real8, Real16],
            TypeClass::Complex => &[Complex4, Complex8, Complex16, Complex32],
        };
        family.iter().copied().find(|named| named.size() == size)
    }

    /// The named pair of a value and an index, if there is one.
    pub fn pair_of(value: Self, index: Self) -> Option<Self> {
        Self::ALL.iter().copied().find(|named| named.kind() == Kind::Pair(value, index))
    }

    /// Whether `MPI_MINLOC` and `MPI_MAXLOC` can work on this value with this index.
    pub fn can_pair(value: Self, index: Self) -> bool {
        matches!((value.kind(), index.kind()), (Kind::Integer(_) | Kind::Real(_), Kind::Integer(_)))
    }

    /// How each number in an item is stored; pairs and markers have no one answer.
    pub(crate) const fn scalar(self) -> Option<Scalar> {
        match self.kind() {
            Kind::Integer(scalar)
            | Kind::Real(scalar)
            | Kind::Complex(scalar)
            | Kind::Logical(scalar)
            | Kind::Opaque(scalar) => Some(scalar),
            Kind::Pair(..) | Kind::Marker => None,
        }
    }
}

/// A family of sized Fortran types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    /// `INTEGER*n`
    Integer,
    /// `LOGICAL*n`
    Logical,
    /// `REAL*n`
    Real,
    /// `COMPLEX*n`
    Complex,
}

/// What an item means, which decides the operators that apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Integer(Scalar),
    Real(Scalar),
    Complex(Scalar),
    Logical(Scalar),
    Opaque(Scalar),
    Pair(Predefined, Predefined),
    Marker,
}

/// How one number is stored. Each is aligned to its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Scalar {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    /// The x87's 80 bits, in a slot of 16 bytes.
    F80,
    F128,
}

const C_CHAR: Scalar = if std::ffi::c_char::MIN == 0 { Scalar::U8 } else { Scalar::I8 };
const C_LONG_DOUBLE: Scalar = if cfg!(target_arch = "x86_64") { Scalar::F80 } else { Scalar::F128 };

impl Scalar {
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::I128 | Self::F80 | Self::F128 => 16,
        }
    }
}
