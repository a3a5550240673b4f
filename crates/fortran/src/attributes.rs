//! Attributes, which are integers in Fortran and addresses in C.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use crate::arguments::{Ref, out};
use crate::face::{Flavor, Kind, face};
use crate::handles::to_fortran;
use crate::{Word, c};

/// A key as C numbers it. MPICH's predefined keys are one higher in Fortran.
pub fn key(key: Ref) -> Word {
    let key = key.int();
    key - Word::from(face().flavor == Flavor::Mpich && face().predefined_keys.contains(&(key - 1)))
}

/// The value that C is to store for `integer`.
pub fn to_c(integer: Word) -> Word {
    c::ferry_mpi_fortran_to_attribute(integer)
}

/// A value for C to write, if the attribute is set.
pub struct AttributeOut(Word);

impl AttributeOut {
    /// No address is as high, and what Fortran sets is stored as an address.
    const UNSET: Word = Word::MIN + 1;

    pub fn new() -> Self {
        Self(Self::UNSET)
    }

    pub fn address(&mut self) -> Word {
        out(&mut self.0)
    }

    pub fn finish(self, keyval: Ref, argument: Ref, is_wide: bool) {
        let integer = match key(keyval) {
            _ if self.0 == Self::UNSET => return,
            key if key == face().window_base_key => self.0,
            // SAFETY: C gives the address of an `MPI_Aint` for this key.
            key if key == face().window_size_key => unsafe { *(self.0 as *const Word) },
            // SAFETY: and of an `int` for the other predefined ones.
            key if face().predefined_keys.contains(&key) => unsafe {
                *(self.0 as *const i32) as Word
            },
            _ => c::ferry_mpi_fortran_from_attribute(self.0),
        };
        if is_wide { argument.set(0, integer) } else { argument.set(0, integer as i32) }
    }
}

/// A word also reads as the default integer of `MPI_Keyval_create`'s callbacks.
type CopyProcedure =
    extern "C" fn(&mut i32, &mut i32, &mut Word, &mut Word, &mut Word, &mut i32, &mut i32);
type DeleteProcedure = extern "C" fn(&mut i32, &mut i32, &mut Word, &mut Word, &mut i32);

/// What C gets as a key's extra state.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[allow(unpredictable_function_pointer_comparisons)]
struct Callbacks {
    kind: Kind,
    copy: CopyProcedure,
    delete: DeleteProcedure,
    state: Word,
    is_wide: bool,
}

macro_rules! create_keyval {
    ($($name:ident: $function:ident, $kind:ident, $is_wide:literal;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(copy: CopyProcedure, delete: DeleteProcedure, key: Ref, state: Ref, ierror: Ref) {
            let state = if $is_wide { state.wide() } else { state.int() };
            let callbacks = Callbacks { kind: Kind::$kind, copy, delete, state, is_wide: $is_wide };
            ierror.set_code(callbacks.create_key(c::$function, key));
        }
    )*};
}

create_keyval! {
    ferry_mpi_comm_create_keyval: PMPI_Comm_create_keyval, Comm, true;
    ferry_mpi_type_create_keyval: PMPI_Type_create_keyval, Datatype, true;
    ferry_mpi_win_create_keyval: PMPI_Win_create_keyval, Win, true;
    ferry_mpi_keyval_create: PMPI_Keyval_create, Comm, false;
}

impl Callbacks {
    fn create_key(
        self,
        create: unsafe extern "C" fn(Word, Word, Word, Word) -> i32,
        key: Ref,
    ) -> i32 {
        // C does not say when a key is gone, so equal sets of callbacks are kept once and for good.
        static KEPT: Mutex<BTreeSet<&Callbacks>> = Mutex::new(BTreeSet::new());

        let mut all = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = all.get(&self).copied().unwrap_or_else(|| Box::leak(Box::new(self)));
        all.insert(kept);
        drop(all);
        let [copy, delete] = [copy_attribute as *const (), delete_attribute as *const ()];
        // SAFETY: the two functions have the shapes of C's callbacks, and take this state.
        unsafe { create(copy as Word, delete as Word, key.address(), kept as *const Self as Word) }
    }
}

extern "C" fn copy_attribute(
    object: Word,
    mut key: i32,
    callbacks: &Callbacks,
    value: Word,
    copy: &mut Word,
    flag: &mut i32,
) -> i32 {
    let Callbacks { kind, mut state, is_wide, .. } = *callbacks;
    let narrowed = |integer| if is_wide { integer } else { integer as i32 as Word };
    let old = narrowed(c::ferry_mpi_fortran_from_attribute(value));
    let (mut new, mut code) = (0, 0);
    (callbacks.copy)(
        &mut to_fortran(kind, object),
        &mut key,
        &mut state,
        &mut { old },
        &mut new,
        flag,
        &mut code,
    );
    if *flag != 0 && code == 0 {
        // An address that C set stays one.
        *copy = if narrowed(new) == old { value } else { to_c(narrowed(new)) };
    }
    code
}

extern "C" fn delete_attribute(
    object: Word,
    mut key: i32,
    value: Word,
    callbacks: &Callbacks,
) -> i32 {
    let Callbacks { kind, mut state, .. } = *callbacks;
    let (mut integer, mut code) = (c::ferry_mpi_fortran_from_attribute(value), 0);
    (callbacks.delete)(
        &mut to_fortran(kind, object),
        &mut key,
        &mut integer,
        &mut state,
        &mut code,
    );
    code
}

#[unsafe(no_mangle)]
extern "C" fn ferry_dup_fn(_: Ref, _: Ref, _: Ref, old: Ref, new: Ref, flag: Ref, ierror: Ref) {
    new.set(0, old.wide());
    flag.set(0, 1_i32);
    ierror.set_code(0);
}

#[unsafe(no_mangle)]
extern "C" fn ferry_old_dup_fn(_: Ref, _: Ref, _: Ref, old: Ref, new: Ref, flag: Ref, ierror: Ref) {
    new.set(0, old.get::<i32>(0));
    flag.set(0, 1_i32);
    ierror.set_code(0);
}

#[unsafe(no_mangle)]
extern "C" fn ferry_null_copy_fn(_: Ref, _: Ref, _: Ref, _: Ref, _: Ref, flag: Ref, ierror: Ref) {
    flag.set(0, 0_i32);
    ierror.set_code(0);
}

#[unsafe(no_mangle)]
extern "C" fn ferry_null_delete_fn(_: Ref, _: Ref, _: Ref, _: Ref, ierror: Ref) {
    ierror.set_code(0);
}
