//! What every transport offers the endpoint.
//!
//! Each peer has one ordered, reliable channel of *frames*: a fixed [`Header`] and a payload.
//! Beside it a transport may offer *bulk* transfers, which go from one contiguous buffer to
//! another with no copy and in no order. Nothing here blocks: work advances in
//! [`Transport::next_event`], and connections are made on first use.

use std::os::fd::RawFd;
use std::time::Duration;

/// A process, as numbered by the local endpoint. The ranks of its own job come first.
pub type PeerId = u32;

/// The endpoint's part of a frame, carried unread.
pub type Header = [u64; 3];

/// The endpoint's name for one end of a bulk transfer, returned in the event that completes it.
pub type Token = u32;

/// What a sender must know of the place where a bulk transfer lands.
pub type BulkKey = [u64; 2];

/// Every transport takes a payload of this size in one frame, however small its limits.
pub const MIN_FRAGMENT: usize = 32;

/// How many [pushed](Transport::push) transfers to one peer may be incomplete.
pub const MAX_OPEN_PUSHES: u16 = 32;

/// What opens [exposed](Transport::expose) memory to a peer. Zeros open nothing.
pub type Keys = [u32; 8];

/// The sizes at which the endpoint changes protocol for one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The largest payload of one frame; a multiple of [`MIN_FRAGMENT`].
    pub fragment: usize,
    /// The largest message sent before its receive is known to be posted.
    pub eager: usize,
    /// Contiguous messages of at least this size go as bulk; `usize::MAX` for never.
    pub bulk: usize,
}

impl Limits {
    /// The largest eager message that fits one frame.
    #[inline(always)]
    pub fn whole(self) -> usize {
        self.eager.min(self.fragment)
    }
}

/// What is known of a frame's data beside how to fill it in.
#[derive(Clone, Copy)]
pub struct Fragment {
    pub len: usize,
    /// Where its bytes lie, if they are one run. The transport may read them there.
    pub source: Option<*const u8>,
    /// Names data that goes unchanged to several peers, and so need be written only once.
    pub key: Option<(u64, usize)>,
    /// It is not worth a copy merely to queue it.
    pub can_wait: bool,
}

/// Which way data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// A read or write of at least one byte of a peer's [exposed](Transport::expose) memory.
#[derive(Clone, Copy)]
pub struct Access {
    pub peer: PeerId,
    pub keys: Keys,
    /// In the peer's process.
    pub address: u64,
    pub direction: Direction,
    pub local: *mut u8,
    pub len: usize,
}

/// What the taker of a frame says of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taken {
    More,
    Enough,
}

/// A received frame. The payload stays valid until the next [`Transport::next_event`] or
/// [`Transport::release`]; sending in between does not disturb it.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub peer: PeerId,
    pub header: Header,
    /// Never null.
    pub payload: *const u8,
    pub len: usize,
}

impl Frame {
    /// # Safety
    /// The slice is not used once the frame is released.
    #[inline(always)]
    pub unsafe fn bytes<'a>(&self) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.payload, self.len) }
    }
}

/// Something that a transport has finished or found.
#[derive(Debug)]
pub enum Event {
    Frame(Frame),
    /// The buffer given to [`Transport::send_bulk`] may be reused.
    BulkSent(Token),
    /// The buffer given to [`Transport::expect_bulk`] holds this many intact bytes.
    BulkReceived(Token, usize),
    /// A read or write of a peer's window is complete at both ends.
    Accessed(Token),
    /// A message has come in a call at a port.
    Caller,
    /// Something the user should hear of once. The job goes on.
    Warning(Box<str>),
    /// The fabric does not reach the peer, and why. It [goes on](crate::fabrics::detour) over another network.
    Detour(PeerId, Box<str>),
    /// The peer cannot be reached any more, and why.
    Lost(PeerId, Box<str>),
}

/// How to wait for a transport without spinning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idle {
    /// There is work to do now.
    Busy,
    /// Nothing happens until `fd` is readable or `timeout` has passed.
    Until { fd: Option<RawFd>, timeout: Option<Duration> },
}

/// A way of reaching peers.
pub trait Transport {
    /// The name users know it by.
    fn name(&self) -> &'static str;

    /// The protocol sizes for `peer`.
    fn limits(&self, peer: PeerId) -> Limits;

    /// Sends one frame, or returns false, without calling `fill`, when there is no room now.
    /// `fill` writes exactly `len` bytes, at most [`Limits::fragment`], at the address it is given.
    fn try_send(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool;

    /// The largest message that is best sent as one frame, which is then allowed whatever the limits.
    #[inline]
    fn whole_limit(&self, peer: PeerId) -> usize {
        self.limits(peer).whole()
    }

    /// [`Self::try_send`] for the program's data, which the transport may take in a cheaper way.
    ///
    /// # Safety
    /// The fragment's source, if it has one, is readable during the call.
    #[inline(always)]
    unsafe fn try_send_data(
        &mut self,
        peer: PeerId,
        header: Header,
        fragment: Fragment,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        self.try_send(peer, header, fragment.len, fill)
    }

    /// Advances all work and returns the next thing that happened, if any.
    fn next_event(&mut self) -> Option<Event>;

    /// The same, though a burst of frames may first go to `take`, as in [`Self::offer_frames`].
    #[inline]
    fn next_event_after(&mut self, _take: impl FnMut(&Frame) -> Option<Taken>) -> Option<Event> {
        self.next_event()
    }

    /// Looks about `polls` times for frames from `peer`, and offers `take` those that have come, in
    /// order and where they lie. Other peers' may be among them. A frame that it takes is released. One
    /// that it declines with `None` stays the next of its peer. A transport need offer none.
    #[inline(always)]
    fn offer_frames(
        &mut self,
        _peer: PeerId,
        _polls: u32,
        _take: impl FnMut(&Frame) -> Option<Taken>,
    ) {
    }

    /// Gives back the room of the frame last returned. Called once after each frame.
    fn release(&mut self) {}

    /// Prepares for one bulk transfer of exactly `len` bytes from `peer`. `None` declines, and the
    /// data then comes as frames.
    ///
    /// # Safety
    /// `buffer` is writable for `len` bytes until [`Event::BulkReceived`] returns `token`.
    unsafe fn expect_bulk(
        &mut self,
        _peer: PeerId,
        _token: Token,
        _buffer: *mut u8,
        _len: usize,
    ) -> Option<BulkKey> {
        None
    }

    /// Starts the bulk transfer for which `peer` made `key`. False declines for now, and the
    /// endpoint asks again.
    ///
    /// # Safety
    /// `data` is readable for `len` bytes until [`Event::BulkSent`] returns `token`.
    unsafe fn send_bulk(
        &mut self,
        _peer: PeerId,
        _token: Token,
        _key: BulkKey,
        _data: *const u8,
        _len: usize,
    ) -> bool {
        false
    }

    /// Whether it is worth timing frames against bulk transfers for `peer`.
    fn frames_may_beat_bulk(&self, _peer: PeerId) -> bool {
        false
    }

    /// How many bytes of frames can leave at once while their receiver does nothing, if bulk data cannot.
    fn unattended_room(&self) -> usize {
        0
    }

    /// The tag under which `len` bytes may now be pushed to `peer`: sent as bulk, before the receiver
    /// has said where they go. No tag is ever used twice.
    fn push_tag(&self, _peer: PeerId, _len: usize) -> Option<u64> {
        None
    }

    /// Starts the transfer that [`Self::push_tag`] has just allowed.
    ///
    /// # Safety
    /// As for [`Self::send_bulk`].
    unsafe fn push(
        &mut self,
        _peer: PeerId,
        _token: Token,
        _tag: u64,
        _data: *const u8,
        _len: usize,
    ) {
        unreachable!("this transport gives no tag to push under")
    }

    /// Takes all of what `peer` has pushed under `tag`.
    ///
    /// # Safety
    /// As for [`Self::expect_bulk`].
    unsafe fn expect_push(
        &mut self,
        _peer: PeerId,
        _token: Token,
        _tag: u64,
        _buffer: *mut u8,
        _len: usize,
    ) {
        unreachable!("this transport gives no tag to push under")
    }

    /// Opens memory to peers that have the keys, under the name `id`, if the transport can.
    ///
    /// # Safety
    /// The memory stays mapped, and peers may change it, until [`Self::conceal`].
    unsafe fn expose(&mut self, _id: u32, _start: *mut u8, _len: usize) -> Keys {
        Keys::default()
    }

    /// Takes back what [`Self::expose`] opened, if it did.
    fn conceal(&mut self, _id: u32) {}

    /// Starts an access that needs no help from the peer. False if that is not possible now.
    ///
    /// # Safety
    /// The local bytes are lent until [`Event::Accessed`] returns `token`.
    unsafe fn try_access(&mut self, _access: Access, _token: Token) -> bool {
        false
    }

    /// Whether accepted frames would stay in this process unless `next_event` is called again. The
    /// engine sees to that even if the program computes.
    fn holds_frames(&self) -> bool {
        false
    }

    /// The next frame to `peer` is likely to be followed by another, and may be held for that.
    fn expect_burst(&mut self, _peer: PeerId) {}

    /// Sends the frames that are held only so that later ones may share their system call.
    fn end_bursts(&mut self) {}

    /// Whether everything accepted so far is safely with its peer, so that this process may end.
    fn is_drained(&self) -> bool {
        true
    }

    /// Called before the process sleeps.
    fn idle(&mut self) -> Idle;
}

/// What the transport within a host offers besides, because its frames lie in memory that both ends see.
pub trait WithinHost: Transport {
    /// Whether it is plain that [`Transport::next_event`] would find nothing.
    fn is_quiet(&self) -> bool;

    /// The oldest frame from `peer`, which stays in place until [`Self::release_from`].
    fn peek(&mut self, peer: PeerId) -> Option<Frame>;

    /// Gives back the frame that [`Self::peek`] returned.
    fn release_from(&mut self, peer: PeerId);

    /// Asks for the cache lines that the next frame to `peer` will be written to.
    fn prepare_slot(&mut self, peer: PeerId);

    /// The part of [`Transport::try_send_data`] that calls nothing unless it succeeds: an eager message
    /// that fits a slot which is known to be free.
    ///
    /// # Safety
    /// `data` is readable for `len` bytes.
    unsafe fn try_send_slot(
        &mut self,
        peer: PeerId,
        header: Header,
        data: *const u8,
        len: usize,
    ) -> bool;

    /// Whether `peer` has taken all it was sent. If there is no room even so, other peers hold it,
    /// and only frames of [`MIN_FRAGMENT`] bytes can pass.
    fn has_caught_up(&mut self, peer: PeerId) -> bool;
}
