//! Reading and writing a peer's memory, in stripes.
//!
//! Reads take whichever rail is free. Writes take the lead, so that later messages follow them.
//! Memory that is not registered here passes through the port's own buffers. On a
//! [detour](super::detour) a stripe is a message, which the peer carries out and answers.

use std::ffi::c_int;
use std::ops::Range;

use hashbrown::HashMap;

use super::card::MAX_RAILS;
use super::connect::Rail;
use super::port::{MAX_STRIPES, Port, QUEUE_DEPTH};
use super::registry::Lease;
use super::sys::{Span, Target};
use super::traffic::Kind;
use super::{FRAGMENT, Openib, Work};
use crate::{Direction, Event, Header, PeerId, Token};

const LONG_STRIPE: usize = 128 << 10;
/// How many stripes may be under way on a rail, and so hold up its messages.
const LONG_STRIPES_PER_RAIL: u8 = 4;
const SHORT_STRIPES_PER_RAIL: u8 = 16;
const DETOURED_STRIPES: u8 = 64;

/// For each rail, a buffer's registration with its port.
pub type Leases = [Option<Lease>; MAX_RAILS];

/// A place in a peer's registered memory.
#[derive(Clone, Copy)]
pub struct Remote {
    pub(super) address: u64,
    pub(super) keys: [u32; MAX_RAILS],
}

/// What a movement is for.
#[derive(Clone, Copy)]
pub enum Ending {
    /// A message, with its receiver's and its sender's token.
    Bulk(Token, Token),
    Access(Token),
}

/// Contiguous data on its way to or from a peer.
pub struct Movement {
    pub peer: PeerId,
    pub direction: Direction,
    pub local: *mut u8,
    pub len: usize,
    pub leases: Option<Leases>,
    pub remote: Remote,
    pub ending: Ending,
}

#[derive(Default)]
pub struct Movements {
    /// Each with the number of its bytes that have not arrived.
    open: HashMap<u32, (Movement, usize)>,
    stripes: HashMap<u32, Stripe>,
    /// The peers with parts that are due.
    waiting: Vec<PeerId>,
    last_id: u32,
}

/// Some bytes of a movement.
pub struct Part {
    movement: u32,
    bytes: Range<usize>,
}

struct Stripe {
    part: Part,
    /// The port's buffer that it passes through.
    slot: Option<u32>,
}

impl Movements {
    pub fn abandon(&mut self, rank: PeerId) {
        self.open.retain(|_, (movement, _)| movement.peer != rank);
        self.waiting.retain(|waiting| *waiting != rank);
    }

    fn new_id(&mut self) -> u32 {
        loop {
            self.last_id = self.last_id.wrapping_add(1);
            if !self.open.contains_key(&self.last_id) && !self.stripes.contains_key(&self.last_id) {
                return self.last_id;
            }
        }
    }
}

impl Openib {
    /// # Safety
    /// The local bytes are lent until the movement's event.
    pub(super) unsafe fn start_movement(&mut self, movement: Movement) {
        let (id, peer, len) = (self.movements.new_id(), movement.peer, movement.len);
        self.movements.open.insert(id, (movement, len));
        self.make_due(peer, Part { movement: id, bytes: 0..len });
        self.post_stripes();
    }

    /// Uses whatever room there is.
    pub(super) fn post_stripes(&mut self) {
        for rank in std::mem::take(&mut self.movements.waiting) {
            while self.post_stripe(rank) {}
            if !self.peers[&rank].due.is_empty() {
                self.movements.waiting.push(rank);
            }
        }
    }

    /// A stripe that failed is due again, on another rail.
    pub(super) fn on_stripe(&mut self, port: usize, id: u32, has_succeeded: bool) {
        let Some(Stripe { part, slot }) = self.movements.stripes.remove(&id) else { return };
        let port = &mut self.ports[port];
        port.open_stripes -= 1;
        port.free.extend(slot);
        let Some((movement, _)) = self.movements.open.get(&part.movement) else { return };
        if !has_succeeded {
            return self.make_due(movement.peer, part);
        }
        if let (Some(slot), Direction::Read) = (slot, movement.direction) {
            // SAFETY: the part is inside the lent buffer, and the slot has not been used again.
            unsafe {
                movement.local.add(part.bytes.start).copy_from(port.buffer(slot), part.bytes.len())
            };
        }
        self.count_moved(part);
    }

    /// Carries out a stripe of a peer's, or takes the answer to one of ours. `None` if it makes no sense.
    pub(super) fn on_detoured_stripe(
        &mut self,
        rank: PeerId,
        kind: u16,
        [id, address, len]: Header,
        payload: &[u8],
    ) -> Option<()> {
        if kind == Kind::Moved as u16 {
            let Stripe { part, .. } = self.movements.stripes.remove(&(id as u32))?;
            self.peers.get_mut(&rank)?.detoured_stripes -= 1;
            let (movement, _) = self.movements.open.get(&part.movement)?;
            if movement.direction == Direction::Read {
                (payload.len() == part.bytes.len()).then_some(())?;
                // SAFETY: the part is inside the lent buffer.
                unsafe {
                    movement.local.add(part.bytes.start).copy_from(payload.as_ptr(), payload.len())
                };
            }
            self.count_moved(part);
            return Some(());
        }
        let end = address.checked_add(len).filter(|_| len <= FRAGMENT as u64)?;
        let holds = |bytes: &Range<u64>| bytes.start <= address && end <= bytes.end;
        let (is_in_window, place) = (self.windows.open().any(holds), address as *mut u8);
        let answered = if kind == Kind::Store as u16 {
            (is_in_window && payload.len() as u64 == len).then_some(())?;
            // SAFETY: inside a window, which peers may change.
            unsafe { place.copy_from(payload.as_ptr(), payload.len()) };
            0
        } else {
            (is_in_window || self.transfers.exposed_to(rank).any(holds)).then_some(len as usize)?
        };
        // SAFETY: the peer may read these bytes, and there is room for them.
        let fill = |room: *mut u8| unsafe { room.copy_from(place, answered) };
        self.queue_message(rank, Kind::Moved, [id, 0, 0], answered, fill);
        Some(())
    }

    fn count_moved(&mut self, part: Part) {
        let Some((movement, missing)) = self.movements.open.get_mut(&part.movement) else { return };
        let Movement { peer, len, ending, .. } = *movement;
        *missing -= part.bytes.len();
        if *missing == 0 {
            self.movements.open.remove(&part.movement);
            match ending {
                Ending::Bulk(token, theirs) => self.on_bulk_read(peer, token, theirs, len),
                Ending::Access(token) => self.events.push_back(Event::Accessed(token)),
            }
        }
    }

    /// Registers a buffer for every rail to `peer`, or for none.
    ///
    /// # Safety
    /// The buffer stays mapped while the leases are used.
    pub(super) unsafe fn register(
        &mut self,
        peer: PeerId,
        start: *mut u8,
        len: usize,
        access: c_int,
    ) -> Option<Leases> {
        let mut leases = Leases::default();
        for (lease, rail) in leases.iter_mut().zip(&self.peers.get(&peer)?.rails) {
            let Some(rail) = rail else { continue };
            // SAFETY: the caller's promise, and leases are dropped before the ports.
            *lease =
                Some(unsafe { self.registry.lease(&self.ports[rail.port], start, len, access) }?);
        }
        Some(leases)
    }

    fn make_due(&mut self, rank: PeerId, part: Part) {
        let due = &mut self.peers.entry(rank).or_default().due;
        if due.is_empty() {
            self.movements.waiting.push(rank);
        }
        due.push_back(part);
    }

    /// False if nothing is due, or there is no room.
    fn post_stripe(&mut self, rank: PeerId) -> bool {
        let id = self.movements.new_id();
        let peer = self.peers.entry(rank).or_default();
        let Some(due) = peer.due.front_mut() else { return false };
        let Some((movement, _)) = self.movements.open.get(&due.movement) else {
            return peer.due.pop_front().is_some();
        };
        if peer.is_detoured {
            if peer.detoured_stripes == DETOURED_STRIPES {
                return false;
            }
            let (offset, len) = (due.bytes.start, due.bytes.len().min(FRAGMENT));
            let part = Part { movement: due.movement, bytes: offset..offset + len };
            let header = [id.into(), movement.remote.address + offset as u64, len as u64];
            let local = movement.local.wrapping_add(offset);
            let (kind, sent) = match movement.direction {
                Direction::Read => (Kind::Fetch, 0),
                Direction::Write => (Kind::Store, len),
            };
            due.bytes.start += len;
            peer.due.pop_front_if(|due| due.bytes.is_empty());
            peer.detoured_stripes += 1;
            self.movements.stripes.insert(id, Stripe { part, slot: None });
            // SAFETY: the stripe is inside the lent buffer, and there is room for it.
            self.queue_message(rank, kind, header, sent, |room| unsafe {
                room.copy_from(local, sent)
            });
            return true;
        }
        let rails = peer.rails.iter_mut().enumerate();
        let free = rails.filter_map(|(index, rail)| {
            let rail = rail.as_deref_mut()?;
            let may_take = movement.direction == Direction::Read || index == peer.lead;
            (may_take && movement.fits(rail, &self.ports[rail.port])).then_some((index, rail))
        });
        let Some((index, rail)) = free.min_by_key(|(_, rail)| rail.stripes) else { return false };
        let (port, Some(pair)) = (&mut self.ports[rail.port], &rail.pair) else { return false };
        let lease = movement.leases.as_ref().and_then(|leases| leases[index].as_ref());
        let len = due.bytes.len().min(if lease.is_some() { LONG_STRIPE } else { FRAGMENT });
        let (offset, local) = (due.bytes.start, movement.local.wrapping_add(due.bytes.start));
        let (slot, span) = match lease {
            Some(lease) => {
                (None, Span { addr: local as u64, length: len as u32, lkey: lease.get().lkey })
            }
            None => {
                let Some(slot) = port.free.pop() else { return false };
                if movement.direction == Direction::Write {
                    // SAFETY: the stripe is inside the lent buffer, and fits the port's.
                    unsafe { port.buffer(slot).copy_from(local, len) };
                }
                (Some(slot), port.span(port.buffer(slot), len))
            }
        };
        let (work, is_inline) = match movement.direction {
            Direction::Read => (Work::Read { stripe: id }, false),
            Direction::Write => (Work::Write { stripe: id }, len <= rail.terms.inline.into()),
        };
        let Remote { address, keys } = movement.remote;
        let target =
            Target { place: address + offset as u64, key: keys[index], ..Target::default() };
        // SAFETY: the span is registered with this port, and left alone until the stripe completes.
        if let Err(why) = unsafe { port.post(pair, work, span, target, is_inline) } {
            self.lose(rank, index, &why);
            return false;
        }
        rail.open += 1;
        rail.stripes += 1;
        port.open_stripes += 1;
        let part = Part { movement: due.movement, bytes: offset..offset + len };
        self.movements.stripes.insert(id, Stripe { part, slot });
        due.bytes.start += len;
        peer.due.pop_front_if(|due| due.bytes.is_empty());
        true
    }
}

impl Movement {
    /// Whether a rail has room for a stripe.
    fn fits(&self, rail: &Rail, port: &Port) -> bool {
        let most = match self.leases {
            Some(_) => LONG_STRIPES_PER_RAIL,
            // As for messages, no peer may take all the buffers.
            None if port.free.len() > rail.open as usize => SHORT_STRIPES_PER_RAIL,
            None => 0,
        };
        let is_too_deep =
            self.direction == Direction::Read && rail.stripes >= rail.terms.read_depth;
        rail.is_ready
            && rail.open < QUEUE_DEPTH
            && rail.stripes < most
            && port.open_stripes < MAX_STRIPES
            && !is_too_deep
    }
}
