//! Ferry's own threads.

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

fn thread_local_bytes() -> usize {
    let mut total = 0;
    find_in_loaded_files(|file| {
        total += file.segments(libc::PT_TLS).map(|segment| segment.len()).sum::<usize>();
        None::<()>
    });
    total
}
