//! Notices another face of Ferry MPI in this process.
//!
//! Each face has an engine of its own, and the loader binds every `MPI_` name to just one of them, so code
//! built for the other would pass it handles that mean something else.

use std::ffi::CString;

use crate::prelude::*;

/// Fails if a face other than `face` is loaded.
pub(crate) fn refuse_other_faces(face: &Face) -> Result<()> {
    let mut others = mpi_libraries().into_iter().filter_map(|path| Some((flavor_of(&path)?, path)));
    match others.find(|(flavor, _)| *flavor != face.flavor) {
        None => Ok(()),
        Some((other, path)) => fail(
            ErrorClass::Other,
            format!(
                "this process mixes code built for the {} with code built for the {} (it loads {}); \
                 build all its parts with one MPI",
                face.flavor.description(),
                other.description(),
                path.to_string_lossy(),
            ),
        ),
    }
}

fn mpi_libraries() -> Vec<CString> {
    extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a description with a name, and the vector from below.
        let (path, paths) =
            unsafe { (CStr::from_ptr((*object).dlpi_name), &mut *paths.cast::<Vec<CString>>()) };
        if path.to_string_lossy().contains("libmpi") {
            paths.push(path.into());
        }
        0
    }
    let mut paths = Vec::new();
    // SAFETY: `visit` gets the vector that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut paths).cast()) };
    paths
}

fn flavor_of(path: &CStr) -> Option<Flavor> {
    // SAFETY: nothing new is loaded. Only a face exports this symbol, and it is a `Flavor`.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
        let flavor =
            libc::dlsym(library, c"ferry_mpi_face".as_ptr()).cast::<Flavor>().as_ref().copied();
        libc::dlclose(library);
        flavor
    }
}
