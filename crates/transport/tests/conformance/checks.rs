//! The checks, each of which takes a function that joins some ends of a transport.

use std::time::{Duration, Instant};

use ferry_transport::{Event, Idle, MIN_FRAGMENT, PeerId, Token, Transport};

/// Frames of every size arrive whole and in order, in both directions at once.
pub fn order<T: Transport>(join: fn(u32) -> Vec<T>) {
    let mut ends = End::all(join(2));
    let limits = ends[0].transport.limits(1);
    assert!(limits.fragment >= MIN_FRAGMENT && limits.fragment.is_multiple_of(MIN_FRAGMENT));
    let sizes = [0, 1, MIN_FRAGMENT, MIN_FRAGMENT + 1, 1000, limits.fragment - 1, limits.fragment];
    run_until(&mut ends, |ends| {
        for (end, peer) in ends.iter_mut().zip([1, 0]) {
            while end.sent < 200
                && end.send(peer, sizes[end.sent % sizes.len()].min(limits.fragment))
            {}
        }
        ends.iter().all(|end| end.received() == 200 && end.transport.is_drained())
    });
}

/// A peer that does not read stops its sender, and nothing is lost by that.
pub fn back_pressure<T: Transport>(join: fn(u32) -> Vec<T>) {
    let mut ends = End::all(join(2));
    assert!(ends[0].send(1, 8));
    run_until(&mut ends, |ends| ends[1].received() == 1);
    let len = ends[0].transport.limits(1).fragment.min(4000);
    for _ in 0..10 {
        while ends[0].send(1, len) {
            assert!(ends[0].sent * len < 64 << 20, "there is no bound");
        }
        ends[0].step();
    }
    run_until(&mut ends, |ends| ends[0].send(1, len));
    run_until(&mut ends, |ends| ends[1].received() == ends[0].sent);
}

/// Many senders share one receiver.
pub fn fan_in<T: Transport>(join: fn(u32) -> Vec<T>) {
    let mut ends = End::all(join(20));
    run_until(&mut ends, |ends| {
        for end in &mut ends[1..] {
            while end.sent < 100 && end.send(0, end.sent % (MIN_FRAGMENT + 1)) {}
        }
        ends[0].received() == 19 * 100
    });
}

/// Transfers of awkward sizes land exactly, while frames pass beside them.
pub fn bulk<T: Transport>(join: fn(u32) -> Vec<T>) {
    let mut ends = End::all(join(2));
    let least = ends[0].transport.limits(1).bulk.max(1);
    let data = [least, least + (256 << 10), (6 << 20) + 3].map(|len| pattern(len, len));
    let mut places = data.each_ref().map(|data| vec![0xaa; data.len() + 2]);
    for (token, (data, place)) in (0..).zip(data.iter().zip(&mut places)) {
        let (from, len) = (data.as_ptr(), data.len());
        // SAFETY: the buffers stay untouched until the transfers have completed.
        let key =
            unsafe { ends[1].transport.expect_bulk(0, token, place.as_mut_ptr().add(1), len) };
        // SAFETY: as above.
        run_until(&mut ends, |ends| unsafe {
            ends[0].transport.send_bulk(1, 10 + token, key.unwrap(), from, len)
        });
    }
    run_until(&mut ends, |ends| {
        ends[0].send(1, 8);
        ends.iter().all(|end| end.finished.len() == 3) && ends[1].received() > 0
    });
    ends.iter_mut().for_each(|end| end.finished.sort_unstable());
    assert_eq!(ends[0].finished, [(10, 0), (11, 0), (12, 0)]);
    assert_eq!(ends[1].finished, [0, 1, 2].map(|token| (token, data[token as usize].len())));
    for (data, place) in data.iter().zip(&places) {
        assert!(*place == [&[0xaa], &data[..], &[0xaa]].concat());
    }
}

/// Ends that sleep whenever `idle` lets them are always woken in time.
pub fn sleep<T: Transport + Send>(join: fn(u32) -> Vec<T>) {
    let play = |mut end: End<T>, peer: PeerId| {
        let len = end.transport.limits(peer).fragment;
        loop {
            end.step();
            while end.sent < 100 && end.send(peer, len) {}
            if end.sent == 100 && end.received() == 100 && end.transport.is_drained() {
                return;
            }
            if let Idle::Until { fd, timeout } = end.transport.idle() {
                let mut poll =
                    libc::pollfd { fd: fd.unwrap_or(-1), events: libc::POLLIN, revents: 0 };
                let milliseconds = timeout.map_or(60_000, |time| time.as_millis() as i32 + 1);
                // SAFETY: one valid entry.
                let woken = unsafe { libc::poll(&mut poll, 1, milliseconds) };
                assert!(woken != 0 || timeout.is_some(), "never woken");
            }
        }
    };
    std::thread::scope(|scope| {
        for (end, peer) in End::all(join(2)).into_iter().zip([1, 0]) {
            scope.spawn(move || play(end, peer));
        }
    });
}

/// A peer that vanishes with work outstanding is reported once, and the others go on.
pub fn dead_peer<T: Transport>(join: fn(u32) -> Vec<T>) {
    let mut ends = End::all(join(3));
    assert!(ends[2].send(0, 8));
    run_until(&mut ends, |ends| ends[0].received() == 1);
    assert!(ends[2].send(0, 8));
    ends.pop();
    ends[0].send(2, 8);
    run_until(&mut ends, |ends| !ends[0].lost.is_empty());
    let before = ends[0].received();
    assert!(ends[1].send(0, 8));
    run_until(&mut ends, |ends| ends[0].received() > before && ends[0].transport.is_drained());
    assert_eq!((&*ends[0].lost, ends[1].lost.len()), (&[2][..], 0));
}

/// A transport that sends numbered frames, each to one peer only, and checks those it gets.
struct End<T> {
    transport: T,
    sent: usize,
    received_from: Vec<usize>,
    finished: Vec<(Token, usize)>,
    lost: Vec<PeerId>,
}

impl<T: Transport> End<T> {
    fn all(transports: Vec<T>) -> Vec<Self> {
        let count = transports.len();
        let end = |transport| Self {
            transport,
            sent: 0,
            received_from: vec![0; count],
            finished: Vec::new(),
            lost: Vec::new(),
        };
        transports.into_iter().map(end).collect()
    }

    fn send(&mut self, peer: PeerId, len: usize) -> bool {
        let (number, mut filled) = (self.sent, false);
        let sent = self.transport.try_send(peer, [number as u64, len as u64, !0], len, |to| {
            // SAFETY: the transport offers room for `len` bytes.
            unsafe { to.copy_from(pattern(number, len).as_ptr(), len) };
            filled = true;
        });
        assert_eq!(sent, filled);
        self.sent += usize::from(sent);
        sent
    }

    fn step(&mut self) {
        while let Some(event) = self.transport.next_event() {
            match event {
                Event::Frame(frame) => {
                    let number = &mut self.received_from[frame.peer as usize];
                    assert_eq!(frame.header, [*number as u64, frame.len as u64, !0]);
                    // SAFETY: valid until it is released.
                    let payload = unsafe { std::slice::from_raw_parts(frame.payload, frame.len) };
                    assert!(payload == pattern(*number, frame.len));
                    *number += 1;
                    self.transport.release();
                }
                Event::BulkSent(token) => self.finished.push((token, 0)),
                Event::BulkReceived(token, len) => self.finished.push((token, len)),
                Event::Lost(peer, why) => {
                    eprintln!("lost {peer}: {why}");
                    self.lost.push(peer);
                }
                Event::Warning(text) | Event::Detour(_, text) => panic!("{text}"),
                Event::Caller | Event::Accessed(_) => panic!("no port or window is open"),
            }
        }
    }

    fn received(&self) -> usize {
        self.received_from.iter().sum()
    }
}

#[track_caller]
fn run_until<T: Transport>(ends: &mut [End<T>], mut done: impl FnMut(&mut [End<T>]) -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !done(ends) {
        assert!(Instant::now() < deadline, "stuck");
        ends.iter_mut().for_each(End::step);
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// Repeats with a prime period, so that no misplaced piece goes unseen.
fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|at: usize| (at * 7 + seed) as u8).collect();
    let mut bytes = period.repeat(len / period.len() + 1);
    bytes.truncate(len);
    bytes
}
