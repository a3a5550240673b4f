//! The engine as a program's threads use it: its life, its lock, and waiting.

mod background;
mod crowding;
mod finalize;
mod hogs;
mod lock;
mod polling;
mod wait;

pub(crate) use background::THREAD_NAME as BACKGROUND_THREAD;
pub(crate) use finalize::{FAREWELL_CONTEXT, Farewell};
pub use lock::Entered;
pub use wait::Awaited;
pub(crate) use wait::Waiting;

use crate::router::Router;
use crate::{Engine, Result, error};
use ferry_bootstrap::Job;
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
    /// Another thread may call MPI while one is blocked in it.
    admits_threads: AtomicBool,
    /// Where threads wait while one of them sleeps for all.
    sleeper_woke: parking_lot::Condvar,
    engine: UnsafeCell<Engine>,
    background: background::Background,
    /// Set for a process that lives for ever, as a background thread requires.
    forever: OnceLock<&'static Process>,
}

// SAFETY: the engine is reached only through `enter`.
unsafe impl Sync for Process {}

impl Process {
    /// Joins the job and opens the transports. The process lives until the program exits, and
    /// is started once. `settings`, if there are any, take the place of the environment's.
    pub fn start(level: ThreadLevel, settings: Option<Settings>) -> Result<&'static Self> {
        let _streams = ferry_process::ClosedStreams::reserve();
        let (loaded, warnings) = Settings::load();
        let settings = settings.unwrap_or(loaded);
        let mut job = Job::join().map_err(|cause| error!(Other, "{cause}"))?;
        for warning in warnings {
            job.warn_once(&warning.to_string());
        }
        if settings.get(&ferry_params::diagnosis::BACKTRACE) {
            job.report_crashes();
        }
        let router = Router::open(&mut job, &settings)
            .unwrap_or_else(|cause| job.abort(1, &format!("MPI_Init: {cause}")));
        let (me, size) = (job.rank(), job.size());
        let explains = settings.get(&ferry_params::select::EXPLAIN);
        let process: &'static Self =
            Box::leak(Box::new(Self::new(Engine::new(settings, job, router, me, size))));
        process.forever.get_or_init(|| process);
        if level == ThreadLevel::Multiple {
            process.allow_threads();
        }
        if explains {
            process.enter().explain();
        }
        let mut entered = process.enter();
        if let Err(cause) = entered.meet_parent() {
            entered
                .fail(format_args!("MPI_Init: cannot meet the job that spawned this one: {cause}"));
        }
        Ok(process)
    }

    pub(crate) fn new(engine: Engine) -> Self {
        Self {
            lock: Default::default(),
            admits_threads: AtomicBool::new(false),
            sleeper_woke: Default::default(),
            engine: UnsafeCell::new(engine),
            background: Default::default(),
            forever: OnceLock::new(),
        }
    }
}
