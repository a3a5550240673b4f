//! The backtrace of a rank that crashes.
//!
//! The handler allocates nothing, since the heap may be what is broken. It then lets the signal do
//! what it would have done, so exit statuses and core files are as without it.

use std::ffi::{c_int, c_void};
use std::fmt::Write;
use std::path::Path;
use std::sync::Mutex;
use std::{mem, ptr};

use crate::Job;
use crate::abort::Member;
use crate::protocol::Request;
use crate::stack::{self, CLOSE, OPEN, Registers};
use crate::text::Text;

const SIGNALS: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];
const FRAMES: usize = 24;
const TEXT_BYTES: usize = 8 << 10;
/// The handler's own stack, for when the thread has run out of its.
const STACK_BYTES: usize = 96 << 10;

/// The text, and the message that carries it. The first thread to crash keeps the lock.
static ROOM: Mutex<([u8; TEXT_BYTES], [u8; TEXT_BYTES + 32])> =
    Mutex::new(([0; TEXT_BYTES], [0; TEXT_BYTES + 32]));

impl Job {
    /// Prints a backtrace on each fatal signal that the program does not handle itself. The job
    /// must live until the process exits.
    pub fn report_crashes(&self) {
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
            (action.sa_sigaction, action.sa_flags) =
                (handler(), libc::SA_ONSTACK | libc::SA_SIGINFO);
            for signal in
                SIGNALS.into_iter().filter(|&it| action_of(it).sa_sigaction == libc::SIG_DFL)
            {
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
}

fn handler() -> libc::sighandler_t {
    on_crash as *const () as libc::sighandler_t
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid sigaction, and with no new action this only reads the old.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

extern "C" fn on_crash(signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // A later handler of the program's may pass the signal on, or put this one back without its flags.
    let action = action_of(signal);
    if action.sa_sigaction == handler()
        && action.sa_flags & libc::SA_SIGINFO != 0
        && let Some(member) = Member::of_this_process()
        && let Ok(mut room) = ROOM.try_lock()
    {
        let (text, message) = &mut *room;
        // SAFETY: the kernel passes the state of the interrupted thread.
        let start = Registers::at_signal(unsafe { &*context.cast() });
        report(member, signal, start, Text::new(text), message);
        mem::forget(room);
    }
    // SAFETY: both take no pointer. The signal arrives once this handler has returned.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

fn report(member: &Member, signal: c_int, start: Registers, mut text: Text, message: &mut [u8]) {
    if member.daemon.is_none() {
        _ = writeln!(text, "Ferry MPI: rank {} got signal {signal} in:", member.rank);
        each_frame(start, &mut |object, offset| {
            _ = writeln!(text, "  {}+{offset:#x}", object.display())
        });
        return text.print();
    }
    _ = text.write_char(OPEN);
    each_frame(start, &mut |object, offset| _ = stack::write_frame(&mut text, object, offset));
    text.end_with(CLOSE);
    member.tell_daemon(&Request::Crashed { signal, stack: text.as_str().into() }, message);
}

fn each_frame(start: Registers, visit: &mut dyn FnMut(&Path, u64)) {
    let mut count = 0;
    stack::walk(start, |address| {
        stack::locate(address, visit);
        count += 1;
        count < FRAMES
    });
}
