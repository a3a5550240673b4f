//! The engine as a program's threads use it: its lock, waiting, and the program's callbacks.

mod attendance;
mod crowding;
mod entered;
mod gate;
mod habit;
mod helper;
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
    helper: helper::Helper,
    /// Set for a process that lives for ever, as a helper thread requires.
    pub(crate) forever: OnceLock<&'static Process>,
}

/// What the lock guards.
struct State {
    engine: Engine,
    waiting: wait::Waiting,
    attendance: attendance::Attendance,
    lookout: Lookout,
    profiler: Option<Box<Profiler>>,
}

// SAFETY: the state is reached only with the lock held.
unsafe impl Sync for Process {}

impl Process {
    /// A process with no helper thread. [`Self::start`] makes the one of a real rank.
    pub fn new(settings: Settings, mut endpoint: Endpoint) -> Self {
        let (waiting, lookout) =
            (wait::Waiting::new(&settings, endpoint.job()), Lookout::new(&settings));
        waiting.tell(&mut endpoint);
        let helper =
            helper::Helper::new(endpoint.router().alarm().clone(), endpoint.router().absence());
        let engine = Engine::new(settings, endpoint);
        let attendance = attendance::Attendance::new(&engine);
        let state = State { engine, waiting, attendance, lookout, profiler: None };
        let (lock, admits_threads, sleeper_woke, forever) = Default::default();
        Self { lock, state: UnsafeCell::new(state), admits_threads, sleeper_woke, helper, forever }
    }
}
