//! The backtrace of a rank that crashes.
//!
//! The handler allocates nothing, since the heap may be what is broken. It then lets the signal do
//! what it would have done, so exit statuses and core files are as without it.

use std::ffi::{c_int, c_void};
use std::fmt::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{mem, ptr};

use rustix::process::{PTracer, set_ptracer};

use crate::Job;
use crate::abort::Member;
use crate::protocol::{Observation, Request};
use crate::stack::{self, CLOSE, OPEN, Registers};
use crate::text::Text;

const SIGNALS: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];
const FRAMES: usize = 24;
const TEXT_BYTES: usize = 12 << 10;
/// The handler's own stack, for when the thread has run out of its.
const STACK_BYTES: usize = 96 << 10;

/// The text, and the message that carries it. The first thread to crash keeps the lock.
static ROOM: Mutex<([u8; TEXT_BYTES], [u8; TEXT_BYTES + 32])> =
    Mutex::new(([0; TEXT_BYTES], [0; TEXT_BYTES + 32]));

static HOLDS: AtomicBool = AtomicBool::new(false);
static MAPS_NEIGHBOURS: AtomicBool = AtomicBool::new(false);
/// Time for the launcher to see a neighbour die, and to end the job for that.
const GRACE: Duration = Duration::from_secs(3);

impl Job {
    /// Says that this rank loads from the memory of others, which gives `SIGBUS` once they have died.
    pub fn expect_faults_from_dead_neighbours(&self) {
        MAPS_NEIGHBOURS.store(true, Ordering::Relaxed);
    }

    /// Lets any debugger of this user attach, and keeps this process alive for one if it crashes.
    pub fn hold_for_debugger(&self) {
        // It fails without Yama, which is what would forbid that.
        let _ = set_ptracer(PTracer::Any);
        HOLDS.store(true, Ordering::Relaxed);
    }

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
    if signal == libc::SIGBUS && MAPS_NEIGHBOURS.load(Ordering::Relaxed) {
        std::thread::sleep(GRACE);
    }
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
        report(member, signal, start, text, message);
        mem::forget(room);
    }
    while HOLDS.load(Ordering::Relaxed) && Member::of_this_process().is_some() {
        rustix::event::pause();
    }
    // SAFETY: both take no pointer. The signal arrives once this handler has returned.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

fn report(member: &Member, signal: c_int, start: Registers, room: &mut [u8], message: &mut [u8]) {
    let mut text = Text::new(room);
    _ = text.write_char(OPEN);
    stack::walk_compiled(start, FRAMES, |address| {
        stack::locate(address, &mut |object, offset| {
            _ = stack::write_frame(&mut text, &object.display(), offset, None::<&str>)
        })
    });
    stack::walk_script(|it| {
        _ = stack::write_frame(&mut text, &it.file, it.line.into(), Some(it.function))
    });
    text.end_with(CLOSE);
    let crash = Observation::Crashed { signal, stack: text.as_str().into() };
    if member.tell_user(&Request::Observed(crash), message) {
        return;
    }
    let mut text = Text::new(room);
    _ = writeln!(text, "Ferry MPI: rank {} got signal {signal} in:", member.rank);
    stack::walk_compiled(start, FRAMES, |address| {
        stack::locate(address, &mut |object, offset| {
            _ = writeln!(text, "  {}+{offset:#x}", object.display())
        })
    });
    stack::walk_script(|it| _ = writeln!(text, "  {} ({}:{})", it.function, it.file, it.line));
    if HOLDS.load(Ordering::Relaxed) {
        _ = writeln!(text, "It is held. To attach, on {}: gdb -p {}", member.host, member.process);
    }
    text.print();
}
