//! What the head follows of each running world: its fence, and how its ranks end.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::mem;
use std::rc::Rc;

use super::Head;
use crate::observer::Roster;
use crate::system::mpir;
use crate::wire::{Exit, HostId, Order, RankId, World};

pub struct RunningWorld {
    pub roster: Rc<Roster>,
    /// The programs and processes that have joined so far, as the hosts report them.
    members: Vec<(OsString, Vec<(u32, u32)>)>,
    hosts_joined: usize,
    hosts: Vec<HostId>,
    pub running: usize,
    open_streams: usize,
    cards: Vec<(u32, Vec<u8>)>,
    /// The most MPI programs that any rank has begun.
    round: u32,
    /// The rank that ended after the fewest: their number, the rank, and its end.
    earliest_leaver: Option<(u32, u32, Exit)>,
}

impl RunningWorld {
    pub fn new(world: &World) -> Self {
        let size = world.layout.host_of.len();
        Self {
            roster: Roster::of(&world.layout),
            members: Vec::new(),
            hosts_joined: 0,
            hosts: world.hosts.clone(),
            running: size,
            open_streams: size * world.pipes_per_rank(),
            cards: Vec::new(),
            round: 0,
            earliest_leaver: None,
        }
    }

    /// The number of a rank's host within this world, and its name.
    pub fn host(&self, rank: u32) -> (u32, &str) {
        let number = self.roster.host_of[rank as usize];
        (number, &self.roster.host_names[number as usize])
    }

    pub fn is_over(&self) -> bool {
        self.running == 0 && self.open_streams == 0
    }
}

impl Head {
    pub(super) fn forget_world(&mut self, number: u32) {
        self.worlds.remove(&number);
        self.observer.forget_world(number);
    }

    /// Tells a debugger of the first world's processes. They are in `MPI_Init` until their fence is released.
    pub(super) fn add_members(&mut self, members: Vec<(OsString, Vec<(u32, u32)>)>) {
        let Some(world) = self.worlds.get_mut(&0) else { return };
        world.members.extend(members);
        world.hosts_joined += 1;
        if world.hosts_joined.is_multiple_of(world.hosts.len()) {
            let members = mem::take(&mut world.members);
            let each = members
                .iter()
                .flat_map(|(program, ranks)| ranks.iter().map(move |&it| (it, program)));
            let mut each: Vec<_> = each.collect();
            each.sort_unstable();
            mpir::publish(each.into_iter().map(|((rank, process), program)| {
                (OsStr::new(world.host(rank).1), program.as_os_str(), process)
            }));
        }
    }

    pub(super) fn host_of(&self, who: RankId) -> Option<HostId> {
        let world = self.worlds.get(&who.world)?;
        Some(world.hosts[*world.roster.host_of.get(who.rank as usize)? as usize])
    }

    /// How many ranks each host has.
    pub(super) fn load(&self) -> BTreeMap<HostId, u32> {
        let mut load = BTreeMap::new();
        for world in self.worlds.values().filter(|world| world.running > 0) {
            world
                .roster
                .host_of
                .iter()
                .for_each(|&host| *load.entry(world.hosts[host as usize]).or_default() += 1);
        }
        load
    }

    pub(super) fn joined(&mut self, number: u32, round: u32) {
        self.worlds.entry(number).and_modify(|world| world.round = world.round.max(round));
        self.check_for_absentee(number);
    }

    pub(super) fn reached_fence(&mut self, number: u32, cards: Vec<(u32, Vec<u8>)>) {
        let Some(world) = self.worlds.get_mut(&number) else { return };
        world.cards.extend(cards);
        if world.cards.len() == world.roster.host_of.len() {
            let mut cards = mem::take(&mut world.cards);
            cards.sort_unstable_by_key(|&(rank, _)| rank);
            if cards.iter().all(|(_, card)| card.is_empty()) {
                cards.clear();
            }
            self.orders.all(Order::Fenced {
                world: number,
                cards: cards.into_iter().map(|(_, card)| card).collect(),
            });
        }
    }

    pub(super) fn stream_closed(&mut self, from: RankId) {
        self.worlds
            .entry(from.world)
            .and_modify(|world| world.open_streams = world.open_streams.saturating_sub(1));
        self.check_for_end();
    }

    pub(super) fn ended(&mut self, who: RankId, exit: Exit, rounds: u32) {
        let Some(world) = self.worlds.get_mut(&who.world) else { return };
        world.running = world.running.saturating_sub(1);
        if world.earliest_leaver.is_none_or(|(fewest, ..)| rounds < fewest) {
            world.earliest_leaver = Some((rounds, who.rank, exit));
        }
        if world.running == 0 {
            self.services.forget_names_of(who.world);
        }
        self.check_for_absentee(who.world);
        self.observer.rank_ended(who, true);
        self.carry_out_actions();
        // No rank waits for this one, so the others may finish their work.
        if exit.status() != 0 && self.cause.is_none() && self.status.is_none() {
            self.status = Some(exit.status());
            self.say(&format!("{} {exit}", self.observer.name_of(who)));
        }
        self.check_for_end();
    }

    /// Ranks in `MPI_Init` would wait for ever for one that has gone without calling it.
    fn check_for_absentee(&mut self, number: u32) {
        let Some(world) = self.worlds.get(&number) else { return };
        if let Some((_, rank, exit)) =
            world.earliest_leaver.filter(|&(rounds, ..)| rounds < world.round)
        {
            let name = self.observer.name_of(RankId { world: number, rank });
            self.fail(
                exit.status().max(1),
                &format!("{name} {exit} without calling MPI_Init, where other ranks wait for it"),
            );
        }
    }
}
