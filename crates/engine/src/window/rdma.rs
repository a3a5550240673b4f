//! Contiguous puts and gets that an adapter carries out, with no order for the target to serve.

use super::order::Place;
use super::{Remote, WinId};
use crate::{Buffer, CommId, Engine};
use ferry_transport::openib::{Direction, WindowKeys};

impl Engine {
    /// Registers this rank's memory, if another host may reach it that way.
    pub(super) fn open_to_adapters(&mut self, id: WinId) -> WindowKeys {
        let window = &self.windows.table[id];
        let (own, is_near_all) =
            (window.own, window.group.iter().all(|peer| self.is_near(window.flavor, peer)));
        match self.router.rdma(self.me).filter(|_| !is_near_all) {
            // SAFETY: the memory is lent to the window, whose closing takes it back.
            Some((openib, _)) => unsafe { openib.open_window(id.bits(), own.base, own.size) },
            None => WindowKeys::default(),
        }
    }

    pub(super) fn close_to_adapters(&mut self, id: WinId) {
        if let Some((openib, _)) = self.router.rdma(self.me) {
            openib.close_window(id.bits());
        }
    }

    /// `None` leaves the access to an order.
    pub(super) fn access_by_rdma(
        &mut self,
        direction: Direction,
        origin: &Buffer,
        at: Remote,
        place: &Place,
    ) -> Option<()> {
        let target = self.win(at.window).target_mut(at.rank);
        let (peer, keys, address) = (target.peer, target.keys, target.address);
        let local = origin.dense().filter(|_| place.layout.is_none())?;
        let address = address.wrapping_add_signed(place.offset) as u64;
        let remote = self.router.rdma(peer)?.0.locate(peer, &keys, address)?;
        let request = self.new_request(CommId::SELF, None);
        let (openib, mut books) = self.router.rdma(peer)?;
        // SAFETY: the origin has room, and is lent until a synchronising call has seen the request end.
        unsafe { openib.access((peer, remote), direction, request.bits(), local, place.len) };
        books.began_access(request.bits(), place.len);
        let target = self.win(at.window).target_mut(at.rank);
        target.is_quiet = false;
        target.pending.push_back(request);
        Some(())
    }
}
