//! The thread that reads and writes while the program computes, and what each file has given it.

use std::sync::{OnceLock, mpsc};

use ferry_engine::Entered;
use parking_lot::{Condvar, Mutex};

type Job = Box<dyn FnOnce() + Send>;

/// Runs jobs one by one, in the order given.
pub(crate) struct Worker(mpsc::Sender<Job>);

impl Worker {
    /// The process's one worker, unless the system refuses it a thread.
    pub fn get() -> Option<&'static Self> {
        static WORKER: OnceLock<Option<Worker>> = OnceLock::new();
        let start = || {
            let (sender, jobs) = mpsc::channel::<Job>();
            // It shares its rank's core, and the call that wakes it must return before the work is done.
            let next = move || ferry_process::waking_politely(|| jobs.recv().ok());
            let work = move || std::iter::from_fn(next).for_each(|job| job());
            ferry_process::spawn_thread("ferry-files", work).ok().map(|_| Self(sender))
        };
        WORKER.get_or_init(start).as_ref()
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(job)).expect("the thread never ends");
    }
}

/// Counts a file's transfers that the worker has not finished. Every other access waits for them, so
/// that accesses take effect in the order of their calls.
#[derive(Default)]
pub(crate) struct Backlog {
    len: Mutex<usize>,
    shrank: Condvar,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        *self.len.lock() == 0
    }

    pub fn grow(&self) {
        *self.len.lock() += 1;
    }

    pub fn shrink(&self) {
        *self.len.lock() -= 1;
        self.shrank.notify_all();
    }

    pub fn finish(&self, engine: &mut Entered<'_>) {
        if !self.is_empty() {
            engine.unlocked(|| self.shrank.wait_while(&mut self.len.lock(), |len| *len > 0));
        }
    }
}
