//! Which transport reaches each peer, and the dispatch to it.
//!
//! Shared memory is tried in line. Everything else is one call away, so that adding a transport
//! costs the fastest path nothing.

mod arrivals;
mod checksum;
mod choice;
mod departures;
mod detour;
mod report;
mod rest;
mod screen;
mod tally;

pub(crate) use departures::Piece;
pub use rest::Watch;

use crate::PeerId;
use checksum::Checksums;
use ferry_params::Settings;
use ferry_transport::loopback::Loopback;
use ferry_transport::network::Network;
use ferry_transport::sm::{Heap, Neighbour, Owner, SharedMemory};
use ferry_transport::{Transport, WithinHost};
use hashbrown::HashSet;
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Route {
    /// Shared memory, to the rank with this place on the host.
    Local(u16),
    /// The same where every frame is checked: under `pml csum`, or by the [screen].
    CheckedLocal(u16),
    Loopback,
    /// One of [`Router::networks`].
    Network(u8),
    /// Not chosen yet. There is no room until [`Router::next_event`] has read the peer's card.
    Unmet,
}

/// A rank's transports.
pub struct Router {
    settings: Settings,
    routes: Vec<Route>,
    /// The peer at each place on this host.
    locals: Vec<PeerId>,
    /// A number for the host of each process of another job.
    pub(crate) outsider_hosts: Vec<u32>,
    /// Open even when it carries nothing, since a rank also sleeps through it.
    sm: SharedMemory,
    pub(crate) loopback: Loopback,
    /// The best first. The first `published` of them are on this rank's card.
    networks: Vec<Network>,
    published: usize,
    passed_over: Vec<(&'static str, String)>,
    /// Those of them that should have worked, with the place that each would have had and the reason.
    unusable: Vec<(usize, String)>,
    stripes: Stripes,
    detours: detour::Detours,
    tally: tally::Tally,
    has_network: bool,
    /// Unmet peers that something is to be sent to.
    to_meet: VecDeque<PeerId>,
    checksums: Option<Box<Checksums>>,
    screen: Option<Box<screen::Screen>>,
    /// It has either of the two.
    checks_frames: bool,
    /// Where the frame that awaits its release came from.
    delivering: Route,
    /// Whose turn it is to be asked first for an event.
    turn: usize,
    /// Bytes moved by kernel copy or through a mapping, which `sm` itself does not see.
    pub(crate) bytes_copied: u64,
}

/// `btl_tcp_rail_share`: `tcp` as a further rail beside a fabric. Only the fragments of accepted
/// messages take it. They name their receive and offset, so they may arrive in any order.
#[derive(Default)]
struct Stripes {
    /// How many fragments in a hundred take the rail.
    share: usize,
    peers: HashSet<PeerId>,
    /// The rail's place among the networks.
    rail: u8,
    /// Grows by the share with every fragment, and pays for those that take the rail.
    due: usize,
}

/// Evaluates `$call` with `$transport` and `$id` bound to the transport of `$route` and the name of
/// `$peer` there, or else `$unmet`.
macro_rules! dispatch {
    ($router:ident, $route:expr, $peer:expr, |$transport:ident, $id:ident| $call:expr, $unmet:expr) => {
        match $route {
            Route::Local(local) | Route::CheckedLocal(local) => {
                let ($transport, $id) = (&mut $router.sm, PeerId::from(local));
                $call
            }
            Route::Network(index) => {
                let (network, $id) = (&mut $router.networks[usize::from(index)], $peer);
                ferry_transport::on_network!(network, |boxed| {
                    let $transport = &mut **boxed;
                    $call
                })
            }
            Route::Loopback => {
                let ($transport, $id) = (&mut $router.loopback, $peer);
                $call
            }
            Route::Unmet => $unmet,
        }
    };
}
use dispatch;

impl Router {
    /// The place of `peer` on this host, if shared memory is the route to it.
    #[inline(always)]
    pub fn local(&self, peer: PeerId) -> Option<PeerId> {
        match self.routes.get(peer as usize) {
            Some(&Route::Local(local)) => Some(local.into()),
            _ => None,
        }
    }

    /// Whether there is more to watch than shared memory and this rank's frames to itself.
    #[inline(always)]
    pub fn has_network(&self) -> bool {
        self.has_network
    }

    /// The name of the transport that reaches `peer`, once the two have talked.
    pub fn transport_to(&self, peer: PeerId) -> Option<&'static str> {
        self.name_of(match self.route(peer) {
            Route::Network(index) => Route::Network(self.detours.carrier(peer, index.into()) as u8),
            route => route,
        })
    }

    /// Whether a transport other than shared memory may have something to report.
    #[inline(always)]
    pub(crate) fn has_others(&self) -> bool {
        self.has_network || !self.loopback.is_empty()
    }

    /// Whether the frames of shared memory, too, must come through [`Self::next_event`].
    #[inline(always)]
    pub(crate) fn checks_frames(&self) -> bool {
        self.checks_frames
    }

    /// The transport to the ranks of this host, which numbers them by [place](Self::local).
    #[inline(always)]
    pub(crate) fn within_host(&mut self) -> &mut impl WithinHost {
        &mut self.sm
    }

    /// See [`WithinHost::is_quiet`].
    #[inline(always)]
    pub(crate) fn is_host_quiet(&self) -> bool {
        self.sm.is_quiet()
    }

    /// The memory that the host's other ranks can map.
    pub(crate) fn heap(&mut self) -> &mut Heap {
        self.sm.heap()
    }

    /// Access to the private memory of `peer`, if it is on this host and the kernel allows it.
    pub(crate) fn neighbour(&mut self, peer: PeerId) -> Option<Neighbour> {
        self.sm.neighbour(self.local(peer)?)
    }

    /// Whether the host's other ranks may map these bytes of this rank's private memory.
    pub fn can_lend(&self, start: *const u8, len: usize) -> bool {
        self.sm.can_lend(start, len)
    }

    /// The way to map the private memory of `peer`, if it is on this host and both have XPMEM.
    pub fn owner(&mut self, peer: PeerId) -> Option<Owner<'_>> {
        self.sm.owner(self.local(peer)?)
    }

    #[inline(always)]
    pub(crate) fn peer_of_local(&self, local: PeerId) -> PeerId {
        self.locals[local as usize]
    }

    #[inline(always)]
    fn route(&self, peer: PeerId) -> Route {
        self.routes[peer as usize]
    }

    fn name_of(&self, route: Route) -> Option<&'static str> {
        match route {
            Route::Local(_) | Route::CheckedLocal(_) => Some(self.sm.name()),
            Route::Loopback => Some(self.loopback.name()),
            Route::Network(index) => Some(self.networks[usize::from(index)].name()),
            Route::Unmet => None,
        }
    }

    #[inline]
    fn is_checked(&self, peer: PeerId) -> bool {
        self.checksums.as_ref().is_some_and(|checksums| checksums.covers(peer))
            && self.route(peer) != Route::Loopback
    }

    #[inline(always)]
    fn is_striped(&self, peer: PeerId) -> bool {
        self.stripes.share > 0 && self.stripes.peers.contains(&peer)
    }
}
