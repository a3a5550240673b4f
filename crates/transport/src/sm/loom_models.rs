//! Every interleaving of the ring, the doorbell and the window lock, under the C++ memory model.

use super::bell::{Bell, Button, state};
use super::ring::{Body, Reader, Ring, Slot, Writer};
use super::sync::{AtomicU32, AtomicU64, Ordering, UnsafeCell};
use super::window_lock::WindowLock;
use loom::thread;
use std::time::Duration;

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn ring(slots: usize) -> (Writer, Reader) {
    let slots = (0..slots)
        .map(|_| Slot { stamp: AtomicU32::new(0), body: UnsafeCell::new(Body::default()) });
    let ring = Ring::new(slots.collect::<Vec<_>>().leak(), leak(AtomicU64::new(0)));
    (Writer::new(ring, usize::MAX), Reader::new(ring))
}

fn bell() -> Bell {
    Bell {
        state: leak(AtomicU32::new(0)),
        watched: leak([AtomicU64::new(0)]),
        rung: leak([AtomicU64::new(0)]),
    }
}

fn write(writer: &mut Writer, value: u32) {
    // SAFETY: the slot is the writer's, which loom checks.
    writer.write(|body| unsafe { (*body).len = value });
}

fn peek(reader: &Reader) -> Option<u32> {
    // SAFETY: the slot is the reader's, which loom checks.
    reader.peek(|body| unsafe { (*body).len })
}

/// Writes one frame on another thread, which returns whether it would wake the reader.
fn send(mut writer: Writer, button: Button) -> thread::JoinHandle<bool> {
    thread::spawn(move || {
        write(&mut writer, 7);
        button.press()
    })
}

#[test]
fn frames_cross_a_wrapping_ring_whole_and_in_order() {
    loom::model(|| {
        let (mut writer, mut reader) = ring(2);
        let sender = thread::spawn(move || {
            for value in 1..=3 {
                while !writer.has_room() {
                    thread::yield_now();
                }
                write(&mut writer, value);
            }
        });
        for value in 1..=3 {
            while peek(&reader).is_none() {
                thread::yield_now();
            }
            assert_eq!(peek(&reader), Some(value));
            reader.release();
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_reader_going_to_sleep_sees_the_frame_or_is_woken() {
    for (is_watching, has_light_fence) in [(false, true), (true, true), (true, false)] {
        loom::model(move || {
            let ((writer, reader), bell) = (ring(2), bell());
            if is_watching {
                bell.watch(0);
            }
            let sender = send(writer, bell.button(0, has_light_fence));
            bell.announce_sleep(state::ON_FUTEX, is_watching);
            let mut is_polled = is_watching;
            bell.answer(|_| is_polled = true);
            let seen = is_polled && peek(&reader).is_some();
            assert!(sender.join().unwrap() || seen);
        });
    }
}

#[test]
fn a_ring_that_is_dropped_from_polling_is_empty_or_rung() {
    loom::model(|| {
        let ((writer, reader), bell) = (ring(2), bell());
        bell.watch(0);
        let sender = send(writer, bell.button(0, true));
        bell.unwatch_all();
        bell.answer(|_| {});
        let seen = peek(&reader).is_some();
        sender.join().unwrap();
        assert!(seen || bell.rung[0].load(Ordering::Relaxed) == 1);
    });
}

#[test]
fn a_writer_going_to_sleep_sees_room_or_is_woken() {
    loom::model(|| {
        let ((mut writer, mut reader), bell) = (ring(1), bell());
        write(&mut writer, 1);
        let button = bell.button(0, true);
        let receiver = thread::spawn(move || {
            reader.release();
            button.wants_room()
        });
        bell.announce_sleep(state::ON_FUTEX | state::WANTS_ROOM, false);
        let has_room = writer.has_room();
        assert!(receiver.join().unwrap() || has_room);
    });
}

/// A window of one number. Loom fails if its lock leaves two accesses that conflict unordered.
struct Window {
    lock: WindowLock,
    value: UnsafeCell<u32>,
}

/// The clock stands still, so a new reader always gives way to a waiting writer.
const CLOCK: fn() -> Duration = || Duration::ZERO;

fn spin_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        thread::yield_now();
    }
}

impl Window {
    fn new() -> &'static Self {
        leak(Self { lock: WindowLock::default(), value: UnsafeCell::new(0) })
    }

    fn get(&self, is_patient: bool) -> u32 {
        match self.lock.read(CLOCK) {
            Ok(()) => {}
            Err(reader) if is_patient => spin_until(|| self.lock.has_admitted(reader)),
            Err(reader) => spin_until(|| self.lock.insist(reader)),
        }
        // SAFETY: no writer holds the lock, which loom checks.
        let value = self.value.with(|value| unsafe { *value });
        self.lock.end_read();
        value
    }

    fn increment(&self) {
        if let Err(writer) = self.lock.write() {
            spin_until(|| self.lock.take_turn(writer, CLOCK));
        }
        // SAFETY: nobody else holds the lock, which loom checks.
        self.value.with_mut(|value| unsafe { *value += 1 });
        self.lock.end_write();
    }
}

#[test]
fn writers_of_a_window_exclude_each_other() {
    loom::model(|| {
        let window = Window::new();
        let other = thread::spawn(|| window.increment());
        window.increment();
        window.increment();
        other.join().unwrap();
        assert_eq!(window.get(true), 3);
    });
}

#[test]
fn a_reader_and_a_writer_of_a_window_exclude_each_other_and_both_get_in() {
    // Two epochs on each side have too many interleavings to try all.
    let mut bounded = loom::model::Builder::new();
    bounded.preemption_bound = Some(4);
    for is_patient in [false, true] {
        bounded.check(move || {
            let window = Window::new();
            let writer = thread::spawn(|| (0..2).for_each(|_| window.increment()));
            assert!(window.get(is_patient) <= window.get(is_patient));
            writer.join().unwrap();
            assert_eq!(window.get(true), 2);
        });
    }
}

#[test]
fn a_reader_joins_one_that_waits_for_it_although_a_writer_is_queued() {
    loom::model(|| {
        let window = Window::new();
        assert!(window.lock.read(CLOCK).is_ok());
        let writer = thread::spawn(|| window.increment());
        assert_eq!(window.get(false), 0);
        window.lock.end_read();
        writer.join().unwrap();
        assert_eq!(window.get(true), 1);
    });
}
