//! Reaching a peer's memory with no help from it.

use crate::{CommId, Endpoint, PeerId, RequestId, Work};
use ferry_transport::Access;
use ferry_transport::sm::Neighbour;

impl Endpoint {
    /// Access to the private memory of `peer`, if it is on this host and that is allowed.
    pub fn neighbour(&mut self, peer: PeerId) -> Option<Neighbour> {
        self.single_copy.is_allowed().then(|| self.router.neighbour(peer))?
    }

    /// Has an adapter read or write memory that its owner has [exposed](crate::Router::expose).
    /// `None` if there is no such way.
    ///
    /// # Safety
    /// The local bytes are lent until the request is complete.
    pub unsafe fn start_access(&mut self, access: Access) -> Option<RequestId> {
        self.router.has_network().then_some(())?;
        let id = self.new_request(CommId::SELF, Work::Other(None));
        // SAFETY: the caller's promise.
        let is_started = unsafe { self.router.try_access(access, id.bits()) };
        if !is_started {
            self.requests.table.remove(id);
        }
        is_started.then_some(id)
    }
}
