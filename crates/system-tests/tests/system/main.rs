//! Every system test, in one binary so that it is linked once. `make system-test T=NAME` runs some.

mod abi;
mod cases_on_hosts;
mod checking;
mod collectives;
mod debuggers;
mod device;
mod every_function;
mod faults;
mod file_systems;
mod floods;
mod footprint;
mod fortran;
mod hangs;
mod headers;
mod info;
mod install;
mod launch;
mod limits;
mod network;
mod process;
mod profiling;
mod python;
mod repeating;
mod site_libraries;
mod substitution;
mod survival;
mod valgrind;
mod watched;
mod workloads;
mod wrappers;

/// The self-checking programs in `tests/programs/`, as `programs::TOPIC::NAME::VARIANT`.
mod programs {
    include!(concat!(env!("OUT_DIR"), "/programs.rs"));
}
