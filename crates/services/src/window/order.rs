//! What one rank asks another to do to a window.
//!
//! Orders are ordinary messages in a context of their own, so those of one origin stay in order.
//! The verb rides in the signature, and the payload is
//!
//! ```text
//! offset | length | if revocable: the window's serial | if scattered: a length and a description | small data
//! ```
//!
//! Larger data, and whatever is read, travel as messages of their own between the two buffers.

use super::WinId;
use super::update::Update;
use ferry_datatype::{Datatype, Kernel, Operator, Predefined};
use ferry_endpoint::{
    Buffer, CONTEXT_LANES, Context, Envelope, HANDLER_LANE, InRegister, TO_HANDLER,
};
use std::sync::Arc;

/// What a message of a window holds.
#[derive(Clone, Copy)]
#[repr(i32)]
pub(super) enum Tag {
    Order = TO_HANDLER,
    ToTarget = 0,
    ToOrigin,
    /// The answer to a [revocable](super::revocable) order.
    Revocable,
}

/// The signature of the empty message that stands for data which a target refused to read.
pub(super) const REFUSED: u32 = 1;

impl Tag {
    /// The envelope of a message from rank `source` to the process that calls the window `id`.
    #[inline]
    pub(super) fn envelope(self, id: WinId, source: i32) -> Envelope {
        let context = Context::from(id.bits()) * CONTEXT_LANES + HANDLER_LANE;
        Envelope { context, source, tag: self as i32 }
    }
}

pub(super) fn window_of(envelope: &Envelope) -> WinId {
    WinId::from_bits((envelope.context / CONTEXT_LANES) as u32)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Put,
    Get,
    Accumulate,
    GetAccumulate,
    /// Answers once all earlier orders are done.
    Flush,
    /// These two have the kind of lock as their offset. An unlock is also a flush.
    Lock,
    Unlock,
    /// Advances the counter at the offset once all earlier orders are done.
    Advance,
    /// Tells an origin that its access lay outside the window.
    Refuse,
    /// Asks an origin that wants a shared lock to wait for the offset's microseconds, and then insist.
    GiveWay,
    Insist,
    /// Lets an origin keep the shared lock that it is about to be granted, until a recall.
    Keep,
    Recall,
    /// Ends a kept lock once all earlier orders are done. It has no answer.
    GiveBack,
    /// Adds its origin's [share](super::fence) to the count of a fence, once all earlier orders are done.
    Arrive,
}

/// The part of an order that travels as the signature.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub(super) verb: Verb,
    pub(super) is_described: bool,
    /// The data is not in the order.
    pub(super) data_follows: bool,
    pub(super) is_revocable: bool,
    /// `None` for compare-and-swap.
    pub(super) operator: Option<Operator>,
    /// What a place with no description is made of.
    pub(super) element: Predefined,
}

impl Head {
    #[inline]
    pub(super) fn new(verb: Verb) -> Self {
        let (element, [is_described, data_follows, is_revocable]) = (Predefined::Byte, [false; 3]);
        Self { verb, is_described, data_follows, is_revocable, operator: None, element }
    }

    /// That of the message which answers an access.
    #[inline]
    pub(super) fn reply_tag(self) -> Tag {
        if self.is_revocable { Tag::Revocable } else { Tag::ToOrigin }
    }

    #[inline]
    pub(super) fn encode(self) -> u32 {
        let flags = u8::from(self.is_described)
            | u8::from(self.data_follows) << 1
            | u8::from(self.is_revocable) << 2;
        let operator = self.operator.map_or(u8::MAX, |operator| operator as u8);
        u32::from_le_bytes([self.verb as u8, flags, operator, self.element as u8])
    }

    #[inline]
    pub(super) fn decode(signature: u32) -> Self {
        use Verb::*;
        const VERBS: [Verb; 15] = [
            Put,
            Get,
            Accumulate,
            GetAccumulate,
            Flush,
            Lock,
            Unlock,
            Advance,
            Refuse,
            GiveWay,
            Insist,
            Keep,
            Recall,
            GiveBack,
            Arrive,
        ];
        let [verb, flags, operator, element] = signature.to_le_bytes().map(usize::from);
        Self {
            verb: VERBS[verb],
            is_described: flags & 1 != 0,
            data_follows: flags & 2 != 0,
            is_revocable: flags & 4 != 0,
            operator: Operator::ALL.get(operator).copied(),
            element: Predefined::ALL[element],
        }
    }

    /// What an accumulating order does to `place`, which its origin has checked to be possible.
    pub(super) fn update(self, place: &Place) -> Update {
        let Some(operator) = self.operator else { return Update::CompareAndSwap };
        let update = match &place.layout {
            Some(datatype) => Update::combining(operator, datatype),
            None => Kernel::find(operator, self.element).map(|it| Update::Combine(operator, it)),
        };
        update.expect("the origin has checked the operator")
    }
}

/// Bytes of a target's window.
#[derive(Clone)]
pub(super) struct Place {
    /// From the start of the target's memory to the bytes, or to the origin of their layout.
    pub(super) offset: isize,
    /// The packed size.
    pub(super) len: usize,
    pub(super) layout: Option<InRegister<Arc<Datatype>>>,
}

impl Place {
    /// See [`Buffer::rebuilt`].
    #[inline(always)]
    pub(super) fn rebuilt(mut self) -> Self {
        Self { layout: self.layout.take(), ..self }
    }

    /// # Safety
    /// The place lies inside the memory at `base`, which outlives the use of the buffer.
    #[inline(always)]
    pub(super) unsafe fn into_buffer(self, base: *mut u8) -> Buffer {
        let start = base.wrapping_offset(self.offset);
        // SAFETY: the caller's promise.
        unsafe {
            match self.layout {
                None => Buffer::bytes(start, self.len),
                Some(datatype) => {
                    Buffer::typed(start, self.len.div_ceil(datatype.size()), &datatype)
                        .slice(0, self.len)
                }
            }
        }
    }

    /// Whether all of it lies in the first `size` bytes.
    #[inline(always)]
    pub(super) fn is_within(&self, size: usize) -> bool {
        match &self.layout {
            None => size.checked_sub(self.offset as usize).is_some_and(|room| self.len <= room),
            Some(datatype) => Self::is_scattered_within(self.offset, self.len, datatype, size),
        }
    }

    /// Gives the offset and length of each run of bytes.
    pub(super) fn runs(&self, mut each: impl FnMut(isize, usize)) {
        match &self.layout {
            None => each(self.offset, self.len),
            Some(datatype) => {
                datatype.runs(0, self.len, |at, len| each(self.offset.wrapping_add(at), len))
            }
        }
    }

    #[inline(never)]
    fn is_scattered_within(offset: isize, packed: usize, datatype: &Datatype, size: usize) -> bool {
        let fits = |at: isize| at.checked_add(offset).is_some_and(|at| at as usize <= size);
        let span = datatype.span(packed.div_ceil(datatype.size()));
        let mut is_inside = span.is_some_and(|span| fits(span.start) && fits(span.end));
        if !is_inside && !packed.is_multiple_of(datatype.size()) {
            // What sticks out may be the part of the last item that is not moved.
            is_inside = true;
            datatype.runs(0, packed, |at, len| {
                is_inside &= fits(at) && fits(at.saturating_add_unsigned(len))
            });
        }
        is_inside
    }
}

/// The payload of an order, in its parts.
pub(super) struct Body<'a> {
    pub(super) offset: isize,
    pub(super) len: usize,
    pub(super) serial: Option<u32>,
    pub(super) description: &'a [u8],
    pub(super) data: &'a [u8],
}

impl<'a> Body<'a> {
    #[inline]
    pub(super) fn split(head: Head, mut payload: &'a [u8]) -> Self {
        let mut word = || {
            let (word, rest) = payload.split_first_chunk().expect("an order is whole");
            payload = rest;
            usize::from_ne_bytes(*word)
        };
        let (offset, len) = (word() as isize, word());
        let serial = head.is_revocable.then(|| word() as u32);
        let described = if head.is_described { word() } else { 0 };
        let (description, data) = payload.split_at(described);
        Self { offset, len, serial, description, data }
    }

    /// Writes all but the data.
    #[inline]
    pub(super) fn write(
        offset: isize,
        len: usize,
        serial: Option<u32>,
        description: &[u8],
        mut out: impl FnMut(&[u8]),
    ) {
        out(&offset.to_ne_bytes());
        out(&len.to_ne_bytes());
        serial.inspect(|&serial| out(&(serial as usize).to_ne_bytes()));
        if !description.is_empty() {
            out(&description.len().to_ne_bytes());
            out(description);
        }
    }
}
