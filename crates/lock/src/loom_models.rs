//! The lock under every interleaving and weak ordering. `loom` fails a cell that two threads reach at once.

use crate::BiasedLock;
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;

#[derive(Default)]
struct Counter {
    lock: BiasedLock,
    count: UnsafeCell<u32>,
}

// SAFETY: that is what the models check.
unsafe impl Sync for Counter {}

impl Counter {
    fn add(&self) -> u32 {
        // SAFETY: the caller holds the lock.
        self.count.with_mut(|count| unsafe { count.replace(*count + 1) + 1 })
    }

    fn add_locked(&self) -> u32 {
        let mut hold = self.lock.acquire().unwrap();
        let count = self.add();
        self.lock.release(&mut hold);
        count
    }

    fn try_add(&self) -> u32 {
        self.lock.try_borrow(|| self.add()).is_some().into()
    }
}

/// The favoured thread adds twice, while each of `others` runs on a thread and says how often it added.
fn check(others: &'static [fn(&Counter) -> u32]) {
    let mut model = loom::model::Builder::new();
    // Each further thread multiplies the schedules, so it leaves room for one preemption less.
    model.preemption_bound = Some(4 - others.len());
    model.check(move || {
        let counter = Arc::new(Counter::default());
        let spawn = |&other: &fn(&Counter) -> u32| {
            let counter = Arc::clone(&counter);
            thread::spawn(move || other(&counter))
        };
        let threads: Vec<_> = others.iter().map(spawn).collect();
        counter.add_locked();
        counter.add_locked();
        let added: u32 = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
        assert_eq!(counter.add_locked(), added + 3);
    });
}

fn add_once(counter: &Counter) -> u32 {
    counter.add_locked().min(1)
}

#[test]
fn a_second_thread_ends_the_favour() {
    check(&[add_once]);
}

#[test]
fn a_borrower_gives_the_favour_back() {
    check(&[|counter| counter.try_add() + counter.try_add()]);
}

#[test]
fn a_borrower_and_a_second_thread_exclude_each_other_too() {
    check(&[add_once, Counter::try_add]);
}
