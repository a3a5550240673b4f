//! Which sender a receive or a probe from `MPI_ANY_SOURCE` gets, and when a probe first finds one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ferry_bootstrap::choices::Choice;
use ferry_engine::{
    ANY_SOURCE, Buffer, Context, Engine, Envelope, Receive, Request, Source, State, Work,
};
use smallvec::SmallVec;

use super::{Plan, Rest, Turn, chooser, find_nothing, shaker};
use crate::prelude::*;

/// How many of the oldest unmatched messages are looked at for senders.
const MOST_MESSAGES: usize = 1024;
/// How many of the oldest open wildcards are looked at before each record.
const MOST_OPEN: usize = 64;
/// No message has it.
const SILENT_CONTEXT: Context = 0;

/// The wildcards whose senders are yet to be recorded.
#[derive(Default)]
pub(super) struct Open {
    requests: BTreeMap<u64, RequestId>,
    numbers: HashMap<RequestId, u64>,
    /// That of a blocking exchange.
    current: Option<u64>,
    /// What the persistent receives that have been narrowed were made for.
    narrowed: HashMap<RequestId, Source>,
}

/// A receive or a probe, as the program has asked for it.
#[derive(Clone, Copy)]
struct Wanted {
    comm: CommId,
    from: Source,
}

impl Open {
    pub fn record_matched(&mut self, engine: &mut Engine) {
        let status_of = |&id: &RequestId| {
            let request = engine.endpoint.requests().get(id)?;
            let is_under_way = matches!(&request.work, Work::Receive(it) if it.is_under_way());
            (request.state == State::Complete || is_under_way)
                .then_some((id, request.outcome.status))
        };
        let matched: Vec<_> =
            self.requests.values().take(MOST_OPEN).filter_map(status_of).collect();
        matched.into_iter().for_each(|(id, status)| self.close(engine, id, status));
    }

    fn add(&mut self, number: u64, id: RequestId) {
        self.requests.insert(number, id);
        self.numbers.insert(id, number);
    }

    fn remove(&mut self, id: RequestId) -> Option<u64> {
        self.numbers.remove(&id).inspect(|number| _ = self.requests.remove(number))
    }

    fn close(&mut self, engine: &mut Engine, id: RequestId, status: Status) {
        self.remove(id).inspect(|&number| record_status(engine, number, status));
    }
}

fn record_status(engine: &mut Engine, number: u64, status: Status) {
    match status {
        Status { cancelled: true, .. } => {
            engine.endpoint.job_mut().record(number, &Choice::Cancelled)
        }
        Status { source: source @ 0.., .. } => {
            engine.endpoint.job_mut().record(number, &Choice::Source(source))
        }
        _ => {}
    }
}

pub(in crate::watch) fn received(engine: &mut Engine, status: Status) {
    chooser().open.current.take().inspect(|&number| record_status(engine, number, status));
}

pub(in crate::watch) fn completed(engine: &mut Engine, id: RequestId, status: Status) {
    chooser().open.close(engine, id, status);
}

pub(in crate::watch) fn freed(id: RequestId) {
    let open = &mut chooser().open;
    open.remove(id);
    open.narrowed.remove(&id);
}

/// Any call with a wildcard for its source, but for those that poll.
pub(super) fn receive(call: &mut Call, args: Args, rest: Rest) -> Result<()> {
    let (name, wanted) = (args.function.name, Wanted::of(call, args));
    let Some(wanted) = wanted.filter(|_| !name.ends_with("_init")) else { return rest(call, args) };
    let mut turn = Turn::next();
    // An exchange must send before it waits.
    let waits = matches!(name, "MPI_Recv" | "MPI_Probe" | "MPI_Mprobe");
    let choice = wanted.choose(call, args, &mut turn, waits)?;
    if let Some(choice) = &choice {
        turn.record(call, choice);
        let narrow = wanted.narrow(call, choice);
        let request = args.named(&["request"]).filter(|arg| arg.word != 0);
        let (Choice::Cancelled, Some(request)) = (choice, request) else {
            return narrow.with_args(args, |args| rest(call, args));
        };
        let idle = Receive::new(narrow.from, Buffer::empty());
        Out::new(request).set(call.endpoint.start_unawaited_receive(narrow.comm, idle));
        return Ok(());
    }
    let is_recording = chooser().is_recording;
    chooser().open.current = (is_recording && !args.function.makes_request).then_some(turn.number);
    let result = rest(call, args);
    let request = args.named(&["request"]).filter(|_| is_recording && result.is_ok());
    let open = &mut chooser().open;
    open.current = None;
    request.and_then(|arg| Out::new(arg).get().ok()).inspect(|&id| open.add(turn.number, id));
    result
}

/// `MPI_Iprobe` and `MPI_Improbe`, from any source or from one.
pub(super) fn poll(call: &mut Call, args: Args, rest: Rest) -> Result<()> {
    let Some(wanted) = Wanted::of(call, args) else { return rest(call, args) };
    let (mut turn, Envelope { source, tag, .. }) = (Turn::next(), wanted.from.pattern);
    if matches!(&turn.plan, Plan::Follow(choice) if !wanted.allows(call, choice) || *choice == Choice::Cancelled)
    {
        turn.stray(call, args);
    }
    let found = match turn.plan {
        Plan::Nothing => None,
        Plan::Follow(Choice::Source(source)) => Some(call.probe(source, tag, wanted.comm)?.source),
        _ => match call.iprobe(source, tag, wanted.comm)? {
            Some(first) if source == ANY_SOURCE => wanted.pick(call).or(Some(first.source)),
            found => found.map(|status| status.source),
        },
    };
    let Some(choice) = found.map(Choice::Source) else { return find_nothing(call, args) };
    turn.record(call, &choice);
    wanted.narrow(call, &choice).with_args(args, |args| rest(call, args))
}

/// `MPI_Start` and `MPI_Startall`.
pub(super) fn start(call: &mut Call, args: Args, rest: Rest) -> Result<()> {
    let requests = Array::<RequestId>::new(args.at(args.words.len() - 1), None);
    let ids =
        (0..args.value(&["count"]).unwrap_or(1)).map_while(|at| requests.at(at).ok()?.get().ok());
    for (position, id) in ids.enumerate().collect::<Vec<_>>() {
        let Some(&Request {
            state: State::Inactive, comm, work: Work::Receive(ref receive), ..
        }) = call.endpoint.requests().get(id)
        else {
            continue;
        };
        let from = chooser().open.narrowed.remove(&id).unwrap_or(receive.from);
        if from.pattern.source != ANY_SOURCE || call.comms.get(comm).is_none() {
            call.endpoint.redirect_receive(id, from);
            continue;
        }
        // It may still name the sender of its last message.
        let from = Source { peer: None, ..from };
        let (wanted, mut turn) = (Wanted { comm, from }, Turn::next());
        // A message that is there now may go to an earlier request of this call.
        let choice = match turn.plan {
            Plan::Free if position > 0 => None,
            _ => wanted.choose(call, args, &mut turn, false)?,
        };
        let narrow = choice.as_ref().map_or(from, |choice| wanted.narrow(call, choice).from);
        call.endpoint.redirect_receive(id, narrow);
        choice.as_ref().inspect(|choice| turn.record(call, choice));
        let chooser = &mut *chooser();
        match choice {
            Some(_) => _ = chooser.open.narrowed.insert(id, from),
            None if chooser.is_recording => chooser.open.add(turn.number, id),
            None => {}
        }
    }
    rest(call, args)
}

impl Wanted {
    /// `None` if the arguments are not valid, or name `MPI_PROC_NULL`.
    fn of(call: &Call, args: Args) -> Option<Self> {
        let (comm, source, tag) =
            (args.comm()?, args.value(&["source"])?, args.value(&["tag", "recvtag"])?);
        Some(Self { comm, from: call.comms.get(comm)?.source(source, tag).ok()?? })
    }

    /// `None` leaves it a wildcard. With `waits`, it first waits for a message.
    fn choose(
        self,
        call: &mut Call,
        args: Args,
        turn: &mut Turn,
        waits: bool,
    ) -> Result<Option<Choice>> {
        if let Plan::Follow(choice) = &turn.plan {
            let may_cancel =
                matches!(args.function.name, "MPI_Irecv" | "MPI_Start" | "MPI_Startall");
            if self.allows(call, choice) && (*choice != Choice::Cancelled || may_cancel) {
                return Ok(Some(choice.clone()));
            }
            turn.stray(call, args);
        }
        let first =
            waits.then(|| call.probe(ANY_SOURCE, self.from.pattern.tag, self.comm)).transpose()?;
        let is_there = |call: &mut Call| first.and_then(|_| call.endpoint.find_message(&self.from));
        Ok(self.pick(call).or_else(|| Some(is_there(call)?.source)).map(Choice::Source))
    }

    fn pick(self, call: &mut Call) -> Option<i32> {
        let comm = &call.comms[self.comm];
        let most = comm.remote.len() - usize::from(!comm.is_inter);
        shaker::pick(call, most, |engine| {
            let envelopes =
                engine.endpoint.unmatched_messages().take(MOST_MESSAGES).map(|it| it.envelope);
            let senders = envelopes.filter(|it| self.from.pattern.accepts(it)).map(|it| it.source);
            Vec::from_iter(BTreeSet::from_iter(senders))
        })
    }

    fn allows(self, call: &Call, choice: &Choice) -> bool {
        match *choice {
            Choice::Source(source) => {
                [ANY_SOURCE, source].contains(&self.from.pattern.source)
                    && call.comms[self.comm].remote.peer(source).is_some()
            }
            Choice::Cancelled => true,
            Choice::Done(_) => false,
        }
    }

    /// A receive that is to be cancelled again asks for what nobody can send it.
    fn narrow(self, call: &Call, choice: &Choice) -> Self {
        let Choice::Source(source) = *choice else {
            let pattern = Envelope { context: SILENT_CONTEXT, ..self.from.pattern };
            return Self { from: Source { pattern, ..self.from }, ..self };
        };
        let tag = self.from.pattern.tag;
        let from = call.comms.get(self.comm).and_then(|comm| comm.source(source, tag).ok()?);
        Self { from: from.unwrap_or(self.from), ..self }
    }

    /// Runs `call` with this source and tag in place of those in `args`.
    fn with_args(self, args: Args, call: impl FnOnce(Args) -> Result<()>) -> Result<()> {
        let (mut words, Envelope { source, tag, .. }) =
            (SmallVec::<[Word; 16]>::from(args.words), self.from.pattern);
        for (name, value) in [("source", source), ("tag", tag), ("recvtag", tag)] {
            // A wildcard differs from face to face, and is there already.
            args.position(name).filter(|_| value >= 0).inspect(|&at| words[at] = value as Word);
        }
        call(Args { words: &words, ..args })
    }
}
