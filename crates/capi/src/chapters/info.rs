//! Info objects.

use crate::lifecycle;
use crate::objects::infos;
use crate::prelude::*;

pub(crate) fn info_create(_: &Face, info: Out<InfoId>) -> Result<()> {
    info.set_new(Info::default())
}

/// The process's own arguments are always at hand, so those passed are not needed.
pub(crate) fn info_create_env(
    _: &Face,
    _argc: i32,
    _argv: Array<&CStr>,
    info: Out<InfoId>,
) -> Result<()> {
    info.set_new(lifecycle::environment_info())
}

pub(crate) fn info_dup(_: &Face, info: InfoId, new: Out<InfoId>) -> Result<()> {
    new.set_new(infos::with(info, |info| info.clone())?)
}

pub(crate) fn info_free(_: &Face, info: InOut<InfoId>) -> Result<()> {
    match info.get()? {
        id if id == infos::ENV => return fail(ErrorClass::Info, "MPI_INFO_ENV cannot be freed"),
        id => infos::free(id)?,
    }
    info.set_null();
    Ok(())
}

pub(crate) fn info_set(face: &Face, info: InfoId, key: In<&CStr>, value: In<&CStr>) -> Result<()> {
    let key = checked_key(face, key)?;
    let value = checked(value, "value", ErrorClass::InfoValue, MPI_MAX_INFO_VAL.on(face))?;
    infos::with(info, |info| info.set(key, value))
}

pub(crate) fn info_delete(face: &Face, info: InfoId, key: In<&CStr>) -> Result<()> {
    let key = checked_key(face, key)?;
    match infos::with(info, |info| info.remove(&key))? {
        Some(_) => Ok(()),
        None => fail(ErrorClass::InfoNokey, format!("the info object has no key {key:?}")),
    }
}

pub(crate) fn info_get(
    face: &Face,
    info: InfoId,
    key: In<&CStr>,
    most: usize,
    value: TextOut,
    flag: Out<bool>,
) -> Result<()> {
    if let Some(found) = look_up(face, info, key, flag)? {
        value.set_within(most + 1, found.as_bytes())?;
    }
    Ok(())
}

pub(crate) fn info_get_string(
    face: &Face,
    info: InfoId,
    key: In<&CStr>,
    room: InOut<usize>,
    value: TextOut,
    flag: Out<bool>,
) -> Result<()> {
    look_up(face, info, key, flag)?.map_or(Ok(()), |found| value.set_sized(room, &found))
}

pub(crate) fn info_get_valuelen(
    face: &Face,
    info: InfoId,
    key: In<&CStr>,
    length: Out<usize>,
    flag: Out<bool>,
) -> Result<()> {
    if let Some(found) = look_up(face, info, key, flag)? {
        length.set(found.len());
    }
    Ok(())
}

pub(crate) fn info_get_nkeys(_: &Face, info: InfoId, count: Out<usize>) -> Result<()> {
    count.set(infos::with(info, |info| info.iter().len())?);
    Ok(())
}

pub(crate) fn info_get_nthkey(_: &Face, info: InfoId, n: i32, key: TextOut) -> Result<()> {
    match infos::with(info, |info| Some(info.nth_key(n.try_into().ok()?)?.to_owned()))? {
        Some(found) => key.set(found).map(drop),
        None => fail(ErrorClass::Arg, format!("the info object has no key number {n}")),
    }
}

fn look_up(face: &Face, info: InfoId, key: In<&CStr>, flag: Out<bool>) -> Result<Option<String>> {
    let key = checked_key(face, key)?;
    let found = infos::with(info, |info| info.get(&key).map(String::from))?;
    flag.set(found.is_some());
    Ok(found)
}

fn checked_key(face: &Face, key: In<&CStr>) -> Result<String> {
    match checked(key, "key", ErrorClass::InfoKey, MPI_MAX_INFO_KEY.on(face))? {
        key if key.is_empty() => fail(ErrorClass::InfoKey, "the key is empty"),
        key => Ok(key),
    }
}

fn checked(text: In<&CStr>, what: &str, class: ErrorClass, limit: Word) -> Result<String> {
    let text = text.get().or_else(|_| fail(class, format!("{what} is a null pointer")))?;
    if text.count_bytes() > limit as usize {
        return fail(
            class,
            format!("the {what} has {} bytes, and the limit is {limit}", text.count_bytes()),
        );
    }
    Ok(text.to_string_lossy().into_owned())
}
