//! The engine as a program's threads use it: its lock, waiting, and the program's callbacks.

mod background;
mod crowding;
mod entered;
mod hogs;
mod operation;
mod polling;
mod wait;

pub use entered::Entered;
pub use operation::{Operation, operation_of};
pub(crate) use operation::{hooks_of, work_of};

use crate::diagnosis::Lookout;
use crate::engine::Engine;
use crate::profiler::Profiler;
use ferry_endpoint::Endpoint;
use ferry_params::Settings;
use std::cell::UnsafeCell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

/// How the program's threads may call MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

/// An engine behind its lock.
pub struct Process {
    lock: ferry_lock::BiasedLock,
    state: UnsafeCell<State>,
    /// Another thread may call MPI while one is blocked in it.
    admits_threads: AtomicBool,
    /// Where threads wait while one of them sleeps for all.
    sleeper_woke: parking_lot::Condvar,
    background: background::Background,
    /// Set for a process that lives for ever, as a background thread requires.
    pub(crate) forever: OnceLock<&'static Process>,
}

/// What the lock guards.
struct State {
    engine: Engine,
    waiting: wait::Waiting,
    /// Whether there was a network, or a window to serve, when a call last ended the long way.
    may_need_background: bool,
    lookout: Lookout,
    profiler: Option<Box<Profiler>>,
}

// SAFETY: the state is reached only with the lock held.
unsafe impl Sync for Process {}

impl Process {
    /// A process with no background thread. [`Self::start`] makes the one of a real rank.
    pub fn new(settings: Settings, mut endpoint: Endpoint) -> Self {
        let (waiting, lookout) =
            (wait::Waiting::new(&settings, endpoint.job()), Lookout::new(&settings));
        waiting.tell(&mut endpoint);
        let state = State {
            engine: Engine::new(settings, endpoint),
            waiting,
            may_need_background: true,
            lookout,
            profiler: None,
        };
        let (lock, admits_threads, sleeper_woke, background, forever) = Default::default();
        Self {
            lock,
            state: UnsafeCell::new(state),
            admits_threads,
            sleeper_woke,
            background,
            forever,
        }
    }
}
