//! A verdict in words, in a screenful whatever the size of the job.

use crate::clues::clues;
use crate::folding::{Namer, Style, fold, origins, seconds};
use crate::{Doubt, Evidence, Extent, Kind, Ranks, Snapshot, Verdict};
use std::collections::BTreeMap;

/// How many lines the ranks get.
const LINES: usize = 8;
/// How many ranks of a cycle are written out.
const CYCLE: usize = 8;

/// The report of a verdict that `evidence` gave.
pub fn describe_verdict(verdict: &Verdict, evidence: &Evidence, name: Namer) -> String {
    let lines = match verdict {
        Verdict::Deadlock { ranks, extent } => {
            let mut lines = vec![format!("deadlock: {}", who(ranks, *extent, evidence))];
            lines.extend(describe_deadlock(ranks, evidence, name));
            lines
        }
        Verdict::Likely { ranks, extent } => {
            let mut lines = vec![format!("likely deadlock: {}", who(ranks, *extent, evidence))];
            lines.extend(describe_deadlock(ranks, evidence, name));
            lines.extend(doubts(ranks, evidence));
            lines
        }
        Verdict::Abandoned { ranks } => {
            let mut lines = Vec::from_iter(exception(ranks, evidence));
            lines[0] += ", and the other ranks wait in vain";
            lines.extend(describe_waits(&ranks.iter().collect::<Vec<_>>(), evidence, name));
            lines
        }
        Verdict::Idle { ranks } => {
            let lasted = ranks.iter().map(|it| evidence.after[&it].still_for).min();
            let mut lines = vec![format!(
                "likely stall: for {} every rank has polled or waited in vain, and no message has moved",
                seconds(lasted.unwrap_or_default())
            )];
            lines.extend(describe_waits(&ranks.iter().collect::<Vec<_>>(), evidence, name));
            lines
        }
        &Verdict::Stuck { from, to } => describe_stuck(from, to, evidence, name),
    };
    lines.join("\n  ")
}

/// What one rank can say of a long wait with no word from the others.
pub fn describe_alone(rank: u32, snapshot: &Snapshot, name: Namer) -> String {
    let lasted = seconds(snapshot.waits.first().map(|wait| wait.lasted).unwrap_or_default());
    let head = format!("rank {rank} has waited {lasted} in {}", snapshot.words(Style::Exact, name));
    let near_miss = crate::clues::near_miss(&rank.to_string(), snapshot);
    let notes = near_miss.into_iter().chain(origins([snapshot], name));
    notes.fold(head, |text, note| format!("{text}\n  note: {note}"))
}

fn who(ranks: &Ranks, extent: Extent, evidence: &Evidence) -> String {
    let (named, wait) = (ranks.named(), ranks.choose("waits", "wait"));
    match extent {
        Extent::All if evidence.gone.is_empty() && evidence.size > 1 => {
            format!("all {} ranks wait, and no message is on its way", evidence.size)
        }
        Extent::All => format!("{named} {wait}, and no other rank is left"),
        Extent::Some => {
            format!("{named} of {} {wait} for ever, while others run on", evidence.size)
        }
    }
}

fn describe_deadlock(ranks: &Ranks, evidence: &Evidence, name: Namer) -> Vec<String> {
    let cycle = find_cycle(ranks, evidence);
    let in_cycle = Ranks::from_iter(cycle.iter().copied());
    let others = ranks.iter().filter(|&rank| !in_cycle.contains(rank));
    let order: Vec<_> = cycle.iter().copied().chain(others).collect();
    let mut lines = Vec::from_iter((!cycle.is_empty()).then(|| describe_cycle(&cycle)));
    lines.extend(describe_waits(&order, evidence, name));
    lines.extend(exception(ranks, evidence).map(|text| format!("note: {text}")));
    lines
}

fn exception(ranks: &Ranks, evidence: &Evidence) -> Option<String> {
    let class = ranks.iter().find_map(|it| evidence.after[&it].exception.as_ref())?;
    let has_it = |rank: &u32| evidence.after[rank].exception.as_ref() == Some(class);
    let whose = ranks.iter().filter(has_it).collect::<Ranks>().named();
    Some(format!("an uncaught {class} has ended the Python script on {whose}"))
}

/// A line for each way in which the ranks wait, and the notes. The first ranks matter most.
fn describe_waits(order: &[u32], evidence: &Evidence, name: Namer) -> Vec<String> {
    let mut lines = Vec::new();
    let words = |rank, style| evidence.after[&rank].words(style, name);
    let groups = fold(order, evidence.size, LINES, words);
    let labels: Vec<_> = groups.iter().take(LINES).map(|(ranks, _)| ranks.named()).collect();
    let width = labels.iter().map(String::len).max().unwrap_or(0);
    lines.extend(labels.iter().zip(&groups).map(|(label, it)| format!("{label:width$}  {}", it.1)));
    if groups.len() > LINES {
        let rest: Ranks = groups[LINES..].iter().flat_map(|(ranks, _)| ranks.iter()).collect();
        lines.push(format!("{} {} in other ways", rest.named(), rest.choose("waits", "wait")));
    }
    let origins = origins(order.iter().map(|rank| &*evidence.after[rank]), name);
    let notes = clues(order, evidence).into_iter().chain(origins);
    lines.extend(notes.map(|note| format!("note: {note}")));
    lines
}

/// Follows each rank to one that it waits for. Empty if the trail ends at a rank that is gone.
fn find_cycle(ranks: &Ranks, evidence: &Evidence) -> Vec<u32> {
    let next = |rank: u32| {
        let snapshot = &evidence.after[&rank];
        let named = snapshot.goals().filter_map(|goal| goal.peer);
        let mut needed = snapshot.waits.iter().flat_map(|wait| &wait.needs).flat_map(Ranks::iter);
        // Of those that could end a wait, one in another call is the likelier cause.
        let differs = |peer: &u32| evidence.after[peer].waits[0].call != snapshot.waits[0].call;
        let all: Vec<_> = needed.by_ref().filter(|&it| it != rank && ranks.contains(it)).collect();
        let mut choices = named.chain(all.iter().copied().filter(differs)).chain(all.clone());
        choices.next().or(Some(rank)).filter(|&peer| ranks.contains(peer))
    };
    // A rank in MPI_Finalize is seldom the cause.
    let is_finalizing =
        |rank: &u32| evidence.after[rank].goals().any(|it| it.kind == Kind::Farewell);
    let mut at = ranks.iter().find(|rank| !is_finalizing(rank)).or(ranks.iter().next());
    let (mut trail, mut seen) = (Vec::new(), BTreeMap::new());
    while let Some(rank) = at {
        if let Some(start) = seen.insert(rank, trail.len()) {
            return trail.split_off(start);
        }
        trail.push(rank);
        at = next(rank);
    }
    Vec::new()
}

fn describe_cycle(cycle: &[u32]) -> String {
    let mut steps: Vec<_> = cycle.iter().chain(&cycle[..1]).map(u32::to_string).collect();
    if cycle.len() <= CYCLE {
        return format!("cycle: {}", steps.join(" -> "));
    }
    steps.splice(CYCLE / 2..cycle.len() - 1, ["...".to_owned()]);
    format!("cycle: {} ({} ranks)", steps.join(" -> "), cycle.len())
}

fn doubts(ranks: &Ranks, evidence: &Evidence) -> Vec<String> {
    let reasons = [
        (Doubt::Threads, "another thread could still call MPI in"),
        (Doubt::Debugger, "a debugger is attached to"),
    ];
    let lines = reasons.into_iter().filter_map(|(doubt, reason)| {
        let with: Ranks =
            ranks.iter().filter(|it| evidence.after[it].doubt == Some(doubt)).collect();
        (!with.is_empty()).then(|| format!("not proven: {reason} {}", with.named()))
    });
    lines.collect()
}

fn describe_stuck(from: u32, to: u32, evidence: &Evidence, name: Namer) -> Vec<String> {
    let (sender, receiver) = (&evidence.after[&from], &evidence.after[&to]);
    let link = sender.link(to).cloned().unwrap_or_default();
    let received = receiver.link(from).map_or(0, |link| link.received);
    vec![
        format!(
            "no progress: for {} nothing has moved from rank {from} to rank {to} over {}, \
             although both wait in MPI",
            seconds(sender.still_for.min(receiver.still_for)),
            link.transport
        ),
        format!("rank {from}  {}", sender.words(Style::Exact, name)),
        format!("rank {to}  {}", receiver.words(Style::Exact, name)),
        format!("frames: {} sent, {received} received", link.sent),
        "The fault is Ferry's or the network's, not the program's.".into(),
    ]
}
