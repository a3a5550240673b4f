//! The sizes at which the protocol changes, which depend on the library and on the way to a peer.

use ferry_params::{Settings, fabric};

use super::Mtl;
use super::tagged::Advice;
use crate::{Limits, MIN_FRAGMENT, PeerId};

#[derive(Clone, Copy)]
pub struct Sizes {
    pub limits: Limits,
    /// The largest message that is best sent as one frame. It may exceed [`Limits::fragment`].
    pub whole: usize,
    /// Larger contiguous messages are [pushed](super::pushes).
    pub unpushed: usize,
}

impl Sizes {
    /// For peers across a fabric, those in the library's shared memory, and those to which a send is
    /// [costly](super::pace).
    pub fn all(advice: Advice, has_handler: bool, settings: &Settings) -> [Self; 3] {
        let Advice { mut eager, mut fragment, mut longest, most } = advice;
        if settings.is_set(&fabric::MTL_EAGER_LIMIT) {
            eager = settings.get(&fabric::MTL_EAGER_LIMIT);
        }
        if settings.is_set(&fabric::MTL_FRAGMENT_SIZE) {
            fragment = settings.get(&fabric::MTL_FRAGMENT_SIZE).min(most);
            longest = fragment;
        }
        let cut = |fragment: usize, whole: usize| Self {
            limits: Limits { fragment: fragment - fragment % MIN_FRAGMENT, eager, bulk: eager + 1 },
            whole: whole.min(eager),
            unpushed: whole.min(eager),
        };
        if !has_handler {
            return [cut(fragment, longest); 3];
        }
        // Fragments that a handler receives are copied no more often than the library's own.
        let far = Self { unpushed: eager, ..cut(fragment, fragment) };
        // The receiver chooses between fragments and bulk, so nothing may leave before it has.
        let near = Self { unpushed: usize::MAX, ..far };
        [far, near, cut(longest, longest)]
    }
}

impl Mtl {
    #[inline(always)]
    pub(super) fn sizes(&self, rank: PeerId) -> &Sizes {
        let peer = &self.peers[rank as usize];
        match (peer.pace.is_costly(), peer.shares_host) {
            (true, _) => &self.costly,
            (false, true) => &self.near,
            (false, false) => &self.far,
        }
    }
}
