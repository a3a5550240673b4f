//! What is kept about a process that this one talks to.

use std::io::{self, IoSlice, IoSliceMut};
use std::time::{Duration, Instant};

use super::burst::Burst;
use super::card::{Address, random};
use super::config::Config;
use super::greeting::{Key, Name};
use super::port::Mailbox;
use super::reliable::{Pipe, Session};
use super::socket::Socket;

pub struct Peer {
    pub name: Name,
    /// What we call ourselves towards it.
    pub own_name: Name,
    pub key: Key,
    pub session: Session<Link>,
    /// `None` while it has only dialed us.
    pub contact: Option<Contact>,
    pub fate: Fate,
    pub dialing: Dialing,
    /// Higher than that of any connection that has broken, so that a new one replaces what the
    /// other end may have left of it.
    pub generation: u32,
    /// Last connections that fell silent in a row, and how far the session had come by then.
    pub stalls: (u32, u64),
    pub burst: Burst,
    /// Whether it is in the list of those with output, and of those that upkeep looks at.
    pub listed: bool,
    pub watched: bool,
    pub next_check: Instant,
    pub damage_reported: bool,
    /// Its last word was that it may exit. Another session may yet take that back.
    pub said_goodbye: bool,
    /// The engine is done with it; it goes once it is drained.
    pub closing: bool,
    /// Where frames go instead of the engine, for a call to a port.
    pub mailbox: Option<Mailbox>,
}

pub struct Contact {
    pub host: Box<str>,
    pub ways: Vec<Address>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Fate {
    Present,
    /// Ended in good order.
    Left,
    Lost(Box<str>),
}

/// The attempts to reach a peer since it was last connected.
pub struct Dialing {
    pub rounds: u32,
    first_round: Instant,
    pub last_round: Instant,
    /// How long after that the next is due.
    pause: Duration,
    /// Leaves out the time in which this process was not looking.
    pub spent: Duration,
    /// In the last round the peer showed that it is there, but had no room.
    pub was_turned_away: bool,
    /// The latest failure of each address.
    pub failures: Vec<(Address, io::Error)>,
}

impl Dialing {
    pub fn new(now: Instant) -> Self {
        Self {
            rounds: 0,
            first_round: now,
            last_round: now,
            pause: Duration::from_millis(4),
            spent: Duration::ZERO,
            was_turned_away: false,
            failures: Vec::new(),
        }
    }

    pub fn next_round(&self) -> Instant {
        self.last_round + self.pause
    }

    /// Pauses are random, since ranks that dial in step would fill a backlog at every round.
    pub fn begin_round(&mut self) {
        self.last_round = Instant::now();
        if self.rounds == 0 {
            self.first_round = self.last_round;
        }
        self.rounds += 1;
        self.pause = Duration::from_millis(4 << self.rounds.min(7)).mul_f32(1.0 - fraction() / 2.0);
    }

    /// Leaves the peer's backlog to those who have had no answer yet, for up to as long as the wait
    /// has lasted. So even a peer with little processor time catches up with a crowd.
    pub fn note_turned_away(&mut self, longest_respite: Duration) {
        if !std::mem::replace(&mut self.was_turned_away, true) {
            let respite = self.first_round.elapsed().min(longest_respite);
            self.pause = self.last_round.elapsed() + respite.mul_f32(1.0 - fraction() / 2.0);
        }
    }

    pub fn refusals(&self) -> usize {
        let refused = |error: &io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        self.failures.iter().filter(|(_, error)| refused(error)).count()
    }
}

fn fraction() -> f32 {
    random().map_or(0.0, |[byte]| f32::from(byte) / 256.0)
}

impl Peer {
    pub fn new(name: Name, own_name: Name, key: Key, config: &Config) -> Box<Self> {
        let now = Instant::now();
        Box::new(Self {
            name,
            own_name,
            key,
            session: Session::new(config.sizes),
            contact: None,
            fate: Fate::Present,
            dialing: Dialing::new(now),
            generation: 0,
            stalls: (0, 0),
            burst: Burst::new(),
            listed: false,
            watched: false,
            next_check: now,
            damage_reported: false,
            said_goodbye: false,
            closing: false,
            mailbox: None,
        })
    }

    pub fn is_connected(&self) -> bool {
        self.session.pipes().len() > 0
    }

    /// Whether nothing that was sent to it needs this process any more.
    pub fn is_drained(&self) -> bool {
        // After its goodbye it owes no acknowledgement, and may run on for hours without MPI.
        self.session.is_drained()
            || (self.said_goodbye && self.is_connected() && !self.session.holds_frames())
    }

    pub fn ways(&self) -> &[Address] {
        self.contact.as_ref().map_or(&[], |contact| &contact.ways)
    }

    /// How messages to the user call it.
    pub fn title(&self) -> String {
        let host = self.contact.as_ref().map(|c| format!(" on {}", c.host)).unwrap_or_default();
        match self.name {
            _ if self.mailbox.is_some() => "the other end of the port".into(),
            Name { job, rank } if job == self.own_name.job => format!("rank {rank}{host}"),
            Name { rank, .. } => format!("rank {rank} of another job{host}"),
        }
    }
}

/// A connection whose handshake is done.
pub struct Link {
    pub socket: Socket,
    /// Our interface and the peer's.
    pub rail: [u8; 2],
    pub priority: u32,
    /// The nominal speed of our interface, in Mbit/s.
    pub speed: u32,
    /// Such as `eth0 (10.0.0.1 to 10.0.0.2)`.
    pub title: Box<str>,
}

impl Link {
    pub fn shares_an_interface(&self, rail: [u8; 2]) -> bool {
        self.rail[0] == rail[0] || self.rail[1] == rail[1]
    }
}

impl Pipe for Link {
    #[inline]
    fn write(&mut self, parts: &[IoSlice]) -> usize {
        self.socket.write(parts)
    }

    fn lend(&mut self, head: &[u8], body: &[u8]) -> usize {
        self.socket.lend(head, body)
    }

    #[inline]
    fn read(&mut self, parts: &mut [IoSliceMut]) -> io::Result<usize> {
        self.socket.read(parts)
    }

    fn is_writable(&self) -> bool {
        !self.socket.is_full()
    }
}
