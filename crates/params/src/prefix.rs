//! Finds the installed tree from the file this code was loaded from, so that the tree can be moved.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The folder that holds `bin/` and `lib/`, if this program or library runs from an installed tree.
pub fn install_prefix() -> Option<PathBuf> {
    let file = own_library().or_else(|| std::env::current_exe().ok())?;
    let folder = file
        .ancestors()
        .skip(1)
        .take(3)
        .find(|folder| folder.ends_with("bin") || folder.ends_with("lib"))?;
    folder.parent().map(Path::to_owned)
}

fn own_library() -> Option<PathBuf> {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: dladdr fills `info` when it returns non-zero, and the name lives as long as this code is loaded.
    let name = unsafe {
        if libc::dladdr(own_library as *const libc::c_void, info.as_mut_ptr()) == 0 {
            return None;
        }
        CStr::from_ptr(info.assume_init().dli_fname)
    };
    let path = Path::new(OsStr::from_bytes(name.to_bytes()));
    // For the main program the name is only argv[0].
    path.file_name()?.to_str()?.contains(".so").then(|| path.canonicalize().ok())?
}
