//! The sending side of a message, from its start to its completion.

use super::wire::{Control, Kind, Opening};
use super::{Destination, Envelope};
use crate::request::{Request, Work};
use crate::{Buffer, CommId, Engine, Entered, Outcome, RequestId, Result, Status};
use ferry_transport::PeerId;

/// When a send is complete. A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// When its buffer may be reused.
    Standard,
    /// When, besides, its receive has started.
    Synchronous,
    /// At once, at the expense of the attached buffer.
    Buffered,
    /// A standard send that `mpi_check` makes wait like a synchronous one, as the standard allows.
    Unbuffered,
}

impl Mode {
    /// Whether the send is complete only once its receive has started, whatever its size.
    #[inline(always)]
    pub fn awaits_receive(self) -> bool {
        matches!(self, Self::Synchronous | Self::Unbuffered)
    }
}

/// What `mpi_check` adds to a send.
#[derive(Clone, Copy)]
pub struct Marking {
    /// Becomes the [`Destination::signature`].
    pub signature: u32,
    /// Whether a standard send becomes [`Mode::Unbuffered`].
    pub is_unbuffered: bool,
}

/// The state of a send request.
pub struct Send {
    pub to: Destination,
    pub buffer: Buffer,
    pub mode: Mode,
    /// The bytes that have been sent, or that the receiver does not need sent.
    pub(super) settled: usize,
    /// Non-zero, and the same, for sends of one buffer to several peers.
    pub(super) share: u64,
    /// A copy of the data that the request keeps alive.
    _owned: Option<Box<[u8]>>,
}

impl Send {
    #[inline(always)]
    pub fn new(to: Destination, buffer: Buffer, mode: Mode) -> Self {
        Self { to, buffer, mode, settled: 0, share: 0, _owned: None }
    }
}

impl Request {
    #[inline(always)]
    pub(super) fn as_send(&mut self) -> &mut Send {
        if let Work::Send(send) = &mut self.work {
            send
        } else {
            unreachable!("a frame names a request that is no send")
        }
    }
}

impl Engine {
    /// Sends the message with no request if it fits one frame for which there is room.
    #[inline]
    pub fn try_send_now(&mut self, to: &Destination, buffer: &Buffer) -> bool {
        let is_sent = self.try_send_uncounted(to, buffer);
        if is_sent {
            self.count_message(to, buffer.len());
        }
        is_sent
    }

    #[inline(always)]
    fn try_send_uncounted(&mut self, to: &Destination, buffer: &Buffer) -> bool {
        if let Some(data) =
            buffer.plain().filter(|_| to.peer == self.me || self.router.local(to.peer).is_some())
        {
            return self.try_send_plain(to, data);
        }
        self.count_quick_call();
        if buffer.plain().is_some_and(|data| self.try_lend_whole(to, data)) {
            return true;
        }
        let (header, len) = (Opening::encode(Kind::Whole, to, 0), buffer.len());
        // SAFETY: the transport gives room for `len` bytes.
        let fill = |room| unsafe { buffer.read(0, room, len) };
        self.messaging.is_clear(to.peer) && self.router.try_send_whole(to.peer, header, len, fill)
    }

    /// Starts a standard send. The request is [`RequestId::SENT`] if that was all it took.
    #[inline(always)]
    pub fn start_send(&mut self, comm: CommId, to: Destination, buffer: Buffer) -> RequestId {
        if self.try_send_now(&to, &buffer) {
            RequestId::SENT
        } else {
            self.queue_send(comm, Send::new(to, buffer, Mode::Standard))
        }
    }

    /// Starts a send that completes only once its receive has started.
    pub fn start_synchronous_send(
        &mut self,
        comm: CommId,
        to: Destination,
        buffer: Buffer,
    ) -> RequestId {
        self.queue_send(comm, Send::new(to, buffer, Mode::Synchronous))
    }

    /// Starts a standard send of bytes that the request keeps for as long as it needs them.
    pub fn start_send_owned(&mut self, comm: CommId, to: Destination, data: Vec<u8>) -> RequestId {
        // SAFETY: the request owns the allocation, which does not move with it.
        let buffer = |data: &[u8]| unsafe { Buffer::bytes(data.as_ptr(), data.len()) };
        if self.try_send_now(&to, &buffer(&data)) {
            return RequestId::SENT;
        }
        let data = data.into_boxed_slice();
        let send = Send::new(to, buffer(&data), Mode::Standard);
        self.queue_send(comm, Send { _owned: Some(data), ..send })
    }

    /// Sends one buffer to several peers, and passes each request to `started`. On shared memory
    /// it is written once and read there by all, eagerly up to 16 MiB.
    pub fn start_share(
        &mut self,
        comm: CommId,
        peers: impl IntoIterator<Item = PeerId>,
        envelope: Envelope,
        signature: u32,
        buffer: &Buffer,
        mut started: impl FnMut(RequestId),
    ) {
        self.messaging.shares += 1;
        let share = self.messaging.shares;
        for peer in peers {
            let to = Destination { peer, envelope, signature };
            if buffer.len() <= ferry_transport::MIN_FRAGMENT && self.try_send_now(&to, buffer) {
                continue;
            }
            let send = Send { share, ..Send::new(to, buffer.clone(), Mode::Standard) };
            started(self.queue_send(comm, send));
        }
    }

    #[inline(never)]
    pub(super) fn queue_send(&mut self, comm: CommId, send: Send) -> RequestId {
        let peer = send.to.peer;
        let id = self.requests.insert_with(|| Request::active(comm, Work::Send(send)));
        self.queue_envelope(peer, id);
        id
    }

    pub(crate) fn restart_send(&mut self, id: RequestId) -> Result<()> {
        let request = &mut self.requests[id];
        let (comm, send) = (request.comm, request.as_send());
        send.settled = 0;
        let (to, buffer, mode) = (send.to, send.buffer.clone(), send.mode);
        match mode {
            Mode::Buffered => self.send_buffered(comm, to, &buffer)?,
            Mode::Standard if self.try_send_now(&to, &buffer) => {}
            _ => {
                self.queue_envelope(to.peer, id);
                return Ok(());
            }
        }
        self.mark_complete(id);
        Ok(())
    }

    /// Counts `bytes` of a send as dealt with.
    #[inline]
    pub(super) fn settle(&mut self, id: RequestId, bytes: usize) {
        let send = self.requests[id].as_send();
        send.settled += bytes;
        debug_assert!(send.settled <= send.buffer.len());
        if send.settled == send.buffer.len() {
            self.end_send(id, Status::EMPTY);
        }
    }

    pub(super) fn end_send(&mut self, id: RequestId, status: Status) {
        self.messaging.open_sends -= 1;
        self.complete(id, status.into());
    }

    pub(crate) fn cancel_send(&mut self, id: RequestId) {
        let peer = self.requests[id].as_send().to.peer;
        let envelopes = &mut self.messaging.peer(peer).outbox.envelopes;
        match envelopes.iter().position(|queued| queued.send == id) {
            Some(at) if envelopes[at].sent == 0 => {
                envelopes.remove(at);
                self.end_send(id, Status::CANCELLED);
            }
            // Part of it is on its way, so it will complete.
            Some(_) => {}
            None => self.send_control(
                peer,
                Kind::Cancel,
                Control { mine: id, ..Control::about(Control::NOBODY, 0) },
                None,
            ),
        }
    }
}

impl Entered<'_> {
    /// A blocking standard send.
    #[inline(always)]
    pub fn send_to(&mut self, comm: CommId, to: Destination, buffer: Buffer) -> Outcome {
        if self.try_send_now(&to, &buffer) {
            Outcome::DONE
        } else {
            self.send_and_wait(comm, to, buffer)
        }
    }

    #[inline(never)]
    fn send_and_wait(&mut self, comm: CommId, to: Destination, buffer: Buffer) -> Outcome {
        let id = self.queue_send(comm, Send::new(to, buffer, Mode::Standard));
        self.wait(id)
    }
}
