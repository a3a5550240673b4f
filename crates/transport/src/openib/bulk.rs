//! Bulk transfers: the sender exposes its buffer, and the receiver [reads](super::rdma) it.
//!
//! A sender that cannot register copies its data through the port's own buffers.

use std::collections::BTreeMap;
use std::ops::Range;

use super::card::MAX_RAILS;
use super::rdma::{Ending, Leases, Movement, Remote};
use super::sys::{IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_READ};
use super::traffic::Kind;
use super::{FRAGMENT, Openib};
use crate::{Direction, Event, Header, PeerId, Token};

#[derive(Default)]
pub struct Transfers {
    /// By their receiver's token.
    landings: BTreeMap<Token, Landing>,
    exposed: BTreeMap<Token, (PeerId, Range<u64>, Leases)>,
    copying: Vec<Copying>,
}

struct Landing {
    peer: PeerId,
    buffer: *mut u8,
    len: usize,
    leases: Leases,
    copied: usize,
}

struct Copying {
    peer: PeerId,
    token: Token,
    landing: Token,
    data: *const u8,
    len: usize,
    sent: usize,
}

impl Transfers {
    pub fn is_sending(&self) -> bool {
        !self.exposed.is_empty() || !self.copying.is_empty()
    }

    #[inline]
    pub fn is_copying(&self) -> bool {
        !self.copying.is_empty()
    }

    /// The addresses that `rank` may read.
    pub fn exposed_to(&self, rank: PeerId) -> impl Iterator<Item = &Range<u64>> {
        self.exposed.values().filter(move |(peer, ..)| *peer == rank).map(|(_, bytes, _)| bytes)
    }

    pub fn abandon(&mut self, rank: PeerId) {
        self.exposed.retain(|_, (peer, ..)| *peer != rank);
        self.copying.retain(|copying| copying.peer != rank);
        self.landings.retain(|_, landing| landing.peer != rank);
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
    ) -> Option<()> {
        self.peers.get(&peer).filter(|peer| !peer.is_detoured)?;
        // SAFETY: the caller's promise.
        let leases = unsafe { self.register(peer, buffer, len, IBV_ACCESS_LOCAL_WRITE) }?;
        self.transfers.landings.insert(token, Landing { peer, buffer, len, leases, copied: 0 });
        Some(())
    }

    /// # Safety
    /// As for [`crate::Transport::send_bulk`].
    pub(super) unsafe fn expose(
        &mut self,
        peer: PeerId,
        token: Token,
        landing: Token,
        data: *const u8,
        len: usize,
    ) {
        // SAFETY: the caller's promise; peers are allowed only to read.
        let Some(leases) =
            (unsafe { self.register(peer, data.cast_mut(), len, IBV_ACCESS_REMOTE_READ) })
        else {
            self.transfers.copying.push(Copying { peer, token, landing, data, len, sent: 0 });
            return self.send_pieces();
        };
        let keys = leases.each_ref().map(|lease| lease.as_ref().map_or(0, |it| it.get().rkey));
        self.transfers.exposed.insert(token, (peer, data as u64..data as u64 + len as u64, leases));
        let header = [landing.into(), token.into(), data as u64];
        // SAFETY: there is room for the keys.
        self.queue_message(peer, Kind::Exposed, header, size_of_val(&keys), |room| unsafe {
            room.cast::<[u32; MAX_RAILS]>().write_unaligned(keys)
        });
    }

    /// Acts on a message about a transfer. `None` if it makes no sense.
    pub(super) fn on_transfer_step(
        &mut self,
        kind: u16,
        [token, second, address]: Header,
        payload: &[u8],
    ) -> Option<()> {
        let token = token as Token;
        if kind == Kind::Read as u16 {
            self.transfers.exposed.remove(&token)?;
            self.events.push_back(Event::BulkSent(token));
            return Some(());
        }
        if kind == Kind::Exposed as u16 {
            let keys: [[u8; 4]; MAX_RAILS] = payload.as_chunks().0.try_into().ok()?;
            let Landing { peer, buffer, len, leases, .. } =
                self.transfers.landings.remove(&token)?;
            let movement = Movement {
                peer,
                direction: Direction::Read,
                local: buffer,
                len,
                leases: Some(leases),
                remote: Remote { address, keys: keys.map(u32::from_ne_bytes) },
                ending: Ending::Bulk(token, second as Token),
            };
            // SAFETY: the landing was lent until it is filled.
            unsafe { self.start_movement(movement) };
            return Some(());
        }
        let landing = self.transfers.landings.get_mut(&token)?;
        let is_next =
            second == landing.copied as u64 && payload.len() <= landing.len - landing.copied;
        (kind == Kind::Piece as u16 && is_next).then_some(())?;
        // SAFETY: inside the lent buffer, as just checked.
        unsafe { landing.buffer.add(landing.copied).copy_from(payload.as_ptr(), payload.len()) };
        landing.copied += payload.len();
        if landing.copied == landing.len {
            self.events.push_back(Event::BulkReceived(token, landing.len));
            self.transfers.landings.remove(&token);
        }
        Some(())
    }

    pub(super) fn on_bulk_read(&mut self, peer: PeerId, token: Token, theirs: Token, len: usize) {
        self.events.push_back(Event::BulkReceived(token, len));
        self.queue_message(peer, Kind::Read, [theirs.into(), 0, 0], 0, |_| {});
    }

    /// Uses whatever room there is for data that is copied.
    pub(super) fn send_pieces(&mut self) {
        for mut copying in std::mem::take(&mut self.transfers.copying) {
            while copying.sent < copying.len && self.send_piece(&mut copying) {}
            if copying.sent == copying.len {
                self.events.push_back(Event::BulkSent(copying.token));
            } else {
                self.transfers.copying.push(copying);
            }
        }
    }

    fn send_piece(&mut self, copying: &mut Copying) -> bool {
        let len = FRAGMENT.min(copying.len - copying.sent);
        let header = [copying.landing.into(), copying.sent as u64, 0];
        // SAFETY: inside the lent buffer, and there is room for a fragment.
        let fill = |room: *mut u8| unsafe { room.copy_from(copying.data.add(copying.sent), len) };
        let is_sent = self.try_send_message(copying.peer, Kind::Piece, header, len, fill);
        copying.sent += if is_sent { len } else { 0 };
        is_sent
    }
}
