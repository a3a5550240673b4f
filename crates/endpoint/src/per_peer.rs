//! State for the peers that need any.

use ferry_transport::PeerId;

/// A value for each peer, made when it is first needed.
pub(crate) struct PerPeer<T>(Vec<Option<Box<T>>>);

impl<T> Default for PerPeer<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Default> PerPeer<T> {
    #[inline(always)]
    pub(crate) fn get(&self, peer: PeerId) -> Option<&T> {
        self.0.get(peer as usize)?.as_deref()
    }

    #[inline]
    pub(crate) fn of(&mut self, peer: PeerId) -> &mut T {
        if self.0.len() <= peer as usize {
            self.0.resize_with(peer as usize + 1, || None);
        }
        self.0[peer as usize].get_or_insert_default()
    }

    pub(crate) fn forget(&mut self, peer: PeerId) {
        self.0.get_mut(peer as usize).map(Option::take);
    }
}
