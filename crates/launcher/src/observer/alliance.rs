//! The line to the `mpiexec` of a job that ours has connected to, if that runs on the same host.
//!
//! Each passes its ranks' snapshots to the other, and puts the other's questions to them. Both then judge for
//! themselves. Each listens under its job's id before it calls the other's, so at least the later call gets through.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::sync::Arc;

use ferry_bootstrap::channel::{Channel, Listener};
use ferry_diagnosis::Snapshot;
use rustix::process::{Pid, geteuid, getpid};
use serde::{Deserialize, Serialize};

use super::Observer;
use super::search::Party;
use crate::system::poll::Poll;
use crate::wire::Survey;

/// An ally that leaves this many notes unread is dropped.
const MOST_UNSENT: usize = 1 << 20;

#[derive(Default)]
pub struct Alliance {
    listeners: BTreeMap<u64, Listener>,
    called: BTreeSet<u64>,
    allies: Vec<Ally>,
}

struct Ally {
    channel: Channel,
    unsent: VecDeque<Note>,
    /// Its last question, and the number under which our ranks were asked it.
    asked: (u64, u64),
    jobs: BTreeSet<u64>,
}

#[derive(Serialize, Deserialize)]
enum Note {
    Question(u64),
    Status { rank: u32, question: Option<u64>, snapshot: Box<Snapshot> },
}

impl Alliance {
    pub fn share(&mut self, rank: u32, question: Option<u64>, snapshot: &Snapshot) {
        for ally in &mut self.allies {
            let (theirs, ours) = ally.asked;
            let question = question.map(|number| if number >= ours { theirs } else { 0 });
            ally.unsent.push_back(Note::Status {
                rank,
                question,
                snapshot: snapshot.clone().into(),
            });
        }
    }

    pub fn ask(&mut self, number: u64) {
        self.allies.iter_mut().for_each(|ally| ally.unsent.push_back(Note::Question(number)));
    }

    pub fn watch(&mut self, poll: &mut Poll) {
        self.listeners.values().for_each(|listener| poll.read(listener.as_fd()));
        for Ally { channel, unsent, .. } in &mut self.allies {
            // If it has gone, reading will show it.
            let is_full = |note: &Note| {
                channel.send(note, &[]).is_err_and(|it| it.kind() == ErrorKind::WouldBlock)
            };
            while unsent.pop_front_if(|note| !is_full(note)).is_some() {}
            poll.read(channel.as_fd());
            if !unsent.is_empty() {
                poll.write(channel.as_fd());
            }
        }
    }
}

impl Observer {
    /// Calls the jobs that a snapshot names and that have not been heard.
    pub(super) fn seek_allies(&mut self, snapshot: &Snapshot, is_own: bool) {
        let unknown =
            snapshot.outsiders.iter().map(|run| run.job).filter(|&job| !self.search.knows(job));
        for job in unknown.collect::<Vec<_>>() {
            let own = snapshot.job.0;
            if is_own
                && !self.alliance.listeners.contains_key(&own)
                && let Ok(listener) = Listener::named(socket_of(own))
            {
                self.alliance.listeners.insert(own, listener);
            }
            if self.alliance.called.insert(job)
                && let Ok((channel, process)) = Channel::connect(&socket_of(job))
            {
                self.welcome(channel, process);
            }
        }
    }

    pub(super) fn serve_allies(&mut self, poll: &Poll) {
        self.alliance.listeners.retain(|&job, _| self.search.knows(job));
        let ready = self.alliance.listeners.values().filter(|it| poll.is_ready(it.as_fd()));
        let callers: Vec<_> = ready.filter_map(|listener| listener.accept().ok()?).collect();
        callers.into_iter().for_each(|(channel, process)| self.welcome(channel, process));

        let mut heard = Vec::new();
        for mut ally in std::mem::take(&mut self.alliance.allies) {
            match self.hear(&mut ally, &mut heard) && ally.unsent.len() < MOST_UNSENT {
                true => self.alliance.allies.push(ally),
                false => ally.jobs.iter().for_each(|&job| self.search.forget(Party::Ally(job))),
            }
        }
        heard.iter().for_each(|snapshot| self.seek_allies(snapshot, false));
    }

    /// False if the ally has gone.
    fn hear(&mut self, ally: &mut Ally, heard: &mut Vec<Arc<Snapshot>>) -> bool {
        loop {
            match ally.channel.try_receive() {
                Ok(Some(Note::Question(number))) => {
                    ally.asked = (number, self.ask_ranks(Survey::Answers))
                }
                Ok(Some(Note::Status { rank, question, snapshot })) => {
                    let (job, snapshot) = (snapshot.job.0, Arc::<Snapshot>::from(snapshot));
                    ally.jobs.insert(job);
                    self.search.record(Party::Ally(job), rank, question, Arc::clone(&snapshot));
                    heard.push(snapshot);
                }
                end => return end.is_ok(),
            }
        }
    }

    fn welcome(&mut self, channel: Channel, process: Pid) {
        if process != getpid() && rustix::io::ioctl_fionbio(&channel, true).is_ok() {
            let note = |(rank, it): (u32, &Arc<Snapshot>)| Note::Status {
                rank,
                question: None,
                snapshot: Snapshot::clone(it).into(),
            };
            let unsent = self.search.own_snapshots().map(note).collect();
            self.alliance.allies.push(Ally {
                channel,
                unsent,
                asked: (0, 0),
                jobs: BTreeSet::new(),
            });
        }
    }
}

fn socket_of(job: u64) -> String {
    format!("ferry-job-{}-{job:x}", geteuid().as_raw())
}
