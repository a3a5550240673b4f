//! Runs a body: enters the engine, and hands failures to the error handler.

use std::ops::{Deref, DerefMut};

use ferry_engine::{Buffer, Engine, Entered, Manner, Mode, Process};

use crate::arguments::Accept;
use crate::failure;
use crate::lifecycle;
use crate::objects::{errhandlers, sessions};
use crate::prelude::*;
use crate::watch;

/// A function's body, behind the checks of its arguments.
pub(crate) type Body = fn(&mut Call, Args) -> Result<()>;

/// A call in progress, inside the engine.
pub(crate) struct Call {
    entered: Entered<'static>,
    pub face: &'static Face,
    /// Whose error handler hears of a failure, if not that of the call's own arguments.
    pub blamed: Option<Object>,
    /// Whether it is being checked, profiled or heard by a tool.
    pub is_watched: bool,
    /// How its standard sends go, which the checks and `--shake` change.
    pub standard: Manner,
}

impl Call {
    /// Enters the engine, which must be running.
    #[inline(always)]
    pub fn enter(face: &'static Face) -> Result<Self> {
        Ok(Self::within(lifecycle::process()?.enter(), face))
    }

    #[inline(always)]
    fn within(entered: Entered<'static>, face: &'static Face) -> Self {
        Self { entered, face, blamed: None, is_watched: false, standard: Mode::Standard.into() }
    }

    /// Checks an address, a count and a datatype that together describe data to move.
    #[inline(always)]
    pub fn buffer(&self, data: Data) -> Result<Buffer> {
        let count = data.count.get()?;
        match data.datatype.get() {
            Ok(datatype) => self.buffer_of(data.address, count, datatype),
            // MPICH lets an empty message go without a datatype.
            Err(_) if count == 0 && matches!(data.datatype.accept(), Ok(None::<TypeId>)) => {
                Ok(Buffer::empty())
            }
            Err(error) => Err(error),
        }
    }

    /// How this call sends in `mode`.
    #[inline(always)]
    pub fn manner(&self, mode: Mode) -> Manner {
        if mode == Mode::Standard { self.standard } else { Manner { mode, ..self.standard } }
    }

    /// As [`Self::buffer`], for calls whose parameters do not stand in a row.
    #[inline(always)]
    pub fn buffer_of(&self, address: Address, count: usize, datatype: TypeId) -> Result<Buffer> {
        if address.is(MPI_IN_PLACE) {
            return Err(not_in_place(address.name()));
        }
        // SAFETY: the C caller lends this memory until the operation completes.
        unsafe { self.entered.buffer(address.pointer(), count, datatype, self.call_name) }
    }

    /// Fails unless `object` exists.
    #[inline(always)]
    pub fn check(&self, object: Object) -> Result<()> {
        match object.id() {
            Some(id) => self.comm(id).map(drop),
            None => Self::check_any(self, object),
        }
    }

    fn check_any(engine: &Engine, object: Object) -> Result<()> {
        let Object { kind, bits } = object;
        match kind {
            _ if object.is_null() => {
                fail(kind.error(), format!("the handle is {}", object.name().unwrap_or("null")))
            }
            HandleKind::Session => sessions::info(SessionId::from_bits(bits)).map(drop),
            HandleKind::Win => engine.windows.get(WinId::from_bits(bits)).map(drop),
            HandleKind::File => crate::objects::files::get(FileId::from_bits(bits)).map(drop),
            HandleKind::Datatype => engine.type_entry(TypeId::from_bits(bits)).map(drop),
            _ => fail(kind.error(), format!("there is no such MPI_{kind:?}")),
        }
    }

    /// Sends this call's error to the handler of the communicator of `request`, which must exist.
    #[inline(always)]
    pub fn blame_request(&mut self, request: RequestId) -> Result<()> {
        self.blamed = Some(self.endpoint.request(request)?.comm.object());
        Ok(())
    }

    /// Sends this call's error to the handler of `object`, and not to that of the call's own arguments.
    #[inline(always)]
    pub fn blame(&mut self, object: impl Handle) {
        self.blamed = Some(object.object());
    }
}

#[cold]
fn not_in_place(name: &str) -> Error {
    Error::new(ErrorClass::Buffer, format!("{name} may not be MPI_IN_PLACE"))
}

impl Deref for Call {
    type Target = Entered<'static>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.entered
    }
}

impl DerefMut for Call {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.entered
    }
}

/// Runs an ordinary body.
#[inline(never)]
pub(crate) fn run(args: Args, body: Body) -> c_int {
    let code = match lifecycle::unwatched() {
        Some(process) => run_inline(process, args, body),
        None => run_watched(args, body),
    };
    if code == MPI_SUCCESS && args.function.makes_object {
        bequeath(args);
    }
    code
}

/// Runs a body while calls are checked or profiled, or fails because the engine is not running.
#[inline(never)]
pub(crate) fn run_watched(args: Args, body: Body) -> c_int {
    match lifecycle::process() {
        Ok(process) => run_inline(process, args, |call, args| watch::around(call, args, body)),
        Err(error) => failure::raise(args, error, None),
    }
}

#[inline(always)]
fn run_inline(
    process: &'static Process,
    args: Args,
    body: impl FnOnce(&mut Call, Args) -> Result<()>,
) -> c_int {
    attempt(process, args, body)
        .map_or_else(|(error, blamed)| failure::raise(args, error, blamed), |()| MPI_SUCCESS)
}

/// Runs a body inside the engine. A failure comes back with whose handler is to hear of it, since
/// that runs with the engine free.
#[inline(always)]
pub(crate) fn attempt(
    process: &'static Process,
    args: Args,
    body: impl FnOnce(&mut Call, Args) -> Result<()>,
) -> Result<(), (Error, Option<Object>)> {
    let entered = if args.function.is_local { process.enter_locally() } else { process.enter() };
    let mut call = Call::within(entered, args.face);
    call.call_name = &args.function.name;
    let room =
        if args.function.makes_request { call.endpoint.check_room_for_request() } else { Ok(()) };
    let result = room.and_then(
        #[inline(always)]
        |()| body(&mut call, args),
    );
    let Call { entered, blamed, .. } = call;
    if let Err(error) = result {
        std::hint::cold_path();
        if args.function.is_local {
            entered.end_local_call()
        } else {
            drop(entered)
        }
        return Err((error, blamed));
    } else if args.function.is_local {
        entered.end_local_call()
    } else if args.function.is_hot {
        entered.end_call()
    } else {
        drop(entered)
    }
    Ok(())
}

/// Runs a body that does not need the engine.
pub(crate) fn run_anytime(args: Args, body: fn(Args) -> Result<()>) -> c_int {
    failure::end_job_on_panic();
    match body(args) {
        Ok(()) => {
            bequeath(args);
            MPI_SUCCESS
        }
        Err(error) => failure::raise(args, error, None),
    }
}

/// Gives the object that a call has made, if any, what it inherits from the call's arguments.
fn bequeath(args: Args) {
    // The parent communicator is the same one each time, and keeps the handler that it was given.
    if let Some(new) = args.new_object().filter(|_| args.function.name != "MPI_Comm_get_parent") {
        errhandlers::inherit(args, new);
        sessions::inherit(args, new);
        note_origin(args, new);
    }
}

fn note_origin(args: Args, new: Object) {
    let (HandleKind::Comm | HandleKind::Win, Some(process)) = (new.kind, lifecycle::running())
    else {
        return;
    };
    let (name, parent) = (args.function.name, args.comm());
    let mut engine = process.enter_locally();
    if let Some(comm) = new.id() {
        engine.note_origin(comm, name, parent);
    } else if let Some(origin) = parent.and_then(|parent| engine.window_origin(name, parent)) {
        engine.windows[WinId::from_bits(new.bits)].origin = Some(origin);
    }
    engine.end_local_call();
}
