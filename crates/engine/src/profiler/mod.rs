//! What a rank measures of itself for `mpiexec --profile` and `--trace`.

mod calls;
mod lateness;
mod trace;
mod waits;

pub use calls::Timing;
pub(crate) use lateness::{count_late, is_partner_late};
pub use trace::Subject;

use crate::engine::Engine;
use ferry_bootstrap::profile::{PeerTotal, Profile, RouteTotal};
use ferry_params::observe;
use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

/// The times of a rank that is being profiled. Its traffic is counted by the endpoint's meter.
pub struct Profiler {
    began: (Instant, SystemTime),
    calls: calls::Calls,
    /// How many nanoseconds it has waited for each rank of the job.
    waited: Vec<u64>,
    routes: BTreeMap<&'static str, RouteTotal>,
    tracer: Option<trace::Tracer>,
}

impl Profiler {
    /// `None` unless the parameters ask for one. A spawned job never has one.
    pub(crate) fn new(Engine { settings, endpoint, .. }: &Engine) -> Option<Box<Self>> {
        let [has_profile, has_trace] =
            [&observe::PROFILE, &observe::TRACE].map(|file| !settings.get(file).is_empty());
        let ranks = endpoint.job().size() as usize;
        ((has_profile || has_trace) && endpoint.job().parent_port().is_none()).then(|| {
            Box::new(Self {
                began: (Instant::now(), SystemTime::now()),
                calls: calls::Calls::new(),
                waited: vec![0; ranks],
                routes: BTreeMap::new(),
                tracer: has_trace
                    .then(|| trace::Tracer::new(settings.get(&observe::TRACE_LIMIT) / ranks)),
            })
        })
    }

    /// All that has been measured so far.
    pub fn profile(&self, Engine { endpoint, .. }: &Engine) -> Option<Profile> {
        let (meter, job, me) = (endpoint.meter()?, endpoint.job(), endpoint.me());
        let elapsed = self.began.0.elapsed().as_nanos() as u64;
        let totals = (0..).zip(meter.peers.iter().zip(&self.waited));
        let totals = totals.map(|(rank, (&sent, &waited))| PeerTotal { rank, sent, waited });
        let peers = totals.filter(|peer| peer.sent.messages + peer.waited > 0);
        let mut routes = self.routes.clone();
        for peer in peers.clone() {
            let route = routes
                .entry(endpoint.router().transport_to(peer.rank).unwrap_or("none"))
                .or_default();
            route.bytes += peer.sent.bytes;
            if peer.rank != me && job.host_of(peer.rank) == job.host_of(me) {
                route.bytes_within_host += peer.sent.bytes;
            }
        }
        let named = |(name, route): (&str, _)| RouteTotal { transport: name.into(), ..route };
        let since_1970 = self.began.1.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Some(Profile {
            job_size: job.size(),
            host: job.host_name(job.host_of(me)).into(),
            is_crowded: job.is_crowded(),
            began: since_1970.as_nanos() as u64,
            elapsed,
            calls: self.calls.totals(),
            sites: self.calls.sites(),
            peers: peers.collect(),
            sizes: meter.sizes.into(),
            routes: routes.into_iter().map(named).collect(),
            throttles: meter.throttles,
            trace: self.tracer.as_ref().map(|tracer| tracer.trace.clone()).unwrap_or_default(),
        })
    }
}
