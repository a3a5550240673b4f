//! Turns the command line into a world, and starts daemons on the hosts that it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use ferry_bootstrap::layout::Layout;
use ferry_bootstrap::protocol::Command;
use ferry_hardware::Shape;
use ferry_params::{HANDOFF_VARIABLE, Settings, launch};

use super::agent::Scheduler;
use super::roll_call::RollCall;
use super::world::RunningWorld;
use super::{Head, agent, environment, slurm};
use crate::cli::Options;
use crate::hosts::{self, Hosts};
use crate::placement::{Binding, Demand, Mapping};
use crate::system::mpir;
use crate::wire::{Host, HostId, Order, Program, Redirect, World};
use crate::{OrSay, Result};

/// What the head knows of the hosts, and of how to place ranks on them.
pub struct Starter {
    options: Options,
    hosts: Hosts,
    mapping: Mapping,
    binding: Binding,
    demands: Vec<Demand>,
    /// The hosts of the whole job, and the slots that spawned ranks go to unless they name others.
    offered: Vec<hosts::Entry>,
    spare: Vec<(HostId, Option<u32>)>,
    /// The hosts that have a daemon outside this process.
    adopted: BTreeSet<HostId>,
    shapes: BTreeMap<HostId, Shape>,
}

impl Starter {
    pub fn new(mut options: Options, settings: &Settings) -> Result<Self> {
        let (mut mapping, mut binding) = options
            .placement
            .resolve(&settings.get(&launch::MAP_BY), &settings.get(&launch::BIND_TO))?;
        let mut hosts = Hosts::default();
        let shared = hosts::of_job(&options.hosts, &settings.get(&launch::HOSTFILE))?;
        let by_rank = options.placement.follow_rank_file(&shared, &mut mapping, &mut binding)?;
        let mut demands = Vec::new();
        for section in &mut options.sections {
            let entries = match &by_rank {
                Some(entries) => entries.clone(),
                None => hosts::narrow(&section.hosts, &shared)?,
            };
            demands.push(Demand {
                ranks: section.ranks,
                slots: hosts.number(&entries, options.placement.not_here && by_rank.is_none())?,
            });
        }
        let spare = match demands.first() {
            Some(first) => first.slots.clone(),
            None => hosts.number(&shared, false)?,
        };
        mapping.most = hosts.most_ranks.clone();
        Ok(Self {
            options,
            offered: shared,
            spare,
            hosts,
            mapping,
            binding,
            demands,
            adopted: BTreeSet::new(),
            shapes: BTreeMap::new(),
        })
    }

    /// Spawned ranks go to these hosts no more.
    pub fn drop_hosts(&mut self, lost: &[HostId]) {
        self.spare.retain(|(host, _)| !lost.contains(host));
        if self.spare.is_empty() && !lost.contains(&0) {
            self.spare.push((0, None));
        }
    }

    pub fn host_count(&self) -> usize {
        self.hosts.count()
    }
}

impl Head {
    /// Starts the command line's world, or first asks the hosts for their shapes if it depends on them.
    pub(super) fn start_first_world(&mut self) -> Result<()> {
        let Starter { mapping, demands, .. } = &self.starter;
        let mut unknown = mapping.hosts_to_survey(demands);
        if unknown.iter().any(|&host| host != 0) {
            // The others would otherwise be in a second step of Slurm's, on a network of its own.
            if agent::choose(&self.settings, None)?.1 == Some(Scheduler::Slurm) {
                unknown.extend(demands.iter().flat_map(|it| &it.slots).map(|&(host, _)| host));
            }
            self.adopt(unknown.iter().copied())?;
        }
        let Starter { adopted, shapes, binding, .. } = &mut self.starter;
        if !unknown.is_empty() && !adopted.contains(&0) {
            shapes.insert(0, binding.topology().shape());
        }
        if adopted.is_empty() {
            return self.launch_first_world();
        }
        self.orders.all(Order::Survey { binding: binding.clone() });
        Ok(())
    }

    pub(super) fn surveyed(&mut self, host: HostId, shape: Shape) {
        let Starter { adopted, shapes, .. } = &mut self.starter;
        let is_last = shapes.insert(host, shape).is_none()
            && shapes.len() == adopted.len() + usize::from(!adopted.contains(&0));
        if is_last
            && self.cause.is_none()
            && let Err(message) = self.launch_first_world()
        {
            self.fail(1, &message);
        }
    }

    fn launch_first_world(&mut self) -> Result<()> {
        let Starter { options, mapping, demands, shapes, binding, .. } = &self.starter;
        let placed = mapping.place(demands, shapes, BTreeMap::new())?;
        let programs = options.sections.iter().zip(&placed).map(|(section, hosts)| Program {
            ranks: hosts.len() as u32,
            variables: options
                .variables
                .iter()
                .chain(&section.program.variables)
                .cloned()
                .collect(),
            folder: section.program.folder.clone().or(options.folder.clone()),
            ..section.program.clone()
        });
        let placed_all = placed.concat();
        let lines = demands[0].slots.len();
        if options.placement.rank_file.is_some() && placed_all.len() > lines {
            return Err(format!("the rank file has no line for rank {lines}"));
        }
        let readers = options.readers.among(placed_all.len() as u32)?;
        let hosts: BTreeSet<_> = readers.iter().map(|&rank| placed_all[rank as usize]).collect();
        self.input.host = hosts.first().copied().filter(|_| hosts.len() == 1);
        let world = World {
            binding: binding.clone(),
            readers,
            are_readers_debugged: options.are_readers_debugged,
            ..self.describe(0, programs.collect(), &placed_all)?
        };
        self.launch(world)
    }

    /// Starts the world that a rank asked for, and gives the number of its hosts.
    pub(super) fn launch_spawned_world(
        &mut self,
        number: u32,
        commands: Vec<Command>,
        folder: OsString,
        port: String,
    ) -> Result<usize> {
        let (mut demands, mut programs) = (Vec::new(), Vec::new());
        for Command { words, ranks, hints } in commands {
            let hint = |keys: &[&str]| {
                hints
                    .iter()
                    .find(|(key, _)| keys.contains(&key.as_str()))
                    .map(|(_, value)| value.trim())
            };
            let listed = hint(&["host", "hosts", "add-host"])
                .map(hosts::parse_option)
                .transpose()?
                .unwrap_or_default();
            let file =
                hint(&["hostfile", "add-hostfile"]).map(|file| Path::new(&folder).join(file));
            let Starter { hosts, offered, spare, options, .. } = &mut self.starter;
            let slots = match listed.is_empty() && file.is_none() {
                true => spare.clone(),
                false => hosts
                    .number(&hosts::narrow(&hosts::Choice { listed, file }, offered)?, false)?,
            };
            demands.push(Demand { ranks: Some(ranks), slots });
            let assignments = hint(&["env"])
                .into_iter()
                .flat_map(str::lines)
                .filter_map(|line| line.split_once('='));
            let handler = hint(&["mpi_initial_errhandler"])
                .map(crate::cli::initial_errhandler)
                .transpose()?;
            let variables =
                assignments.map(|(name, value)| (name.into(), value.into())).chain(handler);
            programs.push(Program {
                ranks,
                words,
                variables: options.variables.iter().cloned().chain(variables).collect(),
                folder: Some(hint(&["wdir"]).unwrap_or(".").into()),
                search: hint(&["path"]).map(OsString::from),
            });
        }
        let mapping = Mapping { most: self.starter.hosts.most_ranks.clone(), ..Mapping::default() };
        let placed = mapping.place(&demands, &BTreeMap::new(), self.load())?.concat();
        let mut world = World { origin: folder, ..self.describe(number, programs, &placed)? };
        world.layout.parent_port = Some(port);
        let hosts = world.hosts.len();
        self.launch(world).map(|()| hosts)
    }

    /// A world of `programs`, whose ranks run on the hosts `placed`, unbound and with no input.
    fn describe(
        &self,
        number: u32,
        mut programs: Vec<Program>,
        placed: &[HostId],
    ) -> Result<World> {
        let options = &self.starter.options;
        let (mut hosts, mut index_of) = (Vec::new(), BTreeMap::new());
        let index = |&host: &HostId| {
            *index_of.entry(host).or_insert_with(|| {
                hosts.push(host);
                hosts.len() as u32 - 1
            })
        };
        let host_of = placed.iter().map(index).collect();
        let names = hosts.iter().map(|&host| self.starter.hosts.name(host).into()).collect();
        let handoff = OsString::from(self.settings.handoff());
        programs
            .iter_mut()
            .for_each(|program| program.variables.push((HANDOFF_VARIABLE.into(), handoff.clone())));
        let is_local = hosts == [0] && !self.starter.adopted.contains(&0);
        let passed = |variables: fn() -> Vec<_>, is_wanted: bool| match is_wanted && !is_local {
            true => variables(),
            false => Vec::new(),
        };
        let layout = Layout::new(host_of, names, self.universe_size(placed.len() as u32))
            .or_say("cannot draw the job's secret")?;
        Ok(World {
            number,
            layout: Layout { survives_deaths: self.deaths.are_survived, ..layout },
            programs,
            inherited: passed(environment::portable, options.inherit),
            inherited_at_home: passed(environment::of_this_host, true),
            hosts,
            origin: env::current_dir().or_say("cannot find the working folder")?.into(),
            binding: Binding::none(),
            gpus_per_rank: options.gpus_per_rank,
            redirect: match self.settings.get(&launch::REDIRECT) {
                "auto" => Redirect::Auto,
                "hook" => Redirect::Hook,
                "path" => Redirect::Path,
                _ => Redirect::None,
            },
            readers: Vec::new(),
            are_readers_debugged: false,
            output_stem: options.output_stem.clone(),
            merge_streams: options.merge_streams,
        })
    }

    fn launch(&mut self, world: World) -> Result<()> {
        if let Some(&lost) = world.hosts.iter().find(|it| self.deaths.lost_hosts.contains(it)) {
            return Err(format!("host {} has been lost", self.starter.hosts.name(lost)));
        }
        self.adopt(world.hosts.iter().copied())?;
        let running = RunningWorld::new(&world);
        self.observer.add_world(world.number, running.roster.clone());
        self.worlds.insert(world.number, running);
        let ranks = world.programs.iter().map(|program| program.ranks).sum();
        self.create_output_files(world.number, ranks)
            .inspect_err(|_| self.forget_world(world.number))?;
        self.orders.all(Order::Launch(Box::new(world)));
        Ok(())
    }

    /// Has daemons started on those of `hosts` that have none.
    fn adopt(&mut self, hosts: impl Iterator<Item = HostId>) -> Result<()> {
        let Starter { adopted, hosts: known, options, .. } = &mut self.starter;
        let mut new: Vec<_> = hosts.filter(|host| !adopted.contains(host)).collect();
        if new.iter().all(|&host| host == 0) {
            return Ok(());
        }
        let (mut agent, scheduler) = agent::choose(&self.settings, options.prefix.as_deref())?;
        if mpir::is_debugged() {
            // The debugger keeps this process stopped for as long as its user likes.
            agent.host_timeout = Duration::ZERO;
        }
        if self.deaths.are_survived {
            // No daemon then depends on another, so a lost one takes only its own ranks.
            (agent.fanout, agent.outlives_hosts) = (0, true);
        }
        let mut slurms_names = BTreeMap::new();
        if scheduler == Some(Scheduler::Slurm) {
            let nodes = slurm::nodes()?.into_iter();
            slurms_names.extend(nodes.filter_map(|(name, _)| Some((known.find(&name)?, name))));
        }
        // Some networks join only the nodes of one step, so this host's ranks must be in it too.
        let is_first = adopted.is_empty() && self.worlds.is_empty();
        new.retain(|&host| host != 0 || (is_first && slurms_names.contains_key(&0)));
        // Its daemon may be waiting at an address that only this host reaches, so it comes first.
        new.sort_by_key(|&host| host != 0);
        if new[0] == 0 {
            self.orders.all(Order::StandDown);
        }
        adopted.extend(&new);
        let describe = |id| Host {
            id,
            name: slurms_names.remove(&id).unwrap_or_else(|| known.name(id).into()),
            port: known.ports.get(&id).copied(),
            door: None,
        };
        let below = new.into_iter().map(describe).collect();
        match scheduler {
            Some(it) => self.roll_calls.push(RollCall::begin(it, below, agent, &self.settings)?),
            None => self.orders.all(Order::Adopt { you: None, below, agent }),
        }
        Ok(())
    }

    fn universe_size(&self, ranks: u32) -> u32 {
        let slots = || {
            let here = self.starter.binding.topology().processors().len() as u32;
            crate::placement::total_slots(&self.starter.demands, here)
        };
        match self.settings.get(&launch::UNIVERSE_SIZE) {
            0 => slots().max(ranks + self.load().values().sum::<u32>()),
            size => size as u32,
        }
    }
}
