//! Which transport reaches each peer, and the dispatch to it.
//!
//! Shared memory is tried in line. Everything else is one call away, so that adding a transport
//! costs the fastest path nothing.

mod checksum;
mod choice;
mod direct;
mod fabrics;
mod network;
mod report;
mod stripes;
mod tally;

use crate::p2p::Landing;
use crate::{Buffer, PeerId, Plain, Result, error};
use checksum::Checksums;
use ferry_bootstrap::Job;
use ferry_params::Settings;
use ferry_transport::loopback::Loopback;
use ferry_transport::sim::Simulated;
use ferry_transport::sm::{Fragment, MIN_PACED, SharedMemory, copy_bytes};
use ferry_transport::{
    BulkKey, Event, Frame, Header, Idle, Limits, MIN_FRAGMENT, Token, Transport,
};
use network::{Fabric, Network, on_network};
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::os::fd::RawFd;
use std::time::Duration;

/// Smaller fragments than this cost more than their overlap gains.
const MIN_PIPELINED_FRAGMENT: usize = 8 << 10;
/// Up to this size, the short cuts for a single frame gain more than overlap would.
const MAX_WHOLE: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Route {
    /// Shared memory, to the rank with this place on the host.
    Local(u16),
    /// The same under `pml csum`, which takes none of the short cuts.
    CheckedLocal(u16),
    Loopback,
    /// One of [`Router::networks`].
    Network(u8),
    /// Not chosen yet. There is no room until [`Router::next_event`] has read the peer's card.
    Unmet,
}

pub(crate) struct Router {
    routes: Vec<Route>,
    /// The peer at each place on this host.
    locals: Vec<PeerId>,
    /// Open even when it carries nothing, since a rank also sleeps through it.
    pub(crate) sm: SharedMemory,
    pub(crate) loopback: Loopback,
    /// The best first. The first `published` of them are on this rank's card.
    networks: Vec<Opened>,
    published: usize,
    passed_over: Vec<(&'static str, String)>,
    /// Those of them that should have worked, with the reasons.
    unusable: Vec<String>,
    stripes: stripes::Stripes,
    tally: tally::Tally,
    has_network: bool,
    /// Unmet peers that something is to be sent to.
    to_meet: VecDeque<PeerId>,
    checksums: Option<Box<Checksums>>,
    /// Where the frame that awaits its release came from.
    delivering: Route,
    /// Whose turn it is to be asked first for an event.
    turn: usize,
    whole_limit: usize,
    /// In the simulator, how many ranks pretend to share a host.
    pretended_host_size: Option<u32>,
    /// Bytes moved by kernel copy, which `sm` itself does not see.
    pub(crate) bytes_copied: u64,
}

struct Opened {
    network: Network,
    bytes_sent: u64,
}

/// What a sleeping rank must watch beside shared memory.
#[derive(Default)]
pub(crate) struct Watch {
    pub(crate) fds: SmallVec<[RawFd; 4]>,
    pub(crate) timeout: Option<Duration>,
}

/// Evaluates `$call` with `$transport` and `$id` bound to the transport of `$peer` and its name
/// there, or else `$unmet`.
macro_rules! dispatch {
    ($router:ident, $peer:ident, |$transport:ident, $id:ident| $call:expr, $unmet:expr) => {
        match $router.routes[$peer as usize] {
            Route::Local(local) | Route::CheckedLocal(local) => {
                let ($transport, $id) = (&mut $router.sm, PeerId::from(local));
                $call
            }
            Route::Network(index) => {
                let $id = $peer;
                on_network!(&mut $router.networks[usize::from(index)].network, |$transport| $call)
            }
            Route::Loopback => {
                let ($transport, $id) = (&mut $router.loopback, $peer);
                $call
            }
            Route::Unmet => $unmet,
        }
    };
}

impl Router {
    /// Rank `me` of `size` on a simulated network, with `per_host` ranks on each pretended host.
    pub(crate) fn simulated(
        job: &mut Job,
        settings: &Settings,
        endpoint: Simulated,
        me: PeerId,
        size: u32,
        per_host: u32,
    ) -> Result<Self> {
        let mut router = Self::local_only(job, settings)?;
        let network = router.add_network(Network::Simulated(Box::new(endpoint)));
        router.routes = vec![Route::Network(network); size as usize];
        router.routes[me as usize] = Route::Loopback;
        router.pretended_host_size = Some(per_host);
        Ok(router)
    }

    fn local_only(job: &mut Job, settings: &Settings) -> Result<Self> {
        let file = job.shared_memory().map_err(|cause| error!(Other, "{cause}"))?;
        let locals = job.local_ranks().to_vec();
        let place = locals.partition_point(|&rank| rank < job.rank()) as u32;
        let mut sm = SharedMemory::open(
            file,
            job.id() ^ u64::from(locals[0]),
            place,
            locals.len(),
            settings,
        )
        .map_err(|cause| {
            error!(NoMem, "cannot map shared memory for {} ranks: {cause}", locals.len())
        })?;
        sm.share_core(job.is_crowded());
        if locals.len() > 1 {
            sm.touch_pool();
        }
        let limits = sm.limits(place);
        let whole_limit = limits.eager.min(limits.fragment).min(MAX_WHOLE);
        Ok(Self {
            routes: Vec::new(),
            locals,
            sm,
            loopback: Loopback::default(),
            networks: Vec::new(),
            published: 0,
            passed_over: Vec::new(),
            unusable: Vec::new(),
            stripes: stripes::Stripes::default(),
            tally: tally::Tally::default(),
            has_network: false,
            to_meet: VecDeque::new(),
            checksums: None,
            turn: 0,
            pretended_host_size: None,
            bytes_copied: 0,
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

    pub(crate) fn is_simulated(&self) -> bool {
        self.pretended_host_size.is_some()
    }

    pub(crate) fn host_of(&self, job: &Job, peer: PeerId) -> u32 {
        match self.pretended_host_size {
            Some(size) => peer / size,
            None if peer < job.size() => job.host_of(peer),
            None => peer,
        }
    }

    #[inline]
    pub(crate) fn limits(&mut self, peer: PeerId) -> Limits {
        match self.routes[peer as usize] {
            Route::Local(local) => self.sm.limits(local.into()),
            _ => self.limits_elsewhere(peer),
        }
    }

    fn limits_elsewhere(&mut self, peer: PeerId) -> Limits {
        // Nothing can be sent under these, so they only need to be valid.
        let unmet = Limits { fragment: 2 * MIN_FRAGMENT, eager: 0, bulk: usize::MAX };
        let limits = dispatch!(self, peer, |transport, id| transport.limits(id), unmet);
        if self.is_checked(peer) {
            Checksums::narrow(limits)
        } else if self.is_striped(peer) {
            Limits { bulk: usize::MAX, ..limits }
        } else {
            limits
        }
    }

    #[inline]
    fn is_checked(&self, peer: PeerId) -> bool {
        self.checksums.as_ref().is_some_and(|checksums| checksums.covers(peer))
            && self.routes[peer as usize] != Route::Loopback
    }

    /// The size in which to cut a message. On shared memory, fragments let the receiver's copy
    /// overlap the sender's, but each costs a few passages of a cache line. So only data that is
    /// slow to pack is cut finely.
    #[inline]
    pub(crate) fn fragment_size(&mut self, peer: PeerId, data: &Buffer) -> usize {
        let largest = self.limits(peer).fragment;
        if self.local(peer).is_some() {
            let pieces = if data.dense().is_some() { 2 } else { 8 };
            (data.len() / pieces).next_power_of_two().max(MIN_PIPELINED_FRAGMENT).min(largest)
        } else {
            largest
        }
    }

    /// Whether [`Self::local`] knows any peer, and the smallest messages to it need not wait.
    pub(crate) fn sends_tiny_locally(&self) -> bool {
        self.whole_limit >= MIN_FRAGMENT
            && self.locals.iter().any(|&peer| self.local(peer).is_some())
    }

    /// The same as [`Self::try_send_whole`], for contiguous data to the host's rank `local`.
    #[inline(always)]
    pub(crate) fn try_send_local(&mut self, local: PeerId, header: Header, data: Plain) -> bool {
        let (from, len) = (data.base().cast_const(), data.len());
        // SAFETY: the transport gives room for `len` bytes.
        let fill = move |room| unsafe { copy_bytes(from, room, len) };
        if len > self.whole_limit {
            false
        } else if len <= MIN_FRAGMENT
            && self.sm.try_send_tiny(local, header, data.bytes()).is_some()
        {
            true
        } else if len < MIN_PACED {
            self.sm.try_send(local, header, len, fill)
        } else {
            // SAFETY: the data is lent for this call.
            unsafe {
                self.sm.try_send_fragment(
                    local,
                    header,
                    Fragment { len, source: Some(from), key: None },
                    fill,
                )
            }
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
        if let Some((mtl, mut books)) = self.sole_mtl(peer) {
            let is_sent = len <= mtl.whole_limit(peer) && mtl.try_send(peer, header, len, fill);
            if is_sent {
                books.sent_frame(len);
            }
            return is_sent;
        }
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
        match self.routes[peer as usize] {
            Route::Local(local) => self.sm.try_send(local.into(), header, len, fill),
            _ if self.is_checked(peer) => self.try_send_checked(peer, header, len, fill),
            _ => self.try_send_plain(peer, header, len, fill),
        }
    }

    #[inline(never)]
    fn try_send_checked(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let Some(mut checksums) = self.checksums.take() else { return false };
        let is_sent = self.try_send_plain(peer, header, Checksums::sealed_len(len), |room| {
            let sealed = checksums.seal(peer, &header, len, fill);
            // SAFETY: the transport gives room for the sealed length.
            unsafe { room.copy_from_nonoverlapping(sealed.as_ptr(), sealed.len()) }
        });
        self.checksums = Some(checksums);
        is_sent
    }

    #[inline(never)]
    fn try_send_plain(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let is_sent =
            dispatch!(self, peer, |transport, id| transport.try_send(id, header, len, fill), {
                self.to_meet.push_back(peer);
                false
            });
        if self.count_sent(peer, is_sent, len) {
            self.tally.count_sent(peer);
        }
        is_sent
    }

    /// True if a network has taken the bytes.
    #[inline]
    fn count_sent(&mut self, peer: PeerId, is_sent: bool, len: usize) -> bool {
        if is_sent && let Route::Network(index) = self.routes[peer as usize] {
            self.networks[usize::from(index)].bytes_sent += len as u64;
            return true;
        }
        false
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
        let key = unsafe {
            dispatch!(
                self,
                peer,
                |transport, id| transport.expect_bulk(id, token, buffer, len),
                None
            )
        };
        key.inspect(|_| _ = self.tally.bulks.insert(token, peer))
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
        let is_started = unsafe {
            dispatch!(
                self,
                peer,
                |transport, id| transport.send_bulk(id, token, key, data, len),
                false
            )
        };
        if self.count_sent(peer, is_started, len) {
            self.tally.bulks.insert(token, peer);
        }
        is_started
    }

    /// Whether a transport other than shared memory may have something to report.
    #[inline(always)]
    pub(crate) fn has_others(&self) -> bool {
        self.has_network() || !self.loopback.is_empty()
    }

    /// Whether [`Self::next_event`] has more to watch than this rank's frames to itself.
    #[inline(always)]
    pub(crate) fn has_network(&self) -> bool {
        self.has_network
    }

    /// Whether the frames of shared memory, too, must come through [`Self::next_event`].
    #[inline(always)]
    pub(crate) fn checks_frames(&self) -> bool {
        self.checksums.is_some()
    }

    /// The next event of a transport that is not polled in line. Frames may go to `landing`
    /// instead.
    pub(crate) fn next_event(&mut self, job: &mut Job, landing: &mut Landing) -> Option<Event> {
        while let Some(peer) = self.to_meet.pop_front() {
            if let Err(why) = self.meet(job, peer) {
                return Some(Event::Lost(peer, why.into()));
            }
        }
        if let Some(event) = self.loopback.next_event() {
            self.delivering = Route::Loopback;
            return Some(event);
        }
        let sources = self.networks.len() + usize::from(self.checks_frames());
        let event = (0..sources).find_map(|_| {
            self.turn = if self.turn + 1 < sources { self.turn + 1 } else { 0 };
            self.poll_source(self.turn, landing)
        })?;
        let Event::Frame(frame) = event else { return Some(event) };
        if self.routes[frame.peer as usize] == Route::Unmet
            && let Err(why) = self.meet(job, frame.peer)
        {
            return Some(Event::Lost(frame.peer, why.into()));
        }
        match self.checksums.as_mut().filter(|checksums| checksums.covers(frame.peer)) {
            None => Some(event),
            Some(checksums) => {
                Some(checksums.open(frame).map_or_else(|| self.damage(frame.peer), Event::Frame))
            }
        }
    }

    /// Asks one of the networks, or after them shared memory.
    #[inline]
    fn poll_source(&mut self, source: usize, landing: &mut Landing) -> Option<Event> {
        if let Some(opened) = self.networks.get_mut(source) {
            self.delivering = Route::Network(source as u8);
            let mut land = |frame: &Frame| {
                landing.take(frame).then(|| self.tally.count_received(frame.peer))?;
                Some(landing.has_posted_receives())
            };
            let event = match &mut opened.network {
                Network::Mtl(mtl) if self.checksums.is_none() => {
                    mtl.offer_frames(1, |frame| land(frame).is_some());
                    mtl.waiting_event()
                }
                Network::Tcp(tcp) if self.checksums.is_none() => tcp.next_event_after(land),
                other => on_network!(other, |network| network.next_event()),
            }?;
            match &event {
                Event::Frame(frame) => self.tally.count_received(frame.peer),
                Event::BulkSent(token) | Event::BulkReceived(token, _) | Event::Accessed(token) => {
                    self.tally.end_transfer(*token);
                }
                _ => {}
            }
            return Some(event);
        }
        let Some(Event::Frame(mut frame)) = self.sm.next_event() else { return None };
        self.delivering = Route::CheckedLocal(frame.peer as u16);
        frame.peer = self.peer_of_local(frame.peer);
        Some(Event::Frame(frame))
    }

    #[cold]
    fn damage(&self, peer: PeerId) -> Event {
        let transport = self.name_of(self.delivering).unwrap_or_default();
        let why = format!(
            "pml csum: the {transport} transport delivered data that differs from what was sent; \
             none of it reached the program"
        );
        Event::Lost(peer, why.into())
    }

    /// Releases the frame that [`Self::next_event`] returned.
    pub(crate) fn release(&mut self) {
        match self.delivering {
            Route::Network(index) => {
                on_network!(&mut self.networks[usize::from(index)].network, |network| network
                    .release())
            }
            Route::Loopback => self.loopback.release(),
            _ => self.sm.release(),
        }
    }

    /// See [`Transport::holds_frames`].
    pub(crate) fn holds_frames(&self) -> bool {
        let holds =
            |opened: &Opened| on_network!(&opened.network, |network| network.holds_frames());
        !self.to_meet.is_empty() || self.networks.iter().any(holds)
    }

    /// See [`Transport::end_bursts`].
    #[inline(never)]
    pub(crate) fn end_bursts(&mut self) {
        for opened in &mut self.networks {
            on_network!(&mut opened.network, |network| network.end_bursts());
        }
    }

    /// Called before the last wait for [`Self::is_drained`].
    pub(crate) fn begin_leaving(&mut self) {
        for opened in &mut self.networks {
            on_network!(&mut opened.network, |network| network.begin_leaving());
        }
    }

    /// See [`Transport::is_drained`].
    pub(crate) fn is_drained(&self) -> bool {
        let is_drained =
            |opened: &Opened| on_network!(&opened.network, |network| network.is_drained());
        self.loopback.is_empty() && self.networks.iter().all(is_drained)
    }

    /// Tells the peers that this process may now exit.
    pub(crate) fn leave(&mut self) {
        for opened in &mut self.networks {
            on_network!(&mut opened.network, |network| network.leave());
        }
    }

    /// Undoes [`Self::begin_leaving`].
    pub(crate) fn resume(&mut self) {
        for opened in &mut self.networks {
            on_network!(&mut opened.network, |network| network.resume());
        }
    }

    /// Whether a library is open that leaves files behind, or peers waiting, unless it is closed.
    pub(crate) fn has_mtl(&self) -> bool {
        self.networks.iter().any(|opened| matches!(opened.network, Network::Mtl(_)))
    }

    /// Closes all networks, for a process that is exiting.
    pub(crate) fn close(&mut self) {
        self.routes.fill(Route::Unmet);
        self.published = 0;
        self.networks.clear();
    }

    /// What to watch while asleep, or `None` if there is work to do.
    pub(crate) fn idle(&mut self) -> Option<Watch> {
        let mut watch = Watch::default();
        let networks = self.networks.iter_mut();
        let networks =
            networks.map(|opened| on_network!(&mut opened.network, |network| network.idle()));
        for idle in networks.chain([self.loopback.idle()]) {
            let Idle::Until { fd, timeout } = idle else { return None };
            watch.fds.extend(fd);
            watch.shorten(timeout);
        }
        self.to_meet.is_empty().then_some(watch)
    }
}

impl Opened {
    fn name(&self) -> &'static str {
        on_network!(&self.network, |network| network.name())
    }
}

impl Watch {
    pub(crate) fn shorten(&mut self, timeout: Option<Duration>) {
        self.timeout = self.timeout.into_iter().chain(timeout).min();
    }
}
