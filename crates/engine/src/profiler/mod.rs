//! What a rank measures of itself for `mpiexec --profile` and `--trace`.
//!
//! The short cuts count nothing, so whoever starts the profiler keeps out of them.

mod calls;
mod trace;
mod waits;

pub use calls::Timing;
pub use trace::Subject;

use crate::comm::WINDOW_LANE;
use crate::p2p::Destination;
use crate::window::WinId;
use crate::{CONTEXT_LANES, Engine, PeerId};
use ferry_bootstrap::profile::{PeerTotal, Profile, RouteTotal, Traffic, size_class};
use ferry_params::observe;
use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

/// The counters of a rank that is being profiled.
pub(crate) struct Profiler {
    began: (Instant, SystemTime),
    calls: calls::Calls,
    /// One for each rank of the job. Processes of other jobs are left out.
    peers: Vec<PeerTotal>,
    sizes: [Traffic; usize::BITS as usize + 1],
    /// All bytes sent so far.
    sent: u64,
    routes: BTreeMap<&'static str, RouteTotal>,
    pub throttles: u64,
    tracer: Option<trace::Tracer>,
}

impl Engine {
    /// Starts to measure if the parameters ask for it, and says whether they do. A spawned job never does.
    pub fn start_profiler(&mut self) -> bool {
        let [has_profile, has_trace] =
            [&observe::PROFILE, &observe::TRACE].map(|file| !self.settings.get(file).is_empty());
        if !(has_profile || has_trace) || self.job.parent_port().is_some() {
            return false;
        }
        let share = self.settings.get(&observe::TRACE_LIMIT) / self.job.size() as usize;
        self.collectives.avoid_short_cuts();
        self.profiler = Some(Box::new(Profiler {
            began: (Instant::now(), SystemTime::now()),
            calls: calls::Calls::new(),
            peers: (0..self.job.size())
                .map(|rank| PeerTotal { rank, ..Default::default() })
                .collect(),
            sizes: [Traffic::default(); _],
            sent: 0,
            routes: BTreeMap::new(),
            throttles: 0,
            tracer: has_trace.then(|| trace::Tracer::new(share)),
        }));
        true
    }

    /// All that has been measured so far.
    pub fn profile(&self) -> Option<Profile> {
        let profiler = self.profiler.as_ref()?;
        let elapsed = profiler.began.0.elapsed().as_nanos() as u64;
        let peers = profiler.peers.iter().filter(|peer| peer.sent.messages + peer.waited > 0);
        let mut routes = profiler.routes.clone();
        for peer in peers.clone() {
            let route = routes.entry(self.transport_to(peer.rank).unwrap_or("none")).or_default();
            route.bytes += peer.sent.bytes;
            if peer.rank != self.me && self.host_of(peer.rank) == self.host_of(self.me) {
                route.bytes_within_host += peer.sent.bytes;
            }
        }
        let named = |(name, route): (&str, _)| RouteTotal { transport: name.into(), ..route };
        let since_1970 =
            profiler.began.1.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Some(Profile {
            job_size: self.job.size(),
            host: self.job.host_name(self.job.host_of(self.me)).into(),
            is_crowded: self.job.is_crowded(),
            began: since_1970.as_nanos() as u64,
            elapsed,
            calls: profiler.calls.totals(),
            peers: peers.copied().collect(),
            sizes: profiler.sizes.into(),
            routes: routes.into_iter().map(named).collect(),
            throttles: profiler.throttles,
            trace: profiler.tracer.as_ref().map(|tracer| tracer.trace.clone()).unwrap_or_default(),
        })
    }

    /// Counts a message that has been started. A window's are counted as the accesses they serve.
    #[inline(always)]
    pub(crate) fn count_message(&mut self, to: &Destination, len: usize) {
        if let Some(profiler) = &mut self.profiler
            && to.envelope.context % CONTEXT_LANES != WINDOW_LANE
        {
            profiler.count_traffic(to.peer, len);
        }
    }

    /// Counts a one-sided access as a message from its origin, whichever way the data goes.
    #[cold]
    #[inline(never)]
    pub(crate) fn count_access(&mut self, window: WinId, rank: i32, len: usize) {
        let peer = self.window(window).ok().and_then(|window| window.group.peer(rank));
        if let (Some(profiler), Some(peer)) = (&mut self.profiler, peer) {
            profiler.count_traffic(peer, len);
        }
    }
}

impl Profiler {
    #[cold]
    #[inline(never)]
    fn count_traffic(&mut self, peer: PeerId, len: usize) {
        let message = Traffic { messages: 1, bytes: len as u64 };
        self.sent += message.bytes;
        if let Some(peer) = self.peers.get_mut(peer as usize) {
            peer.sent += message;
            self.sizes[size_class(len)] += message;
        }
    }
}
