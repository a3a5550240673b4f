//! What tells one face from another.

use crate::{Word, c};

include!(concat!(env!("OUT_DIR"), "/faces.rs"));

/// The face that this library was linked for.
#[inline(always)]
pub fn face() -> &'static Face {
    unsafe extern "C" {
        safe static ferry_face: Face;
    }
    &ferry_face
}

#[repr(C)]
pub struct Face {
    pub flavor: Flavor,
    /// As C numbers them.
    pub predefined_keys: &'static [Word; 13],
    pub window_base_key: Word,
    pub window_size_key: Word,
    pub cartesian: i32,
    pub graph: i32,
    pub bottom: Sentinel,
    pub in_place: Sentinel,
    pub buffer_automatic: Sentinel,
    pub status_ignore: Sentinel,
    pub statuses_ignore: Sentinel,
    pub errcodes_ignore: Sentinel,
    pub unweighted: Sentinel,
    pub weights_empty: Sentinel,
    pub argv_null: Sentinel,
    pub argvs_null: Sentinel,
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub enum Flavor {
    Standard,
    Mpich,
    OpenMpi,
}

/// A variable of Fortran's, and the constant that means the same in C.
#[repr(C)]
pub struct Sentinel {
    pub classic: *const u8,
    /// The same variable, except on the MPICH face.
    pub f08: *const u8,
    pub c: Word,
}

impl Sentinel {
    #[inline(always)]
    pub fn is_at(&self, address: Word) -> bool {
        [self.classic, self.f08].contains(&(address as *const u8))
    }
}

// SAFETY: the addresses are only compared.
unsafe impl Sync for Sentinel {}

/// `MPI_Comm_f2c` and `MPI_Comm_c2f`, or their like.
pub type Conversions = (unsafe extern "C" fn(Word) -> Word, unsafe extern "C" fn(Word) -> i32);

/// What C takes for `address`, which may be one of `sentinels`.
#[inline(always)]
pub fn translate<const N: usize>(address: Word, sentinels: [&Sentinel; N]) -> Word {
    sentinels.iter().find(|it| it.is_at(address)).map_or(address, |it| it.c)
}

#[unsafe(export_name = "ferry_at_load")]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = tell_c_the_sentinels;

extern "C" fn tell_c_the_sentinels() {
    // SAFETY: the loader runs one constructor at a time, before any Fortran caller exists.
    unsafe {
        c::MPI_F_STATUS_IGNORE = face().status_ignore.classic;
        c::MPI_F_STATUSES_IGNORE = face().statuses_ignore.classic;
    }
}
