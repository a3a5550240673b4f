//! Putting the frames that the library delivers in order, and keeping those that are not taken on
//! the spot. This runs inside the library's handlers, and so never calls it.

use std::collections::VecDeque;

use super::bundles::unbundle;
use super::operation::{Handle, Kind, Label, MAX_FRAME, Pool, Purpose, SEQUENCE, WORD};
use super::{Peer, WINDOW};
use crate::sm::copy_bytes;
use crate::{Frame, Header, PeerId};

#[derive(Default)]
pub struct Inbox {
    /// Frames in order. The first stays here until it is released.
    pub arrived: VecDeque<Kept>,
    /// What must wait until the library has returned.
    pub chores: Vec<Chore>,
    /// Whether this process is about to end, and so returns each credit at once.
    pub is_finishing: bool,
    /// The room that frames are now copied to, one behind another.
    shelf: Option<Handle>,
}

/// A frame, and the room that its payload is in.
pub struct Kept {
    pub frame: Frame,
    room: Handle,
}

#[derive(Clone, Copy)]
pub enum Chore {
    Credit(PeerId),
    Notice(Label),
    /// A message that cannot have been sent, with the sender that it names.
    Forgery(PeerId),
}

/// A message as the library delivers it.
#[derive(Clone, Copy)]
pub struct Heard<'a> {
    pub label: u64,
    /// Those of the header that are not repeated.
    pub words: &'a [u8],
    pub payload: &'a [u8],
    /// The receive that it is in. Without one, it is gone after this call.
    pub listener: Option<Handle>,
}

impl Inbox {
    /// Offers `take` the frame, unless others are before it.
    #[inline(always)]
    pub fn hear(
        &mut self,
        peers: &mut [Peer],
        pool: &mut Pool,
        heard: Heard,
        take: &mut (impl FnMut(&Frame) -> bool + ?Sized),
    ) {
        let label = Label::of(heard.label);
        let is_possible = |peer: &&mut Peer| {
            label.credits <= peer.uncredited
                && !peer.is_detoured
                && heard.words.len() == label.words_len()
                && heard.payload.len() <= MAX_FRAME
        };
        let Some(peer) = peers.get_mut(label.sender as usize).filter(is_possible) else {
            return self.chores.push(Chore::Forgery(label.sender));
        };
        peer.uncredited -= label.credits;
        peer.was_heard = true;
        if label.credits > 0 && peer.copies.is_some() {
            peer.copies = None;
        }
        if label.kind != Kind::Frame {
            return self.hear_notice(peers, pool, heard, &mut |frame| take(frame));
        }
        peer.pace.note_arrival();
        let (payload, len) = (heard.payload.as_ptr(), heard.payload.len());
        let mut frame = Frame { peer: label.sender, header: peer.last_in, payload, len };
        update(&mut frame.header, label, heard.words);
        if label.sequence != peer.next_in {
            return peer.early.push((label, self.keep(pool, frame, heard.listener)));
        }
        (peer.last_in, peer.next_in) = (frame.header, (peer.next_in + 1) % SEQUENCE);
        // The first frame of a stranger is what makes the engine introduce it.
        if self.arrived.is_empty() && !peer.address.is_empty() && take(&frame) {
            self.credit(peer, label.sender);
        } else {
            let kept = self.keep(pool, frame, heard.listener);
            self.arrived.push_back(kept);
        }
        if !peer.early.is_empty() {
            self.admit_early(peer);
        }
    }

    /// Gives up the first frame. Returns its listener, if that is now free to be posted again.
    #[inline]
    pub fn release(&mut self, peers: &mut [Peer], pool: &mut Pool) -> Option<Handle> {
        let kept = self.arrived.pop_front()?;
        self.credit(&mut peers[kept.frame.peer as usize], kept.frame.peer);
        self.discard(kept, pool)
    }

    /// Copies a frame that has come by another network, behind those that wait.
    pub fn admit(&mut self, pool: &mut Pool, frame: Frame) {
        let kept = self.keep(pool, frame, None);
        self.arrived.push_back(kept);
    }

    /// Gives up a frame's room, with the same result as [`Self::release`].
    #[inline]
    pub fn discard(&mut self, Kept { mut room, .. }: Kept, pool: &mut Pool) -> Option<Handle> {
        room.frames -= 1;
        match room.purpose {
            _ if room.frames > 0 => {}
            Purpose::Listen => return Some(room),
            _ if self.shelf == Some(room) => room.ticket.len = 0,
            _ => pool.give_back(room),
        }
        None
    }

    #[inline(always)]
    fn credit(&mut self, peer: &mut Peer, rank: PeerId) {
        peer.owed += 1;
        if peer.owed >= WINDOW / 2 || peer.awaits_proof || peer.is_finishing || self.is_finishing {
            peer.awaits_proof = false;
            self.chores.push(Chore::Credit(rank));
        }
    }

    #[inline(never)]
    fn hear_notice(
        &mut self,
        peers: &mut [Peer],
        pool: &mut Pool,
        heard: Heard,
        take: &mut dyn FnMut(&Frame) -> bool,
    ) {
        let (notice, mut rest) = (Label::of(heard.label), heard.payload);
        while !rest.is_empty() {
            let is_frame = |&(label, ..): &(u64, _, _)| Label::of(label).kind == Kind::Frame;
            let Some((label, words, payload)) = unbundle(&mut rest).filter(is_frame) else {
                return self.chores.push(Chore::Forgery(notice.sender));
            };
            self.hear(peers, pool, Heard { label, words, payload, ..heard }, take);
        }
        if notice.kind != Kind::Bundle {
            self.chores.push(Chore::Notice(notice));
        }
    }

    #[inline(never)]
    fn keep(&mut self, pool: &mut Pool, mut frame: Frame, listener: Option<Handle>) -> Kept {
        let mut room = listener.unwrap_or_else(|| {
            let fits = |shelf: &Handle| shelf.ticket.len + frame.len <= MAX_FRAME;
            let mut shelf = self.shelf.filter(fits).unwrap_or_else(|| {
                let mut shelf = pool.take(Purpose::Shelf, 0);
                shelf.ticket.len = 0;
                *self.shelf.insert(shelf)
            });
            let place = shelf.ticket.data.wrapping_add(shelf.ticket.len);
            // SAFETY: it fits.
            unsafe { copy_bytes(frame.payload, place, frame.len) };
            frame.payload = place;
            shelf.ticket.len += frame.len.next_multiple_of(64);
            shelf
        });
        room.frames += 1;
        Kept { frame, room }
    }

    /// The words that an early frame repeats are known only now.
    #[cold]
    fn admit_early(&mut self, peer: &mut Peer) {
        while let Some(at) = peer.early.iter().position(|(label, _)| label.sequence == peer.next_in)
        {
            let (label, mut kept) = peer.early.swap_remove(at);
            for at in (0..peer.last_in.len()).filter(|at| label.repeats & 1 << at != 0) {
                kept.frame.header[at] = peer.last_in[at];
            }
            (peer.last_in, peer.next_in) = (kept.frame.header, (peer.next_in + 1) % SEQUENCE);
            self.arrived.push_back(kept);
        }
    }
}

/// Replaces the words of `header` that the frame does not repeat.
#[inline(always)]
fn update(header: &mut Header, label: Label, words: &[u8]) {
    let mut words = words.as_chunks::<WORD>().0.iter();
    for (at, word) in header.iter_mut().enumerate() {
        if label.repeats & 1 << at == 0
            && let Some(&bytes) = words.next()
        {
            *word = u64::from_ne_bytes(bytes);
        }
    }
}
