//! What the adapter needs of a library that carries tagged messages.

use std::ptr::NonNull;

/// The library's name for a connected peer.
pub type Link = u64;

/// Every library carries a message of this size.
pub const MAX_MESSAGE: usize = 256 << 20;

/// Set in the tag of a bulk transfer, whose receive matches it exactly.
pub const BULK: u64 = 1 << 47;
/// Set beside it if the sender has chosen the tag.
pub const PUSHED: u64 = 1 << 46;
/// Before the data of any other ticket, the library may use this many bytes.
pub const HEADROOM: usize = size_of::<u64>();

/// One send or receive. It stays in place from its start to its completion.
#[repr(C)]
pub struct Ticket {
    /// The library's own, while the operation runs.
    pub scratch: [usize; 8],
    /// 48 bits, the most that every libfabric provider matches on.
    pub tag: u64,
    pub data: *mut u8,
    pub len: usize,
}

/// What became of an attempt to start an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Started {
    /// The send is over already.
    Done,
    /// A [`Completion`] will follow.
    Pending,
    /// The library has no room now.
    Refused,
}

/// The end of an operation that was pending.
pub struct Completion {
    pub ticket: NonNull<Ticket>,
    /// For a receive, the tag and length of the message.
    pub tag: u64,
    pub len: usize,
    pub failure: Option<Box<str>>,
}

/// A library's endpoint. Messages from one sender are matched in the order they were sent, but may
/// complete in any.
pub trait Tagged {
    /// What a peer passes to [`Self::connect`].
    fn address(&self) -> &[u8];

    /// Whether connecting waits for the peers to call the library too.
    fn connects_in_step(&self) -> bool {
        false
    }

    fn connect(&mut self, addresses: &[&[u8]]) -> Result<Vec<Link>, String>;

    /// # Safety
    /// The ticket and its bytes stay valid until the send is over.
    unsafe fn send(&mut self, link: Link, ticket: NonNull<Ticket>) -> Result<Started, String>;

    /// Sends a message if the library can be done with it at once. False leaves any failure for
    /// [`Self::send`] to report.
    fn inject(&mut self, link: Link, tag: u64, data: &[u8]) -> bool;

    /// Takes a message whose tag differs from the ticket's only in the bits of `ignore`. Never
    /// gives [`Started::Done`].
    ///
    /// # Safety
    /// The ticket and its bytes stay valid until the completion, or until the endpoint is closed.
    unsafe fn receive(&mut self, ticket: NonNull<Ticket>, ignore: u64) -> Result<Started, String>;

    /// Advances the library, and puts what has completed in `done`, which is empty.
    fn poll(&mut self, done: &mut Vec<Completion>) -> Result<(), String>;

    /// Whether the library keeps running, and keeps its receives, after this is dropped.
    fn stays_open(&self) -> bool {
        false
    }

    /// Whether sends that are over have also left this process. Asked until true before closing.
    fn has_flushed(&mut self) -> bool {
        true
    }
}

/// An open endpoint, and what its library knows about it.
pub struct Opened {
    pub library: Box<dyn Tagged>,
    /// For users: the version, provider and device.
    pub about: String,
    /// Only endpoints with the same dialect can talk.
    pub dialect: String,
    pub reaches_other_hosts: bool,
    pub limits: crate::Limits,
    /// The largest payload of a frame that is a whole message. Its header is often left out, so
    /// this may exceed the size of a fragment.
    pub whole: usize,
}
