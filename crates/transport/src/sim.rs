//! An in-memory network for running many ranks in one process, replayable from a seed.
//!
//! Its queues are tiny, and it refuses and delays frames at random. The seed also decides which of the
//! contract's optional parts it has, and in which order bulk transfers and accesses take place.

use crate::{
    Access, BulkKey, Direction, Event, Fragment, Frame, Header, Idle, Keys, Limits,
    MAX_OPEN_PUSHES, MIN_FRAGMENT, PeerId, Taken, Token, Transport,
};
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

type Queue = VecDeque<(Header, Vec<u8>)>;

/// The wires between all ranks of one simulation.
#[derive(Clone)]
pub struct Network(Arc<Mutex<Wires>>);

struct Wires {
    random: fastrand::Rng,
    limits: Limits,
    depth: usize,
    pushes_data: bool,
    has_access: bool,
    /// For each receiver, its non-empty queues by sender.
    queues: Vec<BTreeMap<PeerId, Queue>>,
    /// For each rank, the copies that it is to see done.
    copies: Vec<Vec<Transfer>>,
    /// By tag, the sender, its token and the address of what nobody expects yet.
    pushed: BTreeMap<u64, (PeerId, Token, usize)>,
    last_tag: u64,
    in_flight: usize,
}

/// A copy between two addresses, which takes place as late as it can.
enum Transfer {
    Bulk { from: usize, to: usize, len: usize, token: Token, sender: (PeerId, Token) },
    Sent(Token),
    Access { from: usize, to: usize, len: usize, token: Token },
}

/// One rank's end of a [`Network`].
pub struct Simulated {
    network: Network,
    me: PeerId,
    payload: Vec<u8>,
}

impl Network {
    /// A network whose queue depth, protocol limits and abilities are drawn from `seed`.
    pub fn new(ranks: usize, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let limits = Limits {
            fragment: MIN_FRAGMENT << random.u32(0..4),
            eager: (1 << random.u32(0..11)) - 1,
            bulk: if random.bool() { 1 << random.u32(0..12) } else { usize::MAX },
        };
        Self(Arc::new(Mutex::new(Wires {
            limits,
            depth: random.usize(1..5),
            pushes_data: random.u8(0..4) == 0,
            has_access: random.bool(),
            queues: vec![BTreeMap::new(); ranks],
            copies: (0..ranks).map(|_| Vec::new()).collect(),
            pushed: BTreeMap::new(),
            last_tag: 0,
            in_flight: 0,
            random,
        })))
    }

    pub fn endpoint(&self, me: PeerId) -> Simulated {
        Simulated { network: self.clone(), me, payload: Vec::new() }
    }

    /// How many frames and transfers were started and are not yet delivered.
    pub fn in_flight(&self) -> usize {
        self.wires().in_flight
    }

    fn wires(&self) -> MutexGuard<'_, Wires> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wires {
    fn start(&mut self, seen_by: PeerId, transfer: Transfer) {
        self.copies[seen_by as usize].push(transfer);
        self.in_flight += 1;
    }

    fn finish_any(&mut self, me: PeerId) -> Option<Event> {
        let copies = &mut self.copies[me as usize];
        let transfer = (!copies.is_empty() && self.random.bool())
            .then(|| copies.swap_remove(self.random.usize(..copies.len())))?;
        self.in_flight -= 1;
        // SAFETY: both ends have lent their memory, in this same process, until they hear of this.
        let copy = |from: usize, to: usize, len| unsafe {
            std::ptr::copy(from as *const u8, to as *mut u8, len)
        };
        Some(match transfer {
            Transfer::Bulk { from, to, len, token, sender } => {
                copy(from, to, len);
                self.start(sender.0, Transfer::Sent(sender.1));
                Event::BulkReceived(token, len)
            }
            Transfer::Sent(token) => Event::BulkSent(token),
            Transfer::Access { from, to, len, token } => {
                copy(from, to, len);
                Event::Accessed(token)
            }
        })
    }

    /// The sender of the next frame for `me`. Drawing one past the last is a delay.
    fn draw_sender(&mut self, me: PeerId) -> Option<PeerId> {
        let queues = &self.queues[me as usize];
        queues.keys().nth(self.random.usize(0..=queues.len())).copied()
    }

    fn pop(&mut self, me: PeerId, peer: PeerId) -> Option<(Header, Vec<u8>)> {
        let queues = &mut self.queues[me as usize];
        let frame = queues.get_mut(&peer)?.pop_front();
        if queues[&peer].is_empty() {
            queues.remove(&peer);
        }
        self.in_flight -= 1;
        frame
    }
}

impl Transport for Simulated {
    fn name(&self) -> &'static str {
        "simulated"
    }

    fn limits(&self, _peer: PeerId) -> Limits {
        self.network.wires().limits
    }

    fn try_send(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let wires = &mut *self.network.wires();
        assert!(
            len <= wires.limits.fragment,
            "a frame of {len} bytes passes the transport's limit"
        );
        let queue = wires.queues[peer as usize].entry(self.me).or_default();
        // An empty queue never refuses, so "nothing in flight" means that nobody waits for room.
        if !queue.is_empty() && (queue.len() == wires.depth || wires.random.u8(0..4) == 0) {
            return false;
        }
        let mut payload = vec![0; len];
        fill(payload.as_mut_ptr());
        queue.push_back((header, payload));
        wires.in_flight += 1;
        true
    }

    unsafe fn try_send_data(
        &mut self,
        peer: PeerId,
        header: Header,
        fragment: Fragment,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let Fragment { len, source, .. } = fragment;
        match source.filter(|_| len > 0 && self.network.wires().random.bool()) {
            Some(source) => {
                // SAFETY: the caller's promise.
                self.try_send(peer, header, len, |room| unsafe { room.copy_from(source, len) })
            }
            None => self.try_send(peer, header, len, fill),
        }
    }

    fn next_event(&mut self) -> Option<Event> {
        let wires = &mut *self.network.wires();
        wires.finish_any(self.me).or_else(|| {
            let peer = wires.draw_sender(self.me)?;
            let (header, payload) = wires.pop(self.me, peer)?;
            self.payload = payload;
            Some(Event::Frame(Frame {
                peer,
                header,
                payload: self.payload.as_ptr(),
                len: self.payload.len(),
            }))
        })
    }

    fn next_event_after(&mut self, take: impl FnMut(&Frame) -> Option<Taken>) -> Option<Event> {
        let sender = self.network.wires().draw_sender(self.me);
        if let Some(peer) = sender {
            self.offer_frames(peer, 1, take);
        }
        self.next_event()
    }

    fn offer_frames(
        &mut self,
        peer: PeerId,
        _polls: u32,
        mut take: impl FnMut(&Frame) -> Option<Taken>,
    ) {
        let wires = &mut *self.network.wires();
        while wires.random.u8(0..4) > 0
            && let Some((header, data)) =
                wires.queues[self.me as usize].get(&peer).and_then(Queue::front)
            && let Some(taken) =
                take(&Frame { peer, header: *header, payload: data.as_ptr(), len: data.len() })
        {
            wires.pop(self.me, peer);
            if taken == Taken::Enough {
                break;
            }
        }
    }

    unsafe fn expect_bulk(
        &mut self,
        _peer: PeerId,
        token: Token,
        buffer: *mut u8,
        _len: usize,
    ) -> Option<BulkKey> {
        (self.network.wires().random.u8(0..4) > 0).then_some([buffer as u64, token.into()])
    }

    unsafe fn send_bulk(
        &mut self,
        peer: PeerId,
        token: Token,
        [to, theirs]: BulkKey,
        data: *const u8,
        len: usize,
    ) -> bool {
        let (from, to, sender) = (data as usize, to as usize, (self.me, token));
        self.network
            .wires()
            .start(peer, Transfer::Bulk { from, to, len, token: theirs as Token, sender });
        true
    }

    fn push_tag(&self, _peer: PeerId, len: usize) -> Option<u64> {
        let wires = &mut *self.network.wires();
        wires.last_tag += 1;
        let has_room = wires.pushed.len() < MAX_OPEN_PUSHES.into();
        (wires.pushes_data && has_room && len > wires.limits.fragment).then_some(wires.last_tag)
    }

    unsafe fn push(&mut self, _peer: PeerId, token: Token, tag: u64, data: *const u8, _len: usize) {
        self.network.wires().pushed.insert(tag, (self.me, token, data as usize));
    }

    unsafe fn expect_push(
        &mut self,
        _peer: PeerId,
        token: Token,
        tag: u64,
        buffer: *mut u8,
        len: usize,
    ) {
        let wires = &mut *self.network.wires();
        let (peer, theirs, from) = wires.pushed.remove(&tag).expect("a push is expected once");
        wires.start(
            self.me,
            Transfer::Bulk { from, to: buffer as usize, len, token, sender: (peer, theirs) },
        );
    }

    unsafe fn expose(&mut self, _id: u32, _start: *mut u8, _len: usize) -> Keys {
        [self.network.wires().has_access.into(); _]
    }

    unsafe fn try_access(
        &mut self,
        Access { keys, address, direction, local, len, .. }: Access,
        token: Token,
    ) -> bool {
        let (near, far) = (local as usize, address as usize);
        let (from, to) = if direction == Direction::Read { (far, near) } else { (near, far) };
        (keys != Keys::default())
            .then(|| self.network.wires().start(self.me, Transfer::Access { from, to, len, token }))
            .is_some()
    }

    fn idle(&mut self) -> Idle {
        Idle::Busy
    }
}
