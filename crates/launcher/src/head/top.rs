//! The table of what every rank is doing: for `ferry_top`, and before a timeout or SIGQUIT ends the job.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_bootstrap::channel::{Channel, Listener, MAX_MESSAGE};
use ferry_bootstrap::protocol::top_socket_stem;
use ferry_diagnosis::{Frame, Row, Silence, Snapshot};

use super::Head;
use crate::system::poll::{Poll, is_due};
use crate::wire::RankId;

/// A rank that has not answered by then is not in MPI.
const ANSWER_TIME: Duration = Duration::from_millis(500);
/// How many lines the ranks get when the job is ended.
const LINES: usize = 20;
const MOST_VIEWERS: usize = 16;

pub struct Top {
    listener: Option<Listener>,
    /// Each with the number of lines that it has asked for, while it waits for them.
    viewers: Vec<(Channel, Option<usize>)>,
    /// The question that is open, and until when.
    survey: Option<(u64, Instant)>,
    answered: BTreeSet<RankId>,
    /// The others that are not worth waiting for.
    mute: BTreeSet<RankId>,
    latest: BTreeMap<RankId, Arc<Snapshot>>,
    silences: BTreeMap<RankId, Silence>,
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
            ending: None,
        }
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.listener.iter().for_each(|listener| poll.read(listener.as_fd()));
        self.viewers.iter().for_each(|(viewer, _)| poll.read(viewer.as_fd()));
        poll.until(self.survey.map(|(_, deadline)| deadline));
    }

    pub fn record(&mut self, who: RankId, question: Option<u64>, snapshot: Arc<Snapshot>) {
        self.latest.insert(who, snapshot);
        if self.survey.is_some_and(|(open, _)| question >= Some(open)) {
            self.answered.insert(who);
            self.mute.remove(&who);
        }
    }

    pub fn record_silences(&mut self, silences: impl IntoIterator<Item = (RankId, Silence)>) {
        for (who, silence) in silences {
            self.silences.insert(who, silence);
            if matches!(silence, Silence::Stopped | Silence::Outside | Silence::Exited)
                && !self.answered.contains(&who)
            {
                self.mute.insert(who);
            }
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
        self.viewers.retain_mut(|(viewer, lines)| {
            !poll.is_ready(viewer.as_fd())
                || viewer.try_receive().map(|asked| *lines = asked.or(*lines)).is_ok()
        });
    }

    fn is_wanted(&self) -> bool {
        self.ending.is_some() || self.viewers.iter().any(|(_, lines)| lines.is_some())
    }
}

impl Head {
    /// Ends the job once the ranks have said what they are doing.
    pub(super) fn end_with_table(&mut self, ending: Ending) {
        if self.cause.is_some() || self.top.ending.is_some() || self.worlds.is_empty() {
            return self.interrupt(ending.status, ending.signal, &ending.message);
        }
        self.status = Some(ending.status);
        self.top.ending = Some(ending);
        self.survey_ranks();
    }

    pub(super) fn serve_top(&mut self, poll: &Poll) {
        self.top.serve_viewers(poll);
        self.survey_ranks();
        self.end_survey_if_complete();
    }

    pub(super) fn end_survey_if_complete(&mut self) {
        let ranks: usize = self.worlds.values().map(|world| world.size() as usize).sum();
        let heard = self.top.answered.len() + self.top.mute.len();
        let is_over = |it: &mut (u64, Instant)| heard >= ranks || is_due(Some(it.1));
        if self.top.survey.take_if(is_over).is_none() {
            return;
        }
        for (viewer, lines) in std::mem::take(&mut self.top.viewers) {
            let mut table = lines.map(|lines| self.table(lines));
            table.iter_mut().for_each(|it| it.truncate(it.floor_char_boundary(MAX_MESSAGE - 8)));
            if table.is_none_or(|table| viewer.send(&table, &[]).is_ok()) {
                self.top.viewers.push((viewer, None));
            }
        }
        if let Some(Ending { status, signal, message }) = self.top.ending.take()
            && self.cause.is_none()
        {
            let table = self.table(LINES);
            self.interrupt(status, signal, &format!("{message}\n{table}"));
        }
    }

    fn survey_ranks(&mut self) {
        if self.top.survey.is_none() && self.top.is_wanted() {
            self.top.answered.clear();
            self.top.latest.retain(|who, _| self.worlds.contains_key(&who.world));
            self.top.silences.retain(|who, silence| {
                *silence == Silence::Exited && self.worlds.contains_key(&who.world)
            });
            self.top.mute = self.top.silences.keys().copied().collect();
            self.top.survey = Some((self.ask_ranks(true), Instant::now() + ANSWER_TIME));
        }
    }

    fn table(&mut self, lines: usize) -> String {
        let mut text = String::new();
        for (&number, world) in &self.worlds {
            let row = |rank| {
                let who = RankId { world: number, rank };
                let silence = self.top.silences.get(&who).copied().unwrap_or(Silence::Unknown);
                Row {
                    host: world.host_name(rank),
                    snapshot: self.top.latest.get(&who).map(Arc::as_ref),
                    silence: (!self.top.answered.contains(&who)).then_some(silence),
                }
            };
            if number > 0 {
                text += &format!("spawned job {number}\n");
            }
            let rows: Vec<_> = (0..world.size()).map(row).collect();
            let name = &mut |frames: &[Frame]| self.watch.name(frames);
            text += &ferry_diagnosis::describe_ranks(&rows, lines, name);
        }
        text
    }
}
