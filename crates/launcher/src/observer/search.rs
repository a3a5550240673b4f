//! The search for deadlocks: gathers the ranks' snapshots.
//!
//! A rank that has waited for long sends a snapshot unasked. If those at hand look bad, all ranks
//! are asked for a second one, and the two sets are the evidence. All jobs that may be waiting for
//! each other are taken as one.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_diagnosis::{Evidence, Joint, Ranks, Snapshot, Snapshots};
use ferry_params::diagnosis;

use super::Observer;
use crate::system::poll::is_due;
use crate::wire::{RankId, Survey};

/// How long to wait for more snapshots after one has come.
const SETTLE: Duration = Duration::from_millis(100);
/// How long the ranks have to answer, at first and at most.
const ANSWER_TIME: [Duration; 2] = [Duration::from_millis(600), Duration::from_secs(10)];
/// How often the ranks are asked while things look bad, at most and at least.
const PAUSE: [Duration; 2] = [Duration::from_millis(400), Duration::from_secs(30)];
/// By this long after a rank's exit, the frames that it left with a network have arrived.
const LAST_FRAMES: Duration = Duration::from_secs(1);

/// A job whose ranks are heard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    World(u32),
    /// One of another `mpiexec`, by its id.
    Ally(u64),
}

#[derive(Default)]
pub struct Search {
    parties: BTreeMap<Party, Heard>,
    round: Option<Round>,
    next_round: Option<Instant>,
    last_news: Option<Instant>,
    /// How many times the ranks have been too slow to answer.
    delays: u32,
    /// The kinds of verdict that the user has been told.
    pub reported: BTreeSet<&'static str>,
}

#[derive(Default)]
struct Heard {
    /// Its id and size, once a rank has spoken.
    job: Option<(u64, u32)>,
    latest: Snapshots,
    /// While a round is open: what was known when it began, and what it has brought.
    before: Snapshots,
    after: Snapshots,
    /// Whose last frames had arrived when the round began.
    gone: Ranks,
    exits: Vec<(u32, Instant)>,
}

struct Round {
    question: u64,
    deadline: Instant,
    /// How many ranks that had spoken before have yet to answer.
    missing: usize,
}

/// The evidence of all parties in one numbering.
#[derive(Default)]
pub struct Case {
    pub parties: Vec<(Party, Range<u32>)>,
    joint: Joint,
    before: Snapshots,
    after: Snapshots,
    pub gone: Ranks,
}

impl Case {
    pub fn evidence(&self) -> Evidence<'_> {
        Evidence {
            size: self.joint.size(),
            before: &self.before,
            after: &self.after,
            gone: &self.gone,
        }
    }
}

impl Search {
    pub fn deadline(&self) -> Option<Instant> {
        self.round.as_ref().map(|round| round.deadline).or(self.next_round)
    }

    pub fn record(
        &mut self,
        party: Party,
        rank: u32,
        question: Option<u64>,
        snapshot: Arc<Snapshot>,
    ) {
        let heard = self.parties.entry(party).or_default();
        heard.job = Some(snapshot.job);
        let known = heard.latest.insert(rank, Arc::clone(&snapshot));
        match self.round.as_mut().filter(|round| question >= Some(round.question)) {
            Some(round) => {
                let is_first = heard.after.insert(rank, snapshot).is_none();
                round.missing -= usize::from(is_first && heard.before.contains_key(&rank));
                if round.missing == 0 {
                    round.deadline = Instant::now();
                }
            }
            // It was waiting all along, and yet was dropped for its silence.
            None if question.is_some() && known.is_none() => {
                let is_long = snapshot.waits.iter().any(|wait| wait.lasted > self.answer_time());
                self.delays += u32::from(is_long);
            }
            None => {}
        }
        if question.is_none() || known.is_none() {
            self.look_in(SETTLE);
        }
    }

    pub fn rank_ended(&mut self, who: RankId, has_finalized: bool) {
        let heard = self.parties.entry(Party::World(who.world)).or_default();
        heard.latest.remove(&who.rank);
        heard.exits.extend(has_finalized.then(|| (who.rank, Instant::now())));
        self.look_in(SETTLE);
    }

    pub fn forget_world(&mut self, number: u32) {
        self.forget(Party::World(number));
    }

    pub fn forget(&mut self, party: Party) {
        self.parties.remove(&party);
    }

    /// Whether a job with this id has been heard.
    pub fn knows(&self, id: u64) -> bool {
        self.parties.values().any(|heard| heard.job.is_some_and(|job| job.0 == id))
    }

    /// What the ranks of this `mpiexec` have last said.
    pub fn own_snapshots(&self) -> impl Iterator<Item = (u32, &Arc<Snapshot>)> {
        let own = self.parties.iter().filter(|(party, _)| matches!(party, Party::World(_)));
        own.flat_map(|(_, heard)| heard.latest.iter().map(|(&rank, snapshot)| (rank, snapshot)))
    }

    fn look_in(&mut self, delay: Duration) {
        let now = Instant::now();
        self.last_news = Some(now);
        self.next_round = self.next_round.into_iter().chain([now + delay]).min();
    }

    fn answer_time(&self) -> Duration {
        (ANSWER_TIME[0] * (1 + self.delays)).min(ANSWER_TIME[1])
    }

    /// Joins the `worlds`, each with its size, and the allies. `pick` gives a party's evidence.
    fn case(
        &mut self,
        worlds: impl Iterator<Item = (u32, u32)>,
        mut pick: impl FnMut(&mut Heard) -> ([Snapshots; 2], Ranks),
    ) -> Case {
        let mut case = Case::default();
        let allies = self.parties.iter().filter(|(party, _)| matches!(party, Party::Ally(_)));
        let allies = allies.filter_map(|(&party, heard)| Some((party, heard.job?.1)));
        for (party, size) in worlds.map(|(number, size)| (Party::World(number), size)).chain(allies)
        {
            let id = self.parties.get(&party).and_then(|heard| Some(heard.job?.0));
            case.parties.push((party, case.joint.add(id, size)));
        }
        let mut gone = Vec::new();
        for (party, numbers) in &case.parties {
            let Some((sets, left)) = self.parties.get_mut(party).map(&mut pick) else { continue };
            for (set, all) in sets.iter().zip([&mut case.before, &mut case.after]) {
                let set = set.range(..numbers.len() as u32);
                all.extend(
                    set.map(|(rank, it)| (numbers.start + rank, case.joint.renumber(numbers, it))),
                );
            }
            gone.extend(left.iter().map(|rank| numbers.start + rank));
        }
        Case { gone: gone.into_iter().collect(), ..case }
    }
}

impl Heard {
    fn gone(&self, for_at_least: Duration) -> Ranks {
        let exits = self.exits.iter().filter(|(_, when)| when.elapsed() >= for_at_least);
        exits.map(|(rank, _)| *rank).collect()
    }
}

impl Observer {
    pub(super) fn note_status(
        &mut self,
        who: RankId,
        question: Option<u64>,
        snapshot: &Arc<Snapshot>,
    ) {
        self.search.record(Party::World(who.world), who.rank, question, Arc::clone(snapshot));
        self.alliance.share(who.rank, question, snapshot);
        self.seek_allies(snapshot, true);
    }

    pub(super) fn serve_search(&mut self) {
        if !is_due(self.search.deadline()) {
            return;
        }
        if self.is_ending || self.settings.get(&diagnosis::DEADLOCK) == "off" {
            (self.search.round, self.search.next_round) = (None, None);
        } else if self.search.round.take().is_some() {
            self.end_round();
        } else {
            self.begin_round();
        }
    }

    fn case(&mut self, pick: impl FnMut(&mut Heard) -> ([Snapshots; 2], Ranks)) -> Case {
        self.search.case(self.worlds.iter().map(|(&number, roster)| (number, roster.size())), pick)
    }

    fn begin_round(&mut self) {
        self.search.next_round = None;
        let case = self.case(|it| ([Snapshots::new(), it.latest.clone()], it.gone(Duration::ZERO)));
        if (Evidence { before: &case.after, ..case.evidence() }).is_suspicious() {
            let missing = self.search.parties.values_mut().fold(0, |missing, heard| {
                (heard.before, heard.gone) = (heard.latest.clone(), heard.gone(LAST_FRAMES));
                missing + heard.before.len()
            });
            let deadline = Instant::now() + self.search.answer_time();
            let question = self.ask_ranks(Survey::Answers);
            self.alliance.ask(question);
            self.search.round = Some(Round { question, deadline, missing });
        }
    }

    fn end_round(&mut self) {
        let case = self.case(|heard| {
            let (before, after) = (take(&mut heard.before), take(&mut heard.after));
            // What a silent rank last said is stale, unless it has just said it.
            heard
                .latest
                .retain(|rank, it| !before.get(rank).is_some_and(|old| Arc::ptr_eq(old, it)));
            ([before, after], take(&mut heard.gone))
        });
        let verdicts = case.evidence().judge(self.settings.get(&diagnosis::PATIENCE));
        verdicts.iter().for_each(|verdict| self.act_on(verdict, &case));
        let quiet = self.search.last_news.map_or(Duration::ZERO, |when| when.elapsed());
        let next = Instant::now() + (quiet / 10).clamp(PAUSE[0], PAUSE[1]);
        self.search.next_round = self.search.next_round.into_iter().chain([next]).min();
    }
}
