//! Loading a fabric's library at run time, and finding the functions of it that are used.

use std::ffi::{CStr, c_char};
use std::{mem, ptr};

use ferry_process::{ClosedStreams, with_signals_blocked};
pub(crate) use libloading::Library;

/// Declares a table of a library's functions, and `load`, which finds each as `prefix` + its name.
macro_rules! functions {
    ($table:ident { $(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)* }) => {
        #[derive(Clone, Copy)]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $table {
            /// Each function's name, result and arguments, as they are spelt here.
            #[cfg(test)]
            #[allow(dead_code, reason = "most libraries' tables are tested by use")]
            pub const PROTOTYPES: &[(&str, &str, &[&str])] =
                &[$((stringify!($name), stringify!($($result)?), &[$(stringify!($argument)),*]),)*];

            pub fn load(soname: &str, prefix: &str) -> Result<Self, String> {
                let library = $crate::foreign::load(soname)?;
                Ok(Self {$(
                    // SAFETY: the signature is that of the library's header.
                    $name: *unsafe { library.get(&format!("{prefix}{}", stringify!($name))) }
                        .map_err(|_| format!("{soname} is too old: it lacks {prefix}{}", stringify!($name)))?,
                )*})
            }
        }
    };
}

pub(crate) use functions;

/// Loads a library for good: these start threads and patch the allocator, so none can be unloaded.
pub(crate) fn load(soname: &str) -> Result<&'static Library, String> {
    ClosedStreams::reserve_for_good();
    // SAFETY: the fabric libraries' initialisers have no preconditions.
    match unsafe { Library::new(soname) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => Err(std::error::Error::source(&error).unwrap_or(&error).to_string()),
    }
}

/// The first of a library's `sonames` that can be loaded, or why the first cannot.
pub(crate) fn find(sonames: &[&'static str]) -> Result<&'static str, String> {
    let later = || sonames[1..].iter().copied().find(|soname| load(soname).is_ok());
    load(sonames[0]).map(|_| sonames[0]).or_else(|why| later().ok_or(why))
}

/// Runs `work`, then takes back the signal handlers and the processor binding that it set. The
/// threads that it starts take no signals.
pub(crate) fn undoing_side_effects<R>(work: impl FnOnce() -> R) -> R {
    let action_of = |signal| {
        // SAFETY: a query into a structure on this stack.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action
        }
    };
    let actions: Vec<_> = (1..=libc::SIGSYS).map(|signal| (signal, action_of(signal))).collect();
    let processors = rustix::thread::sched_getaffinity(None);
    let _streams = ClosedStreams::reserve();
    let result = with_signals_blocked(work);
    for (signal, action) in actions {
        if action_of(signal).sa_sigaction != action.sa_sigaction {
            // SAFETY: the action that was in force before.
            unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
        }
    }
    _ = processors.and_then(|set| rustix::thread::sched_setaffinity(None, &set));
    result
}

/// Sets a variable that a library reads as it starts, unless the user has.
pub(crate) fn suggest(variable: &str, value: &str) {
    if std::env::var_os(variable).is_none() {
        // SAFETY: in `MPI_Init`, where other MPIs set such variables too.
        unsafe { std::env::set_var(variable, value) };
    }
}

/// # Safety
/// `text` is null or a C string.
pub(crate) unsafe fn text(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
