//! Making a connection: a handshake of signed datagrams, repeated until it is answered.
//!
//! Either end may begin, or both. An end sends on the connection once it knows that the other has
//! set up its own side.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::card::{MAX_RAILS, PortCard, Terms};
use super::objects::Owned;
use super::port::{Port, QUEUE_DEPTH};
use super::sys::*;
use super::{Config, Openib, Peer, Work};
use crate::{Event, PeerId};

const FIRST_RETRY: Duration = Duration::from_millis(10);
const LAST_RETRY: Duration = Duration::from_secs(1);
/// Silence may mean that the peer computes, so it earns a warning and not an end.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(60);
/// For the tries of a send that finds no receive buffer.
const WITHOUT_LIMIT: u8 = 7;
/// For a send that is not acknowledged. Soft-RoCE takes 7 to mean for ever here too.
const RETRIES: u8 = 6;

/// A connection between one port of ours and one of a peer's.
pub struct Rail {
    pub pair: Option<Owned<Qp>>,
    address: Option<Owned>,
    pub port: usize,
    pub remote: PortCard,
    pub terms: Terms,
    first_packet: u32,
    /// Our side is set up; both are.
    knows_peer: bool,
    pub is_ready: bool,
    /// It is never ready again.
    pub has_failed: bool,
    /// Work requests in the send queue, and the reads and writes among them.
    pub open: u32,
    pub stripes: u8,
    began: Instant,
    next_retry: Instant,
}

#[derive(Serialize, Deserialize)]
struct Hello {
    from: PeerId,
    to: PeerId,
    rail: u8,
    port: PortCard,
    pair: u32,
    first_packet: u32,
    knows_you: bool,
    wants_answer: bool,
}

impl Rail {
    pub fn new(index: usize, port: &Port, remote: PortCard) -> Box<Self> {
        let now = Instant::now();
        Box::new(Self {
            pair: None,
            address: None,
            port: index,
            terms: port.card.offer.agree(remote.offer),
            remote,
            // Packets of an earlier connection with the same numbers then look out of order.
            first_packet: fastrand::u32(..1 << 24),
            knows_peer: false,
            is_ready: false,
            has_failed: false,
            open: 0,
            stripes: 0,
            began: now,
            next_retry: now,
        })
    }

    /// Whether nothing is, or will soon be, on its way over it.
    pub fn is_forsaken(&self) -> bool {
        if self.has_failed {
            self.open == 0
        } else {
            !self.is_ready && self.began.elapsed() > LAST_RETRY
        }
    }
}

impl Openib {
    /// Begins the handshakes with `rank` that have not begun.
    #[cold]
    pub(super) fn connect(&mut self, rank: PeerId) {
        if self.peers[&rank].is_detoured {
            return;
        }
        if self.rail(rank, 0).is_none() {
            return self.lose(rank, 0, "no port of ours shares a network with it");
        }
        for index in 0..MAX_RAILS {
            if self.rail(rank, index).is_some_and(|rail| rail.pair.is_none() && !rail.has_failed) {
                let outcome = self.begin(rank, index).and_then(|()| self.say_hello(rank, index));
                self.settle_handshake(rank, index, outcome);
            }
        }
        self.check_rails(rank, 0, "no path to it was found");
    }

    /// Acts on a datagram. One that this job did not sign is ignored.
    pub(super) fn on_datagram(&mut self, port: usize, datagram: &[u8]) {
        let Some((body, signature)) = datagram.split_last_chunk() else { return };
        let is_signed = blake3::keyed_hash(&self.config.key, body) == *signature;
        let hello = is_signed.then(|| postcard::from_bytes::<Hello>(body).ok()).flatten();
        let Some(hello) = hello.filter(|hello| hello.to == self.config.me) else { return };
        let (rank, index) = (hello.from, usize::from(hello.rail) % MAX_RAILS);
        let peer = self.peers.entry(rank).or_default();
        let new = || Rail::new(port, &self.ports[port], hello.port.clone());
        if peer.is_detoured || peer.rails[index].get_or_insert_with(new).has_failed {
            return;
        }
        let outcome = self.answer(rank, index, &hello);
        self.settle_handshake(rank, index, outcome);
    }

    /// Repeats the handshakes that are due, and forgets those that are done.
    pub(super) fn retry_handshakes(&mut self) {
        let now = Instant::now();
        for (rank, index) in std::mem::take(&mut self.connecting) {
            let Peer { is_lost, lead, .. } = self.peers[&rank];
            let is_unanswered = |rail: &&mut Rail| !(rail.is_ready || rail.has_failed || is_lost);
            let Some(rail) = self.rail(rank, index).filter(is_unanswered) else {
                continue;
            };
            let silence = now - rail.began;
            if now >= rail.next_retry {
                let delay = (silence / 2).clamp(FIRST_RETRY, LAST_RETRY);
                rail.next_retry = now + delay;
                if index == lead && (silence..silence + delay).contains(&SUSPICIOUS_SILENCE) {
                    self.warn_of_silence(rank, index);
                }
                let outcome = self.say_hello(rank, index);
                self.settle_handshake(rank, index, outcome);
            }
            self.connecting.push((rank, index));
        }
    }

    pub(super) fn time_to_retry(&self) -> Option<Duration> {
        let rails = self
            .connecting
            .iter()
            .filter_map(|(rank, index)| self.peers[rank].rails[*index].as_ref());
        Some(rails.map(|rail| rail.next_retry).min()?.saturating_duration_since(Instant::now()))
    }

    #[inline]
    pub(super) fn rail(&mut self, rank: PeerId, index: usize) -> Option<&mut Rail> {
        self.peers.get_mut(&rank)?.rails[index].as_deref_mut()
    }

    /// A rail that cannot be set up is not tried again, since the kernel may take a second to refuse.
    fn settle_handshake(&mut self, rank: PeerId, index: usize, outcome: Result<(), String>) {
        let Err(why) = outcome else { return };
        let (rail, _) = self.parts(rank, index);
        // A hello that could not be repeated does no harm to a rail that works.
        rail.has_failed |= !rail.is_ready;
        self.check_rails(rank, index, &why);
    }

    fn check_rails(&mut self, rank: PeerId, index: usize, why: &str) {
        let peer = &self.peers[&rank];
        if peer.is_met && peer.rails.iter().flatten().all(|rail| rail.has_failed) {
            self.leave_rails(rank, index, why);
        }
    }

    fn parts(&mut self, rank: PeerId, index: usize) -> (&mut Rail, &mut Port) {
        let rail = self.peers.get_mut(&rank).and_then(|peer| peer.rails[index].as_deref_mut());
        let rail = rail.expect("a handshake is for a rail that exists");
        let port = &mut self.ports[rail.port];
        (rail, port)
    }

    fn begin(&mut self, rank: PeerId, index: usize) -> Result<(), String> {
        let (rail, port) = self.parts(rank, index);
        if rail.pair.is_none() {
            rail.address = Some(port.address_handle(port.path_to(&rail.remote))?);
            let pair = rail.pair.insert(port.receiving_pair()?);
            port.owners.insert(pair.get().qp_num, (rank, index));
            rail.began = Instant::now();
            rail.next_retry = rail.began + FIRST_RETRY;
            self.connecting.push((rank, index));
        }
        Ok(())
    }

    fn answer(&mut self, rank: PeerId, index: usize, hello: &Hello) -> Result<(), String> {
        self.begin(rank, index)?;
        let Config { timeout, not_ready_delay, .. } = self.config;
        let (rail, port) = self.parts(rank, index);
        if let (false, Some(pair)) = (rail.knows_peer, &rail.pair) {
            let attributes = QpAttr {
                path_mtu: IBV_MTU_256 + (rail.terms.mtu / 256).ilog2() as i32,
                dest_qp_num: hello.pair,
                rq_psn: hello.first_packet,
                sq_psn: rail.first_packet,
                ah_attr: port.path_to(&rail.remote),
                max_rd_atomic: rail.terms.read_depth,
                max_dest_rd_atomic: rail.terms.read_depth,
                min_rnr_timer: not_ready_delay,
                timeout,
                retry_cnt: RETRIES,
                rnr_retry: WITHOUT_LIMIT,
                ..QpAttr::default()
            };
            let receiving = IBV_QP_AV
                | IBV_QP_PATH_MTU
                | IBV_QP_DEST_QPN
                | IBV_QP_RQ_PSN
                | IBV_QP_MAX_DEST_RD_ATOMIC
                | IBV_QP_MIN_RNR_TIMER;
            let sending = IBV_QP_TIMEOUT
                | IBV_QP_RETRY_CNT
                | IBV_QP_RNR_RETRY
                | IBV_QP_SQ_PSN
                | IBV_QP_MAX_QP_RD_ATOMIC;
            port.advance(pair, IBV_QPS_RTR, attributes, receiving)?;
            port.advance(pair, IBV_QPS_RTS, attributes, sending)?;
            rail.knows_peer = true;
        }
        rail.is_ready |= hello.knows_you && !rail.has_failed;
        if hello.wants_answer { self.say_hello(rank, index) } else { Ok(()) }
    }

    /// A datagram for which there is no room counts as lost on the way.
    fn say_hello(&mut self, rank: PeerId, index: usize) -> Result<(), String> {
        let (from, key, datagram_key) = (self.config.me, self.config.key, self.config.datagram_key);
        let (rail, port) = self.parts(rank, index);
        let (Some(pair), Some(address)) = (&rail.pair, &rail.address) else { return Ok(()) };
        let Some(slot) = port.free.pop_if(|_| port.open_hellos < QUEUE_DEPTH) else {
            return Ok(());
        };
        let hello = Hello {
            from,
            to: rank,
            rail: index as u8,
            port: port.card.clone(),
            pair: pair.get().qp_num,
            first_packet: rail.first_packet,
            knows_you: rail.knows_peer,
            wants_answer: !rail.is_ready,
        };
        // With a device's name of at most 64 bytes, this fits the smallest MTU.
        let mut datagram = postcard::to_stdvec(&hello).expect("a hello is plain data");
        datagram.extend(*blake3::keyed_hash(&key, &datagram).as_bytes());
        let target = Target {
            place: address.raw as u64,
            key: rail.remote.doorbell,
            datagram_key,
            ..Target::default()
        };
        port.open_hellos += 1;
        // SAFETY: the buffer is ours until the send completes.
        unsafe {
            port.buffer(slot).copy_from(datagram.as_ptr(), datagram.len());
            port.post(
                &port.doorbell,
                Work::Hello { slot },
                port.span(port.buffer(slot), datagram.len()),
                target,
                false,
            )
        }
    }

    fn warn_of_silence(&mut self, rank: PeerId, index: usize) {
        let (rail, port) = self.parts(rank, index);
        let text = format!(
            "openib: a rank has not answered from {} to {} for a minute. Unless it is only computing, \
             the two ports are on different networks: see btl_openib_if_include, or use --mca btl ^openib",
            rail.remote.name, port.card.name
        );
        self.events.push_back(Event::Warning(text.into()));
    }
}
