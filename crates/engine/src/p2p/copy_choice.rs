//! Which way of copying a large message within a host is the fastest, learnt for each pair.
//!
//! That depends on the kernel, on whether the two cores share a cache and on what else they do,
//! and a virtual machine changes these while a job runs. So the receiver times its messages, uses
//! the best way so far, and tries the others now and then.

use ferry_params::Settings;
use ferry_transport::PeerId;
use std::time::Instant;

/// Below this the kernel's fixed cost always loses.
const MIN_KERNEL_COPY: usize = 64 << 10;
/// Sizes are told apart in steps of four from there.
const SIZE_CLASSES: usize = 4;
/// One message in this many goes a way that is not the best.
const EXPLORE_EVERY: u32 = 64;
/// A kernel copy leaves the lines of each buffer in the other rank's cache, which the program pays
/// for after the timing has ended. Of a larger buffer, less stays there.
const KERNEL_HANDICAPS: [f32; SIZE_CLASSES] = [1.4, 1.4, 1.2, 1.0];
const WAYS: [Way; 3] = [Way::Pipelined, Way::KernelHalves, Way::KernelWhole];
/// Within a host, an MTL's frames pass through shared memory and its bulk transfer is a kernel copy.
pub(super) const MTL_WAYS: [Way; 2] = [Way::Pipelined, Way::KernelWhole];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    /// Through shared memory, with the sender's copy overlapping the receiver's.
    Pipelined,
    /// Each end has the kernel copy half.
    KernelHalves,
    /// The receiver has the kernel copy all of it.
    KernelWhole,
}

/// What the user allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Policy {
    Never,
    Fastest,
    Always,
}

impl Policy {
    pub(super) fn new(settings: &Settings) -> Self {
        match settings.get(&ferry_params::sm::COPY) {
            "none" => Self::Never,
            "cma" => Self::Always,
            _ => Self::Fastest,
        }
    }

    pub(super) fn is_allowed(self) -> bool {
        self != Self::Never
    }

    pub(super) fn ways(self, len: usize) -> &'static [Way] {
        match self {
            Self::Always => &WAYS[1..],
            _ if len < MIN_KERNEL_COPY => &WAYS[..1],
            _ => &WAYS,
        }
    }
}

/// One message being timed.
#[derive(Clone, Copy)]
pub(super) struct Trial {
    pub(super) peer: PeerId,
    pub(super) way: Way,
    len: usize,
    start: Instant,
}

#[derive(Default)]
pub(super) struct Timings {
    classes: [Class; SIZE_CLASSES],
    last_end: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
struct Class {
    /// Nanoseconds a byte for each way; zero until it has been tried.
    costs: [f32; WAYS.len()],
    messages: u32,
}

impl Timings {
    pub(super) fn choose(&mut self, ways: &[Way], peer: PeerId, len: usize) -> Trial {
        let (class, handicap) = (&mut self.classes[class(len)], KERNEL_HANDICAPS[class(len)]);
        class.messages = class.messages.wrapping_add(1);
        let way = if class.messages.is_multiple_of(EXPLORE_EVERY) {
            ways[(class.messages / EXPLORE_EVERY) as usize % ways.len()]
        } else {
            let cost = |way: &Way| {
                class.costs[*way as usize] * if *way == Way::Pipelined { 1.0 } else { handicap }
            };
            ways.iter()
                .copied()
                .min_by(|a, b| cost(a).total_cmp(&cost(b)))
                .unwrap_or(Way::Pipelined)
        };
        Trial { peer, way, len, start: Instant::now() }
    }

    pub(super) fn record(&mut self, trial: Trial) {
        let now = Instant::now();
        // Time spent queued behind an earlier message is not this one's cost.
        let start = self.last_end.replace(now).map_or(trial.start, |end| end.max(trial.start));
        let sample = (now - start).as_nanos() as f32 / trial.len as f32;
        let cost = &mut self.classes[class(trial.len)].costs[trial.way as usize];
        // A slow sample is often a page fault or a late sender, so it counts for less.
        *cost = match *cost {
            0.0 => sample,
            known if sample < known => known.midpoint(sample).min(sample * 1.25),
            known => known + (sample.min(2.0 * known) - known) / 8.0,
        };
    }
}

fn class(len: usize) -> usize {
    ((len / MIN_KERNEL_COPY).max(1).ilog2() as usize / 2).min(SIZE_CLASSES - 1)
}
