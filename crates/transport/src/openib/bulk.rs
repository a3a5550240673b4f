//! Bulk transfers: the receiver reads the sender's buffer in stripes, over whichever rail is free.
//!
//! The program's buffers are registered for one transfer only. Nothing outlives the loan of a
//! buffer, so memory that is freed and mapped again cannot be served from a stale registration.
//! A sender that cannot register copies its data through the port's own buffers.

use std::collections::BTreeMap;
use std::ffi::c_int;

use super::card::MAX_RAILS;
use super::objects::Owned;
use super::port::{MAX_READS, QUEUE_DEPTH};
use super::sys::{IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_READ, Region, Span, Target};
use super::traffic::{Kind, Prefix};
use super::{FRAGMENT, Openib, Work};
use crate::{Event, Header, PeerId, Token};

const STRIPE: usize = 128 << 10;
const READS_PER_RAIL: u8 = 4;

/// For each rail, the buffer's registration with its port.
type Regions = [Option<Owned<Region>>; MAX_RAILS];

#[derive(Default)]
pub struct Transfers {
    incoming: BTreeMap<u32, Incoming>,
    exposed: BTreeMap<Token, (PeerId, Regions)>,
    copying: Vec<Copying>,
    last_id: u32,
}

struct Incoming {
    peer: PeerId,
    token: Token,
    buffer: *mut u8,
    len: usize,
    regions: Regions,
    source: Option<Source>,
    /// The bytes that have been asked for or copied, and the reads still under way.
    covered: usize,
    open_reads: usize,
}

#[derive(Clone, Copy)]
struct Source {
    token: Token,
    address: u64,
    keys: [u32; MAX_RAILS],
}

struct Copying {
    peer: PeerId,
    token: Token,
    id: u32,
    data: *const u8,
    len: usize,
    sent: usize,
}

impl Transfers {
    pub fn is_sending(&self) -> bool {
        !self.exposed.is_empty() || !self.copying.is_empty()
    }

    pub fn abandon(&mut self, rank: PeerId) {
        self.exposed.retain(|_, (peer, _)| *peer != rank);
        self.copying.retain(|copying| copying.peer != rank);
        self.incoming.retain(|_, incoming| incoming.peer != rank);
    }
}

impl Openib {
    /// # Safety
    /// As for [`crate::Transport::expect_bulk`].
    pub(super) unsafe fn prepare_landing(
        &mut self,
        peer: PeerId,
        token: Token,
        buffer: *mut u8,
        len: usize,
    ) -> Option<u32> {
        // SAFETY: the caller's promise.
        let regions = unsafe { self.register(peer, buffer, len, IBV_ACCESS_LOCAL_WRITE) }?;
        let transfers = &mut self.transfers;
        transfers.last_id = transfers.last_id.wrapping_add(1);
        let incoming =
            Incoming { peer, token, buffer, len, regions, source: None, covered: 0, open_reads: 0 };
        transfers.incoming.insert(transfers.last_id, incoming);
        Some(transfers.last_id)
    }

    /// # Safety
    /// As for [`crate::Transport::send_bulk`].
    pub(super) unsafe fn expose(
        &mut self,
        peer: PeerId,
        token: Token,
        id: u32,
        data: *const u8,
        len: usize,
    ) {
        // SAFETY: the caller's promise; the adapter is allowed only to read.
        let Some(regions) =
            (unsafe { self.register(peer, data.cast_mut(), len, IBV_ACCESS_REMOTE_READ) })
        else {
            self.transfers.copying.push(Copying { peer, token, id, data, len, sent: 0 });
            return self.advance_transfers();
        };
        let keys =
            regions.each_ref().map(|region| region.as_ref().map_or(0, |region| region.get().rkey));
        self.transfers.exposed.insert(token, (peer, regions));
        let prefix =
            Prefix { header: [id.into(), token.into(), data as u64], kind: Kind::Exposed as u64 };
        // SAFETY: there is room for the keys.
        self.queue_message(peer, prefix, size_of_val(&keys), |room| unsafe {
            room.cast::<[u32; MAX_RAILS]>().write_unaligned(keys)
        });
    }

    /// Acts on a message about a transfer. `None` if it makes no sense.
    pub(super) fn on_transfer_step(
        &mut self,
        kind: u64,
        [id, second, third]: Header,
        payload: &[u8],
    ) -> Option<()> {
        let id = id as u32;
        if kind == Kind::Read as u64 {
            self.transfers.exposed.remove(&id)?;
            self.events.push_back(Event::BulkSent(id));
            return Some(());
        }
        let incoming = self.transfers.incoming.get_mut(&id)?;
        if kind == Kind::Exposed as u64 {
            let keys: [[u8; 4]; MAX_RAILS] = payload.as_chunks().0.try_into().ok()?;
            incoming.source = Some(Source {
                token: second as Token,
                address: third,
                keys: keys.map(u32::from_ne_bytes),
            });
            return Some(());
        }
        let is_next =
            second == incoming.covered as u64 && payload.len() <= incoming.len - incoming.covered;
        (kind == Kind::Piece as u64 && is_next).then_some(())?;
        // SAFETY: inside the lent buffer, as just checked.
        unsafe { incoming.buffer.add(incoming.covered).copy_from(payload.as_ptr(), payload.len()) };
        incoming.covered += payload.len();
        self.finish_if_whole(id);
        Some(())
    }

    pub(super) fn on_read(&mut self, id: u32) {
        if let Some(incoming) = self.transfers.incoming.get_mut(&id) {
            incoming.open_reads -= 1;
            self.finish_if_whole(id);
        }
    }

    /// Uses whatever room the last completions have made.
    pub(super) fn advance_transfers(&mut self) {
        if let Err((peer, rail, why)) = self.post_reads() {
            self.lose(peer, rail, &why);
        }
        for mut copying in std::mem::take(&mut self.transfers.copying) {
            while copying.sent < copying.len && self.send_piece(&mut copying) {}
            if copying.sent == copying.len {
                self.events.push_back(Event::BulkSent(copying.token));
            } else {
                self.transfers.copying.push(copying);
            }
        }
    }

    fn post_reads(&mut self) -> Result<(), (PeerId, usize, String)> {
        for (&id, incoming) in &mut self.transfers.incoming {
            let (Some(source), Some(peer)) = (incoming.source, self.peers.get_mut(&incoming.peer))
            else {
                continue;
            };
            while incoming.covered < incoming.len {
                let rails = peer.rails.iter_mut().zip(&incoming.regions).enumerate();
                let usable = rails.filter_map(|(index, (rail, region))| {
                    Some((index, rail.as_deref_mut()?, region.as_ref()?))
                });
                let free = usable.filter(|(_, rail, _)| {
                    let has_room =
                        rail.open < QUEUE_DEPTH && self.ports[rail.port].open_reads < MAX_READS;
                    rail.is_ready
                        && has_room
                        && rail.reads < READS_PER_RAIL.min(rail.terms.read_depth)
                });
                let Some((index, rail, region)) = free.min_by_key(|(_, rail, _)| rail.reads) else {
                    break;
                };
                let (port, Some(pair)) = (&mut self.ports[rail.port], &rail.pair) else { break };
                let (offset, len) =
                    (incoming.covered as u64, STRIPE.min(incoming.len - incoming.covered));
                let span = Span {
                    addr: incoming.buffer as u64 + offset,
                    length: len as u32,
                    lkey: region.get().lkey,
                };
                let target = Target {
                    place: source.address + offset,
                    key: source.keys[index],
                    ..Target::default()
                };
                // SAFETY: the stripe is inside the lent buffer, which is registered with this port.
                unsafe { port.post(pair, Work::Read { transfer: id }, span, target, false) }
                    .map_err(|why| (incoming.peer, index, why))?;
                (rail.open, rail.reads, port.open_reads) =
                    (rail.open + 1, rail.reads + 1, port.open_reads + 1);
                incoming.covered += len;
                incoming.open_reads += 1;
            }
        }
        Ok(())
    }

    fn send_piece(&mut self, copying: &mut Copying) -> bool {
        let len = FRAGMENT.min(copying.len - copying.sent);
        let prefix = Prefix {
            header: [copying.id.into(), copying.sent as u64, 0],
            kind: Kind::Piece as u64,
        };
        // SAFETY: inside the lent buffer, and there is room for a fragment.
        let fill = |room: *mut u8| unsafe { room.copy_from(copying.data.add(copying.sent), len) };
        let is_sent = self.try_send_message(copying.peer, prefix, len, fill);
        copying.sent += if is_sent { len } else { 0 };
        is_sent
    }

    fn finish_if_whole(&mut self, id: u32) {
        let Incoming { peer, token, len, source, covered, open_reads, .. } =
            self.transfers.incoming[&id];
        if covered < len || open_reads > 0 {
            return;
        }
        self.transfers.incoming.remove(&id);
        self.events.push_back(Event::BulkReceived(token, len));
        if let Some(source) = source {
            self.queue_message(
                peer,
                Prefix { header: [source.token.into(), 0, 0], kind: Kind::Read as u64 },
                0,
                |_| {},
            );
        }
    }

    /// Registers a buffer for every rail to `peer`, or for none.
    ///
    /// # Safety
    /// The buffer stays mapped while the registrations live.
    unsafe fn register(
        &mut self,
        peer: PeerId,
        start: *mut u8,
        len: usize,
        access: c_int,
    ) -> Option<Regions> {
        let mut regions = Regions::default();
        for (region, rail) in regions.iter_mut().zip(&self.peers.get(&peer)?.rails) {
            let Some(rail) = rail else { continue };
            // SAFETY: the caller's promise.
            *region = Some(unsafe { self.ports[rail.port].register(start, len, access) }.ok()?);
        }
        Some(regions)
    }
}
