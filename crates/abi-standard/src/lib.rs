//! `libmpi_abi.so.1`: the standard ABI of MPI-5.0.

use ferry_capi::{Abi, Face, Flavor, HandleStyle, PrivateStatus, StatusLayout, Word};

struct Standard;

impl Abi for Standard {
    type Handle = Word;

    const FACE: &Face = &Face {
        flavor: Flavor::Standard,
        handles: HandleStyle::Pointer,
        status: StatusLayout {
            size: 32,
            public: 0,
            private: PrivateStatus::Apart { cancelled: 12, bytes: 16 },
        },
    };
}

ferry_capi::export_standard!(Standard);

// The Fortran library stores the addresses of its sentinels here when it starts.
#[unsafe(no_mangle)]
static mut MPI_F_STATUS_IGNORE: Word = 0;
#[unsafe(no_mangle)]
static mut MPI_F_STATUSES_IGNORE: Word = 0;
