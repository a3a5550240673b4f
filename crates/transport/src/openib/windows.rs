//! Memory that peers read and write with no help from its owner.

use hashbrown::HashMap;

use super::Openib;
use super::card::MAX_RAILS;
use super::objects::Owned;
use super::rdma::{Direction, Ending, Movement, Remote};
use super::sys::{IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_READ, IBV_ACCESS_REMOTE_WRITE, Region};
use crate::{PeerId, Token};

/// A window's key at each of its owner's first ports, or zero.
pub type WindowKeys = [u32; MAX_RAILS];

/// The size and registrations of each open window.
#[derive(Default)]
pub struct Windows(HashMap<u32, (usize, Vec<Owned<Region>>)>);

impl Openib {
    /// Opens memory to all peers under the name `id`, if it can be registered.
    ///
    /// # Safety
    /// The memory stays mapped, and peers may change it, until [`Self::close_window`].
    pub unsafe fn open_window(&mut self, id: u32, start: *mut u8, len: usize) -> WindowKeys {
        let (mut keys, ports) = (WindowKeys::default(), self.ports.iter().take(MAX_RAILS));
        // Each port's registration counts against `ulimit -l`.
        let cost = len.saturating_mul(ports.len());
        let spent: usize = self.windows.0.values().map(|(cost, _)| cost).sum();
        if len == 0 || cost > self.config.window_memory - spent {
            return keys;
        }
        let access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
        // SAFETY: the caller's promise, and windows are dropped before the ports.
        let regions = ports.map(|port| unsafe { port.register(start, len, access) });
        if let Ok(regions) = regions.collect::<Result<Vec<_>, _>>() {
            keys.iter_mut().zip(&regions).for_each(|(key, region)| *key = region.get().rkey);
            self.windows.0.insert(id, (cost, regions));
        }
        keys
    }

    /// Takes back what [`Self::open_window`] opened, if it did.
    pub fn close_window(&mut self, id: u32) {
        self.windows.0.remove(&id);
    }

    /// The place at `address` in a window of `peer`, once a connection reaches it.
    pub fn locate(&self, peer: PeerId, window: &WindowKeys, address: u64) -> Option<Remote> {
        let peer = self.peers.get(&peer).filter(|peer| peer.is_ready())?;
        let mut keys = [0; MAX_RAILS];
        for (key, rail) in keys.iter_mut().zip(&peer.rails) {
            let Some(rail) = rail else { continue };
            *key = *window.get(usize::from(rail.remote.index)).filter(|key| **key != 0)?;
        }
        Some(Remote { address, keys })
    }

    /// Moves `len` bytes, at least one, between `local` and a place that [`Self::locate`] gave.
    ///
    /// # Safety
    /// The local bytes are lent until [`crate::Event::Accessed`] returns `token`.
    pub unsafe fn access(
        &mut self,
        (peer, remote): (PeerId, Remote),
        direction: Direction,
        token: Token,
        local: *mut u8,
        len: usize,
    ) {
        let access = if direction == Direction::Read { IBV_ACCESS_LOCAL_WRITE } else { 0 };
        let is_long = len >= self.config.limits.bulk;
        self.accesses += 1;
        // SAFETY: the caller's promise.
        unsafe {
            let leases = if is_long { self.register(peer, local, len, access) } else { None };
            let ending = Ending::Access(token);
            self.start_movement(Movement { peer, direction, local, len, leases, remote, ending });
        }
    }
}
