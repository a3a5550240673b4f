//! Two sessions joined by in-memory wires that stall, damage and break, from a seed.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::rc::Rc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::bulk::{Departures, Meter};
use super::record::{Head, Kind};
use super::*;

const SIZES: Sizes = Sizes { window: 600, chunk: 100 };

type Wire = Rc<RefCell<VecDeque<u8>>>;

struct End {
    outward: Wire,
    inward: Wire,
    rng: Rng,
}

impl Pipe for End {
    fn write(&mut self, parts: &[IoSlice]) -> usize {
        let mut wire = self.outward.borrow_mut();
        let before = wire.len();
        wire.extend(parts.iter().flat_map(|part| part.iter()).take(self.rng.usize(1..400)));
        wire.len() - before
    }

    fn read(&mut self, parts: &mut [IoSliceMut]) -> io::Result<usize> {
        let mut wire = self.inward.borrow_mut();
        let most = self.rng.usize(1..400).min(wire.len());
        if most == 0 && Rc::strong_count(&self.inward) == 1 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let places = parts.iter_mut().flat_map(|part| part.iter_mut()).take(most);
        Ok(places.map(|place| *place = wire.pop_front().unwrap()).count())
    }

    fn is_writable(&self) -> bool {
        self.outward.borrow().len() < 700
    }
}

fn ends(rng: &mut Rng) -> [End; 2] {
    let (there, back) = (Wire::default(), Wire::default());
    [
        End { outward: there.clone(), inward: back.clone(), rng: rng.fork() },
        End { outward: back, inward: there, rng: rng.fork() },
    ]
}

fn content(number: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(number);
    (0..rng.usize(..350)).map(|_| rng.u8(..)).collect()
}

const FRAMES: u64 = 40;
const TRANSFERS: u64 = 6;

struct Side {
    session: Session<End>,
    sent: u64,
    received: u64,
    outgoing: Vec<Vec<u8>>,
    incoming: Vec<Vec<u8>>,
    finished: u64,
}

impl Side {
    fn new() -> Self {
        let outgoing: Vec<_> = (0..TRANSFERS).map(content).collect();
        let incoming = outgoing.iter().map(|data| vec![0; data.len()]).collect();
        Self { session: Session::new(SIZES), sent: 0, received: 0, outgoing, incoming, finished: 0 }
    }

    fn send(&mut self) {
        if self.sent < FRAMES && self.session.has_room() {
            let data = content(self.sent);
            // SAFETY: the session offers room for the length it was given.
            let fill = |to: *mut u8| unsafe { to.copy_from(data.as_ptr(), data.len()) };
            self.session.send([self.sent, 1, 2], data.len(), fill);
            self.sent += 1;
        }
    }

    fn receive(&mut self, lane: LaneId) {
        if self.session.read(lane).is_err() {
            self.session.remove_lane(lane);
        }
        while let Some(input) = self.session.next_input(lane) {
            match input {
                Input::Frame(header, payload) => {
                    assert_eq!(header, [self.received, 1, 2]);
                    // SAFETY: the lane has not been read again.
                    assert_eq!(unsafe { &*payload }, content(self.received));
                    self.received += 1;
                }
                Input::BulkSent(token) => {
                    self.outgoing[token as usize].fill(0);
                    self.finished += 1;
                }
                Input::BulkReceived(token, len) => {
                    assert_eq!(self.incoming[token as usize][..len], content(token.into()));
                    self.incoming[token as usize].fill(0xee);
                    self.finished += 1;
                }
                Input::Garbled => drop(self.session.remove_lane(lane)),
                Input::Damaged => {}
                Input::Goodbye => panic!("nobody said goodbye"),
            }
        }
    }

    fn is_done(&self) -> bool {
        self.received == FRAMES && self.finished == 2 * TRANSFERS && self.session.is_drained()
    }
}

/// Runs one exchange in both directions, with a fault in about one step in `calm`.
fn exchange(seed: u64, calm: u32) -> u64 {
    let mut rng = Rng::with_seed(seed);
    let mut sides = [Side::new(), Side::new()];
    for (from, token) in (0..2).flat_map(|from| (0..TRANSFERS as usize).map(move |t| (from, t))) {
        let (to, len) = (&mut sides[1 - from], content(token as u64).len());
        // SAFETY: the buffers live as long as the sessions.
        unsafe {
            let key = to.session.expect_bulk(token as u32, to.incoming[token].as_mut_ptr(), len);
            let data = sides[from].outgoing[token].as_ptr();
            sides[from].session.send_bulk(token as u32, key, data, len);
        }
    }
    let rails = rng.usize(1..4);
    for step in 0..200_000 {
        if sides.iter().all(Side::is_done) {
            let mut received = sides.iter().flat_map(|side| side.incoming.iter().flatten());
            assert!(received.all(|byte| *byte == 0xee), "seed {seed}: a finished buffer changed");
            return sides[0].session.resends + sides[1].session.resends;
        }
        let faulty = rng.u32(..calm) == 0;
        if sides.iter().any(|side| side.session.pipes().len() < rails) {
            for (side, end) in sides.iter_mut().zip(ends(&mut rng)) {
                side.session.add_lane(step, end, faulty);
            }
        }
        let side = &mut sides[rng.usize(..2)];
        let lane = rng.choice(side.session.pipes().map(|(id, _)| id)).unwrap();
        match rng.u8(..10) {
            0 | 1 if faulty => drop(side.session.remove_lane(lane)),
            _ if faulty => {
                let mut wire = side.session.pipe(lane).unwrap().inward.borrow_mut();
                if let Some(byte) = rng.choice(wire.iter_mut()) {
                    *byte ^= rng.u8(1..);
                }
            }
            0 | 1 => side.send(),
            2 if side.session.owes() && rng.u8(..10) == 0 => side.session.settle(),
            2..6 if side.session.has_output() => drop(side.session.flush()),
            _ => side.receive(lane),
        }
    }
    panic!("seed {seed}: the exchange is stuck");
}

#[test]
fn sound_wires_need_no_resend() {
    assert_eq!((0..20).map(|seed| exchange(seed, u32::MAX)).sum::<u64>(), 0);
}

#[test]
fn nothing_is_lost_repeated_reordered_or_damaged() {
    let resends: u64 = (0..300).map(|seed| exchange(seed, 15 + seed as u32 % 60)).sum();
    assert!(resends > 300);
}

/// Heads with a right CRC and arbitrary fields reach every branch behind the check.
#[test]
fn arbitrary_records_stay_inside_the_buffers() {
    use Kind::*;
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let [ours, theirs] = ends(&mut rng);
        let mut session = Session::new(SIZES);
        session.add_lane(0, ours, true);
        let (mut memory, data) = ([0u8; 750], [0u8; 250]);
        // SAFETY: both arrays outlive the session's use of them.
        unsafe {
            let key = session.expect_bulk(0, memory.as_mut_ptr().add(250), 250);
            session.send_bulk(0, key, data.as_ptr(), 250);
        }
        'records: for _ in 0..40 {
            let mut number = || if rng.u8(..20) == 0 { rng.u64(..) } else { rng.u64(..4) };
            let (words, seq) = ([number(), number(), number()], number() as u32);
            let ack = (number() / 4) as u32;
            let kind = rng.choice([Frame, Receipt, Redo, Chunk, Chunk, Ack, Rewind]).unwrap();
            let len = match kind {
                _ if rng.u8(..50) == 0 => rng.u32(..),
                Frame | Chunk => rng.choice([0, 50, 100, 101]).unwrap(),
                _ => 0,
            };
            let head = Head { len, seq, ..Head::new(kind, ack, words) };
            let payload = std::iter::repeat_n(0xff, len.min(200) as usize);
            theirs.outward.borrow_mut().extend(head.encode().into_iter().chain(payload));
            while session.read(0).unwrap() {
                if std::iter::from_fn(|| session.next_input(0)).any(|i| i == Input::Garbled) {
                    break 'records;
                }
            }
            session.flush();
        }
        assert!(memory[..250].iter().chain(&memory[500..]).all(|byte| *byte == 0), "seed {seed}");
    }
}

#[test]
fn any_flipped_bit_spoils_a_head() {
    let head = Head { len: 9, payload_crc: Some(7), ..Head::new(Kind::Frame, 3, [4, 5, 6]) };
    assert_eq!(Head::decode(&head.encode()), Some(head));
    for bit in 0..8 * record::HEAD {
        let mut bytes = head.encode();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(Head::decode(&bytes), None);
    }
    assert_eq!(Head::decode(&Head { len: MAX_PAYLOAD as u32 + 1, ..head }.encode()), None);
}

#[test]
fn a_lane_four_times_as_fast_is_given_four_times_as_much() {
    let measured = |milliseconds| {
        let (mut departures, mut meter) = (Departures::default(), Meter::new());
        departures.add(0, [1, 100], std::ptr::null(), 100);
        let (attempt, _) = departures.launch(0).unwrap();
        let flight = departures.confirm(attempt.chunk).0.unwrap();
        meter.in_flight = 100;
        meter.record(&flight, flight.since + Duration::from_millis(milliseconds));
        meter
    };
    let (mut meters, now) = ([measured(1000), measured(4000)], Instant::now());
    for _ in 0..50 {
        let slow = meters[1].finish_time(100, now) < meters[0].finish_time(100, now);
        meters[usize::from(slow)].in_flight += 100;
    }
    assert_eq!(meters.map(|meter| meter.in_flight), [4000, 1000]);
}
