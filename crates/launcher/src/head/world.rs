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
    /// The id of its ranks' job, less the number of the round.
    id: u64,
    standings: Vec<Standing>,
    /// Whether its ranks have been through the fence of this round, and through `MPI_Finalize`.
    pub has_met: bool,
    pub has_parted: bool,
    /// How many of them `MPI_Finalize` still waits for, if deaths are survived.
    unparted: usize,
    pub running: usize,
    open_streams: usize,
    cards: Vec<(u32, Vec<u8>)>,
    /// The most MPI programs that any rank has begun.
    round: u32,
    /// The rank that ended after the fewest: their number, the rank, and its end.
    earliest_leaver: Option<(u32, u32, Exit)>,
}

#[derive(Clone, Copy, Default)]
struct Standing {
    open_streams: u8,
    has_parted: bool,
    is_dead: bool,
    has_ended: bool,
}

impl RunningWorld {
    pub fn new(world: &World) -> Self {
        let size = world.layout.host_of.len();
        Self {
            roster: Roster::of(&world.layout),
            members: Vec::new(),
            hosts_joined: 0,
            hosts: world.hosts.clone(),
            id: world.layout.id,
            standings: vec![
                Standing {
                    open_streams: world.pipes_per_rank() as u8,
                    ..Standing::default()
                };
                size
            ],
            has_met: false,
            has_parted: false,
            unparted: size,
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

    /// The id that its ranks know their job by.
    pub fn job(&self) -> u64 {
        self.id.wrapping_add(self.round.into())
    }

    pub fn ranks_on(&self, hosts: &[HostId]) -> impl Iterator<Item = u32> {
        let is_there = |&host: &u32| hosts.contains(&self.hosts[host as usize]);
        (0..)
            .zip(&self.roster.host_of)
            .filter(move |(_, host)| is_there(host))
            .map(|(rank, _)| rank)
    }

    pub fn is_dead(&self, rank: u32) -> bool {
        self.standings[rank as usize].is_dead
    }

    pub fn is_present(&self, rank: u32) -> bool {
        self.standings.get(rank as usize).is_some_and(|it| !it.is_dead && !it.has_ended)
    }

    /// Counts a rank as dead, and says whether it was present.
    pub fn kill(&mut self, rank: u32) -> bool {
        let was_present = self.is_present(rank);
        self.standings[rank as usize].is_dead |= was_present;
        was_present
    }

    /// True if it was the last that `MPI_Finalize` waited for.
    pub fn note_parting(&mut self, rank: u32) -> bool {
        let is_news = !mem::replace(&mut self.standings[rank as usize].has_parted, true);
        self.unparted -= usize::from(is_news);
        self.has_parted = self.unparted == 0;
        is_news && self.has_parted
    }

    fn begin_round(&mut self, round: u32) {
        if round > self.round.max(1) {
            self.standings.iter_mut().for_each(|it| it.has_parted = false);
            (self.has_met, self.has_parted, self.unparted) = (false, false, self.standings.len());
        }
        self.round = self.round.max(round);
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
        self.worlds.entry(number).and_modify(|world| world.begin_round(round));
        self.check_for_absentee(number);
    }

    pub(super) fn reached_fence(&mut self, number: u32, cards: Vec<(u32, Vec<u8>)>) {
        let Some(world) = self.worlds.get_mut(&number) else { return };
        world.cards.extend(cards);
        if world.cards.len() == world.roster.host_of.len() {
            world.has_met = true;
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
        if let Some(world) = self.worlds.get_mut(&from.world)
            && let open @ 1.. = &mut world.standings[from.rank as usize].open_streams
        {
            *open -= 1;
            world.open_streams -= 1;
        }
        self.check_for_end();
    }

    /// Does for a rank of a lost host what its daemon's last reports would have.
    pub(super) fn write_off(&mut self, who: RankId, exit: Exit) {
        let Some(world) = self.worlds.get_mut(&who.world) else { return };
        let open = mem::take(&mut world.standings[who.rank as usize].open_streams);
        world.open_streams -= usize::from(open);
        let rounds = world.round;
        self.ended(who, exit, rounds);
        self.check_for_end();
    }

    pub(super) fn ended(&mut self, who: RankId, exit: Exit, rounds: u32) {
        let Some(world) = self.worlds.get_mut(&who.world) else { return };
        if mem::replace(&mut world.standings[who.rank as usize].has_ended, true) {
            return;
        }
        world.running -= 1;
        let is_dead = world.is_dead(who.rank);
        // If it died before `MPI_Init`, those who would wait for it there have been ended.
        let rounds = rounds.max(is_dead.into());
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
        if exit.status() != 0 && !is_dead && self.cause.is_none() && self.status.is_none() {
            self.status = Some(exit.status());
            self.say(&format!("{} {exit}", self.observer.name_of(who)));
        }
        self.note_end(who);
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
