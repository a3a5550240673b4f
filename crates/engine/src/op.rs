//! Reduction operators, predefined and the user's own.

use crate::{Engine, Id, Result, Table, TypeId, error};
use ferry_datatype::Operator;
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

pub(crate) fn predefined() -> Table<Op> {
    use Operator::*;
    let mut table = Table::new();
    for which in
        [Max, Min, Sum, Prod, Land, Band, Lor, Bor, Lxor, Bxor, Maxloc, Minloc, Replace, NoOp]
    {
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
}
