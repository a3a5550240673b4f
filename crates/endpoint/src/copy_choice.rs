//! Which way of copying a large message within a host is the fastest, learnt for each pair.
//!
//! That depends on the kernel, on whether the two cores share a cache and on what else they do,
//! and a virtual machine changes these while a job runs. So the receiver times its messages, uses
//! the best way so far, and tries the others now and then.
//!
//! Messages that overlap hold each other up and end in bunches, so the time of one says nothing.
//! They form a *spell*, which goes one way and is timed as a whole.

use ferry_params::Settings;
use ferry_transport::PeerId;
use std::time::Instant;

/// Below this the kernel's fixed cost always loses.
const MIN_KERNEL_COPY: usize = 64 << 10;
/// Sizes are told apart in steps of four from there.
const SIZE_CLASSES: usize = 4;
/// At first each way has this many turns, since the earliest ones touch fresh pages.
const FIRST_TURNS: usize = 3;
/// After that, one spell in this many goes to the next way in turn.
const EXPLORE_EVERY: usize = 128;
/// The pipelined copy is slow until it has been through its pool and learnt which stores to use.
/// Single turns never show its speed, so while it is out of favour it also gets runs of this many bytes.
const WARM_UP_BYTES: usize = 8 << 20;
/// The bytes between such runs double with each that it loses, at most this often.
const MAX_DOUBLINGS: u32 = 8;
/// A stream that never pauses is cut into spells of this many messages.
const LONGEST_SPELL: u32 = 32;
/// A single copy leaves the lines of each buffer in the other rank's cache, which the program pays
/// for after the timing has ended. Of a larger buffer, less stays there.
const KERNEL_HANDICAPS: [f32; SIZE_CLASSES] = [1.4, 1.4, 1.2, 1.0];
/// That weighs more beside a copy that is so much quicker.
const MAPPED_HANDICAPS: [f32; SIZE_CLASSES] = [2.5, 2.5, 2.2, 1.3];
const WAYS: [Way; 3] = [Way::Pipelined, Way::Halves, Way::Whole];
/// Within a host, an MTL's frames pass through shared memory and its bulk transfer is a kernel copy.
pub(crate) const BULK_WAYS: [Way; 2] = [Way::Pipelined, Way::Whole];
pub(crate) const MAPPED_WAYS: [Way; 2] = [Way::Pipelined, Way::Mapped];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    /// Through shared memory, with the sender's copy overlapping the receiver's.
    Pipelined,
    /// Each end copies half, through XPMEM or by the kernel.
    Halves,
    /// The receiver copies all of it so.
    Whole,
    /// Straight out of the sender's buffer, which the receiver has mapped.
    Mapped,
}

impl Way {
    fn handicap(self, class: usize) -> f32 {
        match self {
            Self::Pipelined => 1.0,
            Self::Halves | Self::Whole => KERNEL_HANDICAPS[class],
            Self::Mapped => MAPPED_HANDICAPS[class],
        }
    }
}

/// What the user allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Policy {
    Never,
    Fastest,
    Always,
    /// Always if the peer's memory can be attached, and otherwise as `Fastest`.
    Attached,
}

impl Policy {
    pub(crate) fn new(settings: &Settings) -> Self {
        match settings.get(&ferry_params::sm::COPY) {
            "none" => Self::Never,
            "cma" => Self::Always,
            "xpmem" => Self::Attached,
            _ => Self::Fastest,
        }
    }

    pub(crate) fn is_allowed(self) -> bool {
        self != Self::Never
    }

    /// Only a plain copy can be halved.
    pub(crate) fn ways(self, len: usize, is_attached: bool, is_plain: bool) -> &'static [Way] {
        match self {
            Self::Attached if is_attached => &WAYS[2..],
            Self::Always => &WAYS[1..],
            _ if len < MIN_KERNEL_COPY => &WAYS[..1],
            _ if !is_plain => &BULK_WAYS,
            _ => &WAYS,
        }
    }
}

/// One message being timed.
#[derive(Clone, Copy)]
pub(crate) struct Trial {
    pub(crate) peer: PeerId,
    pub(crate) way: Way,
    len: usize,
}

#[derive(Default)]
pub(crate) struct Timings {
    classes: [Class; SIZE_CLASSES],
    spell: Option<Spell>,
    open_trials: u32,
}

#[derive(Clone, Copy, Default)]
struct Class {
    /// Nanoseconds a byte for each way; zero until it has been tried.
    costs: [f32; Way::Mapped as usize + 1],
    spells: usize,
    warm_up: WarmUp,
}

/// When the pipelined copy gets a run of spells that its cost does not earn it.
#[derive(Clone, Copy, Default)]
struct WarmUp {
    /// What is left of the current run.
    bytes_left: usize,
    /// What other ways may move before the next.
    bytes_until_next: usize,
    doublings: u32,
}

struct Spell {
    class: usize,
    way: Way,
    start: Instant,
    /// Of those that have ended.
    messages: u32,
    bytes: usize,
}

impl Timings {
    /// `warms_up` says that the pipelined copy gets faster with use.
    pub(crate) fn choose(
        &mut self,
        ways: &[Way],
        warms_up: bool,
        peer: PeerId,
        len: usize,
        now: Instant,
    ) -> Trial {
        let class = class(len);
        let spell = self.spell.get_or_insert_with(|| {
            let way = self.classes[class].next_way(
                ways,
                warms_up && ways.contains(&Way::Pipelined),
                class,
            );
            Spell { class, way, start: now, messages: 0, bytes: 0 }
        });
        self.open_trials += 1;
        Trial { peer, way: if ways.contains(&spell.way) { spell.way } else { ways[0] }, len }
    }

    pub(crate) fn record(&mut self, trial: Trial, now: Instant) {
        self.open_trials -= 1;
        let Some(spell) = &mut self.spell else { return };
        if trial.way == spell.way {
            (spell.messages, spell.bytes) = (spell.messages + 1, spell.bytes + trial.len);
        } else {
            // The time so far was another way's too.
            *spell = Spell { start: now, messages: 0, bytes: 0, ..*spell };
        }
        if self.open_trials == 0 || spell.messages == LONGEST_SPELL {
            if spell.bytes > 0 {
                let sample = (now - spell.start).as_nanos() as f32 / spell.bytes as f32;
                let class = &mut self.classes[spell.class];
                class.learn(spell.way, sample);
                class.warm_up.count(spell.way, spell.bytes);
            }
            self.spell = None;
        }
    }
}

impl Class {
    fn next_way(&mut self, ways: &[Way], warms_up: bool, class: usize) -> Way {
        let number = self.spells;
        self.spells += usize::from(ways.len() > 1);
        let cost = |way: &Way| self.costs[*way as usize] * way.handicap(class);
        if number < FIRST_TURNS * ways.len() {
            ways[number % ways.len()]
        } else if number.is_multiple_of(EXPLORE_EVERY) {
            ways[number / EXPLORE_EVERY % ways.len()]
        } else {
            let best = ways.iter().copied().min_by(|a, b| cost(a).total_cmp(&cost(b)));
            match best {
                Some(Way::Pipelined) | None => {
                    self.warm_up.relent();
                    Way::Pipelined
                }
                Some(_) if warms_up && self.warm_up.is_due() => Way::Pipelined,
                Some(best) => best,
            }
        }
    }

    /// A slow sample is often a page fault or a late sender, so it counts for less.
    fn learn(&mut self, way: Way, sample: f32) {
        let cost = &mut self.costs[way as usize];
        *cost = match *cost {
            0.0 => sample,
            known if sample < known => known.midpoint(sample).min(sample * 1.25),
            known => known + (sample.min(2.0 * known) - known) / 8.0,
        };
    }
}

impl WarmUp {
    /// Asked while another way is the best. Begins a run if it is time for one.
    fn is_due(&mut self) -> bool {
        if self.bytes_until_next == 0 {
            self.doublings = MAX_DOUBLINGS.min(self.doublings + 1);
            (self.bytes_left, self.bytes_until_next) =
                (WARM_UP_BYTES, WARM_UP_BYTES << self.doublings);
        }
        self.bytes_left > 0
    }

    /// The pipelined copy is the best, so it is warm now, and will not wait long once it loses.
    fn relent(&mut self) {
        (self.doublings, self.bytes_until_next) = (0, 2 * WARM_UP_BYTES);
    }

    fn count(&mut self, way: Way, bytes: usize) {
        if way != Way::Pipelined {
            self.bytes_until_next = self.bytes_until_next.saturating_sub(bytes);
        } else if self.bytes_left > 0 {
            // A run that large messages drew out is followed by a longer gap.
            let excess = bytes.saturating_sub(self.bytes_left);
            self.bytes_until_next += excess << self.doublings;
            self.bytes_left = self.bytes_left.saturating_sub(bytes);
        }
    }
}

fn class(len: usize) -> usize {
    ((len / MIN_KERNEL_COPY).max(1).ilog2() as usize / 2).min(SIZE_CLASSES - 1)
}

#[test]
fn messages_that_end_in_a_bunch_do_not_make_their_way_look_fast() {
    use std::time::Duration;
    let (mut timings, mut now) = (Timings::default(), Instant::now());
    let mut send_eight = || {
        let trials = [(); 8].map(|()| timings.choose(&WAYS, true, 1, 1 << 20, now));
        for (at, trial) in trials.into_iter().enumerate() {
            now += Duration::from_micros(match (trial.way, at) {
                (Way::Pipelined, _) => 25,
                (_, 0) => 400,
                _ => 1,
            });
            timings.record(trial, now);
        }
        trials[7].way
    };
    let ways: Vec<_> = (0..100).map(|_| send_eight()).collect();
    assert_eq!(ways[..3], WAYS);
    assert!(ways[9..].iter().all(|&way| way == Way::Pipelined));
}

/// Sends messages of `len` bytes one by one, and returns the share of them that were pipelined.
#[cfg(test)]
fn pipelined_share(messages: usize, len: usize, mut microseconds: impl FnMut(Way) -> u64) -> f32 {
    let (mut timings, mut now, mut pipelined) = (Timings::default(), Instant::now(), 0);
    for _ in 0..messages {
        let trial = timings.choose(&WAYS, true, 1, len, now);
        now += std::time::Duration::from_micros(microseconds(trial.way));
        timings.record(trial, now);
        pipelined += usize::from(trial.way == Way::Pipelined);
    }
    pipelined as f32 / messages as f32
}

#[test]
fn a_pipeline_that_is_fast_only_once_warm_wins() {
    let mut in_a_row = 0;
    let share = pipelined_share(1000, 128 << 10, |way| {
        in_a_row = if way == Way::Pipelined { in_a_row + 1 } else { in_a_row / 2 };
        match way {
            Way::Pipelined if in_a_row < 16 => 40,
            Way::Pipelined => 10,
            _ => 15,
        }
    });
    assert!(share > 0.95, "{share}");
}

#[test]
fn a_pipeline_that_stays_slow_is_seldom_tried() {
    for len in [128 << 10, 16 << 20, 1 << 30] {
        let share =
            pipelined_share(100_000, len, |way| if way == Way::Pipelined { 40 } else { 15 });
        assert!(share < 0.015, "{share} of the messages of {len} bytes");
    }
}
