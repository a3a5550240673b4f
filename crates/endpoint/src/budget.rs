//! How much unmatched data a rank holds before its senders must wait, and when it relents.
//!
//! A receiver that is merely slow goes on taking messages, and holds its senders back for as long as
//! it likes. One that looks for something in vain and takes nothing may be waiting for what a held
//! sender will do next. Nothing short of the whole job's state could prove that, so after a while the
//! budget grows. If the receiver looks only for *bystanders*, which are not held back, it asks them
//! first. One that computes does not answer, and is worth waiting for.

use ferry_transport::PeerId;
use hashbrown::{HashMap, HashSet};
use std::time::{Duration, Instant};

/// How long a rank looks in vain before the first raise. Each further one takes this much longer.
pub(crate) const PATIENCE: Duration = Duration::from_millis(100);
const LONGEST_PATIENCE: Duration = Duration::from_secs(5);
/// A bystander that is silent for this long may itself wait for a held sender, outside MPI.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
/// Waiting for an idle bystander is this many times weaker a sign than waiting for a held sender.
const BYSTANDER_FACTOR: u32 = 10;
/// The most that one poll counts for: a longer gap between two was spent on other things.
const LONGEST_POLL: Duration = Duration::from_millis(1);
/// A shorter wait is part of ordinary work.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);
const LEAST_RAISE: usize = 1 << 20;

/// One look that found nothing.
#[derive(Clone, Copy)]
pub(crate) struct Look<'a> {
    /// For how long the call has been blocked, or `None` for a poll.
    pub blocked_for: Option<Duration>,
    /// The only ranks that could satisfy it at once. Empty if that is not known.
    pub senders: &'a [PeerId],
}

#[derive(Default)]
pub(crate) struct Budget {
    limit: usize,
    pub(crate) held: usize,
    /// The peers that were told to send envelopes only.
    throttled: HashSet<PeerId>,
    /// The peers with sends that wait here for no other reason.
    waiting: HashMap<PeerId, Waiting>,
    patience: Duration,
    hunger: Hunger,
    /// How much of the general hunger the raises so far have answered.
    answered: Duration,
    last_look: Option<Instant>,
    /// The bystanders that have been asked, and whether each has said that it is idle.
    asked: HashMap<PeerId, bool>,
    /// The ranks that have asked this one.
    askers: Vec<PeerId>,
}

/// What a review asks of its caller.
#[derive(Default)]
pub(crate) struct Review {
    pub(crate) to_ask: Vec<PeerId>,
    pub(crate) to_answer: Vec<PeerId>,
    /// The senders are to be [resumed](Budget::resume).
    pub(crate) is_raised: bool,
}

#[derive(Default)]
struct Waiting {
    sends: usize,
    /// Counts the looks for this peer in particular, so that others' traffic cannot hide them.
    hunger: Hunger,
}

/// The looks in vain since a held sender's message was last taken.
#[derive(Clone, Copy, Default)]
struct Hunger {
    lasted: Duration,
    since: Option<Instant>,
}

impl Hunger {
    /// Adds a look, and returns the time since the first.
    fn add(&mut self, spent: Duration, now: Instant) -> Duration {
        self.lasted += spent;
        now - *self.since.get_or_insert(now)
    }
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, patience: PATIENCE, ..Self::default() }
    }

    #[inline]
    pub(crate) fn is_spent(&self) -> bool {
        self.held > self.limit
    }

    /// Whether `peer` must now be told to send envelopes only, having added to the store.
    #[inline]
    pub(crate) fn throttles(&mut self, peer: PeerId) -> bool {
        self.is_spent() && self.throttled.insert(peer)
    }

    /// Whether [`Self::note_taken`] has any use.
    #[inline(always)]
    pub(crate) fn is_in_force(&self) -> bool {
        !self.throttled.is_empty() || self.holds_sends()
    }

    /// Whether a send waits here only because of the budget.
    #[inline(always)]
    pub(crate) fn holds_sends(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether a look in vain is to be [reviewed](Self::review).
    #[inline(always)]
    pub(crate) fn wants_reviews(&self) -> bool {
        self.holds_sends() || !self.askers.is_empty()
    }

    pub(crate) fn on_question(&mut self, peer: PeerId) {
        self.askers.push(peer);
    }

    pub(crate) fn on_answer(&mut self, peer: PeerId) {
        self.asked.insert(peer, true);
    }

    pub(crate) fn hold_send(&mut self, peer: PeerId) {
        self.waiting.entry(peer).or_default().sends += 1;
    }

    pub(crate) fn release_send(&mut self, peer: PeerId) {
        self.waiting.entry(peer).and_replace_entry_with(|_, Waiting { sends, hunger }| {
            (sends > 1).then_some(Waiting { sends: sends - 1, hunger })
        });
    }

    /// A receive has taken a message of `peer`. True if there is now room to [resume](Self::resume).
    #[cold]
    pub(crate) fn note_taken(&mut self, peer: PeerId) -> bool {
        let waiting = self.waiting.get_mut(&peer).map(|peer| peer.hunger = Hunger::default());
        if waiting.is_some() || self.throttled.contains(&peer) {
            // It looked for this long and then did take something, so next time it may again.
            let gap = std::mem::take(&mut self.hunger).lasted;
            self.patience = self.patience.max(2 * gap).min(LONGEST_PATIENCE);
            self.answered = Duration::ZERO;
            self.forget_answers();
        }
        let has_room = self.held <= self.limit / 2;
        if has_room {
            self.patience = PATIENCE;
        }
        has_room
    }

    pub(crate) fn review(&mut self, look: Look, now: Instant) -> Review {
        let mut review = Review::default();
        if look.blocked_for.is_some_and(|time| time < SHORTEST_WAIT) {
            return review;
        }
        review.to_answer = std::mem::take(&mut self.askers);
        let gap = now - self.last_look.replace(now).unwrap_or(now);
        let mut spent = gap.min(look.blocked_for.unwrap_or(LONGEST_POLL));
        let (mut is_due, mut is_for_bystanders) = (false, !look.senders.is_empty());
        for sender in look.senders {
            if let Some(Waiting { hunger, .. }) = self.waiting.get_mut(sender) {
                is_due |=
                    hunger.add(spent, now) >= LONGEST_PATIENCE || hunger.lasted >= self.patience;
                is_for_bystanders = false;
            }
        }
        let mut longest = LONGEST_PATIENCE;
        if !self.holds_sends() {
            return review;
        } else if is_for_bystanders {
            let senders = look.senders.iter().copied();
            review.to_ask =
                senders.filter(|&it| self.asked.try_insert(it, false).is_ok()).collect();
            (spent, longest) = match look.senders.iter().any(|sender| self.asked[sender]) {
                true => (spent / BYSTANDER_FACTOR, longest),
                false => (Duration::ZERO, LONGEST_SILENCE),
            };
        }
        is_due |= self.hunger.add(spent, now) >= longest;
        if is_due || self.hunger.lasted >= self.answered + self.patience {
            self.limit = self.limit.max(self.held + LEAST_RAISE.max(self.held / 2));
            self.waiting.values_mut().for_each(|peer| peer.hunger = Hunger::default());
            self.patience = LONGEST_PATIENCE.min(self.patience + PATIENCE);
            (self.answered, self.hunger.since) = (self.hunger.lasted, None);
            self.forget_answers();
            review.is_raised = true;
        }
        review
    }

    fn forget_answers(&mut self) {
        self.asked.retain(|_, is_idle| !*is_idle);
    }

    /// The peers to tell that they may send data again.
    pub(crate) fn resume(&mut self) -> Vec<PeerId> {
        self.throttled.drain().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: usize = 64 << 20;
    const FLOODER: PeerId = 1;
    const IDLER: PeerId = 2;
    const WORKER: PeerId = 4;

    /// Looks every `step` for half a minute, beside a flooder that always fills the budget.
    /// `takes` gives the sender of what is taken at each millisecond. Returns when it was raised.
    fn raises(step: u64, look: Look, takes: impl Fn(u64) -> Option<PeerId>) -> Vec<u64> {
        let (mut budget, start, mut raises) = (Budget::new(LIMIT), Instant::now(), Vec::new());
        [FLOODER, 3].into_iter().for_each(|peer| budget.hold_send(peer));
        for time in (0..30_000).step_by(step as usize) {
            budget.held = budget.limit + 1;
            takes(time).inspect(|&peer| _ = budget.note_taken(peer));
            let review = budget.review(look, start + Duration::from_millis(time));
            review.to_ask.into_iter().filter(|&it| it == IDLER).for_each(|it| budget.on_answer(it));
            if review.is_raised {
                raises.push(time);
            }
        }
        raises
    }

    const fn poll(senders: &[PeerId]) -> Look<'_> {
        Look { blocked_for: None, senders }
    }

    const fn wait(senders: &[PeerId]) -> Look<'_> {
        Look { blocked_for: Some(Duration::MAX), senders }
    }

    #[test]
    fn looking_for_a_held_sender_raises_the_budget_soon() {
        for look in [poll(&[FLOODER]), poll(&[]), wait(&[2, FLOODER]), wait(&[])] {
            assert_eq!(raises(1, look, |_| None)[..3], [100, 300, 600]);
        }
    }

    #[test]
    fn waiting_for_another_rank_or_polling_seldom_raises_it_slowly() {
        assert_eq!(raises(100, wait(&[IDLER]), |_| None)[..3], [1000, 3100, 6200]);
        assert_eq!(raises(100, wait(&[WORKER]), |_| None), [20_000]);
        assert_eq!(raises(1000, poll(&[FLOODER]), |_| None)[0], 5000);
    }

    #[test]
    fn a_receiver_that_is_merely_slow_keeps_its_budget() {
        let every = |period: u64| move |time: u64| time.is_multiple_of(period).then_some(FLOODER);
        assert_eq!(raises(1, poll(&[FLOODER]), every(50)), []);
        assert_eq!(raises(100, poll(&[]), every(3000)), []);
        assert_eq!(
            raises(1, Look { blocked_for: Some(LONGEST_POLL), senders: &[IDLER] }, |_| None),
            []
        );
        // One that does nothing but poll between two receives is given room until it has been seen to take.
        assert_eq!(raises(1, poll(&[FLOODER]), every(500)), [100, 300]);
    }

    #[test]
    fn other_traffic_does_not_hide_the_look_for_one_sender() {
        assert_eq!(raises(1, poll(&[FLOODER]), |_| Some(3))[0], 100);
    }
}
