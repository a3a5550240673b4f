//! What every transport offers the engine.
//!
//! Each peer has one ordered, reliable channel of *frames*: a fixed [`Header`] and a payload.
//! Beside it a transport may offer *bulk* transfers, which go from one contiguous buffer to
//! another with no copy and in no order. Nothing here blocks: work advances in
//! [`Transport::next_event`], and connections are made on first use.

use std::os::fd::RawFd;
use std::time::Duration;

/// A process, as numbered by the local engine. The ranks of its own job come first.
pub type PeerId = u32;

/// The engine's part of a frame, carried unread.
pub type Header = [u64; 3];

/// The engine's name for one end of a bulk transfer, returned in the event that completes it.
pub type Token = u32;

/// What a sender must know of the place where a bulk transfer lands.
pub type BulkKey = [u64; 2];

/// Every transport takes a payload of this size in one frame, however small its limits.
pub const MIN_FRAGMENT: usize = 32;

/// The sizes at which the engine changes protocol for one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The largest payload of one frame; a multiple of [`MIN_FRAGMENT`].
    pub fragment: usize,
    /// The largest message sent before its receive is known to be posted.
    pub eager: usize,
    /// Contiguous messages of at least this size go as bulk; `usize::MAX` for never.
    pub bulk: usize,
}

/// A received frame. The payload stays valid until the next [`Transport::next_event`] or
/// [`Transport::release`]; sending in between does not disturb it.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub peer: PeerId,
    pub header: Header,
    pub payload: *const u8,
    pub len: usize,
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

    /// Advances all work and returns the next thing that happened, if any.
    fn next_event(&mut self) -> Option<Event>;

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
    /// engine asks again.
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

    /// Whether accepted frames would stay in this process unless `next_event` is called again. The
    /// engine then sees to it within about a millisecond, even if the program computes.
    fn holds_frames(&self) -> bool {
        false
    }

    /// Sends the frames that are held only so that later ones may share their system call.
    fn end_bursts(&mut self) {}

    /// Whether everything accepted so far is safely with its peer, so that this process may end.
    fn is_drained(&self) -> bool {
        true
    }

    /// Called before the process sleeps.
    fn idle(&mut self) -> Idle;
}
