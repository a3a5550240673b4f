//! What the adapter needs of a library that carries tagged messages.

use std::ptr::NonNull;

use crate::sm::copy_bytes;

/// The library's name for a connected peer.
pub type Link = u64;

/// Every library carries a message of this size.
pub const MAX_MESSAGE: usize = 256 << 20;

/// Set in the tag of a bulk transfer, whose receive matches it exactly.
pub const BULK: u64 = 1 << 47;
/// Set beside it if the sender has chosen the tag.
pub const PUSHED: u64 = 1 << 46;
/// Before the data of any other ticket, the library may use this many bytes.
pub const HEADROOM: usize = size_of::<[u64; 4]>();

/// One send or receive. It stays in place from its start to its completion.
#[repr(C)]
pub struct Ticket {
    /// The library's own, while the operation runs.
    pub scratch: [usize; 8],
    /// 48 bits, the most that every libfabric provider matches on.
    pub tag: u64,
    pub data: *mut u8,
    pub len: usize,
    /// Of a frame or notice.
    pub prefix: Prefix,
}

/// A label, and then the words of a frame's header that differ from the last frame's.
#[derive(Clone, Copy, Default)]
pub struct Prefix {
    pub words: [u64; 4],
    pub count: usize,
}

/// Takes a frame or notice, as its label, the rest of its [`Prefix`], and its payload.
pub type Hear<'a> = dyn FnMut(u64, &[u8], &[u8]) + 'a;

impl Prefix {
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        let words = &self.words[..self.count];
        // SAFETY: any word is valid as bytes.
        unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
    }
}

impl Ticket {
    /// Copies a payload to the ticket's room, unless it is there already.
    ///
    /// # Safety
    /// The ticket has room for a frame, and the payload is at its start or wholly outside it.
    #[inline(always)]
    pub unsafe fn keep(&mut self, payload: *const [u8]) {
        if payload.cast() != self.data.cast_const() {
            // SAFETY: the caller's promise.
            unsafe { copy_bytes(payload.cast(), self.data, payload.len()) };
        }
        self.len = payload.len();
    }

    /// Makes a frame a plain tagged message, with the label as its tag and the words behind its
    /// payload. Doing so again with the ticket's own bytes changes nothing.
    ///
    /// # Safety
    /// As for [`Self::keep`].
    #[inline]
    pub unsafe fn flatten(&mut self, payload: *const [u8]) {
        // SAFETY: the caller's promise, and a room holds a header too.
        unsafe {
            self.keep(payload);
            let words = &self.prefix.bytes()[size_of::<u64>()..];
            copy_bytes(words.as_ptr(), self.data.add(self.len), words.len());
            self.len += words.len();
        }
        (self.tag, self.prefix.count) = (self.prefix.words[0], 1);
    }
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

    /// Whether [`Self::connect`] must be given every other rank that has the library, whatever its route.
    fn needs_all_peers(&self) -> bool {
        false
    }

    /// The most that one send or receive may carry.
    fn longest_message(&self) -> usize {
        MAX_MESSAGE
    }

    /// Whether a large message may be sent before its receive is posted, and holds up no other.
    fn takes_pushes(&self) -> bool {
        true
    }

    fn connect(&mut self, addresses: &[&[u8]]) -> Result<Vec<Link>, String>;

    /// # Safety
    /// The ticket and its bytes stay valid until the send is over.
    unsafe fn send(&mut self, link: Link, ticket: NonNull<Ticket>) -> Result<Started, String>;

    /// Sends the ticket's prefix and a payload that is lent for this call alone. Unless the send is
    /// over at once, the ticket has [kept](Ticket::keep) the payload.
    ///
    /// # Safety
    /// As for [`Self::send`] and [`Ticket::keep`].
    unsafe fn send_frame(
        &mut self,
        link: Link,
        ticket: NonNull<Ticket>,
        payload: *const [u8],
    ) -> Result<Started, String>;

    /// Takes a message whose tag differs from the ticket's only in the bits of `ignore`. Never
    /// gives [`Started::Done`].
    ///
    /// # Safety
    /// The ticket and its bytes stay valid until the completion, or until the endpoint is closed.
    unsafe fn receive(&mut self, ticket: NonNull<Ticket>, ignore: u64) -> Result<Started, String>;

    /// Whether a bulk receive would be taken now. If not, its data comes as frames.
    fn has_room_for_bulk(&self) -> bool {
        true
    }

    /// Whether frames are active messages, which [`Self::poll`] hears. Otherwise they are
    /// [flattened](Ticket::flatten), and need receives.
    fn has_handler(&self) -> bool {
        false
    }

    /// Advances the library, and puts what has completed in `done`, which is empty.
    fn poll(&mut self, done: &mut Vec<Completion>, hear: &mut Hear) -> Result<(), String>;

    /// Whether a thread of the library's moves the data, which a rank that polls could keep from its core.
    fn has_thread(&self) -> bool {
        false
    }

    /// Whether the library keeps running, and keeps its receives, after this is dropped.
    fn stays_open(&self) -> bool {
        false
    }

    /// The peer that the last failure of [`Self::poll`] was about, if it was about one.
    fn culprit(&mut self) -> Option<Link> {
        None
    }

    /// Whether closing should wait for the peers' last words, which they could not deliver otherwise.
    fn needs_fence(&self) -> bool {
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
    pub advice: Advice,
}

/// The sizes that suit a library.
#[derive(Clone, Copy)]
pub struct Advice {
    /// See [`crate::Limits::eager`].
    pub eager: usize,
    /// A payload that, with any header, fits one of the library's own buffers.
    pub fragment: usize,
    /// The longest payload that is worth a frame, if that saves a receive or a system call.
    pub longest: usize,
    /// The longest that a frame can have, whatever the user asks.
    pub most: usize,
}
