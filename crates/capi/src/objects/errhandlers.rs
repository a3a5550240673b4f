//! Error handlers, and which object has which.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use ferry_engine::{Table, key};
use ferry_params::{Settings, launch};
use parking_lot::Mutex;

use crate::prelude::*;

key!(pub(crate) ErrhandlerId);

pub(crate) const ERRORS_ARE_FATAL: ErrhandlerId = ErrhandlerId::from_bits(1);
pub(crate) const ERRORS_ABORT: ErrhandlerId = ErrhandlerId::from_bits(2);
pub(crate) const ERRORS_RETURN: ErrhandlerId = ErrhandlerId::from_bits(3);

#[derive(Clone)]
pub(crate) enum Errhandler {
    /// Ends the job. `MPI_ERRORS_ABORT` does too, as `MPI_Abort` on any communicator does.
    Fatal,
    Return,
    /// Calls the program, in whichever language, with the object and the standard's error code.
    User {
        kind: HandleKind,
        /// Gives the code, in the face's numbers, as the program left it: a handler may clear it.
        callback: Arc<dyn Fn(Object, i32) -> c_int + Send + Sync>,
    },
}

/// A handler, which lives while a handle or an object refers to it.
pub(crate) struct Counted {
    handler: Errhandler,
    references: usize,
}

struct Registry {
    handlers: Table<ErrhandlerId, Counted>,
    /// By [`Object::slot`].
    assigned: BTreeMap<(HandleKind, usize), ErrhandlerId>,
}

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(|| {
    let mut handlers = Table::default();
    for handler in [Errhandler::Fatal, Errhandler::Fatal, Errhandler::Return] {
        handlers.insert(Counted { handler, references: 1 });
    }
    Mutex::new(Registry { handlers, assigned: BTreeMap::new() })
});

pub(crate) fn create(handler: Errhandler) -> Result<ErrhandlerId> {
    REGISTRY.lock().handlers.try_insert(Counted { handler, references: 1 })
}

pub(crate) fn get(id: ErrhandlerId) -> Result<Errhandler> {
    Ok(REGISTRY.lock().counted(id)?.handler.clone())
}

/// Gives up one handle.
pub(crate) fn free(id: ErrhandlerId) -> Result<()> {
    REGISTRY.lock().release(id)
}

/// The handler of `object`.
pub(crate) fn of(object: Object) -> Errhandler {
    let mut registry = REGISTRY.lock();
    let id = registry.id_of(object);
    registry.counted(id).map_or(Errhandler::Fatal, |counted| counted.handler.clone())
}

/// Whether `object` has only the default handler, which neither it nor its parents were ever given.
pub(crate) fn is_unset(object: Object) -> bool {
    !REGISTRY.lock().assigned.contains_key(&object.slot())
}

/// A new handle to the handler of `object`.
pub(crate) fn share(object: Object) -> Result<ErrhandlerId> {
    let mut registry = REGISTRY.lock();
    let id = registry.id_of(object);
    registry.counted(id)?.references += 1;
    Ok(id)
}

pub(crate) fn assign(object: Object, id: ErrhandlerId) -> Result<()> {
    REGISTRY.lock().assign(object, id)
}

/// Gives the predefined communicators the handler that the job was launched with.
pub(crate) fn set_initial(settings: &Settings, parent: Option<CommId>) {
    let id = match settings.get(&launch::INITIAL_ERRHANDLER) {
        "mpi_errors_abort" => Some(ERRORS_ABORT),
        "mpi_errors_return" => Some(ERRORS_RETURN),
        _ => None,
    };
    let comms = [CommId::WORLD, CommId::SELF].into_iter().chain(parent).map(Handle::object);
    let mut registry = REGISTRY.lock();
    for object in comms.chain([Object::null(HandleKind::Session)]) {
        match id {
            Some(id) => {
                registry.assign(object, id).expect("a predefined handler suits every object")
            }
            None => registry.unassign(object),
        }
    }
}

/// Gives the communicator, window, file or session that a call has just made its first handler.
pub(crate) fn inherit(args: Args, new: Object) {
    use HandleKind::{Comm, File, Session, Win};

    if !matches!(new.kind, Comm | File | Session | Win) {
        return;
    }
    let given = |kind| args.given_handles().find(|given| given.kind == kind);
    let mut registry = REGISTRY.lock();
    let id = match (given(HandleKind::Errhandler).and_then(Object::id), new.kind) {
        (Some(id), _) => id,
        (None, Comm) => {
            let parent = given(Comm).unwrap_or(CommId::SELF.object());
            let Some(&id) = registry.assigned.get(&parent.slot()) else {
                return registry.unassign(new);
            };
            id
        }
        (None, Win) => return registry.unassign(new),
        (None, kind) => registry.id_of(Object::null(kind)),
    };
    if registry.assign(new, id).is_err() {
        registry.assign(new, ERRORS_ARE_FATAL).expect("a predefined handler suits every object");
    }
}

impl Registry {
    fn counted(&mut self, id: ErrhandlerId) -> Result<&mut Counted> {
        self.handlers
            .get_mut(id)
            .ok_or_else(|| Error::new(ErrorClass::Errhandler, "the error handler was freed"))
    }

    fn id_of(&self, object: Object) -> ErrhandlerId {
        let default =
            if object.kind == HandleKind::File { ERRORS_RETURN } else { ERRORS_ARE_FATAL };
        self.assigned.get(&object.slot()).copied().unwrap_or(default)
    }

    fn assign(&mut self, object: Object, id: ErrhandlerId) -> Result<()> {
        let counted = self.counted(id)?;
        if let Errhandler::User { kind, .. } = counted.handler
            && kind != object.kind
        {
            let message = format!(
                "the error handler was made for an MPI_{kind:?}, not an MPI_{:?}",
                object.kind
            );
            return fail(ErrorClass::Errhandler, message);
        }
        counted.references += 1;
        self.unassign(object);
        self.assigned.insert(object.slot(), id);
        Ok(())
    }

    fn unassign(&mut self, object: Object) {
        if let Some(old) = self.assigned.remove(&object.slot()) {
            // A program that freed its handle twice has already taken this reference.
            _ = self.release(old);
        }
    }

    fn release(&mut self, id: ErrhandlerId) -> Result<()> {
        let counted = self.counted(id)?;
        if matches!(counted.handler, Errhandler::User { .. }) {
            counted.references -= 1;
            if counted.references == 0 {
                self.handlers.remove(id);
            }
        }
        Ok(())
    }
}
