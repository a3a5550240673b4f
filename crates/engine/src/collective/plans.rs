//! What a communicator keeps for its collectives, and how a call becomes a run.

use super::Collective;
use super::arguments::total;
use super::reduction::Reducer;
use super::run::{Channel, Run};
use super::sequence::{Form, Sequences};
use super::signature::Signature;
use super::star::Stars;
use crate::{COLLECTIVE_LANE, CommId, Communicator, Engine, Group, Result};
use ferry_params::{Settings, coll};
use ferry_plan::{Call, Family, Kind, Layout, Plan, Sizes, Tuning};
use std::sync::Arc;

/// How many plans a communicator remembers.
const CACHED_PLANS: usize = 16;

/// A communicator's state for collectives.
#[derive(Default)]
pub(crate) struct CommState {
    pub(super) sequences: Sequences,
    /// How many constructors this rank has called on it.
    pub(crate) children: u64,
    layout: Option<Layout>,
    /// None until the layout is known.
    pub(super) stars: Stars,
    /// The last is dropped to make room. One that is used in the second half moves to the front.
    cache: Vec<Cached>,
}

/// With the sizes of a v or w form's blocks, all that a call's plan and its checks depend on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    lens: [usize; 2],
    element: usize,
    root: i32,
    kind: Kind,
    per_peer: [bool; 2],
    in_place: bool,
    commutative: bool,
}

/// A call that has been checked and planned.
struct Cached {
    key: Key,
    block_sizes: Vec<usize>,
    plan: Arc<Plan>,
    agreed_size: Option<usize>,
    result_len: usize,
}

impl Engine {
    pub(super) fn prepare_run(
        &mut self,
        id: CommId,
        call: &Collective,
        form: Form,
    ) -> Result<Box<Run>> {
        let mut run = self.collectives.spare.pop().unwrap_or_default();
        let (mut element, mut commutative, mut operator) = (1, true, None);
        if let Some(with) = call.reduction {
            let reducer = run.reducer.insert(Reducer::new(self, with)?);
            (element, commutative, operator) =
                (reducer.element(), reducer.is_commutative(), reducer.operator());
        }
        let &Collective { kind, root, in_place, per_peer, .. } = call;
        let key = Key {
            lens: [total(call.send), total(call.recv)],
            element,
            root,
            kind,
            per_peer,
            in_place,
            commutative,
        };
        let is_it = |cached: &Cached| {
            cached.key == key
                && (!call.has_blocks() || call.block_sizes().eq(cached.block_sizes.iter().copied()))
        };
        let at = match self.comm(id)?.collectives.cache.iter().position(is_it) {
            Some(at) => at,
            None => self.plan_anew(id, call, key)?,
        };
        let comm = &mut self.comms[id];
        let cached = &comm.collectives.cache[at];
        let signature = Signature::new(
            kind,
            if comm.is_inter { 0 } else { root },
            operator,
            cached.agreed_size,
        );
        run.channel = Channel {
            comm: id,
            context: comm.context + COLLECTIVE_LANE,
            rank: comm.rank,
            tag: comm.collectives.sequences.tag(form),
            signature,
            local: comm.local.clone(),
            remote: comm.is_inter.then(|| comm.remote.clone()),
        };
        run.load(Arc::clone(&cached.plan), call, cached.result_len)?;
        if at >= CACHED_PLANS / 2 {
            comm.collectives.cache[..=at].rotate_right(1);
        }
        self.count_collective(id, form, signature);
        Ok(run)
    }

    /// Checks and plans a call, and returns its place in the cache.
    #[inline(never)]
    fn plan_anew(&mut self, id: CommId, arguments: &Collective, key: Key) -> Result<usize> {
        let (comm, mut sizes) = (&self.comms[id], Vec::new());
        let call = Call {
            element: key.element,
            commutative: key.commutative,
            ..arguments.describe(comm, &mut sizes)?
        };
        let cached = Cached {
            key,
            block_sizes: arguments.block_sizes().collect(),
            agreed_size: agreed_size(key.kind, &call, comm),
            result_len: arguments.reduction.map_or(0, |_| arguments.result_len(comm, call.recv)),
            plan: Arc::new(self.build_plan(id, &call)),
        };
        let cache = &mut self.comms[id].collectives.cache;
        cache.truncate(CACHED_PLANS - 1);
        cache.insert(0, cached);
        Ok(0)
    }

    fn build_plan(&mut self, id: CommId, call: &Call) -> Plan {
        let comm = &self.comms[id];
        if let (Kind::NeighborAllgather | Kind::NeighborAlltoall, Some(topology)) =
            (call.kind, &comm.topology)
        {
            return ferry_plan::neighbour_plan(call, &topology.neighbours(comm.rank as usize));
        }
        let layout = self.comms[id].collectives.layout.take();
        let layout = layout.unwrap_or_else(|| {
            let layout = self.layout_of(&self.comms[id]);
            if self.collectives.has_short_cuts {
                self.comms[id].collectives.stars = Stars::new(&layout, &self.collectives.tuning);
            }
            layout
        });
        let layout = self.comms[id].collectives.layout.insert(layout);
        ferry_plan::plan(call, layout, &self.collectives.tuning)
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
