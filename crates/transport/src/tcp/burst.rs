//! When a frame leaves at once, and when it waits to share a system call.

use std::time::{Duration, Instant};

/// A frame that follows the last write this closely is part of a burst. Roughly a write's own cost.
const GAP: Duration = Duration::from_micros(3);
/// A burst that is still growing this soon after a write is not interrupted by a passing poll.
const YOUNG: Duration = Duration::from_micros(20);
/// After this many long bursts in a row, even the first frame of the next waits for the rest.
const HABIT: u32 = 8;
/// But not after a pause this long, beside which one more write is nothing.
const PAUSE: Duration = Duration::from_millis(1);
/// If that frame waits this long the program has gone to compute, and it takes [`PENANCE`] long
/// bursts to be trusted again. The writes that those would save make up for the wait.
const LATE: Duration = Duration::from_micros(200);
const PENANCE: u32 = 256;

pub struct Burst {
    /// Or when the burst began, while its first frame waits.
    last_write: Instant,
    /// Frames in quick succession, with nothing heard in between, that found none waiting.
    length: u32,
    /// How many of those leave at once.
    leaders: u32,
    /// Whether frames have shared a write in this burst, and since the last poll.
    is_long: bool,
    has_grown: bool,
    /// How many more long bursts it takes until they have no leader.
    doubt: u32,
    holds_first: bool,
    /// The next frame is known to begin a burst.
    is_expected: bool,
}

impl Burst {
    pub fn new() -> Self {
        Self {
            last_write: Instant::now(),
            length: 0,
            leaders: 0,
            is_long: false,
            has_grown: false,
            doubt: HABIT,
            holds_first: false,
            is_expected: false,
        }
    }

    pub fn expect(&mut self) {
        self.is_expected = true;
    }

    pub fn is_expected(&self) -> bool {
        self.is_expected
    }

    /// Notes a new frame, and says whether it should be written now.
    #[inline]
    pub fn is_lone(&mut self, joins_others: bool) -> bool {
        if std::mem::take(&mut self.is_expected) && !joins_others {
            return false;
        } else if joins_others {
            (self.is_long, self.has_grown) = (true, true);
            return false;
        }
        if self.length > 0 && self.last_write.elapsed() < GAP {
            self.length = self.length.saturating_add(1);
        } else {
            self.begin();
        }
        self.length <= self.leaders
    }

    #[inline]
    fn begin(&mut self) {
        let was_long = std::mem::take(&mut self.is_long);
        self.doubt = if was_long { self.doubt.saturating_sub(1) } else { self.doubt.max(HABIT) };
        // A pair, such as a size and then the data, is too common to hold back without reason.
        (self.length, self.leaders) = (1, if was_long { 1 } else { 2 });
        self.holds_first = self.doubt == 0 && self.last_write.elapsed() < PAUSE;
        if self.holds_first {
            (self.leaders, self.last_write) = (0, Instant::now());
        }
    }

    /// Whether a poll should leave the waiting frames alone. The next poll will not.
    #[inline]
    pub fn is_growing(&mut self) -> bool {
        std::mem::take(&mut self.has_grown) && self.last_write.elapsed() < YOUNG
    }

    #[inline]
    pub fn note_write(&mut self) {
        let now = Instant::now();
        if std::mem::take(&mut self.holds_first) && now - self.last_write >= LATE {
            self.doubt = PENANCE;
        }
        (self.last_write, self.has_grown) = (now, false);
    }

    /// What follows an arrival is an answer, not more of the same.
    pub fn note_read(&mut self) {
        self.length = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts the long bursts whose first frame leaves at once, and stops in the first whose does not.
    fn led_bursts(burst: &mut Burst) -> u32 {
        let led = std::iter::from_fn(|| {
            burst.note_read();
            // No pause of the test's own thread may count.
            burst.last_write = Instant::now() + Duration::from_secs(3600);
            burst.is_lone(false).then(|| burst.is_lone(true))
        });
        led.count() as u32
    }

    #[test]
    fn the_first_frame_waits_only_while_long_bursts_keep_coming() {
        let mut burst = Burst::new();
        assert_eq!(led_bursts(&mut burst), HABIT);
        assert_eq!(led_bursts(&mut burst), HABIT);
    }

    #[test]
    fn a_frame_after_a_pause_leaves_at_once() {
        let mut burst = Burst::new();
        led_bursts(&mut burst);
        burst.is_lone(true);
        burst.note_read();
        burst.last_write -= PAUSE;
        assert!(burst.is_lone(false));
    }

    #[test]
    fn a_first_frame_that_waited_long_is_not_soon_forgotten() {
        let mut burst = Burst::new();
        led_bursts(&mut burst);
        burst.last_write -= LATE;
        burst.note_write();
        assert_eq!(led_bursts(&mut burst), PENANCE);
    }
}
