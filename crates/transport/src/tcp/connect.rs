//! Dialing, accepting and the handshake, up to the moment a connection becomes a lane.
//!
//! All of a peer's addresses are dialed together, and one connection is kept for each pair of
//! interfaces. Giving up a connection never loses data, so the two ends need only agree on which one
//! to keep, not on when.

use std::cmp::Reverse;
use std::io::{self, IoSlice, IoSliceMut};
use std::time::{Duration, Instant};

use super::card::{Address, random};
use super::greeting::{BUSY, GREETING, Greeting, Key, Name, Stage, begins_well, is_signed};
use super::peer::{Dialing, Fate, Link, Peer};
use super::poller::Owner;
use super::reliable::LaneId;
use super::socket::{Health, Socket};
use super::{Interface, Tcp};
use crate::{Event, PeerId};

/// How many connections may wait without having shown a key, and how long each step may take.
pub const MAX_STRANGERS: usize = 128;
const STRANGER_TIME: Duration = Duration::from_secs(10);

pub struct Handshake {
    socket: Socket,
    /// When it began, or when we last spoke.
    since: Instant,
    /// Whom we dialed, and where; `None` if we were dialed.
    dialed: Option<(PeerId, Address)>,
    /// The greeting that we await an answer to.
    sent: Option<(Greeting, Key)>,
    heard: [u8; GREETING],
    heard_len: usize,
}

impl Handshake {
    pub fn new(socket: Socket, dialed: Option<(PeerId, Address)>) -> Self {
        let (since, heard) = (Instant::now(), [0; GREETING]);
        Self { socket, since, dialed, sent: None, heard, heard_len: 0 }
    }

    pub fn has_spoken(&self) -> bool {
        self.sent.is_some()
    }

    /// Whether the two kernels are connected and this concerns `peer`.
    pub fn is_greeting(&self, peer: &Peer) -> bool {
        self.sent.is_some_and(|(greeting, _)| {
            let other = if self.dialed.is_some() { greeting.acceptor } else { greeting.dialer };
            greeting.realm == peer.key.realm && other == peer.name
        })
    }

    pub fn dials(&self, id: PeerId) -> Option<Address> {
        self.dialed.filter(|(peer, _)| *peer == id).map(|(_, address)| address)
    }

    fn say(&mut self, greeting: Greeting, key: Key) -> io::Result<()> {
        (self.sent, self.heard_len, self.since) = (Some((greeting, key)), 0, Instant::now());
        match self.socket.write(&[IoSlice::new(&greeting.sign(&key))]) {
            GREETING => Ok(()),
            _ => Err(io::ErrorKind::ConnectionReset.into()),
        }
    }

    /// Ends it so that a dialer does not take the end for a refusal.
    fn turn_away(mut self) {
        self.socket.write(&[IoSlice::new(BUSY)]);
    }

    /// True once a whole greeting is there. Never reads past it.
    fn listen(&mut self) -> io::Result<bool> {
        if self.heard_len == GREETING {
            // A parked dialer has nothing to add until it is answered.
            let more = self.socket.read(&mut [IoSliceMut::new(&mut [0])])?;
            return if more == 0 { Ok(true) } else { Err(not_ours()) };
        }
        let rest = IoSliceMut::new(&mut self.heard[self.heard_len..]);
        self.heard_len += self.socket.read(&mut [rest]).map_err(|error| match error.kind() {
            // Not being let in is a refusal, however far the kernels got.
            io::ErrorKind::UnexpectedEof => {
                io::Error::new(io::ErrorKind::ConnectionRefused, "closed during the handshake")
            }
            _ => error,
        })?;
        if self.heard[..self.heard_len] == *BUSY {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        if !begins_well(&self.heard[..self.heard_len]) {
            return Err(not_ours());
        }
        Ok(self.heard_len == GREETING)
    }
}

fn not_ours() -> io::Error {
    io::Error::other("something else answers there")
}

enum Outcome {
    Waiting,
    /// Another connection does the job.
    Needless,
    Done(PeerId, Greeting),
}

impl Tcp {
    /// Dials each address of the peer that is neither connected nor being dialed.
    pub(super) fn dial(&mut self, id: PeerId) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        peer.dialing.begin_round();
        let mut ways = peer.ways().to_vec();
        ways.retain(|way| peer.session.pipes().all(|(_, link)| link.rail[1] != way.interface()));
        ways.retain(|way| self.handshakes.values().all(|other| other.dials(id) != Some(*way)));
        for way in ways {
            let lane = self.next_serial();
            match Socket::dial(way, &self.poller, Owner::Handshake(lane)) {
                Ok(socket) => {
                    self.handshakes.insert(lane, Handshake::new(socket, Some((id, way))));
                    self.advance(lane);
                }
                Err(error) => self.note_failure(id, way, error),
            }
        }
        self.attend(id);
    }

    fn note_failure(&mut self, id: PeerId, way: Address, error: io::Error) {
        if let Some(peer) = self.peers.get_mut(&id) {
            peer.dialing.failures.retain(|(address, _)| *address != way);
            // This is also how a Unix socket says that its backlog is full.
            if error.kind() == io::ErrorKind::WouldBlock {
                peer.dialing.note_turned_away(self.config.patience / 2);
            } else {
                peer.dialing.failures.push((way, error));
            }
        }
    }

    /// Takes a bounded number of connections, so that a flood cannot starve the job.
    pub(super) fn accept_from(&mut self, listener: usize) {
        for _ in 0..32 {
            let lane = self.next_serial();
            match self.listeners[listener].accept(Owner::Handshake(lane)) {
                Ok(socket) if socket.prepare(&self.config).is_ok() => {
                    self.turn_away_stranger(MAX_STRANGERS - 1);
                    self.handshakes.insert(lane, Handshake::new(socket, None));
                    self.stirred = true;
                    self.advance(lane);
                }
                Ok(_) => {}
                Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                    if let Some(spare) = &mut self.spare {
                        spare.turn_deaf();
                        let callers = self.handshakes.extract_if(|_, it| it.dialed.is_none());
                        callers.for_each(|(_, caller)| caller.turn_away());
                    } else if !self.turn_away_stranger(0) {
                        let why = format!("cannot accept a connection: {error}; raise ulimit -n");
                        self.events.push_back(Event::Lost(self.name.rank, why.into()));
                    }
                    return;
                }
                Err(_) => return,
            }
        }
    }

    /// Turns away the oldest connection that has shown no key, if there are more than `keep`.
    fn turn_away_stranger(&mut self, keep: usize) -> bool {
        let strangers =
            self.handshakes.iter().filter(|(_, one)| one.dialed.is_none() && !one.has_spoken());
        let oldest =
            strangers.clone().map(|(id, _)| *id).min().filter(|_| strangers.count() > keep);
        oldest.and_then(|id| self.handshakes.remove(&id)).map(Handshake::turn_away).is_some()
    }

    /// Gives each handshake a turn, and ends those that have had their time.
    pub(super) fn review_handshakes(&mut self, now: Instant) {
        for lane in self.handshakes.keys().copied().collect::<Vec<_>>() {
            self.advance(lane);
            let Some(one) = self.handshakes.get(&lane) else { continue };
            let expired = match (one.dialed, one.sent) {
                (None, _) => now - one.since > STRANGER_TIME,
                (Some(_), None) => now - one.since > self.config.dial_time,
                // The peer's kernel has the hello. Its process may take as long as it likes.
                (Some(_), Some(_)) => one.socket.health(self.config.silence) == Health::Silent,
            };
            let Some(one) = expired.then(|| self.handshakes.remove(&lane)).flatten() else {
                continue;
            };
            if let Some((id, way)) = one.dialed {
                self.note_failure(id, way, io::Error::new(io::ErrorKind::TimedOut, "no answer"));
            } else if !one.has_spoken() && one.heard_len == 0 {
                // It may be a rank that was stopped as it dialed.
                one.turn_away();
            }
        }
    }

    pub(super) fn advance(&mut self, lane: LaneId) {
        let Some(mut handshake) = self.handshakes.remove(&lane) else { return };
        let outcome = match handshake.dialed {
            Some((id, way)) => self.step_as_dialer(lane, &mut handshake, id, way),
            None => self.step_as_acceptor(&mut handshake),
        };
        match (outcome, handshake.dialed) {
            (Ok(Outcome::Waiting), _) => drop(self.handshakes.insert(lane, handshake)),
            (Ok(Outcome::Done(id, greeting)), _) => self.establish(id, lane, handshake, greeting),
            (Err(error), Some((id, way))) => self.note_failure(id, way, error),
            (Ok(Outcome::Needless) | Err(_), _) => {}
        }
    }

    fn step_as_dialer(
        &mut self,
        lane: LaneId,
        handshake: &mut Handshake,
        id: PeerId,
        way: Address,
    ) -> io::Result<Outcome> {
        let Some(peer) = self.peers.get(&id).filter(|peer| peer.fate == Fate::Present) else {
            return Ok(Outcome::Needless);
        };
        let Some((hello, key)) = handshake.sent else {
            if !handshake.socket.is_connected()? {
                return Ok(Outcome::Waiting);
            }
            handshake.socket.register(Owner::Handshake(lane), false);
            handshake.socket.prepare(&self.config)?;
            let ours = self.interface_of(&handshake.socket).map_or(u8::MAX, |one| one.number);
            let interfaces = [ours, way.interface()];
            if peer.session.pipes().any(|(_, link)| link.shares_an_interface(interfaces)) {
                return Ok(Outcome::Needless);
            }
            let hello = Greeting {
                stage: Stage::Hello,
                realm: peer.key.realm,
                dialer: peer.own_name,
                acceptor: peer.name,
                interfaces,
                priority: 2 * peer.generation + u32::from(peer.own_name < peer.name),
                checksum: self.config.checksum,
                nonces: [random()?, [0; 16]],
            };
            return handshake.say(hello, peer.key).map(|()| Outcome::Waiting);
        };
        if !handshake.listen()? {
            return Ok(Outcome::Waiting);
        }
        let welcome = hello.answer_in(&handshake.heard, &key).ok_or_else(not_ours)?;
        let outranks = |link: &Link| {
            link.shares_an_interface(hello.interfaces) && link.priority >= hello.priority
        };
        if peer.session.pipes().any(|(_, link)| outranks(link)) {
            return Ok(Outcome::Needless);
        }
        handshake.say(welcome.confirm(), key)?;
        Ok(Outcome::Done(id, welcome))
    }

    fn step_as_acceptor(&mut self, handshake: &mut Handshake) -> io::Result<Outcome> {
        if !handshake.listen()? {
            return Ok(Outcome::Waiting);
        }
        if let Some((welcome, key)) = handshake.sent {
            welcome.answer_in(&handshake.heard, &key).ok_or_else(not_ours)?;
            return Ok(self
                .admit(&welcome)
                .map_or(Outcome::Needless, |id| Outcome::Done(id, welcome)));
        }
        let hello = Greeting::claimed(&handshake.heard).filter(|g| g.stage == Stage::Hello);
        let hello = hello.ok_or_else(not_ours)?;
        match self.key_for(&hello) {
            Some(key) if is_signed(&handshake.heard, &key) => {
                handshake.say(hello.welcome(random()?, self.config.checksum), key)?;
                Ok(Outcome::Waiting)
            }
            // Perhaps an outsider that the engine is about to introduce; it is reviewed then.
            None if hello.acceptor == self.name && hello.realm != self.key.realm => {
                Ok(Outcome::Waiting)
            }
            _ => Err(not_ours()),
        }
    }

    fn key_for(&self, hello: &Greeting) -> Option<Key> {
        if let Some(id) = self.outsiders.get(&(hello.realm, hello.dialer)) {
            let peer = self.peers.get(id)?;
            (hello.acceptor == peer.own_name).then_some(peer.key)
        } else if hello.realm == self.key.realm {
            (hello.acceptor == self.name && hello.dialer.job == self.name.job).then_some(self.key)
        } else {
            self.ports.get(&hello.realm).copied().filter(|_| hello.acceptor == Name::PORT)
        }
    }

    /// The peer that a proven greeting comes from.
    fn admit(&mut self, greeting: &Greeting) -> Option<PeerId> {
        if let Some(id) = self.outsiders.get(&(greeting.realm, greeting.dialer)) {
            Some(*id)
        } else if greeting.realm == self.key.realm {
            Some(self.own_rank(greeting.dialer.rank).name.rank)
        } else {
            self.admit_caller(greeting)
        }
    }

    fn establish(&mut self, id: PeerId, lane: LaneId, handshake: Handshake, greeting: Greeting) {
        let (mut socket, mut rail) = (handshake.socket, greeting.interfaces);
        if handshake.dialed.is_none() {
            rail.reverse();
        }
        socket.register(Owner::Lane(id, lane), false);
        let interface = self.interface_of(&socket);
        let title = match socket.ends() {
            Some((ours, theirs)) => {
                let name = interface.map_or("an unlisted interface", |one| &one.name);
                format!("{name} ({ours} to {})", theirs.ip()).into()
            }
            None => "a Unix socket".into(),
        };
        let speed = interface.map_or(0, Interface::speed);
        let link = Link { socket, rail, priority: greeting.priority, speed, title };

        let Some(peer) = self.peers.get_mut(&id).filter(|peer| peer.fate == Fate::Present) else {
            return;
        };
        let rivals = peer.session.pipes().filter(|(_, other)| other.shares_an_interface(rail));
        let rivals: Vec<_> = rivals.map(|(lane, other)| (lane, other.priority)).collect();
        if rivals.iter().any(|(_, priority)| *priority > link.priority) {
            return;
        }
        for (rival, _) in rivals {
            peer.session.remove_lane(rival);
            self.lanes.retain(|(_, lane)| *lane != rival);
        }
        let merit = |link: &Link| (link.speed, Reverse(link.rail[0]));
        let lead = peer.session.pipes().next().is_none_or(|(_, first)| merit(&link) > merit(first));
        peer.session.checksum = greeting.checksum;
        peer.session.add_lane(lane, link, lead);
        peer.session.flush();
        peer.dialing = Dialing::new(Instant::now());
        self.lanes.push((id, lane));
        self.readable.push_back((id, lane));
        self.attend(id);
    }

    fn interface_of(&self, socket: &Socket) -> Option<&Interface> {
        let (ours, _) = socket.ends()?;
        self.interfaces.iter().find(|interface| interface.ip == ours)
    }
}
