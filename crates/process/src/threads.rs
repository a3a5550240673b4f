//! Ferry's own threads.

use std::ffi::CStr;
use std::io;
use std::thread::{Builder, Thread};

use crate::{find_in_loaded_files, with_signals_blocked};

/// As much as a main thread usually has, since these threads walk the same nested datatypes.
const STACK_BYTES: usize = 8 << 20;

/// Starts a thread that takes none of the program's signals.
pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    // The C library takes a thread's copy of all thread-local data out of its stack.
    let builder = Builder::new().name(name.into()).stack_size(STACK_BYTES + thread_local_bytes());
    with_signals_blocked(|| builder.spawn(work)).map(|handle| handle.thread().clone())
}

/// Runs `start`, which starts another library's threads. They get this name, and none of the program's signals.
pub fn naming_threads<R>(name: &CStr, start: impl FnOnce() -> R) -> R {
    let own = rustix::thread::name().inspect(|_| _ = rustix::thread::set_name(name));
    let result = with_signals_blocked(start);
    _ = own.map(|own| rustix::thread::set_name(&own));
    result
}

/// Asks that this thread get its core at once when it wakes, even from a thread that computes. It gets no
/// more of the core for that. Linux heeds the request from 6.12 on, and tends to do so unasked before 6.6.
pub fn ask_for_prompt_wakeups() {
    const SHORTEST_SLICE_NANOSECONDS: u64 = 100_000;
    _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1000));
    // SAFETY: zeros are a valid `sched_attr`, and the calls touch no more than its size.
    unsafe {
        let (mut attributes, size) =
            (std::mem::zeroed::<libc::sched_attr>(), size_of::<libc::sched_attr>());
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            attributes.sched_runtime = SHORTEST_SLICE_NANOSECONDS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// Runs `sleep`, from which this thread wakes without taking the core from another. It gets no less of the
/// core for that.
pub fn waking_politely<R>(sleep: impl FnOnce() -> R) -> R {
    // SAFETY: plain calls on this thread, with a structure that outlives them.
    let change = |from, to| unsafe {
        libc::sched_getscheduler(0) == from
            && libc::sched_setscheduler(0, to, &libc::sched_param { sched_priority: 0 }) == 0
    };
    let is_changed = change(libc::SCHED_OTHER, libc::SCHED_BATCH);
    let result = sleep();
    _ = is_changed && change(libc::SCHED_BATCH, libc::SCHED_OTHER);
    result
}

fn thread_local_bytes() -> usize {
    let mut total = 0;
    find_in_loaded_files(|file| {
        total += file.segments(libc::PT_TLS).map(|segment| segment.len()).sum::<usize>();
        None::<()>
    });
    total
}
