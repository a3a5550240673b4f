//! The commonest small messages, in a straight line.
//!
//! Each function here does all of a call or nothing, and the caller then takes the general way,
//! which also words the errors. They keep to values that fit registers: a structure that is built
//! on the stack and then moved stalls the processor until all earlier stores are done, and the
//! store to a ring waits for another core.

use super::queue::Queue;
use super::receive::{DIRECT_POLLS, payload};
use super::wire::{Kind, Opening};
use super::{Destination, Envelope, Receive, Source};
use crate::request::{Owner, Request, State, Work};
use crate::{CommId, Engine, Plain, RequestId, Status, Table};
use ferry_transport::sm::{Burst, copy_bytes};
use ferry_transport::{Header, MIN_FRAGMENT, PeerId};

/// How often a wait looks at one ring alone, since other receives may be pending too.
const SHARED_POLLS: u32 = 24;

impl Engine {
    /// A standard send that is complete on return.
    #[inline(always)]
    pub fn try_send(&mut self, data: Plain, rank: i32, tag: i32, comm: CommId) -> bool {
        let Some(comm) = self.comms.get(comm).filter(|_| tag >= 0) else { return false };
        let Some(peer) = comm.remote.peer(rank) else { return false };
        let envelope = Envelope { context: comm.context, source: comm.rank, tag };
        self.try_send_plain(&Destination { peer, envelope, signature: 0 }, data)
    }

    /// The most bytes that [`Self::try_send_tiny`] may be given, if it is of any use.
    pub fn tiny_limit(&self) -> Option<usize> {
        self.router.sends_tiny_locally().then_some(MIN_FRAGMENT)
    }

    /// The same into a ring's slot, or to this rank. It calls nothing until it is sure to succeed, so its caller
    /// need store no argument.
    #[inline(always)]
    pub fn try_send_tiny(&mut self, data: Plain, rank: i32, tag: i32, comm: CommId) -> Option<()> {
        let comm = self.comms.get(comm).filter(|_| tag >= 0)?;
        let peer = comm.remote.peer(rank).filter(|&peer| self.messaging.is_clear(peer))?;
        let envelope = Envelope { context: comm.context, source: comm.rank, tag };
        let header = Opening::encode(Kind::Whole, &Destination { peer, envelope, signature: 0 }, 0);
        match self.router.local(peer) {
            Some(local) => self.router.sm.try_send_tiny(local, header, data.bytes())?,
            None if peer == self.me && self.try_deliver_to_self(envelope, 0, data) => {}
            None => return None,
        }
        self.count_quick_call();
        Some(())
    }

    /// Whether [`Self::try_send_plain`] is sure to take up to [`Self::tiny_limit`] bytes for `peer`.
    #[inline(always)]
    pub(crate) fn prepare_tiny_send(&mut self, peer: PeerId) -> bool {
        let local = self.router.local(peer).filter(|_| self.messaging.is_clear(peer));
        local.is_some_and(|local| self.router.sm.prepare_slot(local))
    }

    /// Posts a receive, if it is plain that no message waits for it.
    #[inline(always)]
    pub fn try_irecv(
        &mut self,
        into: Plain,
        rank: i32,
        tag: i32,
        comm: CommId,
    ) -> Option<RequestId> {
        let Source { peer, pattern } = self.plain_source(rank, tag, comm)?;
        self.messaging.unmatched.queue.plainly_lacks(&pattern).then_some(())?;
        let id = self.requests.try_insert_with(
            #[inline(always)]
            || {
                let number = self.messaging.next_receive_number();
                let receive = Receive::new(Source { peer, pattern }, into.into());
                Request::active(comm, Work::Receive(Receive { number, ..receive }))
            },
        )?;
        self.messaging.posted.push(id, pattern);
        Some(id)
    }

    #[inline(always)]
    pub(crate) fn try_send_plain(&mut self, to: &Destination, data: Plain) -> bool {
        let local = self.router.local(to.peer);
        if local.is_none() && to.peer != self.me {
            return false;
        }
        self.count_quick_call();
        self.messaging.is_clear(to.peer)
            && match local {
                Some(local) => {
                    self.router.try_send_local(local, Opening::encode(Kind::Whole, to, 0), data)
                }
                None => self.try_deliver_to_self(to.envelope, to.signature, data),
            }
    }

    #[inline(always)]
    pub(super) fn plain_source(&self, rank: i32, tag: i32, comm: CommId) -> Option<Source> {
        let comm = self.comms.get(comm).filter(|_| tag >= 0 || tag == super::ANY_TAG)?;
        let peer = comm.remote.peer(rank);
        (peer.is_some() || rank == super::ANY_SOURCE).then_some(Source {
            peer,
            pattern: Envelope { context: comm.context, source: rank, tag },
        })
    }

    /// Whether the arguments of a probe are valid, and it is plain that no message waits for it.
    #[inline(always)]
    pub fn plainly_lacks_message(&self, rank: i32, tag: i32, comm: CommId) -> bool {
        let source = self.plain_source(rank, tag, comm);
        source.is_some_and(|source| self.messaging.unmatched.queue.plainly_lacks(&source.pattern))
    }

    /// A blocking receive of the next frame from a rank of this host.
    #[inline(always)]
    pub fn try_recv(&mut self, into: Plain, rank: i32, tag: i32, comm: CommId) -> Option<Status> {
        let Source { peer, pattern } = self.plain_source(rank, tag, comm)?;
        self.try_take_next(
            peer?,
            pattern,
            #[inline(always)]
            |Envelope { source, tag, .. }, signature, data| {
                let data = Some(data).filter(|data| data.len() <= into.len())?;
                // SAFETY: the buffer is lent for this call, and the data fits it.
                unsafe { copy_bytes(data.as_ptr(), into.base(), data.len()) };
                Some(Status { source, tag, bytes: data.len(), cancelled: false, signature })
            },
        )
    }

    /// Waits a moment for a plain request that is not persistent, and frees it if it succeeded.
    #[inline(always)]
    pub fn try_wait(&mut self, id: RequestId) -> Option<Status> {
        if id == RequestId::SENT {
            return Some(Status::EMPTY);
        }
        let mut request = self.requests.get(id)?;
        if request.state == State::Active {
            self.spin_for(id);
            request = self.requests.get(id)?;
        }
        let has_hooks = matches!(request.work, Work::Other(Some(_)));
        if request.state != State::Complete
            || request.is_persistent
            || request.outcome.error.is_some()
            || has_hooks
        {
            return None;
        }
        let Status { source, tag, bytes, cancelled, signature } = request.outcome.status;
        if matches!(&request.work, Work::Receive(receive) if receive.buffer.dense().is_some() && receive.trial.is_none())
        {
            self.requests.forget(id);
        } else {
            self.requests.free(id);
        }
        Some(Status { source, tag, bytes, cancelled, signature })
    }

    /// Offers `take` the envelope, signature and data of the next frame from `peer`, if that is a
    /// whole message that `pattern` accepts and nothing else has a claim on.
    #[inline(always)]
    pub(crate) fn try_take_next<R>(
        &mut self,
        peer: PeerId,
        pattern: Envelope,
        take: impl FnOnce(Envelope, u32, &[u8]) -> Option<R>,
    ) -> Option<R> {
        let polls = self.direct_polls();
        let is_unclaimed = self.messaging.posted.len() == 0
            && self.messaging.unmatched.queue.plainly_lacks(&pattern);
        let local = self.router.local(peer).filter(|_| is_unclaimed)?;
        self.count_quick_call();
        self.router.sm.take_next(
            local,
            polls,
            #[inline(always)]
            |frame| {
                let Opening { envelope, signature, .. } = Opening::decode(&frame.header);
                let is_ours =
                    Kind::of(&frame.header) == Some(Kind::Whole) && pattern.accepts(&envelope);
                // SAFETY: the frame is released only after this closure.
                let data = unsafe { payload(&frame) };
                if is_ours { take(envelope, signature, data) } else { None }
            },
        )
    }

    /// How long to look at one ring alone: not at all if anything else needs this thread.
    #[inline(always)]
    pub(crate) fn direct_polls(&self) -> u32 {
        if self.may_spin() && self.messaging.open_sends == 0 { DIRECT_POLLS } else { 1 }
    }

    #[inline(never)]
    fn spin_for(&mut self, id: RequestId) {
        let mut polls = self.direct_polls().min(SHARED_POLLS);
        if let Work::Receive(Receive { from: Source { peer: Some(peer), .. }, .. }) =
            self.requests[id].work
        {
            self.receive_burst(peer, polls);
            if self.router.has_network() {
                return self.receive_burst_from_mtl(peer, id);
            }
        }
        while polls > 1 && !self.router.has_network() && !self.is_done(id) {
            self.progress();
            polls -= 1;
        }
    }

    /// Takes a run of small messages from one rank of this host.
    #[inline(always)]
    fn receive_burst(&mut self, peer: PeerId, polls: u32) {
        let Some(local) =
            self.router.local(peer).filter(|&local| self.router.sm.await_frame(local, polls))
        else {
            return;
        };
        self.count_quick_call();
        let (posted, requests) = (&mut self.messaging.posted, &mut self.requests);
        self.activity +=
            self.router.sm.take_burst(local, |burst| deliver_burst(burst, posted, requests)) as u64;
    }
}

/// Gives frames to the oldest receives, for as long as they fit each other. Returns how many.
#[inline(never)]
fn deliver_burst(burst: &mut Burst, posted: &mut Queue, requests: &mut Table<Request>) -> usize {
    posted.take_head_while(
        #[inline(always)]
        |pattern, id| {
            burst.next_if(
                #[inline(always)]
                |header, data| try_deliver(header, data, pattern, &mut requests[id]),
            )
        },
    )
}

/// Completes a plain receive that a thread will wait for, if the frame is a whole message for it.
#[inline(always)]
fn try_deliver(header: Header, data: &[u8], pattern: &Envelope, request: &mut Request) -> bool {
    let Opening { envelope, signature, .. } = Opening::decode(&header);

    let (Work::Receive(Receive { buffer, combine: None, .. }), Owner::Waiter) =
        (&request.work, &request.owner)
    else {
        return false;
    };
    let is_ours = Kind::of(&header) == Some(Kind::Whole) && pattern.accepts(&envelope);
    let Some(into) = buffer.dense().filter(|_| is_ours && data.len() <= buffer.len()) else {
        return false;
    };
    // SAFETY: the buffer is lent until the receive completes, and the data fits it.
    unsafe { copy_bytes(data.as_ptr(), into, data.len()) };
    let Envelope { source, tag, .. } = envelope;
    request.outcome.status = Status { source, tag, bytes: data.len(), cancelled: false, signature };
    request.state = State::Complete;
    true
}
