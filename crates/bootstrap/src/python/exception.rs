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
    none: usize,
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
            none: symbol::<Object>(process, "_Py_NoneStruct")? as usize,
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
    // SAFETY: the lock is held.
    unsafe {
        // Test runners and consoles also keep the last exception there, but it has not reached the outermost frame.
        let is_outermost = python.follow(c"last_traceback", &[c"tb_frame", c"f_back"], |caller| {
            Some(caller as usize == python.none)
        });
        let place = python.text_at(c"last_traceback", &[c"tb_frame", c"f_code", c"co_name"]);
        if is_outermost == Some(true)
            && matches!(place.as_deref(), Some("<module>" | "_run_module_as_main"))
            && let Some(class) = python.text_at(c"last_type", &[c"__name__"])
        {
            CLASS.get_or_init(|| class.replace(char::is_control, " "));
        }
        (python.boolean)(0)
    }
}

/// These need the interpreter's lock.
impl Functions {
    /// Lends `read` the object that `path` leads to from a variable of the module `sys`.
    unsafe fn follow<T>(
        &self,
        variable: &CStr,
        path: &[&CStr],
        read: impl FnOnce(Object) -> Option<T>,
    ) -> Option<T> {
        // SAFETY: the caller's promise. All but the first object are ours to release.
        unsafe {
            let (mut object, mut owned) = ((self.of_sys)(variable.as_ptr()), Vec::new());
            for name in path {
                if !object.is_null() {
                    object = *owned.push_mut((self.attribute)(object, name.as_ptr()));
                }
            }
            let found = (!object.is_null()).then(|| read(object)).flatten();
            owned.into_iter().for_each(|object| (self.release)(object));
            (self.clear_error)();
            found
        }
    }

    unsafe fn text_at(&self, variable: &CStr, path: &[&CStr]) -> Option<String> {
        // SAFETY: the caller's promise, and the text is copied while its string lives.
        unsafe {
            self.follow(variable, path, |string| {
                let text = (self.text)(string);
                (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into())
            })
        }
    }
}
