//! What an endpoint writes in a frame's header.
//!
//! An eager message is an `Eager` frame, and `More` if it does not fit that. Any other is an `Offer`.
//! Its receiver answers with `Accept` for each range it wants sent, and with `Settled` for bytes
//! that it fetched itself, has no room for, or was sent with the offer. Both ends complete when the
//! bytes add up.

use crate::{Destination, Envelope, RequestId};
use ferry_transport::Header;

/// The largest eager message, whose length shares a word of the header.
pub(crate) const MAX_EAGER: usize = (1 << 24) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    /// An envelope, the length and the first fragment.
    Eager,
    /// A further fragment of the last `Eager`, or of the last `Offer` that has data.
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
    pub(crate) fn of(header: &Header) -> Option<Self> {
        // SAFETY: the variants are numbered from 0 to `Resume` with no gap.
        (header[2] as u8 <= Self::Resume as u8)
            .then(|| unsafe { std::mem::transmute(header[2] as u8) })
    }
}

/// A header that begins a message.
#[derive(Clone, Copy)]
pub(crate) struct Opening {
    pub(crate) envelope: Envelope,
    pub(crate) signature: u32,
    /// That of the whole message. An `Offer` has it in its payload instead.
    pub(crate) len: usize,
}

impl Opening {
    #[inline(always)]
    pub(crate) fn of(to: &Destination, len: usize) -> Self {
        Self { envelope: to.envelope, signature: to.signature, len }
    }

    #[inline(always)]
    pub(crate) fn encode(self, kind: Kind) -> Header {
        let (context, ranks) = (self.envelope.context, self.envelope.source_and_tag());
        [context, ranks, kind as u64 | (self.len as u64) << 8 | u64::from(self.signature) << 32]
    }

    #[inline(always)]
    pub(crate) fn decode(&[context, ranks, rest]: &Header) -> Self {
        let envelope = Envelope { context, source: ranks as i32, tag: (ranks >> 32) as i32 };
        Self { envelope, signature: (rest >> 32) as u32, len: (rest >> 8) as usize & MAX_EAGER }
    }
}

/// A header about a message under way.
#[derive(Clone, Copy)]
pub(crate) struct Control {
    /// The request at the end that gets the frame.
    pub(crate) theirs: RequestId,
    /// An offset for `More`, `Data` and `Accept`, and otherwise a number of bytes.
    pub(crate) bytes: usize,
    /// For `Accept`: the receive, and how to send to it.
    pub(crate) mine: RequestId,
    pub(crate) method: Method,
}

/// How an accepted range travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Frames,
    /// As the transport's bulk transfer, to the key in [`Accept::place`].
    Bulk,
    /// To the address in [`Accept::place`]: through XPMEM if the other word there is 1, or by kernel copy.
    Private,
    /// By stores, to the position in the host's shared file that is in [`Accept::place`].
    Mapped,
}

impl Control {
    pub(crate) const NONE: Self = Self::about(RequestId::from_bits(0), 0);

    #[inline(always)]
    pub(crate) const fn about(theirs: RequestId, bytes: usize) -> Self {
        Self { theirs, bytes, mine: RequestId::from_bits(0), method: Method::Frames }
    }

    #[inline(always)]
    pub(crate) fn encode(self, kind: Kind) -> Header {
        let requests = u64::from(self.theirs.bits()) | u64::from(self.mine.bits()) << 32;
        [requests, self.bytes as u64, kind as u64 | (self.method as u64) << 8]
    }

    #[inline(always)]
    pub(crate) fn decode(&[requests, bytes, rest]: &Header) -> Self {
        let method = match (rest >> 8) as u8 {
            1 => Method::Bulk,
            2 => Method::Private,
            3 => Method::Mapped,
            _ => Method::Frames,
        };
        let (theirs, mine) =
            (RequestId::from_bits(requests as u32), RequestId::from_bits((requests >> 32) as u32));
        Self { theirs, bytes: bytes as usize, mine, method }
    }
}

/// The payload of `Offer`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Offer {
    pub(crate) len: usize,
    /// Where the data lies in the sender, if it is contiguous; otherwise zero.
    pub(crate) address: u64,
    pub(crate) send: RequestId,
    /// The data follows unasked, in this frame and in `More`. The send still waits for its match.
    pub(crate) has_data: u8,
    /// If it is mapped, `address` is a position in the host's shared file.
    pub(crate) sharing: u8,
    /// Only the receiver's budget keeps it from being eager.
    pub(crate) is_held_back: u8,
    /// The data is [on its way](super::push), under the tag in `address`.
    pub(crate) is_pushed: u8,
}

impl Offer {
    pub(crate) const PRIVATE: u8 = 0;
    /// The receiver can map the data.
    pub(crate) const MAPPED: u8 = 1;
    /// The sender also has the time to copy some of it.
    pub(crate) const MAPPED_AND_IDLE: u8 = 2;
    /// A [ticket](ferry_device::Ticket) for GPU memory follows the offer.
    pub(crate) const ON_DEVICE: u8 = 3;
    /// The data is private, and the receiver may attach it.
    pub(crate) const LENT: u8 = 4;

    /// An offer that only names the send.
    #[inline(always)]
    pub(crate) fn new(send: RequestId, len: usize, address: u64) -> Self {
        let sharing = Self::PRIVATE;
        Self { len, address, send, has_data: 0, sharing, is_held_back: 0, is_pushed: 0 }
    }
}

/// The payload of `Accept`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Accept {
    pub(crate) len: usize,
    pub(crate) place: [u64; 2],
}
