//! `libmpi.so.40`: the ABI of Open MPI 3 to 5.

mod cxx;

use ferry_capi::{Abi, Face, Flavor, HandleStyle, PrivateStatus, StatusLayout, Word};

struct OpenMpi;

impl Abi for OpenMpi {
    type Handle = Word;

    const FACE: &Face = &Face {
        flavor: Flavor::OpenMpi,
        handles: HandleStyle::Address(predefined_address),
        status: StatusLayout {
            size: 24,
            public: 0,
            private: PrivateStatus::Apart { cancelled: 12, bytes: 16 },
        },
    };
}

ferry_capi::export_openmpi!(OpenMpi);
ferry_capi::export_predefined_objects!(predefined_address);

ferry_capi::export_attribute_callbacks!(dup: OMPI_C_MPI_DUP_FN OMPI_C_MPI_COMM_DUP_FN);
ferry_capi::export_attribute_callbacks!(dup: OMPI_C_MPI_TYPE_DUP_FN OMPI_C_MPI_WIN_DUP_FN);
ferry_capi::export_attribute_callbacks!(null_copy: OMPI_C_MPI_NULL_COPY_FN OMPI_C_MPI_COMM_NULL_COPY_FN);
ferry_capi::export_attribute_callbacks!(null_copy: OMPI_C_MPI_TYPE_NULL_COPY_FN OMPI_C_MPI_WIN_NULL_COPY_FN);
ferry_capi::export_attribute_callbacks!(null_delete: OMPI_C_MPI_NULL_DELETE_FN OMPI_C_MPI_COMM_NULL_DELETE_FN);
ferry_capi::export_attribute_callbacks!(null_delete: OMPI_C_MPI_TYPE_NULL_DELETE_FN OMPI_C_MPI_WIN_NULL_DELETE_FN);

// Fortran's sentinels are common blocks, which C knows by these pointers.
#[unsafe(export_name = "mpi_fortran_status_ignore_")]
static mut STATUS_IGNORE: [i32; 6] = [0; 6];
#[unsafe(export_name = "mpi_fortran_statuses_ignore_")]
static mut STATUSES_IGNORE: [i32; 6] = [0; 6];
#[unsafe(no_mangle)]
static mut MPI_F_STATUS_IGNORE: *const [i32; 6] = &raw const STATUS_IGNORE;
#[unsafe(no_mangle)]
static mut MPI_F_STATUSES_IGNORE: *const [i32; 6] = &raw const STATUSES_IGNORE;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUS_IGNORE: *const [i32; 6] = &raw const STATUS_IGNORE;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUSES_IGNORE: *const [i32; 6] = &raw const STATUSES_IGNORE;
