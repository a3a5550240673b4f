//! The MTLs: libraries that carry whole tagged messages by protocols of their own.
//!
//! Each library implements [`tagged::Tagged`], and [`Mtl`] makes a transport of any of them. Frames
//! are active messages, or else land in a few *listeners*, receives that take any sender. They are
//! numbered because they may complete in any order. Credits bound what the library must buffer. A
//! bulk transfer has a tag of its own, chosen by its receiver or, if it is [pushed](pushes), by its
//! sender.

mod arrivals;
mod bundles;
mod departures;
mod detour;
mod doorway;
mod inbox;
mod mx;
mod ofi;
mod operation;
mod pace;
mod portals;
mod psm;
mod pushes;
mod sizes;
mod tagged;
mod ucx;

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use ferry_params::Settings;
use serde::{Deserialize, Serialize};

use self::inbox::{Inbox, Kept};
use self::operation::{Handle, Kind, Label, MAX_RANKS, Pool, Progress, Purpose};
use self::pace::Pace;
use self::sizes::Sizes;
use self::tagged::{BULK, Completion, Link, Opened, Tagged};
use crate::fabrics::Member;
use crate::fabrics::detour::Detoured;
use crate::fabrics::devices::{self, Port};
use crate::foreign::undoing_side_effects;
use crate::network::Detours;
use crate::{
    BulkKey, Event, Fragment, Frame, Header, Idle, Limits, PeerId, Taken, Token, Transport,
};

/// How many frames may be on their way to one peer, or unconsumed there.
const WINDOW: u16 = 256;
/// How many of them may still occupy a buffer here.
const MAX_BUFFERED: u16 = 64;
/// A round trip through a library is about this many times as long as one through a ring.
const PATIENCE: u32 = 4;
const LISTENERS: usize = 32;
/// The libraries' ways of waking a sleeper slow every message, so a sleeping rank naps.
const NAP: Duration = Duration::from_micros(250);
/// How long an ending process waits for word from peers that may have ended themselves.
const LINGER: Duration = Duration::from_secs(2);

/// A library that carries tagged messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Psm2,
    Psm,
    Ofi,
    Ucx,
    Portals,
    Mx,
}

impl Library {
    pub const ALL: [Self; 6] =
        [Self::Psm2, Self::Psm, Self::Ofi, Self::Ucx, Self::Portals, Self::Mx];

    /// The name after `--mca mtl`.
    pub fn name(self) -> &'static str {
        ["psm2", "psm", "ofi", "ucx", "portals4", "mx"][self as usize]
    }

    /// This host's device for a library whose adapters have no [port](devices::Port).
    pub fn device(self) -> Option<&'static str> {
        let devices: &[_] = match self {
            Self::Portals => &["/dev/bxi"],
            Self::Mx => &["/dev/open-mx", "/dev/mx0"],
            _ => &[],
        };
        devices.iter().copied().find(|path| Path::new(path).exists())
    }

    /// Whether an Omni-Path adapter is left to libfabric.
    pub fn lacks_psm2() -> bool {
        undoing_side_effects(|| crate::foreign::load(psm::SECOND.soname).is_err())
    }
}

/// What a peer needs in order to reach an endpoint.
#[derive(Serialize, Deserialize)]
struct Card {
    dialect: String,
    host: u32,
    reaches_other_hosts: bool,
    address: Vec<u8>,
}

/// One process's endpoint of one library.
pub struct Mtl {
    /// Declared, and so dropped, before the buffers that it may write to.
    library: Box<dyn Tagged>,
    pool: Pool,
    card: Card,
    name: &'static str,
    about: String,
    has_handler: bool,
    takes_pushes: bool,
    far: Sizes,
    near: Sizes,
    costly: Sizes,
    /// Ready for the next frame, which gives it back if it leaves at once.
    spare: Handle,
    me: PeerId,
    peers: Vec<Peer>,
    /// The peers with a backlog or a notice due.
    waiting: Vec<PeerId>,
    /// Receives that the library has not been given yet.
    unposted: VecDeque<Handle>,
    completions: Vec<Completion>,
    inbox: Inbox,
    events: VecDeque<Event>,
    detoured: Detoured,
    /// Frames and bulk transfers that are accepted and not complete.
    open_frames: usize,
    open_bulk: usize,
    last_bulk: u64,
    /// Pushed transfers that are not complete, and when the latest began.
    open_pushes: usize,
    last_push: Instant,
    finishing_since: Option<Instant>,
    outwaits_receivers: bool,
}

// SAFETY: every library is opened for calls from any thread, one at a time.
unsafe impl Send for Mtl {}

#[derive(Default)]
struct Peer {
    address: Box<[u8]>,
    link: Option<Link>,
    shares_host: bool,
    pace: Pace,
    next_out: u16,
    next_in: u16,
    /// The headers of the last frames to it and from it.
    last_out: Header,
    last_in: Header,
    /// How many transfers have ever been pushed to it, and how many are not complete.
    pushes: u64,
    open_pushes: u16,
    /// Our frames that the peer has not yet credited, and those of them that hold a buffer.
    uncredited: u16,
    buffered: u16,
    /// Its frames that we have consumed and not yet credited.
    owed: u16,
    /// Sends that the library refused, in order.
    backlog: VecDeque<Handle>,
    /// The frames behind those, while more may join them.
    bundle: Option<Handle>,
    /// Frames that completed before an earlier one.
    early: Vec<(Label, Kept)>,
    notice: Option<Kind>,
    /// All frames sent to it, while they may yet have to take a [detour].
    copies: Option<Vec<Vec<u8>>>,
    /// It keeps such copies too, until we credit a frame.
    awaits_proof: bool,
    /// The library has been lent a buffer for it.
    has_lent: bool,
    /// Another network carries its frames, of which the next `repeated` have come already.
    is_detoured: bool,
    repeated: u16,
    is_waiting: bool,
    was_heard: bool,
    is_finishing: bool,
    is_gone: bool,
    was_reported: bool,
}

impl Mtl {
    /// Loads `library` and opens an endpoint. Unless the user `asked` for it, only a fabric will do.
    pub fn open(
        library: Library,
        settings: &Settings,
        member: &Member,
        asked: bool,
    ) -> Result<Self, String> {
        if member.size > MAX_RANKS {
            return Err(format!("it serves at most {MAX_RANKS} ranks"));
        }
        let Opened { library: endpoint, about, dialect, reaches_other_hosts, advice } =
            undoing_side_effects(|| match library {
                Library::Psm2 => psm::open(&psm::SECOND, settings, member),
                Library::Psm => psm::open(&psm::FIRST, settings, member),
                Library::Ofi => ofi::open(settings, member, asked),
                Library::Ucx => ucx::open(settings, member, asked),
                Library::Portals => portals::open(member),
                Library::Mx => mx::open(member),
            })?;
        let has_handler = endpoint.has_handler();
        let [far, near, costly] = Sizes::all(advice, has_handler, settings);
        let listeners = if has_handler { 0 } else { LISTENERS };
        let mut pool = Pool::default();
        let mut mtl = Self {
            name: library.name(),
            card: Card {
                host: member.host,
                dialect,
                reaches_other_hosts,
                address: endpoint.address().into(),
            },
            takes_pushes: endpoint.takes_pushes(),
            library: endpoint,
            unposted: (0..listeners).map(|_| pool.take(Purpose::Listen, member.rank)).collect(),
            spare: pool.take(Purpose::Frame, 0),
            pool,
            about,
            has_handler,
            far,
            near,
            costly,
            me: member.rank,
            peers: (0..member.size).map(|_| Peer::default()).collect(),
            waiting: Vec::new(),
            completions: Vec::new(),
            inbox: Inbox::default(),
            events: VecDeque::new(),
            detoured: Detoured::default(),
            open_frames: 0,
            open_bulk: 0,
            last_bulk: 0,
            open_pushes: 0,
            last_push: Instant::now(),
            finishing_since: None,
            outwaits_receivers: false,
        };
        mtl.post_receives();
        Ok(mtl)
    }

    /// What a peer needs in order to reach this process.
    pub fn card(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.card).expect("a card is plain data")
    }

    /// Whether this endpoint and the one on `card` can talk. The answer is the same at both.
    pub fn joins(&self, card: &[u8]) -> bool {
        postcard::from_bytes(card).is_ok_and(|theirs: Card| {
            let is_far_reaching = self.card.reaches_other_hosts && theirs.reaches_other_hosts;
            self.card.dialect == theirs.dialect
                && (self.card.host == theirs.host || is_far_reaching)
        })
    }

    /// The library's version, provider and device.
    pub fn about(&self) -> &str {
        &self.about
    }

    /// The rate of the host's slowest adapter for it, in bits a second.
    pub fn rate(&self) -> Option<f64> {
        let is_ours =
            |port: &Port| port.is_active && port.native.is_some_and(|it| it.name() == self.name);
        let ports = devices::survey().into_iter().filter(is_ours);
        ports.filter_map(|port| port.bits_per_second()).reduce(f64::min)
    }

    /// Introduces a rank, which does the same with our card. Connects to nothing.
    pub fn add_peer(&mut self, rank: PeerId, card: &[u8]) {
        if let Ok(Card { host, address, .. }) = postcard::from_bytes(card) {
            let peer = &mut self.peers[rank as usize];
            (peer.address, peer.shares_host) = (address.into(), host == self.card.host);
        }
    }

    /// Whether connecting would hold up a send until its receiver calls MPI. All peers are then
    /// added at the start, followed by [`Self::connect_all`].
    pub fn connects_in_step(&self) -> bool {
        self.library.connects_in_step()
    }

    /// Whether those peers include the ones that another transport reaches.
    pub fn needs_all_peers(&self) -> bool {
        self.library.needs_all_peers()
    }

    /// Connects to all peers, and serves them until they have done the same.
    pub fn connect_all(&mut self) -> Result<(), String> {
        let is_known = |rank: &usize| !self.peers[*rank].address.is_empty();
        let ranks: Vec<_> = (0..self.peers.len()).filter(is_known).collect();
        let addresses: Vec<_> = ranks.iter().map(|&rank| &*self.peers[rank].address).collect();
        let links = undoing_side_effects(|| self.library.connect(&addresses))?;
        for (&rank, link) in ranks.iter().zip(links) {
            self.peers[rank].link = Some(link);
            self.notify(rank as PeerId, Kind::Bundle);
        }
        for rank in ranks {
            while !self.peers[rank].was_heard && self.events.is_empty() {
                self.progress();
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    /// Says whether this process is about to end. A frame is then drained only once its peer has
    /// consumed it, and a peer that has gone is no error.
    pub fn set_finishing(&mut self, is_finishing: bool) {
        self.finishing_since = is_finishing.then(Instant::now);
        self.outwaits_receivers &= is_finishing;
        self.inbox.is_finishing = is_finishing;
        for rank in 0..self.peers.len() {
            if is_finishing && (self.peers[rank].uncredited > 0 || self.peers[rank].owed > 0) {
                self.notify(rank as PeerId, Kind::Finishing);
            }
        }
    }

    /// Says that no barrier comes before this ending, so that a silent peer may be computing. The
    /// library would drop what it still holds for that peer, which is thus waited for without limit.
    pub fn outwait_receivers(&mut self) {
        self.outwaits_receivers = true;
    }

    /// Stops waiting for a peer that has died, and says nothing more of it.
    pub fn bury(&mut self, rank: PeerId) {
        let Some(peer) = self.peers.get_mut(rank as usize) else { return };
        (peer.copies, peer.was_reported) = (None, true);
        self.forget(rank);
        self.detoured.forget(rank);
    }

    #[cold]
    fn lose(&mut self, rank: PeerId, why: &str) {
        let peer = &self.peers[rank as usize];
        if peer.is_detoured || peer.copies.is_some() {
            return self.give_way(rank, why);
        }
        self.forget(rank);
        self.report_loss(rank, why);
    }

    fn report_loss(&mut self, rank: PeerId, why: &str) {
        let was_reported = std::mem::replace(&mut self.peers[rank as usize].was_reported, true);
        if !was_reported && self.finishing_since.is_none() {
            self.events.push_back(Event::Lost(rank, self.blame(why)));
        }
    }

    fn blame(&self, why: &str) -> Box<str> {
        format!("{} ({}): {why}", self.name(), self.about).into()
    }

    /// Stops waiting for a peer that has gone.
    fn forget(&mut self, rank: PeerId) {
        let peer = &mut self.peers[rank as usize];
        (peer.is_gone, peer.notice) = (true, None);
        self.open_frames -= usize::from(std::mem::take(&mut peer.buffered));
        self.open_pushes -= usize::from(std::mem::take(&mut peer.open_pushes));
        for operation in peer.backlog.drain(..).chain(peer.bundle.take()) {
            self.open_bulk -= usize::from(matches!(operation.purpose, Purpose::BulkOut(_)));
            self.pool.give_back(operation);
        }
    }

    /// An operation on the first piece of the program's own memory.
    fn lend(
        &mut self,
        purpose: Purpose,
        peer: PeerId,
        tag: u64,
        data: *mut u8,
        len: usize,
    ) -> Handle {
        self.peers[peer as usize].has_lent = true;
        let mut operation = self.pool.take(purpose, peer);
        let (ticket, len) = (&mut operation.ticket, len.min(self.library.longest_message()));
        (ticket.tag, ticket.data, ticket.len) = (tag, data, len);
        operation
    }
}

impl Transport for Mtl {
    fn name(&self) -> &'static str {
        self.name
    }

    #[inline]
    fn limits(&self, peer: PeerId) -> Limits {
        self.sizes(peer).limits
    }

    #[inline]
    fn try_send(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let (has_room, room) = (self.has_room(peer), self.spare.ticket.data);
        if has_room {
            fill(room);
            // SAFETY: that much of the spare room is filled.
            unsafe { self.send_frame(peer, header, std::ptr::slice_from_raw_parts(room, len)) };
        }
        has_room
    }

    #[inline]
    fn next_event(&mut self) -> Option<Event> {
        if !self.has_event() {
            self.progress();
        }
        self.waiting_event()
    }

    #[inline(always)]
    fn whole_limit(&self, peer: PeerId) -> usize {
        self.sizes(peer).whole
    }

    #[inline(always)]
    unsafe fn try_send_data(
        &mut self,
        peer: PeerId,
        header: Header,
        fragment: Fragment,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let Some(source) = fragment.source else {
            return self.try_send(peer, header, fragment.len, fill);
        };
        let has_room = self.has_room(peer) && !(fragment.can_wait && self.is_congested(peer));
        if has_room {
            // SAFETY: the caller's promise.
            unsafe {
                self.send_frame(peer, header, std::ptr::slice_from_raw_parts(source, fragment.len))
            };
        }
        has_room
    }

    #[inline]
    fn next_event_after(&mut self, mut take: impl FnMut(&Frame) -> Option<Taken>) -> Option<Event> {
        self.offer_arrivals(1, |frame| take(frame).is_some());
        self.waiting_event()
    }

    #[inline(always)]
    fn offer_frames(
        &mut self,
        _peer: PeerId,
        polls: u32,
        mut take: impl FnMut(&Frame) -> Option<Taken>,
    ) {
        self.offer_arrivals(polls.saturating_sub(1) * PATIENCE + 1, |frame| take(frame).is_some());
    }

    /// In a library's shared memory frames keep both cores copying, where its kernel copy uses one.
    fn frames_may_beat_bulk(&self, peer: PeerId) -> bool {
        self.sizes(peer).unpushed == usize::MAX
    }

    #[inline]
    fn push_tag(&self, peer: PeerId, len: usize) -> Option<u64> {
        self.next_push_tag(peer, len)
    }

    unsafe fn push(&mut self, peer: PeerId, token: Token, tag: u64, data: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.start_push(peer, token, tag, data, len) }
    }

    unsafe fn expect_push(
        &mut self,
        peer: PeerId,
        token: Token,
        tag: u64,
        buffer: *mut u8,
        len: usize,
    ) {
        let purpose = Purpose::BulkIn(Progress { token, done: 0, len });
        let operation = self.lend(purpose, peer, tag, buffer, len);
        self.open_bulk += 1;
        self.unposted.push_front(operation);
        self.post_receives();
    }

    #[inline]
    fn release(&mut self) {
        self.consume_arrival();
    }

    unsafe fn expect_bulk(
        &mut self,
        peer: PeerId,
        token: Token,
        buffer: *mut u8,
        len: usize,
    ) -> Option<BulkKey> {
        (!self.peers[peer as usize].is_detoured && self.library.has_room_for_bulk())
            .then_some(())?;
        self.last_bulk += 1;
        let tag = BULK | self.last_bulk;
        // SAFETY: the caller's promise.
        unsafe { self.expect_push(peer, token, tag, buffer, len) };
        Some([tag, 0])
    }

    unsafe fn send_bulk(
        &mut self,
        peer: PeerId,
        token: Token,
        key: BulkKey,
        data: *const u8,
        len: usize,
    ) -> bool {
        let purpose = Purpose::BulkOut(Progress { token, done: 0, len });
        let operation = self.lend(purpose, peer, key[0], data.cast_mut(), len);
        self.open_bulk += 1;
        self.send_in_turn(operation);
        true
    }

    #[inline]
    fn holds_frames(&self) -> bool {
        self.open_frames > 0 || !self.detoured.is_empty()
    }

    fn end_bursts(&mut self) {
        self.serve_waiting();
    }

    fn is_drained(&self) -> bool {
        // Nobody may ever receive what was pushed, so that too is waited for only a while.
        let is_settled = |peer: &Peer| {
            peer.is_gone || (peer.uncredited == 0 && peer.owed == 0 && peer.open_pushes == 0)
        };
        let is_awaited =
            |peer: &Peer| self.outwaits_receivers && !peer.is_gone && peer.uncredited > 0;
        let is_confirmed = |since: Instant| {
            self.peers.iter().all(is_settled)
                || (since.elapsed() > LINGER && !self.peers.iter().any(is_awaited))
        };
        !self.holds_frames() && self.open_bulk == 0 && self.finishing_since.is_none_or(is_confirmed)
    }

    fn idle(&mut self) -> Idle {
        // A transfer that is under way advances only while most libraries are polled.
        let is_moving = self.open_frames + self.open_bulk > 0 || self.is_pushing();
        if self.has_event() || (is_moving && !self.library.has_thread()) {
            Idle::Busy
        } else {
            Idle::Until { fd: None, timeout: Some(NAP) }
        }
    }
}

impl Drop for Mtl {
    fn drop(&mut self) {
        let since = *self.finishing_since.insert(Instant::now());
        for rank in 0..self.peers.len() {
            if self.peers[rank].was_heard || self.peers[rank].link.is_some() {
                self.notify(rank as PeerId, Kind::Goodbye);
            }
        }
        let is_awaited = |peer: &Peer| peer.link.is_some() && !peer.is_gone;
        let is_fenced =
            |mtl: &Self| !(mtl.library.needs_fence() && mtl.peers.iter().any(is_awaited));
        while !(self.waiting.is_empty() && self.library.has_flushed() && is_fenced(self))
            && since.elapsed() < LINGER / 20
        {
            self.progress();
            std::thread::yield_now();
        }
        if self.library.stays_open() {
            std::mem::forget(std::mem::take(&mut self.pool));
        }
    }
}
