//! The hosts that this node started, each of which may have started more.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{env, io};

use ferry_bootstrap::layout::this_host;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Signal, kill_process};

use crate::cli::DAEMON_OPTION;
use crate::link::{Broken, Link, frame};
use crate::system::poll::Poll;
use crate::system::process::{Environment, Executable, Group, Spawn};
use crate::wire::{Addressed, Agent, Exit, Host, HostId, Order, Report};
use crate::{OrSay, Result};

/// How long to wait for an agent's exit status once its link has closed.
const STATUS_WAIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Tree {
    branches: Vec<Branch>,
    finishing: bool,
    pub reports: Vec<Report>,
}

struct Branch {
    name: String,
    /// This host and all below it.
    hosts: Vec<HostId>,
    link: Link,
    /// The process that carries the link, unless that is a connection of our own.
    agent: Option<Pid>,
    /// The agent's name, or the connection's.
    carrier: String,
    exit: Option<Exit>,
    closed_at: Option<Instant>,
}

impl Tree {
    /// Starts daemons on a few of `hosts`, and leaves the rest to them.
    pub fn grow(&mut self, hosts: &[Host], agent: &Agent) {
        let share = if agent.fanout == 0 { 1 } else { hosts.len().div_ceil(agent.fanout).max(1) };
        crate::system::allow_open_files(2 * (self.branches.len() + hosts.len()));
        for hosts in hosts.chunks(share) {
            match Branch::start(hosts, agent) {
                Ok(branch) => self.branches.push(branch),
                Err(cause) => {
                    let message = format!("cannot start on host {}: {cause}", hosts[0].name);
                    return self.reports.push(Report::HostFailed { status: 1, message });
                }
            }
        }
    }

    pub fn pass_down(&mut self, addressed: &Addressed) {
        let mut encoded = None;
        for branch in &mut self.branches {
            if addressed.to.is_none_or(|host| branch.hosts.contains(&host)) {
                branch.link.send(Rc::clone(encoded.get_or_insert_with(|| frame(addressed).into())));
                branch.link.flush();
            }
        }
    }

    /// From now on, links are expected to close. Logins still under way are given up.
    pub fn finish(&mut self) {
        self.finishing = true;
        self.branches.retain(|branch| branch.link.is_greeted());
    }

    pub fn is_idle(&self) -> bool {
        self.branches.is_empty()
    }

    pub fn watch(&mut self, poll: &mut Poll, congested: bool) {
        for branch in &mut self.branches {
            match branch.closed_at {
                None => branch.link.watch(poll, !congested),
                Some(closed_at) => poll.until(Some(closed_at + STATUS_WAIT)),
            }
        }
    }

    pub fn serve(&mut self, poll: &Poll) {
        self.branches.retain_mut(|branch| {
            let Some(cause) = branch.serve(poll, &mut self.reports) else { return true };
            if !self.finishing {
                self.reports.push(branch.failure(&cause));
            }
            false
        });
    }

    pub fn child_exited(&mut self, process: Pid, exit: Exit) {
        if let Some(branch) = self.branches.iter_mut().find(|branch| branch.agent == Some(process))
        {
            branch.exit = Some(exit);
            self.serve(&Poll::default());
        }
    }
}

impl Branch {
    fn start(hosts: &[Host], agent: &Agent) -> Result<Self> {
        let Host { id, name, door, .. } = hosts[0].clone();
        let (process, mut link, carrier) = match door {
            Some(door) => {
                let carrier = format!("the connection to {}", door.address);
                let link = Link::dial(door.address, &door.ticket);
                (None, link.or_say(format_args!("cannot make {carrier}"))?, carrier)
            }
            None => {
                let (process, link) = Self::log_in(&hosts[0], agent)?;
                (Some(process), link, agent.words[0].clone())
            }
        };
        link.set_timeout(agent.host_timeout);
        let order =
            Order::Adopt { you: Some(id), below: hosts[1..].to_vec(), agent: agent.clone() };
        link.send(frame(&Addressed { to: Some(id), order }).into());
        let hosts = hosts.iter().map(|host| host.id).collect();
        Ok(Self { name, hosts, link, agent: process, carrier, exit: None, closed_at: None })
    }

    fn log_in(host: &Host, agent: &Agent) -> Result<(Pid, Link)> {
        let port = host.port.map(|port| ["-p".into(), port.to_string()]);
        let words = (agent.words.iter().chain(port.iter().flatten()).chain([&host.name]))
            .map(OsString::from)
            .chain([agent.program.clone(), DAEMON_OPTION.into()]);
        let executable =
            Executable::find(&words.collect::<Vec<_>>(), env::var_os("PATH").as_deref(), &[])?;
        let start = || {
            let (their_input, output) = pipe_with(PipeFlags::CLOEXEC)?;
            let (input, their_output) = pipe_with(PipeFlags::CLOEXEC)?;
            let spawn = Spawn {
                executable: &executable,
                environment: &[&Environment::new(env::vars_os())],
                folder: None,
                streams: [Some(their_input.as_fd()), Some(their_output.as_fd()), None],
                group: if agent.interactive { Group::OursButDeaf } else { Group::Own },
                processors: None,
            };
            io::Result::Ok((spawn.start()?, Link::to_child(input, output)?))
        };
        start().or_say(format_args!("cannot run {}", agent.words[0]))
    }

    /// Collects reports. If the branch has ended, gives the cause.
    fn serve(&mut self, poll: &Poll, reports: &mut Vec<Report>) -> Option<String> {
        if self.closed_at.is_none() {
            match self.link.serve(poll, |report| reports.push(report)) {
                Ok(()) => {}
                Err(Broken::Closed) => self.closed_at = Some(Instant::now()),
                Err(Broken::Silent) => {
                    return Some("it gave no sign of life (launch_host_timeout)".into());
                }
                Err(Broken::Garbled(cause)) => return Some(cause),
            }
        }
        match (self.closed_at?, self.exit) {
            (_, Some(exit)) => Some(format!("{} {exit}", self.carrier)),
            _ if self.agent.is_none() => Some(format!("{} ended", self.carrier)),
            (closed_at, None) => {
                (closed_at.elapsed() >= STATUS_WAIT).then(|| "the connection closed".into())
            }
        }
    }

    fn failure(&self, cause: &str) -> Report {
        let (name, here) = (&self.name, this_host());
        let message = match (self.link.is_greeted(), self.exit) {
            (true, _) => {
                let message = format!("lost host {name}: {cause}");
                return Report::HostsLost { hosts: self.hosts.clone(), status: 1, message };
            }
            (false, Some(Exit::Status(126 | 127))) => {
                format!(
                    "cannot start on host {name}: {cause}; Ferry MPI must be at the same path there, or at --prefix"
                )
            }
            (false, _) => format!("cannot start on host {name} from {here}: {cause}"),
        };
        Report::HostFailed { status: 1, message }
    }
}

impl Drop for Branch {
    fn drop(&mut self) {
        if let Some(agent) = self.agent.filter(|_| self.exit.is_none()) {
            let _ = kill_process(agent, Signal::KILL);
        }
    }
}
