//! Asks the ranks what they are doing.
//!
//! A rank that computes reads nothing, so it is sent no further question until it has answered.

use ferry_bootstrap::protocol::Reply;
use ferry_diagnosis::{Silence, Snapshot};
use rustix::process::Pid;

use super::Daemon;
use crate::wire::{RankId, Report};

impl Daemon {
    /// Asks every rank. For a table, also reports what the system says of each.
    pub fn ask_ranks(&mut self, number: u64, is_for_table: bool) {
        self.question = number;
        let ranks: Vec<_> = self.ranks.keys().copied().collect();
        if is_for_table {
            let states = ranks.iter().map(|who| (*who, self.silence_of(who))).collect();
            self.reports.push(Report::Silences(states));
        }
        ranks.into_iter().for_each(|who| self.ask_rank(who));
    }

    pub(super) fn heard(&mut self, who: RankId, question: Option<u64>, snapshot: Box<Snapshot>) {
        self.reports.push(Report::Status { who, question, snapshot });
        let key = self.ranks.get(&who).and_then(|rank| rank.connection);
        if let Some(question) = question
            && let Some(connection) = key.and_then(|key| self.connections.items.get_mut(&key))
        {
            connection.is_asked = false;
            if question != self.question {
                self.ask_rank(who);
            }
        }
    }

    fn ask_rank(&mut self, who: RankId) {
        if let Some(key) = self.ranks.get(&who).filter(|it| it.in_mpi).and_then(|it| it.connection)
            && let Some(connection) = self.connections.items.get_mut(&key)
            && !std::mem::replace(&mut connection.is_asked, true)
        {
            self.answer(who, &Reply::Question { number: self.question });
        }
    }

    fn silence_of(&self, who: &RankId) -> Silence {
        let rank = &self.ranks[who];
        let joined = rank.connection.and_then(|key| self.connections.items.get(&key));
        match state_of(joined.map_or(rank.process, |joined| joined.process)) {
            _ if rank.has_ended => Silence::Exited,
            Some(b'T' | b't') => Silence::Stopped,
            _ if !rank.in_mpi => Silence::Outside,
            Some(b'R') => Silence::Computing,
            Some(_) => Silence::Sleeping,
            None => Silence::Unknown,
        }
    }
}

/// The letter that `ps` would show.
fn state_of(process: Pid) -> Option<u8> {
    let status = std::fs::read(format!("/proc/{}/stat", process.as_raw_pid())).ok()?;
    status.rsplit(|&byte| byte == b')').next()?.get(1).copied()
}
