//! Frames that wait for room, queued on their peer and retried by the progress loop.
//!
//! Control frames go first and envelopes before rendezvous data, so that neither can be stuck
//! behind a long transfer.

use crate::per_peer::PerPeer;
use crate::router::{Piece, Router};
use crate::wire::{Accept, Control, Kind, MAX_EAGER, Method, Offer, Opening};
use crate::{Endpoint, Handler, RequestId, Send, Work};
use ferry_device::{PIECE, Ticket};
use ferry_transport::{BulkKey, Header, MIN_FRAGMENT, PeerId, WithinHost};
use std::collections::VecDeque;

/// The most data that fits an offer's own frame.
const MAX_OFFERED_DATA: usize = 4 << 10;
/// Up to this many times the eager limit, a program that computes sends the data behind the offer.
const AHEAD_WHILE_COMPUTING: usize = 4;
/// How many frames one peer is sent before the others, and arrivals, have their turn.
const FRAMES_PER_TURN: usize = 4;

#[derive(Default)]
pub(crate) struct Outboxes {
    pub(crate) peers: PerPeer<Outbox>,
    /// The peers with frames that found no room.
    blocked: Vec<PeerId>,
    /// Sends that are started and not complete.
    pub(crate) open_sends: usize,
    /// The last of those to start fits a frame with its offer.
    pub(crate) is_last_short: bool,
    /// Numbers the sends that go to several peers at once.
    pub(crate) shares: u64,
    /// The last peer that was offered data to map.
    pub(crate) last_mapper: Option<PeerId>,
}

#[derive(Default)]
pub(crate) struct Outbox {
    control: VecDeque<(Header, Option<Accept>)>,
    /// In the order of their sends.
    pub(crate) envelopes: VecDeque<Queued>,
    ranges: VecDeque<Range>,
    is_listed: bool,
    /// The peer's budget for unmatched data is spent, so sends to it wait for their receive.
    pub(crate) is_throttled: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Queued {
    pub(crate) send: RequestId,
    /// How much of its data has gone.
    pub(crate) sent: usize,
    /// The data follows an offer, so the send ends only with the answer to that.
    is_offered: bool,
    /// The offer is to be withdrawn once the data has gone.
    pub(crate) is_withdrawn: bool,
}

/// Part of a message that its receiver has asked for.
#[derive(Clone, Copy)]
struct Range {
    send: RequestId,
    receive: RequestId,
    offset: usize,
    end: usize,
    bulk: Option<BulkKey>,
}

impl Outboxes {
    /// Whether an envelope for `peer` may go at once, data and all.
    #[inline(always)]
    pub(crate) fn is_clear(&self, peer: PeerId) -> bool {
        self.peers.get(peer).is_none_or(|it| !it.is_throttled && it.envelopes.is_empty())
    }

    #[inline(always)]
    pub(crate) fn is_blocked(&self) -> bool {
        !self.blocked.is_empty()
    }

    pub(crate) fn forget(&mut self, peer: PeerId) {
        self.blocked.retain(|&blocked| blocked != peer);
        self.peers.forget(peer);
    }
}

impl Outbox {
    fn is_empty(&self) -> bool {
        self.control.is_empty() && self.envelopes.is_empty() && self.ranges.is_empty()
    }
}

impl Endpoint {
    /// The peers for which frames wait.
    pub fn blocked_peers(&self) -> &[PeerId] {
        &self.outboxes.blocked
    }

    /// Gives each blocked peer a turn. True if any frame went.
    #[inline(never)]
    pub(crate) fn retry_blocked(&mut self, handler: &mut dyn Handler) -> bool {
        // Arrivals get as many turns as departures, or a wide exchange would take quadratic time.
        let (mut at, mut has_moved) = (0, false);
        while at + 1 < self.outboxes.blocked.len() && self.receive_one(handler) {
            (at, has_moved) = (at + 1, true);
        }
        at = 0;
        while let Some(&peer) = self.outboxes.blocked.get(at) {
            has_moved |= self.flush(peer);
            let outbox = self.outboxes.peers.of(peer);
            if outbox.is_empty() {
                outbox.is_listed = false;
                self.outboxes.blocked.swap_remove(at);
            } else {
                at += 1;
            }
        }
        has_moved
    }

    pub(crate) fn queue_envelope(&mut self, peer: PeerId, send: RequestId) {
        self.outboxes.open_sends += 1;
        self.set_needs_review(true);
        let Send { to, buffer, share, .. } = self.requests.table[send].as_send();
        let (to, len, is_shared) = (*to, buffer.len(), *share != 0);
        self.outboxes.is_last_short = len <= MAX_OFFERED_DATA;
        if let Some(cause) = self.bar_to_sending(&to).cloned() {
            return self.fail(send, cause);
        }
        let queued = Queued { send, sent: 0, is_offered: false, is_withdrawn: false };
        self.outboxes.peers.of(peer).envelopes.push_back(queued);
        self.count_message(&to, len);
        self.count_quick_call();
        // An eager message goes as far as it can now: the program may compute before it waits.
        while self.flush(peer) && !is_shared && !self.outboxes.peers.of(peer).envelopes.is_empty() {
        }
        self.list_if_blocked(peer);
    }

    /// Sends the range that a receiver has asked for.
    pub(crate) fn queue_range(&mut self, peer: PeerId, control: Control, accept: Accept) {
        let bulk = (control.method == Method::Bulk).then_some(accept.place);
        let Control { theirs: send, mine: receive, bytes: offset, .. } = control;
        let range = Range { send, receive, offset, end: offset + accept.len, bulk };
        self.outboxes.peers.of(peer).ranges.push_back(range);
        self.flush(peer);
        self.list_if_blocked(peer);
    }

    pub(crate) fn send_control(&mut self, peer: PeerId, kind: Kind, control: Control) {
        self.queue_control(peer, control.encode(kind), None);
    }

    pub(crate) fn queue_control(&mut self, peer: PeerId, header: Header, accept: Option<Accept>) {
        if self.is_troubled() && self.death_of(peer).is_some() {
            return;
        }
        self.outboxes.peers.of(peer).control.push_back((header, accept));
        self.flush_control(peer);
        self.list_if_blocked(peer);
    }

    fn list_if_blocked(&mut self, peer: PeerId) {
        let outbox = self.outboxes.peers.of(peer);
        if !outbox.is_empty() && !std::mem::replace(&mut outbox.is_listed, true) {
            self.outboxes.blocked.push(peer);
            self.set_needs_review(true);
            self.note_activity();
        }
    }

    /// Sends a few frames, most urgent first. True if any went.
    fn flush(&mut self, peer: PeerId) -> bool {
        let mut has_moved = self.flush_control(peer);
        for _ in 0..FRAMES_PER_TURN {
            let outbox = self.outboxes.peers.of(peer);
            let (is_sent, send) =
                match (outbox.envelopes.front().copied(), outbox.ranges.front().copied()) {
                    _ if !outbox.control.is_empty() => break,
                    (Some(queued), _) => (self.advance_envelope(peer, queued), queued.send),
                    (None, Some(range)) => (self.advance_range(peer, range), range.send),
                    (None, None) => break,
                };
            has_moved |= is_sent;
            // The readers of a shared fragment are each sent it before the next is written.
            let work = self.requests.table.get(send).map(|request| &request.work);
            if !is_sent || matches!(work, Some(Work::Send(send)) if send.share != 0) {
                break;
            }
        }
        has_moved
    }

    fn flush_control(&mut self, peer: PeerId) -> bool {
        let (control, mut has_moved) = (&mut self.outboxes.peers.of(peer).control, false);
        while let Some(&(header, accept)) = control.front() {
            let len = size_of_val(accept.as_slice());
            // SAFETY: the transport gives room for the payload that there is.
            let fill =
                |room: *mut u8| unsafe { room.copy_from(accept.as_slice().as_ptr().cast(), len) };
            if !self.router.try_send(peer, header, len, fill) {
                break;
            }
            control.pop_front();
            has_moved = true;
        }
        has_moved
    }

    /// Sends the next frame of the oldest envelope's message. False if there was no room.
    fn advance_envelope(&mut self, peer: PeerId, queued: Queued) -> bool {
        let Queued { send: id, sent, .. } = queued;
        if sent == 0 && self.goes_ahead(peer, id) {
            return self.offer_ahead(peer, id);
        } else if sent == 0
            && let Some(is_sent) = self.try_offer(peer, id)
        {
            return is_sent && self.outboxes.peers.of(peer).envelopes.pop_front().is_some();
        }
        let send = self.requests.table[id].as_send();
        let len = send.buffer.len();
        let header = match sent {
            0 => Opening::of(&send.to, len).encode(Kind::Eager),
            _ => Control { bytes: sent, ..Control::NONE }.encode(Kind::More),
        };
        announce_fragments(&mut self.router, send, len - sent);
        let Some(fragment) = send_fragment(&mut self.router, (id, send), header, sent..len) else {
            return false;
        };
        let envelopes = &mut self.outboxes.peers.of(peer).envelopes;
        envelopes[0].sent += fragment;
        if sent + fragment == len {
            envelopes.pop_front();
            if !queued.is_offered || send.is_answered {
                self.settle(id, len);
            } else if queued.is_withdrawn {
                self.cancel_send(id);
            }
        }
        true
    }

    /// Whether a send's data should follow its offer unasked. The answer would find the program
    /// computing, and the helper would have to take the core from it.
    #[inline]
    fn goes_ahead(&mut self, peer: PeerId, id: RequestId) -> bool {
        let buffer = &self.requests.table[id].as_send().buffer;
        let (len, is_on_device) = (buffer.len(), buffer.is_on_device());
        self.will_overlap(len) && !is_on_device && len < self.router.unattended_room(peer) && {
            let eager = self.router.limits(peer).eager;
            (eager + 1..=eager.saturating_mul(AHEAD_WHILE_COMPUTING)).contains(&len)
                && !self.outboxes.peers.of(peer).is_throttled
        }
    }

    /// Sends the offer, and leaves the rest of the data queued. False if there was no room.
    #[inline(never)]
    fn offer_ahead(&mut self, peer: PeerId, id: RequestId) -> bool {
        let send = self.requests.table[id].as_send();
        self.router.expect_burst(peer);
        let offer = Offer { has_data: 1, ..Offer::new(id, send.buffer.len(), 0) };
        let is_sent = send_offer(&mut self.router, send, offer);
        if is_sent {
            let queued = &mut self.outboxes.peers.of(peer).envelopes[0];
            (queued.sent, queued.is_offered) = (MAX_OFFERED_DATA, true);
        }
        is_sent
    }

    /// The receiver needs `bytes` of a send no more.
    pub(crate) fn on_settled(&mut self, peer: PeerId, id: RequestId, bytes: usize) {
        self.requests.table[id].as_send().is_answered = true;
        // The answer to an offer may overtake the data behind it, whose last fragment then ends the send.
        if self.outboxes.peers.of(peer).envelopes.front().is_none_or(|queued| queued.send != id) {
            self.settle(id, bytes);
        }
    }

    /// Offers a message to its receiver, and says whether there was room. `None` if it is to go eagerly.
    fn try_offer(&mut self, peer: PeerId, id: RequestId) -> Option<bool> {
        let (mapped, limits) = (self.offer_to_map(peer, id), self.router.limits(peer));
        let is_throttled = self.outboxes.peers.of(peer).is_throttled;
        if !is_throttled && let Some(is_sent) = self.try_push(id) {
            return Some(is_sent);
        }
        let send = self.requests.table[id].as_send();
        let (len, is_near) = (send.buffer.len(), self.router.local(peer).is_some());
        let is_eager =
            len <= if send.share != 0 && is_near { MAX_EAGER } else { limits.eager.min(MAX_EAGER) };
        let is_buffered = is_eager && !send.mode.awaits_receive();
        if let Some(offer) = mapped {
            return Some(send_offer(&mut self.router, send, offer));
        } else if is_buffered && !is_throttled {
            return None;
        } else if is_near
            && !is_eager
            && send.buffer.is_on_device()
            && offer_ticket(&mut self.router, id, send)
        {
            return Some(true);
        }
        let offer = Offer::new(id, len, send.buffer.dense().map_or(0, |data| data as u64));
        let fits = len <= MAX_OFFERED_DATA.min(limits.fragment - size_of::<Offer>());
        let mut send_offer = |offer| send_offer(&mut self.router, send, offer);
        Some(
            (is_eager && !is_throttled && fits && send_offer(Offer { has_data: 1, ..offer }))
                || send_offer(Offer { is_held_back: is_buffered.into(), ..offer }),
        )
    }

    fn advance_range(&mut self, peer: PeerId, range: Range) -> bool {
        let (ranges, send) =
            (&mut self.outboxes.peers.of(peer).ranges, self.requests.table[range.send].as_send());
        if let (Some(key), Some(data)) = (range.bulk, send.buffer.dense()) {
            // SAFETY: the range is inside the buffer, which is lent until the send completes.
            let is_started =
                unsafe { self.router.send_bulk(peer, range.send.bits(), key, data, range.end) };
            return is_started && ranges.pop_front().is_some();
        }
        let header = Control::about(range.receive, range.offset).encode(Kind::Data);
        announce_fragments(&mut self.router, send, range.end - range.offset);
        let Some(fragment) =
            send_fragment(&mut self.router, (range.send, send), header, range.offset..range.end)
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

/// Lets a network gather the fragments of the `left` bytes. Not if they are packed, which is slow enough
/// to be worth doing while the receiver reads.
#[inline]
fn announce_fragments(router: &mut Router, send: &Send, left: usize) {
    let peer = send.to.peer;
    if router.has_network()
        && send.buffer.dense().is_some()
        && left > router.fragment_size(peer, &send.buffer)
    {
        router.expect_burst(peer);
    }
}

pub(crate) fn send_offer(router: &mut Router, send: &Send, offer: Offer) -> bool {
    let data_len = if offer.has_data != 0 { offer.len.min(MAX_OFFERED_DATA) } else { 0 };
    // SAFETY: the transport gives room for the offer and the data.
    let fill = |room: *mut u8| unsafe {
        room.cast::<Offer>().write_unaligned(offer);
        send.buffer.read(0, room.add(size_of::<Offer>()), data_len);
    };
    let header = Opening::of(&send.to, 0).encode(Kind::Offer);
    router.try_send(send.to.peer, header, size_of::<Offer>() + data_len, fill)
}

/// Offers data in GPU memory for its receiver to copy. False if that is not possible now.
#[inline(never)]
fn offer_ticket(router: &mut Router, id: RequestId, send: &Send) -> bool {
    let (peer, len) = (send.to.peer, size_of::<Offer>() + size_of::<Ticket>());
    let Some(ticket) =
        (len <= router.limits(peer).fragment).then(|| send.buffer.ticket()).flatten()
    else {
        return false;
    };
    let offer = Offer { sharing: Offer::ON_DEVICE, ..Offer::new(id, send.buffer.len(), 0) };
    // SAFETY: the transport gives room for both.
    router.try_send(peer, Opening::of(&send.to, 0).encode(Kind::Offer), len, |room| unsafe {
        room.cast::<Offer>().write_unaligned(offer);
        room.add(size_of::<Offer>()).cast::<Ticket>().write_unaligned(ticket);
    })
}

/// Sends the first fragment of `range` and returns its length.
fn send_fragment(
    router: &mut Router,
    (id, send): (RequestId, &Send),
    header: Header,
    range: std::ops::Range<usize>,
) -> Option<usize> {
    let (peer, offset) = (send.to.peer, range.start);
    let (share, is_unordered) = (send.share, Kind::of(&header) == Some(Kind::Data));
    let attempt = |router: &mut Router, len| {
        if send.buffer.is_on_device() {
            // SAFETY: the transport gives room for `len` bytes, which end within the piece and the range.
            let fill = |room| unsafe { send.buffer.read_ahead(id, offset, room, len, range.end) };
            return router.try_send(peer, header, len, fill).then_some(len);
        }
        let piece = Piece { data: &send.buffer, offset, len, share, is_unordered };
        router.try_send_piece(peer, header, piece).then_some(len)
    };
    let len = range.len().min(match send.buffer.is_on_device() {
        true => router.limits(peer).fragment.min(PIECE - offset % PIECE),
        false => router.fragment_size(peer, &send.buffer),
    });
    // Ranks that compute may hold the whole pool. The ring alone still keeps this peer moving.
    let is_cramped = |router: &mut Router| {
        len > MIN_FRAGMENT
            && router.local(peer).is_some_and(|local| router.within_host().has_caught_up(local))
    };
    attempt(router, len).or_else(|| {
        is_cramped(router)
            .then(|| attempt(router, len).or_else(|| attempt(router, MIN_FRAGMENT)))?
    })
}
