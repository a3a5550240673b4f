//! A wait in words, and ranks with the same words folded into one line.

use crate::joint::STRANGER;
use crate::{Frame, Goal, Kind, Ranks, Snapshot, Wait};
use std::collections::BTreeMap;
use std::time::Duration;

/// How many goals of one wait are named.
const GOALS: usize = 3;
/// Of how many communicators and windows it is said where they were made.
const ORIGINS: usize = 6;

/// Names the place in the program that a stack comes from.
pub type Namer<'a> = &'a mut dyn FnMut(&[Frame]) -> String;

/// How the peers of a line's ranks are written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// By number, with whom a collective waits for.
    Exact,
    /// By number.
    Absolute,
    /// By their distance from `rank`, so that the ranks of a ring read alike.
    Relative { rank: u32, size: u32 },
}

/// Groups `ranks` by their `words`, in at most `room` groups if any style allows that. The groups
/// are in the order of their first ranks in `ranks`.
pub(crate) fn fold<T: Ord + Clone>(
    ranks: &[u32],
    size: u32,
    room: usize,
    mut words: impl FnMut(u32, Style) -> T,
) -> Vec<(Ranks, T)> {
    let mut group = |ranks: &[u32], style: &dyn Fn(u32) -> Style| {
        let mut groups: BTreeMap<T, Vec<u32>> = BTreeMap::new();
        ranks.iter().for_each(|&it| groups.entry(words(it, style(it))).or_default().push(it));
        groups.into_iter().map(|(words, ranks)| (ranks, words)).collect::<Vec<_>>()
    };
    let mut groups = group(ranks, &|_| Style::Exact);
    if groups.len() > room {
        groups = group(ranks, &|_| Style::Absolute);
    }
    if groups.len() > room {
        let lone: Vec<_> = groups.extract_if(.., |it| it.0.len() == 1).map(|it| it.0[0]).collect();
        for (alike, words) in group(&lone, &|rank| Style::Relative { rank, size }) {
            match alike.len() {
                1 => groups.extend(group(&alike, &|_| Style::Exact)),
                _ => groups.push((alike, words)),
            }
        }
    }
    let position: BTreeMap<_, _> = ranks.iter().zip(0usize..).collect();
    groups.sort_by_cached_key(|(ranks, _)| ranks.iter().map(|rank| position[rank]).min());
    groups.into_iter().map(|(ranks, words)| (Ranks::from_iter(ranks), words)).collect()
}

/// Where the communicators and windows of these ranks' waits were made.
pub(crate) fn origins<'a>(
    ranks: impl IntoIterator<Item = &'a Snapshot>,
    name: Namer,
) -> Vec<String> {
    let mut found: Vec<(&str, String)> = Vec::new();
    for goal in ranks.into_iter().flat_map(|rank| rank.goals().chain(rank.unreceived.first())) {
        if let Some(made) = goal.made.as_ref().filter(|_| found.len() < ORIGINS)
            && found.iter().all(|(on, _)| *on != goal.on)
        {
            let on = goal.on.replace(char::is_control, " ");
            found.push((
                &goal.on,
                format!("{on} was made by {} at {}", made.call, name(&made.stack)),
            ));
        }
    }
    found.into_iter().map(|(_, text)| text).collect()
}

impl Snapshot {
    /// The calls of all its threads.
    pub(crate) fn words(&self, style: Style, name: Namer) -> String {
        let waits: Vec<_> = self.waits.iter().map(|wait| wait.words(style, name)).collect();
        waits.join("; another thread: ")
    }
}

impl Wait {
    /// Such as `MPI_Recv: receive from rank 1, tag 0, on MPI_COMM_WORLD, at main (ring.c:12)`.
    pub(crate) fn words(&self, style: Style, name: Namer) -> String {
        let goals = self.goals.iter().take(GOALS).map(|goal| goal.words(style));
        let mut goals = goals.collect::<Vec<_>>().join("; or ");
        if self.goal_count > GOALS {
            goals += &format!("; or {} more", self.goal_count - GOALS);
        }
        let text = match goals.split([' ', ',']).next() == Some(&self.call) {
            true => goals,
            false if self.call.is_empty() || goals.is_empty() => self.call.clone() + &goals,
            false => format!("{}: {goals}", self.call),
        };
        if self.stack.is_empty() { text } else { format!("{text}, at {}", name(&self.stack)) }
    }

    /// The name of the call, or for want of one its first goal.
    pub(crate) fn title(&self) -> String {
        match self.goals.first() {
            Some(goal) if self.call.is_empty() => goal.words(Style::Absolute),
            _ => self.call.clone(),
        }
    }
}

impl Goal {
    pub(crate) fn words(&self, style: Style) -> String {
        let (peer, on) = (peer_words(self.peer, style), self.on.replace(char::is_control, " "));
        let awaiting = match self.peer {
            Some(_) if style == Style::Exact => format!(", waiting for {peer}"),
            _ => String::new(),
        };
        match &self.kind {
            Kind::Send { .. } => {
                format!("send {} to {peer}, {}, on {on}", bytes(self.bytes), self.tag_words())
            }
            Kind::Receive => format!("receive from {peer}, {}, on {on}", self.tag_words()),
            Kind::Collective(call) => format!("{call} on {on}{awaiting}"),
            Kind::Window(what) if self.peer.is_some() => format!("{what} ({peer}), on {on}"),
            Kind::Window(what) => format!("{what}, on {on}"),
            Kind::Farewell => format!("MPI_Finalize{awaiting}"),
            Kind::Other(what) => what.clone(),
        }
    }

    pub(crate) fn tag_words(&self) -> String {
        self.tag.map_or("any tag".into(), |tag| format!("tag {tag}"))
    }
}

pub(crate) fn peer_words(peer: Option<u32>, style: Style) -> String {
    match (peer, style) {
        (None, _) => "any rank".into(),
        (Some(STRANGER), _) => "a process of another job".into(),
        (Some(peer), Style::Relative { rank, size }) if peer < size => {
            match (peer + size - rank) % size {
                ahead if ahead <= size / 2 => format!("rank r+{ahead}"),
                ahead => format!("rank r-{}", size - ahead),
            }
        }
        (Some(peer), _) => format!("rank {peer}"),
    }
}

pub(crate) fn bytes(count: u64) -> String {
    match count.checked_ilog2().unwrap_or(0) / 10 {
        _ if count < 10_000 => format!("{count} B"),
        power => {
            let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
            format!("{:.1} {unit}", count as f64 / (1u64 << (10 * power)) as f64)
        }
    }
}

pub(crate) fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}
