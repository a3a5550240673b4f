//! Answers the ranks' requests.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::{fs, io, mem};

use ferry_bootstrap::channel::Channel;
use ferry_bootstrap::layout::{Layout, nameless_file};
use ferry_bootstrap::protocol::{Observation, Reply, Request, VERSION, abort_status};
use ferry_bootstrap::table;
use rustix::io::Errno;
use rustix::process::{Pid, getpgid, test_kill_process};

use super::Daemon;
use crate::respondent::Respondent;
use crate::system::lifeline::Lifeline;
use crate::wire::{RankId, Report};
use crate::{OrSay, Result};

pub struct Connection {
    channel: Channel,
    pub process: Pid,
    /// Set once it has joined.
    who: Option<RankId>,
    respondent: Respondent,
}

impl Connection {
    pub fn ask(&mut self, number: u64) {
        self.respondent.ask(&self.channel, number);
    }
}

/// This host's part of a world.
pub struct LocalWorld {
    layout: Layout,
    ranks: usize,
    crowded: bool,
    round: u32,
    /// The layout and the shared memory of this round, until every local rank has them.
    files: Option<[OwnedFd; 2]>,
    welcomed: usize,
    /// Their ranks and process ids, by their programs.
    members: BTreeMap<OsString, Vec<(u32, u32)>>,
    /// The cards of the ranks that wait at the fence.
    cards: Vec<(u32, Vec<u8>)>,
}

impl LocalWorld {
    pub fn new(layout: Layout, ranks: usize, crowded: bool) -> Self {
        let (members, cards) = Default::default();
        Self { layout, ranks, crowded, round: 0, files: None, welcomed: 0, members, cards }
    }

    fn begin_round(&mut self) -> io::Result<()> {
        self.round += 1;
        self.layout.id = self.layout.id.wrapping_add(1);
        self.welcomed = 0;
        self.files = Some([self.layout.store()?, nameless_file("ferry-shared")?]);
        // The parent waits for the first program only.
        self.layout.parent_port = None;
        Ok(())
    }
}

impl Daemon {
    pub(super) fn accept(&mut self) {
        let admitted = self.listener.accept().and_then(|accepted| {
            accepted
                .map(|(channel, process)| {
                    self.connections.insert(Connection {
                        channel,
                        process,
                        who: None,
                        respondent: Respondent::default(),
                    })
                })
                .transpose()
        });
        match admitted {
            Ok(Some(key)) => self.serve_connection(key),
            Ok(None) => {}
            Err(error) => self.host_failed(format!("cannot accept a rank's connection: {error}")),
        }
    }

    pub(super) fn serve_connection(&mut self, key: u64) {
        while let Some(connection) = self.connections.items.get(&key) {
            match (connection.channel.try_receive(), connection.who) {
                (Ok(None), _) => return,
                (Ok(Some(request)), Some(who)) => self.handle(who, request),
                (Ok(Some(Request::Join { version, world, rank })), None) => {
                    if let Err(reason) = self.admit(key, &version, RankId { world, rank }) {
                        self.reply(key, &Reply::Refused { reason }, &[]);
                    }
                }
                (_, who) => {
                    self.connections.items.remove(&key);
                    who.into_iter().for_each(|who| self.rank_hung_up(who));
                }
            }
        }
    }

    /// Lets the ranks that wait at the fence go on.
    pub fn release_fence(&mut self, world: u32, cards: &[Vec<u8>]) {
        if !self.worlds.contains_key(&world) {
            return;
        }
        match (!cards.is_empty()).then(|| table::store(cards)).transpose() {
            Ok(table) => {
                let files: Vec<_> = table.iter().map(OwnedFd::as_fd).collect();
                self.ranks_of(world)
                    .filter_map(|rank| rank.connection)
                    .for_each(|key| self.reply(key, &Reply::Fenced, &files));
            }
            Err(error) => self.host_failed(format!("cannot store the ranks' addresses: {error}")),
        }
    }

    /// Passes on the head's answer to a rank.
    pub fn answer(&self, who: RankId, reply: &Reply) {
        if let Some(key) = self.ranks.get(&who).and_then(|rank| rank.connection) {
            self.reply(key, reply, &[]);
        }
    }

    /// Serves a connection, and drops it if its process has gone. A child that was forked but has not
    /// yet run still holds it open.
    fn serve_last_words(&mut self, key: u64) {
        let is_gone = |it: &Connection| test_kill_process(it.process) == Err(Errno::SRCH);
        let was_gone = self.connections.items.get(&key).is_some_and(is_gone);
        self.serve_connection(key);
        if was_gone && let Some(who) = self.connections.items.remove(&key).and_then(|it| it.who) {
            self.rank_hung_up(who);
        }
    }

    fn admit(&mut self, key: u64, version: &str, who: RankId) -> Result<()> {
        if version != VERSION {
            return Err(format!(
                "this program uses Ferry MPI {version}, but mpiexec is from Ferry MPI {VERSION}"
            ));
        }
        // The last holder of this rank may have just exited.
        if let Some(holder) = self.ranks.get(&who).and_then(|rank| rank.connection) {
            self.serve_last_words(holder);
        }
        let (Some(rank), Some(world), Some(connection)) = (
            self.ranks.get_mut(&who),
            self.worlds.get_mut(&who.world),
            self.connections.items.get_mut(&key),
        ) else {
            return Err(format!("rank {} has already ended", who.rank));
        };
        if rank.connection.is_some() || (rank.has_ended && rank.rounds > 0) {
            self.reply(key, &Reply::Taken, &[]);
            return Ok(());
        }
        if rank.in_mpi || rank.has_ended {
            return Err(format!("rank {} has already ended", who.rank));
        }
        if connection.process != rank.process
            && getpgid(Some(connection.process)) != Ok(rank.process)
        {
            rank.lifelines.push(
                Lifeline::to_process(connection.process)
                    .or_say("mpiexec cannot watch this process")?,
            );
        }
        if rank.rounds == world.round {
            world.begin_round().or_say("mpiexec cannot create shared memory")?;
            self.reports.push(Report::Joined { world: who.world, round: world.round });
        }
        (rank.connection, rank.in_mpi, connection.who) = (Some(key), true, Some(who));
        (rank.rounds, rank.bell) = (rank.rounds + 1, None);
        self.strangers.forget(who);
        let files: Vec<_> = world.files.iter().flatten().map(OwnedFd::as_fd).collect();
        // A rank that cannot be reached has died, which is noticed by its exit.
        let _ = connection
            .channel
            .send(&Reply::Welcome { app_number: rank.app_number, crowded: world.crowded }, &files);
        world.welcomed += 1;
        if who.world == 0 {
            let process = connection.process.as_raw_pid() as u32;
            let program = fs::read_link(format!("/proc/{process}/exe")).unwrap_or_default();
            world.members.entry(program.into()).or_default().push((who.rank, process));
        }
        if world.welcomed == world.ranks {
            world.files = None;
            let members = Vec::from_iter(mem::take(&mut world.members));
            self.reports.extend((who.world == 0).then_some(Report::Members(members)));
        }
        Ok(())
    }

    fn handle(&mut self, who: RankId, request: Request<'static>) {
        let (Some(rank), Some(world)) = (self.ranks.get_mut(&who), self.worlds.get_mut(&who.world))
        else {
            return;
        };
        match request {
            Request::Join { .. } | Request::Attend { .. } | Request::Confirm { .. } => {
                self.fail(who, 1, " joined the job twice".into())
            }
            Request::Fence { card } => {
                world.cards.push((who.rank, card));
                if world.cards.len() == world.ranks {
                    self.reports.push(Report::Cards {
                        world: who.world,
                        cards: mem::take(&mut world.cards),
                    });
                }
            }
            Request::Finalized => rank.in_mpi = false,
            Request::Resumed => rank.in_mpi = true,
            Request::Abort { code, reason, is_alone } => {
                let report = if is_alone { Self::report_death } else { Self::fail };
                report(self, who, abort_status(code), format!(": {reason}"))
            }
            Request::Litter(file) => rank.litter.push(file),
            Request::Insure => self.insure(who),
            Request::Part => self.reports.push(Report::Parted(who)),
            Request::Accuse { job, rank, why } => {
                self.reports.push(Report::Accused { by: who, name: (job, rank), why })
            }
            Request::Service(service) => self.reports.push(Report::Asked { who, service }),
            Request::Observed(observation) => {
                let Some(it) = rank.connection.and_then(|key| self.connections.items.get_mut(&key))
                else {
                    return;
                };
                it.respondent.heard(&it.channel, &observation);
                let process = it.process.as_raw_pid() as u32;
                if let Observation::Crashed { .. } = observation {
                    self.drain_output(who);
                }
                self.reports.push(Report::Observed { who, process, observation });
            }
        }
    }

    pub(super) fn reply(&self, key: u64, reply: &Reply, files: &[BorrowedFd]) {
        if let Some(connection) = self.connections.items.get(&key) {
            // A rank that cannot be reached has died, which is noticed by its exit.
            let _ = connection.channel.send(reply, files);
        }
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}
