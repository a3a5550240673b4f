//! What Ferry's Fortran libraries need and the standard's C functions cannot give.
//!
//! Each face exports these as `ferry_mpi_fortran_*`. They are no promise to anybody else.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ferry_engine::{Entered, Operation};
use parking_lot::Mutex;

use crate::failure;
use crate::objects::errhandlers;
use crate::prelude::*;

/// Exports this module for the face that `FACE` describes.
#[macro_export]
macro_rules! export_fortran_support {
    () => {
        #[unsafe(no_mangle)]
        extern "C" fn ferry_mpi_fortran_procedure(address: isize) {
            $crate::fortran::note_procedure(address)
        }

        #[unsafe(no_mangle)]
        extern "C" fn ferry_mpi_fortran_to_attribute(integer: isize) -> isize {
            $crate::fortran::to_attribute(integer)
        }

        #[unsafe(no_mangle)]
        extern "C" fn ferry_mpi_fortran_from_attribute(value: isize) -> isize {
            $crate::fortran::from_attribute(value)
        }

        #[unsafe(no_mangle)]
        extern "C" fn ferry_mpi_fortran_observe(
            request: i32,
            observer: $crate::fortran::Observer,
        ) -> i32 {
            $crate::fortran::observe(FACE, request, observer).unwrap_or(request)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn ferry_mpi_fortran_refuse(
            kind: *const std::ffi::c_char,
            handle: i32,
            report: *const std::ffi::c_char,
        ) -> i32 {
            // SAFETY: the Fortran library passes C strings.
            let [kind, report] =
                [kind, report].map(|text| unsafe { std::ffi::CStr::from_ptr(text) });
            $crate::fortran::refuse(FACE, kind, handle, report)
        }
    };
}

static PROCEDURES: Mutex<BTreeSet<Word>> = Mutex::new(BTreeSet::new());

/// Marks a reduction or an error handler as written in Fortran.
pub fn note_procedure(address: Word) {
    PROCEDURES.lock().insert(address);
}

impl Callback {
    /// How this function wants its handles: Fortran's take integers.
    pub fn handle_form(self) -> fn(Object, &Face) -> Word {
        if PROCEDURES.lock().contains(&self.address) {
            |object, face| object.to_integer(face) as Word
        } else {
            Object::encode
        }
    }
}

/// The integers that Fortran has set as attributes, by their address, which is the value that C sees.
static INTEGERS: Mutex<BTreeMap<Word, Arc<Word>>> = Mutex::new(BTreeMap::new());

/// The value that stands for `integer`, until no attribute has it any more.
pub fn to_attribute(integer: Word) -> Word {
    let cell = Arc::new(integer);
    let address = Arc::as_ptr(&cell) as Word;
    INTEGERS.lock().insert(address, cell);
    address
}

/// What Fortran sees of an attribute: its own integer, or the address that C set.
pub fn from_attribute(value: Word) -> Word {
    INTEGERS.lock().get(&value).map_or(value, |cell| **cell)
}

/// Keeps the integer behind an attribute's value alive.
#[derive(Clone)]
pub(crate) struct HeldInteger(Arc<Word>);

impl HeldInteger {
    pub fn behind(value: Word) -> Option<Self> {
        INTEGERS.lock().get(&value).cloned().map(Self)
    }
}

impl Drop for HeldInteger {
    fn drop(&mut self) {
        let mut integers = INTEGERS.lock();
        if Arc::strong_count(&self.0) == 2 {
            integers.remove(&(Arc::as_ptr(&self.0) as Word));
        }
    }
}

/// Follows a request that works on a copy of an array section. Each function gets `state` and calls no MPI.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Observer {
    state: Word,
    restarting: extern "C" fn(Word),
    completed: extern "C" fn(Word),
    released: extern "C" fn(Word),
}

/// A new request that stands for `request` and keeps `observer` informed, in whichever language it is completed.
pub fn observe(face: &'static Face, request: i32, observer: Observer) -> Option<i32> {
    let inner = Object::from_integer(face, HandleKind::Request, request)?.id()?;
    let mut call = Call::enter(face).ok()?;
    let (comm, is_persistent) =
        call.endpoint.request(inner).map(|it| (it.comm, it.is_persistent)).ok()?;
    let operation = Arc::new(Observed { inner, is_persistent, observer });
    let outer = call.new_operation(comm, operation, is_persistent);
    if !is_persistent {
        call.follow(outer, inner);
    }
    call.note_renamed(inner, outer);
    Some(outer.object().to_integer(face))
}

struct Observed {
    inner: RequestId,
    is_persistent: bool,
    observer: Observer,
}

impl Operation for Observed {
    fn start(&self, engine: &mut Entered<'_>, outer: RequestId) -> Result<()> {
        (self.observer.restarting)(self.observer.state);
        engine.start(self.inner)?;
        engine.follow(outer, self.inner);
        Ok(())
    }

    fn go_on(&self, engine: &mut Entered<'_>, outer: RequestId) {
        let outcome = engine.finish(self.inner);
        (self.observer.completed)(self.observer.state);
        engine.endpoint.complete(outer, outcome);
    }

    fn cancel(&self, engine: &mut Entered<'_>, outer: RequestId) -> Result<()> {
        if engine.endpoint.is_done(outer) { Ok(()) } else { engine.cancel(self.inner) }
    }

    fn release(&self, engine: &mut Entered<'_>) -> Result<()> {
        (self.observer.released)(self.observer.state);
        if self.is_persistent { engine.free_request(self.inner) } else { Ok(()) }
    }
}

/// Raises `MPI_ERR_BUFFER` on the `comm`, `win` or `file` that `handle` names, or else on `MPI_COMM_WORLD`.
pub fn refuse(face: &Face, kind: &CStr, handle: i32, report: &CStr) -> c_int {
    let kind = match kind.to_bytes() {
        b"win" => HandleKind::Win,
        b"file" => HandleKind::File,
        _ => HandleKind::Comm,
    };
    let object = Object::from_integer(face, kind, handle).unwrap_or(CommId::WORLD.object());
    let report = report.to_string_lossy();
    crate::objects::error_codes::remember(MPI_ERR_BUFFER, &report);
    failure::invoke(face, &errhandlers::of(object), object, MPI_ERR_BUFFER, &report)
}
