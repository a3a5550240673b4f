//! Runs calls under `mpiexec --check`, `--profile`, `--shake`, `--with-ft` and their kin, and for a tool that listens to messages.
//!
//! While any of them is on, [`lifecycle::unwatched`](crate::lifecycle::unwatched) gives nothing.
//! That turns every call away from its inlined body, by the test for a running
//! engine that it makes anyway, and brings it here.

mod check;
mod choices;
mod collective;
mod interruption;
mod messages;

use std::sync::atomic::{AtomicBool, Ordering};

use ferry_bootstrap::profile::Profile;
use ferry_engine::{Entered, Outcome, Subject};

use crate::arguments::{Arg, Passing};
use crate::chapters::tools::events::{Event, Message, are_messages_heard};
use crate::prelude::*;

static IS_CHECKING: AtomicBool = AtomicBool::new(false);
static IS_CHOOSING: AtomicBool = AtomicBool::new(false);

/// Starts whatever the parameters ask for, and says whether there is anything.
pub(crate) fn start(engine: &mut Entered) -> bool {
    IS_CHECKING.store(check::start(&engine.settings), Ordering::Relaxed);
    IS_CHOOSING.store(choices::start(engine), Ordering::Relaxed);
    if is_checking() {
        engine.endpoint.job_mut().expect_to_hand_in();
    }
    // Waits must look out for deaths, which their inlined bodies do not.
    engine.survival.keeps_wildcards = true;
    engine.start_profiler() | is_checking() | is_choosing() | engine.endpoint.survives_deaths()
}

/// Called before the engine loses a user. The profile is for [`deliver`], once nobody waits for this rank.
pub(crate) fn conclude(engine: &mut Entered, is_last_user: bool) -> Option<Profile> {
    if is_last_user && is_checking() {
        check::report_leaks(engine);
    }
    engine.profiler().and_then(|(profiler, engine)| profiler.profile(engine))
}

pub(crate) fn deliver(engine: &mut Entered, profile: Option<Profile>) {
    if let Some(profile) = profile {
        engine.endpoint.job_mut().send_profile(&profile);
    }
    engine.endpoint.job().await_watcher();
}

#[inline(always)]
pub(crate) fn around(call: &mut Call, args: Args, body: Body) -> Result<()> {
    call.is_watched = true;
    let timing =
        call.profiler().and_then(|(it, engine)| it.begin_call(engine, args.function.number));
    let checked = |call: &mut Call, args: Args| {
        if is_checking() { check::around(call, args, body) } else { body(call, args) }
    };
    let guarded = |call: &mut Call, args: Args| match call.endpoint.survives_deaths() {
        true => interruption::around(call, args, checked),
        false => checked(call, args),
    };
    let run = |call: &mut Call| {
        if is_choosing() { choices::around(call, args, &guarded) } else { guarded(call, args) }
    };
    let result = if are_messages_heard() { messages::around(call, args, run) } else { run(call) };
    // Most such calls stay outside the engine, and so could not be counted.
    let is_counted = || !matches!(args.function.name, "MPI_Comm_rank" | "MPI_Comm_size");
    if let Some((timing, (profiler, engine))) = timing.filter(|_| is_counted()).zip(call.profiler())
    {
        profiler
            .end_call(engine, timing, (args.function.number, args.function.name), || subject(args));
    }
    result
}

/// `MPI_Free_mem` is about to free this.
pub(crate) fn freeing(address: usize) {
    if let Some(process) = crate::lifecycle::running().filter(|_| is_checking()) {
        check::freeing(&mut process.enter(), address);
    }
}

/// What bodies tell the checks and the tools, which cannot see it in the arguments.
impl Call {
    /// Passes on the outcome of a blocking receive.
    #[inline(always)]
    pub fn note_received(&mut self, comm: CommId, outcome: Outcome) -> Outcome {
        if self.is_watched {
            // First, since it lets other threads in.
            self.note_message(comm, &outcome);
            if is_choosing() {
                let status = outcome.status;
                self.aside(move |entered| choices::received(entered, status));
            }
            if is_checking() {
                let status = Some(outcome.status);
                self.aside(move |_| check::received(status));
            }
        }
        outcome
    }

    /// An operation of a watched call has ended, which may have been a receive.
    #[inline(always)]
    pub fn note_message(&mut self, comm: CommId, outcome: &Outcome) {
        let (face, Status { source, tag, bytes, .. }) = (self.face, outcome.status);
        // Only the outcome of a receive names a source.
        if are_messages_heard() && source >= 0 && outcome.error.is_none() {
            let comm = comm.object().to_integer(face);
            let event = Event::MessageReceived(Message { bytes, peer: source, tag, comm });
            self.aside(move |entered| entered.unlocked(|| event.announce(face)));
        }
    }

    /// A persistent request has been started.
    pub fn note_started(&mut self, id: RequestId) {
        if is_checking() {
            check::started(self, id);
        }
        if are_messages_heard() {
            messages::started(self, id);
        }
    }

    /// The program is being told that a request is complete.
    #[inline(always)]
    pub fn note_completed(&mut self, id: RequestId, outcome: &Outcome) {
        if self.is_watched {
            let (status, is_sound) = (outcome.status, outcome.error.is_none());
            self.aside(move |entered| {
                if is_choosing() {
                    choices::completed(entered, id, status);
                }
                if is_checking() {
                    check::completed(entered, id, is_sound.then_some(status));
                }
            });
        }
    }

    /// The program is given `new` in place of `old`.
    pub fn note_renamed(&mut self, old: RequestId, new: RequestId) {
        if is_checking() {
            check::renamed(old, new);
        }
        if are_messages_heard() {
            messages::renamed(old, new);
        }
    }

    /// The program has given up a request.
    pub fn note_freed(&mut self, id: RequestId) {
        if is_checking() {
            check::freed(id);
        }
        if is_choosing() {
            choices::freed(id);
        }
        if are_messages_heard() {
            messages::freed(id);
        }
    }
}

#[inline(always)]
fn is_checking() -> bool {
    IS_CHECKING.load(Ordering::Relaxed)
}

#[inline(always)]
fn is_choosing() -> bool {
    IS_CHOOSING.load(Ordering::Relaxed)
}

fn subject(args: Args) -> Subject {
    let values = args.iter().filter(|arg| arg.parameter.passing == Passing::Value);
    let number = |arg: Arg| {
        let name = arg.parameter.name;
        let is_shown = name.ends_with("tag")
            || matches!(name, "dest" | "source" | "root" | "rank" | "target_rank");
        let value = is_shown.then(|| In::<i32>::new(arg).get().ok())??;
        (value >= 0).then_some((name, value))
    };
    Subject { comm: args.comm(), numbers: values.filter_map(number).collect() }
}
