//! The deadlock detector against a model of MPI, on random programs.
//!
//! Ranks are asked at random moments while they run, as the launcher would ask, and once more when
//! nothing can move.

use crate::deadlock_model::{self as model, COMMS, Model, Name, Operation, Protocol, Step};
use crate::simulation::{Simulation, Turn};
use ferry_datatype::{Operator, Predefined};
use ferry_diagnosis::{Evidence, Extent, Ranks, Snapshot, Snapshots, Verdict, Wait};
use ferry_engine::{
    ANY_SOURCE, ANY_TAG, Awaited, Buffer, CONTEXT_LANES, Collective, CommId, Communicator, Entered,
    Group, Mode, OpId, RequestId, TypeId,
};
use ferry_params::Settings;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

const PROGRAMS: u64 = 10_000;
/// Past the largest eager limit of the simulated network.
const LARGE: usize = 1024;
const LONG: Duration = Duration::from_secs(60);

#[test]
fn the_detector_agrees_with_a_model() {
    let settings = Settings::default();
    let mut counts = [0; 5];
    for seed in 0..PROGRAMS {
        let mut random = fastrand::Rng::with_seed(seed);
        let program = model::generate(&mut random);
        let (is_deadlocked, was_seen_early) = check(seed, &program, &settings, random);
        let uses = |kind: fn(&Operation) -> bool| program.iter().flatten().flatten().any(kind);
        let features = [
            is_deadlocked,
            uses(|it| matches!(it, Operation::Receive { from: None, .. })),
            program.iter().flatten().any(|step| step.len() > 1),
            uses(|it| matches!(it, Operation::Collective { .. })),
            was_seen_early,
        ];
        counts.iter_mut().zip(features).for_each(|(count, is)| *count += u64::from(is));
    }
    println!("deadlocks, wildcards, wait-any, collectives, seen while running: {counts:?}");
    let is_mixed = |count: &u64| (PROGRAMS / 4..PROGRAMS * 3 / 4).contains(count);
    assert!(counts[..4].iter().all(is_mixed) && counts[4] > PROGRAMS / 100, "{counts:?}");
}

/// Says whether the program deadlocks, and whether that was seen before all had come to rest.
fn check(
    seed: u64,
    program: &[Vec<Step>],
    settings: &Settings,
    mut random: fastrand::Rng,
) -> (bool, bool) {
    let size = program.len();
    let mut simulation = Simulation::new(size as u32, random.u32(1..4), seed, settings).unwrap();
    let mut ranks: Vec<_> =
        (0..size).map(|me| Rank::new(&mut simulation.rank(me), me, program)).collect();
    let (mut before, mut after, mut accused) = (Snapshots::new(), Snapshots::new(), Vec::new());
    let nobody = Ranks::default();
    _ = simulation.run(|me, engine| {
        let turn = ranks[me].turn(engine);
        if turn == Turn::Waiting && random.u8(..3) == 0 && !after.contains_key(&(me as u32)) {
            after.insert(me as u32, ranks[me].snapshot(engine));
            if random.usize(..=size - after.len()) == 0 {
                let found = deadlocked(size, &before, &after, &nobody);
                let position = |rank: usize| after[&(rank as u32)].waits[0].id as usize;
                accused.extend(found.into_iter().map(|rank| (rank, position(rank))));
                before.append(&mut after);
            }
        }
        turn
    });

    let sources = ranks.iter().flat_map(|it| it.sources(&mut simulation.rank(it.me))).collect();
    let model = Model::run(program, &sources);
    let context = || format!("seed {seed}: {program:#?}");
    let positions: Vec<_> = ranks.iter().map(|rank| rank.position).collect();
    assert_eq!(positions, model.positions, "the engine and the model differ; {}", context());
    for &(rank, position) in &accused {
        assert_eq!(position, model.positions[rank], "false alarm for {rank}; {}", context());
    }

    let (waiting, finished): (Vec<_>, Vec<_>) = ranks.iter().partition(|it| it.awaited().is_some());
    let snapshots = waiting.iter().map(|it| (it.me as u32, it.snapshot(&simulation.rank(it.me))));
    let last: Snapshots = snapshots.collect();
    let gone = finished.iter().map(|rank| rank.me as u32).collect();
    assert_eq!(deadlocked(size, &last, &last, &gone), model.blocked(), "{}", context());
    assert_eq!(deadlocked(size, &last, &last, &nobody), model.beyond_help(), "{}", context());
    (!waiting.is_empty(), !accused.is_empty())
}

fn deadlocked(size: usize, before: &Snapshots, after: &Snapshots, gone: &Ranks) -> BTreeSet<usize> {
    let evidence = Evidence { size: size as u32, before, after, gone };
    match &evidence.judge(LONG)[..] {
        [] => BTreeSet::new(),
        [verdict @ Verdict::Deadlock { ranks, extent }] => {
            assert_eq!(*extent == Extent::All, ranks.len() + gone.len() == size);
            if !gone.is_empty() {
                let report =
                    ferry_diagnosis::describe_verdict(verdict, &evidence, &mut |_| String::new());
                assert!(report.starts_with("deadlock") && !report.contains("Ferry's"), "{report}");
            }
            ranks.iter().map(|rank| rank as usize).collect()
        }
        others => panic!("{others:?}"),
    }
}

/// One rank's way through its steps.
struct Rank<'a> {
    me: usize,
    size: usize,
    steps: &'a [Step],
    comms: [CommId; COMMS],
    position: usize,
    requests: BTreeMap<Name, RequestId>,
    memory: Vec<Vec<u64>>,
}

impl<'a> Rank<'a> {
    fn new(engine: &mut Entered, me: usize, program: &'a [Vec<Step>]) -> Self {
        let size = program.len();
        let comms = std::array::from_fn(|comm| {
            let members = model::members(comm, me, size);
            let rank = members.partition_point(|&member| member < me) as i32;
            let context = (100 + 2 * comm + members[0]) as u64 * CONTEXT_LANES;
            let group = Group::List(members.iter().map(|&member| member as u32).collect());
            match comm {
                0 => CommId::WORLD,
                _ => engine.comms.insert(Communicator::intra(context, group, rank)),
            }
        });
        let (requests, memory) = Default::default();
        Self { me, size, steps: &program[me], comms, position: 0, requests, memory }
    }

    fn turn(&mut self, engine: &mut Entered) -> Turn {
        let step = self.steps.get(self.position);
        if let Some(step) = step.filter(|_| !self.requests.contains_key(&(self.position, 0))) {
            for (place, &operation) in step.iter().enumerate() {
                let request = self.start(engine, operation);
                self.requests.insert((self.position, place), request);
            }
            return Turn::Moved;
        }
        match self.awaited() {
            None => Turn::Finished,
            Some(ids) if ids.iter().any(|&id| engine.endpoint.is_done(id)) => {
                self.position += 1;
                Turn::Moved
            }
            Some(_) => Turn::Waiting,
        }
    }

    fn start(&mut self, engine: &mut Entered, operation: Operation) -> RequestId {
        let memory = self.memory.push_mut(vec![0; LARGE / 8]);
        // SAFETY: the memory is kept for as long as the simulation runs.
        let buffer = unsafe { Buffer::bytes(memory.as_mut_ptr().cast(), LARGE) };
        let rank_in = |comm: usize, peer: usize| (if comm < 2 { peer } else { peer / 2 }) as i32;
        let started = match operation {
            Operation::Send { comm, to, tag, protocol } => {
                let (len, mode) = match protocol {
                    Protocol::Buffered => (0, Mode::Standard),
                    Protocol::Synchronous => (8, Mode::Synchronous),
                    Protocol::TooLargeToBuffer => (LARGE, Mode::Standard),
                };
                engine.isend(
                    buffer.slice(0, len),
                    rank_in(comm, to),
                    tag,
                    self.comms[comm],
                    mode.into(),
                )
            }
            Operation::Receive { comm, from, tag } => {
                let source = from.map_or(ANY_SOURCE, |from| rank_in(comm, from));
                engine.irecv(buffer, source, tag.unwrap_or(ANY_TAG), self.comms[comm])
            }
            Operation::Collective { comm: 0 } => {
                let sum = (OpId::predefined(Operator::Sum), TypeId::predefined(Predefined::Int64));
                let (send, recv) = (buffer.slice(0, 8), buffer.slice(8, 8));
                engine.start_collective(
                    CommId::WORLD,
                    &Collective::allreduce(Some(&send), &recv, sum),
                )
            }
            Operation::Collective { comm } => {
                engine.start_collective(self.comms[comm], &Collective::barrier())
            }
        };
        started.unwrap()
    }

    fn awaited(&self) -> Option<Vec<RequestId>> {
        Some(
            model::awaited(self.steps, self.position)?.iter().map(|it| self.requests[it]).collect(),
        )
    }

    fn snapshot(&self, engine: &Entered) -> Arc<Snapshot> {
        let wait = ferry_engine::describe_wait(engine, Awaited::AnyOf(&self.awaited().unwrap()));
        Arc::new(ferry_engine::snapshot(
            engine,
            vec![Wait { id: self.position as u64, lasted: LONG, ..wait }],
        ))
    }

    /// Whose message each complete receive has taken.
    fn sources(&self, engine: &mut Entered) -> Vec<((usize, Name), usize)> {
        let sources = self.requests.iter().filter_map(|(&name, &id)| {
            let Operation::Receive { comm, .. } = self.steps[name.0][name.1] else { return None };
            let source =
                engine.endpoint.is_done(id).then(|| engine.peek_outcome(id).status.source)?;
            Some(((self.me, name), model::members(comm, self.me, self.size)[source as usize]))
        });
        sources.collect()
    }
}
