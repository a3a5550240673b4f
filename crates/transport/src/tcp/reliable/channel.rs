//! The numbered frames of one peer: those kept for resending, and what we owe in acknowledgements.

use super::record::{HEAD, Head, Kind, size_of_first};
use crate::Header;
use crate::crc::crc32c;

/// How soon the peer must hear which frame we expect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owed {
    #[default]
    Nothing,
    /// It can ride on our next frame.
    Later,
    Now,
    /// At once, and the peer must start again from there.
    Rewind,
}

#[derive(Default)]
pub struct Channel {
    /// Encoded frames. Those before `acked` are done with, and those before `written` have left;
    /// both are always at the start of a frame.
    kept: Vec<u8>,
    acked: usize,
    written: usize,
    /// The numbers of the frame at `acked`, and of the next new one.
    pub oldest: u32,
    next: u32,
    /// Bytes accepted since we last asked for a prompt acknowledgement.
    unprompted: usize,
    pub expected: u32,
    pub owed: Owed,
    /// The expected frame came damaged and has not come again.
    pub gap: bool,
}

impl Channel {
    /// Numbers and keeps one frame, asking for an acknowledgement every `prompt_every` bytes. `fill` writes
    /// the payload, and gives its CRC if it has taken that on the way.
    #[inline]
    pub fn push(
        &mut self,
        (kind, words): (Kind, Header),
        len: usize,
        fill: impl FnOnce(*mut u8) -> Option<u32>,
        checksum: bool,
        prompt_every: usize,
    ) {
        let start = self.kept.len();
        self.kept.reserve(HEAD + len);
        self.kept.extend_from_slice(&[0; HEAD]);
        let known_crc = fill(self.kept.spare_capacity_mut().as_mut_ptr().cast());
        // SAFETY: the room was reserved, and by the contract `fill` has written `len` bytes there.
        unsafe { self.kept.set_len(start + HEAD + len) };
        self.unprompted += HEAD + len;
        let prompt = self.unprompted >= prompt_every;
        if prompt {
            self.unprompted = 0;
        }
        let (place, payload) = self.kept[start..].split_at_mut(HEAD);
        let payload_crc = checksum.then(|| known_crc.unwrap_or_else(|| crc32c(payload)));
        let (seq, ack) = (self.next, self.expected);
        let head = Head { kind, prompt, len: len as u32, seq, ack, payload_crc, words };
        place.copy_from_slice(&head.encode());
        self.next = seq.wrapping_add(1);
        if self.owed != Owed::Rewind {
            self.owed = Owed::Nothing;
        }
    }

    pub fn unacknowledged(&self) -> usize {
        self.kept.len() - self.acked
    }

    pub fn unsent(&self) -> &[u8] {
        &self.kept[self.written..]
    }

    /// Notes that `bytes` of [`Self::unsent`] have left. Returns the rest of the frame that this
    /// cut through, which the same lane must write next.
    pub fn mark_written(&mut self, bytes: usize) -> &[u8] {
        let cut = self.written + bytes;
        if cut == self.kept.len() {
            self.written = cut;
        }
        while self.written < cut {
            self.written += size_of_first(self.unsent());
        }
        &self.kept[cut..self.written]
    }

    /// Forgets the frames before number `ack`. False if there never was such a frame.
    #[inline]
    pub fn acknowledge(&mut self, ack: u32) -> bool {
        let count = ack.wrapping_sub(self.oldest);
        if count as i32 <= 0 {
            return true;
        }
        if count > self.next.wrapping_sub(self.oldest) {
            return false;
        }
        self.oldest = ack;
        if ack == self.next {
            self.kept.clear();
            (self.acked, self.written, self.unprompted) = (0, 0, 0);
            return true;
        }
        for _ in 0..count {
            self.acked += size_of_first(&self.kept[self.acked..]);
        }
        self.written = self.written.max(self.acked);
        if self.acked > 2 * self.unacknowledged() {
            self.kept.drain(..self.acked);
            self.written -= self.acked;
            self.acked = 0;
        }
        true
    }

    /// Makes every unacknowledged frame unsent again, and returns how many had left.
    pub fn rewind(&mut self) -> u64 {
        let (mut at, mut frames) = (self.acked, 0);
        while at < self.written {
            at += size_of_first(&self.kept[at..]);
            frames += 1;
        }
        self.written = self.acked;
        frames
    }

    pub fn owe(&mut self, owed: Owed) {
        self.owed = self.owed.max(owed);
    }
}
