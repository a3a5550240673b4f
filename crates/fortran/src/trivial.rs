//! Procedures that need no C function.

use crate::arguments::Ref;
use crate::sections::Descriptor;

/// `MPI_F_sync_reg` does its work by being a call that the compiler cannot see through.
#[unsafe(no_mangle)]
extern "C" fn ferry_nothing() {}

#[unsafe(no_mangle)]
extern "C" fn ferry_sizeof(x: &Descriptor, size: Ref, ierror: Ref) {
    size.set(0, x.element_size as i32);
    ierror.set_code(0);
}

/// The peers' modules have a specific `MPI_Sizeof` for each type.
macro_rules! sizeof {
    ($($name:ident $size:literal)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(_: Ref, size: Ref, ierror: Ref) {
            size.set::<i32>(0, $size);
            ierror.set_code(0);
        }
    )*};
}

sizeof!(ferry_sizeof_1 1 ferry_sizeof_2 2 ferry_sizeof_4 4 ferry_sizeof_8 8 ferry_sizeof_16 16 ferry_sizeof_32 32);

/// gfortran copies a polymorphic handle or status through these.
macro_rules! copy {
    ($($name:ident $size:literal)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(from: Ref, to: Ref) {
            to.set(0, from.get::<[u8; $size]>(0));
        }
    )*};
}

copy!(ferry_copy_4 4 ferry_copy_8 8 ferry_copy_20 20 ferry_copy_24 24);

#[unsafe(no_mangle)]
extern "C" fn ferry_handles_equal(left: Ref, right: Ref) -> i32 {
    (left.int() == right.int()).into()
}

#[unsafe(no_mangle)]
extern "C" fn ferry_handles_unequal(left: Ref, right: Ref) -> i32 {
    (left.int() != right.int()).into()
}
