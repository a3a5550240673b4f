//! Tells a rank that only polls from one that works between its polls.

use std::time::Duration;

/// How often a spell is reviewed, in milliseconds.
const REVIEW_EVERY: u64 = 1000;
/// The processor time that a poll may take with the loop around it, outside the kernel and in it.
const POLL_COSTS: [Duration; 2] = [Duration::from_micros(5), Duration::from_micros(50)];
/// What a sleep between two polls may add to each.
const SLEEP_COST: Duration = Duration::from_micros(200);
/// How many blocks of 512 bytes a process that only writes a log may move between two reviews.
const LOGGED_BLOCKS: u64 = 128;

#[derive(Default)]
pub(super) struct Idling {
    /// Fruitless ones, in all.
    pub polls: u64,
    spell: Option<Spell>,
}

/// A time in which nothing has moved, and the process has only polled and slept.
struct Spell {
    /// On the coarse clock. It also tells spells apart.
    began: u64,
    motion: u64,
    last: Usage,
    is_told: bool,
}

#[derive(Clone, Copy)]
struct Usage {
    at: u64,
    polls: u64,
    times: [Duration; 2],
    sleeps: u64,
    /// Those read from storage and written to it.
    blocks: u64,
}

impl Idling {
    pub fn end_spell(&mut self) {
        self.spell = None;
    }

    /// Ends the spell if there has been `motion` or work. True once for each spell, when it has lasted for `patience`.
    pub fn review(&mut self, now: u64, patience: Duration, motion: impl FnOnce() -> u64) -> bool {
        if self.spell.as_ref().is_some_and(|spell| now < spell.last.at + REVIEW_EVERY) {
            return false;
        }
        let (motion, usage) = (motion(), Usage::now(now, self.polls));
        self.spell.take_if(|spell| spell.motion != motion || usage.shows_work_since(spell.last));
        let spell =
            self.spell.get_or_insert(Spell { began: now, motion, last: usage, is_told: false });
        spell.last = usage;
        let is_long = now > spell.began && Duration::from_millis(now - spell.began) >= patience;
        is_long && !std::mem::replace(&mut spell.is_told, true)
    }

    /// A number for the spell and its length, if it is a long one.
    pub fn long_spell(&self, motion: u64) -> Option<(u64, Duration)> {
        let spell = self.spell.as_ref().filter(|spell| spell.is_told && spell.motion == motion)?;
        Some((spell.began, Duration::from_millis(spell.last.at - spell.began)))
    }
}

impl Usage {
    /// Of all threads, since one may poll while others work.
    fn now(at: u64, polls: u64) -> Self {
        // SAFETY: all zeros is a valid value, and getrusage writes only within it.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        let times = [usage.ru_utime, usage.ru_stime];
        let times = times.map(|it| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000));
        let blocks = (usage.ru_inblock + usage.ru_oublock) as u64;
        Self { at, polls, times, sleeps: usage.ru_nvcsw as u64, blocks }
    }

    fn shows_work_since(self, last: Self) -> bool {
        let polls = self.polls - last.polls;
        let sleeps = (self.sleeps - last.sleeps).min(polls);
        let allowed =
            POLL_COSTS.map(|it| it.mul_f64(polls as f64) + SLEEP_COST.mul_f64(sleeps as f64));
        self.blocks - last.blocks > LOGGED_BLOCKS
            || (0..allowed.len())
                .any(|kind| self.times[kind].saturating_sub(last.times[kind]) > allowed[kind])
    }
}
