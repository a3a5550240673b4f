//! The datatype calls that MPI-3.0 removed. Their addresses are default integers.

use crate::arguments::{Ref, out};
use crate::face::Kind;
use crate::handles::{HandleOut, Handles};
use crate::{Word, c};

/// Keeps the low 32 bits, so that differences are still right.
#[unsafe(no_mangle)]
extern "C" fn ferry_mpi_address(location: Ref, address: Ref, ierror: Ref) {
    address.set(0, location.buffer() as i32);
    ierror.set_code(0);
}

#[unsafe(no_mangle)]
extern "C" fn ferry_mpi_type_lb(datatype: Ref, displacement: Ref, ierror: Ref) {
    from_bounds(datatype, displacement, ierror, |lower, _| lower);
}

#[unsafe(no_mangle)]
extern "C" fn ferry_mpi_type_ub(datatype: Ref, displacement: Ref, ierror: Ref) {
    from_bounds(datatype, displacement, ierror, |lower, extent| lower + extent);
}

#[unsafe(no_mangle)]
extern "C" fn ferry_mpi_type_extent(datatype: Ref, extent: Ref, ierror: Ref) {
    from_bounds(datatype, extent, ierror, |_, extent| extent);
}

#[unsafe(no_mangle)]
extern "C" fn ferry_mpi_type_hvector(
    count: Ref,
    length: Ref,
    stride: Ref,
    old: Ref,
    new: Ref,
    ierror: Ref,
) {
    let old = old.handle(Kind::Datatype);
    // SAFETY: the arguments are the caller's, converted.
    construct(new, ierror, |new| unsafe {
        c::PMPI_Type_create_hvector(count.int(), length.int(), stride.int(), old, new)
    });
}

#[unsafe(no_mangle)]
extern "C" fn ferry_mpi_type_hindexed(
    count: Ref,
    lengths: Ref,
    places: Ref,
    old: Ref,
    new: Ref,
    ierror: Ref,
) {
    let (places, old) = (widened(places, count), old.handle(Kind::Datatype));
    // SAFETY: the arguments are the caller's, converted.
    construct(new, ierror, |new| unsafe {
        c::PMPI_Type_create_hindexed(
            count.int(),
            lengths.address(),
            places.as_ptr() as Word,
            old,
            new,
        )
    });
}

#[unsafe(no_mangle)]
extern "C" fn ferry_mpi_type_struct(
    count: Ref,
    lengths: Ref,
    places: Ref,
    types: Ref,
    new: Ref,
    ierror: Ref,
) {
    let (places, mut handles) = (widened(places, count), Handles::default());
    let types = handles.read(Kind::Datatype, types, count.int());
    // SAFETY: the arguments are the caller's, converted.
    construct(new, ierror, |new| unsafe {
        c::PMPI_Type_create_struct(
            count.int(),
            lengths.address(),
            places.as_ptr() as Word,
            types,
            new,
        )
    });
}

fn from_bounds(datatype: Ref, result: Ref, ierror: Ref, choose: fn(Word, Word) -> Word) {
    let (mut lower, mut extent) = (0, 0);
    // SAFETY: the call writes two `MPI_Aint`s.
    let code = unsafe {
        c::PMPI_Type_get_extent(datatype.handle(Kind::Datatype), out(&mut lower), out(&mut extent))
    };
    result.set(0, choose(lower, extent) as i32);
    ierror.set_code(code);
}

fn construct(new: Ref, ierror: Ref, constructor: impl FnOnce(Word) -> i32) {
    let mut handle = HandleOut::unwritten();
    ierror.set_code(constructor(handle.address()));
    handle.finish(Kind::Datatype, new);
}

fn widened(integers: Ref, count: Ref) -> Vec<Word> {
    (0..count.int().max(0) as usize).map(|index| integers.get::<i32>(index) as Word).collect()
}
