//! What a wait is for, and which ranks could end it.

#![allow(clippy::single_range_in_vec_init, reason = "these are lists of ranges")]

use crate::awaited::Awaited;
use crate::engine::{Engine, FAREWELL_CONTEXT};
use ferry_diagnosis::{Goal, Kind, Ranks, Wait};
use ferry_endpoint::{
    ANY_TAG, CONTEXT_LANES, CommId, Envelope, Mode, PeerId, Request, RequestId, Source, State, Work,
};
use ferry_objects::{COLLECTIVE_LANE, Communicator, Group};
use std::collections::BTreeSet;
use std::ops::Range;

// These keep a snapshot within one message to the launcher.
const MOST_GOALS: usize = 4;
const MOST_UNRECEIVED: usize = 16;
const MOST_RANGES: usize = 512;

/// The goals of a wait and the ranks that it needs. The rest is the caller's to fill in.
pub fn describe_wait(engine: &Engine, awaited: Awaited) -> Wait {
    let (goals, goal_count, needs) = match awaited {
        Awaited::AnyOf(ids) => {
            let requests = ids.iter().filter_map(|&id| engine.endpoint.requests().get(id));
            let goals = requests.take(MOST_GOALS).map(|request| goal_of(engine, request));
            (goals.collect(), ids.len(), needs_of(engine, ids))
        }
        Awaited::Message(_, from) => {
            (vec![goal(engine, Kind::Receive, from.peer, from.pattern)], 1, senders(engine, from))
        }
        Awaited::Window(wait) => {
            let (goal, group) = engine.windows.describe(wait);
            (vec![Goal { members: members(ranges(group)), ..goal }], 1, ranges(group))
        }
        Awaited::Farewell => (vec![Goal::default()], 1, vec![0..engine.endpoint.job().size()]),
        Awaited::Event(what) | Awaited::Polled(what) => {
            let goal = Goal { kind: Kind::Other(what.into()), ..Goal::default() };
            return Wait { goals: vec![goal], goal_count: 1, ..Wait::default() };
        }
    };
    let is_known = needs.iter().all(|range| range.end < u32::MAX);
    Wait { goals, goal_count, needs: is_known.then(|| members(needs)), ..Wait::default() }
}

/// The program's messages that no receive has taken.
pub(super) fn unreceived(engine: &Engine) -> Vec<Goal> {
    let own = engine.endpoint.unmatched_messages().filter(|it| it.envelope.lane() == 0);
    let goals = own.take(MOST_UNRECEIVED).map(|message| Goal {
        bytes: message.len as u64,
        ..goal(
            engine,
            Kind::Send { is_synchronous: false, is_checked: false },
            Some(message.peer),
            message.envelope,
        )
    });
    goals.collect()
}

fn goal_of(engine: &Engine, request: &Request) -> Goal {
    match &request.work {
        Work::Send(send) => {
            let kind = Kind::Send {
                is_synchronous: send.mode == Mode::Synchronous,
                is_checked: send.mode == Mode::Unbuffered,
            };
            let goal = goal(engine, kind, Some(send.to.peer), send.to.envelope);
            Goal { bytes: send.buffer.len() as u64, ..goal }
        }
        Work::Receive(receive) => {
            goal(engine, Kind::Receive, receive.from.peer, receive.from.pattern)
        }
        Work::Other(_) => match parts_of(engine, request.comm).next() {
            Some(part) => goal_of(engine, part),
            None => {
                let comm = engine.comms.get(request.comm);
                let what = match comm.filter(|comm| engine.survival.is_agreeing(comm.context)) {
                    Some(comm) => format!("the other living ranks of {} to agree", comm.title()),
                    None => "a request that is no message".into(),
                };
                Goal { kind: Kind::Other(what), ..Goal::default() }
            }
        },
    }
}

/// The transfers that the library has under way on the communicator of a compound request.
fn parts_of(engine: &Engine, comm: CommId) -> impl Iterator<Item = &Request> {
    engine.endpoint.requests().values().filter(move |part| {
        let is_transfer = !matches!(part.work, Work::Other(_));
        part.comm == comm && part.state == State::Active && part.is_step() && is_transfer
    })
}

fn goal(
    engine: &Engine,
    kind: Kind,
    peer: Option<PeerId>,
    Envelope { context, tag, .. }: Envelope,
) -> Goal {
    let (id, lane) = (engine.comm_of(context), context % CONTEXT_LANES);
    let comm = id.map(|id| &engine.comms[id]);
    let on = comm.map_or(
        "a communicator that this rank has freed or not yet made".into(),
        Communicator::title,
    );
    let (tag_wanted, made) =
        ((tag != ANY_TAG).then_some(tag), comm.and_then(|it| Some(it.unnamed_origin()?.made())));
    let goal = Goal { kind, peer, tag: tag_wanted, context, on, made, ..Goal::default() };
    if context == FAREWELL_CONTEXT {
        Goal { kind: Kind::Farewell, ..goal }
    } else if lane == COLLECTIVE_LANE || lane == COLLECTIVE_LANE + 1 {
        let signature = id.and_then(|id| engine.collectives.tagged(id, tag));
        Goal {
            kind: Kind::Collective(signature.map_or("a collective".into(), |it| it.to_string())),
            members: members(comm.map(all_of).unwrap_or_default()),
            context: context - lane,
            ..goal
        }
    } else {
        goal
    }
}

fn needs_of(engine: &Engine, ids: &[RequestId]) -> Vec<Range<u32>> {
    let (mut needs, mut wildcards, mut compounds) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for &id in ids {
        let Some(request) =
            engine.endpoint.requests().get(id).filter(|it| it.state == State::Active)
        else {
            return vec![0..u32::MAX];
        };
        match &request.work {
            Work::Send(send) => needs.push(send.to.peer..send.to.peer + 1),
            Work::Receive(receive) => {
                if receive.from.peer.is_some() || wildcards.insert(receive.from.pattern.context) {
                    needs.extend(senders(engine, &receive.from));
                }
            }
            // One-sided and generalized requests have no communicator of their own.
            Work::Other(_) if compounds.insert(request.comm.bits()) => {
                let comm = engine.comms.get(request.comm).filter(|_| request.comm != CommId::SELF);
                needs.extend(comm.map_or_else(|| anyone(engine), all_of));
            }
            Work::Other(_) => {}
        }
    }
    needs
}

fn senders(engine: &Engine, from: &Source) -> Vec<Range<u32>> {
    match (from.peer, comm_of_wildcard(engine, from)) {
        (Some(peer), _) => vec![peer..peer + 1],
        (None, Some(comm)) => ranges(&comm.remote),
        (None, None) => anyone(engine),
    }
}

fn comm_of_wildcard<'a>(engine: &'a Engine, from: &Source) -> Option<&'a Communicator> {
    engine.comms.get(from.peer.is_none().then(|| engine.comm_of(from.pattern.context))??)
}

fn anyone(engine: &Engine) -> Vec<Range<u32>> {
    vec![0..if engine.outsiders.is_empty() { engine.endpoint.job().size() } else { u32::MAX }]
}

fn all_of(comm: &Communicator) -> Vec<Range<u32>> {
    [ranges(&comm.local), ranges(&comm.remote)].concat()
}

fn ranges(group: &Group) -> Vec<Range<u32>> {
    match group {
        Group::Range { first, len } => vec![*first..first + len],
        Group::List(peers) => peers.iter().map(|&peer| peer..peer + 1).collect(),
    }
}

/// The set, or if that is too scattered to send, all from its first rank to its last.
fn members(ranges: Vec<Range<u32>>) -> Ranks {
    let ranks = Ranks::from_ranges(ranges);
    match ranks.ranges() {
        all @ [first, .., last] if all.len() > MOST_RANGES => {
            Ranks::from_ranges([first.start..last.end])
        }
        _ => ranks,
    }
}
