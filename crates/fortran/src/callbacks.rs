//! Reductions, error handlers, generalized requests and data representations that are written in Fortran.

use std::sync::atomic::{AtomicIsize, Ordering};

use crate::arguments::Ref;
use crate::face::{Flavor, Kind, face};
use crate::handles::{HandleOut, to_fortran};
use crate::text::Text;
use crate::{Word, c};

/// A reduction or an error handler, which C can call as it is, given Fortran's handles.
pub fn plain(procedure: Ref) -> Word {
    c::ferry_mpi_fortran_procedure(procedure.address());
    procedure.address()
}

struct Generalized {
    query: extern "C" fn(Word, Word, &mut i32),
    free: extern "C" fn(Word, &mut i32),
    cancel: extern "C" fn(Word, &mut i32, &mut i32),
    /// The program's own `extra_state`, which may be gone by the time of a callback.
    variable: Ref,
    state: AtomicIsize,
}

impl Generalized {
    /// Runs a callback on `extra_state`. The other MPIs pass the variable itself, so a change that the
    /// callback makes goes there too, unless the variable has since been put to another use.
    fn call(&self, callback: impl FnOnce(Word, &mut i32)) -> i32 {
        if face().flavor != Flavor::Standard {
            return code_of(|code| callback(self.variable.address(), code));
        }
        let before = self.state.load(Ordering::Relaxed);
        let code = code_of(|code| callback(self.state.as_ptr() as Word, code));
        let after = self.state.load(Ordering::Relaxed);
        if after != before && self.variable.wide() == before {
            self.variable.set(0, after);
        }
        code
    }
}

#[unsafe(no_mangle)]
extern "C" fn ferry_mpi_grequest_start(
    query: extern "C" fn(Word, Word, &mut i32),
    free: extern "C" fn(Word, &mut i32),
    cancel: extern "C" fn(Word, &mut i32, &mut i32),
    state: Ref,
    request: Ref,
    ierror: Ref,
) {
    let (variable, state) = (state, AtomicIsize::new(state.wide()));
    let state =
        Box::into_raw(Box::new(Generalized { query, free, cancel, variable, state })) as Word;
    let [query, free, cancel] =
        [query_request as *const (), free_request as *const (), cancel_request as *const ()];
    let mut new = HandleOut::unwritten();
    // SAFETY: the three functions have the shapes of C's callbacks, and take this state.
    let code = unsafe {
        c::PMPI_Grequest_start(query as Word, free as Word, cancel as Word, state, new.address())
    };
    new.finish(Kind::Request, request);
    ierror.set_code(code);
}

extern "C" fn query_request(request: &Generalized, status: Word) -> i32 {
    request.call(|state, code| (request.query)(state, status, code))
}

extern "C" fn free_request(request: Box<Generalized>) -> i32 {
    request.call(|state, code| (request.free)(state, code))
}

extern "C" fn cancel_request(request: &Generalized, mut is_complete: i32) -> i32 {
    request.call(|state, code| (request.cancel)(state, &mut is_complete, code))
}

/// A word also reads as the default integer that the count is in the plain form.
type Conversion =
    unsafe extern "C" fn(Word, &mut i32, &mut Word, Word, &mut i64, &mut Word, &mut i32);
type Extent = extern "C" fn(&mut i32, &mut Word, &mut Word, &mut i32);

struct Representation {
    conversions: [Conversion; 2],
    extent: Extent,
    state: Word,
}

macro_rules! register_datarep {
    ($($name:ident: $function:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            name: Ref,
            read: Conversion,
            write: Conversion,
            extent: Extent,
            state: Ref,
            ierror: Ref,
            name_length: usize,
        ) {
            let representation = Representation { conversions: [read, write], extent, state: state.wide() };
            ierror.set_code(representation.register(c::$function, &Text::trimmed(name, name_length)));
        }
    )*};
}

register_datarep! {
    ferry_mpi_register_datarep: PMPI_Register_datarep;
    ferry_mpi_register_datarep_c: PMPI_Register_datarep_c;
}

impl Representation {
    fn register(
        self,
        register: unsafe extern "C" fn(Word, Word, Word, Word, Word) -> i32,
        name: &Text,
    ) -> i32 {
        // By the exported names, since a program may have its own address for one.
        let nulls = [
            c"mpi_conversion_fn_null_",
            c"mpi_conversion_fn_null_c_",
            c"__mpi_f08_callbacks_MOD_mpi_conversion_fn_null",
            c"__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c",
        ];
        // SAFETY: any name may be looked up.
        let nulls =
            nulls.map(|name| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as Word);
        let is_null = |way: usize| {
            let address = self.conversions[way] as *const () as Word;
            nulls.contains(&address) || address == ferry_conversion_fn_null as *const () as Word
        };
        let read = if is_null(0) { 0 } else { convert::<0> as *const () as Word };
        let write = if is_null(1) { 0 } else { convert::<1> as *const () as Word };
        // A representation lasts as long as the process.
        let state = Box::into_raw(Box::new(self)) as Word;
        // SAFETY: the three functions have the shapes of C's callbacks, and take this state.
        unsafe { register(name.address(), read, write, extent_in_file as *const () as Word, state) }
    }
}

extern "C" fn convert<const WAY: usize>(
    memory: Word,
    datatype: Word,
    mut count: Word,
    file: Word,
    mut position: i64,
    representation: &Representation,
) -> i32 {
    let (mut datatype, mut state) = (to_fortran(Kind::Datatype, datatype), representation.state);
    let conversion = representation.conversions[WAY];
    // SAFETY: the program asked for this call, on buffers that C vouches for.
    code_of(|code| unsafe {
        conversion(memory, &mut datatype, &mut count, file, &mut position, &mut state, code)
    })
}

extern "C" fn extent_in_file(
    datatype: Word,
    extent: &mut Word,
    representation: &Representation,
) -> i32 {
    let (mut datatype, mut state) = (to_fortran(Kind::Datatype, datatype), representation.state);
    code_of(|code| (representation.extent)(&mut datatype, extent, &mut state, code))
}

/// Only its address matters.
#[unsafe(no_mangle)]
extern "C" fn ferry_conversion_fn_null(
    _: Ref,
    _: Ref,
    _: Ref,
    _: Ref,
    _: Ref,
    _: Ref,
    ierror: Ref,
) {
    ierror.set_code(0);
}

fn code_of(procedure: impl FnOnce(&mut i32)) -> i32 {
    let mut code = 0;
    procedure(&mut code);
    code
}
