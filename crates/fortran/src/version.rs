//! `MPI_Get_version`, which programs compare with the `MPI_VERSION` that they were compiled with.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::arguments::Ref;
use crate::c;
use crate::face::{Flavor, face};

#[unsafe(no_mangle)]
extern "C" fn ferry_mpi_get_version(version: Ref, subversion: Ref, ierror: Ref) {
    // SAFETY: the call writes two `int`s.
    ierror.set_code(unsafe { c::PMPI_Get_version(version.address(), subversion.address()) });
    let in_header: [i32; 2] = match face().flavor {
        // In all releases with this ABI.
        Flavor::OpenMpi => [3, 1],
        Flavor::Mpich if !program_has_automatic_buffer() => [4, 0],
        _ => return,
    };
    version.set(0, in_header[0]);
    subversion.set(0, in_header[1]);
}

/// Whether the program defines the common block of that sentinel, which came with MPI-4.1.
fn program_has_automatic_buffer() -> bool {
    let file_of = |address: *const c_void| {
        let mut found = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: any address may be asked about, and zeros are a valid answer.
        unsafe {
            libc::dladdr(address, found.as_mut_ptr());
            found.assume_init().dli_fbase
        }
    };
    file_of(face().buffer_automatic.classic.cast()) != file_of(std::ptr::from_ref(face()).cast())
}
