//! The sending side of a message, from its start to its completion.

use crate::request::{Request, Work};
use crate::wire::{Control, Kind, Opening};
use crate::{Buffer, CommId, Destination, Endpoint, Envelope, RequestId, Status, TO_HANDLER};
use ferry_transport::{Frame, Header, MIN_FRAGMENT, PeerId};

/// When a send is complete. A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// When its buffer may be reused.
    Standard,
    /// When, besides, its receive has started.
    Synchronous,
    /// At once, at the expense of the attached buffer.
    Buffered,
    /// A standard send that `mpi_check` or `mpi_shake` makes wait like a synchronous one, as the standard allows.
    Unbuffered,
}

impl Mode {
    /// Whether the send is complete only once its receive has started, whatever its size.
    #[inline(always)]
    pub fn awaits_receive(self) -> bool {
        matches!(self, Self::Synchronous | Self::Unbuffered)
    }
}

/// The state of a send request.
pub struct Send {
    pub to: Destination,
    pub buffer: Buffer,
    pub mode: Mode,
    /// The bytes that have been sent, or that the receiver does not need sent.
    settled: usize,
    /// Its receiver has answered the offer.
    pub(crate) is_answered: bool,
    /// Non-zero, and the same, for sends of one buffer to several peers.
    pub(crate) share: u64,
    /// A copy of the data that the request keeps alive.
    _owned: Option<Vec<u8>>,
}

impl Send {
    #[inline(always)]
    pub fn new(to: Destination, buffer: Buffer, mode: Mode) -> Self {
        Self { to, buffer, mode, settled: 0, is_answered: false, share: 0, _owned: None }
    }

    /// Whether its data has begun to move.
    pub fn is_under_way(&self) -> bool {
        self.is_answered || self.settled > 0
    }
}

impl Request {
    #[inline(always)]
    pub(crate) fn as_send(&mut self) -> &mut Send {
        match &mut self.work {
            Work::Send(send) => send,
            _ => unreachable!("a frame names a request that is no send"),
        }
    }
}

impl Endpoint {
    /// Starts a standard send. The request is [`RequestId::SENT`] if that was all it took.
    #[inline(always)]
    pub fn start_send(&mut self, comm: CommId, to: Destination, buffer: Buffer) -> RequestId {
        if self.send_whole::<true>(&to, &buffer) {
            return RequestId::SENT;
        }
        // Copies, so that the originals need never be in memory.
        let Destination { peer, envelope: Envelope { context, source, tag }, signature } = to;
        let to = Destination { peer, envelope: Envelope { context, source, tag }, signature };
        self.start_send_aside(comm, &to, buffer.rebuilt())
    }

    #[inline(never)]
    fn start_send_aside(&mut self, comm: CommId, to: &Destination, buffer: Buffer) -> RequestId {
        match self.send_whole::<false>(to, &buffer) {
            true => RequestId::SENT,
            false => self.queue_send(comm, Send::new(*to, buffer, Mode::Standard)),
        }
    }

    /// Sends the message with no request, if it fits one frame for which there is room.
    #[inline(never)]
    pub fn try_send(&mut self, to: &Destination, buffer: &Buffer) -> bool {
        self.send_whole::<false>(to, buffer)
    }

    /// The same for a message to another process that is the bytes of `prefix` and then `data`.
    pub fn try_send_prefixed(&mut self, to: &Destination, prefix: &[u8], data: &Buffer) -> bool {
        let len = prefix.len() + data.len();
        // SAFETY: the transport gives room for both.
        let fill = |room: *mut u8| unsafe {
            room.copy_from_nonoverlapping(prefix.as_ptr(), prefix.len());
            data.read(0, room.add(prefix.len()), data.len());
        };
        let is_sent = self.outboxes.is_clear(to.peer)
            && self.bar_to_sending(to).is_none()
            && len <= self.router.whole_limit(to.peer)
            && self.router.try_send(to.peer, Opening::of(to, len).encode(Kind::Eager), len, fill);
        if is_sent {
            self.count_quick_call();
            self.count_message(to, len);
        }
        is_sent
    }

    /// The one way of a message that needs no request. `IN_LINE` leaves out all that would take a call.
    #[inline(always)]
    fn send_whole<const IN_LINE: bool>(&mut self, to: &Destination, buffer: &Buffer) -> bool {
        let header = Opening::of(to, buffer.len()).encode(Kind::Eager);
        // It must not overtake a send that is queued.
        let is_sent = self.outboxes.is_clear(to.peer)
            && match IN_LINE {
                true => self.meter.is_none() && self.router.try_send_slot(to.peer, header, buffer),
                false if self.bar_to_sending(to).is_some() => false,
                false if to.peer == self.me => self.try_send_to_self(header, buffer),
                false => self.router.try_send_whole(to.peer, header, buffer),
            };
        if is_sent {
            self.count_quick_call();
            if !IN_LINE {
                self.count_message(to, buffer.len());
            }
        }
        is_sent
    }

    /// A contiguous message to oneself is matched on the spot, unless that would overtake.
    fn try_send_to_self(&mut self, header: Header, buffer: &Buffer) -> bool {
        let (opening, peer, len) = (Opening::decode(&header), self.me, buffer.len());
        let is_eager = self.router.loopback.is_empty() && len <= self.router.limits(peer).eager;
        let data = buffer.dense().filter(|_| is_eager && opening.envelope.tag != TO_HANDLER);
        let Some(payload) = data else { return false };
        let payload = if len == 0 { std::ptr::dangling() } else { payload.cast_const() };
        let frame = Frame { peer, header, payload, len };
        if self.inbox.deliver(&mut self.requests, &frame, None).is_none() {
            // SAFETY: the data is lent for this call.
            self.hold(peer, opening, unsafe { frame.bytes() }, None);
        }
        true
    }

    /// Starts a standard send of bytes that the request keeps for as long as it needs them.
    pub fn start_send_owned(&mut self, comm: CommId, to: Destination, data: Vec<u8>) -> RequestId {
        // SAFETY: the request owns the allocation, which does not move with it.
        let buffer = unsafe { Buffer::bytes(data.as_ptr(), data.len()) };
        if self.try_send(&to, &buffer) {
            return RequestId::SENT;
        }
        self.queue_send(comm, Send { _owned: Some(data), ..Send::new(to, buffer, Mode::Standard) })
    }

    /// Sends one buffer to several peers, and passes each request to `started`. On shared memory
    /// it is written once and read there by all, eagerly up to 16 MiB.
    #[inline]
    pub fn start_share(
        &mut self,
        comm: CommId,
        destinations: impl Iterator<Item = Destination> + Clone,
        buffer: &Buffer,
        mut started: impl FnMut(RequestId),
    ) {
        let is_tiny = buffer.len() <= MIN_FRAGMENT;
        if is_tiny {
            destinations.clone().for_each(|to| self.router.prepare_slot(to.peer));
        }
        self.outboxes.shares += 1;
        for to in destinations {
            if !(is_tiny && (self.send_whole::<true>(&to, buffer) || self.try_send(&to, buffer))) {
                let send = Send::new(to, buffer.clone(), Mode::Standard);
                started(self.queue_send(comm, Send { share: self.outboxes.shares, ..send }));
            }
        }
    }

    /// Makes a request for a send, whose mode is not buffered, and sends what it can of it.
    #[inline(never)]
    pub fn queue_send(&mut self, comm: CommId, send: Send) -> RequestId {
        let peer = send.to.peer;
        let id = self.new_request(comm, Work::Send(send));
        self.queue_envelope(peer, id);
        id
    }

    pub(crate) fn restart_send(&mut self, id: RequestId) {
        let send = self.requests.table[id].as_send();
        (send.settled, send.is_answered) = (0, false);
        let (to, buffer, mode) = (send.to, send.buffer.clone(), send.mode);
        match mode == Mode::Standard && self.try_send(&to, &buffer) {
            true => self.requests.complete_if(id, |_| true),
            false => self.queue_envelope(to.peer, id),
        }
    }

    /// How many sends are started and not complete.
    pub fn open_sends(&self) -> usize {
        self.outboxes.open_sends
    }

    /// Counts `bytes` of a send as dealt with.
    #[inline]
    pub(crate) fn settle(&mut self, id: RequestId, bytes: usize) {
        let send = self.requests.table[id].as_send();
        send.settled += bytes;
        debug_assert!(send.settled <= send.buffer.len());
        if send.settled == send.buffer.len() {
            self.end_send(id, Status::EMPTY);
        }
    }

    pub(crate) fn end_send(&mut self, id: RequestId, status: Status) {
        self.outboxes.open_sends -= 1;
        // Its last frames may lie unread, and nothing here will wait for that.
        self.router.summon_those_on_call();
        self.complete(id, status.into());
    }

    pub(crate) fn end_cancelled_send(&mut self, id: RequestId) {
        let to = self.requests.table[id].as_send().to;
        match self.bar_to_sending(&to).cloned() {
            Some(cause) => self.fail(id, cause),
            None => self.end_send(id, Status::CANCELLED),
        }
    }

    pub(crate) fn cancel_send(&mut self, id: RequestId) {
        let peer: PeerId = self.requests.table[id].as_send().to.peer;
        let envelopes = &mut self.outboxes.peers.of(peer).envelopes;
        match envelopes.iter().position(|queued| queued.send == id) {
            Some(at) if envelopes[at].sent == 0 => {
                envelopes.remove(at);
                self.end_cancelled_send(id);
            }
            // Part of it is on its way, and the rest must follow.
            Some(at) => envelopes[at].is_withdrawn = true,
            None => self.send_control(peer, Kind::Cancel, Control { mine: id, ..Control::NONE }),
        }
    }
}
