//! Whether this rank really shares its core.
//!
//! On a host with more ranks than cores, most may be asleep. A rank whose yields find no taker
//! therefore waits as if it had the core to itself, until one does.

use ferry_bootstrap::Job;
use ferry_params::Settings;

/// The kernel is asked once in this many yields.
const YIELDS_PER_LOOK: u32 = 256;
/// The system's own threads take a few turns on any core.
const FEW_SWITCHES: i64 = 4;

pub(super) struct Crowding {
    pub(super) is_crowded: bool,
    adapts: bool,
    yields: u32,
    switches: i64,
}

impl Crowding {
    pub(super) fn new(settings: &Settings, job: &Job) -> Self {
        let chosen: Option<bool> = settings.get(&ferry_params::wait::YIELD_WHEN_IDLE).parse().ok();
        let is_crowded = chosen.unwrap_or(job.is_crowded());
        Self { is_crowded, adapts: is_crowded && chosen.is_none(), yields: 0, switches: 0 }
    }

    /// True if the verdict has changed.
    pub(super) fn note_yield(&mut self) -> bool {
        self.adapts && self.judge(involuntary_switches)
    }

    fn judge(&mut self, switches: impl FnOnce() -> i64) -> bool {
        self.yields += 1;
        if self.is_crowded && self.yields < YIELDS_PER_LOOK {
            return false;
        }
        let before = std::mem::replace(&mut self.switches, switches());
        let allowed = if self.is_crowded { FEW_SWITCHES } else { 0 };
        let is_crowded = !(0..=allowed).contains(&(self.switches - before));
        self.yields = 0;
        std::mem::replace(&mut self.is_crowded, is_crowded) != is_crowded
    }
}

/// How often this thread has lost its core while it could have run, as it does in a yield.
fn involuntary_switches() -> i64 {
    // SAFETY: zeros are a valid `rusage`, and the call writes no more than one.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nivcsw
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_yields_with_no_taker_end_it_and_one_taken_brings_it_back() {
        let mut crowding = Crowding { is_crowded: true, adapts: true, yields: 0, switches: 0 };
        let mut after = |yields, switches| {
            (0..yields).for_each(|_| _ = crowding.judge(|| switches));
            crowding.is_crowded
        };
        assert!(after(YIELDS_PER_LOOK, 200));
        assert!(after(YIELDS_PER_LOOK - 1, 201));
        assert!(!after(1, 201));
        assert!(!after(1000, 201));
        assert!(after(1, 202));
    }
}
