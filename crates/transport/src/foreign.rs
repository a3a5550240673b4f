//! Loading a fabric's library at run time, and declaring the little of it that is used.

use std::ffi::{CStr, c_char};
use std::{mem, ptr};

use ferry_process::{ClosedStreams, with_signals_blocked};
pub(crate) use libloading::Library;

/// Declares a table of a library's functions, and `load`, which finds each as `prefix` + its name.
macro_rules! functions {
    ($table:ident { $(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)* }) => {
        #[derive(Clone, Copy)]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $table {
            pub fn load(soname: &str, prefix: &str) -> Result<Self, String> {
                let library = $crate::foreign::load(soname)?;
                Ok(Self {$(
                    // SAFETY: the signature is that of the library's header.
                    $name: *unsafe { library.get(&format!("{prefix}{}", stringify!($name))) }
                        .map_err(|_| format!("{soname} is too old: it lacks {prefix}{}", stringify!($name)))?,
                )*})
            }
        }
    };
}

/// Declares constants and structures of C headers, and a test that has the compiler compare them.
/// Structures in `whole` are ours to allocate; of those in `prefixes` only the start is declared.
/// A field whose name begins with `_` stands for members that are not used.
macro_rules! declarations {
    (
        headers $headers:expr;
        constants { $($constant:ident: $kind:ty = $value:expr;)* }
        whole { $($whole:ident = $c_whole:literal { $($field:ident: $type:ty,)* })* }
        prefixes { $($prefix:ident = $c_prefix:literal { $($member:ident: $member_type:ty,)* })* }
    ) => {
        $(pub const $constant: $kind = $value;)*
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct $whole { $(pub $field: $type,)* }

            impl Default for $whole {
                fn default() -> Self {
                    // SAFETY: made of integers, raw pointers and optional functions.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*
        $(#[repr(C)] pub struct $prefix { $(pub $member: $member_type,)* })*

        #[test]
        fn declarations_agree_with_the_headers() {
            use std::mem::offset_of;
            let mut claims = $crate::foreign::Claims::default();
            $(claims.equal(stringify!($constant), $constant as i128);)*
            $(
                claims.equal(concat!("sizeof(", $c_whole, ")"), size_of::<$whole>() as i128);
                $(claims.field($c_whole, stringify!($field), offset_of!($whole, $field), size_of::<$type>());)*
            )*
            $($(claims.field($c_prefix, stringify!($member), offset_of!($prefix, $member), size_of::<$member_type>());)*)*
            claims.check(&$headers);
        }
    };
}

pub(crate) use {declarations, functions};

/// Loads a library for good: these start threads and patch the allocator, so none can be unloaded.
pub(crate) fn load(soname: &str) -> Result<&'static Library, String> {
    ClosedStreams::reserve_for_good();
    // SAFETY: the fabric libraries' initialisers have no preconditions.
    match unsafe { Library::new(soname) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => Err(std::error::Error::source(&error).unwrap_or(&error).to_string()),
    }
}

/// Runs `work`, then takes back the signal handlers and the processor binding that it set. The
/// threads that it starts take no signals.
pub(crate) fn undoing_side_effects<R>(work: impl FnOnce() -> R) -> R {
    let action_of = |signal| {
        // SAFETY: a query into a structure on this stack.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action
        }
    };
    let actions: Vec<_> = (1..=libc::SIGSYS).map(|signal| (signal, action_of(signal))).collect();
    let processors = rustix::thread::sched_getaffinity(None);
    let _streams = ClosedStreams::reserve();
    let result = with_signals_blocked(work);
    for (signal, action) in actions {
        if action_of(signal).sa_sigaction != action.sa_sigaction {
            // SAFETY: the action that was in force before.
            unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
        }
    }
    _ = processors.and_then(|set| rustix::thread::sched_setaffinity(None, &set));
    result
}

/// # Safety
/// `text` is null or a C string.
pub(crate) unsafe fn text(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// Statements about a header, as C.
#[cfg(test)]
#[derive(Default)]
pub(crate) struct Claims(String);

#[cfg(test)]
impl Claims {
    pub(crate) fn equal(&mut self, expression: &str, value: i128) {
        self.0 += &format!("_Static_assert(({expression}) == {value}LL, \"{expression}\");\n");
    }

    pub(crate) fn field(&mut self, structure: &str, name: &str, offset: usize, size: usize) {
        if !name.starts_with('_') {
            let name = name.trim_start_matches("r#");
            self.equal(&format!("offsetof({structure}, {name})"), offset as i128);
            self.equal(&format!("sizeof((({structure} *)0)->{name})"), size as i128);
        }
    }

    pub(crate) fn check(&self, headers: &[&str]) {
        use std::io::Write;
        use std::process::{Command, Stdio};
        let mut compiler = Command::new("cc")
            .args(["-fsyntax-only", "-w", "-include", "stddef.h"])
            .args(headers.iter().flat_map(|header| ["-include", header]))
            .args(["-x", "c", "-"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        compiler.stdin.take().unwrap().write_all(self.0.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success());
    }
}
