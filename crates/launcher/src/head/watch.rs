//! The search for deadlocks: gathers the ranks' snapshots, and acts on the verdict.
//!
//! A rank that has waited for long sends a snapshot unasked. If those at hand look bad, all ranks
//! are asked for a second one, and the two sets are the evidence.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_bootstrap::protocol::STATUS_DEADLOCK;
use ferry_bootstrap::stack;
use ferry_diagnosis::{Evidence, Extent, Frame, Ranks, Snapshot, Snapshots, Verdict};
use ferry_params::diagnosis;
use ferry_symbols::Symbols;

use super::{Head, Phase};
use crate::system::poll::is_due;
use crate::wire::{Order, RankId};

/// How long to wait for more snapshots after one has come.
const SETTLE: Duration = Duration::from_millis(100);
/// How long the ranks have to answer, at first and at most.
const ANSWER_TIME: [Duration; 2] = [Duration::from_millis(600), Duration::from_secs(10)];
/// How often the ranks are asked while things look bad, at most and at least.
const PAUSE: [Duration; 2] = [Duration::from_millis(400), Duration::from_secs(30)];
/// By this long after a rank's exit, the frames that it left with a network have arrived.
const LAST_FRAMES: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Watch {
    worlds: BTreeMap<u32, Watched>,
    /// The number of the last question, for this search or for a table.
    question: u64,
    round: Option<Round>,
    next_round: Option<Instant>,
    last_news: Option<Instant>,
    /// How many times the ranks have been too slow to answer.
    delays: u32,
    symbols: Symbols,
    names: BTreeMap<Vec<Frame>, String>,
}

#[derive(Default)]
struct Watched {
    latest: Snapshots,
    /// While a round is open: what was known when it began, and what it has brought.
    before: Snapshots,
    after: Snapshots,
    /// Whose last frames had arrived when the round began.
    gone: Ranks,
    exits: Vec<(u32, Instant)>,
    was_part_reported: bool,
    was_all_reported: bool,
    was_likely_reported: bool,
    was_stuck_reported: bool,
}

struct Round {
    question: u64,
    deadline: Instant,
    /// How many ranks that had spoken before have yet to answer.
    missing: usize,
}

impl Watch {
    pub fn deadline(&self) -> Option<Instant> {
        self.round.as_ref().map(|round| round.deadline).or(self.next_round)
    }

    /// The place in the program that a stack comes from.
    pub fn name(&mut self, frames: &[Frame]) -> String {
        if let Some(name) = self.names.get(frames) {
            return name.clone();
        }
        let place = self.symbols.caller(frames);
        let name = place.map_or_else(|| stack::plain_name(frames), |place| place.to_string());
        self.names.entry(frames.into()).or_insert(name).clone()
    }

    /// A line for each call of the stack that `mark` stands for.
    pub fn backtrace(&mut self, mark: &str) -> String {
        stack::expand(mark, |frames| {
            let places = self.symbols.describe(frames).into_iter().enumerate();
            places.map(|(depth, place)| format!("\n  #{depth:<2} {place}")).collect()
        })
    }

    pub fn record(&mut self, who: RankId, question: Option<u64>, snapshot: Arc<Snapshot>) {
        let world = self.worlds.entry(who.world).or_default();
        let known = world.latest.insert(who.rank, Arc::clone(&snapshot));
        match self.round.as_mut().filter(|round| question >= Some(round.question)) {
            Some(round) => {
                let is_first = world.after.insert(who.rank, snapshot).is_none();
                round.missing -= usize::from(is_first && world.before.contains_key(&who.rank));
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

    pub fn rank_ended(&mut self, who: RankId) {
        let world = self.worlds.entry(who.world).or_default();
        world.latest.remove(&who.rank);
        world.exits.push((who.rank, Instant::now()));
        self.look_in(SETTLE);
    }

    fn look_in(&mut self, delay: Duration) {
        let now = Instant::now();
        self.last_news = Some(now);
        self.next_round = self.next_round.into_iter().chain([now + delay]).min();
    }

    fn answer_time(&self) -> Duration {
        (ANSWER_TIME[0] * (1 + self.delays)).min(ANSWER_TIME[1])
    }
}

impl Watched {
    fn gone(&self, for_at_least: Duration) -> Ranks {
        self.exits
            .iter()
            .filter(|(_, when)| when.elapsed() >= for_at_least)
            .map(|it| it.0)
            .collect()
    }

    /// Whether the user has yet to hear of this. From now on they have.
    fn is_news(&mut self, verdict: &Verdict) -> bool {
        let was_reported = match verdict {
            Verdict::Deadlock { extent: Extent::All, .. } => &mut self.was_all_reported,
            Verdict::Deadlock { .. } => &mut self.was_part_reported,
            Verdict::Likely { .. } => &mut self.was_likely_reported,
            Verdict::Stuck { .. } => &mut self.was_stuck_reported,
        };
        !std::mem::replace(was_reported, true)
    }
}

impl Head {
    pub(super) fn serve_watch(&mut self) {
        if !is_due(self.watch.deadline()) {
            return;
        }
        if self.phase != Phase::Running || self.settings.get(&diagnosis::DEADLOCK) == "off" {
            (self.watch.round, self.watch.next_round) = (None, None);
        } else if self.watch.round.take().is_some() {
            self.end_round();
        } else {
            self.begin_round();
        }
    }

    pub(super) fn ask_ranks(&mut self, is_for_table: bool) -> u64 {
        self.watch.question += 1;
        self.orders.all(Order::Question { number: self.watch.question, is_for_table });
        self.watch.question
    }

    fn begin_round(&mut self) {
        self.watch.next_round = None;
        self.watch.worlds.retain(|number, _| self.worlds.contains_key(number));
        let is_suspicious = self.watch.worlds.iter().any(|(number, world)| {
            let (size, gone) = (self.worlds[number].size(), &world.gone(Duration::ZERO));
            Evidence { size, before: &world.latest, after: &world.latest, gone }.is_suspicious()
        });
        if is_suspicious {
            let worlds = self.watch.worlds.values_mut();
            let missing = worlds.fold(0, |missing, world| {
                (world.before, world.gone) = (world.latest.clone(), world.gone(LAST_FRAMES));
                missing + world.before.len()
            });
            let deadline = Instant::now() + self.watch.answer_time();
            self.watch.round = Some(Round { question: self.ask_ranks(false), deadline, missing });
        }
    }

    fn end_round(&mut self) {
        let numbers = self.watch.worlds.keys().filter(|number| self.worlds.contains_key(number));
        numbers.copied().collect::<Vec<_>>().into_iter().for_each(|number| self.judge(number));
        let quiet = self.watch.last_news.map_or(Duration::ZERO, |when| when.elapsed());
        let next = Instant::now() + (quiet / 10).clamp(PAUSE[0], PAUSE[1]);
        self.watch.next_round = self.watch.next_round.into_iter().chain([next]).min();
    }

    fn judge(&mut self, number: u32) {
        let Some(mut world) = self.watch.worlds.remove(&number) else { return };
        let (before, after) = (std::mem::take(&mut world.before), std::mem::take(&mut world.after));
        // What a silent rank last said is stale, unless it has just said it.
        let is_stale =
            |rank: &u32, it: &Arc<_>| before.get(rank).is_some_and(|old| Arc::ptr_eq(old, it));
        world.latest.retain(|rank, snapshot| !is_stale(rank, snapshot));

        let (size, gone) = (self.worlds[&number].size(), &std::mem::take(&mut world.gone));
        let evidence = Evidence { size, before: &before, after: &after, gone };
        for verdict in evidence.judge(self.settings.get(&diagnosis::PATIENCE)) {
            let action = self.action_on(&verdict);
            if action == "abort" || (action == "warn" && world.is_news(&verdict)) {
                let name = &mut |frames: &[Frame]| self.watch.name(frames);
                let report = ferry_diagnosis::describe_verdict(&verdict, &evidence, name);
                let job =
                    if number == 0 { String::new() } else { format!("spawned job {number}: ") };
                match action {
                    "abort" => self.fail(STATUS_DEADLOCK, &format!("{job}{report}")),
                    _ => self.say(&format!("warning: {job}{report}\n  The job is left running.")),
                }
            }
        }
        self.watch.worlds.insert(number, world);
    }

    fn action_on(&self, verdict: &Verdict) -> &'static str {
        let (parameter, extent) = match verdict {
            Verdict::Deadlock { extent, .. } => (&diagnosis::DEADLOCK, *extent),
            Verdict::Likely { extent, .. } => (&diagnosis::LIKELY_DEADLOCK, *extent),
            Verdict::Stuck { .. } => return "warn",
        };
        let is_only_job = self.worlds.len() == 1 && self.services.patron.is_none();
        match self.settings.get(parameter) {
            "abort" if extent == Extent::Some || !is_only_job => "warn",
            action => action,
        }
    }
}
