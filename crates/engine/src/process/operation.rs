//! Requests with behaviour of their own, and other work that may run the program's code.

use super::Entered;
use crate::engine::{Engine, service};
use ferry_endpoint::{Listener, Outcome, Request, RequestId, Result, Work};
use ferry_services::collective::RunId;
use std::any::Any;
use std::sync::Arc;

/// The behaviour of a request that is no plain send or receive: persistent collectives,
/// partitioned and generalized requests, file access.
pub trait Operation: Any + Send + Sync {
    /// Begins one round of a persistent request, which is already marked active.
    fn start(&self, _engine: &mut Entered<'_>, _request: RequestId) -> Result<()> {
        Ok(())
    }

    fn cancel(&self, _engine: &mut Entered<'_>, _request: RequestId) -> Result<()> {
        Ok(())
    }

    /// A request that it [follows](Entered::follow) is complete.
    fn go_on(&self, _engine: &mut Entered<'_>, _request: RequestId) {}

    /// Has the last word on the outcome of a complete request.
    fn query(&self, _engine: &mut Entered<'_>, outcome: Outcome) -> Outcome {
        outcome
    }

    /// Called once, when the request is gone.
    fn release(&self, _engine: &mut Entered<'_>) -> Result<()> {
        Ok(())
    }
}

pub(crate) fn work_of(operation: Arc<dyn Operation>) -> Work {
    Work::Other(Some(Arc::new(operation)))
}

#[inline(always)]
pub(crate) fn hooks_of(request: &Request) -> Option<Arc<dyn Operation>> {
    let Work::Other(Some(kept)) = &request.work else { return None };
    kept.downcast_ref().cloned()
}

/// The behaviour that a request was made with, if it is a `T`.
pub fn operation_of<T: Operation>(request: &Request) -> Option<Arc<T>> {
    (hooks_of(request)? as Arc<dyn Any + Send + Sync>).downcast().ok()
}

/// Does what the engine has left for a thread of the program's.
#[inline(never)]
pub(super) fn run_deferred(entered: &mut Entered<'_>) {
    while let Some(Listener { service, argument }) = entered.deferred.pop_front() {
        if service == service::USER_OPERATOR {
            apply_user_operator(entered, RunId::from_bits(argument));
            continue;
        }
        let id = RequestId::from_bits(argument);
        let Some(hooks) = entered.endpoint.requests().get(id).and_then(hooks_of) else { continue };
        if service == service::FREED_OPERATION {
            entered.endpoint.detach(id);
            // Nobody is left to hear of a failure.
            drop(hooks.release(entered));
        } else {
            hooks.go_on(entered, id);
        }
    }
}

fn apply_user_operator(entered: &mut Entered<'_>, id: RunId) {
    let mut run = entered.collectives.unpark(id);
    let stand_in = run.revive_datatype(&mut entered.objects);
    entered.unlocked(|| run.apply_user_operator());
    stand_in.inspect(|&stand_in| drop(entered.types.remove(stand_in)));
    let Engine { collectives, endpoint, objects, .. } = &mut **entered;
    collectives.resume(endpoint, objects, &mut run);
    let needs_operator = collectives.settle(endpoint, id, run);
    entered.defer_operator_if(needs_operator, id);
}
