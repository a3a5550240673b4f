//! Error handlers, codes and classes.

use std::sync::Arc;

use crate::failure;
use crate::objects::errhandlers::{self, Errhandler};
use crate::objects::{error_codes, sessions};
use crate::prelude::*;

pub(crate) fn comm_create_errhandler(
    face: &'static Face,
    function: Callback,
    new: Out<ErrhandlerId>,
) -> Result<()> {
    create_errhandler(face, HandleKind::Comm, function, new)
}

pub(crate) fn win_create_errhandler(
    face: &'static Face,
    function: Callback,
    new: Out<ErrhandlerId>,
) -> Result<()> {
    create_errhandler(face, HandleKind::Win, function, new)
}

pub(crate) fn file_create_errhandler(
    face: &'static Face,
    function: Callback,
    new: Out<ErrhandlerId>,
) -> Result<()> {
    create_errhandler(face, HandleKind::File, function, new)
}

pub(crate) fn session_create_errhandler(
    face: &'static Face,
    function: Callback,
    new: Out<ErrhandlerId>,
) -> Result<()> {
    create_errhandler(face, HandleKind::Session, function, new)
}

fn create_errhandler(
    face: &'static Face,
    kind: HandleKind,
    function: Callback,
    new: Out<ErrhandlerId>,
) -> Result<()> {
    let handle_form = function.handle_form();
    // SAFETY: this is the shape of all the error handlers.
    let function =
        unsafe { function.function::<unsafe extern "C-unwind" fn(*mut Word, *mut c_int, ...)>() }?;
    let callback = Arc::new(move |object: Object, code| {
        let (mut handle, mut code) = (handle_form(object, face), error_codes::to_face(face, code));
        // SAFETY: the program asked for this call. Handlers written for Open MPI read a text and a null after the code.
        unsafe { function(&mut handle, &mut code, c"".as_ptr(), std::ptr::null::<c_void>()) };
        code
    });
    new.set(errhandlers::create(Errhandler::User { kind, callback })?);
    Ok(())
}

pub(crate) fn set_errhandler(
    call: &mut Call,
    object: Object,
    errhandler: ErrhandlerId,
) -> Result<()> {
    check_has_handler(call, object)?;
    errhandlers::assign(object, errhandler)
}

pub(crate) fn get_errhandler(
    call: &mut Call,
    object: Object,
    errhandler: Out<ErrhandlerId>,
) -> Result<()> {
    check_has_handler(call, object)?;
    errhandler.set(errhandlers::share(object)?);
    Ok(())
}

pub(crate) fn call_errhandler(call: &mut Call, object: Object, code: i32) -> Result<()> {
    check_has_handler(call, object)?;
    let face = call.face;
    call.unlocked(|| invoke_for_program(face, object, code));
    Ok(())
}

/// Any thread may call this at any time. `MPI_SESSION_NULL` stands for the initial handler.
pub(crate) fn session_call_errhandler(
    face: &Face,
    session: Option<SessionId>,
    code: i32,
) -> Result<()> {
    session.map(sessions::info).transpose()?;
    let object = session.map_or(Object::null(HandleKind::Session), Handle::object);
    invoke_for_program(face, object, code);
    Ok(())
}

fn invoke_for_program(face: &Face, object: Object, code: i32) {
    let report = "the program called the error handler";
    failure::invoke(face, &errhandlers::of(object), object, code, report);
}

/// `MPI_FILE_NULL` has a handler: the one that new files start with.
fn check_has_handler(call: &Call, object: Object) -> Result<()> {
    if object == Object::null(HandleKind::File) { Ok(()) } else { call.check(object) }
}

pub(crate) fn errhandler_free(_: &Face, errhandler: InOut<ErrhandlerId>) -> Result<()> {
    errhandlers::free(errhandler.get()?)?;
    errhandler.set_null();
    Ok(())
}

pub(crate) fn error_class(face: &Face, code: i32, class: Out<i32>) -> Result<()> {
    class.set(if is_reserved(face, code) { code } else { error_codes::class_of(code)? });
    Ok(())
}

pub(crate) fn error_string(
    face: &Face,
    code: i32,
    string: TextOut,
    length: Out<usize>,
) -> Result<()> {
    let text = if is_reserved(face, code) {
        "a reserved error class".into()
    } else {
        error_codes::text(code)?
    };
    length.set(string.set(text)?);
    Ok(())
}

/// Whether the face's header names, or may name, a class that Ferry never raises, such as those of fault tolerance.
fn is_reserved(face: &Face, code: i32) -> bool {
    let (number, last) = (error_codes::to_face(face, code) as Word, MPI_ERR_LASTCODE.on(face));
    let is_legacy_class = face.flavor != Flavor::Standard && (0..last.min(128)).contains(&number);
    error_codes::class_of(code).is_err() && (number == last || is_legacy_class)
}

pub(crate) fn add_error_class(_: &Face, class: Out<i32>) -> Result<()> {
    class.set(error_codes::add(None));
    Ok(())
}

pub(crate) fn add_error_code(_: &Face, class: i32, code: Out<i32>) -> Result<()> {
    if error_codes::class_of(class)? != class {
        return fail(ErrorClass::Arg, "errorclass is a code, not a class");
    }
    code.set(error_codes::add(Some(class)));
    Ok(())
}

pub(crate) fn add_error_string(face: &Face, code: i32, string: String) -> Result<()> {
    if string.len() >= MPI_MAX_ERROR_STRING.on(face) as usize {
        return fail(
            ErrorClass::Arg,
            format!("the string has {} bytes, past MPI_MAX_ERROR_STRING", string.len()),
        );
    }
    error_codes::replace_text(code, Some(string)).map(drop)
}

pub(crate) fn remove_error_class(_: &Face, class: i32) -> Result<()> {
    error_codes::remove(class, true)
}

pub(crate) fn remove_error_code(_: &Face, code: i32) -> Result<()> {
    error_codes::remove(code, false)
}

pub(crate) fn remove_error_string(_: &Face, code: i32) -> Result<()> {
    match error_codes::replace_text(code, None)? {
        Some(_) => Ok(()),
        None => fail(ErrorClass::Arg, "the error code has no string"),
    }
}
