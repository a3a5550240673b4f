//! Many ranks in one process, over a hostile in-memory network, replayable from a seed.
//!
//! Ranks of one pretended host talk through real shared memory, whose sizes the seed draws too.
//! When every rank is stuck and nothing is in flight, the run has hung.

use crate::reaper::Reaper;
use ferry_bootstrap::Job;
use ferry_bootstrap::layout::{Layout, nameless_file};
use ferry_engine::{Endpoint, Entered, Outcome, Process, RequestId, Result, Router};
use ferry_params::{Origin, Settings};
use ferry_transport::sim::Network;
use parking_lot::{Condvar, Mutex};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

/// A run of blocking calls has hung once this many turns in a row have changed nothing.
const IDLE_TURNS: u32 = 2000;

/// What one turn of a rank's program did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Moved,
    /// It can do nothing until the engine has.
    Waiting,
    Finished,
}

/// A run in which nothing could move.
#[derive(Debug, PartialEq, Eq)]
pub struct Hang {
    pub seed: u64,
    pub ranks: Vec<usize>,
}

pub struct Simulation {
    seed: u64,
    random: fastrand::Rng,
    network: Network,
    ranks: Vec<Process>,
    reaper: Reaper,
}

impl Simulation {
    /// `size` ranks, `per_host` of them on each pretended host.
    pub fn new(size: u32, per_host: u32, seed: u64, settings: &Settings) -> Result<Self> {
        let network = Network::new(size as usize, seed);
        let (mut random, mut settings) = (fastrand::Rng::with_seed(!seed), settings.clone());
        let drawn = [
            ("btl_sm_eager_limit", ((1 << random.u32(0..11)) - 1).to_string()),
            ("btl_sm_max_send_size", (32 << random.u32(0..4)).to_string()),
            ("btl_sm_queue_depth", random.u32(1..9).to_string()),
            // The choice of a kernel copy goes by the clock, which no seed replays.
            ("btl_sm_single_copy_mechanism", if seed % 3 == 2 { "xpmem" } else { "none" }.into()),
            ("btl_sm_xpmem_cache_memory", (seed % 2 * (4 << 20)).to_string()),
        ];
        drawn.iter().for_each(|(name, value)| settings.set(name, value, Origin::Program).unwrap());
        let hosts: Vec<_> =
            (0..size.div_ceil(per_host)).map(|host| format!("host{host}")).collect();
        let memory: Vec<_> =
            hosts.iter().map(|_| nameless_file("ferry-simulated").unwrap()).collect();
        let layout =
            Layout::new((0..size).map(|rank| rank / per_host).collect(), hosts, size).unwrap();
        let rank = |me| {
            let memory = memory[(me / per_host) as usize].try_clone().unwrap();
            let mut job = Job::simulated(me, layout.clone(), memory);
            let router = Router::simulated(&mut job, &settings, network.endpoint(me))?;
            Ok(Process::new(settings.clone(), Endpoint::new(job, &settings, router)))
        };
        let ranks = (0..size).map(rank).collect::<Result<_>>()?;
        Ok(Self { seed, random, network, ranks, reaper: Reaper::default() })
    }

    /// Has `count` ranks of the next [blocking run](Self::run_blocking) die, each at one of these turns.
    pub fn doom(&mut self, count: usize, turns: Range<u32>) {
        self.reaper = Reaper::new(&self.ranks, count, turns, self.random.fork());
    }

    /// One rank's engine. Blocking calls would never return.
    pub fn rank(&mut self, rank: usize) -> Entered<'_> {
        self.ranks[rank].enter()
    }

    /// Runs `program(rank, engine)` and the engines in a random order until all ranks finish. The
    /// program is called again and again, uses nonblocking calls only, and says how far it got.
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

    /// Runs `program(rank, engine)` once for each rank, which may block. Each has a thread, but only one
    /// runs at a time: until it would pause, or calls the function that it is given. Gives those that died.
    pub fn run_blocking(
        &mut self,
        program: impl Fn(usize, &mut Entered<'_>, &dyn Fn()) + Sync,
    ) -> Vec<usize> {
        let (seed, size) = (self.seed, self.ranks.len());
        let turns = Turns {
            random: self.random.fork(),
            holder: 0,
            activity: vec![0; size],
            idle: 0,
            unfinished: (0..size).collect(),
            reaper: std::mem::take(&mut self.reaper),
        };
        let passed = (0..size).map(|_| Condvar::new()).collect();
        let baton = Arc::new(Baton { turns: Mutex::new(turns), passed, seed });
        let live = |rank, process: &Process| {
            let _leaving = Leaving(&baton);
            baton.await_turn(rank, &mut baton.turns.lock());
            let (mut engine, stage) = (process.enter(), Arc::clone(&baton));
            engine.pause_by(move |engine| stage.pass(rank, Some(engine.endpoint.activity())));
            program(rank, &mut engine, &|| baton.pass(rank, None));
            baton.turns.lock().unfinished.retain(|&other| other != rank);
            // Others may still need this rank.
            while !baton.turns.lock().unfinished.is_empty() {
                while engine.poll() {}
                baton.pass(rank, Some(engine.endpoint.activity()));
            }
        };
        std::thread::scope(|scope| {
            for (rank, process) in self.ranks.iter().enumerate() {
                scope.spawn(move || match catch_unwind(AssertUnwindSafe(|| live(rank, process))) {
                    Err(cause) if !cause.is::<Death>() => resume_unwind(cause),
                    _ => {}
                });
            }
        });
        std::mem::take(&mut baton.turns.lock().reaper.dead)
    }

    /// Has each rank start one request at a random time, and runs until all are done.
    pub fn complete(
        &mut self,
        mut start: impl FnMut(usize, &mut Entered<'_>) -> RequestId,
    ) -> Result<Vec<Outcome>, Hang> {
        let mut requests = vec![None; self.ranks.len()];
        self.run(|rank, engine| match requests[rank] {
            None => {
                requests[rank] = Some(start(rank, engine));
                Turn::Moved
            }
            Some(id) if engine.endpoint.is_done(id) => Turn::Finished,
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

/// The right to run, which goes from rank to rank at random.
struct Baton {
    turns: Mutex<Turns>,
    /// One for each rank.
    passed: Vec<Condvar>,
    seed: u64,
}

struct Turns {
    random: fastrand::Rng,
    /// `usize::MAX` once a rank has left, which lets all go.
    holder: usize,
    /// Each rank's when it last passed the baton, and for how many turns none has changed.
    activity: Vec<u64>,
    idle: u32,
    unfinished: Vec<usize>,
    reaper: Reaper,
}

/// Unwinds the thread of a dead rank, once the run is over.
struct Death;

impl Baton {
    /// `activity` is `None` for a rank that could go on.
    fn pass(&self, rank: usize, activity: Option<u64>) {
        let mut guard = self.turns.lock();
        let turns = &mut *guard;
        let is_idle =
            activity.is_some_and(|now| std::mem::replace(&mut turns.activity[rank], now) == now);
        turns.idle = if is_idle { turns.idle + 1 } else { 0 };
        assert!(turns.idle < IDLE_TURNS, "seed {}: the ranks hang", self.seed);
        if turns.holder == rank {
            turns.reaper.take_turn();
            let dead = &turns.reaper.dead;
            turns.unfinished.retain(|rank| !dead.contains(rank));
            let living = (0..self.passed.len()).filter(|rank| !dead.contains(rank));
            turns.holder = turns.random.choice(Vec::from_iter(living)).expect("one rank survives");
            self.passed[turns.holder].notify_one();
        }
        self.await_turn(rank, &mut guard);
    }

    fn await_turn(&self, rank: usize, turns: &mut parking_lot::MutexGuard<Turns>) {
        self.passed[rank].wait_while(turns, |it| it.holder != rank && it.holder != usize::MAX);
        if turns.reaper.dead.contains(&rank) {
            resume_unwind(Box::new(Death));
        }
        let has_failed = turns.holder != rank && !turns.unfinished.is_empty();
        assert!(!has_failed, "seed {}: another rank has failed", self.seed);
    }
}

struct Leaving<'a>(&'a Baton);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.turns.lock().holder = usize::MAX;
        self.0.passed.iter().for_each(|passed| _ = passed.notify_one());
    }
}
