//! Which transport reaches each peer, and the dispatch to it.
//!
//! Shared memory is tried in line. Everything else is one call away, so that adding a transport
//! costs the fastest path nothing.

use crate::{PeerId, Result, error};
use ferry_bootstrap::Job;
use ferry_params::Settings;
use ferry_transport::loopback::Loopback;
use ferry_transport::sim::Simulated;
use ferry_transport::sm::SharedMemory;
use ferry_transport::{BulkKey, Event, Header, Idle, Limits, Token, Transport};
use smallvec::SmallVec;
use std::os::fd::RawFd;
use std::time::Duration;

/// Smaller fragments than this cost more than their overlap gains.
const MIN_PIPELINED_FRAGMENT: usize = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Route {
    /// Shared memory, to the rank with this place on the host.
    Local(u16),
    Loopback,
    Simulated,
}

pub(crate) struct Router {
    routes: Vec<Route>,
    /// The peer at each place on this host.
    locals: Vec<PeerId>,
    /// Open even when it carries nothing, since a rank also sleeps through it.
    pub(crate) sm: SharedMemory,
    pub(crate) loopback: Loopback,
    simulated: Option<(Simulated, u32)>,
    /// Where the frame that awaits its release came from.
    delivering: Route,
    whole_limit: usize,
}

/// What a sleeping rank must watch beside shared memory.
#[derive(Default)]
pub(crate) struct Watch {
    pub(crate) fds: SmallVec<[RawFd; 4]>,
    pub(crate) timeout: Option<Duration>,
}

/// Evaluates `$call` with `$transport` and `$id` bound to the transport of `$peer` and its name there.
macro_rules! dispatch {
    ($router:ident, $peer:ident, |$transport:ident, $id:ident| $call:expr) => {
        match ($router.routes[$peer as usize], &mut $router.simulated) {
            (Route::Local(local), _) => {
                let ($transport, $id) = (&mut $router.sm, PeerId::from(local));
                $call
            }
            (Route::Simulated, Some(($transport, _))) => {
                let $id = $peer;
                $call
            }
            _ => {
                let ($transport, $id) = (&mut $router.loopback, $peer);
                $call
            }
        }
    };
}

impl Router {
    /// Opens the transports and waits until all ranks have.
    pub(crate) fn open(job: &mut Job, settings: &Settings) -> Result<Self> {
        let mut router = Self::local_only(job, settings)?;
        if job.host_count() > 1 {
            return Err(error!(
                Other,
                "the job spans {} hosts, and no transport joins them",
                job.host_count()
            ));
        }
        job.exchange(&[0]).map_err(|cause| error!(Other, "{cause}"))?;
        router.routes = (0..job.size()).map(|rank| Route::Local(rank as u16)).collect();
        router.routes[job.rank() as usize] = Route::Loopback;
        Ok(router)
    }

    /// Rank `me` of `size` on a simulated network, with `per_host` ranks on each pretended host.
    pub(crate) fn simulated(
        job: &mut Job,
        settings: &Settings,
        endpoint: Simulated,
        me: PeerId,
        size: u32,
        per_host: u32,
    ) -> Result<Self> {
        let routes = (0..size)
            .map(|peer| if peer == me { Route::Loopback } else { Route::Simulated })
            .collect();
        Ok(Self {
            routes,
            simulated: Some((endpoint, per_host)),
            ..Self::local_only(job, settings)?
        })
    }

    fn local_only(job: &mut Job, settings: &Settings) -> Result<Self> {
        let file = job.shared_memory().map_err(|cause| error!(Other, "{cause}"))?;
        let locals = job.local_ranks().to_vec();
        let place = locals.partition_point(|&rank| rank < job.rank()) as u32;
        let sm = SharedMemory::open(
            file,
            job.id() ^ u64::from(locals[0]),
            place,
            locals.len(),
            settings,
        )
        .map_err(|cause| {
            error!(NoMem, "cannot map shared memory for {} ranks: {cause}", locals.len())
        })?;
        let limits = sm.limits(place);
        let whole_limit = limits.eager.min(limits.fragment).min(MIN_PIPELINED_FRAGMENT);
        Ok(Self {
            routes: Vec::new(),
            locals,
            sm,
            loopback: Loopback::default(),
            simulated: None,
            delivering: Route::Loopback,
            whole_limit,
        })
    }

    /// The place of `peer` on this host, if shared memory is the route to it.
    #[inline(always)]
    pub(crate) fn local(&self, peer: PeerId) -> Option<PeerId> {
        match self.routes.get(peer as usize) {
            Some(&Route::Local(local)) => Some(local.into()),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn peer_of_local(&self, local: PeerId) -> PeerId {
        self.locals[local as usize]
    }

    pub(crate) fn host_of(&self, job: &Job, peer: PeerId) -> u32 {
        self.simulated.as_ref().map_or_else(|| job.host_of(peer), |(_, per_host)| peer / per_host)
    }

    #[inline]
    pub(crate) fn limits(&mut self, peer: PeerId) -> Limits {
        dispatch!(self, peer, |transport, id| transport.limits(id))
    }

    /// The size in which to cut a message of `len` bytes. On shared memory several small
    /// fragments let the receiver's copy overlap the sender's.
    #[inline]
    pub(crate) fn fragment_size(&mut self, peer: PeerId, len: usize) -> usize {
        let largest = self.limits(peer).fragment;
        if self.local(peer).is_some() {
            (len / 8).next_power_of_two().max(MIN_PIPELINED_FRAGMENT).min(largest)
        } else {
            largest
        }
    }

    /// Sends a message that is small enough to be eager and to need no cutting. Messages to this
    /// rank itself are left to the caller.
    #[inline(always)]
    pub(crate) fn try_send_whole(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        match self.routes[peer as usize] {
            Route::Local(local) => {
                len <= self.whole_limit && self.sm.try_send(local.into(), header, len, fill)
            }
            Route::Loopback => false,
            _ => self.try_send_whole_elsewhere(peer, header, len, fill),
        }
    }

    #[inline(never)]
    fn try_send_whole_elsewhere(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let limits = self.limits(peer);
        len <= limits.eager.min(limits.fragment) && self.try_send(peer, header, len, fill)
    }

    #[inline]
    pub(crate) fn try_send(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        dispatch!(self, peer, |transport, id| transport.try_send(id, header, len, fill))
    }

    /// # Safety
    /// As for [`Transport::expect_bulk`].
    pub(crate) unsafe fn expect_bulk(
        &mut self,
        peer: PeerId,
        token: Token,
        buffer: *mut u8,
        len: usize,
    ) -> Option<BulkKey> {
        // SAFETY: the caller's promise.
        unsafe {
            dispatch!(self, peer, |transport, id| transport.expect_bulk(id, token, buffer, len))
        }
    }

    /// # Safety
    /// As for [`Transport::send_bulk`].
    pub(crate) unsafe fn send_bulk(
        &mut self,
        peer: PeerId,
        token: Token,
        key: BulkKey,
        data: *const u8,
        len: usize,
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            dispatch!(self, peer, |transport, id| transport.send_bulk(id, token, key, data, len))
        }
    }

    /// Whether a transport other than shared memory may have something to report.
    #[inline(always)]
    pub(crate) fn has_others(&self) -> bool {
        self.has_network() || !self.loopback.is_empty()
    }

    /// Whether any transport beyond this host's memory is open.
    #[inline(always)]
    pub(crate) fn has_network(&self) -> bool {
        self.simulated.is_some()
    }

    /// The next event of a transport other than shared memory.
    pub(crate) fn next_event(&mut self, _job: &mut Job) -> Option<Event> {
        let (route, event) = match self.loopback.next_event() {
            Some(event) => (Route::Loopback, event),
            None => (Route::Simulated, self.simulated.as_mut()?.0.next_event()?),
        };
        self.delivering = route;
        Some(event)
    }

    /// Releases the frame that [`Self::next_event`] returned.
    pub(crate) fn release(&mut self) {
        if self.delivering == Route::Loopback {
            self.loopback.release();
        }
    }

    /// See [`Transport::holds_frames`].
    pub(crate) fn holds_frames(&self) -> bool {
        false
    }

    /// See [`Transport::is_drained`].
    pub(crate) fn is_drained(&self) -> bool {
        self.loopback.is_empty()
    }

    /// What to watch while asleep, or `None` if there is work to do.
    pub(crate) fn idle(&mut self) -> Option<Watch> {
        let mut watch = Watch::default();
        for idle in
            [Some(self.loopback.idle()), self.simulated.as_mut().map(|(network, _)| network.idle())]
                .into_iter()
                .flatten()
        {
            let Idle::Until { fd, timeout } = idle else { return None };
            watch.fds.extend(fd);
            watch.shorten(timeout);
        }
        Some(watch)
    }
}

impl Watch {
    pub(crate) fn shorten(&mut self, timeout: Option<Duration>) {
        self.timeout = self.timeout.into_iter().chain(timeout).min();
    }
}
