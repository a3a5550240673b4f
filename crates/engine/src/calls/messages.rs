//! Point-to-point calls, by communicator and rank.

use super::survival::await_wildcard;
use crate::awaited::Awaited;
use crate::engine::Engine;
use crate::process::{Entered, Operation, work_of};
use ferry_endpoint::{
    AttachedBuffer, Buffer, BufferScope, CommId, Destination, Error, MessageId, Mode, Outcome,
    Receive, RequestId, Result, Send, Source, Status, Work,
};
use ferry_services::survival::bar_to_receiving;
use std::sync::Arc;

/// How often a blocking receive gives up a crowded core before it is posted.
const TURNS: u32 = 3;

/// How a message is sent.
#[derive(Clone, Copy)]
pub struct Manner {
    pub mode: Mode,
    /// See [`Destination::signature`].
    pub signature: u32,
}

impl From<Mode> for Manner {
    #[inline(always)]
    fn from(mode: Mode) -> Self {
        Self { mode, signature: 0 }
    }
}

impl Entered<'_> {
    #[inline(always)]
    pub fn send(
        &mut self,
        buffer: Buffer,
        rank: i32,
        tag: i32,
        comm: CommId,
        manner: Manner,
    ) -> Result<()> {
        match self.isend(buffer, rank, tag, comm, manner)? {
            RequestId::SENT => Ok(()),
            id => self.aside(move |this| this.wait(id).into_result().map(drop)),
        }
    }

    #[inline(always)]
    pub fn isend(
        &mut self,
        buffer: Buffer,
        rank: i32,
        tag: i32,
        comm: CommId,
        manner: Manner,
    ) -> Result<RequestId> {
        let to = self.comm(comm)?.destination(rank, tag, manner.signature)?;
        self.send_to(comm, to, buffer, manner.mode)
    }

    #[inline(always)]
    pub fn recv(&mut self, buffer: Buffer, rank: i32, tag: i32, comm: CommId) -> Outcome {
        match self.comm(comm).and_then(|comm| comm.source(rank, tag)) {
            Ok(Some(from)) => self.receive(comm, Receive::new(from, buffer)),
            Ok(None) => from_nobody(self, comm),
            Err(error) => error.into(),
        }
    }

    #[inline(always)]
    pub fn irecv(
        &mut self,
        buffer: Buffer,
        rank: i32,
        tag: i32,
        comm: CommId,
    ) -> Result<RequestId> {
        let from = self.comm(comm)?.source(rank, tag)?;
        Ok(self.receive_from(comm, from, buffer))
    }

    pub fn send_init(
        &mut self,
        buffer: Buffer,
        rank: i32,
        tag: i32,
        comm: CommId,
        manner: Manner,
    ) -> Result<RequestId> {
        let session = self.comm(comm)?.session;
        let work = match self.comms[comm].destination(rank, tag, manner.signature)? {
            None => Work::Other(None),
            Some(to) if manner.mode == Mode::Buffered => {
                work_of(Arc::new(BufferedSend { comm, session, to, buffer }))
            }
            Some(to) => Work::Send(Send::new(to, buffer, manner.mode)),
        };
        Ok(self.endpoint.new_persistent(comm, work))
    }

    pub fn recv_init(
        &mut self,
        buffer: Buffer,
        rank: i32,
        tag: i32,
        comm: CommId,
    ) -> Result<RequestId> {
        let work = match self.comm(comm)?.source(rank, tag)? {
            Some(from) => Work::Receive(Receive::new(from, buffer)),
            None => work_of(Arc::new(FromNobody)),
        };
        Ok(self.endpoint.new_persistent(comm, work))
    }

    /// Sends `sent` and receives into `buffer`. With no `sent`, the buffer's old contents are
    /// sent. Each end is a rank and a tag.
    #[inline(always)]
    pub fn sendrecv(
        &mut self,
        sent: Option<Buffer>,
        to: (i32, i32),
        buffer: Buffer,
        from: (i32, i32),
        comm: CommId,
        manner: Manner,
    ) -> Outcome {
        let (send, from) = match self.start_exchange(sent, to, &buffer, from, comm, manner) {
            Ok(started) => started,
            Err(error) => return error.into(),
        };
        let outcome = match from {
            Some(from) => self.receive(comm, Receive::new(from, buffer)),
            None => from_nobody(self, comm),
        };
        self.wait(send).error.map_or(outcome, Outcome::from)
    }

    /// The nonblocking form of [`Self::sendrecv`].
    pub fn isendrecv(
        &mut self,
        sent: Option<Buffer>,
        to: (i32, i32),
        buffer: Buffer,
        from: (i32, i32),
        comm: CommId,
        manner: Manner,
    ) -> Result<RequestId> {
        let (send, from) = self.start_exchange(sent, to, &buffer, from, comm, manner)?;
        let receive = self.receive_from(comm, from, buffer);
        if send == RequestId::SENT {
            return Ok(receive);
        }
        let both = self.endpoint.new_request(comm, Work::Other(None));
        self.endpoint.then(receive, move |endpoint, received| {
            endpoint.then(send, move |endpoint, sent| {
                endpoint
                    .complete(both, Outcome { error: received.error.or(sent.error), ..received })
            })
        });
        Ok(both)
    }

    #[inline(always)]
    pub fn iprobe(&mut self, rank: i32, tag: i32, comm: CommId) -> Result<Option<Status>> {
        if self.endpoint.is_troubled() {
            std::hint::cold_path();
            self.aside(move |this| {
                this.poll();
                check_probe(this, rank, tag, comm)
            })?;
        }
        let Some(from) = self.comm(comm)?.source(rank, tag)? else {
            return Ok(Some(Status::FROM_NOBODY));
        };
        Ok(self.poll_for_message(
            comm,
            from,
            #[inline(always)]
            |engine| engine.endpoint.find_message(&from),
        ))
    }

    pub fn probe(&mut self, rank: i32, tag: i32, comm: CommId) -> Result<Status> {
        let Some(from) = self.comm(comm)?.source(rank, tag)? else {
            return Ok(Status::FROM_NOBODY);
        };
        self.await_message(comm, from, |engine| engine.endpoint.find_message(&from))
    }

    #[inline(always)]
    pub fn improbe(
        &mut self,
        rank: i32,
        tag: i32,
        comm: CommId,
    ) -> Result<Option<(MessageId, Status)>> {
        let Some(from) = self.comm(comm)?.source(rank, tag)? else {
            return Ok(Some((MessageId::NO_PROC, Status::FROM_NOBODY)));
        };
        let found =
            self.poll_for_message(comm, from, |engine| engine.endpoint.claim_message(&from, comm));
        unless_barred(self, comm, from, found)?.transpose()
    }

    pub fn mprobe(&mut self, rank: i32, tag: i32, comm: CommId) -> Result<(MessageId, Status)> {
        let Some(from) = self.comm(comm)?.source(rank, tag)? else {
            return Ok((MessageId::NO_PROC, Status::FROM_NOBODY));
        };
        self.await_message(comm, from, |engine| engine.endpoint.claim_message(&from, comm))?
    }

    /// Blocks until `look` finds a message from there, or none can come any more.
    #[inline]
    pub(super) fn await_message<T>(
        &mut self,
        comm: CommId,
        from: Source,
        mut look: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Result<T> {
        self.wait_until(Awaited::Message(comm, &from), |engine| {
            let found = look(engine);
            unless_barred(engine, comm, from, found).transpose()
        })
    }

    /// Waits for the buffer's messages to leave, and returns it if there was one.
    pub fn detach_buffer(&mut self, scope: BufferScope) -> Option<AttachedBuffer> {
        // Another thread may send between a flush and this thread's waking.
        loop {
            match self.endpoint.try_detach_buffer(scope) {
                Ok(attached) => return attached,
                Err(flush) => drop(self.wait(flush)),
            }
        }
    }

    /// A blocking receive.
    #[inline(always)]
    pub fn receive(&mut self, comm: CommId, receive: Receive) -> Outcome {
        let polls = self.endpoint.direct_polls();
        if let Some(outcome) = self.endpoint.try_receive_in_line(&receive, polls) {
            return outcome;
        }
        std::hint::cold_path();
        let receive = receive.rebuilt();
        self.aside(move |this| this.receive_patiently(comm, receive)).rebuilt()
    }

    /// On a crowded host, first lets the others have a few turns in which to send the message. That
    /// spares most receives a request and the whole of a wait.
    fn receive_patiently(&mut self, comm: CommId, receive: Receive) -> Outcome {
        for _ in 0..TURNS {
            let has_passed = !self.endpoint.may_spin()
                && self.endpoint.only_awaits(&receive.from)
                && self.try_pass_turn();
            let polls = self.endpoint.direct_polls();
            match self.endpoint.try_receive(&receive, polls) {
                Some(outcome) => return outcome,
                None if has_passed => {}
                None => break,
            }
        }
        let is_wildcard = receive.from.peer.is_none();
        let id = self.endpoint.start_receive(comm, receive);
        if is_wildcard && self.endpoint.survives_deaths() {
            await_wildcard(self, id);
        }
        self.wait(id)
    }

    #[inline(always)]
    fn send_to(
        &mut self,
        comm: CommId,
        to: Option<Destination>,
        buffer: Buffer,
        mode: Mode,
    ) -> Result<RequestId> {
        match (to, mode) {
            (None, _) if !self.endpoint.is_troubled() => Ok(RequestId::SENT),
            (None, _) => Ok(self.aside(move |this| {
                let error = revocation(this, comm);
                request_of(this, comm, error)
            })),
            (Some(to), Mode::Standard) => Ok(self.endpoint.start_send(comm, to, buffer)),
            (Some(to), Mode::Buffered) => {
                let send = BufferedSend { comm, session: self.comms[comm].session, to, buffer };
                self.aside(move |this| send.send(this).map(|error| request_of(this, comm, error)))
            }
            (Some(to), _) => Ok(self.endpoint.queue_send(comm, Send::new(to, buffer, mode))),
        }
    }

    #[inline(always)]
    fn receive_from(&mut self, comm: CommId, from: Option<Source>, buffer: Buffer) -> RequestId {
        match from {
            Some(from) => self.endpoint.start_unawaited_receive(comm, Receive::new(from, buffer)),
            None => self.aside(move |this| {
                let outcome = from_nobody(this, comm);
                this.endpoint.completed_request(comm, outcome)
            }),
        }
    }

    /// Checks both ends of an exchange, and starts its send.
    #[inline(always)]
    fn start_exchange(
        &mut self,
        sent: Option<Buffer>,
        to: (i32, i32),
        replaced: &Buffer,
        from: (i32, i32),
        id: CommId,
        manner: Manner,
    ) -> Result<(RequestId, Option<Source>)> {
        let comm = self.comm(id)?;
        let (to, from) =
            (comm.destination(to.0, to.1, manner.signature)?, comm.source(from.0, from.1)?);
        let send = match (sent, to) {
            (Some(sent), to) => self.send_to(id, to, sent, manner.mode)?,
            (None, Some(to)) if !self.endpoint.try_send(&to, replaced) => {
                self.endpoint.start_send_owned(id, to, replaced.to_vec())
            }
            (None, _) => RequestId::SENT,
        };
        Ok((send, from))
    }
}

/// A receive from `PROC_NULL`. As on Open MPI, even that fails on a revoked communicator.
#[inline(always)]
fn from_nobody(engine: &Engine, comm: CommId) -> Outcome {
    let error = if engine.endpoint.is_troubled() { revocation(engine, comm) } else { None };
    Outcome { status: Status::FROM_NOBODY, error }
}

#[cold]
#[inline(never)]
fn revocation(engine: &Engine, comm: CommId) -> Option<Error> {
    engine.endpoint.closure_of(engine.comms[comm].context).cloned()
}

/// The request of a send that is over.
fn request_of(engine: &mut Engine, comm: CommId, error: Option<Error>) -> RequestId {
    error.map_or(RequestId::SENT, |error| engine.endpoint.completed_request(comm, error.into()))
}

/// Fails if no such message is there, and none can come.
fn check_probe(engine: &mut Engine, rank: i32, tag: i32, comm: CommId) -> Result<()> {
    let Some(from) = engine.comm(comm)?.source(rank, tag)? else { return Ok(()) };
    let found = engine.endpoint.find_message(&from);
    unless_barred(engine, comm, from, found).map(drop)
}

/// What a probe has found, or why it will never find anything.
#[inline(always)]
fn unless_barred<T>(
    engine: &Engine,
    comm: CommId,
    from: Source,
    found: Option<T>,
) -> Result<Option<T>> {
    match found {
        None => bar_to_receiving(&engine.endpoint, engine, comm, from).map_or(Ok(None), Err),
        found => Ok(found),
    }
}

struct BufferedSend {
    comm: CommId,
    session: Option<u32>,
    to: Destination,
    buffer: Buffer,
}

impl BufferedSend {
    /// Gives the error of a death or a revocation, which only the request's completion may report.
    fn send(&self, entered: &mut Entered<'_>) -> Result<Option<Error>> {
        loop {
            match entered.endpoint.send_buffered(self.comm, self.session, self.to, &self.buffer) {
                Err(error) if error.is_failure() => return Ok(Some(error)),
                Err(_) if entered.progress() => {}
                result => return result.map(|()| None),
            }
        }
    }
}

impl Operation for BufferedSend {
    fn start(&self, entered: &mut Entered<'_>, request: RequestId) -> Result<()> {
        let error = self.send(entered)?;
        entered.endpoint.complete(request, Outcome { error, ..Outcome::DONE });
        Ok(())
    }
}

/// A persistent receive from `PROC_NULL`.
struct FromNobody;

impl Operation for FromNobody {
    fn start(&self, entered: &mut Entered<'_>, request: RequestId) -> Result<()> {
        entered.endpoint.complete(request, Status::FROM_NOBODY.into());
        Ok(())
    }
}
