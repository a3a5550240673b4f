//! Going on over [another network](crate::fabrics::detour) when the library does not reach a peer.
//!
//! Frames are copied until the peer has first credited one. After that they are not, which would slow
//! every send, and the library cannot be made to let go of lent buffers. So only a first contact gives way.

use super::Mtl;
use super::operation::{MAX_FRAGMENT, SEQUENCE, WORD};
use crate::fabrics::detour::{Contact, Detoured};
use crate::network::Detours;
use crate::{Event, Frame, Header, PeerId};

const TOO_LATE: &str = "it has failed with data under way that cannot be sent again";

impl Detours for Mtl {
    fn expect_detours(&mut self) {
        if !self.connects_in_step() {
            for peer in &mut self.peers {
                (peer.copies, peer.awaits_proof) = (Some(Vec::new()), true);
            }
            self.peers[self.me as usize].copies = None;
        }
    }

    fn contact(&self, rank: PeerId) -> Contact {
        let peer = &self.peers[rank as usize];
        match &peer.copies {
            Some(copies) if !copies.is_empty() => Contact::Unanswered,
            Some(_) if !peer.was_heard => Contact::Untried,
            _ => Contact::Settled,
        }
    }

    fn detoured(&mut self) -> &mut Detoured {
        &mut self.detoured
    }

    /// The first message says which frames are sent again.
    #[cold]
    fn give_way(&mut self, rank: PeerId, why: &str) {
        let peer = &mut self.peers[rank as usize];
        if peer.is_detoured {
            return;
        }
        let copies = peer.copies.take().unwrap_or_default();
        if peer.has_lent {
            return self.lose(rank, &format!("{why}; {TOO_LATE}"));
        }
        peer.is_detoured = true;
        let count = copies.len() as u16;
        let first = (peer.next_out + SEQUENCE - count) % SEQUENCE;
        self.detoured.push(rank, [first, count].map(u16::to_le_bytes).concat());
        copies.into_iter().for_each(|copy| self.detoured.push(rank, copy));
        for (_, early) in std::mem::take(&mut peer.early) {
            self.unposted.extend(self.inbox.discard(early, &mut self.pool));
        }
        self.forget(rank);
        self.events.push_back(Event::Detour(rank, self.blame(why)));
    }

    fn take_detoured(&mut self, rank: PeerId, message: Vec<u8>) {
        self.give_way(rank, "the other end has given it up");
        let peer = &mut self.peers[rank as usize];
        if peer.was_reported {
            return;
        }
        if let ([first, count], []) = message.as_chunks() {
            let [first, count] = [*first, *count].map(u16::from_le_bytes);
            peer.repeated = (peer.next_in + SEQUENCE - first) % SEQUENCE;
            if peer.repeated > count {
                self.report_loss(rank, TOO_LATE);
            }
        } else if peer.repeated > 0 {
            peer.repeated -= 1;
        } else {
            let (words, payload) = message.split_at(size_of::<Header>());
            assert!(payload.len() <= MAX_FRAGMENT, "no endpoint sends a longer frame");
            let header =
                std::array::from_fn(|at| u64::from_ne_bytes(words.as_chunks::<WORD>().0[at]));
            let frame = Frame { peer: rank, header, payload: payload.as_ptr(), len: payload.len() };
            self.inbox.admit(&mut self.pool, frame);
        }
    }
}

/// A frame as another network carries it.
pub fn parcel(header: Header, payload: &[u8]) -> Vec<u8> {
    [header.map(u64::to_ne_bytes).as_flattened(), payload].concat()
}
