//! Starting a job from a job, and parting from other jobs.
//!
//! A spawned job is one that calls its parent's [port](super::ports) as it starts.

use super::{Command, soft};
use crate::awaited::Awaited;
use crate::engine::Engine;
use crate::process::Entered;
use ferry_endpoint::{CommId, Endpoint, PeerId, Result, State, Work, error};
use ferry_objects::Info;

/// What came of a spawn.
pub struct Spawned {
    /// The intercommunicator with the new job.
    pub children: Result<CommId>,
    /// One for each command. After a failure only the root has them.
    pub counts: Vec<SpawnCount>,
}

/// How many processes a command asked for, and how many of them run.
#[derive(Clone, Copy)]
pub struct SpawnCount {
    pub asked: u32,
    pub started: u32,
}

impl Entered<'_> {
    /// Has the launcher start `commands`, and gives the port that they will call, and their job's id.
    fn start_children(&mut self, commands: Vec<Command>) -> Result<(String, Option<u64>)> {
        if commands.iter().all(|command| command.ranks == 0) {
            return Err(error!(
                Arg,
                "maxprocs, and the count that soft allows, must be at least 1"
            ));
        }
        let names_hosts =
            commands.iter().flat_map(|command| &command.hints).any(|(key, _)| key.contains("host"));
        let may_leave_host = names_hosts
            || self
                .endpoint
                .job_mut()
                .has_other_hosts()
                .map_err(|cause| error!(Spawn, "{cause}"))?;
        let port = if may_leave_host { self.open_port()? } else { self.open_local_port()? };
        match self.endpoint.job_mut().spawn(commands, &port) {
            Ok(job) => Ok((port, Some(job))),
            Err(cause) => self.close_port(&port).and(Err(error!(Spawn, "{cause}"))),
        }
    }

    /// `MPI_Comm_spawn_multiple`. Only the root's `commands` count, and every rank gets its error.
    pub fn spawn(
        &mut self,
        comm: CommId,
        root: i32,
        commands: impl FnOnce() -> Result<Vec<Command>>,
    ) -> Spawned {
        let mut counts = Vec::new();
        let children = self.spawn_counting(comm, root, commands, &mut counts);
        if children.is_err() {
            counts.iter_mut().for_each(|count| count.started = 0);
        }
        Spawned { children, counts }
    }

    fn spawn_counting(
        &mut self,
        comm: CommId,
        root: i32,
        commands: impl FnOnce() -> Result<Vec<Command>>,
        counts: &mut Vec<SpawnCount>,
    ) -> Result<CommId> {
        let port = self.check_root(comm, root)?.then(|| {
            let mut commands = commands()?;
            counts.extend(commands.iter().map(|one| SpawnCount { asked: one.ranks, started: 0 }));
            for (command, count) in commands.iter_mut().zip(counts.iter_mut()) {
                count.started = soft::ranks_of(command)?;
                command.ranks = count.started;
            }
            self.start_children(commands)
        });
        let children =
            self.accept_from(comm, root, || port.clone().expect("only the root is asked"));
        if let Some(Ok((port, _))) = port {
            self.close_port(&port)?;
        }
        let children = children?;
        self.share_counts(comm, root, counts)?;
        Ok(children)
    }

    fn share_counts(
        &mut self,
        comm: CommId,
        root: i32,
        counts: &mut Vec<SpawnCount>,
    ) -> Result<()> {
        let words = counts.iter().flat_map(|count| [count.asked, count.started]);
        let mut bytes = words.flat_map(u32::to_le_bytes).collect();
        self.bcast_bytes(comm, &mut bytes, root)?;
        let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let pairs = words.as_chunks().0.iter();
        *counts = pairs.map(|&[asked, started]| SpawnCount { asked, started }).collect();
        Ok(())
    }

    /// In a spawned job, meets the group that spawned it.
    pub(crate) fn meet_parent(&mut self) -> Result<()> {
        let Some(port) = self.endpoint.job().parent_port().map(String::from) else { return Ok(()) };
        let parent = self.connect(CommId::WORLD, 0, || Ok((port, Info::default())))?;
        self.comms[parent].name = "MPI_COMM_PARENT".into();
        self.outsiders.parent = Some(parent);
        Ok(())
    }

    /// `MPI_Comm_disconnect`: frees a communicator once all that was sent on it has been received.
    pub fn disconnect(&mut self, id: CommId) -> Result<()> {
        self.check_freeable(id)?;
        let is_done = |engine: &mut Engine| {
            unfinished_sends(&engine.endpoint).all(|(comm, _)| comm != id).then_some(())
        };
        self.wait_until(
            Awaited::Event("its sends to be received, in order to disconnect"),
            is_done,
        );
        // After a death or a revocation, nobody counts on the barrier.
        self.barrier(id).or_else(|error| if error.is_failure() { Ok(()) } else { Err(error) })?;
        self.free_comm(id)?;
        if !self.outsiders.is_empty() {
            // The others may want to exit, while this process need never call MPI again.
            self.endpoint.ports()?.acknowledge_all();
            self.poll();
            self.forget_outsiders();
        }
        Ok(())
    }

    /// Other jobs take no part in this one's finalization, and may receive only after it.
    pub(super) fn finish_sends_to_outsiders(&mut self) {
        let are_served = |engine: &mut Engine| {
            let peers = unfinished_sends(&engine.endpoint).map(|(_, peer)| peer);
            let peers: Vec<_> = peers.filter(|&peer| engine.is_outsider(peer)).collect();
            engine
                .endpoint
                .ports()
                .map_or(true, |it| peers.iter().all(|&peer| it.has_left(peer)))
                .then_some(())
        };
        if !self.outsiders.is_empty() {
            self.wait_until(
                Awaited::Polled("processes of another job to receive what it sent"),
                are_served,
            );
        }
    }
}

/// The communicator and destination of each send that is not complete.
fn unfinished_sends(endpoint: &Endpoint) -> impl Iterator<Item = (CommId, PeerId)> {
    endpoint.requests().values().filter_map(|request| match (&request.state, &request.work) {
        (State::Active, Work::Send(send)) => Some((request.comm, send.to.peer)),
        _ => None,
    })
}
