//! Asks the ranks what they are doing.

use rustix::process::Pid;

use super::Daemon;
use super::rank::Rank;
use crate::respondent::{Subject, sight};
use crate::wire::{Report, Survey};

impl Daemon {
    pub fn ask_ranks(&mut self, number: u64, survey: Survey) {
        let subjects = self.ranks.iter().map(|(&who, rank)| Subject {
            who,
            process: self.process_of(rank).as_raw_pid() as u32,
            in_mpi: rank.in_mpi,
            has_ended: rank.has_ended,
        });
        self.reports.extend(sight(subjects, survey).map(Report::Sighted));
        for key in self.ranks.values().filter(|rank| rank.in_mpi).filter_map(|rank| rank.connection)
        {
            self.connections.items.entry(key).and_modify(|connection| connection.ask(number));
        }
    }

    /// The process that has joined as this rank, or else the one that was started.
    pub(super) fn process_of(&self, rank: &Rank) -> Pid {
        let joined = rank.connection.and_then(|key| self.connections.items.get(&key));
        joined.map_or(rank.process, |joined| joined.process)
    }
}
