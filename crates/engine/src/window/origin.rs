//! Sending orders, and knowing when they are done.

use super::WindowWait;
use super::order::{Body, Head, Place, REFUSED, Tag, Verb};
use super::words::Counter;
use super::{WinId, Window};
use crate::p2p::{Destination, Receive, Source};
use crate::{Awaited, Buffer, CommId, Engine, Entered, Outcome, RequestId, error};
use smallvec::SmallVec;

/// The most data that travels inside an order.
const SMALL_DATA: usize = 4000;
/// An origin that is this many transfers ahead of a target waits for it.
const MAX_PENDING: usize = 2048;

/// How far the transfers and answers of a target must get for what was asked so far to be done.
#[derive(Clone, Copy)]
struct Goal {
    retired: u64,
    answers: u64,
}

impl Window {
    pub(super) fn destination(&self, rank: i32, tag: Tag, signature: u32) -> Destination {
        let target = &self.targets[rank as usize];
        Destination {
            peer: target.peer,
            envelope: tag.envelope(target.window, self.rank),
            signature,
        }
    }

    pub(super) fn source(&self, id: WinId, rank: i32, tag: Tag) -> Source {
        Source { peer: Some(self.targets[rank as usize].peer), pattern: tag.envelope(id, rank) }
    }

    /// What a wait for this window's counters is.
    pub(super) fn awaited(&self, id: WinId, rank: Option<i32>, what: &'static str) -> WindowWait {
        WindowWait { id, what, rank, is_polled: self.shares_words }
    }
}

impl Engine {
    /// Orders an access to `place` that takes `data` there and brings `result` back.
    pub(super) fn order_access(
        &mut self,
        (id, rank): (WinId, i32),
        mut head: Head,
        place: &Place,
        data: &Buffer,
        result: Option<Buffer>,
    ) {
        let target = self.win(id).target_mut(rank);
        target.is_quiet = false;
        target.is_dirty |= result.is_none();
        if let Some(result) = result {
            let from = self.win(id).source(id, rank, Tag::ToOrigin);
            let receive = self.start_receive(CommId::SELF, Receive::new(from, result));
            self.track(id, rank, receive);
        }
        let description = place.layout.as_ref().map_or(Vec::new(), |layout| layout.to_bytes());
        head.is_described = place.layout.is_some();
        head.data_follows = data.len() > SMALL_DATA;
        let small = if head.data_follows { &Buffer::empty() } else { data };
        let order = self.send_order(id, rank, head, (place.offset, place.len), &description, small);
        self.track(id, rank, order);
        if head.data_follows {
            let to = self.win(id).destination(rank, Tag::ToTarget, 0);
            let send = self.start_send(CommId::SELF, to, data.clone());
            self.track(id, rank, send);
        }
    }

    /// Sends an order that moves no data.
    pub(super) fn order(&mut self, id: WinId, rank: i32, verb: Verb, offset: usize, len: usize) {
        let numbers = (offset as isize, len);
        let send = self.send_order(id, rank, Head::new(verb), numbers, &[], &Buffer::empty());
        self.detach(send);
    }

    /// Advances a counter of `rank`, by whichever means.
    pub(super) fn advance(&mut self, id: WinId, rank: i32, counter: Counter) {
        let window = self.win(id);
        match window.targets[rank as usize].words {
            Some(words) if window.shares_words || rank == window.rank => {
                words.advance(counter);
                self.note_activity();
            }
            _ => self.order(id, rank, Verb::Advance, counter.0, 0),
        }
    }

    /// Sends a flush or an unlock, whose answer vouches for all orders before it.
    pub(super) fn ask(&mut self, id: WinId, rank: i32, verb: Verb, offset: usize) {
        let target = self.win(id).target_mut(rank);
        (target.is_dirty, target.is_quiet) = (false, false);
        target.answers += 1;
        self.order(id, rank, verb, offset, 0);
    }

    /// How many transfers have ever been begun for `rank`.
    pub(super) fn transfers_begun(&mut self, id: WinId, rank: i32) -> u64 {
        let target = self.win(id).target_mut(rank);
        target.retired + target.pending.len() as u64
    }

    /// A request for the transfers begun since there were `before` of them.
    pub(super) fn request_since(&mut self, id: WinId, rank: i32, before: u64) -> RequestId {
        let target = self.win(id).target_mut(rank);
        let parts = target.pending.split_off(before.saturating_sub(target.retired) as usize);
        if parts.is_empty() {
            return RequestId::SENT;
        }
        // The program may free its request, so a flush follows a twin.
        let twins = [(); 2].map(|()| self.new_request(CommId::SELF, None));
        self.win(id).target_mut(rank).pending.push_back(twins[1]);
        self.complete_after(parts.into(), twins, Outcome::DONE);
        twins[0]
    }

    fn complete_after(
        &mut self,
        mut parts: Vec<RequestId>,
        twins: [RequestId; 2],
        so_far: Outcome,
    ) {
        let Some(part) = parts.pop() else {
            self.complete(twins[1], Outcome::DONE);
            return self.complete(twins[0], so_far);
        };
        self.then(part, move |engine, outcome| {
            let so_far = match outcome.status.signature {
                REFUSED => error!(RmaRange, "the target has not attached that memory").into(),
                _ => so_far,
            };
            engine.complete_after(parts, twins, so_far);
        });
    }

    fn send_order(
        &mut self,
        id: WinId,
        rank: i32,
        head: Head,
        (offset, len): (isize, usize),
        description: &[u8],
        data: &Buffer,
    ) -> RequestId {
        let to = self.win(id).destination(rank, Tag::Order, head.encode());
        let mut payload = SmallVec::<[u8; 4096]>::new();
        Body::write(offset, len, description, |part| payload.extend_from_slice(part));
        payload.reserve(data.len());
        // SAFETY: the room was just reserved, and the buffer is not used past this call.
        let whole = unsafe {
            data.read(0, payload.as_mut_ptr().add(payload.len()), data.len());
            payload.set_len(payload.len() + data.len());
            Buffer::bytes(payload.as_ptr(), payload.len())
        };
        if self.try_send_now(&to, &whole) {
            return RequestId::SENT;
        }
        self.start_send_owned(CommId::SELF, to, payload.to_vec())
    }

    #[inline]
    fn track(&mut self, id: WinId, rank: i32, request: RequestId) {
        if request != RequestId::SENT {
            self.win(id).target_mut(rank).pending.push_back(request);
        }
    }

    /// Forgets the oldest transfers that are done, and says how many ever were.
    fn retire(&mut self, id: WinId, rank: i32) -> u64 {
        while let Some(&oldest) = self.win(id).target_mut(rank).pending.front()
            && self.is_done(oldest)
        {
            // A refusal also comes as an order, and is reported from there.
            drop(self.take(oldest));
            let target = self.win(id).target_mut(rank);
            target.pending.pop_front();
            target.retired += 1;
        }
        self.win(id).target_mut(rank).retired
    }

    fn has_reached(&mut self, id: WinId, rank: i32, goal: Goal) -> bool {
        self.retire(id, rank) >= goal.retired
            && self.win(id).words.has_reached(Counter::answers(rank), goal.answers)
    }
}

impl Entered<'_> {
    /// Bounds the memory that an epoch of very many operations takes.
    pub(super) fn pace(&mut self, id: WinId, rank: i32) {
        while let begun = self.transfers_begun(id, rank)
            && begun - self.retire(id, rank) >= MAX_PENDING as u64
        {
            self.reach(id, rank, Goal { retired: begun - MAX_PENDING as u64 / 2, answers: 0 });
        }
    }

    /// Waits until the operations so far are done with their buffers here and, if `is_remote`,
    /// done at the target. What other threads start meanwhile is not waited for.
    #[inline(never)]
    pub(super) fn complete_at(&mut self, id: WinId, rank: i32, is_remote: bool) {
        if is_remote && self.win(id).target_mut(rank).is_dirty {
            self.ask(id, rank, Verb::Flush, 0);
        }
        let retired = self.transfers_begun(id, rank);
        let answers = self.win(id).target_mut(rank).answers;
        self.reach(id, rank, Goal { retired, answers: if is_remote { answers } else { 0 } });
        let target = self.win(id).target_mut(rank);
        target.is_quiet |=
            is_remote && !target.is_dirty && target.pending.is_empty() && target.answers == answers;
    }

    /// As [`Self::complete_at`], for all targets at once.
    pub(super) fn complete_all(&mut self, id: WinId, is_remote: bool) {
        if !self.win(id).is_served {
            return;
        }
        for rank in self.win(id).ranks() {
            if is_remote && self.win(id).target_mut(rank).is_dirty {
                self.ask(id, rank, Verb::Flush, 0);
            }
        }
        for rank in self.win(id).ranks() {
            if !self.win(id).target_mut(rank).is_quiet {
                self.complete_at(id, rank, is_remote);
            }
        }
    }

    fn reach(&mut self, id: WinId, rank: i32, goal: Goal) {
        let what = "completion at the target";
        let wait = WindowWait { id, what, rank: Some(rank), is_polled: false };
        self.wait_until(Awaited::Window(&wait), |engine| {
            engine.has_reached(id, rank, goal).then_some(())
        });
    }
}
