//! Facts about objects that any thread reads with no lock.
//!
//! An answer is posted when it has been asked for, and goes when its object does, or when another needs
//! its place. So whoever finds none must ask the object.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

const PLACE_BITS: u32 = 8;
/// The topic of a place that holds no answer.
const VACANT: u64 = 0;

/// What is asked, about the object that a program names by `handle`.
#[derive(Clone, Copy)]
pub struct Question {
    pub handle: usize,
    pub topic: std::num::NonZeroU64,
}

/// The answers. One thread at a time may post.
pub struct Answers([Place; 1 << PLACE_BITS]);

#[repr(align(32))]
struct Place {
    /// Changes while the place is vacant, so that a reader notices parts of two answers.
    version: AtomicU64,
    topic: AtomicU64,
    handle: AtomicUsize,
    value: AtomicUsize,
}

/// Kept in an object, whose answer it withdraws when dropped.
#[derive(Default)]
pub struct Posting(Option<&'static Place>);

impl Answers {
    #[allow(clippy::new_without_default, reason = "only a static can post")]
    pub const fn new() -> Self {
        Self(
            [const {
                Place {
                    version: AtomicU64::new(0),
                    topic: AtomicU64::new(VACANT),
                    handle: AtomicUsize::new(0),
                    value: AtomicUsize::new(0),
                }
            }; _],
        )
    }

    #[inline(always)]
    pub fn find(&self, question: Question) -> Option<usize> {
        let place = self.place(question);
        let version = place.version.load(Acquire);
        if place.topic.load(Acquire) != question.topic.get()
            || place.handle.load(Acquire) != question.handle
        {
            return None;
        }
        let value = place.value.load(Acquire);
        (place.version.load(Relaxed) == version).then_some(value)
    }

    /// Lets `value` be found for as long as `posting` lives.
    pub fn post(&'static self, question: Question, value: usize, posting: &mut Posting) {
        let place = self.place(question);
        *posting = Posting(Some(place));
        place.topic.store(VACANT, Relaxed);
        place.version.store(place.version.load(Relaxed) + 1, Release);
        place.handle.store(question.handle, Release);
        place.value.store(value, Release);
        place.topic.store(question.topic.get(), Release);
    }

    #[inline(always)]
    fn place(&self, Question { handle, topic }: Question) -> &Place {
        let sum = (handle as u32).wrapping_add((topic.get() as u32).wrapping_mul(0x3779));
        &self.0[(sum.wrapping_mul(0x9e37_79b1) >> (u32::BITS - PLACE_BITS)) as usize]
    }
}

impl Drop for Posting {
    /// The place may hold another answer by now, which is then only asked for again.
    #[inline]
    fn drop(&mut self) {
        self.0.inspect(|place| place.topic.store(VACANT, Release));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn question(handle: usize) -> Question {
        Question { handle, topic: std::num::NonZeroU64::MIN }
    }

    #[test]
    fn an_answer_lasts_as_long_as_its_posting() {
        static ANSWERS: Answers = Answers::new();
        let mut posting = Posting::default();
        assert_eq!(ANSWERS.find(question(0)), None);
        for value in [5, 6] {
            ANSWERS.post(question(0), value, &mut posting);
            assert_eq!(ANSWERS.find(question(0)), Some(value));
        }
        drop(posting);
        assert_eq!(ANSWERS.find(question(0)), None);
    }

    #[test]
    fn a_reader_never_gets_the_answer_of_a_rival_for_its_place() {
        static ANSWERS: Answers = Answers::new();
        let shares =
            |it: &usize| std::ptr::eq(ANSWERS.place(question(*it)), ANSWERS.place(question(0)));
        let rival = (1..).find(shares).unwrap();
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let mut postings = [Posting::default(), Posting::default()];
                for turn in 0..2_000_000 {
                    let handle = turn % 2 * rival;
                    ANSWERS.post(question(handle), handle, &mut postings[turn % 2]);
                }
            });
            while !writer.is_finished() {
                assert_eq!(ANSWERS.find(question(0)).unwrap_or(0), 0);
            }
        });
    }
}
