//! What a running job asks of its launcher: more processes, and the book of published ports.

use crate::daemon::{Daemon, unexpected};
use crate::error::{Context, Result};
use crate::job::{Job, Launcher};
use crate::protocol::{Command, Reply, Request, SERVE_OPTION, Service};

impl Job {
    /// The port at which the job that spawned this one waits for it.
    pub fn parent_port(&self) -> Option<&str> {
        self.place.layout.parent_port.as_deref()
    }

    /// Starts a job whose [`Self::parent_port`] is `port`, in this process's working folder, and gives its id.
    pub fn spawn(&mut self, commands: Vec<Command>, port: &str) -> Result<u64> {
        let folder = std::env::current_dir().to("find the working folder")?.into();
        let text = self.ask(Service::Spawn { commands, folder, port: port.into() })?;
        text.parse().map_err(|_| unexpected(&Reply::Served { text }))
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
            // It exits once this process and all it spawned have.
            (_, none) => none.insert(Daemon::hire([SERVE_OPTION.into()])?),
        };
        match daemon.ask(&Request::Service(service))?.0 {
            Reply::Served { text } => Ok(text),
            reply => Err(unexpected(&reply)),
        }
    }
}
