//! Describes a failed call and gives it to the right error handler.

use ferry_params::Settings;

use crate::arguments::{Arg, Kind, Passing};
use crate::chapters::tools::events::Event;
use crate::lifecycle;
use crate::objects::errhandlers::{self, Errhandler};
use crate::objects::error_codes;
use crate::prelude::*;

/// An error, as a result.
#[cold]
pub(crate) fn fail<T>(class: ErrorClass, message: impl Into<String>) -> Result<T> {
    Err(Error::new(class, message.into()))
}

/// Fails, with that very code, unless the user's `callback` returned `MPI_SUCCESS`.
pub(crate) fn callback_result(callback: &str, code: c_int) -> Result<()> {
    if code == MPI_SUCCESS { Ok(()) } else { Err(Error::from_callback(code, callback)) }
}

/// Has a bug in Ferry end the job where it shows, with a backtrace. Unwinding would leave the engine
/// half changed, perhaps with a receive posted on a buffer that the caller then takes back.
pub(crate) fn end_job_on_panic() {
    static HOOKED: std::sync::Once = std::sync::Once::new();
    HOOKED.call_once(|| {
        std::panic::set_hook(Box::new(|panic| {
            let rank = lifecycle::rank().map_or(String::new(), |rank| format!(" on rank {rank}"));
            let report = format!("Ferry MPI: a bug in Ferry MPI ends the job{rank}: {panic}\n");
            _ = std::io::Write::write_all(&mut std::io::stderr(), report.as_bytes());
            std::process::abort()
        }));
    });
}

/// Calls the error handler for `error` and, if that returns, gives the code for the C caller.
#[cold]
pub(crate) fn raise(args: Args, error: Error, blamed: Option<Object>) -> c_int {
    let code = error_codes::of(args.face, &error);
    let report = format!("{}: {}", describe(args), error.message);
    if lifecycle::started().is_none() {
        errhandlers::set_initial(&Settings::load().0, None);
    }
    let (object, handler) = handler_for(args, blamed);
    error_codes::remember(code, &report);
    Event::CallFailed(error_codes::to_face(args.face, code)).announce(args.face);
    invoke(args.face, &handler, object, code, &report)
}

/// Does what `handler` says about the error `code` on `object`, and gives the code for the C caller.
pub(crate) fn invoke(
    face: &Face,
    handler: &Errhandler,
    object: Object,
    code: i32,
    report: &str,
) -> c_int {
    match handler {
        Errhandler::Return => error_codes::to_face(face, code),
        Errhandler::User { callback, .. } => callback(object, code),
        Errhandler::Fatal => {
            let status = match error_codes::to_face(face, code) as u8 {
                0 => 1,
                status => status.into(),
            };
            ferry_bootstrap::abort(status, &format!("{report} [{}]", error_codes::name(face, code)))
        }
    }
}

fn handler_for(args: Args, blamed: Option<Object>) -> (Object, Errhandler) {
    use HandleKind::{Comm, File, Session, Win};

    let mut handles = args.given_handles();
    if args.function.name.contains("_create_from_group") || args.function.name == "MPI_Session_init"
    {
        // These calls name the handler of an object that does not exist yet.
        let kind = if args.function.name == "MPI_Session_init" { Session } else { Comm };
        if let Some(handler) = handles.find_map(|handle| errhandlers::get(handle.id()?).ok()) {
            return (Object::null(kind), handler);
        }
    }
    // A file that failed to close is gone, but its handler is still the one to hear of it.
    if let Some(file) = blamed.filter(|object| object.kind == File) {
        return (file, errhandlers::of(file));
    }
    let on_file =
        args.function.name.starts_with("MPI_File_") || args.function.name == "MPI_Register_datarep";
    let subject = blamed.or_else(|| {
        handles.find(|handle| {
            if on_file { handle.kind == File } else { matches!(handle.kind, Comm | Win | Session) }
        })
    });
    let exists =
        |object: &Object| Call::enter(args.face).is_ok_and(|call| call.check(*object).is_ok());
    let object = match subject.filter(exists) {
        // On MPICH a communicator or window that was never given a handler follows MPI_COMM_WORLD's.
        Some(object)
            if args.face.flavor == Flavor::Mpich
                && matches!(object.kind, Comm | Win)
                && errhandlers::is_unset(object) =>
        {
            CommId::WORLD.object()
        }
        Some(object) => object,
        None if on_file => Object::null(File),
        // MPI-4 gives such errors to MPI_COMM_SELF, but older programs expect them at MPI_COMM_WORLD.
        None if matches!(errhandlers::of(CommId::SELF.object()), Errhandler::Fatal) => {
            CommId::WORLD.object()
        }
        None => CommId::SELF.object(),
    };
    (object, errhandlers::of(object))
}

/// The call as the program wrote it, such as `MPI_Barrier(comm=MPI_COMM_NULL)`.
fn describe(args: Args) -> String {
    let inputs = args.iter().filter(|arg| arg.parameter.passing == Passing::Value);
    let list: Vec<_> = inputs.map(|arg| format!("{}={}", arg.parameter.name, value(arg))).collect();
    format!("{}{}({})", args.function.name, if args.wide { "_c" } else { "" }, list.join(", "))
}

fn value(arg: Arg) -> String {
    let name = match arg.parameter.kind {
        Kind::Family(family) => {
            family.to_standard(arg.face, arg.word as i32).and_then(|value| family.name(value))
        }
        // An argument that the call ignores may hold anything, so nothing behind it is read.
        Kind::Handle(kind) => Object::name_of(arg.face, kind, arg.word),
        _ => None,
    };
    match (name, arg.parameter.kind) {
        (Some(name), _) => name.into(),
        (None, Kind::Handle(_)) if arg.word < 0 => format!("{:#x}", arg.word as u32),
        (None, Kind::Handle(_) | Kind::Address) => format!("{:#x}", arg.word),
        (None, _) => arg.word.to_string(),
    }
}
