//! Reduction operators.

use std::sync::Arc;

use ferry_engine::Op;

use crate::prelude::*;

type UserFunction = unsafe extern "C-unwind" fn(*const u8, *mut u8, *mut Word, *mut Word);

pub(crate) fn op_create(
    call: &mut Call,
    function: Callback,
    commutative: bool,
    new: Out<OpId>,
) -> Result<()> {
    // SAFETY: this is `MPI_User_function`; on a little-endian host a word also reads as an int.
    let user = unsafe { function.function::<UserFunction>() }?;
    let (face, most) = (call.face, if function.wide { usize::MAX } else { i32::MAX as usize });
    let handle_form = function.handle_form();
    let function =
        Arc::new(move |input: *const u8, inout: *mut u8, count: usize, datatype: TypeId| {
            let extent = if count > most { extent_of(face, datatype) } else { 0 };
            for first in (0..count).step_by(most) {
                let skip = extent.wrapping_mul(first as isize);
                let (mut length, mut handle) =
                    (most.min(count - first) as Word, handle_form(datatype.object(), face));
                // SAFETY: the program asked for this call, on items that the engine vouches for.
                unsafe {
                    user(
                        input.wrapping_offset(skip),
                        inout.wrapping_offset(skip),
                        &mut length,
                        &mut handle,
                    )
                }
            }
        });
    new.set(call.ops.try_insert(Op::User { function, commutative })?);
    Ok(())
}

pub(crate) fn op_free(call: &mut Call, op: InOut<OpId>) -> Result<()> {
    let id = op.get()?;
    if let Op::Predefined(operator) = call.op(id)? {
        return fail(ErrorClass::Op, format!("{} cannot be freed", operator.name()));
    }
    call.ops.remove(id);
    op.set_null();
    Ok(())
}

pub(crate) fn op_commutative(call: &mut Call, op: OpId, commutes: Out<bool>) -> Result<()> {
    commutes.set(call.op(op)?.is_commutative());
    Ok(())
}

#[inline(always)]
pub(crate) fn reduce_local(call: &mut Call, input: Address, inout: Data, op: OpId) -> Result<()> {
    call.buffer(inout.at(input))?;
    if !call.buffer(inout)?.is_empty()
        && input.pointer() == inout.address.pointer()
        && call.collectives.is_strict
    {
        return fail(ErrorClass::Buffer, "inbuf and inoutbuf are the same");
    }
    let (count, datatype) = (inout.count.get()?, inout.datatype.get()?);
    // SAFETY: the C caller lends both buffers.
    unsafe { call.reduce_local(input.pointer(), inout.address.pointer(), count, datatype, op) }
}

/// Needed only to cut a count that does not fit an `int`. Operators run with the engine free.
fn extent_of(face: &'static Face, datatype: TypeId) -> isize {
    Call::enter(face).and_then(|call| Ok(call.datatype(datatype)?.extent())).expect(
        "the datatype of a reduction of over 2^31 items was freed before the reduction ended",
    )
}
