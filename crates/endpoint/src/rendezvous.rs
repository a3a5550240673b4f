//! Moving a message whose sender waited for the receive.

use crate::copy_choice::{BULK_WAYS, MAPPED_WAYS, Way};
use crate::wire::{Accept, Control, Kind, MAX_EAGER, Method, Offer, Opening};
use crate::{Endpoint, Receive, RequestId};
use ferry_device::Ticket;
use ferry_transport::sm::copy_bytes;
use ferry_transport::{PeerId, Token};
use std::ops::Range;
use std::time::Instant;

/// From this size the two ends share the copying of mapped data, if neither has anything else to do.
const MIN_HALVED: usize = 64 << 10;

/// A matched offer, as its receiver sees it.
#[derive(Clone, Copy)]
struct Transfer {
    peer: PeerId,
    send: RequestId,
    receive: RequestId,
}

impl Endpoint {
    /// The offer for a send whose data `peer` can map, if the send waits for its receive anyway.
    pub(crate) fn offer_to_map(&mut self, peer: PeerId, id: RequestId) -> Option<Offer> {
        let send = &*self.requests.table[id].as_send();
        let (buffer, is_unshared) = (&send.buffer, send.share == 0);
        self.router.local(peer).filter(|_| buffer.len() > self.router.limits(peer).eager)?;
        let (data, len) = (buffer.dense()?, buffer.len());
        let Some(position) = self.router.heap().position(data) else {
            let offer = Offer { sharing: Offer::LENT, ..Offer::new(id, len, data as u64) };
            return (len > MAX_EAGER || is_unshared)
                .then_some(offer)
                .filter(|_| self.router.can_lend(data, len));
        };
        // A sender to several peers would hold them all up.
        let has_one_reader = self.outboxes.last_mapper.replace(peer) == Some(peer);
        let sharing = if has_one_reader { Offer::MAPPED_AND_IDLE } else { Offer::MAPPED };
        Some(Offer { sharing, ..Offer::new(id, buffer.len(), position) })
    }

    /// Tells the sender of a matched offer what to send, and how.
    pub(crate) fn answer_offer(
        &mut self,
        id: RequestId,
        peer: PeerId,
        opening: &Opening,
        offer: Offer,
        data: &[u8],
    ) {
        let transfer = Transfer { peer, send: offer.send, receive: id };
        let request = &mut self.requests.table[id];
        let Receive { buffer, combine, from, .. } = request.as_receive();
        from.peer = Some(peer);
        if offer.has_data != 0 {
            self.send_settled(transfer, offer.len);
            return self.inbox.begin_eager(&mut self.requests, id, peer, opening, data);
        }
        let wanted = offer.len.min(buffer.len());
        let landing = buffer.dense().filter(|_| offer.address != 0 && combine.is_none());
        request.match_with(opening, &[], wanted);
        self.note_answered(id);
        if offer.is_pushed != 0 {
            return self.receive_pushed(id, peer, offer, landing.filter(|_| wanted == offer.len));
        } else if wanted == 0 {
            self.send_settled(transfer, offer.len);
            return self.requests.complete_if(id, |_| true);
        } else if wanted < offer.len {
            self.send_settled(transfer, offer.len - wanted);
        } else if self.meter.is_some() {
            // The sender's profile would take a copy that this rank makes alone for lateness.
            self.send_settled(transfer, 0);
        }
        let is_under_way = match landing {
            _ if offer.sharing == Offer::ON_DEVICE => self.copy_on_device(transfer, data, wanted),
            _ if matches!(offer.sharing, Offer::MAPPED | Offer::MAPPED_AND_IDLE) => {
                self.copy_mapped(transfer, offer, landing, wanted)
            }
            _ if self.router.local(peer).is_some() && offer.address != 0 => {
                self.copy_private(transfer, offer, landing, wanted)
            }
            Some(to) if wanted == offer.len => self.accept_bulk(transfer, to, wanted),
            _ => None,
        };
        if is_under_way.is_none() {
            self.send_accept(transfer, Method::Frames, 0..wanted, [0; 2]);
        }
    }

    pub(crate) fn on_accept(&mut self, peer: PeerId, control: Control, accept: Accept) {
        let (send, Accept { len, place: [to, is_lent] }) = (control.theirs, accept);
        self.requests.table[send].as_send().is_answered = true;
        let data = self.requests.table[send].as_send().buffer.slice(control.bytes, len).dense();
        // SAFETY: the range is inside the send's buffer, and the receiver has offered that part of its own.
        let is_written = data.is_some_and(|data| unsafe {
            match control.method {
                Method::Private => match self.router.owner(peer).filter(|_| is_lent != 0) {
                    Some(owner) => owner.with(to, len, |to| copy_bytes(data, to, len)).is_some(),
                    None => self.neighbour(peer).is_some_and(|it| it.write(data, to, len)),
                },
                Method::Mapped => {
                    self.heap().map_position(to, len).map(|to| copy_bytes(data, to, len)).is_some()
                }
                Method::Frames | Method::Bulk => false,
            }
        });
        if !is_written {
            return self.queue_range(peer, control, accept);
        }
        self.router.bytes_copied += len as u64;
        self.send_control(peer, Kind::Written, Control::about(control.mine, len));
        self.settle(send, len);
    }

    pub(crate) fn on_bulk_sent(&mut self, token: Token) {
        let id = RequestId::from_bits(token);
        let len = self.requests.table[id].as_send().buffer.len();
        self.settle(id, len);
    }

    pub(crate) fn on_bulk_received(&mut self, token: Token, len: usize) {
        if !self.count_arrived(RequestId::from_bits(token), len) {
            ferry_bootstrap::abort(
                1,
                &format!("a transport delivered only {len} bytes of a longer message"),
            );
        }
    }

    // Each of these four ways gives `None` to leave the message to frames.

    fn copy_on_device(&mut self, transfer: Transfer, ticket: &[u8], len: usize) -> Option<()> {
        let ticket = ticket.first_chunk::<{ size_of::<Ticket>() }>()?;
        // SAFETY: those are the bytes of one, which is plain data.
        let ticket = unsafe { ticket.as_ptr().cast::<Ticket>().read_unaligned() };
        let buffer = &self.requests.table[transfer.receive].as_receive().buffer;
        buffer.fetch(transfer.peer, &ticket, len).then(|| self.count_fetched(transfer, len))
    }

    fn accept_bulk(&mut self, transfer: Transfer, to: *mut u8, len: usize) -> Option<()> {
        let peer = transfer.peer;
        // A helper that shares its core with the program is slow to confirm, and the sender would wait for that.
        let spares_sender = self.will_overlap(len) && len < self.router.unattended_room(peer);
        let is_better = len >= self.router.limits(peer).bulk
            && !spares_sender
            && !(self.router.frames_may_beat_bulk(peer)
                && self.start_trial(transfer, &BULK_WAYS, len) == Way::Pipelined);
        // SAFETY: the buffer is lent until the receive completes.
        let key = is_better.then(|| unsafe {
            self.router.expect_bulk(peer, transfer.receive.bits(), to, len)
        })??;
        self.send_accept(transfer, Method::Bulk, 0..len, key);
        Some(())
    }

    /// Takes data out of the sender's private memory. The kernel can only copy it, to `landing`.
    fn copy_private(
        &mut self,
        transfer: Transfer,
        Offer { address: from, sharing, .. }: Offer,
        landing: Option<*mut u8>,
        len: usize,
    ) -> Option<()> {
        let is_attached = sharing == Offer::LENT && self.router.owner(transfer.peer).is_some();
        let by_kernel =
            if is_attached { None } else { Some((landing?, self.neighbour(transfer.peer)?)) };
        let ways = self.single_copy.ways(len, is_attached, landing.is_some());
        // The other ways need the sender.
        let way = match self.router.is_on_call(transfer.peer) {
            true => Way::Whole,
            false => self.start_trial(transfer, ways, len),
        };
        let own_part = match (way, landing) {
            (Way::Pipelined, _) => return None,
            (Way::Halves, Some(to)) => {
                let half = (len / 2).next_multiple_of(64).min(len - 1);
                let rest = to.wrapping_add(half);
                let place = [rest as u64, self.router.can_lend(rest, len - half).into()];
                self.send_accept(transfer, Method::Private, half..len, place);
                half
            }
            _ => len,
        };
        let receive = self.requests.table[transfer.receive].as_receive();
        // SAFETY: the receive's buffer holds `len` bytes, and the sender lends its own until it is settled.
        let is_fetched = unsafe {
            let store =
                |data: *mut u8| receive.store(0, std::slice::from_raw_parts(data, own_part));
            match by_kernel {
                Some((to, neighbour)) => neighbour.read(from, to, own_part),
                None => self.router.owner(transfer.peer)?.with(from, own_part, store).is_some(),
            }
        };
        match is_fetched {
            _ if own_part == 0 => {}
            true => self.count_fetched(transfer, own_part),
            // The kernel refuses some memory, such as a device's, even between willing processes.
            false => self.send_accept(transfer, Method::Frames, 0..own_part, [0; 2]),
        }
        Some(())
    }

    /// Copies, unpacks or reduces straight from the sender's buffer. `landing` is where a plain copy may go.
    fn copy_mapped(
        &mut self,
        transfer: Transfer,
        offer: Offer,
        landing: Option<*mut u8>,
        len: usize,
    ) -> Option<()> {
        let from = self.heap().map_position(offer.address, len)?;
        let is_away = self.router.is_on_call(transfer.peer);
        (is_away || self.start_trial(transfer, &MAPPED_WAYS, len) == Way::Mapped).then_some(())?;
        let are_both_idle = !is_away
            && offer.sharing == Offer::MAPPED_AND_IDLE
            && self.open_sends() == 0
            && self.may_spin();
        let landing = landing.filter(|_| are_both_idle && len >= MIN_HALVED);
        let mut own_part = len;
        if let Some(position) = landing.and_then(|landing| self.heap().position(landing)) {
            own_part = (len / 2).next_multiple_of(64);
            self.send_accept(
                transfer,
                Method::Mapped,
                own_part..len,
                [position + own_part as u64, 0],
            );
        }
        // SAFETY: the sender lends its buffer, which was just mapped, until it is settled.
        let data = unsafe { std::slice::from_raw_parts(from, own_part) };
        self.requests.table[transfer.receive].as_receive().store(0, data);
        self.count_fetched(transfer, own_part);
        Some(())
    }

    /// Chooses one of `ways`, and has the receive time it.
    fn start_trial(
        &mut self,
        Transfer { peer, receive, .. }: Transfer,
        ways: &[Way],
        len: usize,
    ) -> Way {
        // A network has no pool, and ranks that share a core find theirs cold at every turn.
        let warms_up = self.router.local(peer).is_some() && !self.job.is_crowded();
        let trial =
            self.inbox.senders.of(peer).timings.choose(ways, warms_up, peer, len, Instant::now());
        self.requests.table[receive].as_receive().is_timed = true;
        self.inbox.trials.insert(receive, trial);
        trial.way
    }

    /// The receiver has taken `bytes` for itself.
    fn count_fetched(&mut self, transfer: Transfer, bytes: usize) {
        self.router.bytes_copied += bytes as u64;
        self.send_settled(transfer, bytes);
        self.count_arrived(transfer.receive, bytes);
    }

    fn send_accept(
        &mut self,
        transfer: Transfer,
        method: Method,
        range: Range<usize>,
        place: [u64; 2],
    ) {
        let control =
            Control { theirs: transfer.send, bytes: range.start, mine: transfer.receive, method };
        let accept = Accept { len: range.len(), place };
        self.queue_control(transfer.peer, control.encode(Kind::Accept), Some(accept));
    }

    fn send_settled(&mut self, transfer: Transfer, bytes: usize) {
        self.send_control(transfer.peer, Kind::Settled, Control::about(transfer.send, bytes));
    }
}
