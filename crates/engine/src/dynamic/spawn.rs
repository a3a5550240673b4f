//! Starting a job from a job.

use super::{Command, soft};
use crate::{CommId, Engine, Entered, Info, Result, error};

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

impl Engine {
    /// `MPI_Comm_get_parent`.
    pub fn parent(&self) -> Option<CommId> {
        self.outsiders.parent.filter(|&parent| self.comms.get(parent).is_some())
    }

    /// Has the launcher start `commands`, and gives the port that they will call.
    fn start_children(&mut self, commands: Vec<Command>) -> Result<String> {
        if commands.iter().all(|command| command.ranks == 0) {
            return Err(error!(
                Arg,
                "maxprocs, and the count that soft allows, must be at least 1"
            ));
        }
        let names_hosts =
            commands.iter().flat_map(|command| &command.hints).any(|(key, _)| key.contains("host"));
        let may_leave_host =
            names_hosts || self.job.has_other_hosts().map_err(|cause| error!(Spawn, "{cause}"))?;
        let port = if may_leave_host { self.open_port()? } else { self.open_local_port()? };
        match self.job.spawn(commands, &port) {
            Ok(()) => Ok(port),
            Err(cause) => self.close_port(&port).and(Err(error!(Spawn, "{cause}"))),
        }
    }
}

impl Entered<'_> {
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
        let children = self.accept(comm, root, || port.clone().expect("only the root is asked"));
        if let Some(Ok(port)) = port {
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
        let Some(port) = self.job.parent_port().map(String::from) else { return Ok(()) };
        let parent = self.connect(CommId::WORLD, 0, || Ok((port, Info::default())))?;
        self.comms[parent].name = "MPI_COMM_PARENT".into();
        self.outsiders.parent = Some(parent);
        Ok(())
    }
}
