//! The MPIR process acquisition interface: variables that a parallel debugger reads and writes in `mpiexec`.

#![allow(non_upper_case_globals, non_snake_case, reason = "debuggers look for these names")]

use std::collections::BTreeMap;
use std::ffi::{OsStr, c_char, c_int};
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr};

use super::process::c_text;

const SPAWNED: c_int = 1;

/// An `MPIR_PROCDESC`.
#[repr(C)]
struct Entry {
    host: *const c_char,
    program: *const c_char,
    process: c_int,
}

#[unsafe(no_mangle)]
static MPIR_proctable: AtomicPtr<Entry> = AtomicPtr::new(ptr::null_mut());
#[unsafe(no_mangle)]
static MPIR_proctable_size: AtomicI32 = AtomicI32::new(0);
#[unsafe(no_mangle)]
static MPIR_being_debugged: AtomicI32 = AtomicI32::new(0);
#[unsafe(no_mangle)]
static MPIR_debug_state: AtomicI32 = AtomicI32::new(0);
/// Of these two only the presence counts: `mpiexec` is no rank, and the ranks need no debugger to release them.
#[unsafe(no_mangle)]
static MPIR_i_am_starter: AtomicI32 = AtomicI32::new(1);
#[unsafe(no_mangle)]
static MPIR_partial_attach_ok: AtomicI32 = AtomicI32::new(1);

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn MPIR_Breakpoint() {
    std::hint::black_box((&MPIR_i_am_starter, &MPIR_partial_attach_ok));
}

/// Whether a debugger has said that it follows this process.
pub fn is_debugged() -> bool {
    MPIR_being_debugged.load(SeqCst) != 0
}

/// Fills the table with each rank's host, program and process id, and lets a debugger attach to them.
pub fn publish<'a>(ranks: impl Iterator<Item = (&'a OsStr, &'a OsStr, u32)>) {
    let mut texts = BTreeMap::new();
    let mut keep =
        |text| *texts.entry(text).or_insert_with(|| c_text(text).into_raw().cast_const());
    let entry = |(host, program, process)| Entry {
        host: keep(host),
        program: keep(program),
        process: process as c_int,
    };
    // A debugger may still be reading the table of a script's earlier program.
    let table = ranks.map(entry).collect::<Vec<_>>().leak();
    MPIR_proctable.store(table.as_mut_ptr(), SeqCst);
    MPIR_proctable_size.store(table.len() as c_int, SeqCst);
    MPIR_debug_state.store(SPAWNED, SeqCst);
    if is_debugged() {
        MPIR_Breakpoint();
    }
}
