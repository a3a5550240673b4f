//! Posting receives, and turning their completions into frames in order.

use super::operation::{Handle, Kind, Label, MAX_FRAME, Operation, Progress, Purpose, SEQUENCE};
use super::tagged::{BULK, Completion, MAX_MESSAGE, Started};
use super::{Mtl, WINDOW};
use crate::{Event, Frame, Header};

impl Mtl {
    #[inline]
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

    #[inline]
    pub(super) fn take_completions(&mut self) {
        let mut completions = std::mem::take(&mut self.completions);
        for Completion { ticket, tag, len, failure } in completions.drain(..) {
            // SAFETY: the library returns the tickets that it was given.
            let mut operation = unsafe { Handle::of(ticket) };
            let sender = Label::of(tag).sender;
            if matches!(operation.purpose, Purpose::Listen) && (sender as usize) < self.peers.len()
            {
                operation.peer = sender;
            }
            match (failure, operation.purpose) {
                (Some(why), _) => self.on_failed(operation, &why),
                (None, Purpose::Listen) => self.on_heard(operation, tag, len),
                (None, Purpose::BulkIn(progress)) => self.on_piece(operation, progress, len),
                (None, _) => self.on_sent(operation),
            }
        }
        self.completions = completions;
    }

    #[inline]
    pub(super) fn first_arrival(&self) -> Option<Frame> {
        let operation = self.arrived.front()?;
        let Operation { peer, header, ref ticket, .. } = **operation;
        Some(Frame { peer, header, payload: ticket.data, len: ticket.len })
    }

    /// The buffer is posted again by the next poll, when a reply has had its chance to leave.
    #[inline]
    pub(super) fn consume_arrival(&mut self) {
        let Some(operation) = self.arrived.pop_front() else { return };
        let peer = &mut self.peers[operation.peer as usize];
        peer.owed += 1;
        if peer.owed >= WINDOW / 2 || peer.is_finishing || self.finishing_since.is_some() {
            self.notify(operation.peer, Kind::Credit);
        }
        self.unposted.push_back(operation);
    }

    #[inline]
    fn on_heard(&mut self, mut operation: Handle, tag: u64, len: usize) {
        let (label, rank) = (Label::of(tag), operation.peer);
        let peer = &mut self.peers[rank as usize];
        let header_len =
            size_of::<Header>() - label.repeats.count_ones() as usize * size_of::<u64>();
        let is_short = label.kind == Kind::Frame && len < header_len;
        if label.sender != rank || label.credits > peer.uncredited || is_short {
            return self
                .on_failed(operation, "the library delivered a message that was never sent");
        }
        peer.uncredited -= label.credits;
        peer.was_heard = true;
        if label.kind != Kind::Frame {
            self.unposted.push_back(operation);
            return self.on_notice(label);
        }
        (operation.ticket.tag, operation.ticket.len) = (tag, len - header_len);
        if label.sequence != peer.next_in {
            return peer.early.push(operation);
        }
        loop {
            operation.restore_header(&mut peer.last_in);
            self.arrived.push_back(operation);
            peer.next_in = (peer.next_in + 1) % SEQUENCE;
            let is_next = |held: &Handle| Label::of(held.ticket.tag).sequence == peer.next_in;
            let Some(at) = peer.early.iter().position(is_next) else { return };
            operation = peer.early.swap_remove(at);
        }
    }

    fn on_notice(&mut self, Label { kind, sender, .. }: Label) {
        let peer = &mut self.peers[sender as usize];
        match kind {
            Kind::Frame | Kind::Credit => {}
            Kind::Finishing => {
                peer.is_finishing = true;
                if peer.owed > 0 {
                    self.notify(sender, Kind::Credit);
                }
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
}

impl Operation {
    /// Completes the header of a frame from the words behind its payload and the frame before.
    #[inline]
    fn restore_header(&mut self, last: &mut Header) {
        let repeats = Label::of(self.ticket.tag).repeats;
        let mut next = self.ticket.data.wrapping_add(self.ticket.len).cast::<u64>();
        for (at, (word, last)) in self.header.iter_mut().zip(last).enumerate() {
            if repeats & 1 << at == 0 {
                // SAFETY: `on_heard` has seen that the message holds these words.
                (*last, next) = unsafe { (next.read_unaligned(), next.add(1)) };
            }
            *word = *last;
        }
    }

    /// Points the ticket at the next piece of a bulk transfer, if there is one.
    pub(super) fn advance(&mut self, progress: Progress) -> Option<Progress> {
        let done = progress.done + self.ticket.len;
        (done < progress.len).then(|| {
            self.ticket.data = self.ticket.data.wrapping_add(self.ticket.len);
            self.ticket.len = (progress.len - done).min(MAX_MESSAGE);
            Progress { done, ..progress }
        })
    }
}
