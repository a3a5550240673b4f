//! The backtrace of a rank that crashes.
//!
//! The handler allocates nothing, since the heap may be what is broken. It then lets the signal do
//! what it would have done, so exit statuses and core files are as without it.

use std::borrow::Cow;
use std::ffi::c_int;
use std::fmt::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Mutex, OnceLock};
use std::{mem, process, ptr};

use crate::Job;
use crate::protocol::Request;
use crate::stack::{self, CLOSE, OPEN};

const SIGNALS: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];
const FRAMES: usize = 24;
const TEXT_BYTES: usize = 8 << 10;
/// The handler's own stack, for when the thread has run out of its.
const STACK_BYTES: usize = 96 << 10;

static REPORTER: OnceLock<Reporter> = OnceLock::new();
/// The text, and the message that carries it. The first thread to crash keeps the lock.
static ROOM: Mutex<([u8; TEXT_BYTES], [u8; TEXT_BYTES + 32])> =
    Mutex::new(([0; TEXT_BYTES], [0; TEXT_BYTES + 32]));

struct Reporter {
    process: u32,
    rank: u32,
    daemon: Option<RawFd>,
}

impl Job {
    /// Prints a backtrace on each fatal signal that the program does not handle itself. The job
    /// must live until the process exits.
    pub fn report_crashes(&self) {
        let daemon = self.control_fd().map(|socket| socket.as_raw_fd());
        REPORTER.get_or_init(|| Reporter { process: process::id(), rank: self.rank(), daemon });
        // SAFETY: all zeros is a valid start for both structures, and the stack is never freed.
        unsafe {
            let mut stack: libc::stack_t = mem::zeroed();
            libc::sigaltstack(ptr::null(), &mut stack);
            if stack.ss_flags & libc::SS_DISABLE != 0 {
                static mut STACK: [u8; STACK_BYTES] = [0; STACK_BYTES];
                let ss_sp = (&raw mut STACK).cast();
                let stack = libc::stack_t { ss_sp, ss_flags: 0, ss_size: STACK_BYTES };
                libc::sigaltstack(&stack, ptr::null_mut());
            }
            let mut action: libc::sigaction = mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (handler(), libc::SA_ONSTACK);
            for signal in SIGNALS.into_iter().filter(|&it| handler_of(it) == libc::SIG_DFL) {
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
}

fn handler() -> libc::sighandler_t {
    on_crash as *const () as libc::sighandler_t
}

fn handler_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid sigaction, and with no new action this only reads the old.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    }
}

extern "C" fn on_crash(signal: c_int) {
    // A later handler of the program's may pass the signal on to this one.
    if handler_of(signal) == handler()
        && let Some(reporter) = REPORTER.get().filter(|it| it.process == process::id())
        && let Ok(mut room) = ROOM.try_lock()
    {
        let (text, message) = &mut *room;
        reporter.report(signal, Text { room: text, len: 0 }, message);
        mem::forget(room);
    }
    // SAFETY: both take no pointer. The signal arrives once this handler has returned.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

impl Reporter {
    fn report(&self, signal: c_int, mut text: Text, message: &mut [u8]) {
        let Some(daemon) = self.daemon else {
            _ = writeln!(text, "Ferry MPI: rank {} got signal {signal} in:", self.rank);
            each_frame(&mut |object, offset| {
                _ = writeln!(text, "  {}+{offset:#x}", object.display())
            });
            // SAFETY: the pointer and length are those of the text.
            unsafe { libc::write(libc::STDERR_FILENO, text.room.as_ptr().cast(), text.len) };
            return;
        };
        _ = text.write_char(OPEN);
        each_frame(&mut |object, offset| _ = stack::write_frame(&mut text, object, offset));
        text.room[text.len] = CLOSE as u8;
        let stack = Cow::Borrowed(str::from_utf8(&text.room[..=text.len]).unwrap_or_default());
        if let Ok(bytes) = postcard::to_slice(&Request::Crashed { signal, stack }, message) {
            // SAFETY: the pointer and length are those of `bytes`.
            unsafe { libc::send(daemon, bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL) };
        }
    }
}

/// Visits the frames from the one that the signal interrupted outwards.
fn each_frame(visit: &mut dyn FnMut(&std::path::Path, u64)) {
    let mut count = 0;
    stack::walk(&mut |address, is_interrupted| {
        if is_interrupted || count > 0 {
            stack::locate(address, visit);
            count += 1;
        }
        count < FRAMES
    });
}

/// Text in a fixed room, which always has one more byte free.
struct Text<'a> {
    room: &'a mut [u8],
    len: usize,
}

impl Write for Text<'_> {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        let end = Some(self.len + more.len()).filter(|&end| end < self.room.len());
        self.room[self.len..end.ok_or(fmt::Error)?].copy_from_slice(more.as_bytes());
        self.len += more.len();
        Ok(())
    }
}
