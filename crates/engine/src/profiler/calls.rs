//! Counts and times the program's calls.
//!
//! Reading the clock twice takes as long as a poll that finds nothing, and programs poll hundreds
//! of millions of times. So once a polling function has proved short, only a sample of it is timed.

use super::lateness::lost_so_far;
use super::{Profiler, Subject};
use crate::engine::Engine;
use ferry_bootstrap::profile::{CallTotal, SiteTotal};
use ferry_bootstrap::stack::Site;
use hashbrown::HashMap;
use std::time::Instant;

/// A prime, so as not to beat with the engine's own periods or a program's.
const SAMPLE_PERIOD: u32 = 61;
const TIMED_AT_FIRST: u64 = 1000;
/// In nanoseconds. Polls that take longer on average are all timed.
const SHORT: u64 = 1000;

pub(super) struct Calls {
    /// By the caller's numbering of its functions.
    counters: Vec<Counter>,
    /// By that number and the place of the call. They have no names yet.
    sites: HashMap<(usize, Site), CallTotal>,
    /// What the clock reads for no work at all.
    clock_cost: u64,
}

#[derive(Clone, Default)]
struct Counter {
    total: CallTotal,
    is_poll: bool,
    /// How many calls are to pass before the next is timed, and how many were.
    to_skip: u32,
    skipped: u32,
}

/// The start of a call that is being timed.
#[derive(Clone, Copy)]
pub struct Timing {
    began: Instant,
    sent_before: u64,
    lost_before: u64,
}

impl Calls {
    pub(super) fn new() -> Self {
        let readings = (0..32).map(|_| Instant::now().elapsed().as_nanos() as u64);
        Self {
            counters: Vec::new(),
            sites: HashMap::new(),
            clock_cost: readings.min().unwrap_or(0),
        }
    }

    pub(super) fn sites(&self) -> Vec<SiteTotal> {
        let total = |(&(function, site), calls): (&(usize, Site), &CallTotal)| SiteTotal {
            stack: site.frames(),
            calls: CallTotal { name: self.counters[function].total.name.clone(), ..*calls },
        };
        self.sites.iter().map(total).collect()
    }

    pub(super) fn totals(&self) -> Vec<CallTotal> {
        let totals = self.counters.iter().map(|counter| &counter.total);
        totals.filter(|total| !total.name.is_empty()).cloned().collect()
    }
}

impl Profiler {
    /// Counts a call of the function with this number. If it is to be timed, [`Self::end_call`] must follow.
    #[inline]
    pub fn begin_call(&mut self, engine: &Engine, function: usize) -> Option<Timing> {
        if let Some(counter) = self.calls.counters.get_mut(function)
            && counter.to_skip > 0
        {
            counter.to_skip -= 1;
            counter.total.count += 1;
            return None;
        }
        Some(Timing {
            sent_before: bytes_sent(engine),
            lost_before: lost_so_far(),
            began: Instant::now(),
        })
    }

    /// Ends a timed call. `subject` is asked only if the call goes into a trace.
    #[inline(never)]
    pub fn end_call(
        &mut self,
        engine: &Engine,
        timing: Timing,
        (function, name): (usize, &'static str),
        subject: impl FnOnce() -> Subject,
    ) {
        let time = timing.began.elapsed().as_nanos() as u64;
        let Calls { counters, sites, clock_cost } = &mut self.calls;
        if counters.len() <= function {
            counters.resize(function + 1, Counter::default());
        }
        let Counter { total, is_poll, to_skip, skipped } = &mut counters[function];
        if total.name.is_empty() {
            (total.name, *is_poll) = (name.into(), polls(name));
        }
        let sent = bytes_sent(engine) - timing.sent_before;
        let late = lost_so_far() - timing.lost_before;
        let site = sites.entry((function, Site::here())).or_default();
        // The calls that were not timed are put down to this one's place.
        site.count += u64::from(*skipped);
        for total in [&mut *total, site] {
            total.count += 1;
            total.time += time + u64::from(*skipped) * time.saturating_sub(*clock_cost);
            total.late += late;
            total.longest = total.longest.max(time);
            total.sent += sent;
            total.is_estimate |= *skipped > 0;
        }
        if let Some(tracer) = &mut self.tracer {
            let start = (timing.began - self.began.0).as_nanos() as u64;
            tracer.record(name, *is_poll, start..start + time, sent, &engine.comms, subject);
        } else if *is_poll && total.count > TIMED_AT_FIRST {
            *skipped = if total.time < SHORT * total.count { SAMPLE_PERIOD - 1 } else { 0 };
            *to_skip = *skipped;
        }
    }
}

fn bytes_sent(engine: &Engine) -> u64 {
    engine.endpoint.meter().map_or(0, |meter| meter.bytes)
}

fn polls(function: &str) -> bool {
    let stems = ["Test", "Iprobe", "Improbe", "Request_get_status", "Win_test", "Parrived"];
    stems.iter().any(|stem| function.trim_start_matches("MPI_").starts_with(stem))
}
