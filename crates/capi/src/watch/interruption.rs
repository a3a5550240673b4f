//! Cuts a wait or a test short when a death calls for that. Requests that are open stay open.

use ferry_engine::{State, survival};

use crate::arguments::{Accept, Passing};
use crate::chapters::point_to_point::completion::{FirstFailure, Manner, collect};
use crate::objects::files;
use crate::prelude::*;

/// The active requests of a call, after their places in its array.
type Active = Vec<(usize, RequestId)>;

/// Runs the body of any call, unless it is one that is cut short.
pub(super) fn around(
    call: &mut Call,
    args: Args,
    body: impl FnOnce(&mut Call, Args) -> Result<()>,
) -> Result<()> {
    let manners = [
        ("MPI_Wait", Manner::Wait),
        ("MPI_Test", Manner::Test),
        ("MPI_Request_get_status", Manner::Peek),
    ];
    let found = manners.into_iter().find_map(|(stem, manner)| {
        let extent = args.function.name.strip_prefix(stem)?.trim_start_matches('_');
        matches!(extent, "" | "all" | "any" | "some").then_some((manner, extent))
    });
    // The body reports bad arguments.
    let Some(((manner, extent), Ok(active))) = found.map(|it| (it, active(call, args))) else {
        return body(call, args);
    };
    let ids = Vec::from_iter(active.iter().map(|&(_, id)| id));
    if !survival::is_cut_short(call, &ids, extent == "all", manner == Manner::Wait) {
        return body(call, args);
    }
    if let Some(flag) = args.named(&["flag"]) {
        Accept::<Out<bool>>::accept(Out::new(flag))?.set(false);
    }
    let mut interrupted = active.clone();
    interrupted.retain(|&(_, id)| call.interruption_of(id).is_some());
    match extent {
        "all" => report_all(call, args, manner, &active),
        "some" => report_some(call, args, &interrupted),
        _ => {
            let (place, id) = interrupted[0];
            if let Some(index) = args.named(&["index"]) {
                Accept::<Out<i32>>::accept(Out::new(index))?.set(place as i32);
            }
            report_one(call, id)
        }
    }
}

fn active(call: &Call, args: Args) -> Result<Active> {
    let ids = match args.position("request").map(|position| args.at(position)) {
        Some(arg) if arg.parameter.passing == Passing::Value => vec![args.value(&["request"])],
        Some(arg) => vec![Array::new(arg, None).at(0)?.get_optional()?],
        None => {
            let places = 0..In::<usize>::new(args.at(0)).get()?;
            places.map(|place| requests(args).at(place)?.get_optional()).collect::<Result<_>>()?
        }
    };
    let mut active = Active::new();
    for (place, id) in ids.into_iter().enumerate() {
        let Some(id) = id else { continue };
        if id == RequestId::SENT || call.endpoint.request(id)?.state != State::Inactive {
            active.push((place, id));
        }
    }
    Ok(active)
}

fn requests(args: Args) -> Array<RequestId> {
    Array::new(args.at(1), None)
}

fn statuses(args: Args) -> Result<CStatus> {
    CStatus::new(args.at(args.words.len() - 1)).accept()
}

fn report_one(call: &mut Call, id: RequestId) -> Result<()> {
    call.blamed = Some(files::owner_of(call.endpoint.request(id)?.comm));
    let cause = call.interruption_of(id).expect("it is interrupted");
    fail(ErrorClass::ProcFailedPending, cause.to_string())
}

fn report_some(call: &mut Call, args: Args, interrupted: &Active) -> Result<()> {
    Accept::<Out<usize>>::accept(Out::new(args.at(2)))?.set(interrupted.len());
    let mut failure = FirstFailure::default();
    for (number, &(place, id)) in interrupted.iter().enumerate() {
        Array::<i32>::new(args.at(3), None).at(number)?.set(place as i32);
        let result = report_one(call, id);
        failure.note(call, place, statuses(args)?.at(number), result)?;
    }
    failure.into_result(call)
}

fn report_all(call: &mut Call, args: Args, manner: Manner, active: &Active) -> Result<()> {
    let (statuses, mut failure) = (statuses(args)?, FirstFailure::default());
    (0..In::<usize>::new(args.at(0)).get()?).for_each(|place| statuses.at(place).set_empty());
    for &(place, id) in active {
        let status = statuses.at(place);
        let result = if call.endpoint.is_done(id) {
            collect(call, manner, id, Some(requests(args).at(place)?), status)
        } else if call.interruption_of(id).is_some() {
            report_one(call, id)
        } else {
            status.set_error(MPI_ERR_PENDING);
            continue;
        };
        failure.note(call, place, status, result)?;
    }
    failure.into_result(call)
}
