//! Decides who is dead in a job that outlives its ranks, and tells the living.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ferry_bootstrap::fates::{End, Fate};
use ferry_diagnosis::Ranks;

use super::Head;
use crate::wire::{Addressed, Exit, HostId, Order, RankId};

#[derive(Default)]
pub struct Deaths {
    pub are_survived: bool,
    pub lost_hosts: BTreeSet<HostId>,
    /// The status of the first death, which is the job's unless a rank reaches its end.
    first_status: Option<u8>,
    has_survivor: bool,
    /// The ranks on whose word another was declared dead, and that one's host.
    accusers: BTreeMap<RankId, Option<HostId>>,
}

impl Head {
    pub(super) fn died(&mut self, who: RankId, status: u8, what: &str, is_insured: bool) {
        let Some(world) = self.worlds.get(&who.world).filter(|it| !it.is_dead(who.rank)) else {
            return;
        };
        let message = format!("{}{what}", self.observer.name_of(who));
        if !self.deaths.are_survived || (!is_insured && who.world == 0) {
            return self.fail(status, &message);
        }
        // The others would wait for it in `MPI_Init`.
        let (ranks, sequel) = match is_insured {
            true => (who.rank..who.rank + 1, "the job goes on"),
            false => (0..world.roster.size(), "the ranks that were spawned with it are ended"),
        };
        self.declare_dead(who.world, &Ranks::from_ranges([ranks]), status);
        self.tell_of_death(&format!("{message}; {sequel}"));
    }

    /// A rank that cannot reach two hosts is more likely to be cut off than they are.
    pub(super) fn accused(&mut self, by: RankId, (job, rank): (u64, u32), why: &str) {
        if self.worlds.get(&by.world).is_none_or(|world| world.is_dead(by.rank)) {
            return;
        }
        let Some((&number, world)) = self.worlds.iter().find(|(_, world)| world.job() == job)
        else {
            // It belongs to another `mpiexec`, or has long ended.
            return self.announce(job, rank..rank + 1, End::Died);
        };
        if !world.is_present(rank) {
            return;
        }
        let who = RankId { world: number, rank };
        let host = self.host_of(who);
        let is_cut_off = *self.deaths.accusers.entry(by).or_insert(host) != host;
        let (dead, what) = match is_cut_off {
            true => (
                by,
                format!(
                    " is given up, since it cannot reach {} either: {why}",
                    self.observer.name_of(who)
                ),
            ),
            false => (
                who,
                format!(" is given up, since {} cannot reach it: {why}", self.observer.name_of(by)),
            ),
        };
        self.died(dead, 1, &what, true);
    }

    pub(super) fn hosts_lost(&mut self, hosts: &[HostId], status: u8, message: &str) {
        let is_starting = self.worlds.get(&0).map_or(self.worlds.is_empty(), |it| !it.has_met);
        if !self.deaths.are_survived || is_starting {
            return self.fail(status, message);
        }
        self.deaths.lost_hosts.extend(hosts);
        self.starter.drop_hosts(hosts);
        let mut message = message.to_owned();
        for number in Vec::from_iter(self.worlds.keys().copied()) {
            let Some(world) = self.worlds.get(&number) else { continue };
            let lost: Ranks = world.ranks_on(hosts).collect();
            if lost.is_empty() {
                continue;
            } else if self.services.is_starting(number) {
                self.started(number, Some((status, message.clone())));
                continue;
            }
            let all = Ranks::from_ranges(std::iter::once(0..world.roster.size()));
            let dead = self.declare_dead(number, if world.has_met { &lost } else { &all }, status);
            if !dead.is_empty() {
                let spawned =
                    if number == 0 { String::new() } else { format!(" of spawned job {number}") };
                message += &format!("; the job goes on without {}{spawned}", dead.named());
            }
            for rank in lost.iter() {
                self.write_off(RankId { world: number, rank }, Exit::Status(status));
            }
        }
        self.tell_of_death(&message);
    }

    /// A rank has called `MPI_Finalize`, or will never call it.
    pub(super) fn parted(&mut self, who: RankId) {
        let Some(world) = self.worlds.get_mut(&who.world) else { return };
        if world.note_parting(who.rank) {
            let (job, size) = (world.job(), world.roster.size());
            self.announce(job, 0..size, End::Parted);
        }
    }

    /// Takes note that a rank's process is gone, whether or not it has died.
    pub(super) fn note_end(&mut self, who: RankId) {
        let Some(world) = self.worlds.get(&who.world).filter(|_| self.deaths.are_survived) else {
            return;
        };
        if !world.is_dead(who.rank) {
            self.deaths.has_survivor = true;
            // After `MPI_Finalize` only the ranks of other worlds can still count on it.
            if !world.has_parted || self.services.has_spawned() {
                self.announce(world.job(), who.rank..who.rank + 1, End::Left);
            }
            self.parted(who);
        }
        if !self.deaths.has_survivor && self.worlds.values().all(|world| world.running == 0) {
            self.status = self.status.or(self.deaths.first_status);
        }
    }

    /// Gives those of `ranks` that were neither dead nor gone.
    fn declare_dead(&mut self, number: u32, ranks: &Ranks, status: u8) -> Ranks {
        let Some(world) = self.worlds.get_mut(&number) else { return Ranks::default() };
        let (job, dead): (_, Ranks) =
            (world.job(), ranks.iter().filter(|&it| world.kill(it)).collect());
        let each = || dead.iter().map(|rank| RankId { world: number, rank });
        self.deaths.first_status.get_or_insert(status);
        for who in each() {
            self.orders.0.push_back(Addressed { to: self.host_of(who), order: Order::Kill(who) });
        }
        dead.ranges().iter().for_each(|range| self.announce(job, range.clone(), End::Died));
        each().for_each(|who| self.parted(who));
        dead
    }

    fn announce(&mut self, job: u64, ranks: Range<u32>, end: End) {
        if self.cause.is_none() {
            self.orders.all(Order::Fate(Fate { job, ranks, end }));
        }
    }

    fn tell_of_death(&mut self, message: &str) {
        if self.cause.is_none() {
            self.say(message);
        }
    }
}
