//! Polling the library, posting receives, and acting on what has come.

use super::inbox::{Chore, Heard};
use super::operation::{Handle, Kind, Label, MAX_FRAME, Operation, Progress, Purpose};
use super::tagged::{BULK, Completion, Started};
use super::{Mtl, Peer};
use crate::{Event, Frame, PeerId};

impl Mtl {
    /// Offers `take` the frames in their order, until it declines one. It sees them in the
    /// library's own memory if it can, and may call nothing here. Polls up to `polls` times, until
    /// there is a frame or another event.
    #[inline(always)]
    pub(super) fn offer_arrivals(&mut self, polls: u32, mut take: impl FnMut(&Frame) -> bool) {
        let mut taken = 0;
        while let Some(kept) = self.inbox.arrived.front() {
            if self.peers[kept.frame.peer as usize].address.is_empty() || !take(&kept.frame) {
                return;
            }
            self.consume_arrival();
            taken += 1;
        }
        for _ in 0..polls {
            if taken > 0 || self.has_event() {
                break;
            }
            self.poll(&mut |frame| {
                let is_taken = take(frame);
                taken += usize::from(is_taken);
                is_taken
            });
        }
    }

    /// [`crate::Transport::next_event`] with no poll.
    #[inline]
    pub(super) fn waiting_event(&mut self) -> Option<Event> {
        let frame = self.inbox.arrived.front().map(|kept| Event::Frame(kept.frame));
        frame.or_else(|| self.events.pop_front())
    }

    /// Lets the library work, without taking an event.
    pub fn progress(&mut self) {
        self.poll(&mut |_| false);
    }

    #[inline(always)]
    pub(super) fn has_event(&self) -> bool {
        !self.inbox.arrived.is_empty() || !self.events.is_empty()
    }

    #[inline(always)]
    fn poll(&mut self, take: &mut impl FnMut(&Frame) -> bool) {
        if !self.unposted.is_empty() {
            self.post_receives();
        }
        let Self { library, completions, inbox, peers, pool, .. } = self;
        let polled = library.poll(completions, &mut |label, words, payload| {
            inbox.hear(peers, pool, Heard { label, words, payload, listener: None }, take)
        });
        if let Err(why) = polled {
            self.on_poll_failed(&why);
        }
        if !self.completions.is_empty() {
            self.take_completions(take);
        }
        if !self.inbox.chores.is_empty() {
            self.do_chores();
        }
        if !self.waiting.is_empty() {
            self.serve_waiting();
        }
    }

    #[cold]
    fn on_poll_failed(&mut self, why: &str) {
        let Some(link) = self.library.culprit() else { return self.lose(self.me, why) };
        let Some(rank) = self.peers.iter().position(|peer| peer.link == Some(link)) else { return };
        match self.peers[rank] {
            Peer { is_gone: false, uncredited: 1.., .. } => self.lose(rank as PeerId, why),
            _ => self.forget(rank as PeerId),
        }
    }

    #[inline(never)]
    pub(super) fn post_receives(&mut self) {
        while let Some(mut operation) = self.unposted.pop_front() {
            let mut ignore = 0;
            if matches!(operation.purpose, Purpose::Listen) {
                (operation.ticket.tag, operation.ticket.len, ignore) = (0, MAX_FRAME, BULK - 1);
                operation.peer = self.me;
            }
            // SAFETY: the pool outlives the library, and a bulk buffer is lent until it is filled.
            match unsafe { self.library.receive(operation.ticket(), ignore) } {
                Ok(Started::Refused) => return self.unposted.push_front(operation),
                Ok(_) => {}
                Err(why) => self.on_failed(operation, &why),
            }
        }
    }

    #[inline(never)]
    fn take_completions(&mut self, take: &mut dyn FnMut(&Frame) -> bool) {
        let mut completions = std::mem::take(&mut self.completions);
        for Completion { ticket, tag, len, failure } in completions.drain(..) {
            // SAFETY: the library returns the tickets that it was given.
            let mut operation = unsafe { Handle::of(ticket) };
            if matches!(operation.purpose, Purpose::Listen) {
                operation.peer = self.rank_or_me(Label::of(tag).sender);
            }
            match (failure, operation.purpose) {
                (Some(why), _) => self.on_failed(operation, &why),
                (None, Purpose::Listen) => self.on_heard(operation, tag, len, take),
                (None, Purpose::BulkIn(progress)) => self.on_piece(operation, progress, len),
                (None, _) => self.on_sent(operation),
            }
        }
        self.completions = completions;
    }

    /// A listener is posted again by the next poll, when a reply has had its chance to leave.
    #[inline]
    pub(super) fn consume_arrival(&mut self) {
        if let Some(listener) = self.inbox.release(&mut self.peers, &mut self.pool) {
            self.unposted.push_back(listener);
        }
        if !self.inbox.chores.is_empty() {
            self.do_chores();
        }
    }

    /// In a listener the words of the header are behind the payload, which is thus aligned.
    fn on_heard(
        &mut self,
        listener: Handle,
        label: u64,
        len: usize,
        take: &mut dyn FnMut(&Frame) -> bool,
    ) {
        // SAFETY: the library has written that much.
        let message = unsafe { std::slice::from_raw_parts(listener.ticket.data, len) };
        let (payload, words) = message.split_at(len.saturating_sub(Label::of(label).words_len()));
        let heard = Heard { label, words, payload, listener: Some(listener) };
        self.inbox.hear(&mut self.peers, &mut self.pool, heard, take);
        if listener.frames == 0 {
            self.unposted.push_back(listener);
        }
    }

    #[inline(never)]
    fn do_chores(&mut self) {
        let mut chores = std::mem::take(&mut self.inbox.chores);
        for chore in chores.drain(..) {
            match chore {
                Chore::Credit(rank) => self.return_credits(rank),
                Chore::Notice(label) => self.on_notice(label),
                Chore::Forgery(sender) => {
                    let sender = self.rank_or_me(sender);
                    self.peers[sender as usize].copies = None;
                    self.lose(sender, "the library delivered a message that was never sent");
                }
            }
        }
        self.inbox.chores = chores;
    }

    fn return_credits(&mut self, rank: PeerId) {
        let peer = &mut self.peers[rank as usize];
        if peer.is_detoured {
            peer.owed = 0;
        } else if peer.owed > 0 {
            self.notify(rank, Kind::Bundle);
        }
    }

    fn on_notice(&mut self, Label { kind, sender, .. }: Label) {
        let peer = &mut self.peers[sender as usize];
        peer.copies.take_if(|_| kind == Kind::Goodbye);
        match kind {
            Kind::Frame | Kind::Bundle => {}
            Kind::Finishing => {
                peer.is_finishing = true;
                self.return_credits(sender);
            }
            Kind::Goodbye if peer.uncredited > 0 => {
                self.lose(sender, "it has closed its endpoint with messages unread")
            }
            Kind::Goodbye => self.forget(sender),
        }
    }

    fn on_piece(&mut self, mut operation: Handle, progress: Progress, len: usize) {
        if len == operation.ticket.len
            && let Some(progress) = operation.advance(progress)
        {
            operation.purpose = Purpose::BulkIn(progress);
            return self.unposted.push_back(operation);
        }
        self.open_bulk -= 1;
        self.events.push_back(Event::BulkReceived(progress.token, progress.done + len));
        self.pool.give_back(operation);
    }

    fn rank_or_me(&self, sender: PeerId) -> PeerId {
        if (sender as usize) < self.peers.len() { sender } else { self.me }
    }
}

impl Operation {
    /// Points the ticket at the next piece of a bulk transfer, if there is one.
    pub(super) fn advance(&mut self, progress: Progress) -> Option<Progress> {
        let done = progress.done + self.ticket.len;
        (done < progress.len).then(|| {
            self.ticket.data = self.ticket.data.wrapping_add(self.ticket.len);
            self.ticket.len = (progress.len - done).min(self.ticket.len);
            Progress { done, ..progress }
        })
    }
}
