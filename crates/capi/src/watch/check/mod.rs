//! `mpiexec --check`: looks at each call before and after its body, and reports faults of the program.
//!
//! A report changes neither what the call does nor what it returns.

mod buffers;
mod collectives;
mod epochs;
mod exposed;
mod leaks;
mod requests;
mod sides;
mod types;

use ferry_bootstrap::finding::Finding;
use ferry_bootstrap::stack::Site;
use ferry_engine::{Endpoint, Engine, Mode};
use ferry_params::{Settings, observe};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use self::buffers::Transfer;
use self::requests::Key;
use self::sides::Sides;
use crate::prelude::*;

/// The calls after which a one-sided call's buffers are the program's again.
const COMPLETING: [&str; 4] = ["fence", "complete", "unlock", "flush"];
/// The calls at which other ranks may next touch a window's memory, or have last done so.
const EXPOSING: [&str; 5] = ["fence", "post", "wait", "detach", "free"];
const SYNCHRONISING: [&str; 9] =
    ["post", "start", "complete", "wait", "test", "lock", "unlock", "flush", "sync"];

/// Taken only by a thread that has the engine, and never held across a body.
static CHECKER: Mutex<Option<Checker>> = Mutex::new(None);

struct Checker {
    kinds: Kinds,
    requests: requests::Requests,
    handles: leaks::Handles,
    counts: collectives::Counts,
    epochs: epochs::Epochs,
    exposed: exposed::Exposed,
    /// From a blocking receive's body to the check that follows it.
    received: Option<Status>,
}

/// The checks that the parameters leave on.
#[derive(Clone, Copy)]
struct Kinds {
    types: bool,
    buffers: bool,
    windows: bool,
    leaks: bool,
    buffering: bool,
}

/// A call, and where the program made it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Caller {
    function: &'static str,
    site: Site,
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
            windows: settings.get(&observe::CHECK_WINDOWS),
            leaks: settings.get(&observe::CHECK_LEAKS),
            buffering: settings.get(&observe::CHECK_BUFFERING),
        },
        requests: Default::default(),
        handles: Default::default(),
        counts: Default::default(),
        epochs: Default::default(),
        exposed: Default::default(),
        received: None,
    });
    true
}

#[inline(never)]
pub(super) fn around(call: &mut Call, args: Args, body: Body) -> Result<()> {
    let kinds = checker().kinds;
    // First, since it looks at what the program has just freed.
    let window = checker().before_window_call(call, args);
    let sides = Sides::of(call, args);
    let transfer = Transfer::of(call, args, sides.as_ref());
    if kinds.buffers && !transfer.is_persistent {
        checker().requests.check_overlap(call, &transfer, || Caller::of(args));
    }
    if kinds.types {
        if let Some(sides) = &sides {
            let number = checker().counts.next(call, args, sides.comm);
            collectives::compare(call, args, sides, number);
        }
        types::compare_access(call, args, &transfer);
        call.standard.signature =
            transfer.sent.first().filter(|_| transfer.is_message).map_or(0, types::signature);
    }
    if kinds.buffering {
        call.standard.mode = Mode::Unbuffered;
    }
    let given = leaks::freeable(args);
    let result = match window.filter(|_| kinds.windows && args.function.name == "MPI_Win_fence") {
        Some(window) => epochs::around_fence(call, args, window, body),
        None => body(call, args),
    };

    let mut checker = checker();
    let received = checker.received.take();
    match &result {
        Ok(()) => {
            received
                .inspect(|&status| types::compare(call, status, &transfer, || Caller::of(args)));
            checker.handles.note(call, args, given);
            checker.note_windows(call, args, window);
            checker.note_operation(call, args, transfer);
        }
        Err(error) => report_access(call, args, error),
    }
    result
}

impl Checker {
    /// Gives the window, if this is a call on one other than an access.
    fn before_window_call(&mut self, engine: &mut Engine, args: Args) -> Option<WinId> {
        let name = args.function.name.strip_prefix("MPI_Win_")?;
        let window = args.given_handles().find_map(Object::id)?;
        let is = |verbs: &[&str]| name.split('_').next().is_some_and(|verb| verbs.contains(&verb));
        if is(&EXPOSING) {
            let base = args.named(&["base"]).map(|arg| arg.word as usize);
            self.exposed.check(engine, window, base, Caller::of(args));
        }
        // Before the call, after which other ranks may write to a buffer that lies in the window.
        if is(&COMPLETING) || name == "free" {
            let pending = self.epochs.take_pending(window, args.value(&["rank"]));
            pending.into_iter().for_each(|key| self.requests.give_back(engine, key));
        }
        if is(&SYNCHRONISING) {
            self.epochs.synchronise(window);
        }
        Some(window)
    }

    /// Takes note of the windows and the memory that a successful call has made and given up.
    fn note_windows(
        &mut self,
        engine: &mut Engine,
        args: Args,
        given: Option<WinId>,
    ) -> Option<()> {
        let made = args.function.makes_object.then(|| args.new_object()?.id()).flatten();
        made.inspect(|&new| {
            self.epochs.add(engine, new, args.comm().filter(|_| self.kinds.windows))
        });
        let (window, base) = (made.or(given)?, args.named(&["base"]).map(|arg| arg.word as usize));
        match args.function.name {
            "MPI_Win_create" | "MPI_Win_attach" if self.kinds.windows => {
                let end = base?.checked_add_signed(args.value(&["size"])?)?;
                self.exposed.add(engine, window, base?..end, Caller::of(args));
            }
            "MPI_Win_detach" => self.exposed.remove(window, base),
            "MPI_Win_free" => {
                self.exposed.remove(window, None);
                self.epochs.remove(engine, window);
            }
            _ => {}
        }
        Some(())
    }

    /// Takes note of the operation that a successful call has left pending, or has ended.
    fn note_operation(&mut self, engine: &mut Engine, args: Args, transfer: Transfer) {
        let (name, request) = (args.function.name, requests::made_by(engine, args));
        let split = |ending| name.ends_with(ending).then(|| args.value(&["fh"]).map(Key::Split))?;
        split("_end").inspect(|&key| self.requests.give_back(engine, key));
        if let Some(key) = self.epochs.access(engine, args, request).or(request).or(split("_begin"))
        {
            self.requests.note(key, Caller::of(args), transfer, self.kinds);
        }
    }
}

pub(super) fn freeing(engine: &mut Engine, address: usize) {
    checker().exposed.freeing(
        engine,
        address,
        Caller { function: "MPI_Free_mem", site: Site::here() },
    );
}

pub(super) fn received(status: Option<Status>) {
    checker().received = status;
}

pub(super) fn started(engine: &mut Engine, id: RequestId) {
    let checker = &mut *checker();
    checker.requests.start(engine, Key::Request(id), checker.kinds);
}

/// There is no status if the operation failed.
pub(super) fn completed(engine: &mut Engine, id: RequestId, status: Option<Status>) {
    checker().requests.complete(engine, id, status);
}

pub(super) fn renamed(old: RequestId, new: RequestId) {
    let checker = &mut *checker();
    checker.requests.rename(Key::Request(old), Key::Request(new), checker.kinds);
}

pub(super) fn freed(id: RequestId) {
    checker().requests.forget(Key::Request(id));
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
        _ if args.position("target_disp").is_none() => return,
        ErrorClass::RmaSync => "access outside an epoch",
        ErrorClass::RmaRange | ErrorClass::Disp => "access outside the window",
        _ => return,
    };
    Caller::of(args).report(&mut engine.endpoint, fault, error.message.clone());
}

fn checker() -> MappedMutexGuard<'static, Checker> {
    MutexGuard::map(CHECKER.lock(), |checker| checker.as_mut().expect("checks have been started"))
}

impl Caller {
    fn of(args: Args) -> Self {
        Self { function: args.function.name, site: Site::here() }
    }

    fn report(&self, endpoint: &mut Endpoint, fault: &str, detail: String) {
        endpoint.job_mut().report(Finding {
            title: format!("{fault} in {self}"),
            detail,
            is_error: true,
        });
    }
}

impl std::fmt::Display for Caller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at {}", self.function, self.site)
    }
}
