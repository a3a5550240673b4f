//! What a rank learns from the Python interpreter that it runs in, if any.

mod exception;
mod frames;

use std::ffi::{CStr, c_char};

use libloading::os::unix::Library;

pub use self::exception::uncaught_exception;
pub(crate) use self::frames::{Interpreter, ScriptFrame};

/// Looks for an interpreter. Until then, and without one, no stack has a script's frames.
pub fn attach() {
    let process = Library::this();
    // SAFETY: the signature is that of Python's stable interface, and the text is static.
    let version = unsafe {
        let Some(version) = symbol::<extern "C" fn() -> *const c_char>(&process, "Py_GetVersion")
        else {
            return;
        };
        CStr::from_ptr(version()).to_string_lossy()
    };
    let minor = version.strip_prefix("3.").and_then(|rest| rest.split('.').next()?.parse().ok());
    if let Some(minor) = minor {
        Interpreter::find(&process, minor, version.contains("free-threading"));
        exception::listen(&process);
    }
}

/// # Safety
/// `T` is the type of a pointer to that symbol.
unsafe fn symbol<T: Copy>(process: &Library, name: &str) -> Option<T> {
    // SAFETY: the caller's promise. An interpreter is never unloaded.
    unsafe { process.get::<T>(name).ok().map(|found| *found) }
}
