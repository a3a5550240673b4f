//! What the counters show to be worth changing.

use std::collections::BTreeMap;

use ferry_bootstrap::profile::RouteTotal;
use ferry_params::{Kind, Param, Settings, fabric, pml, sm, tcp};

use super::{Measured, units};

/// Waits are worth a word from this share of the job's time on, in percent.
const NOTABLE: f64 = 5.0;

pub struct Advice {
    pub observation: String,
    /// The options to try, if a parameter would help.
    pub options: Option<String>,
}

pub fn advise(job: &Measured, settings: &Settings) -> Vec<Advice> {
    let routes = routes(job);
    let limits = routes.values().filter_map(|route| eager_limit(job, route));
    let others = [shared_memory(&routes), budget(job, settings), crowding(job)];
    limits.chain(others.into_iter().flatten()).collect()
}

/// All ranks' use of each transport.
pub fn routes(job: &Measured) -> BTreeMap<&str, RouteTotal> {
    let mut routes = BTreeMap::<_, RouteTotal>::new();
    for route in job.ranks.values().flat_map(|rank| &rank.routes) {
        let total = routes.entry(route.transport.as_str()).or_default();
        total.transport.clone_from(&route.transport);
        total.bytes += route.bytes;
        total.bytes_within_host += route.bytes_within_host;
        total.medium_waited += route.medium_waited;
        total.medium_largest = total.medium_largest.max(route.medium_largest);
    }
    routes
}

fn eager_limit(job: &Measured, route: &RouteTotal) -> Option<Advice> {
    let parameter: &Param<usize> = match route.transport.as_str() {
        "sm" => &sm::EAGER_LIMIT,
        "tcp" => &tcp::EAGER_LIMIT,
        "openib" => &fabric::EAGER_LIMIT,
        "psm" | "psm2" | "ofi" | "ucx" | "portals4" | "mx" => &fabric::MTL_EAGER_LIMIT,
        _ => return None,
    };
    let kibibytes = route.medium_largest.next_power_of_two().div_ceil(1024);
    let is_allowed =
        matches!(parameter.spec.kind, Kind::Size { max, .. } if kibibytes << 10 <= max as u64);
    (is_allowed && units::share(route.medium_waited, job.total_time()) >= NOTABLE).then(|| Advice {
        observation: format!(
            "Ranks spent {} of their time in sends of up to {} over {} that waited for a late receiver. \
             With a higher eager limit such sends need not wait.",
            units::percent(route.medium_waited, job.total_time()),
            units::bytes(route.medium_largest),
            route.transport,
        ),
        options: Some(format!("--mca {} {kibibytes}k", parameter.spec.name)),
    })
}

fn shared_memory(routes: &BTreeMap<&str, RouteTotal>) -> Option<Advice> {
    let bytes = routes.get("tcp")?.bytes_within_host;
    (bytes > 0).then(|| Advice {
        observation: format!(
            "{} went over TCP between ranks of one host, where shared memory is faster.",
            units::bytes(bytes)
        ),
        options: Some("--mca btl self,sm,tcp".into()),
    })
}

fn budget(job: &Measured, settings: &Settings) -> Option<Advice> {
    let (rank, worst) = job.ranks.iter().max_by_key(|(_, rank)| rank.throttles)?;
    let budget = settings.get(&pml::UNMATCHED_BUDGET) as u64;
    (worst.throttles > 0).then(|| Advice {
        observation: format!(
            "Rank {rank} held more than {} of messages that it had not yet asked for, and made their senders wait. \
             Post its receives sooner, or let it hold more.",
            units::bytes(budget)
        ),
        options: Some(format!("--mca {} {}m", pml::UNMATCHED_BUDGET.spec.name, budget.div_ceil(1 << 18).max(1))),
    })
}

fn crowding(job: &Measured) -> Option<Advice> {
    let host = &job.ranks.values().find(|rank| rank.is_crowded)?.host;
    Some(Advice {
        observation: format!(
            "{host} has more ranks than cores, so time in MPI includes time spent waiting for a core."
        ),
        options: None,
    })
}
