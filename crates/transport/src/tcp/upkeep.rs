//! What depends on the clock or on failure: late acknowledgements, redialing, and giving up.

use std::time::{Duration, Instant};

use super::Tcp;
use super::peer::{Fate, Link, Peer};
use super::reliable::{LaneId, Session};
use super::socket::Health;
use crate::{Event, PeerId};

/// How long an acknowledgement waits for a frame to ride on.
const ACK_DELAY: Duration = Duration::from_millis(4);
/// How often the kernel is asked about a connection with data under way.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// How long a peer may refuse before it is lost. If it has crashed, its launcher says so first.
const REFUSAL_TIME: Duration = Duration::from_secs(1);
/// How many connections in a row may fall silent without having carried anything.
const MAX_STALLS: u32 = 3;
/// How long an ending process waits for its goodbyes to arrive.
const LINGER: Duration = Duration::from_secs(2);

impl Tcp {
    #[inline]
    pub(super) fn upkeep_due(&mut self, now: Instant) -> Option<Instant> {
        if std::mem::take(&mut self.stirred) {
            self.schedule(now + ACK_DELAY);
        }
        self.next_upkeep
    }

    fn schedule(&mut self, time: Instant) {
        self.next_upkeep = Some(self.next_upkeep.map_or(time, |due| due.min(time)));
    }

    pub(super) fn upkeep(&mut self, now: Instant) {
        self.next_upkeep = None;
        if now >= self.next_review {
            self.next_review = now + CHECK_INTERVAL;
            self.review_handshakes(now);
        }
        for id in self.watched.clone() {
            if !self.look_after(id, now)
                && let Some(peer) = self.peers.get_mut(&id)
            {
                peer.watched = false;
            }
        }
        self.watched.retain(|id| self.peers.get(id).is_some_and(|peer| peer.watched));
        self.flush(false);
        self.stirred = false;
        if !self.watched.is_empty() || !self.handshakes.is_empty() {
            self.schedule(now + CHECK_INTERVAL);
        }
    }

    /// False if the peer needs no more looking after until something happens.
    fn look_after(&mut self, id: PeerId, now: Instant) -> bool {
        let Some(peer) = self.peers.get_mut(&id) else { return false };
        if peer.closing && peer.is_drained() {
            peer.session.say_goodbye();
            if peer.session.pipes().all(|(_, link)| has_delivered(link)) {
                self.outsiders.remove(&(peer.key.realm, peer.name));
                self.part(id, Fate::Left);
                self.peers.remove(&id);
            }
            return true;
        }
        if peer.fate != Fate::Present {
            return false;
        }
        if !peer.is_connected() {
            return self.keep_dialing(id, now);
        }
        if peer.session.owes() {
            peer.session.settle();
            self.attend(id);
            return true;
        }
        now < peer.next_check || self.check_lanes(id, now)
    }

    /// Gives up silent connections. False if nothing is under way.
    fn check_lanes(&mut self, id: PeerId, now: Instant) -> bool {
        let Some(peer) = self.peers.get_mut(&id) else { return false };
        peer.next_check = now + CHECK_INTERVAL;
        let health = |(lane, link): (_, &Link)| (lane, link.socket.health(self.config.silence));
        let lanes: Vec<_> = peer.session.pipes().map(health).collect();
        let drained = peer.session.is_drained();
        for (lane, _) in lanes.iter().filter(|(_, health)| *health == Health::Silent) {
            self.on_break(id, *lane, true);
        }
        !drained || lanes.iter().any(|(_, health)| *health != Health::Settled)
    }

    /// False if it is not for us to dial.
    fn keep_dialing(&mut self, id: PeerId, now: Instant) -> bool {
        let is_due = |peer: &Peer| now >= peer.dialing.next_round();
        let is_stuck =
            self.peers.get(&id).is_some_and(|peer| is_due(peer) && !self.is_greeting(peer));
        let Some(peer) = self.peers.get_mut(&id) else { return false };
        let is_needed = !peer.session.is_drained() || (peer.generation > 0 && !peer.said_goodbye);
        if peer.contact.is_none() || !is_needed {
            return !peer.session.is_drained();
        }
        let (ways, dialing) = (peer.ways().len(), &mut peer.dialing);
        if is_stuck && std::mem::take(&mut dialing.was_turned_away) {
            dialing.spent = Duration::ZERO;
        } else if is_stuck {
            dialing.spent += (now - dialing.last_round).min(Duration::from_secs(1));
            let (refusals, is_overdue) = (dialing.refusals(), dialing.spent >= REFUSAL_TIME);
            let may_have_left = self.finishing || peer.closing || peer.said_goodbye;
            if may_have_left && refusals > 0 && (refusals == ways || is_overdue) {
                self.note_departure(id);
                return true;
            }
            if (refusals == ways && is_overdue) || dialing.spent >= self.config.patience {
                self.give_up(id);
                return true;
            }
        }
        if now >= dialing.next_round() {
            self.dial(id);
        }
        self.schedule(self.peers[&id].dialing.next_round());
        true
    }

    fn note_departure(&mut self, id: PeerId) {
        let peer = &self.peers[&id];
        if peer.generation == 0 && peer.mailbox.is_none() {
            let text = format!(
                "tcp: {} never took what rank {} sent it: it has ended, or a firewall rejects it",
                peer.title(),
                self.name.rank
            );
            self.events.push_back(Event::Warning(text.into()));
        }
        self.part(id, Fate::Left);
    }

    pub(super) fn is_greeting(&self, peer: &Peer) -> bool {
        self.handshakes.values().any(|handshake| handshake.is_greeting(peer))
    }

    /// Dials a peer with no connection, unless one is about to be ready.
    pub(super) fn dial_unless_greeted(&mut self, id: PeerId) {
        if self.peers.get(&id).is_some_and(|peer| !self.is_greeting(peer)) {
            self.dial(id);
        }
    }

    fn give_up(&mut self, id: PeerId) {
        let peer = &self.peers[&id];
        let outcome = |way| match peer.dialing.failures.iter().find(|(tried, _)| tried == way) {
            Some((_, error)) => format!("{way}: {error}"),
            None => format!("{way}: no answer"),
        };
        let tried: Vec<_> = peer.ways().iter().map(outcome).collect();
        let detail = match tried.len() {
            0 => {
                "it has no address but loopback and this host's own; see btl_tcp_if_include".into()
            }
            all if all == peer.dialing.refusals() => {
                format!("it has ended, or a firewall rejects it; tried {}", tried.join("; "))
            }
            _ => format!("tried {}", tried.join("; ")),
        };
        let why = format!("no path from {} to {} over tcp: {detail}", own_host(), peer.title());
        self.part(id, Fate::Lost(why.into()));
    }

    /// A connection has ended, or is `silent`.
    pub(super) fn on_break(&mut self, id: PeerId, lane: LaneId, silent: bool) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        let Some(link) = peer.session.remove_lane(lane) else { return };
        self.lanes.retain(|(_, other)| *other != lane);
        peer.generation = peer.generation.max(link.priority / 2 + 1);
        if peer.said_goodbye && peer.name.job != peer.own_name.job {
            return self.part(id, Fate::Left);
        } else if peer.said_goodbye {
            return self.attend(id);
        }
        self.repairs.breaks += 1;
        if silent && !std::mem::replace(&mut self.silence_reported, true) {
            let (link, peer) = (&link.title, peer.title());
            let text = format!("tcp: {link} to {peer} has fallen silent; trying other paths");
            self.events.push_back(Event::Warning(text.into()));
        }
        if silent && !peer.session.is_drained() {
            let (stalls, progress) = (peer.stalls.0, peer.session.progress());
            peer.stalls = (if peer.stalls.1 == progress { stalls + 1 } else { 1 }, progress);
            if peer.stalls.0 >= MAX_STALLS && !peer.is_connected() {
                let why = format!(
                    "{} connects from {} to {} but carries no data; check the MTU along the path",
                    link.title,
                    own_host(),
                    peer.title()
                );
                return self.part(id, Fate::Lost(why.into()));
            }
        }
        if !peer.is_connected() {
            self.dial_unless_greeted(id);
        }
        self.attend(id);
    }

    /// Something failed its CRC. With `garbled` the connection cannot go on.
    pub(super) fn on_damage(&mut self, id: PeerId, lane: LaneId, garbled: bool) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        let link = peer.session.pipe(lane).map(|link| link.title.clone()).unwrap_or_default();
        let what = format!("data from {} reached {} damaged over {link}", peer.title(), own_host());
        self.repairs.damaged += 1;
        let strikes = peer.session.strikes();
        if strikes as usize >= self.config.max_damage {
            let why = format!("tcp: {what}, {strikes} times in a row (btl_tcp_max_damage)");
            return self.part(id, Fate::Lost(why.into()));
        }
        if !std::mem::replace(&mut peer.damage_reported, true) {
            let text = format!("tcp: {what}, and is being sent again; check that link's hardware");
            self.events.push_back(Event::Warning(text.into()));
        }
        if garbled {
            self.on_break(id, lane, false);
        }
    }

    /// Closes all connections to a peer for good, and lets go of the engine's buffers.
    pub(super) fn part(&mut self, id: PeerId, fate: Fate) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        let session = std::mem::replace(&mut peer.session, Session::new(self.config.sizes));
        self.repairs.resends += session.resends;
        self.lanes.retain(|(other, _)| *other != id);
        self.handshakes.retain(|_, handshake| handshake.dials(id).is_none());
        match &fate {
            Fate::Lost(why) if peer.mailbox.is_none() => {
                self.events.push_back(Event::Lost(id, why.clone()));
            }
            _ => self.events.extend(session.unfinished_sends().map(Event::BulkSent)),
        }
        peer.fate = fate;
    }
}

impl Tcp {
    /// Tells each peer that has all we sent that this process may exit. The others would find it
    /// lost. The transport stays usable.
    pub fn say_goodbye(&mut self) {
        self.finishing = false;
        let mut told: Vec<_> = self.peers.values_mut().filter(|peer| peer.is_drained()).collect();
        told.iter_mut().for_each(|peer| peer.session.say_goodbye());
        // Were a goodbye dropped on the way, the next packet from that peer would reset the
        // connection before the kernel had sent it again.
        let deadline = Instant::now() + LINGER;
        loop {
            told.retain(|peer| {
                !peer.said_goodbye && !peer.session.pipes().all(|(_, link)| has_delivered(link))
            });
            if told.is_empty() || Instant::now() > deadline {
                return;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

impl Drop for Tcp {
    fn drop(&mut self) {
        self.say_goodbye();
    }
}

fn has_delivered(link: &Link) -> bool {
    link.socket.is_local() || link.socket.health(LINGER) != Health::Sending
}

fn own_host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
