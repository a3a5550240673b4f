//! A rank's life as the daemon sees it, and the verdict on its end.
//!
//! The process that the daemon started may be a script, and the one that joins the job its
//! descendant. A script may even run several MPI programs in turn: each is a round.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::{Daemon, missing};
use crate::system::lifeline::Lifeline;
use crate::wire::{Exit, RankId, Report};

/// How long a script gets to pass on the exit status of an MPI program that vanished.
const STATUS_WAIT: Duration = Duration::from_millis(400);

pub struct Rank {
    pub process: Pid,
    pub app_number: u32,
    /// The file that was started, if it was led to Ferry's libraries.
    pub redirected: Option<PathBuf>,
    /// Whether `process` is gdb.
    pub is_debugged: bool,
    pub lifelines: Vec<Lifeline>,
    /// Keys of the output pipes that are still open.
    pub pipes: Vec<u64>,
    /// The key of the connection of the process that has joined as this rank.
    pub connection: Option<u64>,
    pub rounds: u32,
    /// Between `MPI_Init` and `MPI_Finalize`.
    pub in_mpi: bool,
    /// Wakes it for news of a death, once it is insured.
    pub bell: Option<OwnedFd>,
    pub litter: Vec<ferry_bootstrap::litter::Litter>,
    pub exit: Option<Exit>,
    pub has_ended: bool,
}

impl Rank {
    pub fn new(process: Pid, app_number: u32, lifeline: Lifeline, pipes: Vec<u64>) -> Self {
        let lifelines = vec![lifeline];
        Self {
            process,
            app_number,
            redirected: None,
            is_debugged: false,
            lifelines,
            pipes,
            connection: None,
            rounds: 0,
            in_mpi: false,
            bell: None,
            litter: Vec::new(),
            exit: None,
            has_ended: false,
        }
    }
}

impl Daemon {
    pub(super) fn rank_exited(&mut self, who: RankId, exit: Exit) {
        // Its last words count: it may have finalized or aborted.
        if let Some(key) = self.ranks.get(&who).and_then(|rank| rank.connection) {
            self.serve_connection(key);
        }
        let Some(rank) = self.ranks.get_mut(&who) else { return };
        rank.exit = Some(exit);
        let joined = rank.connection.and_then(|key| self.connections.items.get(&key));
        let runs_in_background =
            exit == Exit::Status(0) && joined.is_some_and(|joined| joined.process != rank.process);
        if !runs_in_background {
            self.end(who, exit);
        }
    }

    pub(super) fn rank_hung_up(&mut self, who: RankId) {
        let Some(rank) = self.ranks.get_mut(&who) else { return };
        rank.connection = None;
        match rank.exit {
            Some(exit) if !rank.has_ended => self.end(who, exit),
            None if rank.in_mpi => _ = self.vanished.insert((Instant::now() + STATUS_WAIT, who)),
            _ => {}
        }
    }

    pub(super) fn give_up_on(&mut self, who: RankId) {
        if self.ranks.get(&who).is_some_and(|rank| !rank.has_ended) {
            self.report_death(who, 1, " ended without calling MPI_Finalize".into());
        }
    }

    /// Reports a failure, after the output that led up to it.
    pub(super) fn fail(&mut self, who: RankId, status: u8, what: String) {
        self.drain_output(who);
        self.reports.push(Report::RankFailed { who, status, what });
    }

    /// The same for a failure that is the rank's end.
    pub(super) fn report_death(&mut self, who: RankId, status: u8, what: String) {
        self.drain_output(who);
        let is_insured = self.ranks.get(&who).is_some_and(|rank| rank.bell.is_some());
        self.reports.push(Report::RankDied { who, status, what, is_insured });
        if is_insured {
            self.kill(who);
        }
    }

    fn end(&mut self, who: RankId, exit: Exit) {
        self.drain_output(who);
        self.warn_of_other_mpi(who);
        let Some(rank) = self.ranks.get_mut(&who) else { return };
        rank.has_ended = true;
        rank.litter.drain(..).for_each(|file| file.remove());
        let rounds = rank.rounds;
        let is_unloadable =
            exit == Exit::Status(missing::LOADER_FAILED) && (rank.in_mpi || rounds == 0);
        let lack = rank.redirected.as_deref().filter(|_| is_unloadable).and_then(missing::explain);
        match exit {
            _ if let Some(lack) = lack => self.fail(who, exit.status(), format!(" {exit}: {lack}")),
            Exit::Status(status) if rank.in_mpi => {
                let what = format!(" {exit} without calling MPI_Finalize");
                self.report_death(who, status.max(1), what);
            }
            Exit::Signal(_) if rank.in_mpi || rounds == 0 || rank.bell.is_some() => {
                self.report_death(who, exit.status(), format!(" {exit}"))
            }
            _ => {}
        }
        self.reports.push(Report::Ended { who, exit, rounds });
        self.forget_if_done(who);
    }

    /// Drops a rank that has ended and whose output is closed.
    pub(super) fn forget_if_done(&mut self, who: RankId) {
        if self.ranks.get(&who).is_some_and(|rank| rank.has_ended && rank.pipes.is_empty()) {
            self.orphans
                .extend(self.ranks.remove(&who).into_iter().flat_map(|rank| rank.lifelines));
            self.orphans.retain(Lifeline::holds_any);
            if self.ranks_of(who.world).next().is_none() {
                self.worlds.remove(&who.world);
            }
        }
    }

    pub(super) fn ranks_of(&self, world: u32) -> impl Iterator<Item = &Rank> {
        self.ranks
            .range(RankId { world, rank: 0 }..=RankId { world, rank: u32::MAX })
            .map(|(_, rank)| rank)
    }
}
