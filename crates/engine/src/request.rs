//! Operations in progress, and what happens when they complete.

use crate::p2p::{Receive, Send};
use crate::{CommId, Engine, Entered, Id, Outcome, Result, Table, error};
use std::any::Any;
use std::sync::Arc;

const MAX_REQUESTS: usize = 8_000_000;

pub type RequestId = Id<Request>;

impl RequestId {
    /// The one request of all sends that were complete when they returned.
    pub const SENT: Self = Self::from_bits(1);
}

/// Where a request is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Persistent, and not started.
    Inactive,
    Active,
    /// Done, with its outcome not yet collected.
    Complete,
}

pub struct Request {
    pub state: State,
    pub is_persistent: bool,
    /// Whose error handler hears of a failure.
    pub comm: CommId,
    pub outcome: Outcome,
    pub work: Work,
    pub(crate) owner: Owner,
}

/// What a request stands for.
pub enum Work {
    Send(Send),
    Receive(Receive),
    /// Something that its maker completes with [`Engine::complete`].
    Other(Option<Arc<dyn Operation>>),
}

/// The behaviour of a request that is no plain send or receive: persistent collectives,
/// partitioned and generalized requests, file access.
pub trait Operation: Any + std::marker::Send + Sync {
    /// Begins one round of a persistent request, which is already marked active.
    fn start(&self, _engine: &mut Entered<'_>, _request: RequestId) -> Result<()> {
        Ok(())
    }

    fn cancel(&self, _engine: &mut Entered<'_>, _request: RequestId) -> Result<()> {
        Ok(())
    }

    /// Has the last word on the outcome of a complete request.
    fn query(&self, _engine: &mut Entered<'_>, outcome: Outcome) -> Outcome {
        outcome
    }

    /// Called once, when the request is gone.
    fn release(&self, _engine: &mut Entered<'_>) -> Result<()> {
        Ok(())
    }
}

/// Who hears that a request is complete.
#[derive(Clone, Copy)]
pub(crate) enum Owner {
    /// Somebody will wait for it.
    Waiter,
    /// It was freed while active.
    Nobody,
    Listener(Listener),
}

/// A function and its argument, called by the progress loop.
pub(crate) type Listener = (fn(&mut Engine, u32), u32);
pub(crate) type Continuation =
    (RequestId, Box<dyn FnOnce(&mut Engine, Outcome) + std::marker::Send>);

impl Request {
    #[inline(always)]
    pub(crate) fn active(comm: CommId, work: Work) -> Self {
        Self {
            state: State::Active,
            is_persistent: false,
            comm,
            outcome: Outcome::DONE,
            work,
            owner: Owner::Waiter,
        }
    }

    #[inline(always)]
    pub(crate) fn end(&mut self) -> Owner {
        self.state = State::Complete;
        self.owner
    }

    /// The behaviour given to [`Engine::new_request`], if it is a `T`.
    pub fn operation<T: Operation>(&self) -> Option<Arc<T>> {
        (self.hooks()? as Arc<dyn Any + std::marker::Send + Sync>).downcast().ok()
    }

    #[inline(always)]
    fn hooks(&self) -> Option<Arc<dyn Operation>> {
        if let Work::Other(hooks) = &self.work { hooks.clone() } else { None }
    }
}

impl Engine {
    /// Fails if the program may not have another request. Some are kept for the library's own use.
    #[inline(always)]
    pub fn check_room_for_request(&self) -> Result<()> {
        self.requests.check_room(Table::<Request>::CAPACITY - MAX_REQUESTS)
    }

    /// An active request that the caller will [`complete`](Self::complete).
    #[inline]
    pub fn new_request(
        &mut self,
        comm: CommId,
        operation: Option<Arc<dyn Operation>>,
    ) -> RequestId {
        self.requests.insert_with(|| Request::active(comm, Work::Other(operation)))
    }

    /// An inactive request that [`Entered::start`] begins again and again.
    pub fn new_persistent(&mut self, comm: CommId, work: Work) -> RequestId {
        self.requests.insert(Request {
            state: State::Inactive,
            is_persistent: true,
            ..Request::active(comm, work)
        })
    }

    /// A request that is complete from the start.
    #[inline]
    pub fn completed_request(&mut self, comm: CommId, outcome: Outcome) -> RequestId {
        self.requests.insert(Request {
            state: State::Complete,
            outcome,
            ..Request::active(comm, Work::Other(None))
        })
    }

    #[inline(always)]
    pub fn request(&self, id: RequestId) -> Result<&Request> {
        self.requests
            .get(id)
            .ok_or_else(|| error!(Request, "the request is null, freed or not a request"))
    }

    #[inline(always)]
    pub fn state_of(&self, id: RequestId) -> Option<State> {
        self.requests.get(id).map(|request| request.state)
    }

    /// Whether a wait for this request would return at once.
    #[inline(always)]
    pub fn is_done(&self, id: RequestId) -> bool {
        self.requests.get(id).is_none_or(|request| request.state != State::Active)
    }

    /// The position of the request to report next, if any is done: the first, unless that is a receive
    /// and an older one is done too. Programs that post a slot again and stop at a last message would
    /// otherwise miss messages that came before it.
    #[inline(always)]
    pub fn next_done(&self, ids: &[RequestId]) -> Option<usize> {
        let first = ids.iter().position(|&id| self.is_done(id))?;
        let rest = &ids[first..];
        Some(first + if rest.len() > 1 { self.oldest_done_receive(rest).unwrap_or(0) } else { 0 })
    }

    /// `None` unless `ids` starts with a receive that is done.
    fn oldest_done_receive(&self, ids: &[RequestId]) -> Option<usize> {
        let number_if_done = |id| match self.requests.get(id)? {
            Request { state: State::Complete, work: Work::Receive(it), .. } => Some(it.number),
            _ => None,
        };
        number_if_done(ids[0])?;
        let done = ids.iter().enumerate().filter_map(|(at, &id)| Some((number_if_done(id)?, at)));
        done.min().map(|(_, at)| at)
    }

    #[inline]
    pub fn complete(&mut self, id: RequestId, outcome: Outcome) {
        self.requests[id].outcome = outcome;
        self.mark_complete(id);
    }

    /// Has the progress loop call `listener(engine, argument)` once `id` is complete, with no
    /// allocation. The listener then collects the outcome with [`Self::take`].
    #[inline]
    pub fn notify(&mut self, id: RequestId, listener: fn(&mut Engine, u32), argument: u32) {
        let request = &mut self.requests[id];
        if request.state == State::Active {
            request.owner = Owner::Listener((listener, argument));
        } else {
            self.ready.push_back((listener, argument));
            self.note_activity();
        }
    }

    /// Has the progress loop pass the outcome of `id` to `next`. The request is consumed.
    pub fn then(
        &mut self,
        id: RequestId,
        next: impl FnOnce(&mut Engine, Outcome) + std::marker::Send + 'static,
    ) {
        fn resume(engine: &mut Engine, continuation: u32) {
            if let Some((id, next)) = engine.continuations.remove(Id::from_bits(continuation)) {
                let outcome = engine.take(id);
                next(engine, outcome);
            }
        }
        let continuation = self.continuations.insert((id, Box::new(next)));
        self.notify(id, resume, continuation.bits());
    }

    /// Collects the outcome of a request that is done, which frees it unless it is persistent.
    /// For requests that the program made, [`Entered::finish`] also runs their hooks.
    #[inline(always)]
    pub fn take(&mut self, id: RequestId) -> Outcome {
        if id == RequestId::SENT {
            return Outcome::DONE;
        }
        let request = &mut self.requests[id];
        debug_assert_ne!(request.state, State::Active);
        let outcome = std::mem::replace(&mut request.outcome, Outcome::DONE);
        if request.is_persistent {
            (request.state, request.owner) = (State::Inactive, Owner::Waiter);
        } else {
            self.requests.free(id);
        }
        outcome
    }

    /// Lets a request finish unobserved.
    pub fn detach(&mut self, id: RequestId) {
        match &mut self.requests[id] {
            request if request.state == State::Active => request.owner = Owner::Nobody,
            _ => self.discard(id),
        }
    }

    #[inline(always)]
    pub(crate) fn mark_complete(&mut self, id: RequestId) {
        let owner = self.requests[id].end();
        self.tell(owner, id);
    }

    /// Follows [`Request::end`].
    #[inline(always)]
    pub(crate) fn tell(&mut self, owner: Owner, id: RequestId) {
        self.activity += 1;
        match owner {
            Owner::Waiter => {}
            Owner::Nobody => self.discard(id),
            Owner::Listener(listener) => self.ready.push_back(listener),
        }
    }

    #[inline(never)]
    fn discard(&mut self, id: RequestId) {
        if id != RequestId::SENT
            && let Some(hooks) = self.requests.remove(id).and_then(|request| request.hooks())
        {
            // Nobody is left to hear of a failure.
            self.defer(move |engine| drop(hooks.release(engine)));
        }
    }
}

impl Entered<'_> {
    /// Blocks until the request is done, and collects its outcome.
    #[inline(always)]
    pub fn wait(&mut self, id: RequestId) -> Outcome {
        if id == RequestId::SENT {
            return Outcome::DONE;
        }
        if !self.is_done(id) {
            self.wait_for_any(&[id]);
        }
        self.finish(id)
    }

    /// Blocks until one of `ids`, which is not empty, is done, and returns [`Engine::next_done`].
    #[inline]
    pub fn wait_for_any(&mut self, ids: &[RequestId]) -> usize {
        let mut seen = None;
        self.wait_until(crate::Awaited::AnyOf(ids), |engine| {
            let is_new = seen.replace(engine.activity) != Some(engine.activity);
            is_new.then(|| engine.next_done(ids)).flatten()
        })
    }

    /// Collects the outcome of a request that is done.
    #[inline(always)]
    pub fn finish(&mut self, id: RequestId) -> Outcome {
        match self.request(id) {
            Ok(Request { work: Work::Other(Some(_)), state: State::Complete, .. }) => {
                self.finish_with_hooks(id)
            }
            Ok(_) => self.take(id),
            Err(error) => error.into(),
        }
    }

    /// The outcome of a request that is done, which stays as it is.
    pub fn peek_outcome(&mut self, id: RequestId) -> Outcome {
        let (outcome, hooks) = match self.request(id) {
            Ok(request) => (
                request.outcome.clone(),
                request.hooks().filter(|_| request.state == State::Complete),
            ),
            Err(error) => return error.into(),
        };
        match hooks {
            Some(hooks) => hooks.query(self, outcome),
            None => outcome,
        }
    }

    /// Begins one round of a persistent request.
    pub fn start(&mut self, id: RequestId) -> Result<()> {
        match self.request(id)? {
            Request { is_persistent: false, .. } => {
                return Err(error!(Request, "the request is not persistent"));
            }
            Request { state: State::Inactive, .. } => {}
            _ => {
                return Err(error!(
                    Request,
                    "the request was started before and has not been waited for"
                ));
            }
        }
        let request = &mut self.requests[id];
        request.state = State::Active;
        let started = match &request.work {
            Work::Send(_) => self.restart_send(id),
            Work::Receive(_) => {
                self.post_receive(id);
                Ok(())
            }
            Work::Other(Some(hooks)) => Arc::clone(hooks).start(self, id),
            Work::Other(None) => {
                self.mark_complete(id);
                Ok(())
            }
        };
        started.inspect_err(|_| self.requests[id].state = State::Inactive)
    }

    /// Asks that a request end early. Its status later says whether it did.
    pub fn cancel(&mut self, id: RequestId) -> Result<()> {
        let request = self.request(id)?;
        match &request.work {
            Work::Other(Some(hooks)) => return Arc::clone(hooks).cancel(self, id),
            Work::Send(_) if request.state == State::Active => self.cancel_send(id),
            Work::Receive(_) if request.state == State::Active => self.cancel_receive(id),
            _ => {}
        }
        Ok(())
    }

    /// Gives up the handle. An active operation still runs to its end.
    pub fn free_request(&mut self, id: RequestId) -> Result<()> {
        let request = self.request(id)?;
        match request.hooks() {
            Some(hooks) if request.state != State::Active => {
                self.requests.remove(id);
                hooks.release(self)
            }
            _ => {
                self.detach(id);
                Ok(())
            }
        }
    }

    #[inline(never)]
    fn finish_with_hooks(&mut self, id: RequestId) -> Outcome {
        let mut outcome = self.peek_outcome(id);
        let released =
            self.requests.get(id).filter(|request| !request.is_persistent).and_then(Request::hooks);
        drop(self.take(id));
        if let Some(Err(error)) = released.map(|hooks| hooks.release(self)) {
            outcome.error.get_or_insert(error);
        }
        outcome
    }
}
