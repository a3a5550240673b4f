//! Collectives: from a call's buffers to a cached plan, and that plan run as messages.
//!
//! The messages of a collective use the communicator's collective lane, with the collective's
//! number as their tag. No later one can therefore receive them.

mod arguments;
mod bytes;
mod pair;
mod plans;
mod reduction;
mod requests;
mod run;
mod sequence;
mod signature;
mod star;

pub use arguments::{Collective, Reduction};
pub use pair::Small;
pub use signature::Signature;

pub(crate) use plans::CommState;

use crate::{CommId, Engine, Entered, Result, Table};
use ferry_params::{Settings, coll};
use ferry_plan::Tuning;
use run::{Pause, Run};

/// Finished runs are kept, up to this many, so that a repeated collective allocates nothing.
const SPARE_RUNS: usize = 8;

/// The engine's state for collectives.
pub(crate) struct Collectives {
    tuning: Tuning,
    /// Whether the plans are the default ones, of which [`pair`] and [`star`] spell out the smallest.
    has_short_cuts: bool,
    /// Those of nonblocking and persistent requests. A slot is empty while its run advances.
    runs: Table<Option<Box<Run>>>,
    pairs: Table<pair::Expecting>,
    is_strict: bool,
    #[allow(clippy::vec_box, reason = "runs move between here, `runs` and the stack")]
    spare: Vec<Box<Run>>,
}

impl Collectives {
    pub(crate) fn new(settings: &Settings) -> Self {
        let tuning = plans::tuning(settings);
        let has_short_cuts = tuning.forced.iter().all(Option::is_none);
        Self {
            tuning,
            has_short_cuts,
            runs: Table::new(),
            pairs: Table::new(),
            is_strict: settings.get(&coll::STRICT),
            spare: Vec::new(),
        }
    }

    /// Makes every collective follow its plan, which sends the same messages.
    pub(crate) fn avoid_short_cuts(&mut self) {
        self.has_short_cuts = false;
    }

    fn recycle(&mut self, mut run: Box<Run>) {
        if self.spare.len() < SPARE_RUNS {
            run.clear();
            self.spare.push(run);
        }
    }
}

impl Engine {
    /// Whether to refuse what the standard forbids but has only one possible meaning, such as a
    /// collective that gets less data than it has room for.
    #[inline(always)]
    pub fn is_strict(&self) -> bool {
        self.collectives.is_strict
    }

    /// For an interface that has no older programs to spare.
    pub fn make_strict(&mut self) {
        self.collectives.is_strict = true;
    }
}

impl Entered<'_> {
    /// Runs a collective to its end.
    pub fn collective(&mut self, comm: CommId, call: &Collective) -> Result<()> {
        match call.as_small().and_then(|small| self.try_collective(comm, small)) {
            Some(result) => result,
            None => self.planned_collective(comm, call),
        }
    }

    #[inline(never)]
    fn planned_collective(&mut self, comm: CommId, call: &Collective) -> Result<()> {
        let mut run = self.prepare_run(comm, call, sequence::Form::Blocking)?;
        run.begin();
        let result = loop {
            match run.advance(self, true) {
                Pause::Done(result) => break result,
                Pause::Transfer(id) => _ = self.wait_for_any(&[id]),
                Pause::UserOperator => self.unlocked(|| run.apply_user_operator()),
            }
        };
        self.collectives.recycle(run);
        result
    }
}
