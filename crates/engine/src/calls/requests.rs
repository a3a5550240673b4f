//! Starting, awaiting, cancelling and freeing the program's requests.

use crate::awaited::Awaited;
use crate::engine::service;
use crate::process::{Entered, Operation, hooks_of, work_of};
use ferry_endpoint::{CommId, Listener, Outcome, Request, RequestId, Result, State, Work, error};
use std::sync::Arc;

/// How often a wait looks at one sender alone, since other receives may be pending too.
const SHARED_POLLS: u32 = 24;

impl Entered<'_> {
    /// A request with behaviour of its own, which is active unless it is persistent. The caller or the
    /// behaviour completes it.
    pub fn new_operation(
        &mut self,
        comm: CommId,
        operation: Arc<dyn Operation>,
        is_persistent: bool,
    ) -> RequestId {
        match is_persistent {
            true => self.endpoint.new_persistent(comm, work_of(operation)),
            false => self.endpoint.new_request(comm, work_of(operation)),
        }
    }

    /// Has the behaviour of `request` [go on](Operation::go_on) once `part` is complete.
    pub fn follow(&mut self, request: RequestId, part: RequestId) {
        self.endpoint
            .notify(part, Listener { service: service::OPERATION, argument: request.bits() });
    }

    /// Blocks until the request is done, and collects its outcome.
    #[inline(always)]
    pub fn wait(&mut self, id: RequestId) -> Outcome {
        if id == RequestId::SENT {
            return Outcome::DONE;
        }
        match self.endpoint.requests().get(id) {
            Some(Request {
                state: State::Complete,
                work: Work::Send(_) | Work::Receive(_),
                ..
            }) => self.endpoint.take(id),
            _ => self
                .aside(move |this| {
                    this.wait_for(id);
                    this.finish(id)
                })
                .rebuilt(),
        }
    }

    /// Blocks until the request is done.
    #[inline(always)]
    pub(crate) fn wait_for(&mut self, id: RequestId) {
        let polls = self.endpoint.direct_polls().min(SHARED_POLLS);
        if !self.endpoint.is_done(id) {
            self.endpoint.receive_burst(id, polls);
        }
        if !self.endpoint.is_done(id) {
            self.wait_until(Awaited::AnyOf(&[id]), |engine| {
                engine.endpoint.is_done(id).then_some(())
            });
        } else {
            self.endpoint.republish_absence();
        }
    }

    /// Blocks until one of `ids`, which is not empty, is done, and returns the
    /// [next](ferry_endpoint::Endpoint::next_done).
    #[inline]
    pub fn wait_for_any(&mut self, ids: &[RequestId]) -> usize {
        let mut seen = None;
        self.wait_until(Awaited::AnyOf(ids), |engine| {
            let activity = Some(engine.endpoint.activity());
            (std::mem::replace(&mut seen, activity) != activity)
                .then(|| engine.endpoint.next_done(ids))?
        })
    }

    /// Collects the outcome of a request that is done.
    #[inline]
    pub fn finish(&mut self, id: RequestId) -> Outcome {
        match self.endpoint.request(id) {
            Ok(Request { work: Work::Other(Some(_)), state: State::Complete, .. }) => {
                self.finish_with_hooks(id)
            }
            Ok(_) => self.endpoint.take(id),
            Err(error) => error.into(),
        }
    }

    /// The outcome of a request that is done, which stays as it is.
    pub fn peek_outcome(&mut self, id: RequestId) -> Outcome {
        let request = match self.endpoint.request(id) {
            Ok(request) => request,
            Err(error) => return error.into(),
        };
        let outcome = request.outcome.clone();
        match hooks_of(request).filter(|_| request.state == State::Complete) {
            Some(hooks) => hooks.query(self, outcome),
            None => outcome,
        }
    }

    /// Begins one round of a persistent request.
    pub fn start(&mut self, id: RequestId) -> Result<()> {
        let request = self.endpoint.request(id)?;
        if !request.is_persistent {
            return Err(error!(Request, "the request is not persistent"));
        } else if request.state != State::Inactive {
            return Err(error!(
                Request,
                "the request was started before and has not been waited for"
            ));
        }
        let hooks = hooks_of(request);
        self.endpoint.start(id);
        hooks
            .map_or(Ok(()), |hooks| hooks.start(self, id))
            .inspect_err(|_| self.endpoint.unstart(id))
    }

    /// Asks that a request end early. Its status later says whether it did.
    pub fn cancel(&mut self, id: RequestId) -> Result<()> {
        let hooks = hooks_of(self.endpoint.request(id)?);
        self.endpoint.cancel(id);
        hooks.map_or(Ok(()), |hooks| hooks.cancel(self, id))
    }

    /// Gives up the handle. An active operation still runs to its end.
    pub fn free_request(&mut self, id: RequestId) -> Result<()> {
        let request = self.endpoint.request(id)?;
        let hooks = hooks_of(request);
        if hooks.is_some() && request.state == State::Active {
            self.endpoint
                .notify(id, Listener { service: service::FREED_OPERATION, argument: id.bits() });
            return Ok(());
        }
        self.endpoint.detach(id);
        hooks.map_or(Ok(()), |hooks| hooks.release(self))
    }

    fn finish_with_hooks(&mut self, id: RequestId) -> Outcome {
        let mut outcome = self.peek_outcome(id);
        let released =
            self.endpoint.requests().get(id).filter(|it| !it.is_persistent).and_then(hooks_of);
        drop(self.endpoint.take(id));
        if let Some(Err(error)) = released.map(|hooks| hooks.release(self)) {
            outcome.error.get_or_insert(error);
        }
        outcome
    }
}
