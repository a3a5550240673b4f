//! Starting a job from a job.

use super::Command;
use crate::{CommId, Engine, Entered, Info, Result, error};

impl Engine {
    /// `MPI_Comm_get_parent`.
    pub fn parent(&self) -> Option<CommId> {
        self.outsiders.parent.filter(|&parent| self.comms.get(parent).is_some())
    }

    /// Has the launcher start `commands`, and gives the port that they will call.
    fn start_children(&mut self, commands: Vec<Command>) -> Result<String> {
        if commands.iter().all(|command| command.ranks == 0) {
            return Err(error!(Arg, "maxprocs must be at least 1"));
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
    ) -> Result<CommId> {
        let port = self.check_root(comm, root)?.then(|| self.start_children(commands()?));
        let children = self.accept(comm, root, || port.clone().expect("only the root is asked"));
        if let Some(Ok(port)) = port {
            self.close_port(&port)?;
        }
        children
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
