//! Small frames in a straight line. Neither call leaves the transport holding frames.

use std::mem::MaybeUninit;

use super::{Mtl, WINDOW};
use crate::sm::copy_bytes;
use crate::{Frame, Header, PeerId};

/// The most data that is copied here, to put a header behind it.
const MAX_STAGED: usize = 256;

impl Mtl {
    /// Sends a frame if the library can be done with it at once, and otherwise does nothing.
    #[inline(always)]
    pub fn try_inject(&mut self, peer: PeerId, header: Header, data: &[u8]) -> bool {
        let state = &mut self.peers[peer as usize];
        let has_room = state.uncredited < WINDOW && state.backlog.is_empty() && !state.is_gone;
        let Some(link) = state.link.filter(|_| has_room && data.len() <= self.whole) else {
            return false;
        };
        let mut stage = MaybeUninit::<[u8; MAX_STAGED + size_of::<Header>()]>::uninit();
        let (start, len) = (stage.as_mut_ptr().cast::<u8>(), data.len());
        // SAFETY: the stage has room for that much data and a header, and only what is written is read.
        let (repeats, message) = unsafe {
            match state.abbreviate(header, start.add(len.min(MAX_STAGED))) {
                (repeats, 0) => (repeats, data),
                _ if len > MAX_STAGED => return false,
                (repeats, added) => {
                    copy_bytes(data.as_ptr(), start, len);
                    (repeats, std::slice::from_raw_parts(start, len + added))
                }
            }
        };
        let is_sent = self.library.inject(link, state.label(self.me, repeats).tag(), message);
        if is_sent {
            state.count_frame(header);
        }
        is_sent
    }

    /// Offers `take` the next frame if it is from `peer`, polling for it up to `polls` times. A frame
    /// that is taken is released.
    #[inline(always)]
    pub fn take_next<R>(
        &mut self,
        peer: PeerId,
        mut polls: u32,
        take: impl FnOnce(Frame) -> Option<R>,
    ) -> Option<R> {
        while self.arrived.is_empty() && self.events.is_empty() && polls > 0 {
            self.progress();
            polls -= 1;
        }
        let taken = take(self.first_arrival().filter(|frame| frame.peer == peer)?)?;
        self.consume_arrival();
        Some(taken)
    }
}
