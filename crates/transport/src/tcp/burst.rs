//! When a frame leaves at once, and when it waits to share a system call.

use std::time::{Duration, Instant};

/// A frame that follows the last write this closely is part of a burst. Roughly a write's own cost.
const GAP: Duration = Duration::from_micros(3);
/// A burst that is still growing this soon after a write is not interrupted by a passing poll.
const YOUNG: Duration = Duration::from_micros(20);

pub struct Burst {
    last_write: Instant,
    /// Frames in quick succession, with nothing heard in between, that found none waiting.
    length: u32,
    /// How many of those leave at once.
    leaders: u32,
    /// Whether frames have shared a write in this burst, and since the last poll.
    is_long: bool,
    has_grown: bool,
}

impl Burst {
    pub fn new() -> Self {
        Self { last_write: Instant::now(), length: 0, leaders: 0, is_long: false, has_grown: false }
    }

    /// Notes a new frame, and says whether it should be written now.
    #[inline]
    pub fn is_lone(&mut self, joins_others: bool) -> bool {
        if joins_others {
            (self.is_long, self.has_grown) = (true, true);
            return false;
        }
        if self.length > 0 && self.last_write.elapsed() < GAP {
            self.length = self.length.saturating_add(1);
        } else {
            // A pair, such as a size and then the data, is too common to hold back, unless this
            // peer's last burst was a long one.
            (self.length, self.leaders) = (1, if self.is_long { 1 } else { 2 });
            self.is_long = false;
        }
        self.length <= self.leaders
    }

    /// Whether a poll should leave the waiting frames alone. The next poll will not.
    #[inline]
    pub fn is_growing(&mut self) -> bool {
        std::mem::take(&mut self.has_grown) && self.last_write.elapsed() < YOUNG
    }

    #[inline]
    pub fn note_write(&mut self) {
        (self.last_write, self.has_grown) = (Instant::now(), false);
    }

    /// What follows an arrival is an answer, not more of the same.
    pub fn note_read(&mut self) {
        self.length = 0;
    }
}
