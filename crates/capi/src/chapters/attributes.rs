//! Attributes of communicators, datatypes and windows.

use std::sync::atomic::{AtomicI32, Ordering};

use crate::objects::attributes::{self, CopyCallback, DeleteCallback};
use crate::objects::error_codes;
use crate::prelude::*;

pub(crate) fn comm_create_keyval(
    call: &mut Call,
    copy: Callback,
    delete: Callback,
    keyval: Out<i32>,
    state: *mut c_void,
) -> Result<()> {
    create_keyval(call, HandleKind::Comm, copy, delete, keyval, state as Word)
}

pub(crate) fn type_create_keyval(
    call: &mut Call,
    copy: Callback,
    delete: Callback,
    keyval: Out<i32>,
    state: *mut c_void,
) -> Result<()> {
    create_keyval(call, HandleKind::Datatype, copy, delete, keyval, state as Word)
}

pub(crate) fn win_create_keyval(
    call: &mut Call,
    copy: Callback,
    delete: Callback,
    keyval: Out<i32>,
    state: *mut c_void,
) -> Result<()> {
    create_keyval(call, HandleKind::Win, copy, delete, keyval, state as Word)
}

fn create_keyval(
    call: &mut Call,
    kind: HandleKind,
    copy: Callback,
    delete: Callback,
    keyval: Out<i32>,
    state: Word,
) -> Result<()> {
    type CopyFunction = extern "C" fn(Word, c_int, Word, Word, &mut Word, &mut c_int) -> c_int;
    type DeleteFunction = extern "C" fn(Word, c_int, Word, Word) -> c_int;

    let face = call.face;
    // The standard ABI's predefined callbacks are the numbers 0 and 1.
    let copy: CopyCallback = match copy.address {
        0 => Box::new(|_, _, _| (MPI_SUCCESS, None)),
        1 => Box::new(|_, _, value| (MPI_SUCCESS, Some(value))),
        _ => {
            // SAFETY: this is the shape of all the copy callbacks.
            let function = unsafe { copy.function::<CopyFunction>() }?;
            Box::new(move |object, key, value| {
                let (mut copy, mut flag) = (0, 0);
                let code = function(object.encode(face), key, state, value, &mut copy, &mut flag);
                (code, (flag != 0).then_some(copy))
            })
        }
    };
    // SAFETY: this is the shape of all the delete callbacks.
    let function = unsafe { delete.function::<DeleteFunction>() }.ok();
    let delete: DeleteCallback = Box::new(move |object, key, value| {
        function.map_or(MPI_SUCCESS, |function| function(object.encode(face), key, value, state))
    });
    keyval.set(attributes::create_key(call, kind, copy, delete)?);
    Ok(())
}

pub(crate) fn comm_free_keyval(call: &mut Call, keyval: InOut<i32>) -> Result<()> {
    free_keyval(call, HandleKind::Comm, keyval)
}

pub(crate) fn type_free_keyval(call: &mut Call, keyval: InOut<i32>) -> Result<()> {
    free_keyval(call, HandleKind::Datatype, keyval)
}

pub(crate) fn win_free_keyval(call: &mut Call, keyval: InOut<i32>) -> Result<()> {
    free_keyval(call, HandleKind::Win, keyval)
}

fn free_keyval(call: &mut Call, kind: HandleKind, keyval: InOut<i32>) -> Result<()> {
    attributes::free_key(call, kind, keyval.get()?)?;
    keyval.set(MPI_KEYVAL_INVALID);
    Ok(())
}

pub(crate) fn set_attr(
    call: &mut Call,
    object: Object,
    keyval: i32,
    value: *mut c_void,
) -> Result<()> {
    call.check(object)?;
    attributes::set(call, object, keyval, value as Word)
}

pub(crate) fn delete_attr(call: &mut Call, object: Object, keyval: i32) -> Result<()> {
    call.check(object)?;
    attributes::delete(call, object, keyval)
}

#[inline(always)]
pub(crate) fn get_attr(
    call: &mut Call,
    object: Object,
    keyval: i32,
    value: Out<*mut c_void>,
    flag: Out<bool>,
) -> Result<()> {
    call.check(object)?;
    let found = match (object.kind, keyval) {
        (HandleKind::Comm, MPI_TAG_UB..=MPIX_FT) => {
            let face = call.face;
            call.aside(move |engine| job_attribute(engine, face, keyval))
        }
        (HandleKind::Win, MPI_WIN_BASE..=MPI_WIN_MODEL) => {
            Some(super::one_sided::windows::predefined_attribute(call, object, keyval)?)
        }
        _ => attributes::get(call, object, keyval)?,
    };
    flag.set(found.is_some());
    if let Some(found) = found {
        value.set(found as *mut c_void);
    }
    Ok(())
}

/// The address of a predefined attribute, which every communicator has.
fn job_attribute(engine: &ferry_engine::Engine, face: &Face, keyval: i32) -> Option<Word> {
    static CELLS: [AtomicI32; 8] = [const { AtomicI32::new(0) }; 8];

    let value = match keyval {
        MPI_TAG_UB => i32::MAX,
        MPI_IO => family::RANK.to_face(face, MPI_ANY_SOURCE)?,
        MPI_HOST => family::RANK.to_face(face, MPI_PROC_NULL)?,
        MPI_WTIME_IS_GLOBAL => 0,
        MPIX_FT => engine.endpoint.survives_deaths().into(),
        MPI_APPNUM => engine.endpoint.job().app_number() as i32,
        MPI_UNIVERSE_SIZE => match engine.settings.get(&ferry_params::launch::UNIVERSE_SIZE) {
            0 => engine.endpoint.job().universe_size() as i32,
            size => size as i32,
        },
        _ => error_codes::last_used(face),
    };
    let cell = &CELLS[(keyval - MPI_TAG_UB) as usize];
    cell.store(value, Ordering::Relaxed);
    Some(cell.as_ptr() as Word)
}
