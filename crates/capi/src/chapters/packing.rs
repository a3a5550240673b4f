//! Packing into the program's own buffers, natively and in external32.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use ferry_datatype::{Datatype, Predefined};
use ferry_engine::{Buffer, device};

use crate::prelude::*;

#[inline(always)]
pub(crate) fn pack(
    call: &mut Call,
    input: Data,
    packed: Address,
    size: usize,
    position: InOut<usize>,
    comm: CommId,
) -> Result<()> {
    call.comm(comm)?;
    let (input, start) = (call.buffer(input)?, position.get()?);
    let place = place_in(packed, size as isize, start as isize, input.len())?;
    let end = start + input.len();
    match device::is_expected() {
        true => located(call, place, input.len())?.copy_from(&input.rebuilt()),
        // SAFETY: the place lies within the packed buffer that the C caller described.
        false => unsafe { input.read(0, place, input.len()) },
    }
    position.set(end);
    Ok(())
}

#[inline(always)]
pub(crate) fn unpack(
    call: &mut Call,
    packed: Address,
    size: usize,
    position: InOut<usize>,
    output: Data,
    comm: CommId,
) -> Result<()> {
    call.comm(comm)?;
    let (output, start) = (call.buffer(output)?, position.get()?);
    let place = place_in(packed, size as isize, start as isize, output.len())?;
    let (len, end) = (output.len(), start + output.len());
    match device::is_expected() {
        true => output.rebuilt().copy_from(&located(call, place, len)?),
        // SAFETY: the place lies within the packed buffer that the C caller described.
        false => unsafe { output.write(0, place, len) },
    }
    position.set(end);
    Ok(())
}

#[inline(always)]
pub(crate) fn pack_size(
    call: &mut Call,
    count: usize,
    datatype: TypeId,
    comm: CommId,
    size: Out<usize>,
) -> Result<()> {
    call.comm(comm)?;
    size.set(total(count, call.datatype(datatype)?.size())?);
    Ok(())
}

pub(crate) fn pack_external(
    call: &mut Call,
    datarep: String,
    input: Data,
    packed: Address,
    size: isize,
    position: InOut<isize>,
) -> Result<()> {
    convert(call, &datarep, input, packed, size, position, |items, native, external| {
        if let Some(place) = external.dense() {
            // SAFETY: the C caller lends those bytes.
            return native
                .to_external32(items, unsafe { from_raw_parts_mut(place, external.len()) });
        }
        let mut bytes = vec![0; external.len()];
        native.to_external32(items, &mut bytes).map(|()| external.fill_from(&bytes))
    })
}

pub(crate) fn unpack_external(
    call: &mut Call,
    datarep: String,
    packed: Address,
    size: isize,
    position: InOut<isize>,
    output: Data,
) -> Result<()> {
    convert(call, &datarep, output, packed, size, position, |items, native, external| {
        match external.dense() {
            Some(place) => {
                // SAFETY: the C caller lends those bytes.
                native.fill_from_external32(items, unsafe { from_raw_parts(place, external.len()) })
            }
            None => native.fill_from_external32(items, &external.to_vec()),
        }
        Ok(())
    })
}

pub(crate) fn pack_external_size(
    call: &mut Call,
    datarep: String,
    count: usize,
    datatype: TypeId,
    size: Out<isize>,
) -> Result<()> {
    size.set(external_size(call, &datarep, count, datatype)? as isize);
    Ok(())
}

/// Gives `transfer` the datatype and the count, the items and their place in the packed buffer, and then
/// moves past that.
fn convert(
    call: &Call,
    datarep: &str,
    data: Data,
    packed: Address,
    size: isize,
    position: InOut<isize>,
    transfer: impl FnOnce((&Datatype, usize), Buffer, Buffer) -> Result<()>,
) -> Result<()> {
    let native = call.buffer(data)?;
    let (count, datatype, start) = (data.count.get()?, data.datatype.get()?, position.get()?);
    let length = external_size(call, datarep, count, datatype)?;
    let place = place_in(packed, size, start, length)?;
    transfer((call.datatype(datatype)?, count), native, located(call, place, length)?)?;
    position.set(start + length as isize);
    Ok(())
}

#[inline(always)]
fn located(call: &Call, place: *mut u8, length: usize) -> Result<Buffer> {
    let bytes = TypeId::predefined(Predefined::Byte);
    // SAFETY: each caller's place lies within the packed buffer that the C caller described.
    unsafe { call.objects.buffer(place, length, bytes, call.call_name) }
}

fn external_size(call: &Call, datarep: &str, count: usize, datatype: TypeId) -> Result<usize> {
    if !datarep.eq_ignore_ascii_case("external32") {
        return fail(
            ErrorClass::UnsupportedDatarep,
            format!("data can be packed as \"external32\", not as {datarep:?}"),
        );
    }
    total(count, call.datatype(datatype)?.external32_size())
}

fn total(count: usize, size: usize) -> Result<usize> {
    match count.checked_mul(size).filter(|&bytes| bytes <= isize::MAX as usize) {
        Some(bytes) => Ok(bytes),
        None => fail(
            ErrorClass::Count,
            format!("{count} items of {size} bytes are more than memory can hold"),
        ),
    }
}

/// The address, never null, of `length` bytes at `position` in a packed buffer of `size` bytes.
#[inline(always)]
fn place_in(packed: Address, size: isize, position: isize, length: usize) -> Result<*mut u8> {
    if size < 0 || position < 0 {
        fail(
            ErrorClass::Arg,
            format!("the size ({size}) and the position ({position}) may not be negative"),
        )
    } else if length == 0 {
        Ok(std::ptr::dangling_mut())
    } else if packed.pointer().is_null() {
        fail(ErrorClass::Arg, format!("{} is a null pointer", packed.name()))
    } else if length as isize > size - position {
        fail(
            ErrorClass::Truncate,
            format!("{length} bytes from position {position} do not fit in {size}"),
        )
    } else {
        Ok(packed.pointer().wrapping_offset(position))
    }
}
