//! Arithmetic on every way to store a number. Any bits are a valid value of these types.

use std::cmp::Ordering;

use half::{bf16, f16};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::{Quad, X87DoubleExtended};

/// Something to add and multiply. Integers wrap.
pub(super) trait Ring: Copy {
    /// Whether vector instructions can work on it.
    const IN_HARDWARE: bool;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

/// Something to compare as well.
pub(super) trait Number: Ring + PartialOrd {
    /// A type with the same sums, products and truth, so that signed and unsigned share code.
    type Signless: Number;
    const ZERO: Self;
    const ONE: Self;

    #[inline(always)]
    fn from_truth(truth: bool) -> Self {
        if truth { Self::ONE } else { Self::ZERO }
    }
}

macro_rules! number {
    ($type:ty as $signless:ty, $in_hardware:expr, $zero:expr, $one:expr, $plus:expr, $minus:expr, $times:expr) => {
        impl Ring for $type {
            const IN_HARDWARE: bool = $in_hardware;
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                $minus(self, other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }

        impl Number for $type {
            type Signless = $signless;
            const ZERO: Self = $zero;
            const ONE: Self = $one;
        }
    };
}

macro_rules! integers {
    ($($type:ty as $signless:ty),*) => {$(
        number!($type as $signless, size_of::<Self>() <= 8, 0, 1,
            Self::wrapping_add, Self::wrapping_sub, Self::wrapping_mul);
    )*};
}

macro_rules! floats {
    ($($type:ty: $zero:expr, $one:expr;)*) => {$(
        number!($type as Self, size_of::<Self>() >= 4, $zero, $one,
            std::ops::Add::add, std::ops::Sub::sub, std::ops::Mul::mul);
    )*};
}

integers!(
    i8 as u8,
    i16 as u16,
    i32 as u32,
    i64 as u64,
    i128 as i128,
    u8 as u8,
    u16 as u16,
    u32 as u32,
    u64 as u64
);

floats! {
    f16: f16::ZERO, f16::ONE;
    bf16: bf16::ZERO, bf16::ONE;
    f32: 0.0, 1.0;
    f64: 0.0, 1.0;
}

/// Defines a 16-byte float that is compared in software.
macro_rules! wide_float {
    ($(#[$doc:meta])* $name:ident = $soft:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name(u128);

        impl $name {
            fn soft(self) -> $soft {
                <$soft>::from_bits(self.0 & (u128::MAX >> (128 - <$soft>::BITS)))
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.soft() == other.soft()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.soft().partial_cmp(&other.soft())
            }
        }
    };
}

wide_float!(
    /// x87 extended precision; the top six bytes are padding.
    F80 = X87DoubleExtended
);
wide_float!(
    /// IEEE binary128.
    F128 = Quad
);

macro_rules! in_software {
    ($operator:tt) => {
        |left: Self, right: Self| Self((left.soft() $operator right.soft()).value.to_bits())
    };
}

#[cfg(target_arch = "x86_64")]
macro_rules! x87 {
    ($operator:tt, $instruction:literal) => {
        |left: Self, right: Self| {
            let mut result = Self(0);
            // SAFETY: reads and writes ten bytes of three locals, and leaves the x87 stack empty.
            unsafe {
                std::arch::asm!(
                    "fld tbyte ptr [{right}]", "fld tbyte ptr [{left}]",
                    concat!($instruction, " st, st(1)"),
                    "fstp tbyte ptr [{result}]", "fstp st(0)",
                    left = in(reg) &left, right = in(reg) &right, result = in(reg) &mut result,
                    out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                    out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                    options(nostack),
                );
            }
            result
        }
    };
}

#[cfg(not(target_arch = "x86_64"))]
macro_rules! x87 {
    ($operator:tt, $instruction:literal) => {
        in_software!($operator)
    };
}

number!(
    F80 as Self,
    false,
    Self(0),
    Self(0x3fff << 64 | 1 << 63),
    x87!(+, "fadd"),
    x87!(-, "fsub"),
    x87!(*, "fmul")
);
number!(
    F128 as Self,
    false,
    Self(0),
    Self(0x3fff << 112),
    in_software!(+),
    in_software!(-),
    in_software!(*)
);

/// Real part, then imaginary part.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T>(T, T);

impl<T: Ring> Ring for Complex<T> {
    const IN_HARDWARE: bool = T::IN_HARDWARE;

    fn plus(self, other: Self) -> Self {
        Self(self.0.plus(other.0), self.1.plus(other.1))
    }

    fn minus(self, other: Self) -> Self {
        Self(self.0.minus(other.0), self.1.minus(other.1))
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        let (Self(a, b), Self(c, d)) = (self, other);
        Self(a.times(c).minus(b.times(d)), a.times(d).plus(b.times(c)))
    }
}
