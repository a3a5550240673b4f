//! Every interleaving of the ring and the doorbell, under the C++ memory model.

use super::bell::{Bell, Button, state};
use super::ring::{Body, Reader, Ring, Slot, Writer};
use super::sync::{AtomicU32, AtomicU64, Ordering, UnsafeCell};
use loom::thread;

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn ring(slots: usize) -> (Writer, Reader) {
    let slots = (0..slots)
        .map(|_| Slot { stamp: AtomicU32::new(0), body: UnsafeCell::new(Body::default()) });
    let ring = Ring { slots: slots.collect::<Vec<_>>().leak(), released: leak(AtomicU64::new(0)) };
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
