//! Reduction operators, predefined and the user's own.

use crate::{Engine, Entered, Error, Id, Plain, Reduction, Result, Table, TypeId, error};
use ferry_datatype::{Datatype, Kernel, Operator};
use std::sync::Arc;

pub type OpId = Id<Op>;

impl OpId {
    pub const fn predefined(which: Operator) -> Self {
        Self::from_bits(which as u32 + 1)
    }
}

/// Computes `inout = input op inout` on (input, inout, count, datatype), in the user's layout.
/// It runs with the engine unlocked.
pub type UserFunction = dyn Fn(*const u8, *mut u8, usize, TypeId) + Send + Sync;

#[derive(Clone)]
pub enum Op {
    Predefined(Operator),
    User { function: Arc<UserFunction>, commutative: bool },
}

impl Op {
    pub fn is_commutative(&self) -> bool {
        match self {
            Self::Predefined(operator) => !matches!(operator, Operator::Replace | Operator::NoOp),
            Self::User { commutative, .. } => *commutative,
        }
    }

    /// The kernel of a predefined operator on `datatype`, or the reason that there is none.
    #[inline]
    pub fn kernel(operator: Operator, datatype: &Datatype) -> Result<Kernel> {
        Kernel::for_datatype(operator, datatype).ok_or_else(|| undefined(operator, datatype))
    }
}

#[cold]
fn undefined(operator: Operator, datatype: &Datatype) -> Error {
    let operand = datatype.uniform().map_or("a mixture of predefined types", |named| named.name());
    error!(Op, "{} is not defined on {operand}", operator.name())
}

pub(crate) fn predefined() -> Table<Op> {
    let mut table = Table::new();
    for &which in Operator::ALL {
        let id = table.insert(Op::Predefined(which));
        debug_assert_eq!(id, OpId::predefined(which));
    }
    table
}

impl Engine {
    #[inline]
    pub fn op(&self, id: OpId) -> Result<&Op> {
        self.ops.get(id).ok_or_else(|| error!(Op, "the operator is null, freed or not an operator"))
    }

    /// The kernel of a predefined operator that may reduce, on a committed type that it applies to.
    #[inline(always)]
    pub(crate) fn plain_kernel(&self, (op, datatype): Reduction) -> Option<(Operator, Kernel)> {
        let &Op::Predefined(operator) = self.ops.get(op)? else { return None };
        let entry = self.types.get(datatype).filter(|entry| entry.is_committed())?;
        let kernel = Kernel::for_named_basis(operator, &entry.datatype)?;
        (!matches!(operator, Operator::Replace | Operator::NoOp)).then_some((operator, kernel))
    }

    /// [`Entered::reduce_local`] with such an operator, on as many contiguous items on each side.
    #[inline(always)]
    pub fn try_reduce_local(&self, input: Plain, inout: Plain, with: Reduction) -> Option<()> {
        let (_, kernel) = self.plain_kernel(with).filter(|_| input.len() == inout.len())?;
        // SAFETY: both are runs of that many bytes.
        unsafe { kernel.apply(input.base(), inout.base(), inout.base(), inout.len()) };
        Some(())
    }
}

impl Entered<'_> {
    /// Computes `inout = input op inout` within this process.
    ///
    /// # Safety
    /// Both addresses lead to `count` items of `datatype`, and those at `inout` are writable.
    pub unsafe fn reduce_local(
        &mut self,
        input: *const u8,
        inout: *mut u8,
        count: usize,
        datatype: TypeId,
        op: OpId,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let (left, right) =
            unsafe { (self.buffer(input, count, datatype)?, self.buffer(inout, count, datatype)?) };
        match self.op(op)?.clone() {
            _ if left.is_empty() => {}
            Op::User { function, .. } => self.unlocked(|| function(input, inout, count, datatype)),
            Op::Predefined(operator) => {
                let kernel = Op::kernel(operator, self.datatype(datatype)?)?;
                if let (Some(from), Some(to)) = (left.dense(), right.dense()) {
                    // SAFETY: both are runs of that many bytes.
                    unsafe { kernel.apply(from, to, to, left.len()) };
                } else {
                    let (from, mut packed) = (left.to_vec(), right.to_vec());
                    let to = packed.as_mut_ptr();
                    // SAFETY: two vectors of that length.
                    unsafe { kernel.apply(from.as_ptr(), to, to, from.len()) };
                    right.fill_from(&packed);
                }
            }
        }
        Ok(())
    }
}
