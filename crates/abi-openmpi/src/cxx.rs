//! What stands in for `libmpi_cxx.so.40`, which is installed as another name of this library.
//!
//! Open MPI 4's `mpi.h` includes the removed `MPI::` classes in every C++ file, so even a program that uses only
//! the C interface imports these five symbols. The classes themselves are not provided.

use std::ffi::{CStr, c_int, c_void};

use ferry_capi::Word;

/// An object of one of the classes.
#[repr(C)]
struct Wrapper {
    vtable: *const c_void,
    handle: Word,
}

/// `MPI::Comm::Comm()`
#[unsafe(export_name = "_ZN3MPI4CommC2Ev")]
unsafe extern "C" fn construct_comm(this: *mut Wrapper) {
    // SAFETY: the C++ caller passes room for the object.
    unsafe { (*this).handle = &raw const crate::ompi_mpi_comm_null as Word };
}

/// `MPI::Datatype::Free()`
#[unsafe(export_name = "_ZN3MPI8Datatype4FreeEv")]
extern "C-unwind" fn free_datatype(this: &mut Wrapper) {
    free(c"MPI_Type_free", this);
}

/// `MPI::Win::Free()`
#[unsafe(export_name = "_ZN3MPI3Win4FreeEv")]
extern "C-unwind" fn free_window(this: &mut Wrapper) {
    free(c"MPI_Win_free", this);
}

/// Goes through the loader, so that a profiling library sees the call.
fn free(function: &CStr, object: &mut Wrapper) {
    type Free = Option<extern "C-unwind" fn(&mut Word) -> c_int>;
    // SAFETY: both functions take a pointer to a handle, and a missing one is `None`.
    let free = unsafe {
        std::mem::transmute::<*mut c_void, Free>(libc::dlsym(libc::RTLD_DEFAULT, function.as_ptr()))
    };
    free.unwrap_or_else(|| refuse())(&mut object.handle);
}

#[unsafe(no_mangle)]
extern "C" fn ompi_op_set_cxx_callback() -> ! {
    refuse()
}

#[unsafe(no_mangle)]
extern "C" fn ompi_mpi_cxx_op_intercept() -> ! {
    refuse()
}

fn refuse() -> ! {
    ferry_capi::abort(
        1,
        "the program uses the MPI:: classes of C++, which MPI-3.0 removed; use the C interface",
    )
}
