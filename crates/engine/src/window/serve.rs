//! Carrying out the orders of other ranks.
//!
//! An order is carried out straight from its frame, unless it must wait: for the rest of itself,
//! for its operand, or for earlier puts to land. Then it and those behind it are held in their
//! origin's inbox.

use super::order::{Body, Head, Place, REFUSED, Tag, Verb, window_of};
use super::passive::fence_accesses;
use super::words::Counter;
use super::{Flavor, LockKind, WinId};
use crate::p2p::{Envelope, Receive, Source};
use crate::{Buffer, CommId, Engine, PeerId, RequestId, error};
use ferry_datatype::Datatype;
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// What a target keeps for its origins.
#[derive(Default)]
pub(super) struct Service {
    /// Only the origins with something unfinished have one.
    inboxes: BTreeMap<i32, Inbox>,
    /// Sends that read the window's memory.
    open_reads: usize,
    /// Programs use one datatype again and again.
    last_layout: Option<(Vec<u8>, Arc<Datatype>)>,
}

#[derive(Default)]
struct Inbox {
    orders: VecDeque<Held>,
    /// Receives into the window's memory.
    puts: VecDeque<RequestId>,
}

struct Held {
    head: Head,
    payload: Vec<u8>,
    /// The receive that is still filling the payload.
    filling: Option<RequestId>,
}

impl Service {
    pub(super) fn is_idle(&self) -> bool {
        self.open_reads == 0 && self.inboxes.is_empty()
    }

    fn inbox(&mut self, origin: i32) -> &mut Inbox {
        self.inboxes.entry(origin).or_default()
    }

    fn layout(&mut self, description: &[u8]) -> Arc<Datatype> {
        self.last_layout.take_if(|(known, _)| known != description);
        let rebuild = || Datatype::from_bytes(description).expect("a description arrives intact");
        Arc::clone(&self.last_layout.get_or_insert_with(|| (description.to_vec(), rebuild())).1)
    }
}

impl Engine {
    /// Takes an order that came in one frame.
    #[inline(never)]
    pub(crate) fn on_order(&mut self, envelope: &Envelope, signature: u32, payload: &[u8]) {
        let (id, origin, head) = (window_of(envelope), envelope.source, Head::decode(signature));
        // Only a refusal that nobody waited for can outlive its window.
        let Some(window) = self.windows.table.get_mut(id) else { return };
        if window.targets.is_empty() || window.service.inboxes.contains_key(&origin) {
            let held = Held { head, payload: payload.to_vec(), filling: None };
            window.service.inbox(origin).orders.push_back(held);
            self.serve_inbox(id, origin);
        } else {
            self.carry_out(id, origin, head, payload);
        }
    }

    /// Makes the receive for an order of `len` bytes that does not come in one frame.
    #[inline(never)]
    pub(crate) fn expect_order(
        &mut self,
        peer: PeerId,
        envelope: &Envelope,
        signature: u32,
        len: usize,
    ) -> RequestId {
        let (id, from) = (window_of(envelope), Source { peer: Some(peer), pattern: *envelope });
        if self.windows.table.get(id).is_none() {
            let ignored = self.unposted_receive(Receive::new(from, Buffer::empty()));
            self.detach(ignored);
            return ignored;
        }
        let mut payload = vec![0; len];
        // SAFETY: the inbox keeps the payload until the receive is done.
        let buffer = unsafe { Buffer::bytes(payload.as_mut_ptr(), len) };
        let receive = self.unposted_receive(Receive::new(from, buffer));
        self.resume_after(id, receive);
        let held = Held { head: Head::decode(signature), payload, filling: Some(receive) };
        self.win(id).service.inbox(envelope.source).orders.push_back(held);
        receive
    }

    pub(super) fn serve_held_orders(&mut self, id: WinId) {
        let mut from = 0;
        while let Some(window) = self.windows.table.get(id)
            && let Some((&origin, _)) = window.service.inboxes.range(from..).next()
        {
            self.serve_inbox(id, origin);
            from = origin + 1;
        }
    }

    fn resume_after(&mut self, id: WinId, receive: RequestId) {
        let resume = |engine: &mut Engine, bits| engine.serve_held_orders(WinId::from_bits(bits));
        self.notify(receive, resume, id.bits());
    }

    fn serve_inbox(&mut self, id: WinId, origin: i32) {
        if self.win(id).targets.is_empty() {
            return;
        }
        while let Some(Held { head, payload, .. }) = self.next_ready(id, origin) {
            self.carry_out(id, origin, head, &payload);
        }
        let service = &mut self.win(id).service;
        if service.inbox(origin).orders.is_empty() && service.inbox(origin).puts.is_empty() {
            service.inboxes.remove(&origin);
            self.note_activity();
        }
    }

    fn next_ready(&mut self, id: WinId, origin: i32) -> Option<Held> {
        while let Some(&put) = self.win(id).service.inbox(origin).puts.front()
            && self.is_done(put)
        {
            drop(self.take(put));
            self.win(id).service.inbox(origin).puts.pop_front();
        }
        let inbox = self.win(id).service.inbox(origin);
        let &Held { head, filling, .. } = inbox.orders.front()?;
        let needs_puts = matches!(head.verb, Verb::Flush | Verb::Unlock | Verb::Advance);
        if (needs_puts && !inbox.puts.is_empty()) || filling.is_some_and(|it| !self.is_done(it)) {
            return None;
        }
        drop(filling.map(|receive| self.take(receive)));
        self.win(id).service.inbox(origin).orders.pop_front()
    }

    fn carry_out(&mut self, id: WinId, origin: i32, head: Head, payload: &[u8]) {
        let body = Body::split(head, payload);
        let window = self.win(id);
        let answers = Counter::answers(window.rank);
        let kind = [LockKind::Shared, LockKind::Exclusive][body.offset as usize & 1];
        match head.verb {
            Verb::Put | Verb::Get | Verb::Accumulate | Verb::GetAccumulate => {
                self.serve_access(id, origin, head, &body, payload)
            }
            Verb::Lock => self.serve_lock(id, origin, kind),
            Verb::GiveWay => {
                let time = Duration::from_micros(body.offset as u64);
                window.target_mut(origin).gives_way_for = Some(time);
                self.note_activity();
            }
            Verb::Insist => self.serve_insistence(id, origin),
            Verb::Flush | Verb::Unlock => {
                fence_accesses(true);
                if head.verb == Verb::Unlock {
                    self.serve_unlock(id, kind);
                }
                // As an order, so that it follows any refusal and wakes the origin.
                self.order(id, origin, Verb::Advance, answers.0, 0);
            }
            Verb::Advance => {
                window.words.advance(Counter(body.offset as usize));
                self.note_activity();
            }
            Verb::Refuse => {
                let Body { offset, len, .. } = body;
                window.refusal.get_or_insert_with(|| {
                    error!(
                        RmaRange,
                        "rank {origin} has not attached the {len} bytes at {offset:#x}"
                    )
                });
            }
        }
    }

    fn serve_access(&mut self, id: WinId, origin: i32, head: Head, body: &Body, payload: &[u8]) {
        let window = self.win(id);
        let layout = head.is_described.then(|| window.service.layout(body.description));
        let place = Place { offset: body.offset, len: body.len, layout };
        let is_inside = match window.flavor {
            Flavor::Dynamic => window.has_attached(&place),
            _ => place.is_within(window.own.size),
        };
        if !is_inside {
            return self.refuse(id, origin, head, &place);
        }
        // SAFETY: the place is inside the window, which is not freed while a transfer is open.
        // The operand is not used past this call.
        let (memory, data) = unsafe {
            (place.buffer(window.own.base), Buffer::bytes(body.data.as_ptr(), body.data.len()))
        };
        let (words, reply) = (window.words, window.destination(origin, Tag::ToOrigin, 0));
        match (head.verb, head.data_follows) {
            (Verb::Put, false) => memory.fill_from(body.data),
            (Verb::Put, true) => {
                let receive = self.receive_data(id, origin, memory);
                self.win(id).service.inbox(origin).puts.push_back(receive);
            }
            (Verb::Get, _) if self.try_send_now(&reply, &memory) => {}
            (Verb::Get, _) => {
                let send = self.start_send(CommId::SELF, reply, memory);
                self.win(id).service.open_reads += 1;
                self.then(send, move |engine, _| {
                    engine.win(id).service.open_reads -= 1;
                    engine.note_activity();
                    engine.close_if_abandoned(id);
                });
            }
            (_, true) => self.fetch_operand(id, origin, head, payload, place.len),
            (Verb::Accumulate, false) => head.update(&place).apply(words, &memory, &data, None),
            (_, false) => {
                let mut old = SmallVec::<[u8; 64]>::from_elem(0, place.len);
                // SAFETY: the buffer is not used past this block.
                let result = unsafe { Buffer::bytes(old.as_mut_ptr(), old.len()) };
                head.update(&place).apply(words, &memory, &data, Some(&result));
                if !self.try_send_now(&reply, &result) {
                    let send = self.start_send_owned(CommId::SELF, reply, old.into_vec());
                    self.detach(send);
                }
            }
        }
    }

    /// Puts an order back at the head of its inbox, until its operand has joined it.
    fn fetch_operand(&mut self, id: WinId, origin: i32, head: Head, order: &[u8], len: usize) {
        let mut payload = vec![0; order.len() + len];
        payload[..order.len()].copy_from_slice(order);
        // SAFETY: the inbox keeps the payload until the receive is done.
        let operand = unsafe { Buffer::bytes(payload[order.len()..].as_mut_ptr(), len) };
        let filling = Some(self.receive_data(id, origin, operand));
        let held = Held { head: Head { data_follows: false, ..head }, payload, filling };
        self.win(id).service.inbox(origin).orders.push_front(held);
    }

    fn receive_data(&mut self, id: WinId, origin: i32, buffer: Buffer) -> RequestId {
        let from = self.win(id).source(id, origin, Tag::ToTarget);
        let receive = self.start_receive(CommId::SELF, Receive::new(from, buffer));
        self.resume_after(id, receive);
        receive
    }

    /// Says so, and still ends the transfers that the origin has begun.
    #[cold]
    fn refuse(&mut self, id: WinId, origin: i32, head: Head, place: &Place) {
        self.order(id, origin, Verb::Refuse, place.offset as usize, place.len);
        if head.data_follows {
            let receive = self.receive_data(id, origin, Buffer::empty());
            self.win(id).service.inbox(origin).puts.push_back(receive);
        }
        if matches!(head.verb, Verb::Get | Verb::GetAccumulate) {
            let reply = self.win(id).destination(origin, Tag::ToOrigin, REFUSED);
            let send = self.start_send(CommId::SELF, reply, Buffer::empty());
            self.detach(send);
        }
    }
}
