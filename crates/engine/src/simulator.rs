//! Many ranks in one process, over a hostile in-memory network, replayable from a seed.
//!
//! A rank's program is a function that is called again and again, uses nonblocking calls only, and
//! says how far it got. When every rank is stuck and no frame is in flight, the run has hung.

use crate::router::Router;
use crate::{Engine, Entered, Process, RequestId, Result};
use ferry_bootstrap::Job;
use ferry_params::Settings;
use ferry_transport::sim::Network;

/// What one turn of a rank's program did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Moved,
    /// It can do nothing until the engine has.
    Waiting,
    Finished,
}

/// A run in which nothing could move.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("with seed {seed}, ranks {ranks:?} wait and nothing is in flight")]
pub struct Hang {
    pub seed: u64,
    pub ranks: Vec<usize>,
}

pub struct Simulation {
    seed: u64,
    random: fastrand::Rng,
    network: Network,
    ranks: Vec<Process>,
}

impl Simulation {
    /// `size` ranks, `per_host` of them on each pretended host.
    pub fn new(size: u32, per_host: u32, seed: u64, settings: &Settings) -> Result<Self> {
        let network = Network::new(size as usize, seed);
        let rank = |me| {
            let mut job = Job::alone().map_err(|cause| crate::error!(Other, "{cause}"))?;
            let router =
                Router::simulated(&mut job, settings, network.endpoint(me), me, size, per_host)?;
            Ok(Process::new(Engine::new(settings.clone(), job, router, me, size)))
        };
        let ranks = (0..size).map(rank).collect::<Result<_>>()?;
        Ok(Self { seed, random: fastrand::Rng::with_seed(!seed), network, ranks })
    }

    /// One rank's engine. Blocking calls would never return.
    pub fn rank(&mut self, rank: usize) -> Entered<'_> {
        self.ranks[rank].enter()
    }

    /// Runs `program(rank, engine)` and the engines in a random order until all ranks finish.
    pub fn run(
        &mut self,
        mut program: impl FnMut(usize, &mut Entered<'_>) -> Turn,
    ) -> Result<(), Hang> {
        let mut turns = vec![Turn::Moved; self.ranks.len()];
        let mut order: Vec<usize> = (0..turns.len()).collect();
        loop {
            let mut has_moved = false;
            self.random.shuffle(&mut order);
            for &rank in &order {
                let mut engine = self.ranks[rank].enter();
                // Some ranks run far ahead of others.
                for _ in 0..1 << self.random.u32(0..4) {
                    if turns[rank] != Turn::Finished {
                        turns[rank] = program(rank, &mut engine);
                        has_moved |= turns[rank] != Turn::Waiting;
                    }
                    has_moved |= engine.poll();
                }
            }
            if !has_moved && self.network.in_flight() == 0 {
                let ranks: Vec<usize> =
                    (0..turns.len()).filter(|&rank| turns[rank] != Turn::Finished).collect();
                return if ranks.is_empty() {
                    Ok(())
                } else {
                    Err(Hang { seed: self.seed, ranks })
                };
            }
        }
    }

    /// Has each rank start one request at a random time, and runs until all are done.
    pub fn complete(
        &mut self,
        mut start: impl FnMut(usize, &mut Entered<'_>) -> RequestId,
    ) -> Result<Vec<crate::Outcome>, Hang> {
        let mut requests = vec![None; self.ranks.len()];
        self.run(|rank, engine| match requests[rank] {
            None => {
                requests[rank] = Some(start(rank, engine));
                Turn::Moved
            }
            Some(id) if engine.is_done(id) => Turn::Finished,
            Some(_) => Turn::Waiting,
        })?;
        Ok(requests
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(rank, id)| self.rank(rank).finish(id))
            .collect())
    }
}
