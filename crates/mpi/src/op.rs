//! Reduction operators.

use crate::data::handle_of;
use crate::runtime::call;
use crate::{Data, Integer, Number, Result};
use ferry_datatype::Operator;
use ferry_engine::{Entered, OpId, Reduction};
use std::marker::PhantomData;
use std::sync::Arc;

/// How to combine two items into one: a constant such as [`Op::SUM`], or a closure.
#[derive(Clone)]
pub struct Op<T>(ferry_engine::Op, PhantomData<fn(T) -> T>);

impl<T: Data> Op<T> {
    /// For windows only: the origin's item takes the place of the target's.
    pub const REPLACE: Self = Self::predefined(Operator::Replace);
    /// For windows only: the target's item stays, which makes a fetch an atomic read.
    pub const KEEP: Self = Self::predefined(Operator::NoOp);

    /// An associative function, whose left operand always comes from the lower ranks.
    ///
    /// The closure is `Copy` so that it has no destructor to run inside the library. If it panics
    /// the job ends.
    pub fn new(combine: impl Fn(T, T) -> T + Copy + Send + Sync + 'static) -> Self {
        Self::closure(combine, false)
    }

    /// As [`Self::new`], for a function that is also commutative, which can be faster.
    pub fn commutative(combine: impl Fn(T, T) -> T + Copy + Send + Sync + 'static) -> Self {
        Self::closure(combine, true)
    }

    const fn predefined(operator: Operator) -> Self {
        Self(ferry_engine::Op::Predefined(operator), PhantomData)
    }

    fn closure(combine: impl Fn(T, T) -> T + Send + Sync + 'static, commutative: bool) -> Self {
        let function = move |left: *const u8, right: *mut u8, count: usize, _| {
            for index in 0..count {
                // SAFETY: the engine gives `count` items of the datatype that `run` paired with this.
                unsafe {
                    let (left, right) = (left.cast::<T>().add(index), right.cast::<T>().add(index));
                    right.write_unaligned(combine(left.read_unaligned(), right.read_unaligned()));
                }
            }
        };
        Self(ferry_engine::Op::User { function: Arc::new(function), commutative }, PhantomData)
    }

    /// Runs `body` in the engine, with handles for this operator and for `T`.
    #[inline(always)]
    pub(crate) fn run<R>(
        self,
        name: &'static str,
        body: impl FnOnce(&mut Entered<'static>, Reduction) -> ferry_engine::Result<R>,
    ) -> Result<R> {
        let datatype = handle_of::<T>();
        call(name, |engine| {
            let (op, is_ours) = match self.0 {
                ferry_engine::Op::Predefined(operator) => (OpId::predefined(operator), false),
                closure => (engine.ops.try_insert(closure)?, true),
            };
            let result = body(engine, (op, datatype));
            if is_ours {
                engine.ops.remove(op);
            }
            result
        })
    }
}

impl<T: Number> Op<T> {
    /// The sum, which for integers wraps round.
    pub const SUM: Self = Self::predefined(Operator::Sum);
    /// The product, which for integers wraps round.
    pub const PRODUCT: Self = Self::predefined(Operator::Prod);
    /// The smallest.
    pub const MIN: Self = Self::predefined(Operator::Min);
    /// The largest.
    pub const MAX: Self = Self::predefined(Operator::Max);
}

impl<T: Integer> Op<T> {
    /// The bits that all have.
    pub const AND: Self = Self::predefined(Operator::Band);
    /// The bits that any has.
    pub const OR: Self = Self::predefined(Operator::Bor);
    /// The bits that an odd number have.
    pub const XOR: Self = Self::predefined(Operator::Bxor);
}
