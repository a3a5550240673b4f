//! The networks, for callers that go to one directly.

use super::network::Network;
use super::tally::Tally;
use super::{Route, Router};
use crate::PeerId;
use ferry_transport::mtl::Mtl;
use ferry_transport::openib::Openib;
use ferry_transport::tcp::Tcp;
use ferry_transport::{Header, Token};

/// The counts of a route, which such a caller keeps as the router would.
pub(crate) struct Books<'a> {
    peer: PeerId,
    bytes_sent: &'a mut u64,
    tally: &'a mut Tally,
}

impl Router {
    /// The MTL that reaches `peer`, unless frames must be checked or shared with `tcp`.
    #[inline(always)]
    pub(crate) fn sole_mtl(&mut self, peer: PeerId) -> Option<(&mut Mtl, Books<'_>)> {
        let is_plain = self.checksums.is_none() && !self.is_striped(peer);
        self.mtl(peer).filter(|_| is_plain)
    }

    /// The MTL that reaches `peer`.
    #[inline(always)]
    pub(crate) fn mtl(&mut self, peer: PeerId) -> Option<(&mut Mtl, Books<'_>)> {
        let Route::Network(index) = self.routes[peer as usize] else { return None };
        let opened = &mut self.networks[usize::from(index)];
        let Network::Mtl(mtl) = &mut opened.network else { return None };
        Some((mtl, Books { peer, bytes_sent: &mut opened.bytes_sent, tally: &mut self.tally }))
    }

    /// `tcp`, if it alone reaches `peer` and frames need not be checked.
    #[inline(always)]
    pub(crate) fn sole_tcp(&mut self, peer: PeerId) -> Option<(&mut Tcp, Books<'_>)> {
        let Route::Network(index) = self.routes[peer as usize] else { return None };
        let opened =
            self.networks.get_mut(usize::from(index)).filter(|_| self.checksums.is_none())?;
        let Network::Tcp(tcp) = &mut opened.network else { return None };
        Some((tcp, Books { peer, bytes_sent: &mut opened.bytes_sent, tally: &mut self.tally }))
    }

    /// Has an MTL read a fragment where it is. `None` if there is no such MTL, and otherwise
    /// whether there was room. One that `can_wait` is not copied merely to queue it.
    ///
    /// # Safety
    /// As for [`Mtl::try_send_from`].
    #[inline(never)]
    pub(crate) unsafe fn try_lend(
        &mut self,
        peer: PeerId,
        header: Header,
        payload: *const [u8],
        can_wait: bool,
    ) -> Option<bool> {
        let (mtl, mut books) = self.sole_mtl(peer)?;
        let is_due = !can_wait || !mtl.is_congested(peer);
        // SAFETY: the caller's promise.
        let is_sent = is_due && unsafe { mtl.try_send_from(peer, header, payload) };
        if is_sent {
            books.sent_frame(payload.len());
        }
        Some(is_sent)
    }

    /// `openib`, if it is the first choice and nothing must be checked, and the books for `peer`.
    pub(crate) fn rdma(&mut self, peer: PeerId) -> Option<(&mut Openib, Books<'_>)> {
        let opened = self.networks.first_mut().filter(|_| self.checksums.is_none())?;
        let Network::Openib(openib) = &mut opened.network else { return None };
        Some((openib, Books { peer, bytes_sent: &mut opened.bytes_sent, tally: &mut self.tally }))
    }
}

impl Books<'_> {
    #[inline]
    pub(crate) fn sent_frame(&mut self, len: usize) {
        *self.bytes_sent += len as u64;
        self.tally.count_sent(self.peer);
    }

    #[inline]
    pub(crate) fn received_frame(&mut self, sender: PeerId) {
        self.tally.count_received(sender);
    }

    /// Data that waits for its receive is not under way, or no deadlock over it could be seen.
    pub(crate) fn pushed(&mut self, token: Token, len: usize) {
        *self.bytes_sent += len as u64;
        self.tally.pushes.insert(token, self.peer);
    }

    /// The library's word to the sender that it is done counts as a frame.
    pub(crate) fn accepted_push(&mut self, token: Token) {
        self.tally.bulks.insert(token, self.peer);
        self.tally.count_sent(self.peer);
    }

    pub(crate) fn began_access(&mut self, token: Token, len: usize) {
        *self.bytes_sent += len as u64;
        self.tally.bulks.insert(token, self.peer);
    }
}
