//! The barrier of a fence, which nobody leaves before all ranks' operations are complete everywhere.
//!
//! Where all ranks share their words it is one count, to which each rank owes as many *shares* as there
//! are ranks. An origin leaves one share to each target that still has orders of its to carry out, and so
//! needs no answer from them. Other windows disseminate the arrivals in rounds.

use super::order::Verb;
use super::waits::{Until, WindowWait};
use super::words::{Counter, Words};
use super::{Access, Flavor, Window};
use ferry_endpoint::{Endpoint, Result};
use ferry_transport::Keys;

const FENCE: &str = "the same call by all ranks";

impl Window {
    /// Whether a fence is a count, and not [rounds](Self::barrier_round).
    pub fn counts_fences(&self) -> bool {
        self.shares_words
    }

    /// Leaves a share to each target whose memory orders have changed, and says how many those are.
    /// The target of a dynamic window must answer, since it may refuse.
    pub fn delegate_shares(&mut self, endpoint: &mut Endpoint) -> usize {
        let mut delegated = 0;
        for rank in
            0..if self.is_served && self.flavor != Flavor::Dynamic { self.ranks().end } else { 0 }
        {
            if std::mem::take(&mut self.target_mut(rank).is_dirty) {
                self.order(endpoint, rank, Verb::Arrive, 0, 0);
                delegated += 1;
            }
        }
        delegated
    }

    /// Adds the shares that were not `delegated`, and gives the wait for all.
    pub fn arrive(&mut self, delegated: usize) -> WindowWait {
        let (words, ranks) = (self.fence_words(), self.targets.len() as u64);
        self.fences += 1;
        words.advance_by(Counter::ARRIVED, ranks - delegated as u64);
        self.wait(None, FENCE, Until::Count(words, Counter::ARRIVED, self.fences * ranks * ranks))
    }

    pub(super) fn serve_arrival(&mut self, endpoint: &mut Endpoint) {
        self.fence_words().advance(Counter::ARRIVED);
        endpoint.note_activity();
    }

    /// The rank that the first round goes to, if that word cannot overtake this rank's operations on it.
    /// Those then need to be complete there only before the second round.
    pub fn first_in_order(&self) -> Option<i32> {
        let next = (self.rank + 1) % self.ranks().end;
        (self.targets[next as usize].keys == Keys::default()).then_some(next)
    }

    /// Begins a round, if there is one more, of a barrier in which each rank looks at its own words only.
    pub fn barrier_round(&mut self, endpoint: &mut Endpoint, round: u32) -> Option<WindowWait> {
        self.barriers += u64::from(round == 0);
        let (ranks, counter) = (self.targets.len(), Counter::round(round));
        (1 << round < ranks).then(|| {
            self.advance(endpoint, ((self.rank as usize + (1 << round)) % ranks) as i32, counter);
            self.wait(None, FENCE, Until::Count(self.words, counter, self.barriers))
        })
    }

    pub fn end_fence(&mut self, is_last: bool) -> Result<()> {
        self.access = if is_last { Access::Closed } else { Access::Fenced };
        self.take_refusal()
    }

    fn fence_words(&self) -> Words {
        self.targets[0].words.expect("all ranks share their words")
    }
}
