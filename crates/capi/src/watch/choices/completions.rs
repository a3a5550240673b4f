//! Which request completes first, and when a test first succeeds.

use ferry_bootstrap::choices::Choice;
use ferry_engine::{Engine, State};
use smallvec::SmallVec;

use super::{Plan, Rest, Turn, find_nothing, shaker};
use crate::prelude::*;

pub(super) fn has_choice(function: &str) -> bool {
    matches!(function, "MPI_Waitany" | "MPI_Waitsome" | "MPI_Win_test" | "MPI_Parrived")
        || (function.starts_with("MPI_Test") && function != "MPI_Test_cancelled")
        || function.starts_with("MPI_Request_get_status")
}

pub(super) fn around(call: &mut Call, args: Args, rest: Rest) -> Result<()> {
    let (mut turn, waits) = (Turn::next(), args.function.name.starts_with("MPI_Wait"));
    let active = active_requests(call, args);
    let fits = |indices: &[usize]| {
        indices.iter().all(|at| active.binary_search_by_key(at, |it| it.0).is_ok())
    };
    let result = match &turn.plan {
        Plan::Nothing if !waits => return find_nothing(call, args),
        Plan::Follow(Choice::Done(indices)) if fits(indices) => {
            let chosen: Vec<_> =
                active.iter().copied().filter(|(at, _)| indices.contains(at)).collect();
            chosen.iter().for_each(|&(_, id)| _ = call.wait_for_any(&[id]));
            loop {
                let result = only(call, args, &chosen, rest);
                if result.is_err() || outcome(args).is_some() {
                    break result;
                }
            }
        }
        plan => {
            if let Plan::Follow(_) = plan {
                turn.stray(call, args);
            }
            let chosen = pick(call, &active, waits).filter(|_| args.position("index").is_some());
            only(call, args, chosen.as_slice(), rest)
        }
    };
    // After an error in the arguments there is no outcome to read.
    let has_ended =
        !result.as_ref().is_err_and(|it| matches!(it.class, ErrorClass::Arg | ErrorClass::Request));
    has_ended.then(|| outcome(args)).flatten().inspect(|it| turn.record(call, it));
    result
}

/// The active requests that the call may choose from, with their indices.
fn active_requests(call: &Call, args: Args) -> Vec<(usize, RequestId)> {
    let Some(requests) = args.named(&["index", "outcount"]).and(args.named(&["array_of_requests"]))
    else {
        return Vec::new();
    };
    let active = |at| {
        let id = Array::<RequestId>::new(requests, None).at(at).ok()?.get().ok()?;
        (call.endpoint.request(id).ok()?.state != State::Inactive).then_some((at, id))
    };
    (0..args.value(&["count", "incount"]).unwrap_or(0)).filter_map(active).collect()
}

/// Once one request is done, gives the others a moment and picks one. `None` without a seed.
fn pick(call: &mut Call, active: &[(usize, RequestId)], waits: bool) -> Option<(usize, RequestId)> {
    super::chooser().shaker.as_ref().filter(|_| active.len() > 1)?;
    let done = |engine: &Engine| {
        active.iter().copied().filter(|it| engine.endpoint.is_done(it.1)).collect::<Vec<_>>()
    };
    if waits {
        call.wait_for_any(&active.iter().map(|it| it.1).collect::<Vec<_>>());
    }
    call.poll_for(|engine| done(engine).first().copied())?;
    shaker::pick(call, active.len(), done)
}

/// Runs the call on a copy of its requests in which all but the `chosen` are null, unless there are none.
fn only(call: &mut Call, args: Args, chosen: &[(usize, RequestId)], rest: Rest) -> Result<()> {
    let Some(position) = args.position("array_of_requests").filter(|_| !chosen.is_empty()) else {
        return rest(call, args);
    };
    let mut room = vec![0 as Word; args.value(&["count", "incount"]).unwrap_or(0)];
    let mut words = SmallVec::<[Word; 8]>::from(args.words);
    words[position] = room.as_mut_ptr() as Word;
    let narrowed = Args { words: &words, ..args };
    let [given, copy] =
        [args, narrowed].map(|args| Array::<RequestId>::new(args.at(position), None));
    (0..room.len()).try_for_each(|at| copy.at(at).map(|it| it.set_null()))?;
    chosen.iter().try_for_each(|&(at, id)| copy.at(at).map(|it| it.set(id)))?;
    let result = rest(call, narrowed);
    for &(at, _) in chosen {
        if copy.at(at)?.get_optional()?.is_none() {
            given.at(at)?.set_null();
        }
    }
    result
}

/// What the call has told the program, unless that is that it has found nothing.
fn outcome(args: Args) -> Option<Choice> {
    // MPI_UNDEFINED is negative on every face.
    let result = |name| args.named(&[name]).map(|arg| arg.load(0).word as i32);
    let indices = match (result("flag"), result("index"), result("outcount")) {
        (Some(0), ..) | (.., Some(0)) => return None,
        (_, Some(index), _) => Vec::from_iter(usize::try_from(index)),
        (.., Some(count)) => {
            let indices = args.named(&["array_of_indices"])?;
            (0..count.max(0) as usize).map(|at| indices.load(at).word as usize).collect()
        }
        _ => Vec::new(),
    };
    Some(Choice::Done(indices))
}
