//! Operations in progress, and who hears when they complete.

use crate::{CommId, Endpoint, Outcome, PeerId, Receive, Result, Send, Table, error};
use ferry_bootstrap::fates::Fate;
use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

/// The rest of the table is kept for the library's own requests.
const MAX_REQUESTS: usize = 8_000_000;

crate::key!(pub RequestId);
crate::key!(ContinuationId);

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
    owner: Owner,
}

/// What a request stands for.
pub enum Work {
    Send(Send),
    Receive(Receive),
    /// Something that its maker [completes](Endpoint::complete), and what the maker keeps with it.
    Other(Option<Arc<dyn Any + std::marker::Send + Sync>>),
}

/// Whom to tell that a request is complete. The endpoint reads neither number.
#[derive(Clone, Copy, Debug)]
pub struct Listener {
    pub service: u8,
    pub argument: u32,
}

/// What the endpoint has to tell those above it.
pub enum Notice {
    /// The listener's request is complete, and the listener is to [take](Endpoint::take) it.
    Complete(Listener),
    /// The peer cannot be reached any more, and why.
    Lost(PeerId, Box<str>),
    /// Some processes have ended. The dead are to be [buried](Endpoint::bury).
    Fate(Box<Fate>),
    /// A receive from any source is posted, and the endpoint is [troubled](Endpoint::is_troubled).
    Wildcard(RequestId),
    /// What a peer has [sent](Endpoint::send_note).
    Note(PeerId, Box<[u8]>),
}

/// Who hears that a request is complete.
#[derive(Clone, Copy)]
enum Owner {
    /// Somebody will wait for it.
    Waiter,
    /// It was freed while active.
    Nobody,
    Listener(Listener),
    Continuation(ContinuationId),
}

enum Due {
    Notice(Notice),
    Continuation(ContinuationId),
}

type Continuation = Box<dyn FnOnce(&mut Endpoint, Outcome) + std::marker::Send>;

pub(crate) struct Requests {
    pub(crate) table: Table<RequestId, Request>,
    continuations: Table<ContinuationId, (RequestId, Continuation)>,
    /// These run from the progress loop and nowhere else.
    due: VecDeque<Due>,
    /// Grows whenever something happens that a waiting thread may care about.
    pub(crate) activity: u64,
}

impl Request {
    #[inline(always)]
    pub(crate) fn active(comm: CommId, work: Work) -> Self {
        let (outcome, owner) = (Outcome::DONE, Owner::Waiter);
        Self { state: State::Active, is_persistent: false, comm, outcome, work, owner }
    }

    /// Whether it is a step of some larger operation, which hears when it is complete.
    pub fn is_step(&self) -> bool {
        matches!(self.owner, Owner::Listener(_) | Owner::Continuation(_))
    }

    /// Whether it is under way, and somebody is to wait for it.
    pub fn is_pending(&self) -> bool {
        self.state == State::Active && matches!(self.owner, Owner::Waiter)
    }
}

impl Requests {
    pub(crate) fn new() -> Self {
        let mut table = Table::new();
        let sent = Request::active(CommId::SELF, Work::Other(None));
        assert_eq!(table.insert(Request { state: State::Complete, ..sent }), RequestId::SENT);
        Self { table, continuations: Table::new(), due: VecDeque::new(), activity: 0 }
    }

    /// Lets `finish` change an active request, and completes it if that returns true.
    #[inline(always)]
    pub(crate) fn complete_if(&mut self, id: RequestId, finish: impl FnOnce(&mut Request) -> bool) {
        let request = &mut self.table[id];
        if finish(request) {
            request.state = State::Complete;
            self.activity += 1;
            if !matches!(request.owner, Owner::Waiter) {
                self.tell_owner(id);
            }
        }
    }

    #[inline(never)]
    fn tell_owner(&mut self, id: RequestId) {
        match self.table[id].owner {
            Owner::Waiter => {}
            Owner::Nobody => drop(self.table.remove(id)),
            Owner::Listener(listener) => self.announce(Notice::Complete(listener)),
            Owner::Continuation(next) => self.due.push_back(Due::Continuation(next)),
        }
    }

    /// Makes `owner` the one to hear of the request's end, now if that has come.
    fn hand_over(&mut self, id: RequestId, owner: Owner) {
        let request = &mut self.table[id];
        request.owner = owner;
        if request.state != State::Active {
            self.activity += 1;
            self.tell_owner(id);
        }
    }

    pub(crate) fn announce(&mut self, notice: Notice) {
        self.due.push_back(Due::Notice(notice));
    }

    #[inline(always)]
    pub(crate) fn has_due(&self) -> bool {
        !self.due.is_empty()
    }
}

impl Endpoint {
    /// Fails if the program may not have another request.
    #[inline(always)]
    pub fn check_room_for_request(&self) -> Result<()> {
        self.requests.table.check_room(MAX_REQUESTS)
    }

    /// An active request that the caller will [`complete`](Self::complete).
    #[inline]
    pub fn new_request(&mut self, comm: CommId, work: Work) -> RequestId {
        self.requests.table.insert(Request::active(comm, work))
    }

    /// An inactive request that is [started](Self::start) again and again.
    pub fn new_persistent(&mut self, comm: CommId, work: Work) -> RequestId {
        let (state, is_persistent) = (State::Inactive, true);
        self.requests.table.insert(Request { state, is_persistent, ..Request::active(comm, work) })
    }

    /// A request that is complete from the start.
    pub fn completed_request(&mut self, comm: CommId, outcome: Outcome) -> RequestId {
        let request = Request::active(comm, Work::Other(None));
        self.requests.table.insert(Request { state: State::Complete, outcome, ..request })
    }

    #[inline(always)]
    pub fn requests(&self) -> &Table<RequestId, Request> {
        &self.requests.table
    }

    #[inline(always)]
    pub fn request(&self, id: RequestId) -> Result<&Request> {
        self.requests.table.get(id).ok_or_else(bad_request)
    }

    /// Whether a wait for this request would return at once.
    #[inline(always)]
    pub fn is_done(&self, id: RequestId) -> bool {
        self.requests.table.get(id).is_none_or(|request| request.state != State::Active)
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
        let number_if_done = |id| match self.requests.table.get(id)? {
            Request { state: State::Complete, work: Work::Receive(it), .. } => Some(it.number),
            _ => None,
        };
        number_if_done(ids[0])?;
        let done = ids.iter().enumerate().filter_map(|(at, &id)| Some((number_if_done(id)?, at)));
        done.min().map(|(_, at)| at)
    }

    /// Begins a round of a persistent request. Its maker's own work is only marked active.
    pub fn start(&mut self, id: RequestId) {
        let request = &mut self.requests.table[id];
        request.state = State::Active;
        match request.work {
            Work::Send(_) => self.restart_send(id),
            Work::Receive(_) => self.restart_receive(id),
            Work::Other(None) => self.complete(id, Outcome::DONE),
            Work::Other(Some(_)) => {}
        }
    }

    /// Takes back [`Self::start`] for a round that its maker could not begin.
    pub fn unstart(&mut self, id: RequestId) {
        self.requests.table[id].state = State::Inactive;
    }

    /// Asks that a send or a receive end early. Its status later says whether it did.
    pub fn cancel(&mut self, id: RequestId) {
        match self.requests.table[id] {
            Request { state: State::Active, work: Work::Send(_), .. } => self.cancel_send(id),
            Request { state: State::Active, work: Work::Receive(_), .. } => self.cancel_receive(id),
            _ => {}
        }
    }

    #[inline]
    pub fn complete(&mut self, id: RequestId, outcome: Outcome) {
        self.requests.complete_if(id, |request| {
            request.outcome = outcome;
            true
        });
    }

    /// Has a [`Notice`] for `listener` follow once `id` is complete, with no allocation.
    #[inline]
    pub fn notify(&mut self, id: RequestId, listener: Listener) {
        self.requests.hand_over(id, Owner::Listener(listener));
    }

    /// Has the progress loop pass the outcome of `id` to `next`. The request is consumed.
    pub fn then(
        &mut self,
        id: RequestId,
        next: impl FnOnce(&mut Self, Outcome) + std::marker::Send + 'static,
    ) {
        let continuation = self.requests.continuations.insert((id, Box::new(next)));
        self.requests.hand_over(id, Owner::Continuation(continuation));
    }

    /// Lets a request finish unobserved.
    pub fn detach(&mut self, id: RequestId) {
        if id != RequestId::SENT {
            self.requests.hand_over(id, Owner::Nobody);
        }
    }

    /// Collects the outcome of a request that is done, which frees it unless it is persistent.
    #[inline(always)]
    pub fn take(&mut self, id: RequestId) -> Outcome {
        if id == RequestId::SENT {
            return Outcome::DONE;
        }
        let request = &mut self.requests.table[id];
        debug_assert_ne!(request.state, State::Active);
        let outcome =
            Outcome { status: request.outcome.status, error: request.outcome.error.take() };
        if request.is_persistent {
            (request.state, request.owner) = (State::Inactive, Owner::Waiter);
            request.outcome = Outcome::DONE;
        } else if matches!(&request.work, Work::Receive(receive) if receive.buffer.dense().is_some())
        {
            // It owns nothing.
            std::mem::forget(self.requests.table.remove(id));
        } else {
            self.free(id);
        }
        outcome
    }

    #[inline(never)]
    fn free(&mut self, id: RequestId) {
        self.requests.table.remove(id);
    }

    /// Runs the continuations that are due, up to the next notice.
    #[inline(always)]
    pub fn next_notice(&mut self) -> Option<Notice> {
        if self.requests.has_due() { self.run_due() } else { None }
    }

    #[inline(never)]
    fn run_due(&mut self) -> Option<Notice> {
        loop {
            let key = match self.requests.due.pop_front()? {
                Due::Notice(notice) => return Some(notice),
                Due::Continuation(key) => key,
            };
            let (id, next) = self.requests.continuations.remove(key).expect("it is due once");
            let outcome = self.take(id);
            next(self, outcome);
        }
    }

    /// Changes whenever something happens that a waiting thread may care about.
    #[inline(always)]
    pub fn activity(&self) -> u64 {
        self.requests.activity
    }

    /// Tells waiting threads to look again, after a change other than a completed request.
    #[inline]
    pub fn note_activity(&mut self) {
        self.requests.activity += 1;
    }
}

#[cold]
fn bad_request() -> crate::Error {
    error!(Request, "the request is null, freed or not a request")
}
