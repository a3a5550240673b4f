//! The near misses that often explain a deadlock. Each kind is pointed out once.

use crate::folding::{Style, bytes, peer_words};
use crate::{Evidence, Goal, Kind, Ranks, Snapshot};
use std::collections::BTreeMap;

/// How many other calls are named for the absentees of a collective.
const OTHER_CALLS: usize = 3;

/// What stands out among the deadlocked `ranks`, of which the first matter most.
pub(crate) fn clues(ranks: &[u32], evidence: &Evidence) -> Vec<String> {
    type Clue = fn(u32, &Goal, &Evidence) -> Option<String>;
    let kinds: [Clue; 9] = [
        deaths,
        unrevoked,
        lost,
        unreceived,
        unbuffered,
        checked,
        finalized,
        absentees,
        lock_holders,
    ];
    let goals =
        || ranks.iter().flat_map(|it| evidence.after[it].goals().map(move |goal| (*it, goal)));
    let first = |clue: Clue| goals().find_map(|(rank, goal)| clue(rank, goal, evidence));
    kinds.into_iter().filter_map(first).collect()
}

/// The message that comes nearest to one of a rank's receives.
pub(crate) fn near_miss(rank: &str, snapshot: &Snapshot) -> Option<String> {
    let receives = snapshot.goals().filter(|goal| goal.kind == Kind::Receive);
    let pairs =
        receives.flat_map(|it| snapshot.unreceived.iter().map(move |message| (it, message)));
    let contrasts = pairs.map(|(receive, message)| (differences(receive, message), message));
    let (differences, message) =
        contrasts.filter(|it| !it.0.is_empty()).min_by_key(|(differences, _)| differences.len())?;
    Some(format!(
        "rank {rank} has an unreceived message from {} with {} on {}, but asks for {}",
        peer_words(message.peer, Style::Absolute),
        message.tag_words(),
        message.on,
        differences.join(" and ")
    ))
}

fn differences(receive: &Goal, message: &Goal) -> Vec<String> {
    let source = receive.peer.filter(|_| receive.peer != message.peer);
    let differences = [
        source.map(|peer| format!("source {peer}")),
        receive.tag.filter(|_| receive.tag != message.tag).map(|tag| format!("tag {tag}")),
        (receive.context != message.context)
            .then(|| format!("another communicator, {}", receive.on)),
    ];
    differences.into_iter().flatten().collect()
}

fn deaths(rank: u32, _: &Goal, evidence: &Evidence) -> Option<String> {
    let dead = &evidence.after[&rank].dead;
    (!dead.is_empty()).then(|| format!("{} {} died", dead.named(), dead.choose("has", "have")))
}

/// A rank that has turned to recovery, and has not told one that waits for it.
fn unrevoked(rank: u32, goal: &Goal, evidence: &Evidence) -> Option<String> {
    let (peer, theirs) = goal.peer.and_then(|peer| Some((peer, evidence.after.get(&peer)?)))?;
    let &(_, was_collective) =
        theirs.upsets.iter().find(|(context, _)| *context == goal.context)?;
    let call = if was_collective { "a collective" } else { "a send or a receive" };
    Some(format!(
        "rank {rank} waits for rank {peer}, which left {call} on {} with an error and has not revoked it",
        goal.on
    ))
}

fn unreceived(rank: u32, goal: &Goal, evidence: &Evidence) -> Option<String> {
    (goal.kind == Kind::Receive).then(|| near_miss(&rank.to_string(), &evidence.after[&rank]))?
}

/// A message that has arrived and fits a receive, and yet was not given to it.
fn lost(rank: u32, goal: &Goal, evidence: &Evidence) -> Option<String> {
    let snapshot = &evidence.after[&rank];
    let fits = |message: &&Goal| goal.kind == Kind::Receive && goal.accepts(message.peer, message);
    let source = snapshot.unreceived.iter().find(fits)?.peer?;
    Some(format!(
        "rank {source}'s send over {} matches rank {rank}'s receive: the fault is Ferry's",
        snapshot.link(source).map_or("self", |link| &link.transport)
    ))
}

/// A send to a rank that is itself sending.
fn unbuffered(rank: u32, goal: &Goal, evidence: &Evidence) -> Option<String> {
    let Kind::Send { is_synchronous, is_checked: false } = goal.kind else { return None };
    let peer = goal.peer?;
    evidence.after.get(&peer)?.goals().find(|theirs| matches!(theirs.kind, Kind::Send { .. }))?;
    let why = match is_synchronous {
        true => "a synchronous send waits for its receive".into(),
        false => {
            format!("MPI need not buffer a send, and did not buffer these {}", bytes(goal.bytes))
        }
    };
    Some(format!("rank {rank} sends to rank {peer}, which is sending too; {why}"))
}

fn checked(rank: u32, goal: &Goal, _: &Evidence) -> Option<String> {
    matches!(goal.kind, Kind::Send { is_checked: true, .. }).then(|| {
        format!(
            "--check or --shake makes rank {rank}'s send wait for its receive, as MPI allows; if the \
             program runs without them, it works only because a send is buffered"
        )
    })
}

fn finalized(rank: u32, goal: &Goal, evidence: &Evidence) -> Option<String> {
    let peer = goal.peer.filter(|_| matches!(goal.kind, Kind::Send { .. } | Kind::Receive))?;
    let what = match evidence.after.get(&peer) {
        _ if evidence.gone.contains(peer) => "has finalized and exited",
        Some(theirs) if theirs.goals().any(|it| it.kind == Kind::Farewell) => {
            "has already called MPI_Finalize"
        }
        _ => return None,
    };
    Some(format!("rank {rank} waits for rank {peer}, which {what}"))
}

/// The members of a collective or a fence that are somewhere else.
fn absentees(rank: u32, goal: &Goal, evidence: &Evidence) -> Option<String> {
    let own = evidence.after[&rank].waits.iter().find(|wait| wait.goals.contains(goal))?;
    let (what, is_window) = match &goal.kind {
        Kind::Collective(call) => (call.clone(), false),
        Kind::Window(_) if ["MPI_Win_fence", "MPI_Win_free"].contains(&&*own.call) => {
            (own.call.clone(), true)
        }
        _ => return None,
    };
    let mut elsewhere: BTreeMap<String, Vec<u32>> = BTreeMap::new();
    for member in goal.members.iter() {
        let is_same =
            |it: &Goal| (&it.kind, it.context, it.tag) == (&goal.kind, goal.context, goal.tag);
        let place = match evidence.after.get(&member).and_then(|theirs| theirs.waits.first()) {
            _ if evidence.gone.contains(member) => "no call any more, having exited".into(),
            Some(wait) if wait.goals.iter().any(is_same) && (!is_window || wait.call == what) => {
                continue;
            }
            Some(wait) => match wait.goals.first() {
                Some(Goal { kind: Kind::Collective(_), on, .. }) => {
                    format!("another collective, {} on {on}", wait.title())
                }
                _ => wait.title(),
            },
            None => continue,
        };
        elsewhere.entry(place).or_default().push(member);
    }
    let places = elsewhere.into_iter().take(OTHER_CALLS).map(|(place, ranks)| {
        let ranks = Ranks::from_iter(ranks);
        format!("{} {} in {place}", ranks.named(), ranks.choose("is", "are"))
    });
    let places: Vec<_> = places.collect();
    (!places.is_empty())
        .then(|| format!("{what} on {} needs all its ranks, but {}", goal.on, places.join("; ")))
}

fn lock_holders(rank: u32, goal: &Goal, evidence: &Evidence) -> Option<String> {
    let target =
        goal.peer.filter(|_| matches!(&goal.kind, Kind::Window(it) if it.contains("lock")))?;
    let holds = |member: &u32| {
        let locks = evidence.after.get(member).map_or(&[][..], |theirs| &theirs.locks);
        *member != rank && locks.contains(&(goal.context, target))
    };
    let holders: Ranks = goal.members.iter().filter(holds).collect();
    (!holders.is_empty()).then(|| {
        format!("the lock on rank {target} that rank {rank} wants is held by {}", holders.named())
    })
}
