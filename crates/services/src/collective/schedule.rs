//! A plan with everything looked up that a call's buffers do not decide, kept for the next such call.

use super::Collective;
use super::arguments::total;
use super::reduction::Reducer;
use super::signature::Signature;
use super::steps::Awaiting;
use ferry_datatype::Operator;
use ferry_endpoint::{CommId, Context, Endpoint, PeerId, Result};
use ferry_objects::{COLLECTIVE_LANE, Communicator, Group};
use ferry_params::{Settings, coll};
use ferry_plan::{Call, Family, Kind, Layout, Plan, Rank, Sizes, Step, Tuning};
use std::sync::Arc;

/// How many schedules a communicator remembers.
const REMEMBERED: usize = 16;

/// A call that has been checked and planned. It does not need its communicator, which may be freed
/// while it runs.
pub(super) struct Schedule {
    pub actions: Vec<Action>,
    /// Those that [`Step::Share`] names, in the places that the plan gives them.
    pub readers: Vec<Link>,
    pub scratch: usize,
    /// Those of the larger of the call's two buffers.
    pub bytes: usize,
    pub comm: CommId,
    pub context: Context,
    pub rank: i32,
    pub signature: Signature,
    /// How many bytes of a reduction's result this rank gets.
    pub result_len: usize,
    pub is_strict: bool,
    pub groups: [Group; 2],
    /// Those of a v or w form.
    block_sizes: Vec<usize>,
}

/// A step with its peer, and with the wait that follows it.
pub(super) struct Action {
    pub step: Step,
    /// The step's place in the plan.
    pub number: u32,
    pub link: Link,
    pub then: Awaiting,
    /// It stands for no step, and only tells the transport that two sends to its peer follow at once.
    pub opens_burst: bool,
}

impl Action {
    fn shares_write_with(&self, next: &Self) -> bool {
        matches!([self.step, next.step], [Step::Send { .. }, Step::Send { .. }])
            && self.link.peer == next.link.peer
            && self.then == Awaiting::Nothing
    }
}

/// How a plan's rank is reached.
#[derive(Clone, Copy, Default)]
pub(super) struct Link {
    pub peer: PeerId,
    pub rank: i32,
    /// Sets its messages apart from those of the same rank in an intercommunicator's other group.
    pub context: Context,
}

/// With the sizes of a v or w form's blocks, all that a schedule depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    lens: [usize; 2],
    element: usize,
    /// The root, the kind, the operator and four flags.
    rest: u64,
}

impl Key {
    #[inline(always)]
    pub(super) fn of(call: &Collective, reducer: Option<&Reducer>) -> Self {
        let operator = reducer.and_then(Reducer::operator).map_or(0, |it| it as u64 + 1);
        let flags = [
            reducer.is_none_or(Reducer::is_commutative),
            call.in_place,
            call.per_peer[0],
            call.per_peer[1],
        ];
        let [commutes, in_place, sends_blocks, receives_blocks] = flags.map(u64::from);
        let flags = commutes | in_place << 1 | sends_blocks << 2 | receives_blocks << 3;
        Self {
            lens: [total(call.send), total(call.recv)],
            element: reducer.map_or(1, Reducer::element),
            rest: flags | operator << 8 | (call.kind as u64) << 16 | (call.root as u64) << 32,
        }
    }

    fn commutes(self) -> bool {
        self.rest & 1 == 1
    }

    fn operator(self) -> Option<Operator> {
        Operator::ALL.get(usize::from((self.rest >> 8) as u8).wrapping_sub(1)).copied()
    }
}

/// One communicator's schedules.
pub(super) struct Schedules {
    layout: Layout,
    /// The last is dropped to make room. One that is used in the second half moves to the front.
    known: Vec<(Key, Arc<Schedule>)>,
}

impl Schedules {
    pub(super) fn new(endpoint: &Endpoint, comm: &Communicator) -> Self {
        let (rank, size, job) = (comm.rank as u32, comm.local.len() as u32, endpoint.job());
        let hosts = comm.local.iter().map(|peer| endpoint.host_of(peer));
        let layout = match hosts.clone().all(|host| host == job.host_of(job.rank())) {
            true => Layout::blocks(rank, size, size),
            false => Layout::new(rank, hosts),
        };
        // Each job judges for itself whether a host is crowded, so two might disagree.
        let layout =
            layout.crowded(job.is_crowded() && comm.local.iter().all(|peer| peer < job.size()));
        let layout = layout.facing(if comm.is_inter { comm.remote.len() as u32 } else { 0 });
        Self { layout, known: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn find(&mut self, key: Key, call: &Collective) -> Option<usize> {
        let mut at = 0;
        while let (known, schedule) = self.known.get(at)?
            && !(*known == key
                && (!call.has_blocks() || call.has_block_sizes(&schedule.block_sizes)))
        {
            at += 1;
        }
        if at < REMEMBERED / 2 {
            return Some(at);
        }
        std::hint::cold_path();
        self.known[..=at].rotate_right(1);
        Some(0)
    }

    #[inline(always)]
    pub(super) fn get(&self, at: usize) -> &Arc<Schedule> {
        &self.known[at].1
    }

    pub(super) fn add(
        &mut self,
        id: CommId,
        comm: &Communicator,
        arguments: &Collective,
        key: Key,
        tuning: &Tuning,
        is_strict: bool,
    ) -> Result<()> {
        let (kind, mut sizes) = (arguments.kind, Vec::new());
        let call = arguments.describe(comm, &mut sizes)?;
        let call = Call { element: key.element, commutative: key.commutes(), ..call };
        let plan = match (kind, &comm.topology) {
            (Kind::NeighborAllgather | Kind::NeighborAlltoall, Some(topology)) => {
                ferry_plan::neighbour_plan(&call, &topology.neighbours(comm.rank as usize))
            }
            _ => ferry_plan::plan(&call, &self.layout, tuning),
        };
        let root = if comm.is_inter { 0 } else { arguments.root };
        let schedule = Schedule {
            actions: actions(&plan, comm),
            readers: plan.readers.iter().map(|&reader| link(comm, reader)).collect(),
            scratch: plan.scratch,
            bytes: key.lens[0].max(key.lens[1]),
            comm: id,
            context: comm.context,
            rank: comm.rank,
            signature: Signature::new(kind, root, key.operator(), agreed_size(kind, &call, comm)),
            result_len: arguments.reduction.map_or(0, |_| arguments.result_len(comm, call.recv)),
            is_strict,
            groups: [comm.local.clone(), comm.remote.clone()],
            block_sizes: arguments.block_sizes().collect(),
        };
        self.known.truncate(REMEMBERED - 1);
        self.known.insert(0, (key, Arc::new(schedule)));
        Ok(())
    }
}

/// Folds each wait into the step before it, where that has none yet or the new one takes it in.
fn actions(plan: &Plan, comm: &Communicator) -> Vec<Action> {
    let mut actions = Vec::<Action>::with_capacity(plan.steps.len());
    for (number, &step) in (0..).zip(&plan.steps) {
        let (peer, then) = match step {
            Step::Send { to: peer, .. } | Step::Recv { from: peer, .. } => {
                (Some(peer), Awaiting::Nothing)
            }
            Step::RecvReduce { from, .. } => (Some(from), Awaiting::Step(number)),
            Step::Wait(step) => (None, Awaiting::Step(step)),
            Step::WaitAll => (None, Awaiting::All),
            _ => (None, Awaiting::Nothing),
        };
        let is_wait = matches!(step, Step::Wait(_) | Step::WaitAll);
        match actions.last_mut().filter(|_| is_wait) {
            Some(last) if last.then == Awaiting::Nothing || then == Awaiting::All => {
                last.then = then
            }
            _ => {
                let link = peer.map(|rank| link(comm, rank)).unwrap_or_default();
                let action = Action { step, number, link, then, opens_burst: false };
                if actions.last().is_some_and(|last| last.shares_write_with(&action)) {
                    let opener = Action { step: Step::WaitAll, opens_burst: true, ..action };
                    actions.insert(actions.len() - 1, opener);
                }
                actions.push(action);
            }
        }
    }
    actions
}

fn link(comm: &Communicator, rank: Rank) -> Link {
    let context = comm.context + COLLECTIVE_LANE;
    let (group, rank, context) = match rank.checked_sub(comm.local.len() as u32) {
        Some(rank) => (&comm.remote, rank as i32, context),
        None => (&comm.local, rank as i32, context + Context::from(comm.is_inter)),
    };
    Link {
        peer: group.peer(rank).expect("a plan names only ranks of its communicator"),
        rank,
        context,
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
