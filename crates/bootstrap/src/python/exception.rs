//! Notices that an uncaught exception has ended the script.
//!
//! mpi4py calls `MPI_Finalize` only once the interpreter is gone. So an exit handler of Python's looks before that.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::OnceLock;

use libloading::os::unix::Library;

use super::symbol;

type Object = *mut c_void;
type Name = *const c_char;

static CLASS: OnceLock<String> = OnceLock::new();
static PYTHON: OnceLock<Functions> = OnceLock::new();

/// Python's stable interface. But for the first, they need the interpreter's lock.
struct Functions {
    call_later: unsafe extern "C" fn(extern "C" fn(Object) -> c_int, Object) -> c_int,
    import: unsafe extern "C" fn(Name) -> Object,
    new_function: unsafe extern "C" fn(*const Method, Object, Object) -> Object,
    call_method: unsafe extern "C" fn(Object, Name, Name, ...) -> Object,
    of_sys: unsafe extern "C" fn(Name) -> Object,
    attribute: unsafe extern "C" fn(Object, Name) -> Object,
    text: unsafe extern "C" fn(Object) -> Name,
    boolean: unsafe extern "C" fn(libc::c_long) -> Object,
    release: unsafe extern "C" fn(Object),
    clear_error: unsafe extern "C" fn(),
}

/// A `PyMethodDef`.
#[repr(C)]
struct Method {
    name: &'static u8,
    function: extern "C" fn(Object, Object) -> Object,
    flags: c_int,
    help: Option<&'static u8>,
}

/// The class of the exception, once Python has printed it and begun to exit.
pub fn uncaught_exception() -> Option<&'static str> {
    CLASS.get().map(String::as_str)
}

pub(super) fn listen(process: &Library) -> Option<()> {
    // SAFETY: the signatures are Python's, and any thread may ask a running interpreter for a call.
    unsafe {
        (symbol::<extern "C" fn() -> c_int>(process, "Py_IsInitialized")?() != 0).then_some(())?;
        let functions = Functions {
            call_later: symbol(process, "Py_AddPendingCall")?,
            import: symbol(process, "PyImport_ImportModule")?,
            new_function: symbol(process, "PyCFunction_NewEx")?,
            call_method: symbol(process, "PyObject_CallMethod")?,
            of_sys: symbol(process, "PySys_GetObject")?,
            attribute: symbol(process, "PyObject_GetAttrString")?,
            text: symbol(process, "PyUnicode_AsUTF8")?,
            boolean: symbol(process, "PyBool_FromLong")?,
            release: symbol(process, "Py_DecRef")?,
            clear_error: symbol(process, "PyErr_Clear")?,
        };
        (PYTHON.get_or_init(|| functions).call_later)(register, ptr::null_mut());
    }
    Some(())
}

extern "C" fn register(_: Object) -> c_int {
    const NO_ARGUMENTS: c_int = 4;
    static HANDLER: Method = Method {
        name: &c"note_uncaught_exception".to_bytes_with_nul()[0],
        function: at_exit,
        flags: NO_ARGUMENTS,
        help: None,
    };
    let python = PYTHON.wait();
    // SAFETY: Python makes this call with its lock held. Each function takes null for an object.
    unsafe {
        let module = (python.import)(c"atexit".as_ptr());
        let handler = (python.new_function)(&HANDLER, ptr::null_mut(), ptr::null_mut());
        let result = (python.call_method)(module, c"register".as_ptr(), c"O".as_ptr(), handler);
        [module, handler, result].into_iter().for_each(|object| (python.release)(object));
        (python.clear_error)();
    }
    0
}

extern "C" fn at_exit(_: Object, _: Object) -> Object {
    let python = PYTHON.wait();
    // SAFETY: the lock is held, and the text is copied while its string lives.
    unsafe {
        let class = (python.of_sys)(c"last_type".as_ptr());
        let name =
            if class.is_null() { class } else { (python.attribute)(class, c"__name__".as_ptr()) };
        let text = if name.is_null() { ptr::null() } else { (python.text)(name) };
        if !text.is_null() {
            CLASS.get_or_init(|| {
                CStr::from_ptr(text).to_string_lossy().replace(char::is_control, " ")
            });
        }
        (python.release)(name);
        (python.clear_error)();
        (python.boolean)(0)
    }
}
