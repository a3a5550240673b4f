//! MPI's point-to-point calls, by communicator and rank.

use super::unmatched::Claimed;
use super::{Destination, Marking, MessageId, Mode, Receive, Send, Source};
use crate::request::{Operation, Work};
use crate::{Awaited, Buffer, CommId, Engine, Entered, Outcome, RequestId, Result, Status};
use std::sync::Arc;

impl Engine {
    pub fn isend(
        &mut self,
        buffer: Buffer,
        rank: i32,
        tag: i32,
        comm: CommId,
        mode: Mode,
    ) -> Result<RequestId> {
        let Some(to) = self.comm(comm)?.destination(rank, tag)? else { return Ok(RequestId::SENT) };
        let (to, mode) = self.marked(to, mode);
        match mode {
            Mode::Standard => Ok(self.start_send(comm, to, buffer)),
            Mode::Synchronous => Ok(self.start_synchronous_send(comm, to, buffer)),
            Mode::Unbuffered => Ok(self.queue_send(comm, Send::new(to, buffer, mode))),
            Mode::Buffered => self.send_buffered(comm, to, &buffer).map(|()| RequestId::SENT),
        }
    }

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
        mode: Mode,
    ) -> Result<RequestId> {
        let to = self.comm(comm)?.destination(rank, tag)?.map(|to| self.marked(to, mode));
        Ok(self.new_persistent(
            comm,
            to.map_or(Work::Other(None), |(to, mode)| Work::Send(Send::new(to, buffer, mode))),
        ))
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
            None => Work::Other(Some(Arc::new(FromNobody))),
        };
        Ok(self.new_persistent(comm, work))
    }

    pub fn imrecv(&mut self, buffer: Buffer, message: MessageId) -> Result<RequestId> {
        self.message(message)?;
        Ok(self.start_receive_message(message, buffer))
    }

    /// Sends `sent` and receives into `buffer`. With no `sent`, the buffer's old contents are
    /// sent. Each end is a rank and a tag.
    pub fn isendrecv(
        &mut self,
        sent: Option<Buffer>,
        to: (i32, i32),
        buffer: Buffer,
        from: (i32, i32),
        comm: CommId,
    ) -> Result<RequestId> {
        let (to, from) = self.check_exchange(to, from, comm)?;
        let send = self.start_exchange_send(sent, to, &buffer, comm);
        let receive = self.receive_from(comm, from, buffer);
        if send == RequestId::SENT {
            return Ok(receive);
        }
        let both = self.new_request(comm, None);
        self.then(send, move |engine, _| {
            engine.then(receive, move |engine, outcome| engine.complete(both, outcome))
        });
        Ok(both)
    }

    #[inline(always)]
    fn receive_from(&mut self, comm: CommId, from: Option<Source>, buffer: Buffer) -> RequestId {
        match from {
            Some(from) => self.start_receive(comm, Receive::new(from, buffer)),
            None => self.completed_request(comm, Status::FROM_NOBODY.into()),
        }
    }

    fn check_exchange(
        &self,
        to: (i32, i32),
        from: (i32, i32),
        comm: CommId,
    ) -> Result<(Option<Destination>, Option<Source>)> {
        let comm = self.comm(comm)?;
        Ok((comm.destination(to.0, to.1)?, comm.source(from.0, from.1)?))
    }

    fn start_exchange_send(
        &mut self,
        sent: Option<Buffer>,
        to: Option<Destination>,
        replaced: &Buffer,
        comm: CommId,
    ) -> RequestId {
        let Some(to) = to else { return RequestId::SENT };
        let (to, mode) = self.marked(to, Mode::Standard);
        match sent {
            Some(sent) if mode == Mode::Standard => self.start_send(comm, to, sent),
            Some(sent) => self.queue_send(comm, Send::new(to, sent, mode)),
            None if self.try_send_now(&to, replaced) => RequestId::SENT,
            None => self.start_send_owned(comm, to, replaced.to_vec()),
        }
    }

    /// Uses up [`Self::marking`].
    #[inline(always)]
    fn marked(&mut self, to: Destination, mode: Mode) -> (Destination, Mode) {
        let Some(Marking { signature, is_unbuffered }) = self.marking else { return (to, mode) };
        self.marking = None;
        let mode = if is_unbuffered && mode == Mode::Standard { Mode::Unbuffered } else { mode };
        (Destination { signature, ..to }, mode)
    }

    fn claim(&mut self, from: &Source, comm: CommId) -> Option<(MessageId, Status)> {
        let id = self.claim_message(from)?;
        let unmatched = &mut self.messaging.unmatched;
        let claim = unmatched.claimed.insert(Claimed { message: Some(id), comm });
        Some((claim, unmatched.messages[id].status()))
    }
}

impl Entered<'_> {
    pub fn send(
        &mut self,
        buffer: Buffer,
        rank: i32,
        tag: i32,
        comm: CommId,
        mode: Mode,
    ) -> Result<()> {
        let id = self.isend(buffer, rank, tag, comm, mode)?;
        if id == RequestId::SENT { Ok(()) } else { self.wait_for_send(id) }
    }

    pub fn recv(&mut self, buffer: Buffer, rank: i32, tag: i32, comm: CommId) -> Outcome {
        match self.comm(comm).and_then(|comm| comm.source(rank, tag)) {
            Ok(Some(from)) => self.receive(comm, Receive::new(from, buffer)),
            Ok(None) => Status::FROM_NOBODY.into(),
            Err(error) => error.into(),
        }
    }

    /// The blocking form of [`Engine::isendrecv`].
    pub fn sendrecv(
        &mut self,
        sent: Option<Buffer>,
        to: (i32, i32),
        buffer: Buffer,
        from: (i32, i32),
        comm: CommId,
    ) -> Outcome {
        let (to, from) = match self.check_exchange(to, from, comm) {
            Ok(ends) => ends,
            Err(error) => return error.into(),
        };
        let send = self.start_exchange_send(sent, to, &buffer, comm);
        let outcome = from.map_or(Status::FROM_NOBODY.into(), |from| {
            self.receive(comm, Receive::new(from, buffer))
        });
        self.wait(send).error.map_or(outcome, Outcome::from)
    }

    #[inline]
    pub fn iprobe(&mut self, rank: i32, tag: i32, comm: CommId) -> Result<Option<Status>> {
        let Some(from) = self.comm(comm)?.source(rank, tag)? else {
            return Ok(Some(Status::FROM_NOBODY));
        };
        Ok(self.poll_for_message(comm, &from, |engine| engine.find_message(&from)))
    }

    pub fn probe(&mut self, rank: i32, tag: i32, comm: CommId) -> Result<Status> {
        let Some(from) = self.comm(comm)?.source(rank, tag)? else {
            return Ok(Status::FROM_NOBODY);
        };
        Ok(self.wait_until(Awaited::Message(comm, &from), |engine| engine.find_message(&from)))
    }

    pub fn improbe(
        &mut self,
        rank: i32,
        tag: i32,
        comm: CommId,
    ) -> Result<Option<(MessageId, Status)>> {
        let Some(from) = self.comm(comm)?.source(rank, tag)? else {
            return Ok(Some((MessageId::NO_PROC, Status::FROM_NOBODY)));
        };
        self.messaging.unmatched.claimed.check_room(0)?;
        Ok(self.poll_for_message(comm, &from, |engine| engine.claim(&from, comm)))
    }

    pub fn mprobe(&mut self, rank: i32, tag: i32, comm: CommId) -> Result<(MessageId, Status)> {
        let Some(from) = self.comm(comm)?.source(rank, tag)? else {
            return Ok((MessageId::NO_PROC, Status::FROM_NOBODY));
        };
        self.messaging.unmatched.claimed.check_room(0)?;
        Ok(self.wait_until(Awaited::Message(comm, &from), |engine| engine.claim(&from, comm)))
    }

    #[inline(never)]
    fn wait_for_send(&mut self, id: RequestId) -> Result<()> {
        self.wait(id).into_result().map(drop)
    }
}

/// A persistent receive from `PROC_NULL`.
struct FromNobody;

impl Operation for FromNobody {
    fn start(&self, engine: &mut Entered<'_>, request: RequestId) -> Result<()> {
        engine.complete(request, Status::FROM_NOBODY.into());
        Ok(())
    }
}
