//! `mpiexec --shake`, `--record` and `--replay`: takes over the choices that the standard leaves to the library.
//!
//! A call whose outcome depends on timing gets a number, and is then narrowed to one outcome before its body runs:
//! a wildcard becomes a rank, and all requests but the chosen are hidden. A record holds those outcomes. Whether a
//! send is buffered and whether a collective synchronises follow from the seed alone.

mod completions;
mod shaker;
mod wildcards;

use std::collections::BTreeMap;
use std::path::Path;

use ferry_bootstrap::choices::{Choice, Record};
use ferry_engine::{Engine, Mode};
use ferry_params::observe;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use self::shaker::Shaker;
pub(super) use self::wildcards::{completed, freed, received};
use super::collective::flow_of;
use crate::prelude::*;

/// The checks and the body.
type Rest<'a> = &'a dyn Fn(&mut Call, Args) -> Result<()>;

/// Taken only by a thread that has the engine, and never held across a wait.
static CHOOSER: Mutex<Option<Chooser>> = Mutex::new(None);

struct Chooser {
    shaker: Option<Shaker>,
    is_recording: bool,
    /// What is left to replay.
    script: BTreeMap<u64, Choice>,
    /// How many calls have had a choice.
    calls: u64,
    open: wildcards::Open,
}

/// One call that has a choice.
struct Turn {
    number: u64,
    plan: Plan,
}

enum Plan {
    /// Timing and the seed decide.
    Free,
    /// In the recorded run it found nothing, or never ended.
    Nothing,
    Follow(Choice),
}

/// Says whether the parameters ask for any of this.
pub(super) fn start(Engine { settings, endpoint, .. }: &mut Engine) -> bool {
    let job = endpoint.job_mut();
    let is_first_job = job.parent_port().is_none();
    let [recorded, replayed] = [&observe::RECORD, &observe::REPLAY]
        .map(|it| Some(settings.get(it)).filter(|it| !it.is_empty() && is_first_job));
    let record = replayed.as_ref().map(|path| {
        let record =
            Record::load(Path::new(path), Some(job.rank())).and_then(|record| match record.ranks {
                Some(ranks) if ranks != job.size() => Err(format!(
                    "cannot replay {path}: it is of {ranks} ranks, and this job has {}",
                    job.size()
                )),
                _ => Ok(record),
            });
        record.unwrap_or_else(|problem| ferry_bootstrap::abort(1, &format!("MPI_Init: {problem}")))
    });
    let seed = match &record {
        Some(record) => record.seed,
        None => u64::try_from(settings.get(&observe::SHAKE)).ok(),
    };
    if recorded.is_some() {
        job.begin_record(seed);
    }
    let is_wanted = seed.is_some() || recorded.is_some() || record.is_some();
    *CHOOSER.lock() = is_wanted.then(|| Chooser {
        shaker: seed.map(|seed| Shaker::new(seed, job.rank())),
        is_recording: recorded.is_some(),
        script: record.unwrap_or_default().choices,
        calls: 0,
        open: Default::default(),
    });
    is_wanted
}

#[inline(never)]
pub(super) fn around(call: &mut Call, args: Args, rest: Rest) -> Result<()> {
    shake(call, args)?;
    match args.function.name {
        "MPI_Start" | "MPI_Startall" => wildcards::start(call, args, rest),
        "MPI_Iprobe" | "MPI_Improbe" => wildcards::poll(call, args, rest),
        name if completions::has_choice(name) => completions::around(call, args, rest),
        _ if args.value(&["source"]) == Some(MPI_ANY_SOURCE) => {
            wildcards::receive(call, args, rest)
        }
        _ => rest(call, args),
    }
}

/// Delays a send or a collective, and decides whether it waits for the other ranks.
fn shake(call: &mut Call, args: Args) -> Result<()> {
    let is_send = args.position("dest").is_some()
        && args.position("tag").or(args.position("sendtag")).is_some();
    let collective = flow_of(args).and(args.comm()).and_then(|id| Some((id, call.comms.get(id)?)));
    if !is_send && collective.is_none() {
        return Ok(());
    }
    let (delay, barrier) = {
        let Some(shaker) = &mut chooser().shaker else { return Ok(()) };
        // Processes of other jobs may not be shaken.
        let is_ours = |comm: &ferry_engine::Communicator| {
            comm.local.iter().chain(comm.remote.iter()).all(|it| !call.is_outsider(it))
        };
        let blocking = collective.filter(|(_, comm)| !args.function.makes_request && is_ours(comm));
        let barrier =
            blocking.filter(|&(id, comm)| shaker.synchronises(id, comm.context)).map(|(id, _)| id);
        if is_send && !shaker.buffers() {
            call.standard.mode = Mode::Unbuffered;
        }
        (shaker.delay(), barrier)
    };
    shaker::linger(call, delay, |_| false);
    barrier.map_or(Ok(()), |comm| call.barrier(comm))
}

impl Turn {
    fn next() -> Self {
        let chooser = &mut *chooser();
        let number = chooser.calls;
        chooser.calls += 1;
        let plan = match chooser.script.remove(&number) {
            Some(choice) => Plan::Follow(choice),
            None if chooser.script.is_empty() => Plan::Free,
            None => Plan::Nothing,
        };
        Self { number, plan }
    }

    /// Gives up the replay, whose next choice does not fit this call.
    fn stray(&mut self, engine: &mut Engine, args: Args) {
        (self.plan, chooser().script) = (Plan::Free, BTreeMap::new());
        let job = engine.endpoint.job_mut();
        job.warn_once(&format!(
            "rank {} no longer follows the record: its choice {} does not fit {} at {}",
            job.rank(),
            self.number,
            args.function.name,
            ferry_bootstrap::stack::Site::here(),
        ));
    }

    fn record(&self, engine: &mut Engine, choice: &Choice) {
        let chooser = &mut *chooser();
        if chooser.is_recording {
            // What these have got has left the other messages to this call.
            chooser.open.record_matched(engine);
            engine.endpoint.job_mut().record(self.number, choice);
        }
    }
}

fn chooser() -> MappedMutexGuard<'static, Chooser> {
    MutexGuard::map(CHOOSER.lock(), |chooser| chooser.as_mut().expect("choosing has been started"))
}

/// Ends a poll as one that has found nothing.
fn find_nothing(call: &mut Call, args: Args) -> Result<()> {
    call.poll_for(|_| None::<()>);
    let result = |name| args.named(&[name]).filter(|arg| arg.word != 0);
    ["flag", "outcount"]
        .into_iter()
        .filter_map(result)
        .for_each(|arg| Out::<usize>::new(arg).set(0));
    result("index").inspect(|&arg| Out::<i32>::new(arg).set(MPI_UNDEFINED));
    result("message").inspect(|&arg| Out::<MessageId>::new(arg).set_null());
    Ok(())
}
