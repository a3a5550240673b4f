//! Ports, at which processes that know nothing of each other exchange a few messages.
//!
//! A port's name holds its owner's card and a token, from which both ends derive the key of the
//! handshake. A *call* is a peer like any other, but its frames go to a mailbox, not to the engine.
//! All of it advances in `next_event`.

use std::collections::VecDeque;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::card::{Card, random};
use super::greeting::{Greeting, Key, Name};
use super::peer::{Contact, Fate, Peer};
use super::reliable::MAX_PAYLOAD;
use super::{Error, Tcp};
use crate::{Header, PeerId};

/// The longest port name, in characters.
pub const MAX_PORT_NAME: usize = 255;
/// Ends in the version of the format.
const PREFIX: &str = "ferry1:";
/// Calls take the peer ids from here up.
const FIRST_CALL: PeerId = 1 << 31;

type PortToken = [u8; 16];

impl Name {
    /// Whoever holds the port.
    pub(super) const PORT: Self = Self { job: 0, rank: u32::MAX };
}

/// One conversation at a port. Each end [hangs up](Tcp::hang_up) when it is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call(PeerId);

#[derive(Default)]
pub struct Mailbox {
    partial: Vec<u8>,
    messages: VecDeque<Vec<u8>>,
    /// The call came in and has not been accepted.
    ringing: bool,
}

impl Mailbox {
    pub fn deliver(&mut self, [last, ..]: Header, piece: &[u8]) {
        self.partial.extend_from_slice(piece);
        if last != 0 {
            self.messages.push_back(std::mem::take(&mut self.partial));
        }
    }
}

impl Tcp {
    /// Opens a port and returns its name, which is all that a caller needs. Other hosts can call
    /// only if this process [listens on the network](Self::listen_on_network) already.
    pub fn open_port(&mut self) -> Result<String, Error> {
        let token: PortToken = random()?;
        let key = Key::new(&token);
        self.ports.insert(key.realm, key);
        let mut card = self.card.clone();
        loop {
            let bytes = postcard::to_stdvec(&(token, &card)).expect("a card is plain data");
            let name = format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes));
            if name.len() <= MAX_PORT_NAME {
                return Ok(name);
            }
            card.addresses.pop();
        }
    }

    /// Whether `name` is an open port of this process.
    pub fn has_port(&self, name: &str) -> bool {
        parse(name).is_ok_and(|(key, _)| self.ports.contains_key(&key.realm))
    }

    /// Closes a port and turns away those who wait at it. False if it was not open here.
    pub fn close_port(&mut self, name: &str) -> bool {
        while let Some((call, _)) = self.accept(name) {
            self.hang_up(call);
        }
        parse(name).is_ok_and(|(key, _)| self.ports.remove(&key.realm).is_some())
    }

    /// Calls a port, with a first message.
    pub fn call(&mut self, name: &str, message: &[u8]) -> Result<Call, Error> {
        let (key, card) = parse(name)?;
        let caller = Name { job: u64::from_le_bytes(random()?), rank: 0 };
        let mut peer = Peer::new(Name::PORT, caller, key, &self.config);
        let ways = self.card.ways_to(&card, self.config.local_tcp);
        peer.contact = Some(Contact { host: "".into(), ways });
        peer.mailbox = Some(Mailbox::default());
        let call = Call(FIRST_CALL + self.next_serial());
        self.peers.insert(call.0, peer);
        self.say(call, message);
        self.dial(call.0);
        Ok(call)
    }

    /// The call that has waited longest at a port, with its first message.
    pub fn accept(&mut self, name: &str) -> Option<(Call, Vec<u8>)> {
        let (key, _) = parse(name).ok()?;
        let waiting = self.peers.iter_mut().filter_map(|(id, peer)| {
            let here = peer.key.realm == key.realm && peer.fate == Fate::Present;
            let mailbox = peer.mailbox.as_mut()?;
            (here && mailbox.ringing && !mailbox.messages.is_empty()).then_some((*id, mailbox))
        });
        let (id, mailbox) = waiting.min_by_key(|(id, _)| *id)?;
        mailbox.ringing = false;
        Some((Call(id), mailbox.messages.pop_front()?))
    }

    /// Sends a message to the other end of a call.
    pub fn say(&mut self, Call(id): Call, mut message: &[u8]) {
        let Some(peer) = self.peers.get_mut(&id).filter(|peer| peer.fate == Fate::Present) else {
            return;
        };
        loop {
            let (piece, rest) = message.split_at(message.len().min(MAX_PAYLOAD));
            // SAFETY: the session offers room for the length it is given.
            let fill = |to: *mut u8| unsafe { to.copy_from(piece.as_ptr(), piece.len()) };
            peer.session.send([rest.is_empty().into(), 0, 0], piece.len(), fill);
            if rest.is_empty() {
                break;
            }
            message = rest;
        }
        peer.session.write_frames();
        self.attend(id);
    }

    /// The next message from the other end, `None` if there is none yet, or why none will come.
    pub fn hear(&mut self, Call(id): Call) -> Result<Option<Vec<u8>>, Error> {
        let closed = || Error::CallEnded("the other end has closed the port or given up".into());
        let peer = self.peers.get_mut(&id).ok_or_else(closed)?;
        match (peer.mailbox.as_mut().and_then(|mailbox| mailbox.messages.pop_front()), &peer.fate) {
            (None, Fate::Left) => Err(closed()),
            (None, Fate::Lost(why)) => Err(Error::CallEnded(why.clone())),
            (message, _) => Ok(message),
        }
    }

    /// Ends a call, once all that was said has arrived.
    pub fn hang_up(&mut self, Call(id): Call) {
        self.remove_outsider(id);
    }

    /// Makes a peer of someone who has proved that they know the name of a port.
    pub(super) fn admit_caller(&mut self, greeting: &Greeting) -> Option<PeerId> {
        let key = *self.ports.get(&greeting.realm)?;
        let mut peer = Peer::new(greeting.dialer, Name::PORT, key, &self.config);
        peer.mailbox = Some(Mailbox { ringing: true, ..Mailbox::default() });
        let id = FIRST_CALL + self.next_serial();
        self.outsiders.insert((key.realm, peer.name), id);
        self.peers.insert(id, peer);
        Some(id)
    }
}

fn parse(name: &str) -> Result<(Key, Card), Error> {
    let text = name.trim().strip_prefix(PREFIX).filter(|text| text.len() <= MAX_PORT_NAME);
    let bytes = text.and_then(|text| URL_SAFE_NO_PAD.decode(text).ok());
    let parsed = bytes.and_then(|bytes| postcard::from_bytes::<(PortToken, Card)>(&bytes).ok());
    parsed.map(|(token, card)| (Key::new(&token), card)).ok_or(Error::BadPortName)
}
