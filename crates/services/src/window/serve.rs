//! Carrying out the orders of other ranks.
//!
//! An order is carried out straight from its frame, unless it must wait: for the rest of itself,
//! for its operand, or for earlier puts and gets to end. Then it and those behind it are held in their
//! origin's inbox.

use super::epochs::fence_accesses;
use super::locks::Keeping;
use super::order::{Body, Head, Place, REFUSED, Tag, Verb, window_of};
use super::words::Counter;
use super::{Flavor, LockKind, WinId, Window, Windows, take_done};
use ferry_datatype::Datatype;
use ferry_endpoint::{
    Buffer, CommId, Endpoint, Envelope, Handler, InRegister, Receive, RequestId, Source, error,
};
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// What a target keeps for its origins.
#[derive(Default)]
pub(super) struct Service {
    /// Only the origins with something unfinished have one.
    inboxes: BTreeMap<i32, Inbox>,
    /// What else must end before the window closes.
    farewells: VecDeque<RequestId>,
    /// Programs use one datatype again and again.
    last_layout: Option<(Vec<u8>, Arc<Datatype>)>,
}

#[derive(Default)]
struct Inbox {
    orders: VecDeque<Held>,
    /// Receives into the window's memory, and sends out of it.
    transfers: VecDeque<RequestId>,
}

struct Held {
    head: Head,
    payload: Vec<u8>,
    /// The receive that is still filling the payload.
    filling: Option<RequestId>,
}

impl Service {
    fn inbox(&mut self, origin: i32) -> &mut Inbox {
        self.inboxes.entry(origin).or_default()
    }

    fn layout(&mut self, description: &[u8]) -> Arc<Datatype> {
        self.last_layout.take_if(|(known, _)| known != description);
        let rebuild = || Datatype::from_bytes(description).expect("a description arrives intact");
        Arc::clone(&self.last_layout.get_or_insert_with(|| (description.to_vec(), rebuild())).1)
    }
}

impl Inbox {
    fn next_ready(&mut self, endpoint: &mut Endpoint) -> Option<Held> {
        take_done(endpoint, &mut self.transfers);
        let &Held { head, filling, .. } = self.orders.front()?;
        let needs_transfers = matches!(
            head.verb,
            Verb::Flush | Verb::Unlock | Verb::Advance | Verb::GiveBack | Verb::Arrive
        );
        if (needs_transfers && !self.transfers.is_empty())
            || filling.is_some_and(|it| !endpoint.is_done(it))
        {
            return None;
        }
        drop(filling.map(|receive| endpoint.take(receive)));
        self.orders.pop_front()
    }
}

impl Handler for Windows {
    fn on_message(
        &mut self,
        endpoint: &mut Endpoint,
        envelope: Envelope,
        signature: u32,
        payload: &[u8],
    ) {
        let (origin, head) = (envelope.source, Head::decode(signature));
        // Only a revoked order, or a refusal that nobody waited for, can outlive its window.
        let Some(window) = self.table.get_mut(window_of(&envelope)) else { return };
        if window.targets.is_empty() || window.service.inboxes.contains_key(&origin) {
            let held = Held { head, payload: payload.to_vec(), filling: None };
            window.service.inbox(origin).orders.push_back(held);
            window.serve_inbox(endpoint, origin);
        } else {
            window.carry_out(endpoint, origin, head, payload);
        }
    }

    fn expect(
        &mut self,
        endpoint: &mut Endpoint,
        from: Source,
        signature: u32,
        len: usize,
    ) -> RequestId {
        let Some(window) = self.table.get_mut(window_of(&from.pattern)) else {
            let ignored = endpoint.unposted_receive(Receive::new(from, Buffer::empty()));
            endpoint.detach(ignored);
            return ignored;
        };
        let mut payload = vec![0; len];
        // SAFETY: the inbox keeps the payload until the receive is done.
        let buffer = unsafe { Buffer::bytes(payload.as_mut_ptr(), len) };
        let receive = endpoint.unposted_receive(Receive::new(from, buffer));
        endpoint.notify(receive, window.listener);
        let held = Held { head: Head::decode(signature), payload, filling: Some(receive) };
        window.service.inbox(from.pattern.source).orders.push_back(held);
        receive
    }
}

impl Windows {
    /// Does what a window's completed transfers now allow.
    pub fn tend(&mut self, endpoint: &mut Endpoint, id: WinId) {
        let Some(window) = self.table.get_mut(id) else { return };
        let mut from = 0;
        while let Some((&origin, _)) = window.service.inboxes.range(from..).next() {
            window.serve_inbox(endpoint, origin);
            from = origin + 1;
        }
        take_done(endpoint, &mut window.service.farewells);
        endpoint.note_activity();
        if window.is_abandoned && window.is_idle() {
            self.close(endpoint, id);
        }
    }
}

impl Window {
    /// Whether nothing of another rank's is under way on this one's memory.
    pub fn is_idle(&self) -> bool {
        self.service.farewells.is_empty() && self.service.inboxes.is_empty()
    }

    /// Has the window close by itself once `barrier` is complete and it is idle.
    pub fn abandon(&mut self, endpoint: &mut Endpoint, barrier: RequestId) {
        self.is_abandoned = true;
        self.service.farewells.push_back(barrier);
        endpoint.notify(barrier, self.listener);
    }

    fn serve_inbox(&mut self, endpoint: &mut Endpoint, origin: i32) {
        if self.targets.is_empty() {
            return;
        }
        while let Some(Held { head, payload, .. }) = self.service.inbox(origin).next_ready(endpoint)
        {
            self.carry_out(endpoint, origin, head, &payload);
        }
        let inbox = self.service.inbox(origin);
        if inbox.orders.is_empty() && inbox.transfers.is_empty() {
            self.service.inboxes.remove(&origin);
            endpoint.note_activity();
        }
    }

    fn carry_out(&mut self, endpoint: &mut Endpoint, origin: i32, head: Head, payload: &[u8]) {
        // The order itself may have been cut short.
        if self.is_broken() {
            return;
        }
        let body @ Body { offset, len, .. } = Body::split(head, payload);
        let kind = [LockKind::Shared, LockKind::Exclusive][offset as usize & 1];
        match head.verb {
            _ if body.serial.is_some_and(|serial| serial != self.serial) => {}
            _ if head.is_revocable => self.serve_unless_revoked(origin, |this| {
                this.serve_access(endpoint, origin, head, &body, payload);
                if matches!(head.verb, Verb::Put | Verb::Accumulate) {
                    let done = this.destination(origin, Tag::Revocable, 0);
                    let send = endpoint.start_send(CommId::SELF, done, Buffer::empty());
                    endpoint.detach(send);
                }
            }),
            Verb::Put | Verb::Get | Verb::Accumulate | Verb::GetAccumulate => {
                self.serve_access(endpoint, origin, head, &body, payload)
            }
            Verb::Lock => self.serve_lock(endpoint, origin, kind),
            Verb::GiveWay => {
                self.target_mut(origin).gives_way_for = Some(Duration::from_micros(offset as u64));
                endpoint.note_activity();
            }
            Verb::Insist => self.serve_insistence(endpoint, origin),
            Verb::Keep => self.target_mut(origin).keeping = Keeping::Allowed,
            Verb::Recall => self.stop_keeping(endpoint, origin),
            Verb::GiveBack => self.serve_giving_back(endpoint, origin),
            Verb::Flush | Verb::Unlock => {
                fence_accesses(true);
                if head.verb == Verb::Unlock {
                    self.serve_unlock(endpoint, kind);
                }
                // As an order, so that it follows any refusal and wakes the origin.
                self.order(endpoint, origin, Verb::Advance, Counter::answers(self.rank).0, 0);
            }
            Verb::Advance => {
                self.words.advance(Counter(offset as usize));
                endpoint.note_activity();
            }
            Verb::Arrive => self.serve_arrival(endpoint),
            Verb::Refuse => {
                self.refusal.get_or_insert_with(|| {
                    error!(
                        RmaRange,
                        "rank {origin} has not attached the {len} bytes at {offset:#x}"
                    )
                });
            }
        }
    }

    fn serve_access(
        &mut self,
        endpoint: &mut Endpoint,
        origin: i32,
        head: Head,
        body: &Body,
        payload: &[u8],
    ) {
        let layout =
            head.is_described.then(|| InRegister::new(self.service.layout(body.description)));
        let place = Place { offset: body.offset, len: body.len, layout };
        let is_inside = match self.flavor {
            Flavor::Dynamic => self.has_attached(&place),
            _ => place.is_within(self.own.size),
        };
        if !is_inside {
            return self.refuse(endpoint, origin, head, &place);
        }
        // SAFETY: the place is inside the window, which is not freed while a transfer is open.
        // The operand is not used past this call.
        let (memory, data) = unsafe {
            (self.own_buffer(place.clone()), Buffer::bytes(body.data.as_ptr(), body.data.len()))
        };
        let (words, reply) = (self.words, self.destination(origin, head.reply_tag(), 0));
        if matches!(head.verb, Verb::Get | Verb::GetAccumulate) && !head.data_follows {
            // The order that ends the epoch may have come with this one.
            endpoint.router_mut().expect_burst(reply.peer);
        }
        match (head.verb, head.data_follows) {
            (Verb::Put, false) => memory.fill_from(body.data),
            (Verb::Put, true) => self.receive_put(endpoint, origin, memory),
            (Verb::Get, _) if endpoint.try_send(&reply, &memory) => {}
            (Verb::Get, _) => {
                let send = endpoint.start_send(CommId::SELF, reply, memory);
                self.service.inbox(origin).transfers.push_back(send);
                endpoint.notify(send, self.listener);
            }
            (_, true) => self.fetch_operand(endpoint, origin, head, payload, place.len),
            (Verb::Accumulate, false) => head.update(&place).apply(words, memory, data, None),
            (_, false) => {
                let mut old = SmallVec::<[u8; 64]>::from_elem(0, place.len);
                // SAFETY: the buffer is not used past this block.
                let result = unsafe { Buffer::bytes(old.as_mut_ptr(), old.len()) };
                head.update(&place).apply(words, memory, data, Some(result.clone()));
                if !endpoint.try_send(&reply, &result) {
                    let send = endpoint.start_send_owned(CommId::SELF, reply, old.into_vec());
                    endpoint.detach(send);
                }
            }
        }
    }

    /// Puts an order back at the head of its inbox, until its operand has joined it.
    fn fetch_operand(
        &mut self,
        endpoint: &mut Endpoint,
        origin: i32,
        head: Head,
        order: &[u8],
        len: usize,
    ) {
        let mut payload = vec![0; order.len() + len];
        payload[..order.len()].copy_from_slice(order);
        // SAFETY: the inbox keeps the payload until the receive is done.
        let operand = unsafe { Buffer::bytes(payload[order.len()..].as_mut_ptr(), len) };
        let filling = Some(self.receive_data(endpoint, origin, operand));
        let held = Held { head: Head { data_follows: false, ..head }, payload, filling };
        self.service.inbox(origin).orders.push_front(held);
    }

    fn receive_put(&mut self, endpoint: &mut Endpoint, origin: i32, memory: Buffer) {
        let receive = self.receive_data(endpoint, origin, memory);
        self.service.inbox(origin).transfers.push_back(receive);
    }

    fn receive_data(&self, endpoint: &mut Endpoint, origin: i32, buffer: Buffer) -> RequestId {
        let receive = Receive::new(self.source(origin, Tag::ToTarget), buffer);
        let receive = endpoint.start_receive(CommId::SELF, receive);
        endpoint.notify(receive, self.listener);
        receive
    }

    /// Says so, and still ends the transfers that the origin has begun.
    #[cold]
    fn refuse(&mut self, endpoint: &mut Endpoint, origin: i32, head: Head, place: &Place) {
        self.order(endpoint, origin, Verb::Refuse, place.offset as usize, place.len);
        if head.data_follows {
            self.receive_put(endpoint, origin, Buffer::empty());
        }
        if matches!(head.verb, Verb::Get | Verb::GetAccumulate) {
            let reply = self.destination(origin, head.reply_tag(), REFUSED);
            let send = endpoint.start_send(CommId::SELF, reply, Buffer::empty());
            endpoint.detach(send);
        }
    }
}
