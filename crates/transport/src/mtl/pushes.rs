//! Bulk transfers that leave at once, behind their envelope, under a tag that the sender chooses.
//!
//! That saves asking the receiver for a tag. Until the receiver posts it, the library keeps the
//! data or holds it back, as its own protocols see fit.

use std::time::{Duration, Instant};

use super::Mtl;
use super::operation::Purpose;
use super::tagged::{BULK, PUSHED};
use crate::{MAX_OPEN_PUSHES, PeerId, Token};

/// A receiver that cannot take the data in place needs room for all of it. Beyond this size, asking
/// first costs next to nothing.
const MAX_PUSH: usize = 4 << 20;
/// After this long the receiver is taken to be busy with something else.
const PROMPT: Duration = Duration::from_millis(50);

impl Mtl {
    /// The tag under which `len` bytes may now be pushed to `peer`. No tag is ever used twice.
    #[inline]
    pub(super) fn next_push_tag(&self, peer: PeerId, len: usize) -> Option<u64> {
        let (state, ranks) = (&self.peers[peer as usize], self.peers.len() as u64);
        let number = state.pushes * ranks + u64::from(self.me);
        let is_worthwhile = self.takes_pushes && len > self.sizes(peer).unpushed && len <= MAX_PUSH;
        let is_reached = state.copies.is_none() && !state.is_detoured;
        (is_worthwhile && is_reached && state.open_pushes < MAX_OPEN_PUSHES && number < PUSHED)
            .then_some(BULK | PUSHED | number)
    }

    /// Starts the transfer that [`Self::next_push_tag`] has just allowed.
    ///
    /// # Safety
    /// As for [`crate::Transport::send_bulk`].
    pub(super) unsafe fn start_push(
        &mut self,
        peer: PeerId,
        token: Token,
        tag: u64,
        data: *const u8,
        len: usize,
    ) {
        let state = &mut self.peers[peer as usize];
        if state.is_gone {
            return;
        }
        state.pushes += 1;
        state.open_pushes += 1;
        self.open_pushes += 1;
        let operation = self.lend(Purpose::Push(token), peer, tag, data.cast_mut(), len);
        self.send_in_turn(operation);
        self.last_push = Instant::now();
    }

    /// Whether pushed data is likely to be moving.
    pub(super) fn is_pushing(&self) -> bool {
        self.open_pushes > 0 && self.last_push.elapsed() < PROMPT
    }
}
