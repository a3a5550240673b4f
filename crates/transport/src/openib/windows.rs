//! Memory that peers read and write with no help from its owner.

use std::ops::Range;

use hashbrown::HashMap;

use super::Openib;
use super::card::MAX_RAILS;
use super::objects::Owned;
use super::rdma::{Ending, Movement, Remote};
use super::sys::{IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_READ, IBV_ACCESS_REMOTE_WRITE, Region};
use crate::{Access, Direction, Keys, PeerId, Token};

#[derive(Default)]
pub struct Windows(HashMap<u32, Window>);

struct Window {
    bytes: Range<u64>,
    /// One for each port.
    regions: Vec<Owned<Region>>,
}

impl Windows {
    /// The addresses that peers may read and write.
    pub fn open(&self) -> impl Iterator<Item = &Range<u64>> {
        self.0.values().map(|window| &window.bytes)
    }

    fn registered(&self) -> usize {
        let cost = |it: &Window| (it.bytes.end - it.bytes.start) as usize * it.regions.len();
        self.0.values().map(cost).sum()
    }
}

impl Openib {
    /// Opens memory to all peers under the name `id`, if it can be registered.
    ///
    /// # Safety
    /// The memory stays mapped, and peers may change it, until [`Self::close_window`].
    pub(super) unsafe fn open_window(&mut self, id: u32, start: *mut u8, len: usize) -> Keys {
        let mut keys = Keys::default();
        let ports = self.ports.iter().take(keys.len());
        // Each port's registration counts against `ulimit -l`.
        let cost = len.saturating_mul(ports.len());
        if len == 0 || cost > self.config.window_memory - self.windows.registered() {
            return keys;
        }
        let access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
        // SAFETY: the caller's promise, and windows are dropped before the ports.
        let regions = ports.map(|port| unsafe { port.register(start, len, access) });
        if let Ok(regions) = regions.collect::<Result<Vec<_>, _>>() {
            keys.iter_mut().zip(&regions).for_each(|(key, region)| *key = region.get().rkey);
            let bytes = start as u64..start as u64 + len as u64;
            self.windows.0.insert(id, Window { bytes, regions });
        }
        keys
    }

    /// Takes back what [`Self::open_window`] opened, if it did.
    pub(super) fn close_window(&mut self, id: u32) {
        self.windows.0.remove(&id);
    }

    /// The place at `address` in a window of `peer`, once a connection reaches it.
    fn locate(&self, peer: PeerId, window: &Keys, address: u64) -> Option<Remote> {
        let peer = self.peers.get(&peer).filter(|peer| peer.is_ready())?;
        let mut keys = [0; MAX_RAILS];
        for (key, rail) in keys.iter_mut().zip(&peer.rails) {
            let Some(rail) = rail else { continue };
            *key = *window.get(usize::from(rail.remote.index)).filter(|key| **key != 0)?;
        }
        Some(Remote { address, keys })
    }

    /// # Safety
    /// As for [`crate::Transport::try_access`].
    pub(super) unsafe fn access(&mut self, access: Access, token: Token) -> bool {
        let Access { peer, keys, address, direction, local, len } = access;
        let Some(remote) = self.locate(peer, &keys, address) else { return false };
        let access = if direction == Direction::Read { IBV_ACCESS_LOCAL_WRITE } else { 0 };
        let is_long = len >= self.config.limits.bulk;
        self.accesses += 1;
        // SAFETY: the caller's promise.
        unsafe {
            let leases = if is_long { self.register(peer, local, len, access) } else { None };
            let ending = Ending::Access(token);
            self.start_movement(Movement { peer, direction, local, len, leases, remote, ending });
        }
        true
    }
}
