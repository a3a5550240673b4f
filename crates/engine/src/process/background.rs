//! The thread that makes progress while the program computes. It starts on first need.

use super::Process;
use crate::engine::Engine;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

const TICK: Duration = Duration::from_micros(800);
/// Bounds how long the program can be kept out of the engine.
const STEPS_PER_VISIT: usize = 256;
/// Waking the thread costs the program more than a few needless ticks do.
const IDLE_VISITS: u32 = 4;

#[derive(Default)]
pub(super) struct Background {
    /// Changed only with the engine held.
    is_running: AtomicBool,
    thread: OnceLock<Thread>,
}

fn is_needed(engine: &Engine) -> bool {
    engine.windows.are_served() || engine.endpoint.router().holds_frames()
}

impl Process {
    /// Makes the thread tick until it finds nothing that needs it. The caller holds the engine.
    #[inline]
    pub(super) fn start_background_if_needed(&self, engine: &Engine) {
        if !self.background.is_running.load(Ordering::Relaxed)
            && is_needed(engine)
            && let Some(process) = self.forever.get()
        {
            process.start_background();
        }
    }

    fn start_background(&'static self) {
        self.background.is_running.store(true, Ordering::Release);
        let spawn = || {
            self.lock.prepare_for_others();
            ferry_process::spawn_thread("ferry-progress", || self.serve()).unwrap_or_else(|cause| {
                ferry_bootstrap::abort(
                    1,
                    &format!("cannot start the progress thread (see `ulimit -u`): {cause}"),
                )
            })
        };
        self.background.thread.get_or_init(spawn).unpark();
    }

    fn serve(&self) {
        let is_running = &self.background.is_running;
        let (mut is_busy, mut idle_visits) = (false, 0);
        loop {
            while !is_running.load(Ordering::Acquire) {
                thread::park();
            }
            if is_busy {
                thread::yield_now()
            } else {
                thread::sleep(TICK)
            }
            let visit = |engine: &mut Engine| {
                let steps = (0..STEPS_PER_VISIT).take_while(|_| engine.progress()).count();
                idle_visits = if is_needed(engine) { 0 } else { idle_visits + 1 };
                is_running.store(idle_visits < IDLE_VISITS, Ordering::Relaxed);
                steps == STEPS_PER_VISIT
            };
            // Carrying on after a fault in the engine could deliver wrong data.
            let visited =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.try_borrow(visit)));
            is_busy = visited.unwrap_or_else(|_| std::process::abort()) == Some(true);
        }
    }
}
