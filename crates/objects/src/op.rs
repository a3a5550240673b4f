//! Reduction operators, predefined and the user's own.

use crate::{Objects, TypeId};
use ferry_datatype::{Datatype, Kernel, Operator};
use ferry_endpoint::{Error, Result, Table, error};
use std::sync::Arc;

ferry_endpoint::key!(pub OpId);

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
    #[inline(always)]
    pub fn kernel(operator: Operator, datatype: &Datatype) -> Result<Kernel> {
        Kernel::for_datatype(operator, datatype).ok_or_else(|| undefined(operator, datatype))
    }
}

#[cold]
fn undefined(operator: Operator, datatype: &Datatype) -> Error {
    let operand = datatype.uniform().map_or("a mixture of predefined types", |named| named.name());
    error!(Op, "{} is not defined on {operand}", operator.name())
}

pub(crate) fn predefined() -> Table<OpId, Op> {
    let mut table = Table::new();
    for &which in Operator::ALL {
        let id = table.insert(Op::Predefined(which));
        debug_assert_eq!(id, OpId::predefined(which));
    }
    table
}

impl Objects {
    #[inline(always)]
    pub fn op(&self, id: OpId) -> Result<&Op> {
        self.ops.get(id).ok_or_else(bad_operator)
    }
}

#[cold]
fn bad_operator() -> Error {
    error!(Op, "the operator is null, freed or not an operator")
}
