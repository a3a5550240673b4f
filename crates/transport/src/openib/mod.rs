//! The `openib` transport: reliable connections over InfiniBand and RoCE, through libibverbs.
//!
//! Frames are sent on one rail, the lead, into a receive queue that all connections share if the adapter
//! can do that. When it is empty the adapters retry, which is the back-pressure. Bulk data is read by its
//! receiver over all rails. `connect` makes a connection on first use, by datagrams.

mod bulk;
mod card;
mod connect;
mod detour;
mod failure;
mod objects;
mod port;
mod rdma;
mod registry;
mod sys;
mod traffic;
mod unmappings;
mod windows;

use std::collections::VecDeque;
use std::os::fd::{AsRawFd, OwnedFd};

use ferry_params::{Settings, fabric};
use hashbrown::HashMap;
use rustix::event::epoll;

use self::bulk::Transfers;
use self::card::PortCard;
use self::connect::Rail;
use self::port::Port;
use self::rdma::{Movements, Part};
use self::registry::Registry;
use self::sys::{Api, Completion};
use self::traffic::{Held, Kind, Prefix};
use self::windows::Windows;
use crate::fabrics::detour::Detoured;
use crate::fabrics::{Member, devices, forks, locality};
use crate::{Access, BulkKey, Event, Frame, Header, Idle, Keys, Limits, PeerId, Token, Transport};

/// The same on all ranks whatever their settings, since any may send to any buffer.
const FRAGMENT: usize = 16 << 10;
const SLOT: usize = (size_of::<Prefix>() + FRAGMENT).next_multiple_of(64);

/// One process's end of the transport. The fields are in the order in which they can be destroyed.
pub struct Openib {
    peers: HashMap<PeerId, Peer>,
    transfers: Transfers,
    movements: Movements,
    registry: Registry,
    windows: Windows,
    ports: Vec<Port>,
    poller: OwnedFd,
    config: Config,
    /// Why ports that the host has are not open.
    unusable: Vec<String>,
    /// Rails whose handshake is under way.
    connecting: Vec<(PeerId, usize)>,
    /// Peers with a backlog.
    waiting: Vec<PeerId>,
    /// Frames in order, each with its message. The first stays until it is released.
    arrived: VecDeque<(Frame, Held)>,
    detoured: Detoured,
    may_give_way: bool,
    events: VecDeque<Event>,
    completions: Box<[Completion]>,
    is_finishing: bool,
    accesses: u64,
}

/// What a process has done so far.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Registrations of the program's buffers.
    pub registrations: u64,
    /// Puts and gets by RDMA.
    pub accesses: u64,
}

// SAFETY: verbs objects belong to no thread, and its pointers lead to buffers that are lent to it.
unsafe impl Send for Openib {}

#[derive(Default)]
struct Peer {
    /// By the number that both ends give them. A peer's handshake may bring a later one first.
    rails: [Option<Box<Rail>>; card::MAX_RAILS],
    /// The rail that messages to it take.
    lead: usize,
    /// The numbers of the next messages to it and from it.
    next_out: u32,
    next_in: u32,
    /// Whole messages that wait for the connection or for room.
    backlog: VecDeque<Vec<u8>>,
    /// Those that a failed lead has given back, in order.
    returned: Vec<Vec<u8>>,
    /// Messages that overtook others as it changed its lead.
    early: Vec<Held>,
    /// What is still to be read from it or written to it.
    due: VecDeque<Part>,
    /// All its rails are known, and not only those that it has said hello on.
    is_met: bool,
    /// Another network carries its messages, among them this many stripes.
    is_detoured: bool,
    detoured_stripes: u8,
    is_lost: bool,
}

impl Peer {
    #[inline]
    fn is_ready(&self) -> bool {
        !self.is_lost && self.rails[self.lead].as_ref().is_some_and(|rail| rail.is_ready)
    }
}

struct Config {
    me: PeerId,
    ranks: u32,
    /// Signs handshakes.
    key: [u8; 32],
    datagram_key: u32,
    mtu: u16,
    inline: u16,
    gid_index: Option<u8>,
    partition: u16,
    service_level: u8,
    traffic_class: Option<u8>,
    may_share_receives: bool,
    timeout: u8,
    not_ready_delay: u8,
    cache_memory: usize,
    window_memory: usize,
    limits: Limits,
}

/// What a work request was for. A failed completion says nothing but this.
#[derive(Clone, Copy)]
enum Work {
    Receive { slot: u32 },
    Doorbell { slot: u32 },
    Hello { slot: u32 },
    Send { slot: u32 },
    Read { stripe: u32 },
    Write { stripe: u32 },
}

impl Work {
    #[inline]
    fn id(self) -> u64 {
        let (kind, number) = match self {
            Self::Receive { slot } => (0, slot),
            Self::Doorbell { slot } => (1, slot),
            Self::Hello { slot } => (2, slot),
            Self::Send { slot } => (3, slot),
            Self::Read { stripe } => (4, stripe),
            Self::Write { stripe } => (5, stripe),
        };
        kind << 32 | u64::from(number)
    }

    #[inline]
    fn of(id: u64) -> Self {
        match (id >> 32, id as u32) {
            (0, slot) => Self::Receive { slot },
            (1, slot) => Self::Doorbell { slot },
            (2, slot) => Self::Hello { slot },
            (3, slot) => Self::Send { slot },
            (4, stripe) => Self::Read { stripe },
            (_, stripe) => Self::Write { stripe },
        }
    }
}

impl Openib {
    /// The host's ports that the settings permit. Finding them loads no library.
    pub fn permitted_ports(settings: &Settings) -> Vec<devices::Port> {
        let mut ports = devices::survey();
        let (include, exclude) =
            (settings.get(&fabric::IF_INCLUDE), settings.get(&fabric::IF_EXCLUDE));
        ports.retain(|port| {
            let is_in = |list: &[String]| list.iter().any(|name| port.is_called(name));
            port.has_verbs && if include.is_empty() { !is_in(&exclude) } else { is_in(&include) }
        });
        ports
    }

    /// Opens those of `found` that work, and fails with the reasons if none does.
    pub fn open(
        found: &[devices::Port],
        settings: &Settings,
        member: &Member,
    ) -> Result<Self, String> {
        let mut config = Config::new(settings, member);
        let (active, inactive): (Vec<_>, Vec<_>) = found.iter().partition(|port| port.is_active);
        let mut unusable: Vec<_> =
            inactive.iter().map(|port| format!("{port} is {}", port.state)).collect();
        let mut ports = Vec::new();
        if !active.is_empty() {
            let api = Api::load("libibverbs.so.1", "ibv_")?;
            if forks::guard_verbs() == forks::Child::LacksRegisteredPages {
                // Pages then go back to the program's children as soon as their message is done.
                config.cache_memory = 0;
            }
            // The other half is for the queues and for the program's own buffers.
            let budget = objects::lock_limit().map_or(usize::MAX, |limit| limit / 2 / active.len());
            let mut working = Vec::new();
            for port in active {
                match Port::open(api, port, ports.len() as u8, &config, budget) {
                    Ok(opened) => {
                        ports.push(opened);
                        working.push(port);
                    }
                    Err(why) => unusable.push(format!("{port}: {why}")),
                }
            }
            for (preference, at) in (0..).zip(locality::by_preference(&working, member)) {
                ports[at].card.preference = preference;
            }
        }
        if ports.is_empty() {
            return Err(unusable.join("; "));
        }
        let poller = epoll::create(epoll::CreateFlags::CLOEXEC).and_then(|poller| {
            let watch =
                |fd| epoll::add(&poller, fd, epoll::EventData::new_u64(0), epoll::EventFlags::IN);
            ports.iter().flat_map(Port::descriptors).try_for_each(watch).map(|()| poller)
        });
        Ok(Self {
            peers: HashMap::new(),
            transfers: Transfers::default(),
            movements: Movements::default(),
            registry: Registry::new(config.cache_memory),
            windows: Windows::default(),
            ports,
            poller: poller.map_err(|cause| format!("cannot watch the adapters: {cause}"))?,
            config,
            unusable,
            connecting: Vec::new(),
            waiting: Vec::new(),
            arrived: VecDeque::new(),
            detoured: Detoured::default(),
            may_give_way: false,
            events: VecDeque::new(),
            completions: [Completion::default(); 16].into(),
            is_finishing: false,
            accesses: 0,
        })
    }

    /// What a peer needs in order to reach this process.
    pub fn card(&self) -> Vec<u8> {
        postcard::to_stdvec(&(self.config.me, self.port_cards())).expect("a card is plain data")
    }

    /// Whether a port of ours shares a network with one on `card`.
    pub fn joins(&self, card: &[u8]) -> bool {
        !self.rails_to(card).is_empty()
    }

    /// Introduces a rank before the first frame is sent to it. Connects to nothing.
    pub fn add_peer(&mut self, rank: PeerId, card: &[u8]) {
        let rails = self.rails_to(card);
        let peer = self.peers.entry(rank).or_default();
        peer.is_met = true;
        for (rail, (port, remote)) in peer.rails.iter_mut().zip(rails) {
            rail.get_or_insert_with(|| Rail::new(port, &self.ports[port], remote));
        }
    }

    /// Whether a handshake is under way.
    pub fn is_connecting(&self) -> bool {
        !self.connecting.is_empty()
    }

    /// The connections to `peer` and what was agreed for each, then the ports that are not used.
    pub fn terms(&self, peer: PeerId) -> String {
        let rails = self.peers.get(&peer).into_iter().flat_map(|peer| peer.rails.iter().flatten());
        let describe = |rail: &Rail| {
            let state = match (rail.is_ready, rail.has_failed) {
                (true, _) => "",
                (_, true) => " (failed)",
                _ => " (no answer yet)",
            };
            format!("{}{state}", self.describe(rail))
        };
        let rails: Vec<_> =
            rails.map(|rail| describe(rail)).chain(self.unusable.iter().cloned()).collect();
        rails.join("; ")
    }

    /// The network, limits and buffers of each open port.
    pub fn about(&self) -> String {
        self.ports.iter().map(Port::about).collect::<Vec<_>>().join("; ")
    }

    /// The least MTU of the open ports.
    pub fn mtu(&self) -> u16 {
        self.ports.iter().map(|port| port.card.offer.mtu).min().unwrap_or_default()
    }

    /// For `MPI_T`.
    pub fn counts(&self) -> Counts {
        Counts { registrations: self.registry.made, accesses: self.accesses }
    }

    /// Says whether this process is about to end, when a peer that has gone is no error.
    pub fn set_finishing(&mut self, is_finishing: bool) {
        self.is_finishing = is_finishing;
    }

    fn describe(&self, rail: &Rail) -> String {
        let (Port { card, rate, .. }, remote) = (&self.ports[rail.port], &rail.remote);
        format!(
            "{} ({rate}, MTU {}) to {} (MTU {}), both using {}",
            card.name, card.offer.mtu, remote.name, remote.offer.mtu, rail.terms
        )
    }

    fn port_cards(&self) -> Vec<PortCard> {
        self.ports.iter().map(|port| port.card.clone()).collect()
    }

    /// For each rail, our port and theirs.
    fn rails_to(&self, card: &[u8]) -> Vec<(usize, PortCard)> {
        let (rank, theirs): (PeerId, Vec<PortCard>) =
            postcard::from_bytes(card).unwrap_or_default();
        let (ours, side) = (self.port_cards(), usize::from(self.config.me > rank));
        let rails =
            if side == 0 { card::rails(&ours, &theirs) } else { card::rails(&theirs, &ours) };
        rails.into_iter().map(|rail| (rail[side], theirs[rail[1 - side]].clone())).collect()
    }
}

impl Config {
    fn new(settings: &Settings, member: &Member) -> Self {
        let key = blake3::derive_key("Ferry MPI openib handshake", &member.secret);
        let [first, second, third, ..] = *blake3::hash(&key).as_bytes();
        let lockable = objects::lock_limit().unwrap_or(usize::MAX);
        let eager = settings.get(&fabric::EAGER_LIMIT);
        let queues = settings.get(&fabric::RECEIVE_QUEUES);
        let is_per_peer = |queue: &str| queue.trim_start().starts_with(['P', 'p']);
        Self {
            me: member.rank,
            ranks: member.size,
            may_share_receives: !queues.split(':').all(is_per_peer),
            partition: settings.get(&fabric::PARTITION) as u16,
            traffic_class: settings.get(&fabric::TRAFFIC_CLASS).try_into().ok(),
            key,
            // Keys with the top bit set are for privileged programs.
            datagram_key: u32::from_le_bytes([first, second, third, 1]),
            mtu: settings.get(&fabric::MTU).parse().unwrap_or(u16::MAX),
            inline: settings.get(&fabric::MAX_INLINE) as u16,
            gid_index: settings.get(&fabric::GID_INDEX).try_into().ok(),
            service_level: settings.get(&fabric::SERVICE_LEVEL) as u8,
            timeout: settings.get(&fabric::TIMEOUT) as u8,
            not_ready_delay: settings.get(&fabric::NOT_READY_DELAY) as u8,
            cache_memory: settings.get(&fabric::CACHE_MEMORY).min(lockable / 8),
            window_memory: settings.get(&fabric::WINDOW_MEMORY).min(lockable / 4),
            limits: Limits { fragment: FRAGMENT, eager, bulk: settings.get(&fabric::MIN_RDMA) },
        }
    }
}

impl Transport for Openib {
    fn name(&self) -> &'static str {
        "openib"
    }

    fn limits(&self, _peer: PeerId) -> Limits {
        self.config.limits
    }

    #[inline]
    fn try_send(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        self.try_send_message(peer, Kind::Frame, header, len, fill)
    }

    fn next_event(&mut self) -> Option<Event> {
        if self.arrived.is_empty() && self.events.is_empty() {
            self.progress();
        }
        self.arrived
            .front()
            .map(|(frame, ..)| Event::Frame(*frame))
            .or_else(|| self.events.pop_front())
    }

    fn release(&mut self) {
        if let Some((_, message)) = self.arrived.pop_front() {
            self.let_go(message);
        }
    }

    unsafe fn expect_bulk(
        &mut self,
        peer: PeerId,
        token: Token,
        buffer: *mut u8,
        len: usize,
    ) -> Option<BulkKey> {
        // SAFETY: the caller's promise.
        unsafe { self.prepare_landing(peer, token, buffer, len) }.map(|()| [token.into(), 0])
    }

    unsafe fn send_bulk(
        &mut self,
        peer: PeerId,
        token: Token,
        key: BulkKey,
        data: *const u8,
        len: usize,
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.expose(peer, token, key[0] as u32, data, len) };
        true
    }

    fn holds_frames(&self) -> bool {
        !self.waiting.is_empty() || !self.detoured.is_empty()
    }

    fn is_drained(&self) -> bool {
        // A send completes when the peer's adapter has acknowledged it.
        let is_idle =
            |peer: &Peer| peer.is_lost || peer.rails.iter().flatten().all(|rail| rail.open == 0);
        !self.holds_frames() && !self.transfers.is_sending() && self.peers.values().all(is_idle)
    }

    unsafe fn expose(&mut self, id: u32, start: *mut u8, len: usize) -> Keys {
        // SAFETY: the caller's promise.
        unsafe { self.open_window(id, start, len) }
    }

    fn conceal(&mut self, id: u32) {
        self.close_window(id);
    }

    unsafe fn try_access(&mut self, access: Access, token: Token) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.access(access, token) }
    }

    fn idle(&mut self) -> Idle {
        self.ports.iter().for_each(Port::arm);
        self.take_incidents();
        self.registry.purge();
        // Completions from before the arming wake nobody.
        if self.progress() || !self.arrived.is_empty() || !self.events.is_empty() {
            return Idle::Busy;
        }
        Idle::Until { fd: Some(self.poller.as_raw_fd()), timeout: self.time_to_retry() }
    }
}
