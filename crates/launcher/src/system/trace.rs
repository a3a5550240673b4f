//! Stops processes for a moment, to look at their registers.

use std::ffi::{c_int, c_long};
use std::time::{Duration, Instant};
use std::{mem, thread};

/// A process that has not stopped by then is in a system call that cannot be interrupted.
const PATIENCE: Duration = Duration::from_millis(500);

/// Calls `visit` with the index and the registers of each process that can be stopped, while it is.
pub fn visit_stopped(
    processes: &[u32],
    mut visit: impl FnMut(usize, &libc::user_regs_struct) + Send,
) {
    // A process can be let go only once it has stopped, or by the end of the thread that traces it.
    let trace = move || {
        let request = |request, process: u32, data: c_long| {
            // SAFETY: these requests take no pointer.
            unsafe { libc::ptrace(request, process, 0usize, data) == 0 }
        };
        let is_seized = |&(_, process): &(usize, u32)| {
            request(libc::PTRACE_SEIZE, process, 0) && request(libc::PTRACE_INTERRUPT, process, 0)
        };
        let mut running: Vec<_> = processes.iter().copied().enumerate().filter(is_seized).collect();
        let deadline = Instant::now() + PATIENCE;
        while !running.is_empty() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
            running.retain(|&(index, process)| {
                let Some(signal) = stop_of(process) else { return true };
                registers_of(process).inspect(|registers| visit(index, registers));
                request(libc::PTRACE_DETACH, process, signal.into());
                false
            });
        }
    };
    thread::scope(|scope| {
        _ = thread::Builder::new().spawn_scoped(scope, trace).map(|it| it.join())
    });
}

/// If the process has stopped: the signal that it was about to get, or 0. An exit is left for others to see.
fn stop_of(process: u32) -> Option<c_int> {
    // SAFETY: all zeros is a valid start, and waitid writes only within it.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        libc::waitid(
            libc::P_PID,
            process,
            &mut info,
            libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT,
        );
        let is_event = info.si_status() >> 8 != 0;
        (info.si_pid() != 0).then(|| if is_event { 0 } else { info.si_status() })
    }
}

fn registers_of(process: u32) -> Option<libc::user_regs_struct> {
    // SAFETY: all zeros is a valid value, and the kernel writes no more than its size.
    unsafe {
        let mut registers: libc::user_regs_struct = mem::zeroed();
        let mut room =
            libc::iovec { iov_base: (&raw mut registers).cast(), iov_len: size_of_val(&registers) };
        let kind = libc::NT_PRSTATUS as usize;
        (libc::ptrace(libc::PTRACE_GETREGSET, process, kind, &mut room) == 0).then_some(registers)
    }
}
