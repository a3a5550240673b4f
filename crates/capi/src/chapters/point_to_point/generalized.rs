//! Generalized requests, whose work the program does itself.

use std::sync::Arc;

use ferry_engine::{Entered, Operation, Outcome, Request, State, operation_of};

use crate::prelude::*;

struct Generalized {
    face: &'static Face,
    query: Option<extern "C" fn(Word, *mut u8) -> c_int>,
    free: Option<extern "C" fn(Word) -> c_int>,
    cancel: Option<extern "C" fn(Word, c_int) -> c_int>,
    state: Word,
}

pub(crate) fn grequest_start(
    call: &mut Call,
    query: Callback,
    free: Callback,
    cancel: Callback,
    state: *mut c_void,
    new: Out<RequestId>,
) -> Result<()> {
    // SAFETY: the fields have the callbacks' C types.
    let (query, free, cancel) =
        unsafe { (query.function().ok(), free.function().ok(), cancel.function().ok()) };
    let operation = Generalized { face: call.face, query, free, cancel, state: state as Word };
    new.set(call.new_operation(CommId::SELF, Arc::new(operation), false));
    Ok(())
}

pub(crate) fn grequest_complete(call: &mut Call, id: RequestId) -> Result<()> {
    let request = call.endpoint.request(id)?;
    if !is_generalized(request) || request.state != State::Active {
        return fail(ErrorClass::Request, "the request is not an incomplete generalized request");
    }
    call.endpoint.complete(id, Outcome::DONE);
    // If the handle was freed before, this calls the free callback.
    call.poll();
    Ok(())
}

pub(super) fn is_generalized(request: &Request) -> bool {
    operation_of::<Generalized>(request).is_some()
}

impl Operation for Generalized {
    fn query(&self, engine: &mut Entered<'_>, outcome: Outcome) -> Outcome {
        let Some(query) = self.query else { return outcome };
        let mut storage = [0; 4];
        let status = CStatus::within(self.face, &mut storage);
        status.set_empty();
        let code = engine.unlocked(|| query(self.state, status.pointer()));
        Outcome {
            status: status.get().unwrap_or(Status::EMPTY),
            error: callback_result("query", code).err(),
        }
    }

    fn release(&self, engine: &mut Entered<'_>) -> Result<()> {
        self.free
            .map_or(Ok(()), |free| callback_result("free", engine.unlocked(|| free(self.state))))
    }

    fn cancel(&self, engine: &mut Entered<'_>, request: RequestId) -> Result<()> {
        let is_complete = engine.endpoint.is_done(request).into();
        self.cancel.map_or(Ok(()), |cancel| {
            callback_result("cancel", engine.unlocked(|| cancel(self.state, is_complete)))
        })
    }
}
