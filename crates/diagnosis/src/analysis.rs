//! The proof of a deadlock.
//!
//! Every snapshot of `before` was taken earlier than some moment, and every one of `after` later.
//! A rank that is in the same wait in both was blocked at that moment. If two such ranks have
//! counted the same frames in both, none was in flight between them. A set of such ranks that
//! need only each other can therefore never move.

use crate::{Activity, Doubt, Ranks, Snapshot, Snapshots, Wait};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

/// A deadlock of some ranks is reported only after this long, since the others often join it.
const PARTIAL_AFTER: Duration = Duration::from_millis(1500);
/// A transfer is given time for at least this many bytes in a second before it counts as stuck.
const SLOWEST_NETWORK: u64 = 1 << 20;
/// A rank that needs more ranks than this is checked together with all that need the same ones.
const FEW: usize = 16;

/// What is known of one job.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub size: u32,
    pub before: &'a Snapshots,
    pub after: &'a Snapshots,
    /// The ranks that have exited, and whose last frames have arrived.
    pub gone: &'a Ranks,
}

/// What is wrong with a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// These ranks can never move.
    Deadlock { ranks: Ranks, extent: Extent },
    /// They cannot, unless a thread or a debugger that has long been idle steps in.
    Likely { ranks: Ranks, extent: Extent },
    /// All that are left wait, and an uncaught exception has ended the script of one.
    Abandoned { ranks: Ranks },
    /// All that are left have long waited or polled in vain, and some poll.
    Idle { ranks: Ranks },
    /// Both ranks wait, and what one has sent does not reach the other.
    Stuck { from: u32, to: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// No other rank is left.
    All,
    Some,
}

impl Verdict {
    /// The ranks that it is about.
    pub fn ranks(&self) -> Ranks {
        match self {
            Self::Deadlock { ranks, .. }
            | Self::Likely { ranks, .. }
            | Self::Abandoned { ranks }
            | Self::Idle { ranks } => ranks.clone(),
            &Self::Stuck { from, to } => Ranks::from_iter([from, to]),
        }
    }
}

impl Evidence<'_> {
    /// All that the evidence shows, the gravest first. What is no proof must have lasted for
    /// `patience`.
    pub fn judge(&self, patience: Duration) -> Vec<Verdict> {
        let extent = |ranks: &Ranks| match ranks.len() + self.gone.len() == self.size as usize {
            true => Extent::All,
            false => Extent::Some,
        };
        if let Some(verdicts) = self.standstill(2 * patience) {
            return verdicts;
        }
        if self.close(self.blocked(|_| true)).is_empty() {
            return Vec::from_iter(self.stuck(2 * patience));
        }
        let proven = self.deadlocked(|rank| rank.doubt.is_none());
        if !proven.is_empty() && extent(&proven) == Extent::All {
            return vec![Verdict::Deadlock { ranks: proven, extent: Extent::All }];
        }
        let proven =
            self.deadlocked(|rank| rank.doubt.is_none() && rank.waits[0].lasted >= PARTIAL_AFTER);
        let likely = self.deadlocked(|rank| match rank.doubt {
            None => rank.waits[0].lasted >= PARTIAL_AFTER.min(patience),
            Some(Doubt::Threads | Doubt::Debugger) => rank.still_for >= patience,
            Some(Doubt::Unsettled) => false,
        });
        let is_doubtful = likely.iter().any(|rank| self.after[&rank].doubt.is_some());
        let verdicts = [
            (!proven.is_empty())
                .then_some(Verdict::Deadlock { extent: Extent::Some, ranks: proven }),
            is_doubtful.then(|| Verdict::Likely { extent: extent(&likely), ranks: likely }),
            self.stuck(2 * patience),
        ];
        verdicts.into_iter().flatten().collect()
    }

    /// Whether the snapshots of `after`, which may be stale, are reason to take new ones.
    pub fn is_suspicious(&self) -> bool {
        let blocked = self.blocked(|_| true);
        self.lags(&blocked).next().is_some()
            || !self.close(blocked).is_empty()
            || self.all_idle().is_some()
    }

    /// What can be said with no proof when no rank does anything.
    fn standstill(&self, patience: Duration) -> Option<Vec<Verdict>> {
        let ranks = self.all_idle()?;
        let all = || ranks.iter().map(|rank| &self.after[&rank]);
        if all().any(|it| it.exception.is_some()) {
            // Another thread of a rank that waits may be saving its work.
            let rests = |it: &Snapshot| {
                it.doubt.is_none() || it.exception.is_some() || it.still_for >= PARTIAL_AFTER
            };
            let has_lasted = all().all(|it| it.waits[0].lasted >= PARTIAL_AFTER && rests(it));
            return Some(Vec::from_iter(has_lasted.then_some(Verdict::Abandoned { ranks })));
        }
        let is_idle = all().any(|it| it.activity == Activity::Polling)
            && all().all(|it| it.still_for >= patience);
        is_idle.then_some(vec![Verdict::Idle { ranks }])
    }

    /// The ranks that are left, if each is in the same wait, or the same spell of idle polling, before and after.
    fn all_idle(&self) -> Option<Ranks> {
        let is_idle = |rank: u32| {
            let (before, after) = (self.before.get(&rank)?, self.after.get(&rank)?);
            let is_in_vain = match after.activity {
                Activity::Waiting => true,
                Activity::Polling => !after.still_for.is_zero(),
                Activity::Working => false,
            };
            let holds = is_in_vain
                && matches!(after.doubt, None | Some(Doubt::Threads))
                && wait_ids(before) == wait_ids(after)
                && after.waits.iter().all(|wait| self.needs_of(wait).is_some())
                && after.links.iter().all(|link| !link.is_busy);
            holds.then_some(rank)
        };
        let left = (0..self.size).filter(|&rank| !self.gone.contains(rank));
        left.map(is_idle).collect::<Option<Ranks>>().filter(|ranks| !ranks.is_empty())
    }

    /// `None` if something outside these ranks can end the wait.
    fn needs_of<'a>(&self, wait: &'a Wait) -> Option<&'a Ranks> {
        let is_inside = |needs: &&Ranks| needs.ranges().last().is_none_or(|it| it.end <= self.size);
        wait.needs.as_ref().filter(is_inside)
    }

    fn deadlocked(&self, counts: impl Fn(&Snapshot) -> bool) -> Ranks {
        let mut ranks = self.close(self.blocked(counts));
        let lags: Vec<_> = self.lags(&ranks).collect();
        lags.iter().flat_map(|(from, to)| [from, to]).for_each(|rank| _ = ranks.remove(rank));
        self.close(ranks).into_iter().collect()
    }

    /// The ranks that are in the same waits before and after.
    fn blocked(&self, counts: impl Fn(&Snapshot) -> bool) -> BTreeSet<u32> {
        let is_blocked = |rank: &u32, after: &Snapshot| {
            self.before.get(rank).is_some_and(|before| {
                [before, after].iter().all(|it| it.activity == Activity::Waiting)
                    && wait_ids(before) == wait_ids(after)
                    && counts(after)
                    // A thread that has ended since may have freed a rank that answered earlier.
                    && (before.doubt.is_none() || before.doubt == after.doubt)
            })
        };
        let blocked = self.after.iter().filter(|(rank, after)| is_blocked(rank, after));
        blocked.map(|(&rank, _)| rank).filter(|&rank| !self.gone.contains(rank)).collect()
    }

    /// The largest part of `ranks` that needs no rank but its own and those that are gone.
    fn close(&self, mut ranks: BTreeSet<u32>) -> BTreeSet<u32> {
        let mut waiters: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        let mut crowds: HashMap<&Ranks, Vec<u32>> = HashMap::new();
        let may_act = |rank: &u32| !ranks.contains(rank) && !self.gone.contains(*rank);
        let mut acting: BTreeSet<u32> = (0..self.size).filter(may_act).collect();
        let mut freed: Vec<u32> = Vec::new();
        for &rank in &ranks {
            for wait in &self.after[&rank].waits {
                match self.needs_of(wait) {
                    None => freed.push(rank),
                    Some(needs) if needs.len() > FEW => crowds.entry(needs).or_default().push(rank),
                    Some(needs) => {
                        needs.iter().for_each(|peer| waiters.entry(peer).or_default().push(rank))
                    }
                }
            }
        }
        freed.extend(acting.iter().filter_map(|rank| waiters.remove(rank)).flatten());
        loop {
            while let Some(rank) = freed.pop() {
                ranks.remove(&rank);
                acting.insert(rank);
                freed.extend(waiters.remove(&rank).unwrap_or_default());
            }
            let is_served = |needs: &Ranks| {
                needs.ranges().iter().any(|range| acting.range(range.clone()).next().is_some())
            };
            freed.extend(crowds.extract_if(|needs, _| is_served(needs)).flat_map(|(_, it)| it));
            if freed.is_empty() {
                return ranks;
            }
        }
    }

    /// The pairs of `ranks` with something on its way from the first to the second.
    fn lags<'a>(&'a self, ranks: &'a BTreeSet<u32>) -> impl Iterator<Item = (u32, u32)> {
        ranks.iter().flat_map(move |&from| {
            let links = self.after[&from].links.iter().filter(|link| ranks.contains(&link.peer));
            let lagging = links.filter(move |link| {
                let was_busy = self.before[&from].link(link.peer).is_some_and(|it| it.is_busy);
                let received = self.before[&link.peer].link(from).map_or(0, |it| it.received);
                link.is_busy || was_busy || link.sent != received
            });
            lagging.map(move |link| (from, link.peer))
        })
    }

    fn stuck(&self, patience: Duration) -> Option<Verdict> {
        let ranks =
            self.blocked(|rank| rank.still_for >= patience && rank.doubt != Some(Doubt::Debugger));
        let is_overdue = |&(from, to): &(u32, u32)| {
            let (sender, receiver) = (&self.after[&from], &self.after[&to]);
            let bytes = sender.open_bytes + receiver.open_bytes;
            let allowed = patience + Duration::from_secs(bytes / SLOWEST_NETWORK);
            sender.still_for.min(receiver.still_for) >= allowed
        };
        // Between two jobs, one side may have begun to count anew.
        let is_one_job = |(from, to): &(u32, u32)| self.after[from].job == self.after[to].job;
        let mut lags = self.lags(&ranks).filter(is_one_job);
        lags.find(is_overdue).map(|(from, to)| Verdict::Stuck { from, to })
    }
}

fn wait_ids(snapshot: &Snapshot) -> BTreeSet<u64> {
    snapshot.waits.iter().map(|wait| wait.id).collect()
}
