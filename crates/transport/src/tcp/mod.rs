//! The `tcp` transport: checked, resendable frames and striped bulk data over stream sockets.
//!
//! [`reliable`] holds the protocol and touches no socket. Around it, `connect` makes and
//! authenticates connections, `doorman` answers a crowd of them while the program computes, `traffic`
//! moves the data, `upkeep` does what depends on the clock, and `port` lets processes of different
//! jobs meet. Peers on this host are reached through a Unix socket, by the same code, unless the user
//! asked for TCP.

mod burst;
mod card;
mod config;
mod connect;
mod doorman;
mod greeting;
mod peer;
mod poller;
mod port;
mod reliable;
mod socket;
mod spare;
mod splice;
#[cfg(test)]
mod tests;
mod traffic;
mod upkeep;

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Instant;
use std::{fs, io};

use ferry_params::Settings;
use hashbrown::HashMap;

use self::card::{Card, random};
use self::config::Config;
use self::connect::Handshake;
use self::greeting::{Key, Name, Realm};
use self::peer::{Contact, Fate, Peer};
use self::poller::{Owner, Poller};
pub use self::port::{Call, MAX_PORT_NAME};
use self::reliable::LaneId;
use self::socket::Socket;
use self::spare::Spare;
use crate::{Event, PeerId};

/// Why the transport cannot do what it was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Interfaces(#[from] ferry_ip_interfaces::Error),
    #[error("cannot open a socket: {0}")]
    System(#[from] io::Error),
    #[error("cannot start the thread that answers connections: {0}")]
    Doorman(io::Error),
    #[error("the peer published no TCP address that this version can read")]
    BadCard,
    #[error("this is not a port name made by MPI_Open_port of this version of Ferry MPI")]
    BadPortName,
    #[error("{0}")]
    CallEnded(Box<str>),
}

/// What has gone wrong on the network and been put right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Repairs {
    /// Frames and chunks sent again.
    pub resends: u64,
    /// Frames and chunks that arrived damaged.
    pub damaged: u64,
    /// Connections that broke.
    pub breaks: u64,
}

/// One process's end of the transport.
pub struct Tcp {
    config: Config,
    name: Name,
    key: Key,
    card: Card,
    interfaces: Vec<Interface>,
    poller: Poller,
    listeners: Vec<Socket>,
    handshakes: HashMap<LaneId, Handshake>,
    peers: HashMap<PeerId, Box<Peer>>,
    /// Who a greeting from outside the job stands for.
    outsiders: HashMap<(Realm, Name), PeerId>,
    ports: HashMap<Realm, Key>,
    /// The last number given to a connection or a call.
    serial: u32,
    events: VecDeque<Event>,
    /// Every connection. Of a few, the one most recently active comes first.
    lanes: Vec<(PeerId, LaneId)>,
    /// That one among many, where finding it would make an all-to-all quadratic. It may have ended since.
    latest: Option<(PeerId, LaneId)>,
    /// Connections to read, and the one whose input is being handed out.
    readable: VecDeque<(PeerId, LaneId)>,
    current: Option<(PeerId, LaneId)>,
    /// Peers with output, and peers that upkeep looks at.
    listed: Vec<PeerId>,
    watched: Vec<PeerId>,
    next_epoll: Instant,
    next_upkeep: Option<Instant>,
    next_review: Instant,
    /// Something has happened that upkeep should look at soon.
    stirred: bool,
    finishing: bool,
    silence_reported: bool,
    repairs: Repairs,
    spare: Option<Spare>,
}

// SAFETY: its pointers lead to buffers that the engine vouched for, whichever thread drives it,
// and what it shares by `Rc` never leaves it.
unsafe impl Send for Tcp {}

/// An address that we listen on.
struct Interface {
    number: u8,
    name: String,
    ip: IpAddr,
}

impl Interface {
    /// In Mbit/s, or 0 if the driver does not say.
    fn speed(&self) -> u32 {
        let text = fs::read_to_string(format!("/sys/class/net/{}/speed", self.name));
        text.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
    }
}

impl Tcp {
    /// Opens the transport for `rank` of job `job`, reachable from this host only.
    pub fn open(
        settings: &Settings,
        job: u64,
        secret: &[u8; 32],
        rank: u32,
    ) -> Result<Self, Error> {
        let _streams = ferry_process::ClosedStreams::reserve();
        let config = Config::new(settings);
        let (poller, card) = (Poller::new(config.zero_copy)?, Card::new(random()?)?);
        let local = Socket::listen_locally(card.unix_address(), &poller, Owner::Listener(0))?;
        Ok(Self {
            config,
            name: Name { job, rank },
            key: Key::new(secret),
            card,
            interfaces: Vec::new(),
            poller,
            listeners: vec![local],
            handshakes: HashMap::new(),
            peers: HashMap::new(),
            outsiders: HashMap::new(),
            ports: HashMap::new(),
            serial: 0,
            events: VecDeque::new(),
            lanes: Vec::new(),
            latest: None,
            readable: VecDeque::new(),
            current: None,
            listed: Vec::new(),
            watched: Vec::new(),
            next_epoll: Instant::now(),
            next_upkeep: None,
            next_review: Instant::now(),
            stirred: false,
            finishing: false,
            silence_reported: false,
            repairs: Repairs::default(),
            spare: None,
        })
    }

    /// Listens on every permitted interface too, unless it does already. Cards and port names made
    /// from now on say so.
    pub fn listen_on_network(&mut self) -> Result<(), Error> {
        if !self.interfaces.is_empty() {
            return Ok(());
        }
        let _streams = ferry_process::ClosedStreams::reserve();
        let mut found =
            ferry_ip_interfaces::interfaces(&self.config.include, &self.config.exclude)?;
        found.truncate(usize::from(u8::MAX));
        // A port name has room for only the first few.
        found.sort_by_key(|interface| interface.ip.is_ipv6());
        let (mut unusable, mut doors) = (None, Vec::new());
        let (first_port, ports) = (self.config.port_min, self.config.port_range);
        for ferry_ip_interfaces::Interface { name, index, ip } in found.iter().cloned() {
            let listener = match ferry_ip_interfaces::listen(ip, first_port, ports) {
                // An IPv6 address is listed before the kernel has made sure that it is unique.
                Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {
                    unusable = Some(error);
                    continue;
                }
                outcome => outcome?,
            };
            let number = found.iter().take_while(|other| other.index != index).count() as u8;
            self.card.addresses.push((number, listener.local_addr()?));
            self.interfaces.push(Interface { number, name, ip });
            doors.push(listener.try_clone()?.into());
            let owner = Owner::Listener(self.listeners.len() as u32);
            self.listeners.push(Socket::new(listener.into(), &self.poller, owner)?);
        }
        if doors.is_empty() {
            return unusable.map_or(Ok(()), |error| Err(error.into()));
        }
        doorman::start(doors).map_err(Error::Doorman)
    }

    /// What a peer needs in order to reach this process.
    pub fn card(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.card).expect("a card is plain data")
    }

    /// Introduces a rank of this job, before the first frame is sent to it. Connects to nothing.
    pub fn add_peer(&mut self, rank: PeerId, host: &str, card: &[u8]) -> Result<(), Error> {
        let contact = self.contact(host, card)?;
        self.own_rank(rank).contact = Some(contact);
        Ok(())
    }

    /// Introduces a process of another job, which does the same with the same `key`. Two processes
    /// that are joined a second time under fresh ids need a fresh key.
    pub fn add_outsider(
        &mut self,
        id: PeerId,
        (job, rank): (u64, u32),
        host: &str,
        card: &[u8],
        key: &[u8; 32],
    ) -> Result<(), Error> {
        let mut peer = Peer::new(Name { job, rank }, self.name, Key::new(key), &self.config);
        peer.contact = Some(self.contact(host, card)?);
        self.outsiders.insert((peer.key.realm, peer.name), id);
        self.peers.insert(id, peer);
        // It may have dialed already.
        (self.next_review, self.stirred) = (Instant::now(), true);
        Ok(())
    }

    /// Parts from an outsider once it has all that was sent to it. Either end may then exit.
    pub fn remove_outsider(&mut self, id: PeerId) {
        if let Some(peer) = self.peers.get_mut(&id) {
            peer.closing = true;
            peer.session.prompt();
            self.attend(id);
        }
    }

    /// Drops an outsider that has ended or has never been spoken to, and says whether it did.
    pub fn forget_if_unused(&mut self, id: PeerId) -> bool {
        let Some(peer) = self.peers.get(&id) else { return true };
        let is_untouched = peer.generation == 0
            && !peer.is_connected()
            && peer.session.is_drained()
            && !self.is_greeting(peer);
        let is_unused = is_untouched || peer.fate != Fate::Present;
        if is_unused {
            self.outsiders.remove(&(peer.key.realm, peer.name));
            self.peers.remove(&id);
        }
        is_unused
    }

    /// Closes the connections to a peer that has died.
    pub fn bury(&mut self, id: PeerId) {
        self.part(id, Fate::Lost("it has died".into()));
    }

    /// Whether a peer has ended, or has said that it may.
    pub fn has_left(&self, id: PeerId) -> bool {
        self.peers.get(&id).is_none_or(|peer| peer.said_goodbye || peer.fate != Fate::Present)
    }

    /// Lets no acknowledgement wait any longer for a frame to ride on.
    pub fn acknowledge_all(&mut self) {
        for id in self.watched.clone() {
            self.peers.entry(id).and_modify(|peer| peer.session.settle());
            self.attend(id);
        }
    }

    /// Says that this process is about to end: peers are asked for their last acknowledgements, and
    /// one that has gone without a word is no longer an error. [`Self::say_goodbye`] follows.
    pub fn finish(&mut self) {
        self.finishing = true;
        let waiting = self.peers.iter_mut().filter(|(_, peer)| !peer.session.is_drained());
        let prompted: Vec<_> = waiting
            .map(|(id, peer)| {
                peer.session.prompt();
                *id
            })
            .collect();
        prompted.into_iter().for_each(|id| self.attend(id));
    }

    /// Whether any handshake is under way.
    pub fn is_connecting(&self) -> bool {
        !self.handshakes.is_empty()
    }

    /// The connections to `peer`, each as its interface and addresses.
    pub fn rails(&self, peer: PeerId) -> Vec<&str> {
        let links = self.peers.get(&peer).into_iter().flat_map(|peer| peer.session.pipes());
        links.map(|(_, link)| &*link.title).collect()
    }

    /// Whether payloads sent to `peer` carry a CRC.
    pub fn checksums(&self, peer: PeerId) -> bool {
        let connected = self.peers.get(&peer).filter(|peer| peer.is_connected());
        connected.map_or(self.config.checksum, |peer| peer.session.checksum)
    }

    /// The counts since the transport was opened.
    pub fn repairs(&self) -> Repairs {
        let resends: u64 = self.peers.values().map(|peer| peer.session.resends).sum();
        Repairs { resends: self.repairs.resends + resends, ..self.repairs }
    }

    fn contact(&self, host: &str, card: &[u8]) -> Result<Contact, Error> {
        let card = postcard::from_bytes(card).map_err(|_| Error::BadCard)?;
        Ok(Contact { host: host.into(), ways: self.card.ways_to(&card, self.config.local_tcp) })
    }

    fn own_rank(&mut self, rank: u32) -> &mut Peer {
        let name = Name { rank, ..self.name };
        self.peers.entry(rank).or_insert_with(|| Peer::new(name, self.name, self.key, &self.config))
    }

    fn next_serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }
}
