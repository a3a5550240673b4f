//! Point-to-point traffic against a model of what the standard promises.

use crate::simulation::{Hang, Simulation, Turn};
use ferry_datatype::{Datatype, Predefined};
use ferry_engine::{ANY_SOURCE, ANY_TAG, Buffer, CommId, Entered, ErrorClass, Mode, RequestId};
use ferry_engine::{AttachedBuffer, BufferScope};
use ferry_params::{Origin, Settings};
use std::sync::Arc;

const WORLD: CommId = CommId::WORLD;
const HOLE: u8 = 0xEE;

/// A message's memory: contiguous, or three bytes in every five.
struct Memory {
    bytes: Vec<u8>,
    len: usize,
    is_scattered: bool,
}

impl Memory {
    fn new(len: usize, is_scattered: bool) -> Self {
        Self { bytes: vec![HOLE; len * 2 + 8], len, is_scattered }
    }

    fn holding(packed: &[u8], is_scattered: bool) -> Self {
        let mut memory = Self::new(packed.len(), is_scattered);
        for (at, &byte) in packed.iter().enumerate() {
            memory.bytes[if is_scattered { at / 3 * 5 + at % 3 } else { at }] = byte;
        }
        memory
    }

    fn buffer(&mut self) -> Buffer {
        let byte = Datatype::predefined(Predefined::Byte);
        let items = self.len / 3 + 1;
        let datatype = if self.is_scattered {
            Datatype::vector(items, 3, 5, byte).unwrap()
        } else {
            Arc::clone(byte)
        };
        // SAFETY: every test keeps its memory until the simulation has ended.
        unsafe {
            Buffer::typed(
                self.bytes.as_mut_ptr(),
                if self.is_scattered { 1 } else { self.len },
                &datatype,
            )
        }
        .slice(0, self.len)
    }
}

#[derive(Clone, Copy)]
struct Planned {
    from: usize,
    to: usize,
    tag: i32,
    len: usize,
    number: usize,
}

impl Planned {
    fn contents(&self) -> Vec<u8> {
        (0..self.len).map(|at| (self.number * 31 + at * 7 + at / 251) as u8).collect()
    }
}

fn simulation(size: usize, seed: u64, budget: &str) -> Simulation {
    let mut settings = Settings::defaults();
    settings.set("pml_unmatched_budget", budget, Origin::Program).unwrap();
    Simulation::new(size as u32, 1 + (seed / 2 % 3) as u32, seed, &settings).unwrap()
}

fn all_done(engine: &Entered<'_>, mut requests: impl Iterator<Item = RequestId>) -> Turn {
    if requests.all(|id| engine.endpoint.is_done(id)) { Turn::Finished } else { Turn::Waiting }
}

/// Every rank mixes its sends and receives in a random order. All of one rank's receives have the
/// same wildcards, so that every message finds one however they race.
fn random_traffic(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let size = random.usize(1..6);
    let mut simulation = simulation(size, seed, random.choice(["0", "2k", "64m"]).unwrap());
    let plan: Vec<Planned> = (0..random.usize(1..80))
        .map(|number| {
            let longest = 1 << random.u32(0..12);
            Planned {
                from: random.usize(..size),
                to: random.usize(..size),
                tag: random.i32(0..3),
                len: random.usize(..longest),
                number,
            }
        })
        .collect();
    let mut to_send: Vec<Vec<Planned>> = (0..size)
        .map(|rank| plan.iter().rev().filter(|m| m.from == rank).copied().collect())
        .collect();
    let mut to_receive: Vec<Vec<(i32, i32)>> = (0..size)
        .map(|rank| {
            let (any_source, any_tag) = (random.bool(), random.bool());
            let pattern = |m: &Planned| {
                (
                    if any_source { ANY_SOURCE } else { m.from as i32 },
                    if any_tag { ANY_TAG } else { m.tag },
                )
            };
            let mut patterns: Vec<_> = plan.iter().filter(|m| m.to == rank).map(pattern).collect();
            random.shuffle(&mut patterns);
            simulation
                .rank(rank)
                .endpoint
                .attach_buffer(BufferScope::Process, AttachedBuffer::Automatic)
                .unwrap();
            patterns
        })
        .collect();
    let mut sends: Vec<Vec<(RequestId, Memory)>> = (0..size).map(|_| Vec::new()).collect();
    let mut receives: Vec<Vec<(RequestId, Memory, i32)>> = (0..size).map(|_| Vec::new()).collect();
    let run = simulation.run(|rank, engine| {
        if let Some(message) =
            to_send[rank].pop_if(|_| random.bool() || to_receive[rank].is_empty())
        {
            let mut memory = Memory::holding(&message.contents(), random.bool());
            let mode = random
                .choice([Mode::Standard, Mode::Standard, Mode::Synchronous, Mode::Buffered])
                .unwrap();
            sends[rank].push((
                engine
                    .isend(memory.buffer(), message.to as i32, message.tag, WORLD, mode.into())
                    .unwrap(),
                memory,
            ));
        } else if let Some((source, tag)) = to_receive[rank].pop() {
            let mut memory = Memory::new(
                if random.u8(..8) == 0 { random.usize(..100) } else { 2048 },
                random.bool(),
            );
            let probed =
                random.bool().then(|| engine.improbe(source, tag, WORLD).unwrap()).flatten();
            let id = match probed {
                Some((message, _)) => engine.endpoint.receive_claimed(message, memory.buffer()),
                None => engine.irecv(memory.buffer(), source, tag, WORLD),
            };
            receives[rank].push((id.unwrap(), memory, tag));
        } else {
            return all_done(
                engine,
                sends[rank]
                    .iter()
                    .map(|send| send.0)
                    .chain(receives[rank].iter().map(|receive| receive.0)),
            );
        }
        Turn::Moved
    });
    run.unwrap();

    for (rank, receives) in receives.iter().enumerate() {
        let (mut engine, mut left) = (simulation.rank(rank), plan.clone());
        for (id, memory, tag) in receives {
            let outcome = engine.finish(*id);
            let is_next = |m: &Planned| {
                (m.from as i32, m.to) == (outcome.status.source, rank)
                    && (m.tag == *tag || *tag == ANY_TAG)
            };
            let message = left.remove(
                left.iter()
                    .position(is_next)
                    .unwrap_or_else(|| panic!("seed {seed}: a message too many")),
            );
            let fitting = &message.contents()[..message.len.min(memory.len)];
            let truncation = (message.len > memory.len).then_some(ErrorClass::Truncate);
            assert_eq!(outcome.error.map(|error| error.class), truncation, "seed {seed}");
            assert_eq!(
                (outcome.status.tag, outcome.status.bytes),
                (message.tag, fitting.len()),
                "seed {seed}"
            );
            let mut expected = Memory::holding(fitting, memory.is_scattered).bytes;
            expected.resize(memory.bytes.len(), HOLE);
            assert!(memory.bytes == expected, "seed {seed}: message {} is damaged", message.number);
        }
        assert_eq!(
            (
                engine.endpoint.unmatched_bytes(),
                engine.endpoint.posted_receives(),
                engine.endpoint.open_sends()
            ),
            (0, 0, 0),
            "seed {seed}"
        );
    }
}

#[test]
fn random_traffic_arrives_whole_and_in_order() {
    (0..600).for_each(random_traffic);
}

#[test]
fn a_cancelled_send_is_never_received_and_any_other_is() {
    let mut fates = [0, 0];
    for seed in 0..200 {
        let mut simulation = simulation(2, seed, "64m");
        let (mut sent, mut received) = (Memory::holding(&[7; 300], false), Memory::new(300, false));
        let mode = if seed % 2 == 0 { Mode::Standard } else { Mode::Synchronous };
        let send = simulation.rank(0).isend(sent.buffer(), 1, 0, WORLD, mode.into()).unwrap();
        let (mut turns, mut receive) = ([0; 2], None);
        let run = simulation.run(|rank, engine| {
            turns[rank] += 1;
            match (rank, turns[rank]) {
                (0, 3) => engine.cancel(send).unwrap(),
                (1, 6) => receive = engine.irecv(received.buffer(), 0, 0, WORLD).ok(),
                (_, ..6) => {}
                _ => return all_done(engine, [send].into_iter().filter(|_| rank == 0)),
            }
            Turn::Moved
        });
        run.unwrap();
        let was_cancelled = simulation.rank(0).finish(send).status.cancelled;
        let (mut receiver, receive) = (simulation.rank(1), receive.unwrap());
        receiver.cancel(receive).unwrap();
        assert_eq!(receiver.finish(receive).status.cancelled, was_cancelled, "seed {seed}");
        assert_eq!(received.bytes[..300] == [7; 300], !was_cancelled, "seed {seed}");
        fates[usize::from(was_cancelled)] += 1;
    }
    assert!(fates.iter().all(|&count| count > 10), "both fates are exercised: {fates:?}");
}

#[test]
fn a_flood_stays_within_the_budget_and_does_not_hide_a_later_message() {
    for seed in 0..20 {
        let mut simulation = simulation(2, seed, "8k");
        let (mut sent, mut received) = (Memory::holding(&[1], false), Memory::new(1, false));
        let last = simulation.rank(1).irecv(received.buffer(), 0, 1, WORLD).unwrap();
        let mut left = 1000;
        let run = simulation.run(|rank, engine| {
            if rank == 1 || left == 0 {
                assert!(engine.endpoint.unmatched_bytes() < 24 << 10, "seed {seed}");
                return all_done(engine, [last].into_iter().filter(|_| rank == 1));
            }
            left -= 1;
            engine
                .isend(sent.buffer(), 1, i32::from(left == 0), WORLD, Mode::Standard.into())
                .unwrap();
            Turn::Moved
        });
        run.unwrap();
        assert_eq!(simulation.rank(1).endpoint.unmatched_messages().count(), 999);
    }
}

#[test]
fn a_synchronous_send_with_no_receive_is_reported_as_a_hang() {
    let outcome = simulation(2, 5, "64m").complete(|rank, engine| match rank {
        0 => engine.isend(Buffer::empty(), 1, 0, WORLD, Mode::Synchronous.into()).unwrap(),
        _ => RequestId::SENT,
    });
    assert_eq!(outcome.err(), Some(Hang { seed: 5, ranks: vec![0] }));
}
