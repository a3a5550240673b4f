//! Ending the job, from any thread or from a signal handler.
//!
//! The interrupted code may hold any lock, so nothing here allocates or waits for one.

use std::ffi::{c_int, c_void};
use std::fmt::{self, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::OnceLock;
use std::time::Duration;
use std::{process, thread};

use crate::protocol::{Request, abort_status};
use crate::text::Text;

/// A longer reason is encoded on the heap. Only calls that are not for signal handlers give one.
const SHORT: usize = 256;
/// How often a stream that another thread has locked is tried, a millisecond apart.
const LOCK_TRIES: usize = 200;
/// How long a pipe or socket of the program's own may refuse what is buffered for it.
const READER_PATIENCE_MS: c_int = 2000;

static MEMBER: OnceLock<Member> = OnceLock::new();

/// Asks another launcher to end the job with this status. Safe in a signal handler.
pub(crate) type Aborter = Box<dyn Fn(u8) + Send + Sync>;

/// What an abort needs to know of the job, where it can be had without the engine.
pub(crate) struct Member {
    /// A forked child inherits this value but must not speak for the rank.
    pub process: u32,
    pub rank: u32,
    pub host: String,
    pub daemon: Option<RawFd>,
    pub foreign: Option<Aborter>,
    pub watcher: OnceLock<RawFd>,
}

impl Member {
    pub(crate) fn register(self) {
        MEMBER.get_or_init(|| self);
    }

    pub(crate) fn of_this_process() -> Option<&'static Self> {
        MEMBER.get().filter(|member| member.process == process::id())
    }

    /// Has Ferry's launcher or a watcher show `request`, if there is one and the encoding fits `room`.
    pub(crate) fn tell_user(&self, request: &Request, room: &mut [u8]) -> bool {
        let reader = self.daemon.or(self.watcher.get().copied());
        let (Some(reader), Ok(bytes)) = (reader, postcard::to_slice(request, room)) else {
            return false;
        };
        // SAFETY: the connection stays open until the process exits.
        let reader = unsafe { BorrowedFd::borrow_raw(reader) };
        rustix::net::send(reader, bytes, rustix::net::SendFlags::NOSIGNAL).is_ok()
            && (self.daemon.is_some() || crate::daemon::confirm(reader, false, drop))
    }

    /// Whether `text` is better shown by another. A watcher is needed only for its symbols.
    pub(crate) fn passes_on(&self, text: &str) -> bool {
        self.daemon.is_some() || crate::stack::has_mark(text)
    }
}

/// Does the work of `MPI_Abort`, at any time. Safe in a signal handler.
pub fn abort_on_request(code: i32) -> ! {
    end_on_request(code, false)
}

/// The same for `MPI_COMM_SELF`. A job that outlives its ranks goes on.
pub fn abort_alone_on_request(code: i32) -> ! {
    end_on_request(code, true)
}

fn end_on_request(code: i32, is_alone: bool) -> ! {
    let mut room = [0; 64];
    let mut reason = Text::new(&mut room);
    _ = write!(reason, "MPI_Abort was called with error code {code}");
    end_job(code, reason.as_str(), &reason.as_str(), is_alone)
}

/// Ends the whole job with `code`, at any time. The launcher prints "rank R on HOST: `reason`".
pub fn abort(code: i32, reason: &str) -> ! {
    end_for(code, reason, false)
}

/// The same, but a job that outlives its ranks goes on.
pub fn abort_alone(code: i32, reason: &str) -> ! {
    end_for(code, reason, true)
}

fn end_for(code: i32, reason: &str, is_alone: bool) -> ! {
    let reason = crate::Shortage::explain(reason.into());
    end_job(code, &reason, &crate::stack::expand(&reason, crate::stack::plain_name), is_alone)
}

/// `plain` is the reason for a reader who cannot look up symbols.
fn end_job(code: i32, reason: &str, plain: &dyn fmt::Display, is_alone: bool) -> ! {
    // Neither a handler nor a reader that has gone may keep the job from ending as asked.
    ferry_process::with_signals_blocked(|| {
        flush_streams();
        let (member, status) = (Member::of_this_process(), abort_status(code));
        let request = Request::Abort { code, reason: reason.into(), is_alone };
        let is_told =
            member.filter(|it| it.passes_on(reason)).is_some_and(|member| match reason.len() {
                ..SHORT => member.tell_user(&request, &mut [0; 2 * SHORT]),
                length => member.tell_user(&request, &mut vec![0; length + SHORT]),
            });
        if !is_told {
            match reason.len() {
                ..SHORT => print_reason(plain, &mut [0; 3 * SHORT]),
                length => print_reason(plain, &mut vec![0; length + 2 * SHORT]),
            }
        }
        exit(status)
    })
}

/// Ends the job for a reason that a watcher has printed.
pub(crate) fn end_job_silently(status: u8) -> ! {
    ferry_process::with_signals_blocked(|| {
        flush_streams();
        exit(status)
    })
}

fn exit(status: u8) -> ! {
    if let Some(tell_launcher) = Member::of_this_process().and_then(|it| it.foreign.as_ref()) {
        tell_launcher(status);
    }
    // SAFETY: always sound. Exit handlers are skipped because they may call MPI.
    unsafe { libc::_exit(status.into()) }
}

fn print_reason(reason: &dyn fmt::Display, room: &mut [u8]) {
    let mut line = Text::new(room);
    _ = match MEMBER.get() {
        Some(Member { rank, host, .. }) => {
            writeln!(line, "Ferry MPI: rank {rank} on {host}: {reason}")
        }
        None => {
            let system = rustix::system::uname();
            let host = system.nodename().to_str().unwrap_or_default();
            writeln!(line, "Ferry MPI: process {} on {host}: {reason}", process::id())
        }
    };
    line.print();
}

unsafe extern "C" {
    fn _IO_iter_begin() -> *mut c_void;
    fn _IO_iter_end() -> *mut c_void;
    fn _IO_iter_next(place: *mut c_void) -> *mut c_void;
    fn _IO_iter_file(place: *mut c_void) -> *mut libc::FILE;
    fn __fpending(stream: *mut libc::FILE) -> usize;
    fn fileno_unlocked(stream: *mut libc::FILE) -> c_int;
    fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
    fn fflush_unlocked(stream: *mut libc::FILE) -> c_int;
}

/// Writes out what C has buffered for files. `fflush(NULL)` would wait for the lock of every
/// stream, even of one that another thread is reading.
pub(crate) fn flush_streams() {
    // SAFETY: glibc's own walk over its open streams.
    unsafe {
        let mut place = _IO_iter_begin();
        while place != _IO_iter_end() {
            flush(_IO_iter_file(place));
            place = _IO_iter_next(place);
        }
    }
}

/// The stream stays locked, so that no other thread closes it.
///
/// # Safety
/// `stream` is open.
unsafe fn flush(stream: *mut libc::FILE) {
    // SAFETY: the caller's promise. A lock that this very thread holds is granted again.
    unsafe {
        let (fd, mut tries) = (fileno_unlocked(stream), 0);
        // Flushing a stream that has no file would allocate, or run the program's code.
        if fd < 0 || __fpending(stream) == 0 {
            return;
        }
        while ftrylockfile(stream) != 0 {
            tries += 1;
            if tries == LOCK_TRIES {
                return;
            }
            thread::sleep(Duration::from_millis(1));
        }
        let mut file = libc::pollfd { fd, events: libc::POLLOUT, revents: 0 };
        if fd <= libc::STDERR_FILENO || libc::poll(&mut file, 1, READER_PATIENCE_MS) > 0 {
            fflush_unlocked(stream);
        }
    }
}
