//! Error codes: the standard's, and those that programs add.
//!
//! Every predefined code is its own class, since programs built for Open MPI compare codes with classes.

use std::cell::RefCell;
use std::collections::BTreeMap;

use ferry_bootstrap::stack;
use parking_lot::Mutex;

use crate::lifecycle;
use crate::prelude::*;

/// The first code that a program adds. Each face numbers them on from its own `MPI_ERR_LASTCODE`.
const FIRST_ADDED: i32 = 16384;

struct Added {
    class: i32,
    text: Option<String>,
}

static ADDED: Mutex<BTreeMap<i32, Added>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The code and the story of this thread's latest failure.
    static LATEST: RefCell<(i32, String)> = const { RefCell::new((MPI_SUCCESS, String::new())) };
}

/// The code that reports `error`.
pub(crate) fn of(face: &Face, error: &Error) -> i32 {
    error.user_code.map_or(error.class as i32, |code| to_standard(face, code))
}

/// A code that means nothing here gets the sign bit, which [`to_face`] takes off again.
pub(crate) fn to_standard(face: &Face, code: i32) -> i32 {
    match code.checked_sub(first_added(face)) {
        Some(offset @ 0..) if ADDED.lock().contains_key(&offset.saturating_add(FIRST_ADDED)) => {
            FIRST_ADDED + offset
        }
        _ => family::ERRORCODE.to_standard(face, code).unwrap_or(if code < 0 {
            code
        } else {
            code | i32::MIN
        }),
    }
}

pub(crate) fn to_face(face: &Face, code: i32) -> i32 {
    let known = |code| family::ERRORCODE.to_face(face, code);
    match code {
        MPI_SUCCESS => MPI_SUCCESS,
        FIRST_ADDED.. => code - FIRST_ADDED + first_added(face),
        ..-0x1000_0000 => code & i32::MAX,
        -0x1000_0000..0 => code,
        MPI_ERR_ERRHANDLER => known(code).or(known(MPI_ERR_ARG)).unwrap_or(code),
        MPI_T_ERR_CANNOT_INIT.. => known(code).or(known(MPI_T_ERR_INVALID)).unwrap_or(code),
        _ => known(code).or(known(MPI_ERR_OTHER)).unwrap_or(code),
    }
}

fn first_added(face: &Face) -> i32 {
    MPI_ERR_LASTCODE.on(face) as i32 + 1
}

/// The value of `MPI_LASTUSEDCODE` on `face`.
pub(crate) fn last_used(face: &Face) -> i32 {
    ADDED.lock().last_key_value().map_or(first_added(face) - 1, |(&code, _)| to_face(face, code))
}

pub(crate) fn class_of(code: i32) -> Result<i32> {
    match ADDED.lock().get(&code) {
        Some(added) => Ok(added.class),
        None if family::ERRORCODE.name(code).is_some() => Ok(code),
        None => fail(ErrorClass::Arg, "there is no such error code"),
    }
}

/// Adds a code of `class`, or else a class.
pub(crate) fn add(class: Option<i32>) -> i32 {
    let mut added = ADDED.lock();
    let code = added.last_key_value().map_or(FIRST_ADDED, |(last, _)| last + 1);
    added.insert(code, Added { class: class.unwrap_or(code), text: None });
    code
}

/// Removes an added code or class, to which nothing may still refer.
pub(crate) fn remove(code: i32, is_class: bool) -> Result<()> {
    let mut added = ADDED.lock();
    let what = if is_class { "class" } else { "code" };
    match added.get(&code).filter(|entry| (entry.class == code) == is_class) {
        None => fail(ErrorClass::Arg, format!("the program has added no such error {what}")),
        Some(Added { text: Some(_), .. }) => {
            fail(ErrorClass::Arg, format!("the error {what} still has a string"))
        }
        Some(_) if is_class && added.range(code + 1..).any(|(_, entry)| entry.class == code) => {
            fail(ErrorClass::Arg, "the error class still has codes")
        }
        Some(_) => {
            added.remove(&code);
            Ok(())
        }
    }
}

/// Replaces the text of an added code, and returns the old one.
pub(crate) fn replace_text(code: i32, text: Option<String>) -> Result<Option<String>> {
    match ADDED.lock().get_mut(&code) {
        Some(added) => Ok(std::mem::replace(&mut added.text, text)),
        None => fail(ErrorClass::Arg, "the program has added no such error code"),
    }
}

/// Keeps `report` for [`text`].
pub(crate) fn remember(code: i32, report: &str) {
    let rank = lifecycle::rank().map_or(String::new(), |rank| format!("rank {rank}: "));
    let report = stack::expand(report, stack::plain_name);
    // This fails only while the thread ends, when nobody can ask any more.
    _ = LATEST.try_with(|latest| latest.replace((code, rank + &report)));
}

/// What `MPI_Error_string` says: the class and, if it was this thread's latest failure, the whole story.
pub(crate) fn text(code: i32) -> Result<String> {
    if let Some(added) = ADDED.lock().get(&code) {
        return Ok(added.text.clone().unwrap_or_default());
    }
    let name = family::ERRORCODE.name(class_of(code)?).unwrap_or_default();
    let story =
        LATEST.try_with(|latest| Some(latest.borrow().clone()).filter(|latest| latest.0 == code));
    Ok(match story {
        Ok(Some((1.., story))) => format!("{name}: {story}"),
        _ => format!("{name}: {}", meaning(code)),
    })
}

/// A short name for any code.
pub(crate) fn name(face: &Face, code: i32) -> String {
    let added = ADDED.lock().get(&code).and_then(|added| added.text.clone());
    let name = added.or(family::ERRORCODE.name(code).map(String::from));
    name.unwrap_or_else(|| format!("error code {}", to_face(face, code)))
}

fn meaning(code: i32) -> &'static str {
    match ErrorClass::ALL.iter().find(|&&class| class as i32 == code) {
        Some(class) => class.description(),
        None if code == MPI_SUCCESS => "no error",
        None => "an error of the tool interface",
    }
}
