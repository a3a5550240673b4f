//! What a fabric has for the peers that it does not reach.
//!
//! A fabric that gives way keeps its own protocol, and has the next network carry its messages. So
//! transfers that were under way go on, and its own numbers show what has arrived already.

use std::collections::VecDeque;

use hashbrown::HashMap;

use crate::PeerId;

/// No further frame is taken for a peer that has this many messages waiting.
const MAX_WAITING: usize = 64;

/// How far a fabric has come with a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contact {
    Untried,
    /// Either the peer computes, or the fabric does not reach it.
    Unanswered,
    /// It has answered, or has been given up.
    Settled,
}

/// Messages that wait for another network, in order for each peer.
#[derive(Default)]
pub struct Detoured(HashMap<PeerId, VecDeque<Vec<u8>>>);

impl Detoured {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Offers `send` each peer's messages, until it declines one.
    pub fn offer(&mut self, mut send: impl FnMut(PeerId, &[u8]) -> bool) {
        self.0.retain(|&peer, messages| {
            while messages.pop_front_if(|message| send(peer, message)).is_some() {}
            !messages.is_empty()
        });
    }

    pub(crate) fn push(&mut self, peer: PeerId, message: Vec<u8>) {
        self.0.entry(peer).or_default().push_back(message);
    }

    pub(crate) fn forget(&mut self, peer: PeerId) {
        self.0.remove(&peer);
    }

    pub(crate) fn has_room(&self, peer: PeerId) -> bool {
        self.0.get(&peer).is_none_or(|messages| messages.len() < MAX_WAITING)
    }
}
