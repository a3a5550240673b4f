//! This rank's state, as the analysis wants it.

use super::goals::unreceived;
use super::{Caller, Lookout, Watched, threads};
use crate::engine::Engine;
use ferry_diagnosis::{Activity, Doubt, Snapshot, Wait};
use ferry_endpoint::{Router, State, Work};
use std::collections::BTreeMap;
use std::time::Duration;

/// A rank that has talked to more peers than fit one message to the launcher is part of no proof.
const MOST_LINKS: usize = 4096;
const MOST_FAILURES: usize = 256;
const MOST_THREADS: usize = 8;
const MOST_OUTSIDERS: usize = 256;

/// The state of a rank that has one thread, which has just looked in vain for what it awaits.
pub fn snapshot(engine: &Engine, waits: Vec<Wait>) -> Snapshot {
    let (endpoint, mut links) = (&engine.endpoint, engine.endpoint.links());
    let is_unsettled = endpoint.is_unsettled()
        || !engine.deferred.is_empty()
        || engine.errands > 0
        || links.len() > MOST_LINKS;
    links.truncate(MOST_LINKS);
    let sends = endpoint.requests().values().filter_map(|request| match &request.work {
        Work::Send(send) if request.state == State::Active => Some(send.buffer.len() as u64),
        _ => None,
    });
    Snapshot {
        job: (endpoint.job().id(), endpoint.job().size()),
        outsiders: engine.outsiders.runs().into_iter().take(MOST_OUTSIDERS).collect(),
        activity: Activity::Waiting,
        exception: ferry_bootstrap::python::uncaught_exception().map(String::from),
        waits,
        doubt: is_unsettled.then_some(Doubt::Unsettled),
        still_for: Duration::ZERO,
        links,
        unreceived: unreceived(engine),
        locks: engine.windows.locks_held(),
        dead: endpoint.dead().iter().copied().take(MOST_FAILURES).collect(),
        upsets: endpoint.upsets().map(|(it, lane)| (it, lane != 0)).take(MOST_FAILURES).collect(),
        posted_receives: endpoint.posted_receives() as u64,
        unmatched_messages: endpoint.unmatched_messages().count() as u64,
        open_sends: endpoint.open_sends() as u64,
        open_bytes: sends.sum(),
        bytes_sent: Router::transport_names()
            .map(|name| endpoint.router().bytes_sent_over(name))
            .sum(),
    }
}

impl Lookout {
    /// The state of the whole process. This thread's call is `own`, or else the wait numbered `id`.
    pub(super) fn snapshot_of_threads(
        &mut self,
        caller: &Caller,
        activity: Activity,
        id: u64,
        own: Option<Wait>,
    ) -> Snapshot {
        // Of waits that are nested in one thread, only the innermost can end.
        let innermost: BTreeMap<i32, &Watched> =
            self.waits.iter().map(|watched| (watched.thread, watched)).collect();
        let aged = |it: &&Watched| Wait { lasted: it.since.elapsed(), ..it.wait.clone() };
        let mut waits: Vec<_> = innermost.values().map(aged).collect();
        waits.sort_by_key(|wait| wait.id != id);
        waits.splice(..0, own);
        waits.truncate(MOST_THREADS);

        let others = (caller.admits_threads || threads::knows_sessions())
            .then(|| threads::others(|it| innermost.contains_key(&it)))
            .filter(|others| others.exist && (caller.admits_threads || others.may_wake));
        if let Some(others) = &others {
            let before = std::mem::replace(&mut self.thread_time, others.time);
            if before.is_none() || before != others.time {
                self.still_for = Duration::ZERO;
            }
        }
        let snapshot = Snapshot { still_for: self.still_for, ..snapshot(caller.engine, waits) };
        let doubt = snapshot.doubt.or(threads::is_debugged().then_some(Doubt::Debugger));
        Snapshot { activity, doubt: doubt.or(others.map(|_| Doubt::Threads)), ..snapshot }
    }
}
