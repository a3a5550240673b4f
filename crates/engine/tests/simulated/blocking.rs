//! Blocking calls, and the fastest ways of small messages, which only they take.

use crate::simulation::Simulation;
use ferry_datatype::{Operator, Predefined};
use ferry_engine::window::{Memory, Remote};
use ferry_engine::{ANY_TAG, Buffer, CommId, Entered, Mode, TypeId};
use ferry_params::Settings;

pub const WORLD: CommId = CommId::WORLD;
const ROOM: usize = 600;

pub fn lend(bytes: &mut [u8]) -> Buffer {
    // SAFETY: every test keeps its memory until the operation has ended.
    unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) }
}

pub fn contents(number: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| (number * 31 + at * 7) as u8 | 1).collect()
}

/// Every rank draws the same script from `seed`, and plays its own part in it.
fn play(
    seed: u64,
    script: impl Fn(&mut fastrand::Rng, usize, usize, &mut Entered, &dyn Fn()) + Sync,
) {
    let mut random = fastrand::Rng::with_seed(seed);
    let size = random.u32(2..6);
    let mut simulation =
        Simulation::new(size, random.u32(1..=size), seed, &Settings::defaults()).unwrap();
    simulation.run_blocking(|rank, engine, pass| {
        script(&mut random.clone(), size as usize, rank, engine, pass)
    });
}

#[test]
fn a_run_of_messages_arrives_whole_and_in_order_however_it_is_sent_and_received() {
    for seed in 0..150 {
        play(seed, |random, size, me, engine, pass| {
            for _ in 0..10 {
                let from = random.usize(..size);
                let to = (from + random.usize(1..size)) % size;
                let length = |random: &mut fastrand::Rng| {
                    if random.u8(..4) > 0 { random.usize(..=32) } else { random.usize(..ROOM) }
                };
                let lens: Vec<_> = (0..random.usize(1..24)).map(|_| length(random)).collect();
                let mut own = random.fork();
                if me == from {
                    send_run(engine, to as i32, &lens, &mut own, pass);
                } else if me == to {
                    receive_run(engine, from as i32, &lens, &mut own, pass, seed);
                }
            }
        });
    }
}

fn send_run(
    engine: &mut Entered,
    to: i32,
    lens: &[usize],
    random: &mut fastrand::Rng,
    pass: &dyn Fn(),
) {
    let mut messages: Vec<_> =
        lens.iter().enumerate().map(|(number, &len)| contents(number, len)).collect();
    let mut open = Vec::new();
    for (tag, message) in (0..).zip(&mut messages) {
        match random.u8(..4) {
            0 => engine.send(lend(message), to, tag, WORLD, Mode::Standard.into()).unwrap(),
            _ => open
                .push(engine.isend(lend(message), to, tag, WORLD, Mode::Standard.into()).unwrap()),
        }
        random.bool().then(pass);
        // Polling shows the sender new room, which a queued message may be too large to use.
        (random.u8(..4) == 0).then(|| engine.poll());
    }
    open.into_iter().for_each(|id| _ = engine.wait(id).into_result().unwrap());
}

fn receive_run(
    engine: &mut Entered,
    from: i32,
    lens: &[usize],
    random: &mut fastrand::Rng,
    pass: &dyn Fn(),
    seed: u64,
) {
    let mut rooms = vec![vec![0; ROOM]; lens.len()];
    let (mut outcomes, mut open) = (Vec::new(), Vec::new());
    for (number, room) in rooms.iter_mut().enumerate() {
        random.bool().then(pass);
        (random.u8(..4) == 0).then(|| engine.poll());
        match random.u8(..3) {
            0 => open.push((number, engine.irecv(lend(room), from, ANY_TAG, WORLD).unwrap())),
            _ => outcomes.push((number, engine.recv(lend(room), from, ANY_TAG, WORLD))),
        }
    }
    outcomes.extend(open.into_iter().map(|(number, id)| (number, engine.wait(id))));
    for (number, outcome) in outcomes {
        let status = outcome.into_result().unwrap();
        assert_eq!(
            (status.tag, status.bytes),
            (number as i32, lens[number]),
            "seed {seed}: out of order"
        );
        let mut expected = contents(number, lens[number]);
        expected.resize(ROOM, 0);
        assert!(rooms[number] == expected, "seed {seed}: message {number} is damaged");
    }
}

#[test]
fn blocking_collectives_agree() {
    for seed in 0..60 {
        play(seed, |random, size, me, engine, pass| {
            for round in 0..8 {
                (random.usize(..size) == me).then(pass);
                let (root, len) = (random.usize(..size), random.usize(..ROOM));
                let mut data = if me == root { contents(round, len) } else { Vec::new() };
                engine.bcast_bytes(WORLD, &mut data, root as i32).unwrap();
                assert_eq!(data, contents(round, len), "seed {seed}");
                let sum =
                    engine.allreduce_words(WORLD, [1 << me, round as i64], Operator::Sum).unwrap();
                assert_eq!(sum, [(1 << size) - 1, (round * size) as i64], "seed {seed}");
                engine.barrier(WORLD).unwrap();
            }
        });
    }
}

#[test]
fn what_is_put_in_one_epoch_is_got_in_the_next() {
    for seed in 0..40 {
        play(seed, |random, size, me, engine, _| {
            let mut memory = vec![0; ROOM];
            let lent = Memory::Lent { base: memory.as_mut_ptr(), size: ROOM };
            // SAFETY: the memory outlives the window.
            let window = unsafe { engine.create_window(WORLD, lent, 1) }.unwrap();
            engine.fence(window, false).unwrap();
            for round in 0..4 {
                let (shift, count, datatype) = (
                    random.usize(..size),
                    random.usize(..ROOM),
                    TypeId::predefined(Predefined::Byte),
                );
                let at = |rank| Remote {
                    window,
                    rank: (rank % size) as i32,
                    displacement: 0,
                    count,
                    datatype,
                };
                let (mut put, mut got) = (contents(round + me, count), vec![0; count]);
                engine.put(lend(&mut put), at(me + shift)).unwrap();
                engine.fence(window, false).unwrap();
                engine.get(lend(&mut got), at(me + shift + 1)).unwrap();
                engine.fence(window, false).unwrap();
                assert_eq!(got, contents(round + (me + 1) % size, count), "seed {seed}");
            }
            engine.free_window(window).unwrap();
        });
    }
}
