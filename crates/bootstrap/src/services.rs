//! What a running job asks of its launcher: more processes, and the book of published ports.

use std::os::fd::{AsFd, OwnedFd};
use std::process::{self, Stdio};

use ferry_process::{ClosedStreams, keep_from_forked_children};

use crate::channel::Channel;
use crate::daemon::{Daemon, unexpected};
use crate::error::{Context, Error, Result};
use crate::job::{Job, Launcher};
use crate::protocol::{Command, Reply, Request, SERVE_OPTION, Service};

impl Job {
    /// The port at which the job that spawned this one waits for it.
    pub fn parent_port(&self) -> Option<&str> {
        self.place.layout.parent_port.as_deref()
    }

    /// Starts a job whose [`Self::parent_port`] is `port`, in this process's working folder.
    pub fn spawn(&mut self, commands: Vec<Command>, port: &str) -> Result<()> {
        let folder = std::env::current_dir().to("find the working folder")?.into();
        self.ask(Service::Spawn { commands, folder, port: port.into() }).map(drop)
    }

    /// Whether a spawn that names no host might still leave this one.
    pub fn has_other_hosts(&mut self) -> Result<bool> {
        Ok(self.ask(Service::CountHosts)? != "1")
    }

    /// Enters a port in the book that all jobs of one launcher share.
    pub fn publish(&mut self, name: &str, port: &str) -> Result<()> {
        self.ask_about_name(Service::Publish { name: name.into(), port: port.into() }).map(drop)
    }

    /// Undoes [`Self::publish`].
    pub fn unpublish(&mut self, name: &str) -> Result<()> {
        self.ask_about_name(Service::Unpublish { name: name.into() }).map(drop)
    }

    /// The port that was published under `name`.
    pub fn look_up(&mut self, name: &str) -> Result<String> {
        self.ask_about_name(Service::LookUp { name: name.into() })
    }

    fn ask_about_name(&mut self, service: Service) -> Result<String> {
        match &mut self.launcher {
            Launcher::Foreign(foreign) => foreign.ask(&service),
            _ => self.ask(service),
        }
    }

    fn ask(&mut self, service: Service) -> Result<String> {
        let daemon = match (&self.launcher, &mut self.hired) {
            (Launcher::Ferry(daemon), _) => daemon,
            (_, Some(hired)) => hired,
            (_, none) => none.insert(hire_launcher()?),
        };
        match daemon.ask(&Request::Service(service))?.0 {
            Reply::Served { text } => Ok(text),
            reply => Err(unexpected(&reply)),
        }
    }
}

/// Starts an `mpiexec` to serve this process. It exits once this process and all it spawned have.
fn hire_launcher() -> Result<Daemon> {
    let prefix = ferry_params::install_prefix();
    let program = prefix.ok_or_else(|| {
        Error::Launcher("this library is not in an installed tree, so it has no mpiexec".into())
    })?;
    let _streams = ClosedStreams::reserve();
    let (ours, theirs) = Channel::pair().to("make a socket for mpiexec")?;
    let mut command = process::Command::new(program.join("bin/mpiexec"));
    command.arg(SERVE_OPTION).stdin(Stdio::from(OwnedFd::from(theirs)));
    // It goes on in a process that is no child of this one. The program may have reaped it already.
    _ = command.spawn().to("start mpiexec")?.wait();
    keep_from_forked_children(ours.as_fd());
    Ok(Daemon::new(ours))
}
