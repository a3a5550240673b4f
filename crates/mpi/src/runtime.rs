//! The one engine of this process: starting it, entering it, and leaving the job.
//!
//! No code of the program's runs while the engine is entered, except a reduction's closure, for
//! which the engine unlocks itself.

use crate::{Comm, Error, Result};
use ferry_engine::{CommId, Entered, Process, ThreadLevel};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

static WORLD: OnceLock<Result<Comm>> = OnceLock::new();

static STARTED: OnceLock<&'static Process> = OnceLock::new();

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// All ranks of the job. The first call joins the job, or makes a job of one rank.
///
/// The rank leaves when its process exits. If it exits with success it waits for the others, and
/// otherwise the whole job ends.
pub fn world() -> Result<&'static Comm> {
    WORLD.get_or_init(start).as_ref().map_err(Error::clone)
}

fn start() -> Result<Comm> {
    let process = Process::start(ThreadLevel::Multiple, None)
        .map_err(|cause| Error::new("MPI_Init", cause))?;
    process.enter().collectives.is_strict = true;
    STARTED.get_or_init(|| process);
    // SAFETY: the handler takes its argument as a number.
    unsafe { on_exit(leave, std::process::id() as usize as *mut c_void) };
    call("MPI_Init", |engine| Comm::new(engine, CommId::WORLD))
}

/// A rank that fails must not wait for others that may be waiting for it, and a forked child is no
/// rank at all.
extern "C" fn leave(status: c_int, rank_process: *mut c_void) {
    if status == 0 && rank_process as usize == std::process::id() as usize {
        enter(|engine| engine.finalize());
    }
}

pub(crate) fn world_rank() -> Option<usize> {
    Some(WORLD.get()?.as_ref().ok()?.rank())
}

/// Runs `body` in the engine, as the MPI function `name`.
#[inline(always)]
pub(crate) fn call<R>(
    name: &'static str,
    body: impl FnOnce(&mut Entered<'static>) -> ferry_engine::Result<R>,
) -> Result<R> {
    enter(body).map_err(|cause| Error::new(name, cause))
}

/// Runs `body` in the engine, which has been started.
#[inline(always)]
pub(crate) fn enter<R>(body: impl FnOnce(&mut Entered<'static>) -> R) -> R {
    without_unwinding(|| body(&mut process().enter()))
}

#[inline(always)]
fn process() -> &'static Process {
    STARTED.get().expect("every handle comes from the world")
}

/// Ends the job if `work` panics: unwinding could free a buffer that is in flight.
#[inline(always)]
pub(crate) fn without_unwinding<R>(work: impl FnOnce() -> R) -> R {
    struct EndJob;
    impl Drop for EndJob {
        #[cold]
        fn drop(&mut self) {
            ferry_bootstrap::abort(101, "a panic interrupted communication");
        }
    }
    let on_panic = EndJob;
    let result = work();
    std::mem::forget(on_panic);
    result
}
