//! Reading and writing statuses.

use crate::chapters::type_queries::post_size;
use crate::prelude::*;

#[inline(always)]
pub(crate) fn get_count(
    call: &mut Call,
    status: Status,
    datatype: TypeId,
    count: Out<usize>,
) -> Result<()> {
    let size = post_size(call, datatype)?;
    count.set_or_undefined(status.bytes.is_multiple_of(size).then(|| status.bytes / size.max(1)));
    Ok(())
}

pub(crate) fn test_cancelled(_: &mut Call, status: Status, flag: Out<bool>) -> Result<()> {
    flag.set(status.cancelled);
    Ok(())
}

pub(crate) fn status_set_cancelled(_: &mut Call, status: CStatus, flag: bool) -> Result<()> {
    status.set_private(status.get()?.bytes, flag);
    Ok(())
}

pub(crate) fn status_set_elements(
    call: &mut Call,
    status: CStatus,
    datatype: TypeId,
    count: usize,
) -> Result<()> {
    let Some(bytes) = call.type_entry(datatype)?.datatype.bytes_of_elements(count) else {
        return fail(ErrorClass::Count, format!("the datatype cannot make up {count} elements"));
    };
    status.set_private(bytes, status.get()?.cancelled);
    Ok(())
}

pub(crate) fn status_get_source(_: &Face, status: Status, source: Out<i32>) -> Result<()> {
    source.set(status.source);
    Ok(())
}

pub(crate) fn status_get_tag(_: &Face, status: Status, tag: Out<i32>) -> Result<()> {
    tag.set(status.tag);
    Ok(())
}

pub(crate) fn status_get_error(_: &Face, status: CStatus, error: Out<i32>) -> Result<()> {
    error.set(status.error()?);
    Ok(())
}

pub(crate) fn status_set_source(_: &Face, status: CStatus, source: i32) -> Result<()> {
    status.required()?.set_source(source);
    Ok(())
}

pub(crate) fn status_set_tag(_: &Face, status: CStatus, tag: i32) -> Result<()> {
    status.required()?.set_tag(tag);
    Ok(())
}

pub(crate) fn status_set_error(_: &Face, status: CStatus, error: i32) -> Result<()> {
    status.required()?.set_error(error);
    Ok(())
}
