//! Ranks die at random turns. The living must return from every call, with right data, and agree.

use crate::blocking::{WORLD, contents, lend};
use crate::simulation::Simulation;
use ferry_datatype::Operator;
use ferry_engine::{ANY_SOURCE, CommId, Entered, Mode, PeerId, Result, survival};
use ferry_params::Settings;
use parking_lot::Mutex;

const ROUNDS: usize = 6;
/// The bit of an agreement's flag that says that a round went well. Each rank has a lower one.
const WENT_WELL: i32 = 1 << 30;

/// What all survivors must have seen alike.
#[derive(Clone, Debug, PartialEq)]
enum Seen {
    Agreed { flag: i32, has_failed: bool },
    Members(Vec<PeerId>),
}

#[test]
fn survivors_return_agree_and_receive_no_wrong_byte() {
    let seeds = std::env::var("SURVIVAL_SEEDS").map_or(400, |count| count.parse().unwrap());
    let shrunken = (0..seeds).filter(|&seed| play(seed)).count() as u64;
    assert!(shrunken > seeds * 3 / 4, "only {shrunken} runs had to recover");
}

/// Says whether the survivors had to shrink.
fn play(seed: u64) -> bool {
    let mut random = fastrand::Rng::with_seed(seed);
    let size = random.u32(2..11);
    let mut simulation =
        Simulation::new(size, random.u32(1..=size), seed, &Settings::defaults()).unwrap();
    simulation.doom(random.usize(1..size.min(4) as usize), 0..size * size * 8);
    let logs = Mutex::new(vec![Vec::new(); size as usize]);
    let dead = simulation.run_blocking(|rank, engine, pass| {
        let log = work(engine, random.clone(), pass, seed);
        logs.lock()[rank] = log;
    });

    let logs = logs.into_inner();
    let living = Vec::from_iter((0..logs.len()).filter(|rank| !dead.contains(rank)));
    let log = &logs[living[0]];
    for &rank in &living {
        assert_eq!(logs[rank], *log, "seed {seed}: opinions differ");
        for seen in log {
            let has_counted = match seen {
                Seen::Agreed { flag, .. } => flag & 1 << rank == 0,
                Seen::Members(members) => members.contains(&(rank as PeerId)),
            };
            assert!(has_counted, "seed {seed}: only some count in {seen:?}, and not rank {rank}");
        }
    }
    log.iter().any(|seen| matches!(seen, Seen::Members(_)))
}

fn work(engine: &mut Entered, mut script: fastrand::Rng, pass: &dyn Fn(), seed: u64) -> Vec<Seen> {
    let (mut comm, mut log) = (WORLD, Vec::new());
    for round in 0..ROUNDS {
        pass();
        let mut flag = !(1 << engine.endpoint.me());
        if let Err(error) = communicate(engine, comm, round, &mut script.fork(), seed) {
            assert!(error.is_failure(), "seed {seed}: {error}");
            survival::revoke(engine, comm).unwrap();
            flag &= !WENT_WELL;
        }
        if script.bool() {
            survival::acknowledge(engine, comm, usize::MAX).unwrap();
        }
        let (flag, result) = survival::agree(engine, comm, flag).unwrap();
        log.push(Seen::Agreed { flag, has_failed: result.is_err() });
        if result.is_err() || flag & WENT_WELL == 0 || has_lost_member(engine, comm, flag) {
            comm = survival::shrink(engine, comm).unwrap();
            log.push(Seen::Members(engine.comm(comm).unwrap().local.iter().collect()));
        }
    }
    log
}

fn has_lost_member(engine: &Entered, comm: CommId, flag: i32) -> bool {
    engine.comm(comm).unwrap().local.iter().any(|peer| flag & 1 << peer != 0)
}

/// One operation of all ranks. What it says it has delivered must be right.
fn communicate(
    engine: &mut Entered,
    comm: CommId,
    round: usize,
    script: &mut fastrand::Rng,
    seed: u64,
) -> Result<()> {
    let (me, size) = engine.comm(comm).map(|it| (it.rank as usize, it.local.len()))?;
    let (root, len) = (script.usize(..size), script.usize(..900));
    match script.u8(..7) {
        kind @ 0..3 => {
            let (before, after) = ((me + size - 1) % size, (me + 1) % size);
            let (mut sent, mut room) = (contents(round + me, len), vec![0; len]);
            let mode = if kind == 0 { Mode::Synchronous } else { Mode::Standard };
            let source = if kind == 1 { ANY_SOURCE } else { before as i32 };
            let send =
                engine.isend(lend(&mut sent), after as i32, round as i32, comm, mode.into())?;
            let received = engine.recv(lend(&mut room), source, round as i32, comm).into_result();
            if received.is_err() {
                survival::revoke(engine, comm)?;
            }
            let sent = engine.wait(send).into_result();
            received?;
            assert!(room == contents(round + before, len), "seed {seed}: message damaged");
            sent?;
        }
        3 => {
            let mut data = if me == root { contents(round, len) } else { Vec::new() };
            engine.bcast_bytes(comm, &mut data, root as i32)?;
            assert!(data == contents(round, len), "seed {seed}: message of a broadcast damaged");
        }
        4 => {
            let sum = engine.allreduce_words(comm, [1 << me], Operator::Sum)?;
            assert_eq!(sum, [(1 << size) - 1], "seed {seed}: operands lost");
        }
        5 => {
            let half = engine.split_comm(comm, Some(me as i64 % 2), 0)?.expect("it has a colour");
            assert_eq!(engine.comm(half)?.local.len(), (size + 1 - me % 2) / 2, "seed {seed}");
            engine.free_comm(half)?;
        }
        _ => {}
    }
    Ok(())
}
