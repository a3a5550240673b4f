//! What a communicator keeps for its collectives, and how a call becomes a run.

use super::Collective;
use super::reduction::Reducer;
use super::run::{Channel, Run};
use super::signature::{History, Signature};
use crate::{COLLECTIVE_LANE, CommId, Communicator, Engine, Group, Result};
use ferry_params::{Settings, coll};
use ferry_plan::{Call, Family, Kind, Layout, Plan, Sizes, Tuning};
use std::sync::Arc;

/// How many plans a communicator remembers.
const CACHED_PLANS: usize = 16;
/// Set in the tags of persistent collectives, which are used for as long as the request lives.
const PERSISTENT: i32 = 1 << 30;

/// A communicator's state for collectives.
#[derive(Default)]
pub(crate) struct CommState {
    /// How many collectives this rank has begun.
    pub(super) sequence: u64,
    pub(super) history: History,
    layout: Option<Layout>,
    /// Roughly, the most used first.
    cache: Vec<Cached>,
}

struct Cached {
    /// With the lists of sizes left out.
    call: Call<'static>,
    sizes: Vec<usize>,
    plan: Arc<Plan>,
}

impl CommState {
    /// The tag of the next collective.
    #[inline(always)]
    pub(super) fn tag(&self) -> i32 {
        self.sequence as i32 & (PERSISTENT - 1)
    }

    #[inline(always)]
    pub(super) fn count(&mut self, signature: Signature) {
        self.history.record(self.sequence, signature);
        self.sequence += 1;
    }

    /// Counts a collective call that sends nothing, and returns its number.
    pub(crate) fn count_creation(&mut self) -> u64 {
        self.count(Signature::CREATION);
        self.sequence
    }

    /// The number of the latest collective that has, or had, this tag.
    pub(super) fn number_of(&self, tag: i32) -> Option<u64> {
        let age = (self.tag() - tag) & (PERSISTENT - 1);
        let is_past = tag < PERSISTENT && (1..PERSISTENT / 2).contains(&age);
        self.sequence.checked_sub(age as u64).filter(|_| is_past)
    }
}

impl Engine {
    pub(super) fn prepare_run(
        &mut self,
        id: CommId,
        arguments: &Collective,
        is_persistent: bool,
    ) -> Result<Box<Run>> {
        let mut run = self.collectives.spare.pop().unwrap_or_default();
        let mut sizes = std::mem::take(&mut run.sizes);
        let comm = self.comm(id)?;
        let mut call = arguments.describe(comm, &mut sizes)?;
        run.reducer = arguments.reduction.map(|with| Reducer::new(self, with)).transpose()?;
        if let Some(reducer) = &run.reducer {
            (call.element, call.commutative) = (reducer.element(), reducer.is_commutative());
        }
        let result_len = run.reducer.as_ref().map_or(0, |_| arguments.result_len(comm, call.recv));
        let size = agreed_size(arguments.kind, &call, comm);
        let operator = run.reducer.as_ref().and_then(Reducer::operator);
        let root = if comm.is_inter { 0 } else { arguments.root };
        run.channel = Channel {
            comm: id,
            context: comm.context + COLLECTIVE_LANE,
            rank: comm.rank,
            tag: comm.collectives.tag() | if is_persistent { PERSISTENT } else { 0 },
            signature: Signature::new(arguments.kind, root, operator, size),
            local: comm.local.clone(),
            remote: comm.is_inter.then(|| comm.remote.clone()),
        };
        let plan = self.plan_for(id, &call);
        run.load(plan, arguments, result_len)?;
        run.sizes = sizes;
        self.comms[id].collectives.count(run.channel.signature);
        self.audit_now_and_then(id);
        Ok(run)
    }

    fn plan_for(&mut self, id: CommId, call: &Call) -> Arc<Plan> {
        let ((send, send_sizes), (recv, recv_sizes)) = (detach(call.send), detach(call.recv));
        let Call { kind, root, in_place, element, commutative, .. } = *call;
        let key = Call { kind, root, send, recv, in_place, element, commutative };
        let sizes = || send_sizes.iter().chain(recv_sizes);
        let cache = &mut self.comms[id].collectives.cache;
        if let Some(at) =
            cache.iter().position(|cached| cached.call == key && cached.sizes.iter().eq(sizes()))
        {
            if at > 0 {
                cache.swap(at, at - 1);
            }
            return Arc::clone(&cache[at.saturating_sub(1)].plan);
        }
        let plan = Arc::new(self.build_plan(id, call));
        let cache = &mut self.comms[id].collectives.cache;
        cache.truncate(CACHED_PLANS - 1);
        // In the middle, a newcomer is neither next to go nor in the way of the most used.
        let cached =
            Cached { call: key, sizes: sizes().copied().collect(), plan: Arc::clone(&plan) };
        cache.insert(cache.len().min(CACHED_PLANS / 2), cached);
        plan
    }

    #[inline(never)]
    fn build_plan(&mut self, id: CommId, call: &Call) -> Plan {
        let comm = &self.comms[id];
        if let (Kind::NeighborAllgather | Kind::NeighborAlltoall, Some(topology)) =
            (call.kind, &comm.topology)
        {
            return ferry_plan::neighbour_plan(call, &topology.neighbours(comm.rank as usize));
        }
        let layout = self.comms[id]
            .collectives
            .layout
            .take()
            .unwrap_or_else(|| self.layout_of(&self.comms[id]));
        ferry_plan::plan(
            call,
            self.comms[id].collectives.layout.insert(layout),
            &self.collectives.tuning,
        )
    }

    fn layout_of(&self, comm: &Communicator) -> Layout {
        let (rank, size) = (comm.rank as u32, comm.local.len() as u32);
        let hosts = comm.local.iter().map(|peer| self.host_of(peer));
        let layout = match hosts.clone().all(|host| host == self.host_of(self.me)) {
            true => Layout::blocks(rank, size, size),
            false => Layout::new(rank, hosts),
        };
        // Each job judges for itself whether a host is crowded, so two might disagree.
        let is_one_job = |group: &Group| group.iter().all(|peer| peer < self.job.size());
        let layout = layout.crowded(self.job.is_crowded() && is_one_job(&comm.local));
        layout.facing(if comm.is_inter { comm.remote.len() as u32 } else { 0 })
    }
}

/// The size that the standard makes all ranks agree on, if there is one.
fn agreed_size(kind: Kind, call: &Call, comm: &Communicator) -> Option<usize> {
    use Kind::*;
    let is_root = call.root == ferry_plan::Root::Rank(comm.rank as u32);
    match (kind, call.recv) {
        _ if comm.is_inter => None,
        (
            Barrier | Gatherv | Scatterv | Allgatherv | Alltoallv | NeighborAllgather
            | NeighborAlltoall,
            _,
        ) => None,
        (Gather, _) if !is_root => Some(call.send.of(0)),
        (Scatter, _) if is_root => Some(call.send.of(0)),
        (_, Sizes::Even(size)) => Some(size),
        (_, Sizes::Each(shares)) => Some(shares.iter().sum()),
    }
}

fn detach<'a>(sizes: Sizes<'a>) -> (Sizes<'static>, &'a [usize]) {
    match sizes {
        Sizes::Even(size) => (Sizes::Even(size), &[]),
        Sizes::Each(sizes) => (Sizes::Each(&[]), sizes),
    }
}

pub(super) fn tuning(settings: &Settings) -> Tuning {
    let forced = Family::ALL.map(|family| {
        let name = settings.get(match family {
            Family::Barrier => &coll::BARRIER,
            Family::Bcast => &coll::BCAST,
            Family::Gather => &coll::GATHER,
            Family::Scatter => &coll::SCATTER,
            Family::Allgather => &coll::ALLGATHER,
            Family::Alltoall => &coll::ALLTOALL,
            Family::Reduce => &coll::REDUCE,
            Family::Allreduce => &coll::ALLREDUCE,
            Family::ReduceScatter => &coll::REDUCE_SCATTER,
            Family::Scan => &coll::SCAN,
        });
        family.algorithms().iter().copied().find(|algorithm| algorithm.name() == name)
    });
    Tuning {
        forced,
        radix: settings.get(&coll::RADIX) as u32,
        segment: settings.get(&coll::SEGMENT_SIZE),
        hierarchy: settings.get(&coll::HIERARCHY),
        reproducible: settings.get(&coll::REPRODUCIBLE),
    }
}
