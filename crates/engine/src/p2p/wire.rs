//! What the engine writes in a frame's header.
//!
//! An eager message is one `Whole` frame, or a `Head` and then `More`. Any other is an `Offer`.
//! Its receiver answers with `Accept` for each range it wants sent, and with `Settled` for bytes
//! that it fetched itself or has no room for. Both ends complete when the bytes add up.

use super::{Destination, Envelope};
use crate::RequestId;
use ferry_transport::Header;

/// The largest eager message, whose length shares a word of the header.
pub(super) const MAX_EAGER: usize = (1 << 24) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Kind {
    /// An envelope and all of the data.
    Whole,
    /// An envelope, the length and the first fragment.
    Head,
    /// A further fragment of the last `Head`.
    More,
    /// An envelope, with [`Offer`] as the payload.
    Offer,
    /// Asks the sender for a range: [`Control`], with [`Accept`] as the payload.
    Accept,
    /// A fragment for a receive.
    Data,
    /// The sender has written bytes straight into the receive's buffer.
    Written,
    /// The sender need not send these bytes.
    Settled,
    /// Withdraws an offer, if it is still unmatched.
    Cancel,
    Cancelled,
    /// The [budget](super::budget)'s question to a bystander, and its answer.
    AreYouIdle,
    Idle,
    Throttle,
    Resume,
}

impl Kind {
    #[inline(always)]
    pub(super) fn of(header: &Header) -> Option<Self> {
        // SAFETY: the variants are numbered from 0 to `Resume` with no gap.
        (header[2] as u8 <= Self::Resume as u8)
            .then(|| unsafe { std::mem::transmute(header[2] as u8) })
    }
}

/// A header that begins a message.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    pub(super) envelope: Envelope,
    pub(super) signature: u32,
    /// The length of a message that starts with `Head`.
    pub(super) eager_len: usize,
}

impl Opening {
    #[inline(always)]
    pub(super) fn encode(kind: Kind, to: &Destination, eager_len: usize) -> Header {
        let Envelope { context, source, tag } = to.envelope;
        let ranks = u64::from(source as u32) | u64::from(tag as u32) << 32;
        [context, ranks, kind as u64 | (eager_len as u64) << 8 | u64::from(to.signature) << 32]
    }

    #[inline(always)]
    pub(super) fn decode(&[context, ranks, rest]: &Header) -> Self {
        let envelope = Envelope { context, source: ranks as i32, tag: (ranks >> 32) as i32 };
        Self {
            envelope,
            signature: (rest >> 32) as u32,
            eager_len: (rest >> 8) as usize & MAX_EAGER,
        }
    }
}

/// A header about a message under way.
#[derive(Clone, Copy)]
pub(super) struct Control {
    /// The request at the end that gets the frame.
    pub(super) theirs: RequestId,
    /// An offset for `More`, `Data` and `Accept`, and otherwise a number of bytes.
    pub(super) bytes: usize,
    /// For `Accept`: the receive, and how to send to it.
    pub(super) mine: RequestId,
    pub(super) method: Method,
}

/// How an accepted range travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Frames,
    /// As the transport's bulk transfer, to the key in [`Accept::place`].
    Bulk,
    /// By kernel copy, to the address in [`Accept::place`].
    Kernel,
    /// By stores, to the position in the host's shared file that is in [`Accept::place`].
    Mapped,
}

impl Control {
    pub(super) const NOBODY: RequestId = RequestId::from_bits(0);

    #[inline(always)]
    pub(super) fn about(theirs: RequestId, bytes: usize) -> Self {
        Self { theirs, bytes, mine: Self::NOBODY, method: Method::Frames }
    }

    #[inline(always)]
    pub(super) fn encode(self, kind: Kind) -> Header {
        let requests = u64::from(self.theirs.bits()) | u64::from(self.mine.bits()) << 32;
        [requests, self.bytes as u64, kind as u64 | (self.method as u64) << 8]
    }

    #[inline(always)]
    pub(super) fn decode(&[requests, bytes, rest]: &Header) -> Self {
        let method = match (rest >> 8) as u8 {
            1 => Method::Bulk,
            2 => Method::Kernel,
            3 => Method::Mapped,
            _ => Method::Frames,
        };
        let (theirs, mine) =
            (RequestId::from_bits(requests as u32), RequestId::from_bits((requests >> 32) as u32));
        Self { theirs, bytes: bytes as usize, mine, method }
    }
}

/// The payload of `Offer`. A small synchronous send's data follows it.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Offer {
    pub(super) len: usize,
    /// Where the data lies in the sender, if it is contiguous; otherwise zero.
    pub(super) address: u64,
    pub(super) send: RequestId,
    pub(super) has_data: u8,
    /// Unless it is [`Offer::PRIVATE`], `address` is a position in the host's shared file.
    pub(super) sharing: u8,
    /// Only the receiver's budget keeps it from being eager.
    pub(super) is_held_back: u8,
    /// The data is [on its way](super::push), under the tag in `address`.
    pub(super) is_pushed: u8,
}

impl Offer {
    pub(super) const PRIVATE: u8 = 0;
    /// The receiver can [map](super::mapped) the data.
    pub(super) const MAPPED: u8 = 1;
    /// The sender also has the time to copy some of it.
    pub(super) const MAPPED_AND_IDLE: u8 = 2;

    /// An offer that only names the send.
    #[inline(always)]
    pub(super) fn new(send: RequestId, len: usize, address: u64) -> Self {
        let sharing = Self::PRIVATE;
        Self { len, address, send, has_data: 0, sharing, is_held_back: 0, is_pushed: 0 }
    }
}

/// The payload of `Accept`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Accept {
    pub(super) len: usize,
    pub(super) place: [u64; 2],
}
