//! Several jobs as one, so that a deadlock between them can be found.

use crate::{Goal, Ranks, Snapshot};
use std::ops::Range;
use std::sync::Arc;

/// Stands for any process of a job that is not among them.
pub(crate) const STRANGER: u32 = u32::MAX - 1;

/// Numbers the ranks of some jobs one after the other.
#[derive(Default)]
pub struct Joint {
    /// Each job's id, if that is known, and its numbers.
    jobs: Vec<(Option<u64>, Range<u32>)>,
}

impl Joint {
    /// Adds a job, and gives its numbers.
    pub fn add(&mut self, job: Option<u64>, size: u32) -> Range<u32> {
        let numbers = self.size()..self.size() + size;
        self.jobs.push((job, numbers.clone()));
        numbers
    }

    pub fn size(&self) -> u32 {
        self.jobs.last().map_or(0, |(_, numbers)| numbers.end)
    }

    /// The snapshot of a rank whose job has the numbers `own`, with its peers in this numbering.
    pub fn renumber(&self, own: &Range<u32>, snapshot: &Arc<Snapshot>) -> Arc<Snapshot> {
        if own.start == 0 && snapshot.outsiders.is_empty() {
            return Arc::clone(snapshot);
        }
        let mut runs = vec![(0..own.len() as u32, own.start)];
        runs.extend(snapshot.outsiders.iter().filter_map(|run| {
            let (_, numbers) = self.jobs.iter().find(|(job, _)| *job == Some(run.job))?;
            let first = numbers.start.checked_add(run.first_rank)?;
            let fits = first as usize + run.peers.len() <= numbers.end as usize;
            fits.then(|| (run.peers.clone(), first))
        }));
        let (peers, mut new) = (Peers(runs), Snapshot::clone(snapshot));
        for wait in &mut new.waits {
            wait.goals.iter_mut().for_each(|goal| peers.renumber(goal));
            wait.needs = wait.needs.as_ref().and_then(|needs| {
                Some(peers.known_of(needs)).filter(|known| known.len() == needs.len())
            });
        }
        new.dead = peers.known_of(&new.dead);
        new.unreceived.iter_mut().for_each(|goal| peers.renumber(goal));
        new.locks.iter_mut().for_each(|(_, target)| *target = peers.number_of(*target));
        new.links.iter_mut().for_each(|link| link.peer = peers.number_of(link.peer));
        new.links.sort_by_key(|link| link.peer);
        Arc::new(new)
    }
}

/// Runs of one rank's peers, each with the new number of its first.
struct Peers(Vec<(Range<u32>, u32)>);

impl Peers {
    fn number_of(&self, peer: u32) -> u32 {
        let run = self.0.iter().find(|(peers, _)| peers.contains(&peer));
        run.map_or(STRANGER, |(peers, first)| first + (peer - peers.start))
    }

    fn known_of(&self, ranks: &Ranks) -> Ranks {
        Ranks::from_ranges(ranks.ranges().iter().flat_map(|range| {
            self.0.iter().filter_map(|(peers, first)| {
                let (start, end) = (range.start.max(peers.start), range.end.min(peers.end));
                (start < end).then(|| first + (start - peers.start)..first + (end - peers.start))
            })
        }))
    }

    fn renumber(&self, goal: &mut Goal) {
        goal.peer = goal.peer.map(|peer| self.number_of(peer));
        goal.members = self.known_of(&goal.members);
    }
}
