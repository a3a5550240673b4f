//! The frames of a [burst](super::pace) share one send. A bundle leaves when it is full, or at the
//! next poll.
//!
//! Each frame in it is its label and length in one word, the words of its header, and its payload.

use std::time::Instant;

use super::Mtl;
use super::operation::{Handle, Kind, LABEL_BITS, Label, Purpose, WORD};
use crate::PeerId;
use crate::sm::copy_bytes;

impl Mtl {
    /// Adds the frame that is numbered in the spare ticket to a bundle, if it belongs in one.
    ///
    /// # Safety
    /// `data` is readable.
    pub(super) unsafe fn gather(&mut self, rank: PeerId, data: *const [u8]) -> bool {
        let (mut prefix, capacity) = (self.spare.ticket.prefix, self.sizes(rank).limits.fragment);
        let len = prefix.bytes().len() + data.len();
        let peer = &self.peers[rank as usize];
        let belongs = len <= capacity / 2
            && (peer.bundle.is_some() || peer.pace.is_bursting(data.len(), Instant::now()));
        if !belongs || peer.bundle.is_some_and(|bundle| bundle.ticket.len + len > capacity) {
            self.close_bundle(rank);
        }
        if !belongs || self.peers[rank as usize].is_gone {
            return false;
        }
        let mut bundle = self.peers[rank as usize].bundle.unwrap_or_else(|| self.open_bundle(rank));
        prefix.words[0] |= (data.len() as u64) << LABEL_BITS;
        let (prefix, ticket) = (prefix.bytes(), &mut bundle.ticket);
        // SAFETY: a bundle's capacity is within its room.
        unsafe {
            copy_bytes(prefix.as_ptr(), ticket.data.add(ticket.len), prefix.len());
            copy_bytes(data.cast(), ticket.data.add(ticket.len + prefix.len()), data.len());
        }
        ticket.len += len;
        true
    }

    fn open_bundle(&mut self, rank: PeerId) -> Handle {
        let mut bundle = self.pool.take(Purpose::Frame, rank);
        bundle.ticket.prefix = Label::notice(Kind::Bundle, self.me, 0).into();
        bundle.ticket.len = 0;
        let peer = &mut self.peers[rank as usize];
        peer.bundle = Some(bundle);
        peer.buffered += 1;
        self.open_frames += 1;
        self.list(rank);
        bundle
    }

    #[inline]
    pub(super) fn close_bundle(&mut self, rank: PeerId) {
        if let Some(bundle) = self.peers[rank as usize].bundle.take() {
            self.send_in_turn(bundle);
            self.peers[rank as usize].pace.note_bundle(Instant::now());
        }
    }
}

/// Splits off the first frame of a bundle, as its label, words and payload.
pub fn unbundle<'a>(bundle: &mut &'a [u8]) -> Option<(u64, &'a [u8], &'a [u8])> {
    let first = u64::from_ne_bytes(bundle.split_off(..WORD)?.try_into().ok()?);
    let words = bundle.split_off(..Label::of(first).words_len())?;
    Some((first % (1 << LABEL_BITS), words, bundle.split_off(..(first >> LABEL_BITS) as usize)?))
}
