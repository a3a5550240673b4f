//! What running ranks ask of the head: to spawn a world, and to keep the book of published ports.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use ferry_bootstrap::channel::Channel;
use ferry_bootstrap::layout::this_host;
use ferry_bootstrap::protocol::{Command, Reply, Request, Service};
use rustix::process::{Pid, Signal, kill_process};

use super::{Cause, FAILURE_GRACE, Head, Phase};
use crate::observer::Roster;
use crate::respondent::Respondent;
use crate::system::poll::Poll;
use crate::system::process::detach;
use crate::wire::{Order, RankId};
use crate::{OrSay, Result};

const MAX_NAMES: usize = 1 << 16;

/// A rank, or else the patron.
type Asker = Option<RankId>;

#[derive(Default)]
pub struct Services {
    /// Each name's port, and the world that published it.
    names: BTreeMap<String, (String, Option<u32>)>,
    /// Worlds that are being spawned: who waits for each, and for how many more hosts.
    starting: BTreeMap<u32, (Asker, usize)>,
    worlds_spawned: u32,
    pub patron: Option<Patron>,
}

/// A program that no `mpiexec` started, and that started this one in order to spawn.
pub struct Patron {
    channel: Channel,
    process: Pid,
    in_mpi: bool,
    /// Once it has said what it waits for. It is then observed as the only rank of world 0.
    respondent: Option<Respondent>,
}

impl Patron {
    /// The parent process, which has made its socket our standard input. This process then parts
    /// from it, so that the program finds no strange child and none of its pipes held open.
    pub fn of_this_process() -> Result<Self> {
        detach().or_say("cannot part from the program")?;
        let socket =
            io::stdin().as_fd().try_clone_to_owned().or_say("cannot use standard input")?;
        let channel = Channel::from(socket);
        let process = channel.peer().or_say("cannot identify the program")?;
        Ok(Self { channel, process, in_mpi: true, respondent: None })
    }

    pub fn ask(&mut self, number: u64) {
        self.respondent.iter_mut().for_each(|it| it.ask(&self.channel, number));
    }

    pub fn watch(&self, poll: &mut Poll) {
        poll.read(self.channel.as_fd());
    }

    /// The patron may be waiting for ranks that are being ended.
    pub fn end(self) {
        // While its end of the socket is open, it lives and the number is its own.
        if self.in_mpi && self.channel.try_receive::<Request>().is_ok() {
            let _ = kill_process(self.process, Signal::TERM);
        }
    }
}

impl Services {
    pub fn has_spawned(&self) -> bool {
        self.worlds_spawned > 0
    }

    pub fn is_starting(&self, world: u32) -> bool {
        self.starting.contains_key(&world)
    }

    pub fn forget_names_of(&mut self, world: u32) {
        self.names.retain(|_, (_, publisher)| *publisher != Some(world));
    }
}

impl Head {
    pub(super) fn serve_patron(&mut self) {
        while let Some(patron) = &mut self.services.patron {
            match patron.channel.try_receive() {
                Ok(None) => return,
                Ok(Some(Request::Service(service))) => self.provide(None, service),
                Ok(Some(Request::Observed(observation))) => {
                    let respondent = patron.respondent.get_or_insert_with(|| {
                        let roster = Roster { host_of: vec![0], host_names: vec![this_host()] };
                        self.observer.add_world(0, Rc::new(roster));
                        self.observer.has_unheard_patron = false;
                        Respondent::default()
                    });
                    respondent.heard(&patron.channel, &observation);
                    let process = patron.process.as_raw_pid() as u32;
                    self.observer.observe(RankId { world: 0, rank: 0 }, process, observation);
                }
                Ok(Some(request)) => patron.in_mpi = !matches!(request, Request::Finalized),
                Err(_) => {
                    self.observer.forget_world(0);
                    self.observer.has_unheard_patron = false;
                    if self.services.patron.take().is_some_and(|patron| patron.in_mpi)
                        && self.cause.is_none()
                    {
                        self.stop(Cause::Failure, 1, libc::SIGTERM, FAILURE_GRACE);
                    }
                    self.check_for_end();
                }
            }
        }
    }

    pub(super) fn provide(&mut self, asker: Asker, service: Service) {
        let names = &mut self.services.names;
        let unknown = |name| format!("no port is published as {name:?}");
        let answer = match service {
            Service::Spawn { commands, folder, port } => {
                match self.spawn(asker, commands, folder, port) {
                    Ok(()) => return,
                    Err(reason) => Err(reason),
                }
            }
            Service::CountHosts => Ok(self.starter.host_count().to_string()),
            Service::Publish { .. } if names.len() >= MAX_NAMES => {
                Err(format!("{MAX_NAMES} names are published already"))
            }
            Service::Publish { name, port } => match names
                .entry(name.clone())
                .or_insert((port.clone(), asker.map(|who| who.world)))
            {
                (known, _) if *known == port => Ok(String::new()),
                _ => Err(format!("another port is published as {name:?}")),
            },
            Service::Unpublish { name } => {
                names.remove(&name).map(|_| String::new()).ok_or_else(|| unknown(name))
            }
            Service::LookUp { name } => {
                names.get(&name).map(|(port, _)| port.clone()).ok_or_else(|| unknown(name))
            }
        };
        self.answer(asker, answer);
    }

    /// A host has started its ranks of a world, or has failed to.
    pub(super) fn started(&mut self, world: u32, failure: Option<(u8, String)>) {
        let Some((asker, hosts_left)) = self.services.starting.remove(&world) else {
            return failure
                .filter(|_| world == 0)
                .into_iter()
                .for_each(|(status, message)| self.fail(status, &message));
        };
        match failure {
            None if hosts_left > 1 => {
                _ = self.services.starting.insert(world, (asker, hosts_left - 1))
            }
            None => {
                let job = self.worlds.get(&world).map(|world| world.job().to_string());
                self.answer(asker, job.ok_or_else(|| "the spawned ranks have ended".into()))
            }
            Some((_, message)) => {
                self.forget_world(world);
                self.orders.all(Order::Cancel { world });
                self.answer(asker, Err(message));
            }
        }
    }

    fn spawn(
        &mut self,
        asker: Asker,
        commands: Vec<Command>,
        folder: OsString,
        port: String,
    ) -> Result<()> {
        if self.phase != Phase::Running {
            return Err("the job is ending".into());
        }
        self.services.worlds_spawned += 1;
        let number = self.services.worlds_spawned;
        let hosts = self.launch_spawned_world(number, commands, folder, port)?;
        self.services.starting.insert(number, (asker, hosts));
        // Its parent waits for it, so it too must call MPI_Init.
        self.joined(number, 1);
        Ok(())
    }

    fn answer(&mut self, asker: Asker, answer: Result<String>) {
        let reply =
            answer.map_or_else(|reason| Reply::Refused { reason }, |text| Reply::Served { text });
        match (asker, &self.services.patron) {
            (Some(who), _) => self.orders.0.push_back(crate::wire::Addressed {
                to: self.host_of(who),
                order: Order::Answer { who, reply },
            }),
            // If it is gone, reading will show it.
            (None, Some(patron)) => _ = patron.channel.send(&reply, &[]),
            (None, None) => {}
        }
    }
}
