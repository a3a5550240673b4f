//! This rank's state, as the analysis wants it.

use super::{Watched, threads};
use crate::{Engine, Entered, State, Work};
use ferry_diagnosis::{Activity, Doubt, Link, Snapshot, Wait};
use std::collections::BTreeMap;
use std::time::Duration;

/// A rank that has talked to more peers than fit one message to the launcher is part of no proof.
const MOST_LINKS: usize = 4096;
const MOST_THREADS: usize = 8;

impl Engine {
    /// The state of a rank that has one thread, which has just looked in vain for what it awaits.
    pub fn snapshot(&self, waits: Vec<Wait>) -> Snapshot {
        let mut links = self.router.links();
        for peer in self.messaging.blocked_peers() {
            let at = links.binary_search_by_key(&peer, |link| link.peer).unwrap_or_else(|at| {
                links.insert(at, Link { peer, ..Link::default() });
                at
            });
            links[at].is_busy = true;
        }
        let has_work = !self.ready.is_empty()
            || !self.deferred.is_empty()
            || !self.router.loopback.is_empty()
            || self.messaging.wants_reviews();
        let is_cut = links.len() > MOST_LINKS;
        links.truncate(MOST_LINKS);
        for link in &mut links {
            link.transport = self.transport_to(link.peer).unwrap_or("no transport yet").into();
        }
        let sends = self.requests.iter().filter_map(|(_, request)| match &request.work {
            Work::Send(send) if request.state == State::Active => Some(send.buffer.len() as u64),
            _ => None,
        });
        Snapshot {
            activity: Activity::Waiting,
            waits,
            doubt: (has_work || is_cut).then_some(Doubt::Unsettled),
            still_for: self.lookout.still_for,
            links,
            unreceived: self.unreceived(),
            locks: self.locks_held(),
            posted_receives: self.posted_receives() as u64,
            unmatched_messages: self.unmatched_messages().count() as u64,
            open_sends: self.open_sends() as u64,
            open_bytes: sends.sum(),
            bytes_sent: Self::transport_names().map(|name| self.bytes_sent_over(name)).sum(),
        }
    }
}

impl Entered<'_> {
    /// The state of the whole process. This thread's call is `own`, or else the wait numbered `id`.
    pub(super) fn snapshot_of_threads(
        &mut self,
        activity: Activity,
        id: u64,
        own: Option<Wait>,
    ) -> Snapshot {
        // Of waits that are nested in one thread, only the innermost can end.
        let innermost: BTreeMap<i32, &Watched> =
            self.lookout.waits.iter().map(|watched| (watched.thread, watched)).collect();
        let aged = |it: &&Watched| Wait { lasted: it.since.elapsed(), ..it.wait.clone() };
        let mut waits: Vec<_> = innermost.values().map(aged).collect();
        waits.sort_by_key(|wait| wait.id != id);
        waits.splice(..0, own);
        waits.truncate(MOST_THREADS);

        let others =
            self.admits_threads().then(|| threads::others(|it| innermost.contains_key(&it)));
        let others = others.filter(|others| others.exist);
        if let Some(others) = &others {
            let before = std::mem::replace(&mut self.lookout.thread_time, others.time);
            if before.is_none() || before != others.time {
                self.lookout.still_for = Duration::ZERO;
            }
        }
        let snapshot = self.snapshot(waits);
        let doubt = snapshot.doubt.or(threads::is_debugged().then_some(Doubt::Debugger));
        Snapshot { activity, doubt: doubt.or(others.map(|_| Doubt::Threads)), ..snapshot }
    }
}
