//! Waiting for one rank of this host by watching its ring alone.
//!
//! What other ranks have sent early stays in their rings meanwhile. It is then received from there,
//! with one copy, instead of being stored as unmatched first.

use super::{Receive, Source};
use crate::request::Work;
use crate::{Engine, RequestId};
use ferry_transport::PeerId;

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
        let is_all = self.messaging.posted.len() <= 1
            && self.messaging.open_sends == 0
            && !self.messaging.is_blocked()
            && self.ready.is_empty()
            && self.deferred.is_empty()
            && self.background_users == 0
            && !self.router.has_others();
        self.router.local(peer?).filter(|_| is_all)
    }
}
