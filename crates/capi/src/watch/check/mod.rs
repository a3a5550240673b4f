//! `mpiexec --check`: looks at each call before and after its body, and reports faults of the program.
//!
//! A report changes neither what the call does nor what it returns.

mod buffers;
mod leaks;
mod requests;
mod types;

use ferry_bootstrap::finding::Finding;
use ferry_bootstrap::stack;
use ferry_engine::{Endpoint, Engine, Manner, Mode};
use ferry_params::{Settings, observe};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use self::buffers::Transfer;
use super::position;
use crate::prelude::*;

/// Taken only by a thread that has the engine, and never held across a body.
static CHECKER: Mutex<Option<Checker>> = Mutex::new(None);

struct Checker {
    kinds: Kinds,
    requests: requests::Requests,
    handles: leaks::Handles,
    /// From a blocking receive's body to the check that follows it.
    received: Option<Status>,
}

/// The checks that the parameters leave on.
#[derive(Clone, Copy)]
struct Kinds {
    types: bool,
    buffers: bool,
    leaks: bool,
    buffering: bool,
}

/// A call, and where the program made it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Site {
    function: &'static str,
    stack: Vec<usize>,
}

/// Says whether the parameters ask for checks.
pub(super) fn start(settings: &Settings) -> bool {
    if !settings.get(&observe::CHECK) {
        return false;
    }
    *CHECKER.lock() = Some(Checker {
        kinds: Kinds {
            types: settings.get(&observe::CHECK_TYPES),
            buffers: settings.get(&observe::CHECK_BUFFERS),
            leaks: settings.get(&observe::CHECK_LEAKS),
            buffering: settings.get(&observe::CHECK_BUFFERING),
        },
        requests: Default::default(),
        handles: Default::default(),
        received: None,
    });
    true
}

#[inline(never)]
pub(super) fn around(call: &mut Call, args: Args, body: Body) -> Result<()> {
    let kinds = checker().kinds;
    let transfer = Transfer::of(call, args);
    if kinds.buffers && !transfer.is_persistent {
        checker().requests.check_overlap(call, &transfer, || Site::of(args));
    }
    if kinds.types {
        types::compare_collective(call, args);
    }
    let given = leaks::freeable(args);
    call.standard = Manner {
        mode: if kinds.buffering { Mode::Unbuffered } else { Mode::Standard },
        signature: transfer.sent.as_ref().filter(|_| kinds.types).map_or(0, types::signature),
    };
    let result = body(call, args);

    let mut checker = checker();
    let received = checker.received.take();
    match &result {
        Ok(()) => {
            if let (Some(status), Some(into)) = (received, &transfer.received) {
                types::compare(call, status, into, &transfer.comm_label, || Site::of(args));
            }
            checker.handles.note(call, args, given);
            checker.requests.note(call, args, transfer, kinds);
        }
        Err(error) => report_access(call, args, error),
    }
    result
}

pub(super) fn received(status: Option<Status>) {
    checker().received = status;
}

pub(super) fn started(engine: &mut Engine, id: RequestId) {
    let checker = &mut *checker();
    checker.requests.start(engine, id, checker.kinds);
}

/// There is no status if the operation failed.
pub(super) fn completed(engine: &mut Engine, id: RequestId, status: Option<Status>) {
    checker().requests.complete(engine, id, status);
}

pub(super) fn renamed(old: RequestId, new: RequestId) {
    let checker = &mut *checker();
    checker.requests.rename(old, new, checker.kinds);
}

pub(super) fn freed(id: RequestId) {
    checker().requests.forget(id);
}

pub(super) fn report_leaks(engine: &mut Engine) {
    let checker = &mut *checker();
    if checker.kinds.leaks {
        leaks::report(engine, checker.requests.leaked().chain(checker.handles.leaked()));
    }
}

/// The engine always refuses such an access, but a program may ignore the error.
fn report_access(engine: &mut Engine, args: Args, error: &Error) {
    let fault = match error.class {
        _ if position(args, "target_disp").is_none() => return,
        ErrorClass::RmaSync => "access outside an epoch",
        ErrorClass::RmaRange | ErrorClass::Disp => "access outside the window",
        _ => return,
    };
    Site::of(args).report(&mut engine.endpoint, fault, error.message.clone());
}

fn checker() -> MappedMutexGuard<'static, Checker> {
    MutexGuard::map(CHECKER.lock(), |checker| checker.as_mut().expect("checks have been started"))
}

impl Site {
    fn of(args: Args) -> Self {
        Self { function: args.function.name, stack: stack::capture() }
    }

    fn report(&self, endpoint: &mut Endpoint, fault: &str, detail: String) {
        endpoint.job_mut().report(Finding {
            title: format!("{fault} in {self}"),
            detail,
            is_error: true,
        });
    }
}

impl std::fmt::Display for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at {}", self.function, stack::mark(&stack::frames(&self.stack)))
    }
}
