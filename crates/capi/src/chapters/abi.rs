//! Questions about the ABI.
//!
//! The Fortran datatypes have gfortran's default sizes and values, so a Fortran layer may confirm them but not
//! change them.

use crate::prelude::*;

const FORTRAN_SIZES: [(&str, &str); 4] = [
    ("mpi_logical_size", "4"),
    ("mpi_integer_size", "4"),
    ("mpi_real_size", "4"),
    ("mpi_double_precision_size", "8"),
];

const FORTRAN_OPTIONAL_TYPES: &str = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 \
    integer8 integer16 real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex";

/// Programs such as mpi4py tell the faces apart by the -1.
pub(crate) fn abi_get_version(face: &Face, major: Out<i32>, minor: Out<i32>) -> Result<()> {
    let version = if face.flavor == Flavor::Standard { (1, 0) } else { (-1, -1) };
    major.set(version.0);
    minor.set(version.1);
    Ok(())
}

pub(crate) fn abi_get_info(_: &Face, info: Out<InfoId>) -> Result<()> {
    let keys = ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"];
    info.set_new(keys.into_iter().map(|key| (key, size_of::<Word>().to_string())).collect())
}

/// On the older faces, which optional types a program has depends on the header it was built with.
pub(crate) fn abi_get_fortran_info(face: &Face, info: Out<InfoId>) -> Result<()> {
    if face.flavor != Flavor::Standard {
        info.set_null();
        return Ok(());
    }
    let mut contents = Info::from_iter(FORTRAN_SIZES);
    contents.extend(
        FORTRAN_OPTIONAL_TYPES.split(' ').map(|name| (format!("mpi_{name}_supported"), "true")),
    );
    info.set_new(contents)
}

pub(crate) fn abi_set_fortran_info(_: &Face, info: Info) -> Result<()> {
    match FORTRAN_SIZES
        .iter()
        .find(|(key, size)| info.get(key).is_some_and(|given| given.trim() != *size))
    {
        Some((key, size)) => fail(ErrorClass::Abi, format!("{key} is fixed at {size}")),
        None => Ok(()),
    }
}

pub(crate) fn abi_get_fortran_booleans(
    _: &Face,
    size: i32,
    truth: Address,
    falsehood: Address,
    is_set: Out<bool>,
) -> Result<()> {
    for (address, value) in [(truth, 1_u128), (falsehood, 0)] {
        let size = logical_size(size, address)?;
        // SAFETY: the C caller promises `size` bytes, which is at most the 16 of `value`.
        unsafe { address.pointer().copy_from(value.to_le_bytes().as_ptr(), size) };
    }
    is_set.set(true);
    Ok(())
}

pub(crate) fn abi_set_fortran_booleans(
    _: &Face,
    size: i32,
    truth: Address,
    falsehood: Address,
) -> Result<()> {
    for (address, value) in [(truth, 1_u128), (falsehood, 0)] {
        let size = logical_size(size, address)?;
        // SAFETY: the C caller promises `size` bytes.
        if unsafe { std::slice::from_raw_parts(address.pointer(), size) }
            != &value.to_le_bytes()[..size]
        {
            return fail(ErrorClass::Abi, format!("{} is fixed at {value}", address.name()));
        }
    }
    Ok(())
}

fn logical_size(size: i32, address: Address) -> Result<usize> {
    match size {
        _ if address.pointer().is_null() => {
            fail(ErrorClass::Arg, format!("{} is a null pointer", address.name()))
        }
        1 | 2 | 4 | 8 | 16 => Ok(size as usize),
        _ => fail(ErrorClass::Arg, format!("no LOGICAL has {size} bytes")),
    }
}
