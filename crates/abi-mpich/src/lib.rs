//! `libmpi.so.12`: the ABI of MPICH, which Intel MPI shares.

use std::ffi::c_int;

use ferry_capi::constants::{
    MPI_STATUS_IGNORE, MPI_T_PVAR_ALL_HANDLES, MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY,
};
use ferry_capi::{Abi, Face, Flavor, HandleStyle, PrivateStatus, StatusLayout, Word};

struct Mpich;

impl Abi for Mpich {
    type Handle = c_int;

    const FACE: &Face = &Face {
        flavor: Flavor::Mpich,
        handles: HandleStyle::Int,
        status: StatusLayout { size: 20, public: 8, private: PrivateStatus::Folded },
    };
}

ferry_capi::export_mpich!(Mpich);

/// It returns the answer, and not an error code.
#[unsafe(no_mangle)]
extern "C-unwind" fn MPIX_Request_is_complete(request: c_int) -> c_int {
    let mut is_complete: c_int = 0;
    let ignore = MPI_STATUS_IGNORE.on(Mpich::FACE);
    // SAFETY: the call writes one `int`.
    unsafe { PMPI_Request_get_status(request, &raw mut is_complete as Word, ignore) };
    is_complete
}

// MPICH's header declares these sentinels as variables.
#[unsafe(export_name = "MPI_UNWEIGHTED")]
static UNWEIGHTED: Word = MPI_UNWEIGHTED.on(Mpich::FACE);
#[unsafe(export_name = "MPI_WEIGHTS_EMPTY")]
static WEIGHTS_EMPTY: Word = MPI_WEIGHTS_EMPTY.on(Mpich::FACE);
#[unsafe(export_name = "MPI_T_PVAR_ALL_HANDLES")]
static PVAR_ALL_HANDLES: Word = MPI_T_PVAR_ALL_HANDLES.on(Mpich::FACE);

ferry_capi::export_attribute_callbacks!(dup: MPIR_Dup_fn);

// A Fortran library stores the addresses of its sentinels here when it starts.
#[unsafe(no_mangle)]
static mut MPI_F_STATUS_IGNORE: Word = 0;
#[unsafe(no_mangle)]
static mut MPI_F_STATUSES_IGNORE: Word = 0;

#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_STATUS_IGNORE_OBJ: [c_int; 5] = [0; 5];
#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ: [c_int; 5] = [0; 5];
#[unsafe(no_mangle)]
static mut MPI_F08_STATUS_IGNORE: *const [c_int; 5] = &raw const MPIR_F08_MPI_STATUS_IGNORE_OBJ;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUSES_IGNORE: *const [c_int; 5] = &raw const MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_IN_PLACE: c_int = 0;
#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_BOTTOM: c_int = 0;
