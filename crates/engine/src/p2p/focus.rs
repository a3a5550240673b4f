//! Waiting for one rank of this host by watching its ring alone.
//!
//! What other ranks have sent early stays in their rings meanwhile. It is then received from there,
//! with one copy, instead of being stored as unmatched first.

use super::{Receive, Source};
use crate::request::Work;
use crate::{Engine, Entered, Outcome, RequestId};
use ferry_transport::PeerId;

/// How often a blocking receive gives up a crowded core before it is posted.
const TURNS: u32 = 3;

impl Engine {
    /// One step of progress on the receive `id` alone, or `None` if anything else needs this rank.
    #[inline]
    pub(crate) fn progress_only(&mut self, id: RequestId) -> Option<bool> {
        let local = self.only_sender(id)?;
        let Some(mut frame) = self.router.sm.peek(local) else { return Some(false) };
        frame.peer = self.router.peer_of_local(local);
        self.on_frame(&frame);
        self.router.sm.release_from(local);
        Some(true)
    }

    #[inline]
    fn only_sender(&self, id: RequestId) -> Option<PeerId> {
        let Work::Receive(Receive { from: Source { peer, .. }, .. }) = self.requests.get(id)?.work
        else {
            return None;
        };
        self.router
            .local(peer?)
            .filter(|_| self.messaging.posted.len() <= 1 && self.has_no_chores())
    }

    /// Whether nothing but receives needs this rank.
    #[inline(always)]
    fn has_no_chores(&self) -> bool {
        self.messaging.open_sends == 0
            && !self.messaging.is_blocked()
            && self.ready.is_empty()
            && self.deferred.is_empty()
            && self.background_users == 0
            && !self.router.has_others()
    }
}

impl Entered<'_> {
    /// On a crowded host, lets the others have a few turns in which to send the message. That spares
    /// most receives a request and the whole of a wait.
    #[inline(always)]
    pub(super) fn try_receive_in_turn(&mut self, receive: &Receive) -> Option<Outcome> {
        let Source { peer, pattern } = &receive.from;
        let local = self.router.local((*peer)?)?;
        for _ in 0..TURNS {
            let is_idle = self.messaging.posted.len() == 0
                && self.has_no_chores()
                && self.messaging.unmatched.queue.plainly_lacks(pattern)
                && self.router.sm.peek(local).is_none();
            (is_idle && self.try_pass_turn()).then_some(())?;
            if let Some(outcome) = self.try_receive_now(receive, 1) {
                return Some(outcome);
            }
        }
        None
    }
}
