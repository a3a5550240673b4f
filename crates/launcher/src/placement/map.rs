//! Assigns ranks to hosts.

use std::collections::{BTreeMap, BTreeSet};

use ferry_hardware::{Resource, Shape};

use super::MAX_RANKS;
use crate::Result;
use crate::wire::HostId;

/// How ranks are spread over hosts.
pub struct Mapping {
    pub fill: Order,
    /// Renumbers the ranks once each host has its count.
    pub numbering: Option<Order>,
    /// So many ranks for each group of this level, in place of a host's slots.
    pub quota: Option<(u32, Resource)>,
    /// What makes one slot on a host whose slots were not stated.
    pub slot: (Resource, u32),
    /// Follows the host list line by line, not joining lines that name the same host.
    pub sequential: bool,
    pub never_oversubscribe: bool,
    /// The hosts that take no more than so many ranks.
    pub most: BTreeMap<HostId, u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Blocks,
    RoundRobin,
}

/// One program's wish: so many ranks, or else one for each slot, on these hosts.
#[derive(Clone)]
pub struct Demand {
    pub ranks: Option<u32>,
    pub slots: Vec<(HostId, Option<u32>)>,
}

impl Default for Mapping {
    fn default() -> Self {
        let slot = (Resource::Core, 1);
        Self {
            fill: Order::Blocks,
            numbering: None,
            quota: None,
            slot,
            sequential: false,
            never_oversubscribe: false,
            most: BTreeMap::new(),
        }
    }
}

impl Mapping {
    /// The hosts whose shapes [`Self::place`] needs.
    pub fn hosts_to_survey(&self, demands: &[Demand]) -> BTreeSet<HostId> {
        let needs_shape = |stated: Option<u32>| match self.quota {
            Some((_, level)) => level != Resource::Machine,
            None => stated.is_none() && !self.sequential && self.even_total(demands).is_none(),
        };
        demands
            .iter()
            .flat_map(|demand| &demand.slots)
            .filter(|(_, stated)| needs_shape(*stated))
            .map(|&(host, _)| host)
            .collect()
    }

    /// For each demand, the host of each of its ranks. `load` counts the ranks that hosts already have.
    pub fn place(
        &self,
        demands: &[Demand],
        shapes: &BTreeMap<HostId, Shape>,
        mut load: BTreeMap<HostId, u32>,
    ) -> Result<Vec<Vec<HostId>>> {
        let total = self
            .even_total(demands)
            .map(|total| total + load.values().map(|&ranks| u64::from(ranks)).sum::<u64>());
        let mut room = u64::from(MAX_RANKS);
        let mut placed = Vec::new();
        for demand in demands {
            let capacities = self.capacities(demand, shapes, total);
            let slots: u64 = capacities.iter().map(|&(_, slots)| u64::from(slots)).sum();
            let distinct: BTreeSet<_> = capacities.iter().map(|(host, _)| host).collect();
            let taken: u64 = distinct
                .iter()
                .filter_map(|host| load.get(host))
                .map(|&ranks| u64::from(ranks))
                .sum();
            let ranks = demand.ranks.map_or(slots.saturating_sub(taken).max(1), u64::from);
            room = room
                .checked_sub(ranks)
                .ok_or_else(|| format!("a job can have at most {MAX_RANKS} ranks"))?;
            if self.never_oversubscribe && taken + ranks > slots {
                return Err(format!(
                    "{} ranks do not fit {slots} slots, and oversubscribing was ruled out",
                    taken + ranks
                ));
            }
            let room_on =
                |host| Some(self.most.get(host)?.saturating_sub(*load.get(host).unwrap_or(&0)));
            let most =
                distinct.into_iter().map(|host| room_on(host).map(u64::from)).sum::<Option<u64>>();
            if let Some(most) = most.filter(|&most| ranks > most) {
                return Err(format!(
                    "{ranks} ranks do not fit: max_slots leaves the hosts room for {most}"
                ));
            }
            let hosts = deal(&capacities, &self.most, ranks as usize, self.fill, &mut load);
            placed.push(match self.numbering {
                Some(order) => renumber(&hosts, order),
                None => hosts,
            });
        }
        Ok(placed)
    }

    /// The number of ranks to spread evenly over hosts with no stated slots, unless their cores decide.
    fn even_total(&self, demands: &[Demand]) -> Option<u64> {
        demands
            .iter()
            .map(|demand| demand.ranks.filter(|_| !self.never_oversubscribe).map(u64::from))
            .sum()
    }

    /// The slots of each host of a demand. There is at least one slot.
    fn capacities(
        &self,
        demand: &Demand,
        shapes: &BTreeMap<HostId, Shape>,
        total: Option<u64>,
    ) -> Vec<(HostId, u32)> {
        if self.sequential {
            return demand.slots.iter().map(|&(host, slots)| (host, slots.unwrap_or(1))).collect();
        }
        let hosts = join_lines(&demand.slots);
        let count = |host, level| {
            shapes.get(&host).and_then(|shape| shape.0.get(&level)).map_or(1, |&count| count.max(1))
        };
        let stated: u64 = hosts.iter().filter_map(|&(_, slots)| slots).map(u64::from).sum();
        let mut open_hosts = hosts.iter().filter(|(_, slots)| slots.is_none()).count() as u64;
        let mut unplaced = total.map(|total| total.saturating_sub(stated));
        let capacity =
            |(host, slots): (HostId, Option<u32>)| match (self.quota, slots, &mut unplaced) {
                (Some((ranks, level)), ..) => (host, ranks.saturating_mul(count(host, level))),
                (None, Some(slots), _) => (host, slots),
                (None, None, None) => (host, (count(host, self.slot.0) / self.slot.1).max(1)),
                (None, None, Some(unplaced)) => {
                    let share = unplaced.div_ceil(open_hosts);
                    (*unplaced, open_hosts) = (*unplaced - share, open_hosts - 1);
                    (host, share.clamp(1, MAX_RANKS.into()) as u32)
                }
            };
        hosts.into_iter().map(capacity).collect()
    }
}

/// The slots of all hosts, counting `unstated` for each that has no number.
pub fn total_slots(demands: &[Demand], unstated: u32) -> u32 {
    let hosts: BTreeMap<_, _> =
        demands.iter().flat_map(|demand| join_lines(&demand.slots)).collect();
    hosts
        .into_values()
        .map(|slots| slots.unwrap_or(unstated))
        .fold(0, u32::saturating_add)
        .min(MAX_RANKS)
}

/// One entry for each host. A host named twice with no number has two slots.
fn join_lines(lines: &[(HostId, Option<u32>)]) -> Vec<(HostId, Option<u32>)> {
    let (mut joined, mut index_of) = (Vec::new(), BTreeMap::new());
    for &(host, slots) in lines {
        let index = *index_of.entry(host).or_insert(joined.len());
        match joined.get_mut(index) {
            None => joined.push((host, slots)),
            Some((_, earlier)) => {
                *earlier = Some(earlier.unwrap_or(1u32).saturating_add(slots.unwrap_or(1)))
            }
        }
    }
    joined
}

/// Fills the free slots in `order`; when all are taken, goes round again.
fn deal(
    capacities: &[(HostId, u32)],
    most: &BTreeMap<HostId, u32>,
    ranks: usize,
    order: Order,
    load: &mut BTreeMap<HostId, u32>,
) -> Vec<HostId> {
    let mut placed = Vec::with_capacity(ranks);
    let mut allowed: BTreeMap<HostId, u64> = BTreeMap::new();
    while placed.len() < ranks {
        let mut free = Vec::new();
        for &(host, slots) in capacities {
            let allowed = allowed.entry(host).or_default();
            let before = *allowed;
            *allowed =
                (before + u64::from(slots)).min(most.get(&host).map_or(u64::MAX, |&it| it.into()));
            let count = allowed
                .saturating_sub(load.get(&host).map_or(0, |&ranks| ranks.into()))
                .min(*allowed - before);
            free.push((host, count as usize));
        }
        for host in arrange(free, order, ranks - placed.len()) {
            *load.entry(host).or_default() += 1;
            placed.push(host);
        }
    }
    placed
}

fn renumber(hosts: &[HostId], order: Order) -> Vec<HostId> {
    let counts = join_lines(&hosts.iter().map(|&host| (host, None)).collect::<Vec<_>>());
    arrange(
        counts.into_iter().map(|(host, count)| (host, count.unwrap_or(1) as usize)).collect(),
        order,
        hosts.len(),
    )
}

/// The first `limit` of the hosts, each repeated by its count.
fn arrange(mut counts: Vec<(HostId, usize)>, order: Order, limit: usize) -> Vec<HostId> {
    if order == Order::Blocks {
        return counts
            .into_iter()
            .flat_map(|(host, count)| std::iter::repeat_n(host, count))
            .take(limit)
            .collect();
    }
    let mut hosts = Vec::new();
    for lap in 0.. {
        counts.retain(|&(_, count)| count > lap);
        if counts.is_empty() || hosts.len() >= limit {
            break;
        }
        hosts.extend(counts.iter().map(|&(host, _)| host));
    }
    hosts.truncate(limit);
    hosts
}
