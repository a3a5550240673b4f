//! Whether this process looks for GPU memory at all, and in which ways it may move it.

use crate::cuda::{self, Driver};
use ferry_params::{Settings, device};
use std::sync::OnceLock;

static OPTIONS: OnceLock<Options> = OnceLock::new();

#[derive(Clone, Copy)]
pub(crate) struct Options {
    is_expected: bool,
    pub staging_bytes: usize,
    pub follows_default_stream: bool,
    pub uses_kernels: bool,
    pub shares: bool,
}

/// Called once, before any buffer is looked at.
pub fn configure(settings: &Settings) {
    OPTIONS.get_or_init(|| Options {
        is_expected: is_wanted(settings),
        staging_bytes: settings.get(&device::STAGING_SIZE),
        follows_default_stream: settings.get(&device::FOLLOWS_DEFAULT_STREAM),
        uses_kernels: settings.get(&device::KERNELS),
        shares: settings.get(&device::IPC),
    });
}

/// Whether a process with these settings looks for GPU memory. It cannot wait to see the driver
/// loaded, which most programs do after `MPI_Init`.
pub fn is_wanted(settings: &Settings) -> bool {
    match settings.get(&device::CUDA_SUPPORT) {
        "auto" => cuda::is_installed() || Driver::loaded().is_some(),
        choice => choice == "true",
    }
}

/// Whether a buffer may turn out to be in GPU memory.
#[inline]
pub fn is_expected() -> bool {
    OPTIONS.get().is_some_and(|options| options.is_expected)
}

/// The value of the hint `mpi_memory_alloc_kinds`.
pub fn memory_kinds() -> &'static str {
    memory_kinds_if(is_expected())
}

/// The same before MPI has started.
pub fn memory_kinds_if(is_wanted: bool) -> &'static str {
    match is_wanted {
        true => "mpi,system,cuda,cuda:device,cuda:host,cuda:managed",
        false => "mpi,system",
    }
}

/// How a process with these settings would treat GPU memory, for its user.
pub fn describe(settings: &Settings) -> String {
    if !is_wanted(settings) {
        return match settings.get(&device::CUDA_SUPPORT) {
            "auto" => "none expected, since this host has no NVIDIA driver".into(),
            _ => "not accepted, since mpi_cuda_support is false".into(),
        };
    }
    let ways = [
        (true, "CUDA memory is staged through pinned memory"),
        (settings.get(&device::IPC), "mapped between the ranks of a host"),
        (settings.get(&device::KERNELS), "packed and reduced by kernels"),
    ];
    ways.iter().filter(|(is_on, _)| *is_on).map(|(_, way)| *way).collect::<Vec<_>>().join(", ")
}

pub(crate) fn options() -> Options {
    *OPTIONS.get().expect("MPI has been started")
}
