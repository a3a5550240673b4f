//! Sending orders, and knowing when they are done.

use super::order::{Body, Head, Place, REFUSED, Tag, Verb};
use super::waits::{Until, WindowWait};
use super::words::Counter;
use super::{Target, Window};
use ferry_endpoint::{
    Buffer, CommId, Destination, Endpoint, Error, Outcome, PeerId, Receive, RequestId, Source,
    Work, error,
};
use smallvec::SmallVec;
use std::sync::Arc;

/// Data up to the first size always travels inside its order, and up to the second if one frame holds it.
const SMALL_DATA: [usize; 2] = [4000, 16_000];
/// An origin that is this many transfers ahead of a target waits for it.
const MAX_PENDING: usize = 2048;
const COMPLETION: &str = "completion at the target";

/// How many bytes of data may travel inside an order to `peer`.
pub(super) fn most_in_order(endpoint: &Endpoint, peer: PeerId) -> usize {
    endpoint.router().limits(peer).whole().clamp(SMALL_DATA[0], SMALL_DATA[1])
}

impl Window {
    /// How many transfers have ever been begun for `rank`.
    pub fn transfers_begun(&self, rank: i32) -> u64 {
        let target = &self.targets[rank as usize];
        target.retired + target.pending.len() as u64
    }

    /// A request for the transfers begun since there were `before` of them.
    pub fn request_since(&mut self, endpoint: &mut Endpoint, rank: i32, before: u64) -> RequestId {
        let (window, so_far) = (self.id.bits(), self.failure.clone());
        let target = self.target_mut(rank);
        let parts = target.pending.split_off(before.saturating_sub(target.retired) as usize);
        if parts.is_empty() && so_far.is_none() {
            return RequestId::SENT;
        }
        // Another thread's accesses may be among the parts.
        target.revocables.commit();
        // The program may free its request, so a flush follows a twin.
        let twins = [(); 2].map(|()| endpoint.new_request(CommId::SELF, Work::Other(None)));
        target.pending.push_back(twins[1]);
        complete_after(endpoint, parts.into(), twins, window, so_far);
        twins[0]
    }

    /// The wait, if any, that bounds the memory of an epoch of very many operations.
    pub fn pace(&mut self, endpoint: &mut Endpoint, rank: i32) -> Option<WindowWait> {
        let begun = self.transfers_begun(rank);
        (begun - self.target_mut(rank).retire(endpoint) >= MAX_PENDING as u64).then(|| {
            let retired = begun - MAX_PENDING as u64 / 2;
            self.wait(Some(rank), COMPLETION, Until::Done { retired, answers: None })
        })
    }

    /// Whether all that was sent to `rank` is known to be complete.
    #[inline(always)]
    pub fn is_quiet(&self, rank: i32) -> bool {
        self.targets[rank as usize].is_quiet
    }

    /// Asks `rank` to say when the orders that changed its memory are done, if there were any.
    pub fn flush_orders(&mut self, endpoint: &mut Endpoint, rank: i32) {
        if self.target_mut(rank).is_dirty {
            self.ask(endpoint, rank, Verb::Flush, 0);
        }
    }

    /// The wait until the operations so far are done with their buffers here and, if `is_remote`,
    /// done at the target. What other threads start meanwhile is not waited for.
    pub fn completion(
        &mut self,
        endpoint: &mut Endpoint,
        rank: i32,
        is_remote: bool,
    ) -> WindowWait {
        if is_remote {
            self.flush_orders(endpoint, rank);
        }
        let answers = is_remote.then_some(self.target_mut(rank).answers);
        self.wait(
            Some(rank),
            COMPLETION,
            Until::Done { retired: self.transfers_begun(rank), answers },
        )
    }

    pub(super) fn has_completed(
        &mut self,
        endpoint: &mut Endpoint,
        rank: i32,
        retired: u64,
        answers: Option<u64>,
    ) -> bool {
        self.revoke_if_overdue(endpoint, rank);
        let is_answered = self.words.has_reached(Counter::answers(rank), answers.unwrap_or(0));
        let target = self.target_mut(rank);
        let is_done = target.retire(endpoint) >= retired && is_answered;
        target.is_quiet |= is_done
            && (answers == Some(target.answers) || target.revocables.are_alone)
            && !target.is_dirty
            && target.pending.is_empty();
        is_done
    }

    pub(super) fn destination(&self, rank: i32, tag: Tag, signature: u32) -> Destination {
        let &Target { peer, window, .. } = &self.targets[rank as usize];
        Destination { peer, envelope: tag.envelope(window, self.rank), signature }
    }

    pub(super) fn source(&self, rank: i32, tag: Tag) -> Source {
        Source {
            peer: Some(self.targets[rank as usize].peer),
            pattern: tag.envelope(self.id, rank),
        }
    }

    /// Orders an access to `place` that takes `data` there and brings `result` back.
    pub(super) fn order_access(
        &mut self,
        endpoint: &mut Endpoint,
        rank: i32,
        mut head: Head,
        place: &Place,
        data: &Buffer,
        result: Option<Buffer>,
    ) {
        if self.is_broken() {
            return;
        }
        self.target_mut(rank).revocables.commit();
        self.target_mut(rank).is_dirty |= result.is_none();
        if let Some(result) = result {
            let receive = Receive::new(self.source(rank, Tag::ToOrigin), result);
            self.track(rank, endpoint.start_receive(CommId::SELF, receive));
        }
        head.is_described = place.layout.is_some();
        if let Some(layout) = &place.layout {
            self.last_described.take_if(|(known, _)| !Arc::ptr_eq(known, layout));
            self.last_described.get_or_insert_with(|| (Arc::clone(layout), layout.to_bytes()));
        }
        let described = self.last_described.as_ref().filter(|_| head.is_described);
        let description = described.map_or(&[][..], |(_, bytes)| bytes);
        let peer = self.targets[rank as usize].peer;
        head.data_follows = data.len() > most_in_order(endpoint, peer);
        // More accesses follow, or the order that ends the epoch.
        endpoint.router_mut().expect_burst(peer);
        let small = if head.data_follows { &Buffer::empty() } else { data };
        let order =
            self.send_order(endpoint, rank, head, (place.offset, place.len), description, small);
        self.track(rank, order);
        if head.data_follows {
            let to = self.destination(rank, Tag::ToTarget, 0);
            self.track(rank, endpoint.start_send(CommId::SELF, to, data.clone()));
        }
    }

    /// Sends an order that moves no data.
    pub(super) fn order(
        &self,
        endpoint: &mut Endpoint,
        rank: i32,
        verb: Verb,
        offset: usize,
        len: usize,
    ) {
        if self.is_broken() {
            return;
        }
        let send = self.send_order(
            endpoint,
            rank,
            Head::new(verb),
            (offset as isize, len),
            &[],
            &Buffer::empty(),
        );
        endpoint.detach(send);
    }

    /// Advances a counter of `rank`, by whichever means.
    pub(super) fn advance(&self, endpoint: &mut Endpoint, rank: i32, counter: Counter) {
        match self.targets[rank as usize].words {
            Some(words) if self.shares_words || rank == self.rank => {
                words.advance(counter);
                endpoint.note_activity();
            }
            _ => self.order(endpoint, rank, Verb::Advance, counter.0, 0),
        }
    }

    /// Sends a flush or an unlock, whose answer vouches for all orders before it.
    pub(super) fn ask(&mut self, endpoint: &mut Endpoint, rank: i32, verb: Verb, offset: usize) {
        let target = self.target_mut(rank);
        (target.is_dirty, target.is_quiet) = (false, false);
        target.answers += 1;
        target.revocables.commit();
        self.order(endpoint, rank, verb, offset, 0);
    }

    #[inline]
    pub(super) fn track(&mut self, rank: i32, request: RequestId) {
        let target = self.target_mut(rank);
        target.is_quiet = false;
        target.pending.extend((request != RequestId::SENT).then_some(request));
    }

    pub(super) fn send_order(
        &self,
        endpoint: &mut Endpoint,
        rank: i32,
        head: Head,
        (offset, len): (isize, usize),
        description: &[u8],
        data: &Buffer,
    ) -> RequestId {
        let to = self.destination(rank, Tag::Order, head.encode());
        let mut payload = SmallVec::<[u8; 256]>::new();
        let serial = head.is_revocable.then_some(self.targets[rank as usize].serial);
        Body::write(offset, len, serial, description, |part| payload.extend_from_slice(part));
        if endpoint.try_send_prefixed(&to, &payload, data) {
            return RequestId::SENT;
        }
        payload.reserve(data.len());
        // SAFETY: the room was just reserved.
        unsafe {
            data.read(0, payload.as_mut_ptr().add(payload.len()), data.len());
            payload.set_len(payload.len() + data.len());
        }
        endpoint.start_send_owned(CommId::SELF, to, payload.into_vec())
    }
}

impl Target {
    /// Forgets the oldest transfers that are done, and says how many ever were.
    fn retire(&mut self, endpoint: &mut Endpoint) -> u64 {
        self.revocables.forget_answered(endpoint);
        self.retired += super::take_done(endpoint, &mut self.pending);
        self.retired
    }
}

fn complete_after(
    endpoint: &mut Endpoint,
    mut parts: Vec<RequestId>,
    twins: [RequestId; 2],
    window: u32,
    so_far: Option<Error>,
) {
    let Some(part) = parts.pop() else {
        endpoint.complete(twins[1], Outcome::DONE);
        let error = so_far.map(|error| error.of_window(window));
        return endpoint.complete(twins[0], Outcome { error, ..Outcome::DONE });
    };
    endpoint.then(part, move |endpoint, outcome| {
        let so_far = match outcome.status.signature {
            _ if outcome.error.is_some() => outcome.error,
            _ if outcome.status.cancelled => {
                so_far.or_else(|| Some(error!(ProcFailed, "the window is broken")))
            }
            REFUSED => Some(error!(RmaRange, "the target has not attached that memory")),
            _ => so_far,
        };
        complete_after(endpoint, parts, twins, window, so_far);
    });
}
