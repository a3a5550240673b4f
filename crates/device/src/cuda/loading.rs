//! Finding the driver, once the program has loaded it. Ferry never loads it first.

use super::Driver;
use super::sys::Functions;
use libloading::os::unix::{Library, RTLD_NOW};
use std::ffi::{OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// One of these exists wherever CUDA can work: on Linux, in a container, under WSL, on Tegra.
const SIGNS: [&str; 5] =
    ["/proc/driver/nvidia", "/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu", "/dev/nvhost-ctrl"];

static DRIVER: OnceLock<Option<Driver>> = OnceLock::new();
/// How many files had ever been loaded when the driver was last found to be none of them.
static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);

pub fn is_installed() -> bool {
    SIGNS.iter().any(|sign| Path::new(sign).exists())
}

impl Driver {
    #[inline]
    pub fn loaded() -> Option<&'static Self> {
        if let Some(driver) = DRIVER.get() {
            return driver.as_ref();
        }
        let loads = loads_so_far();
        if LOADS_SEEN.load(Ordering::Relaxed) == loads {
            return None;
        }
        let Some(library) = loaded_library() else {
            LOADS_SEEN.store(loads, Ordering::Relaxed);
            return None;
        };
        DRIVER.get_or_init(|| Self::of(library)).as_ref()
    }

    fn of(library: Library) -> Option<Self> {
        let complain = |missing: &&str| {
            ferry_bootstrap::warn(&format!(
                "MPI calls cannot take GPU memory: the CUDA driver lacks {missing}, so it is older than 11.1"
            ))
        };
        Functions::find(Box::leak(Box::new(library))).inspect_err(complain).ok().map(Self)
    }
}

#[cold]
fn loaded_library() -> Option<Library> {
    let path = ferry_process::find_in_loaded_files(|file| {
        let path = Path::new(OsStr::from_bytes(file.name.to_bytes()));
        path.file_name()?.as_bytes().starts_with(b"libcuda.so").then(|| path.to_owned())
    })?;
    // SAFETY: it is loaded already, so none of its code runs.
    unsafe { Library::open(Some(path), RTLD_NOW | libc::RTLD_NOLOAD) }.ok()
}

fn loads_so_far() -> u64 {
    extern "C" fn first(info: *mut libc::dl_phdr_info, _: usize, loads: *mut c_void) -> c_int {
        // SAFETY: the loader passes a description of a loaded file, and the argument it was given.
        unsafe { *loads.cast::<u64>() = (*info).dlpi_adds };
        1
    }
    let mut loads = 0_u64;
    // SAFETY: `loads` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut loads).cast()) };
    loads
}
