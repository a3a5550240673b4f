//! Frames that wait for room, queued on their peer and retried by the progress loop.
//!
//! Control frames go first and envelopes before rendezvous data, so that neither can be stuck
//! behind a long transfer.

use super::push::try_push;
use super::send::Send;
use super::wire::{Accept, Control, Kind, MAX_EAGER, Method, Offer, Opening};
use crate::router::Router;
use crate::{Engine, RequestId};
use ferry_transport::sm::Fragment;
use ferry_transport::{BulkKey, Header, MIN_FRAGMENT, PeerId};
use std::collections::VecDeque;

/// The most data that the offer of a synchronous send carries.
const MAX_OFFERED_DATA: usize = 4 << 10;
/// How many frames one peer is sent before the others, and arrivals, have their turn.
const FRAMES_PER_TURN: usize = 4;

#[derive(Default)]
pub(super) struct Outbox {
    control: VecDeque<(Header, Option<Accept>)>,
    /// In the order of their sends.
    pub(super) envelopes: VecDeque<Queued>,
    ranges: VecDeque<Range>,
    is_listed: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Queued {
    pub(super) send: RequestId,
    /// How much of an eager message has gone.
    pub(super) sent: usize,
}

/// Part of a message that its receiver has asked for.
#[derive(Clone, Copy)]
pub(super) struct Range {
    pub(super) send: RequestId,
    pub(super) receive: RequestId,
    pub(super) offset: usize,
    pub(super) end: usize,
    pub(super) bulk: Option<BulkKey>,
}

impl Outbox {
    fn is_empty(&self) -> bool {
        self.control.is_empty() && self.envelopes.is_empty() && self.ranges.is_empty()
    }
}

impl Engine {
    /// Gives each blocked peer a turn. True if any frame went.
    #[inline(never)]
    pub(crate) fn retry_blocked(&mut self) -> bool {
        // Arrivals get as many turns as departures, or a wide exchange would take quadratic time.
        let (mut at, mut has_moved) = (0, false);
        while at + 1 < self.messaging.blocked.len() && self.receive_one() {
            (at, has_moved) = (at + 1, true);
        }
        at = 0;
        while let Some(&peer) = self.messaging.blocked.get(at) {
            has_moved |= self.push(peer);
            let outbox = &mut self.messaging.peer(peer).outbox;
            if outbox.is_empty() {
                outbox.is_listed = false;
                self.messaging.blocked.swap_remove(at);
            } else {
                at += 1;
            }
        }
        has_moved
    }

    pub(super) fn queue_envelope(&mut self, peer: PeerId, send: RequestId) {
        self.messaging.open_sends += 1;
        self.messaging.peer(peer).outbox.envelopes.push_back(Queued { send, sent: 0 });
        // An eager message goes as far as it can now: the program may compute before it waits.
        let Send { to, buffer, share, .. } = self.requests[send].as_send();
        let (to, len, is_shared) = (*to, buffer.len(), *share != 0);
        self.count_message(&to, len);
        while self.push(peer)
            && !is_shared
            && !self.messaging.peer(peer).outbox.envelopes.is_empty()
        {}
        self.list_if_blocked(peer);
    }

    pub(super) fn queue_range(&mut self, peer: PeerId, range: Range) {
        self.messaging.peer(peer).outbox.ranges.push_back(range);
        self.push(peer);
        self.list_if_blocked(peer);
    }

    pub(super) fn send_control(
        &mut self,
        peer: PeerId,
        kind: Kind,
        control: Control,
        accept: Option<Accept>,
    ) {
        self.messaging.peer(peer).outbox.control.push_back((control.encode(kind), accept));
        self.push_control(peer);
        self.list_if_blocked(peer);
    }

    fn list_if_blocked(&mut self, peer: PeerId) {
        let outbox = &mut self.messaging.peer(peer).outbox;
        if !outbox.is_empty() && !std::mem::replace(&mut outbox.is_listed, true) {
            self.messaging.blocked.push(peer);
            self.activity += 1;
        }
    }

    /// Sends a few frames, most urgent first. True if any went.
    fn push(&mut self, peer: PeerId) -> bool {
        let mut has_moved = self.push_control(peer);
        for _ in 0..FRAMES_PER_TURN {
            let outbox = &self.messaging.peer(peer).outbox;
            let (is_sent, send) =
                match (outbox.envelopes.front().copied(), outbox.ranges.front().copied()) {
                    _ if !outbox.control.is_empty() => break,
                    (Some(queued), _) => (self.push_envelope(peer, queued), queued.send),
                    (None, Some(range)) => (self.push_range(peer, range), range.send),
                    (None, None) => break,
                };
            has_moved |= is_sent;
            // The readers of a shared fragment are each sent it before the next is written.
            let is_shared = |request: &crate::Request| matches!(&request.work, crate::Work::Send(send) if send.share != 0);
            if !is_sent || self.requests.get(send).is_some_and(is_shared) {
                break;
            }
        }
        has_moved
    }

    fn push_control(&mut self, peer: PeerId) -> bool {
        let (control, mut has_moved) = (&mut self.messaging.peer(peer).outbox.control, false);
        while let Some(&(header, accept)) = control.front() {
            let fill = |room: *mut u8| {
                // SAFETY: the transport gives room for the payload that there is.
                accept
                    .into_iter()
                    .for_each(|accept| unsafe { room.cast::<Accept>().write_unaligned(accept) })
            };
            if !self.router.try_send(peer, header, accept.map_or(0, |_| size_of::<Accept>()), fill)
            {
                break;
            }
            control.pop_front();
            has_moved = true;
        }
        has_moved
    }

    fn push_envelope(&mut self, peer: PeerId, Queued { send: id, sent }: Queued) -> bool {
        let mapped = if sent == 0 { self.offer_to_map(peer, id) } else { None };
        let (state, send) = (self.messaging.peer(peer), self.requests[id].as_send());
        if let Some(offer) = mapped {
            let is_sent = send_offer(&mut self.router, send, offer);
            return is_sent && state.outbox.envelopes.pop_front().is_some();
        }
        if sent == 0
            && !state.is_throttled
            && let Some(is_sent) = try_push(&mut self.router, id, send)
        {
            return is_sent && state.outbox.envelopes.pop_front().is_some();
        }
        let (len, limits) = (send.buffer.len(), self.router.limits(peer));
        let eager_limit = if send.share != 0 && self.router.local(peer).is_some() {
            MAX_EAGER
        } else {
            limits.eager.min(MAX_EAGER)
        };
        let may_carry_data = len <= eager_limit && !state.is_throttled;
        if sent == 0 && (!may_carry_data || send.mode.awaits_receive()) {
            let is_held_back = len <= eager_limit && !send.mode.awaits_receive();
            let with_data =
                may_carry_data && len <= MAX_OFFERED_DATA.min(limits.fragment - size_of::<Offer>());
            let offer = Offer::new(id, len, send.buffer.dense().map_or(0, |data| data as u64));
            let mut send_offer = |offer| send_offer(&mut self.router, send, offer);
            let is_sent = (with_data && send_offer(Offer { has_data: 1, ..offer }))
                || send_offer(Offer { is_held_back: is_held_back.into(), ..offer });
            return is_sent && state.outbox.envelopes.pop_front().is_some();
        }
        let header = |fragment: usize| match sent {
            0 if fragment == len => Opening::encode(Kind::Whole, &send.to, 0),
            0 => Opening::encode(Kind::Head, &send.to, len),
            _ => Control::about(Control::NOBODY, sent).encode(Kind::More),
        };
        let Some(fragment) = send_fragment(&mut self.router, send, sent, len, header) else {
            return false;
        };
        state.outbox.envelopes[0].sent += fragment;
        if sent + fragment == len {
            state.outbox.envelopes.pop_front();
            self.settle(id, len);
        }
        true
    }

    fn push_range(&mut self, peer: PeerId, range: Range) -> bool {
        let (ranges, send) =
            (&mut self.messaging.peer(peer).outbox.ranges, self.requests[range.send].as_send());
        if let (Some(key), Some(data)) = (range.bulk, send.buffer.dense()) {
            // SAFETY: the range is inside the buffer, which is lent until the send completes.
            let is_started =
                unsafe { self.router.send_bulk(peer, range.send.bits(), key, data, range.end) };
            return is_started && ranges.pop_front().is_some();
        }
        let header = |_| Control::about(range.receive, range.offset).encode(Kind::Data);
        let Some(fragment) = send_fragment(&mut self.router, send, range.offset, range.end, header)
        else {
            return false;
        };
        ranges[0].offset += fragment;
        if ranges[0].offset == range.end {
            ranges.pop_front();
        }
        self.settle(range.send, fragment);
        true
    }
}

impl Range {
    pub(super) fn accepted(control: Control, accept: Accept) -> Self {
        let bulk = (control.method == Method::Bulk).then_some(accept.place);
        Self {
            send: control.theirs,
            receive: control.mine,
            offset: control.bytes,
            end: control.bytes + accept.len,
            bulk,
        }
    }
}

fn send_offer(router: &mut Router, send: &Send, offer: Offer) -> bool {
    let data_len = if offer.has_data != 0 { offer.len } else { 0 };
    // SAFETY: the transport gives room for the offer and the data.
    let fill = |room: *mut u8| unsafe {
        room.cast::<Offer>().write_unaligned(offer);
        send.buffer.read(0, room.add(size_of::<Offer>()), data_len);
    };
    router.try_send(
        send.to.peer,
        Opening::encode(Kind::Offer, &send.to, 0),
        size_of::<Offer>() + data_len,
        fill,
    )
}

/// Sends the next fragment of `offset..end` and returns its length.
fn send_fragment(
    router: &mut Router,
    send: &Send,
    offset: usize,
    end: usize,
    header: impl Fn(usize) -> Header,
) -> Option<usize> {
    let peer = send.to.peer;
    let attempt = |router: &mut Router, len: usize| {
        // SAFETY: the transport gives room for `len` bytes.
        let fill = |room| unsafe { send.buffer.read(offset, room, len) };
        let source = send.buffer.dense().map(|data| data.wrapping_add(offset).cast_const());
        let fragment =
            Fragment { len, source, key: (send.share != 0).then_some((send.share, offset)) };
        match router.local(peer) {
            // SAFETY: the fragment is inside the buffer.
            Some(local) => unsafe {
                router.sm.try_send_fragment(local, header(len), fragment, fill)
            },
            None => {
                let (header, is_data) = (header(len), Kind::of(&header(len)) == Some(Kind::Data));
                let payload = source.map(|source| std::ptr::slice_from_raw_parts(source, len));
                // SAFETY: the fragment is inside the buffer.
                let lend = |payload| unsafe { router.try_lend(peer, header, payload, is_data) };
                match payload.and_then(lend) {
                    Some(is_sent) => is_sent,
                    None if is_data => router.try_send_unordered(peer, header, len, fill),
                    None => router.try_send(peer, header, len, fill),
                }
            }
        }
        .then_some(len)
    };
    let len = router.fragment_size(peer, &send.buffer).min(end - offset);
    // Ranks that compute may hold the whole pool. The ring alone still keeps this peer moving.
    let is_cramped = |router: &mut Router| {
        len > MIN_FRAGMENT && router.local(peer).is_some_and(|local| router.sm.has_caught_up(local))
    };
    attempt(router, len).or_else(|| {
        is_cramped(router)
            .then(|| attempt(router, len).or_else(|| attempt(router, MIN_FRAGMENT)))?
    })
}
