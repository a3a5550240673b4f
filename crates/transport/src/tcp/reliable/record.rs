//! The unit of the wire: a fixed head with a CRC of its own, then a payload.
//!
//! The head is checked before its length is believed, so damage never makes a reader wait for
//! bytes that will not come.

use crate::Header;
use crate::crc::crc32c;

/// The size of an encoded [`Head`].
pub const HEAD: usize = 48;
/// The largest payload of a frame.
pub const MAX_PAYLOAD: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One of the engine's frames.
    Frame = 1,
    /// A frame saying that a chunk arrived intact. Words: transfer, index, attempt.
    Receipt,
    /// A frame asking for a damaged chunk again, with the same words.
    Redo,
    /// A piece of a bulk transfer, with the same words.
    Chunk,
    /// Carries only its acknowledgement.
    Ack,
    /// Asks for all frames from the acknowledged one on.
    Rewind,
    /// The sender has ended in good order.
    Goodbye,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub kind: Kind,
    /// The sender wants its acknowledgement or receipt at once.
    pub prompt: bool,
    pub len: u32,
    pub seq: u32,
    /// The number of the next frame that the sender expects.
    pub ack: u32,
    pub payload_crc: Option<u32>,
    pub words: Header,
}

impl Head {
    pub fn new(kind: Kind, ack: u32, words: Header) -> Self {
        Self { kind, prompt: false, len: 0, seq: 0, ack, payload_crc: None, words }
    }

    /// In whole words, since the CRC would stall on reading a word that was stored in parts.
    #[inline]
    pub fn encode(&self) -> [u8; HEAD] {
        let join = |low: u64, high: u64| low & u64::from(u32::MAX) | high << 32;
        let flags = [self.kind as u8, self.prompt.into(), self.payload_crc.is_some().into(), 0];
        let [first, second, third] = self.words;
        let mut words = [
            join(u32::from_le_bytes(flags).into(), self.len.into()),
            join(self.seq.into(), self.ack.into()),
            join(self.payload_crc.unwrap_or(0).into(), first),
            join(first >> 32, second),
            join(second >> 32, third),
            third >> 32,
        ]
        .map(u64::to_le_bytes);
        let crc = crc32c(&words.as_flattened()[..44]);
        words[5] = join(third >> 32, crc.into()).to_le_bytes();
        *words.as_flattened().first_chunk().expect("six words are a head")
    }

    /// `None` for a head that is damaged or impossible.
    #[inline]
    pub fn decode(bytes: &[u8; HEAD]) -> Option<Self> {
        use Kind::*;
        let number = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
        let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
        if crc32c(&bytes[..44]) != number(44) {
            return None;
        }
        let kinds = [Frame, Receipt, Redo, Chunk, Ack, Rewind, Goodbye];
        let kind = *kinds.get(usize::from(bytes[0]).wrapping_sub(1))?;
        let longest = match kind {
            Frame => MAX_PAYLOAD as u32,
            Chunk => u32::MAX,
            _ => 0,
        };
        (number(4) <= longest).then(|| Self {
            kind,
            prompt: bytes[1] != 0,
            len: number(4),
            seq: number(8),
            ack: number(12),
            payload_crc: (bytes[2] != 0).then(|| number(16)),
            words: [word(20), word(28), word(36)],
        })
    }
}

/// The whole size of the record that this process encoded at the start of `bytes`.
#[inline]
pub fn size_of_first(bytes: &[u8]) -> usize {
    HEAD + u32::from_le_bytes([bytes[4], bytes[5], bytes[6], bytes[7]]) as usize
}
