//! Follows each window's epochs: which one-sided calls are pending, and whether a fence's assertions are true.

use std::collections::HashMap;

use ferry_datatype::{Operator, Predefined};
use ferry_engine::window::Flavor as Made;
use ferry_engine::{Engine, PROC_NULL};

use super::buffers::digest;
use super::requests::Key;
use super::{Caller, checker};
use crate::prelude::*;

/// How many calls of one epoch have their buffers checked.
const MOST_PENDING: usize = 1 << 16;
/// A larger window is not searched for the program's own stores.
const LARGEST_WATCHED: usize = 4 << 20;
const FAULT: &str = "wrong assertion";

#[derive(Default)]
pub(super) struct Epochs {
    windows: HashMap<WinId, Window>,
    accesses: u64,
}

#[derive(Default)]
struct Window {
    /// By target.
    pending: HashMap<i32, Vec<Key>>,
    pending_count: usize,
    /// On which its ranks compare their assertions. There is none with processes of other jobs.
    comm: Option<CommId>,
    /// The first call that the next fence completes.
    first_access: Option<Caller>,
    /// Whether this rank has written to any rank's memory since the last fence.
    has_updated: bool,
    /// Of this rank's memory after the last fence, unless another call has synchronised it since.
    digest: Option<u64>,
    /// The ranks that have promised that nobody writes to them.
    unwritten: Vec<i32>,
}

impl Epochs {
    pub fn add(&mut self, engine: &mut Engine, id: WinId, parent: Option<CommId>) {
        let group = engine.windows[id].group.clone();
        let context = parent.and_then(|parent| engine.next_context(parent, 0).ok());
        let context = context.filter(|_| group.iter().all(|peer| !engine.is_outsider(peer)));
        let comm = context.and_then(|context| engine.add_temporary_comm(context, group));
        self.windows.insert(id, Window { comm, ..Window::default() });
    }

    pub fn remove(&mut self, engine: &mut Engine, id: WinId) {
        if let Some(comm) = self.windows.remove(&id).and_then(|window| window.comm) {
            engine.collectives.forget(comm);
            engine.remove_temporary_comm(comm);
        }
    }

    /// Notes a one-sided call that has succeeded. Gives the key under which its buffers are pending, if they are followed.
    pub fn access(&mut self, engine: &mut Engine, args: Args, request: Option<Key>) -> Option<Key> {
        let (id, target) =
            (args.value(&["win"])?, args.value(&["target_rank"]).filter(|&it| it != PROC_NULL)?);
        let (window, caller) = (self.windows.get_mut(&id)?, Caller::of(args));
        let is_update = !matches!(caller.function, "MPI_Get" | "MPI_Rget")
            && args.value(&["op"]) != Some(OpId::predefined(Operator::NoOp));
        window.first_access.get_or_insert(caller);
        window.has_updated |= is_update;
        if is_update && window.unwritten.binary_search(&target).is_ok() {
            let detail = format!(
                "it writes to rank {target}, which gave MPI_MODE_NOPUT to the last MPI_Win_fence"
            );
            caller.report(&mut engine.endpoint, FAULT, detail);
        }
        self.accesses += 1;
        let key = request
            .or((window.pending_count < MOST_PENDING).then_some(Key::Access(self.accesses)))?;
        if window.pending_count < MOST_PENDING {
            window.pending.entry(target).or_default().push(key);
            window.pending_count += 1;
        }
        Some(key)
    }

    /// Notes a synchronising call other than a fence.
    pub fn synchronise(&mut self, id: WinId) {
        if let Some(window) = self.windows.get_mut(&id) {
            (window.first_access, window.digest, window.unwritten) = Default::default();
        }
    }

    /// The calls to one target, or to all, whose buffers are about to be the program's again.
    pub fn take_pending(&mut self, id: WinId, target: Option<i32>) -> Vec<Key> {
        let Some(window) = self.windows.get_mut(&id) else { return Vec::new() };
        let keys: Vec<_> = match target {
            Some(target) => window.pending.remove(&target).unwrap_or_default(),
            None => window.pending.drain().flat_map(|(_, keys)| keys).collect(),
        };
        window.pending_count -= keys.len();
        keys
    }
}

/// Runs `MPI_Win_fence`, and checks its assertions against what this rank and the others have done.
pub(super) fn around_fence(call: &mut Call, args: Args, id: WinId, body: Body) -> Result<()> {
    let (assertions, caller) = (args.value(&["assert"]).unwrap_or(0), Caller::of(args));
    let known = checker().epochs.windows.get_mut(&id).map(|window| {
        (
            window.comm,
            window.first_access.take(),
            std::mem::take(&mut window.has_updated),
            window.digest.take(),
        )
    });
    let Some((comm, first_access, has_updated, before)) = known else { return body(call, args) };
    if let Some(access) = first_access.filter(|_| assertions & MPI_MODE_NOPRECEDE != 0) {
        caller.report(
            &mut call.endpoint,
            FAULT,
            format!("it has MPI_MODE_NOPRECEDE, but completes {access}"),
        );
    }
    let has_changed = assertions & MPI_MODE_NOSTORE != 0
        && before.is_some_and(|it| digest_of(call, id) != Some(it));
    let result = body(call, args);
    // Any other error comes after the ranks have met.
    let has_met = !result
        .as_ref()
        .is_err_and(|it| matches!(it.class, ErrorClass::RmaSync | ErrorClass::Assert));
    let Some(comm) = comm.filter(|_| has_met) else { return result };
    // No rank leaves the exchange, and writes here, before this rank has entered it.
    let digest = digest_of(call, id);
    let all = call.allgather_words(comm, [assertions.into(), has_updated.into()])?;
    let ranks_with = |flag: i32, has: bool| {
        (0..).zip(&all).filter(move |(_, it)| (it[0] as i32 & flag != 0) == has)
    };
    for (flag, name) in
        [(MPI_MODE_NOPRECEDE, "MPI_MODE_NOPRECEDE"), (MPI_MODE_NOSUCCEED, "MPI_MODE_NOSUCCEED")]
    {
        if let Some((rank, _)) = ranks_with(flag, false).next().filter(|_| assertions & flag != 0) {
            let detail = format!(
                "{name} must be given by all ranks or by none, and rank {rank} does not give it"
            );
            caller.report(&mut call.endpoint, FAULT, detail);
        }
    }
    if has_changed && all.iter().all(|[_, has_updated]| *has_updated == 0) {
        let detail =
            "it has MPI_MODE_NOSTORE, but this rank has changed its memory since the last fence";
        caller.report(&mut call.endpoint, FAULT, detail.into());
    }
    if let Some(window) = checker().epochs.windows.get_mut(&id) {
        (window.digest, window.unwritten) =
            (digest, ranks_with(MPI_MODE_NOPUT, true).map(|it| it.0).collect());
    }
    result
}

/// `None` where other ranks may store directly.
fn digest_of(call: &Call, id: WinId) -> Option<u64> {
    let own = call
        .windows
        .get(id)
        .ok()
        .filter(|it| matches!(it.flavor, Made::Created | Made::Allocated))?
        .own();
    let bytes = TypeId::predefined(Predefined::Byte);
    // SAFETY: the window's memory is lent until it is freed.
    let memory = (own.size <= LARGEST_WATCHED)
        .then(|| unsafe { (**call).buffer(own.base, own.size, bytes, call.call_name) });
    Some(digest([&memory?.ok()?]))
}
