//! The choices and the delays that follow from a seed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ferry_bootstrap::stack::Site;
use ferry_engine::Engine;

use super::chooser;
use crate::prelude::*;

/// How long the first call from a place waits for rivals to its choice. Later ones wait ever less.
const FIRST_PATIENCE: Duration = Duration::from_millis(250);
const FIRST_DELAY: Duration = Duration::from_millis(60);
/// What one call in [`RARELY`] still waits at most, however often its place has been passed.
const LASTING: Duration = Duration::from_micros(200);
const RARELY: u64 = 16;
const NAP: Duration = Duration::from_micros(100);

pub(super) struct Shaker {
    seed: u64,
    rank: u64,
    /// Counted apart, since a replay draws the same for sends and nothing for wildcards.
    sends: u64,
    draws: u64,
    /// The context of each communicator's slot, and its blocking collectives so far.
    collectives: HashMap<usize, (u64, u64)>,
    visits: HashMap<Site, u32>,
    /// All waits get shorter as this grows, so that a program with many places still ends.
    lingered: Duration,
}

impl Shaker {
    pub fn new(seed: u64, rank: u32) -> Self {
        let (collectives, visits, lingered) = Default::default();
        Self { seed, rank: rank.into(), sends: 0, draws: 0, collectives, visits, lingered }
    }

    pub fn buffers(&mut self) -> bool {
        self.sends += 1;
        mix([self.seed, 1, self.rank, self.sends]).is_multiple_of(2)
    }

    /// The same on all ranks of the communicator.
    pub fn synchronises(&mut self, comm: CommId, context: u64) -> bool {
        let (known, count) = self.collectives.entry(comm.object().slot().1).or_default();
        *count = if std::mem::replace(known, context) == context { *count + 1 } else { 0 };
        mix([self.seed, 2, *count]).is_multiple_of(2)
    }

    pub fn delay(&mut self) -> Duration {
        let (longest, share) = (self.allowance(FIRST_DELAY), self.below(2000));
        longest * share.saturating_sub(1000) as u32 / 1000
    }

    fn allowance(&mut self, first: Duration) -> Duration {
        let visits = self.visits.entry(Site::here()).or_default();
        *visits = visits.saturating_add(1);
        let fading = (f64::from(*visits) * (1.0 + self.lingered.as_secs_f64())).powi(2);
        first.div_f64(fading).max(if self.below(RARELY) == 0 { LASTING } else { Duration::ZERO })
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.draws += 1;
        mix([self.seed, 3, self.rank, self.draws]) % limit
    }
}

/// Waits a little for more `options`, of which there can be `most`, and picks one. `None` without a seed.
pub(super) fn pick<T: Copy>(
    call: &mut Call,
    most: usize,
    options: impl Fn(&Engine) -> Vec<T>,
) -> Option<T> {
    let patience = chooser().shaker.as_mut()?.allowance(FIRST_PATIENCE);
    linger(call, patience, |engine| options(engine).len() >= most);
    let options = Some(options(call)).filter(|it| !it.is_empty())?;
    Some(options[chooser().shaker.as_mut()?.below(options.len() as u64) as usize])
}

/// Makes progress for up to `time`.
pub(super) fn linger(call: &mut Call, time: Duration, is_enough: impl Fn(&Engine) -> bool) {
    let began = Instant::now();
    while time >= NAP / 2 && began.elapsed() < time && !is_enough(call) {
        if !call.poll() {
            call.unlocked(|| std::thread::sleep(NAP));
        }
    }
    chooser().shaker.iter_mut().for_each(|shaker| shaker.lingered += began.elapsed());
}

/// Part of the record's format: a stored seed must go on giving the same choices.
fn mix<const N: usize>(words: [u64; N]) -> u64 {
    words.into_iter().fold(0x5EED, |state: u64, word| {
        let product = u128::from(state ^ word ^ 0xA076_1D64_78BD_642F) * 0xE703_7ED1_A0B4_28DB;
        product as u64 ^ (product >> 64) as u64
    })
}
