//! `mpiexec`. Rust's usual entry point is skipped because it reads `/proc/self/maps` for its stack
//! guard, which is a noticeable part of a small job.

#![no_main]

#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    ferry_launcher::main(std::env::args_os()).into()
}
