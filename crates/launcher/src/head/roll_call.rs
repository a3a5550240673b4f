//! Has a scheduler start daemons, and waits until each has [called](crate::call).

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Instant;
use std::{env, mem};

use ferry_bootstrap::layout::random;
use ferry_params::{Settings, tcp};
use rustix::process::{Pid, Signal, kill_process};

use super::agent::Scheduler;
use super::{Head, slurm};
use crate::call::{Invitation, Key, Lobby, PBS_SECRET, SLURMS_NAME};
use crate::link::LOGIN_TIMEOUTS;
use crate::system::poll::{Poll, is_due};
use crate::system::process::{Environment, Executable, Group, Spawn};
use crate::wire::{Addressed, Agent, Exit, Host, Order};
use crate::{OrSay, Result};

pub struct RollCall {
    lobby: Lobby,
    key: Key,
    hosts: Vec<Host>,
    /// Which of them have yet to call, by the names that they will give.
    absent: BTreeMap<String, usize>,
    agent: Agent,
    deadline: Option<Instant>,
    /// The scheduler's commands, and the host of each unless one starts all.
    commands: BTreeMap<i32, Option<String>>,
}

impl RollCall {
    pub fn begin(
        scheduler: Scheduler,
        hosts: Vec<Host>,
        agent: Agent,
        settings: &Settings,
    ) -> Result<Self> {
        crate::system::allow_open_files(hosts.len());
        let mut lobby = Lobby::for_calls(hosts.len());
        let ports = (settings.get(&tcp::PORT_MIN) as u16, settings.get(&tcp::PORT_RANGE) as u32);
        let patience = agent.host_timeout.saturating_mul(LOGIN_TIMEOUTS);
        let draw = || random().map(u128::from_ne_bytes).or_say("cannot draw a secret");
        let invitation = Invitation {
            nonce: draw()? as u64,
            is_secret_from_pbs: scheduler == Scheduler::Pbs,
            // A daemon that calls first waits for the last.
            patience: patience.saturating_mul(2),
            ports,
            head: lobby.open_all(ports, settings)?,
        };
        let secret = match scheduler {
            Scheduler::Pbs => env::var(PBS_SECRET).map_err(|_| {
                format!("{} works only in a PBS job: {PBS_SECRET} is not set", agent.words[0])
            })?,
            _ => format!("{:x}", draw()?),
        };
        let command = |middle: Vec<String>, name: &str| -> Vec<OsString> {
            let before = agent.words.iter().cloned().chain(middle).map(OsString::from);
            let after = invitation.words(name).into_iter().map(OsString::from);
            before.chain([agent.program.clone()]).chain(after).collect()
        };
        let mut commands = BTreeMap::new();
        if scheduler == Scheduler::Slurm {
            let options = slurm::step_options(&hosts, &agent)?;
            let words = command(options, SLURMS_NAME);
            let variables = Environment::new(slurm::step_variables(&secret));
            commands.insert(run(&words, &variables, "")?, None);
        } else {
            let variables = Environment::new(super::environment::for_agent());
            for Host { name, .. } in &hosts {
                let words = command(vec![name.clone()], name);
                commands.insert(run(&words, &variables, &secret)?, Some(name.clone()));
            }
        }
        Ok(Self {
            lobby,
            key: invitation.key(&secret),
            absent: hosts.iter().map(|host| host.name.to_ascii_lowercase()).zip(0..).collect(),
            hosts,
            agent,
            deadline: Instant::now().checked_add(patience).filter(|_| !patience.is_zero()),
            commands,
        })
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.lobby.watch(poll);
        poll.until(self.deadline);
    }

    fn serve(&mut self, poll: &Poll) -> Result<()> {
        for (_, call) in self.lobby.serve(poll).or_say("cannot accept a daemon's call")? {
            // A daemon calls at each of the head's addresses.
            if let Some((name, door)) = self.key.check(&call)
                && let Some(index) = self.absent.remove(&name.to_ascii_lowercase())
            {
                self.hosts[index].door = Some(door);
            }
        }
        match is_due(self.deadline) && !self.absent.is_empty() {
            true => Err(format!(
                "cannot start on {}: no daemon called back (launch_host_timeout)",
                self.name_absent()
            )),
            false => Ok(()),
        }
    }

    fn name_absent(&self) -> String {
        let mut names = self.hosts.iter().filter(|host| host.door.is_none()).map(|host| &host.name);
        match (names.next(), names.count()) {
            (Some(first), 0) => format!("host {first}"),
            (Some(first), others) => format!("host {first} and {others} more"),
            (None, _) => "the job's hosts".into(),
        }
    }
}

impl Drop for RollCall {
    fn drop(&mut self) {
        let commands = self.commands.keys().copied().filter_map(Pid::from_raw);
        commands.for_each(|process| _ = kill_process(process, Signal::KILL));
    }
}

impl Head {
    pub(super) fn serve_roll_calls(&mut self, poll: &Poll) {
        if let Err(message) = self.roll_calls.iter_mut().try_for_each(|call| call.serve(poll)) {
            self.roll_calls.clear();
            return self.fail(1, &message);
        }
        for mut call in self.roll_calls.extract_if(.., |call| call.absent.is_empty()) {
            self.commands.extend(mem::take(&mut call.commands).into_keys());
            let (below, agent) = (mem::take(&mut call.hosts), call.agent.clone());
            // Ahead of the orders that have been held back for these hosts.
            let order = Order::Adopt { you: None, below, agent };
            self.orders.0.push_front(Addressed { to: None, order });
        }
    }

    /// Once the daemons are in the tree, their links show whether they live.
    pub(super) fn command_exited(&mut self, process: Pid, exit: Exit) {
        self.commands.remove(&process.as_raw_pid());
        let failure = self.roll_calls.iter_mut().find_map(|call| {
            let host = call.commands.remove(&process.as_raw_pid())?;
            let hosts = host.map_or_else(|| call.name_absent(), |name| format!("host {name}"));
            Some(format!("cannot start on {hosts}: {} {exit}", call.agent.words[0]))
        });
        failure.into_iter().for_each(|message| self.fail(1, &message));
    }
}

/// Starts a command with a line as its input, and gives its process id.
fn run(words: &[OsString], variables: &Environment, line: &str) -> Result<i32> {
    let executable = Executable::find(words, env::var_os("PATH").as_deref(), &[])?;
    let start = || {
        let (input, mut feed) = io::pipe()?;
        writeln!(feed, "{line}")?;
        let spawn = Spawn {
            executable: &executable,
            environment: &[variables],
            folder: None,
            streams: [Some(input.as_fd()), Some(rustix::stdio::stderr()), None],
            group: Group::Own,
            processors: None,
        };
        spawn.start()
    };
    Ok(start().or_say(format_args!("cannot run {}", words[0].display()))?.as_raw_pid())
}
