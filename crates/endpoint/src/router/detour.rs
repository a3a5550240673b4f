//! Carrying the messages of a fabric that has [given way](ferry_transport::fabrics::detour), and
//! finding out when one must.
//!
//! A fabric notices a broken connection by itself. But a first contact that is not answered looks like
//! a peer that computes, so the peer is then asked over another network whether it is in MPI.

use super::{Route, Router};
use crate::PeerId;
use ferry_bootstrap::Job;
use ferry_params::fabric;
use ferry_transport::fabrics::detour::Contact;
use ferry_transport::network::{CANDIDATES, Network};
use ferry_transport::{Event, Frame, Header, Transport, on_network};
use hashbrown::{HashMap, HashSet};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The last word of a header, which no [kind](crate::wire::Kind) of the endpoint's has. A parcel's other
/// words name its fabric, and the length of the message that it is part of.
const PARCEL: u64 = 0xff;
const QUESTION: u64 = 0x1ff;
const ANSWER: u64 = 0x2ff;
/// The reviews that a first contact is given. In the second half, each needs an answer.
const REVIEWS: u32 = 16;
/// How much sooner a fabric gives way again, if it has never reached anybody.
const HASTE: u32 = 8;

#[derive(Default)]
pub(super) struct Detours {
    doubts: Vec<Doubt>,
    next_review: Option<Instant>,
    /// Questions and answers that wait for room, each with its network.
    notes: VecDeque<(usize, PeerId, u64)>,
    /// By peer and fabric.
    ways: HashMap<(PeerId, usize), Way>,
    incoming: HashMap<(PeerId, usize), Vec<u8>>,
    /// The networks that have lost a peer while they were only asking it, and why.
    dead_ends: HashMap<(PeerId, usize), Box<str>>,
    /// The fabrics that have reached somebody.
    proven: HashSet<usize>,
    /// Whether the last resort carries more than questions, so that its troubles are the job's.
    pub(super) needs_last_resort: bool,
    pub(super) is_leaving: bool,
}

/// A first contact that has not been answered.
struct Doubt {
    peer: PeerId,
    fabric: usize,
    reviews: u32,
    is_asking: bool,
}

struct Way {
    /// Without one the peer is lost.
    carrier: Option<usize>,
    /// How much of the oldest message it has taken.
    sent: usize,
    why: Box<str>,
}

/// Whether a frame is the router's own.
#[inline(always)]
pub(super) fn is_detour(header: &Header) -> bool {
    header[2] as u8 == PARCEL as u8
}

impl Detours {
    #[inline(always)]
    pub(super) fn are_taken(&self) -> bool {
        !self.ways.is_empty()
    }

    #[inline(always)]
    pub(super) fn need_attention(&self) -> bool {
        self.next_review.is_some() || !self.notes.is_empty() || self.are_taken()
    }

    pub(super) fn time_to_review(&self) -> Option<Duration> {
        Some(self.next_review?.saturating_duration_since(Instant::now()))
    }

    /// The network that carries in the end what is handed to `network`.
    pub(super) fn carrier(&self, peer: PeerId, network: usize) -> usize {
        let next = self.ways.get(&(peer, network)).and_then(|way| way.carrier);
        next.map_or(network, |next| self.carrier(peer, next))
    }

    pub(super) fn forget(&mut self, peer: PeerId) {
        self.doubts.retain(|doubt| doubt.peer != peer);
        self.notes.retain(|&(_, other, _)| other != peer);
        self.ways.retain(|&(other, _), _| other != peer);
        self.incoming.retain(|&(other, _), _| other != peer);
    }

    /// Why a fabric has given way.
    pub(super) fn reason(&self, peer: PeerId, fabric: usize) -> Option<&str> {
        Some(&self.ways.get(&(peer, fabric))?.why)
    }
}

impl Router {
    /// Tells each fabric that has another network behind it.
    pub(super) fn expect_detours(&mut self) {
        let fabrics = self.networks.iter_mut().rev().skip(1);
        fabrics.filter_map(|it| it.fabric_mut().detours()).for_each(|it| it.expect_detours());
        let behind = self.networks.iter_mut().skip(1);
        behind.filter_map(Network::ports).for_each(|mut it| it.set_spare(true));
    }

    /// It is about to carry more than questions.
    pub(super) fn rely_on_last_resort(&mut self) {
        if !std::mem::replace(&mut self.detours.needs_last_resort, true) {
            let last_resort = self.networks.iter_mut().filter_map(Network::ports);
            last_resort.for_each(|mut it| it.set_spare(false));
        }
    }

    /// `fabric` is about to be used for `peer`.
    pub(super) fn watch_contact(&mut self, peer: PeerId, fabric: usize) {
        if fabric + 1 < self.published {
            self.detours.doubts.push(Doubt { peer, fabric, reviews: 0, is_asking: false });
            self.plan_review();
        }
    }

    #[inline(never)]
    pub(super) fn attend_to_detours(&mut self, job: &mut Job) {
        if self.detours.next_review.take_if(|due| *due <= Instant::now()).is_some() {
            let mut doubts = std::mem::take(&mut self.detours.doubts);
            doubts.retain_mut(|doubt| self.review(job, doubt));
            self.detours.doubts = doubts;
            self.plan_review();
        }
        self.send_detoured();
    }

    /// Hands the carriers what they have room for. True if that was anything.
    #[inline(never)]
    pub(super) fn send_detoured(&mut self) -> bool {
        let Self { networks, detours, tally, .. } = self;
        let waiting = detours.notes.len();
        detours.notes.retain(|&(network, peer, word)| {
            !on_network!(&mut networks[network], |it| it.try_send(peer, [0, 0, word], 0, |_| {}))
        });
        let mut has_moved = detours.notes.len() < waiting;
        for index in 0..networks.len() {
            let (fabric, later) = networks[index..].split_first_mut().expect("it is in range");
            let number = number_of(fabric);
            let Some(fabric) = fabric.fabric_mut().detours() else { continue };
            fabric.detoured().offer(|peer, message| {
                // The fabric's event is still to come.
                let Some(way) = detours.ways.get_mut(&(peer, index)) else { return false };
                let Some(carrier) = way.carrier else { return true };
                let header = [number, message.len() as u64, PARCEL];
                while way.sent < message.len() {
                    let network = &mut later[carrier - index - 1];
                    let Some(len) = send_some(network, peer, header, &message[way.sent..]) else {
                        return false;
                    };
                    (way.sent, has_moved) = (way.sent + len, true);
                    tally.bytes_sent[carrier] += len as u64;
                }
                way.sent = 0;
                true
            });
        }
        has_moved
    }

    /// Acts on an event of `network` that may be the router's own, and returns what is left of it.
    #[cold]
    pub(super) fn intercept(
        &mut self,
        job: &mut Job,
        network: usize,
        event: Event,
    ) -> Option<Event> {
        match event {
            Event::Frame(frame) => {
                let outcome = self.on_own_frame(job, network, &frame);
                self.release();
                outcome.err().map(|why| Event::Lost(frame.peer, why.into()))
            }
            Event::Detour(peer, why) => self.open_way(job, peer, network, why),
            Event::Lost(peer, why) => self.on_lost(peer, network, why),
            Event::Warning(_)
                if self.networks[network].is_last_resort() && !self.detours.needs_last_resort =>
            {
                None
            }
            _ => Some(event),
        }
    }

    fn plan_review(&mut self) {
        let Detours { doubts, ways, proven, next_review, .. } = &mut self.detours;
        if next_review.is_none() && !doubts.is_empty() {
            let is_hopeless = !ways.is_empty() && proven.is_empty();
            let parts = if is_hopeless { REVIEWS * HASTE } else { REVIEWS };
            *next_review =
                Some(Instant::now() + self.settings.get(&fabric::CONTACT_TIMEOUT) / parts);
        }
    }

    /// False once there is nothing more to find out.
    fn review(&mut self, job: &mut Job, doubt: &mut Doubt) -> bool {
        let Doubt { peer, fabric: index, .. } = *doubt;
        let Some(fabric) = self.networks[index].fabric_mut().detours() else { return false };
        match fabric.contact(peer) {
            Contact::Settled => {
                if !self.detours.ways.contains_key(&(peer, index)) {
                    self.detours.proven.insert(index);
                    if doubt.is_asking && !self.is_striped(peer) {
                        let askers = self.networks.iter_mut().filter_map(Network::ports);
                        askers.for_each(|mut it| it.withdraw_from(peer));
                    }
                }
                return false;
            }
            Contact::Unanswered if !doubt.is_asking => doubt.reviews += 1,
            _ => return true,
        }
        if doubt.reviews >= REVIEWS {
            fabric.give_way(peer, "it does not answer, although it does over another network");
        } else if doubt.reviews >= REVIEWS / 2 {
            let Some(&last) = self.spares(job, peer, index).last() else { return false };
            doubt.is_asking = true;
            return self.send_note(job, last, peer, QUESTION).is_ok();
        }
        doubt.reviews < REVIEWS
    }

    fn send_note(
        &mut self,
        job: &mut Job,
        network: usize,
        peer: PeerId,
        word: u64,
    ) -> Result<(), String> {
        self.introduce(job, peer, network)?;
        self.detours.notes.push_back((network, peer, word));
        self.send_detoured();
        Ok(())
    }

    fn on_own_frame(&mut self, job: &mut Job, network: usize, frame: &Frame) -> Result<(), String> {
        let (peer, [number, len, word]) = (frame.peer, frame.header);
        self.meet(job, peer)?;
        if word == QUESTION {
            return self.send_note(job, network, peer, ANSWER);
        } else if word == ANSWER {
            let doubts = self.detours.doubts.iter_mut();
            doubts.filter(|doubt| doubt.peer == peer).for_each(|doubt| doubt.is_asking = false);
            return Ok(());
        }
        let index = self.networks.iter().position(|it| number_of(it) == number);
        let index = index.ok_or("it has sent messages of a fabric that is not open here")?;
        if self.networks[network].is_last_resort() {
            self.rely_on_last_resort();
        }
        let message = self.detours.incoming.entry((peer, index)).or_insert_with(|| {
            let [fabric, carrier] = [index, network].map(|at| &self.networks[at]);
            // Only now is it plain that the peer has not simply ended. The text is the same on all ranks.
            job.warn_once(&format!(
                "{} does not reach some ranks, so their messages go on over {}, which is slower; \
                 `ferry_info --doctor` tries each link",
                fabric.name(),
                carrier.name()
            ));
            Vec::new()
        });
        // SAFETY: the frame has not been released.
        message.extend_from_slice(unsafe { frame.bytes() });
        if message.len() as u64 == len
            && let Some(fabric) = self.networks[index].fabric_mut().detours()
        {
            fabric.take_detoured(peer, std::mem::take(message));
        }
        Ok(())
    }

    fn open_way(
        &mut self,
        job: &mut Job,
        peer: PeerId,
        fabric: usize,
        why: Box<str>,
    ) -> Option<Event> {
        let carrier = self.spares(job, peer, fabric).first().copied();
        let carrier = carrier.ok_or_else(|| "no other transport joins the two".to_owned());
        let carrier =
            carrier.and_then(|carrier| match self.detours.dead_ends.get(&(peer, carrier)) {
                Some(why) => Err(why.to_string()),
                None => self.introduce(job, peer, carrier).map(|()| carrier),
            });
        let loss = carrier.as_ref().err().map(|also| format!("{why}; and {also}"));
        self.detours
            .ways
            .insert((peer, fabric), Way { carrier: carrier.clone().ok(), sent: 0, why });
        _ = carrier.map(|carrier| self.watch_contact(peer, carrier));
        self.send_detoured();
        loss.filter(|_| !self.detours.is_leaving).map(|why| Event::Lost(peer, why.into()))
    }

    fn on_lost(&mut self, peer: PeerId, network: usize, why: Box<str>) -> Option<Event> {
        let Route::Network(route) = self.route(peer) else { return Some(Event::Lost(peer, why)) };
        let route = usize::from(route);
        if let Some(first) = self.detours.reason(peer, route)
            && self.detours.carrier(peer, route) == network
        {
            Some(Event::Lost(peer, format!("{first}; and then {why}").into()))
        } else if network <= self.detours.carrier(peer, route) || self.is_striped(peer) {
            Some(Event::Lost(peer, why))
        } else {
            let is_doubted = self.detours.doubts.iter().any(|doubt| doubt.peer == peer);
            let fabric = self.networks[route].name();
            let warning = format!(
                "rank {peer} does not answer over {fabric}, and cannot be asked why: {why}"
            );
            self.detours.dead_ends.insert((peer, network), why);
            is_doubted.then(|| Event::Warning(warning.into()))
        }
    }
}

/// A name for a network that is the same on all ranks.
fn number_of(network: &Network) -> u64 {
    CANDIDATES.iter().take_while(|candidate| candidate.name != network.name()).count() as u64
}

/// Sends as many of `bytes` as fit a frame, if there is room.
fn send_some(network: &mut Network, peer: PeerId, header: Header, bytes: &[u8]) -> Option<usize> {
    on_network!(network, |it| {
        let len = bytes.len().min(it.limits(peer).fragment);
        // SAFETY: the transport gives room for `len` bytes.
        let fill = |room: *mut u8| unsafe { room.copy_from(bytes.as_ptr(), len) };
        it.try_send(peer, header, len, fill).then_some(len)
    })
}
