//! Overlapping collectives on several communicators, with random algorithms and placements.

use crate::simulation::{Simulation, Turn};
use ferry_datatype::{Operator, Predefined};
use ferry_engine::{Buffer, Collective, CommId, Entered, ErrorClass, Op, OpId, RequestId, TypeId};
use ferry_params::{Origin, Settings};
use ferry_plan::Family;
use std::sync::Arc;

const WORD: TypeId = TypeId::predefined(Predefined::Int64);
const SUM: OpId = OpId::predefined(Operator::Sum);

fn lend(words: &mut [i64]) -> Buffer {
    // SAFETY: every test keeps its memory until the simulation has ended.
    unsafe { Buffer::bytes(words.as_mut_ptr().cast(), size_of_val(words)) }
}

/// Keeps the high half of its left operand and adds the low halves, so it does not commute.
fn lopsided(left: i64, right: i64) -> i64 {
    left + i64::from(right as u32)
}

fn user_operator(engine: &mut Entered) -> OpId {
    let function = |input: *const u8, inout: *mut u8, count: usize, _| {
        for at in 0..count {
            // SAFETY: both lead to `count` words.
            unsafe {
                let out = inout.cast::<i64>().add(at);
                *out = lopsided(*input.cast::<i64>().add(at), *out);
            }
        }
    };
    engine.ops.insert(Op::User { function: Arc::new(function), commutative: false })
}

/// What every rank does at one point of its program.
#[derive(Clone, Copy, Debug)]
struct Call {
    family: Family,
    /// The world, its duplicate, or the ranks of the same parity in reverse.
    comm: usize,
    root: usize,
    len: usize,
    is_user: bool,
    is_persistent: bool,
}

struct Started {
    call: Call,
    request: RequestId,
    _send: Vec<i64>,
    recv: Vec<i64>,
    expected: Vec<i64>,
}

fn start(engine: &mut Entered, comm: CommId, call: Call) -> Started {
    let (me, members) = (engine.comms[comm].rank as usize, engine.comms[comm].local.clone());
    let (size, len) = (members.len(), call.len);
    let root = call.root % size;
    let data = |rank: usize, first: usize, len: usize| -> Vec<i64> {
        let peer = i64::from(members.peer(rank as i32).unwrap());
        (first..first + len).map(|at| (peer << 32) + 7 * peer + at as i64).collect()
    };
    let op = if call.is_user { lopsided } else { |left, right| left + right };
    let reduced = |ranks: usize, first| {
        let combine = |a: Vec<i64>, b: Vec<i64>| a.iter().zip(b).map(|(&a, b)| op(a, b)).collect();
        (0..ranks).map(|rank| data(rank, first, len)).reduce(combine).unwrap()
    };
    let gathered = |first| (0..size).flat_map(|rank| data(rank, first, len)).collect();
    let (blocks, expected) = match call.family {
        Family::Gather | Family::Reduce if me != root => (1, Vec::new()),
        Family::Barrier => (0, Vec::new()),
        Family::Bcast => (0, data(root, 0, len)),
        Family::Gather | Family::Allgather => (1, gathered(0)),
        Family::Scatter => (size, data(root, me * len, len)),
        Family::Alltoall => (size, gathered(me * len)),
        Family::Reduce | Family::Allreduce => (1, reduced(size, 0)),
        Family::ReduceScatter => (size, reduced(size, me * len)),
        Family::Scan => (1, reduced(me + 1, 0)),
    };
    let (mut send, mut recv) = (data(me, 0, blocks * len), vec![-1; expected.len()]);
    if call.family == Family::Bcast && me == root {
        recv.clone_from(&expected);
    }
    let with = (if call.is_user { user_operator(engine) } else { SUM }, WORD);
    let (from, into, root) = (&lend(&mut send), &lend(&mut recv), root as i32);
    let collective = match call.family {
        Family::Barrier => Collective::barrier(),
        Family::Bcast => Collective::bcast(into, root),
        Family::Gather => Collective::gather(Some(from), into, root),
        Family::Scatter => Collective::scatter(from, Some(into), root),
        Family::Allgather => Collective::allgather(Some(from), into),
        Family::Alltoall => Collective::alltoall(Some(from), into),
        Family::Reduce => Collective::reduce(Some(from), into, Some(with), root),
        Family::Allreduce => Collective::allreduce(Some(from), into, with),
        Family::ReduceScatter => Collective::reduce_scatter_block(Some(from), into, with),
        Family::Scan => Collective::scan(Some(from), into, with),
    };
    let request = match call.is_persistent {
        true => engine.collective_init(comm, &collective).inspect(|&id| engine.start(id).unwrap()),
        false => engine.start_collective(comm, &collective),
    };
    Started { call, request: request.unwrap(), _send: send, recv, expected }
}

/// Each family, with the parameter that names its algorithm.
fn families() -> impl Iterator<Item = (Family, String)> {
    let names =
        "barrier bcast gather scatter allgather alltoall reduce allreduce reduce_scatter scan";
    Family::ALL.into_iter().zip(names.split(' ').map(|name| format!("coll_{name}_algorithm")))
}

fn random_settings(random: &mut fastrand::Rng) -> Settings {
    let mut settings = Settings::default();
    for (family, parameter) in families() {
        let algorithm = random.choice(family.algorithms()).unwrap().name();
        settings.set(&parameter, algorithm, Origin::Program).unwrap();
    }
    settings
}

#[test]
fn the_parameters_offer_exactly_the_algorithms_that_exist() {
    for (family, parameter) in families() {
        let spec = ferry_params::all().find(|spec| spec.name == parameter).unwrap();
        let ferry_params::Kind::Choice { words, .. } = spec.kind else { panic!("no choice") };
        let names = family.algorithms().iter().map(|algorithm| algorithm.name());
        let expected: Vec<_> = ["auto"].into_iter().chain(names).collect();
        assert_eq!(words, expected, "{parameter} in params/src/registry/coll.rs");
    }
}

#[test]
fn overlapping_collectives_give_their_results() {
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let size = random.u32(1..10);
        let settings =
            if seed % 3 == 0 { Settings::default() } else { random_settings(&mut random) };
        let call = |_| Call {
            family: random.choice(Family::ALL).unwrap(),
            comm: random.usize(..3),
            root: random.usize(..10),
            len: random.choice([0, 1, 1, 5, 70]).unwrap(),
            is_user: random.bool(),
            is_persistent: random.bool(),
        };
        let calls: Vec<Call> = (0..12).map(call).collect();
        let mut simulation = Simulation::new(size, random.u32(1..=size), seed, &settings).unwrap();
        let mut ranks: Vec<(Vec<CommId>, Vec<Started>)> =
            (0..size).map(|_| Default::default()).collect();
        let program = |rank: usize, engine: &mut Entered| {
            let (comms, started) = &mut ranks[rank];
            if comms.is_empty() {
                let half =
                    (0..size).rev().filter(|peer| peer % 2 == engine.endpoint.me() % 2).collect();
                let copy = engine.copy_comm(CommId::WORLD).unwrap();
                *comms =
                    vec![CommId::WORLD, copy, engine.subset_comm(copy, half).unwrap().unwrap()];
            } else if let Some(&call) = calls.get(started.len()) {
                started.push(start(engine, comms[call.comm], call));
            } else if comms.len() > 1 {
                engine.free_comm(comms.pop().unwrap()).unwrap();
            } else {
                let is_done = started.iter().all(|it| engine.endpoint.is_done(it.request));
                return if is_done { Turn::Finished } else { Turn::Waiting };
            }
            Turn::Moved
        };
        simulation.run(program).unwrap();
        for (rank, (_, started)) in ranks.iter().enumerate() {
            assert_eq!(
                simulation.rank(rank).endpoint.unmatched_messages().count(),
                0,
                "seed {seed}"
            );
            for Started { call, request, recv, expected, .. } in started {
                simulation.rank(rank).finish(*request).into_result().unwrap();
                assert_eq!(recv, expected, "seed {seed}, rank {rank}, {call:?}");
            }
        }
    }
}

#[test]
fn a_mismatch_fails_on_both_sides_and_spares_the_next_collective() {
    for (seed, len) in (0..20).zip([1, 300].into_iter().cycle()) {
        let mut simulation = Simulation::new(2, 1, seed, &Settings::default()).unwrap();
        let mut data = [vec![0; len], vec![0; len]];
        for second_op in [OpId::predefined(Operator::Max), SUM] {
            let outcomes = simulation.complete(|rank, engine| {
                data[rank].fill(rank as i64 + 1);
                let (buffer, with) = (lend(&mut data[rank]), ([SUM, second_op][rank], WORD));
                engine
                    .start_collective(CommId::WORLD, &Collective::allreduce(None, &buffer, with))
                    .unwrap()
            });
            let errors: Vec<_> = outcomes.unwrap().into_iter().filter_map(|it| it.error).collect();
            assert_eq!(errors.len(), if second_op == SUM { 0 } else { 2 }, "seed {seed}");
            for error in errors {
                assert_eq!(error.class, ErrorClass::NotSame);
                assert!(error.message.contains("rank 0 called MPI_Allreduce (MPI_SUM"), "{error}");
                assert!(error.message.contains("rank 1 called MPI_Allreduce (MPI_MAX"), "{error}");
            }
        }
        assert_eq!(data, [vec![3; len], vec![3; len]]);
    }
}
