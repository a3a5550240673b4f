//! An in-memory network for running many engines in one process, replayable from a seed.
//!
//! Its queues are tiny, and it refuses and delays frames at random.

use crate::{Event, Frame, Header, Idle, Limits, MIN_FRAGMENT, PeerId, Transport};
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
    /// For each receiver, its non-empty queues by sender.
    queues: Vec<BTreeMap<PeerId, Queue>>,
    in_flight: usize,
}

/// One rank's end of a [`Network`].
pub struct Simulated {
    network: Network,
    me: PeerId,
    payload: Vec<u8>,
}

impl Network {
    /// A network whose queue depth and protocol limits are drawn from `seed`.
    pub fn new(ranks: usize, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let limits = Limits {
            fragment: MIN_FRAGMENT << random.u32(0..4),
            eager: (1 << random.u32(0..11)) - 1,
            bulk: usize::MAX,
        };
        let (depth, queues) = (random.usize(1..5), vec![BTreeMap::new(); ranks]);
        Self(Arc::new(Mutex::new(Wires { random, limits, depth, queues, in_flight: 0 })))
    }

    pub fn endpoint(&self, me: PeerId) -> Simulated {
        Simulated { network: self.clone(), me, payload: Vec::new() }
    }

    /// How many frames were sent and not yet delivered.
    pub fn in_flight(&self) -> usize {
        self.wires().in_flight
    }

    fn wires(&self) -> MutexGuard<'_, Wires> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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

    fn next_event(&mut self) -> Option<Event> {
        let wires = &mut *self.network.wires();
        let queues = &mut wires.queues[self.me as usize];
        // Drawing one past the last sender is a delay.
        let (&peer, queue) = {
            let choice = wires.random.usize(0..=queues.len());
            queues.iter_mut().nth(choice)?
        };
        let header;
        (header, self.payload) = queue.pop_front()?;
        if queue.is_empty() {
            queues.remove(&peer);
        }
        wires.in_flight -= 1;
        Some(Event::Frame(Frame {
            peer,
            header,
            payload: self.payload.as_ptr(),
            len: self.payload.len(),
        }))
    }

    fn idle(&mut self) -> Idle {
        Idle::Busy
    }
}
