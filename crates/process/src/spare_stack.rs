//! A program sizes a coroutine's stack by what its calls usually need. Work that a call does only
//! now and then, such as saying what it waits for, must not come on top of that.

use std::arch::{asm, naked_asm};
use std::ffi::c_void;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};

use crate::with_signals_blocked;

const STACK_BYTES: usize = 256 << 10;

/// The tops of the stacks that are not in use.
static IDLE: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// Runs `work` on a stack of Ferry's, or in place if there is no memory for one. A panic in it
/// ends the process.
pub fn on_spare_stack<R>(work: impl FnOnce() -> R) -> R {
    let (mut work, mut result) = (Some(work), None);
    switch(&mut || result = work.take().map(|work| work()));
    result.expect("the work has run")
}

fn switch(mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: *mut c_void) {
        // SAFETY: this is the argument from below.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }
    let spare = idle().pop();
    let Some(top) = spare.or_else(map_stack) else { return work() };
    // A handler, such as a garbage collector's, may count on being on the thread's own stack.
    // SAFETY: nobody else has this stack, and its top is aligned.
    with_signals_blocked(|| unsafe { call_on((&raw mut work).cast(), run, top) });
    idle().push(top);
}

fn idle() -> MutexGuard<'static, Vec<usize>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn map_stack() -> Option<usize> {
    let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::STACK);
    // SAFETY: a new mapping, whose lowest page becomes its guard.
    let bottom = unsafe {
        let bottom = mmap_anonymous(ptr::null_mut(), STACK_BYTES, access, flags).ok()?;
        _ = mprotect(bottom, rustix::param::page_size(), MprotectFlags::empty());
        bottom as usize
    };
    tell_valgrind(bottom, bottom + STACK_BYTES);
    Some(bottom + STACK_BYTES)
}

/// Valgrind would take the switch for a huge frame. Without Valgrind these instructions do nothing.
fn tell_valgrind(bottom: usize, top: usize) {
    const STACK_REGISTER: usize = 0x1501;
    let request = [STACK_REGISTER, bottom, top, 0, 0, 0];
    // SAFETY: the rotations add up to whole turns, and Valgrind only reads the request.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
            in("rax") &request,
            inout("rdx") 0usize => _,
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61",
            "orr x10, x10, x10",
            in("x4") &request,
            inout("x3") 0usize => _,
        );
    }
}

/// Calls `run(argument)` with the stack pointer at `top`. A backtrace leads on to the caller's stack.
#[unsafe(naked)]
unsafe extern "C" fn call_on(argument: *mut c_void, run: extern "C" fn(*mut c_void), top: usize) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0",
        ".cfi_same_value x29",
        ".cfi_same_value x30",
        "ret",
        ".cfi_endproc",
    );
}
