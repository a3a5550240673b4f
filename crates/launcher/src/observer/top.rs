//! What every rank is doing: for `ferry_top`, and before a timeout or SIGQUIT ends the job.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_bootstrap::channel::{Channel, Listener, MAX_MESSAGE};
use ferry_bootstrap::protocol::{View, top_socket_stem};
use ferry_diagnosis::{Frame, Joint, Row, Silence, Snapshot, describe_ranks, describe_stacks};

use super::{Action, Observer};
use crate::system::poll::{Poll, is_due};
use crate::wire::{RankId, Sighting, Survey};

/// A rank that has not answered by then is not in MPI.
const ANSWER_TIME: Duration = Duration::from_millis(500);
/// The same where each daemon first reads its ranks' stacks.
const STACKS_TIME: Duration = Duration::from_millis(1500);
/// How many lines the ranks get when the job is ended.
const LINES: usize = 20;
const MOST_VIEWERS: usize = 16;

pub struct Top {
    listener: Option<Listener>,
    /// Each with what it has asked for, while it waits for that.
    viewers: Vec<(Channel, Option<View>)>,
    /// The question that is open, until when, and of which kind.
    survey: Option<(u64, Instant, Survey)>,
    answered: BTreeSet<RankId>,
    /// The others that are not worth waiting for.
    mute: BTreeSet<RankId>,
    latest: BTreeMap<RankId, Arc<Snapshot>>,
    silences: BTreeMap<RankId, Silence>,
    /// As the daemons have read them from outside.
    stacks: BTreeMap<RankId, Vec<Frame>>,
    ending: Option<Ending>,
}

/// How the job ends once the table is printed.
pub struct Ending {
    pub status: u8,
    pub signal: i32,
    pub message: String,
}

impl Top {
    pub fn new() -> Self {
        let stem = format!("{}{}-", top_socket_stem(), std::process::id());
        Self {
            // A job is worth running even if nobody can watch it.
            listener: Listener::beginning_with(&stem).ok(),
            viewers: Vec::new(),
            survey: None,
            answered: BTreeSet::new(),
            mute: BTreeSet::new(),
            latest: BTreeMap::new(),
            silences: BTreeMap::new(),
            stacks: BTreeMap::new(),
            ending: None,
        }
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.listener.iter().for_each(|listener| poll.read(listener.as_fd()));
        self.viewers.iter().for_each(|(viewer, _)| poll.read(viewer.as_fd()));
        poll.until(self.survey.map(|(_, deadline, _)| deadline));
    }

    pub fn record(&mut self, who: RankId, question: Option<u64>, snapshot: Arc<Snapshot>) {
        self.latest.insert(who, snapshot);
        if self.survey.is_some_and(|(open, ..)| question >= Some(open)) {
            self.answered.insert(who);
            self.mute.remove(&who);
        }
    }

    pub fn rank_ended(&mut self, who: RankId) {
        self.record_silence(who, Silence::Exited);
    }

    fn record_silence(&mut self, who: RankId, silence: Silence) {
        self.silences.insert(who, silence);
        if matches!(silence, Silence::Stopped | Silence::Outside | Silence::Exited)
            && !self.answered.contains(&who)
        {
            self.mute.insert(who);
        }
    }

    fn serve_viewers(&mut self, poll: &Poll) {
        if let Some(listener) = self.listener.as_ref().filter(|it| poll.is_ready(it.as_fd())) {
            match listener.accept() {
                // One that stops reading must not hold up the job.
                Ok(Some((viewer, _))) if self.viewers.len() < MOST_VIEWERS => {
                    if rustix::io::ioctl_fionbio(&viewer, true).is_ok() {
                        self.viewers.push((viewer, None));
                    }
                }
                Ok(_) => {}
                Err(_) => self.listener = None,
            }
        }
        self.viewers.retain_mut(|(viewer, view)| {
            !poll.is_ready(viewer.as_fd())
                || viewer.try_receive().map(|asked| *view = asked.or(*view)).is_ok()
        });
    }

    fn wanted(&self) -> Option<Survey> {
        let views = || self.viewers.iter().filter_map(|(_, view)| *view);
        match views().any(|view| view == View::Stacks) && self.ending.is_none() {
            true => Some(Survey::Stacks),
            false => (self.ending.is_some() || views().next().is_some()).then_some(Survey::States),
        }
    }
}

impl Observer {
    /// Has the job ended once the ranks have said what they are doing. Gives `ending` back if that is under way already.
    pub fn end_with_table(&mut self, ending: Ending) -> Option<Ending> {
        if self.top.ending.is_some() {
            return Some(ending);
        }
        self.top.ending = Some(ending);
        self.survey_ranks();
        None
    }

    pub fn sighted(&mut self, sightings: Vec<Sighting>) {
        for Sighting { who, process, silence, stack } in sightings {
            self.processes.insert(who, process);
            self.top.record_silence(who, silence);
            self.top.stacks.insert(who, stack);
        }
        self.end_survey_if_complete();
    }

    pub(super) fn serve_top(&mut self, poll: &Poll) {
        self.top.serve_viewers(poll);
        self.end_survey_if_complete();
        self.survey_ranks();
    }

    pub(super) fn end_survey_if_complete(&mut self) {
        let ranks: usize = self.worlds.values().map(|world| world.size() as usize).sum();
        let heard = self.top.answered.len() + self.top.mute.len();
        let is_over = |it: &mut (u64, Instant, Survey)| heard >= ranks || is_due(Some(it.1));
        let Some((.., survey)) = self.top.survey.take_if(is_over) else { return };
        for (viewer, mut view) in std::mem::take(&mut self.top.viewers) {
            let served = view.take_if(|view| *view != View::Stacks || survey == Survey::Stacks);
            let mut text = served.map(|view| self.show(view));
            text.iter_mut().for_each(|it| it.truncate(it.floor_char_boundary(MAX_MESSAGE - 8)));
            if text.is_none_or(|text| viewer.send(&text, &[]).is_ok()) {
                self.top.viewers.push((viewer, view));
            }
        }
        if let Some(mut ending) = self.top.ending.take() {
            ending.message += &format!("\n{}", self.show(View::Table { lines: LINES }));
            self.actions.push_back(Action::Interrupt(ending));
        }
    }

    fn survey_ranks(&mut self) {
        if let Some(survey) = self.top.wanted().filter(|_| self.top.survey.is_none()) {
            self.top.stacks.clear();
            self.top.answered.clear();
            self.top.latest.retain(|who, _| self.worlds.contains_key(&who.world));
            self.top.silences.retain(|who, silence| {
                *silence == Silence::Exited && self.worlds.contains_key(&who.world)
            });
            self.top.mute = self.top.silences.keys().copied().collect();
            let time = if survey == Survey::Stacks { STACKS_TIME } else { ANSWER_TIME };
            self.top.survey = Some((self.ask_ranks(survey), Instant::now() + time, survey));
        }
    }

    fn show(&mut self, view: View) -> String {
        let mut text = String::new();
        for (&number, world) in &self.worlds {
            let (ranks, mut alone) =
                ((0..world.size()).map(|rank| RankId { world: number, rank }), Joint::default());
            let numbers = alone.add(None, world.size());
            let latest = |who| self.top.latest.get(&who).map(|it| alone.renumber(&numbers, it));
            let snapshots: Vec<_> = ranks.clone().map(latest).collect();
            let rows = ranks.clone().zip(&snapshots).map(|(who, snapshot)| {
                let silence = self.top.silences.get(&who).copied().unwrap_or(Silence::Unknown);
                Row {
                    host: world.host_name(who.rank).unwrap_or_default(),
                    process: self.processes.get(&who).copied(),
                    snapshot: snapshot.as_deref(),
                    silence: (!self.top.answered.contains(&who)).then_some(silence),
                }
            });
            let rows: Vec<_> = rows.collect();
            if number > 0 {
                text += &format!("spawned job {number}\n");
            }
            text += &match view {
                View::Table { lines } => {
                    describe_ranks(&rows, lines, &mut |it| self.names.caller(it))
                }
                View::Stacks => {
                    let stack = |(who, row): (RankId, &Row)| {
                        let call = row.answer().and_then(|answer| answer.waits.first());
                        let frames = call.map(|it| &it.stack).or(self.top.stacks.get(&who));
                        let mut calls = frames.map_or(Vec::new(), |it| self.names.calls(it));
                        calls.push(match call.filter(|it| !it.call.is_empty()) {
                            Some(wait) => format!("{} ({})", wait.call, row.state()),
                            None => format!("({})", row.state()),
                        });
                        (who.rank, calls)
                    };
                    describe_stacks(&ranks.zip(&rows).map(stack).collect::<Vec<_>>())
                }
            };
        }
        text
    }
}
