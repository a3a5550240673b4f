//! The text that stands for a rank: before its lines, and in the names of its files.

use std::time::Instant;

use crate::system::local_time;
use crate::wire::{RankId, Stream};

/// What is put before each line of output, in this order.
#[derive(Clone, Default)]
pub struct Tags {
    pub time: bool,
    /// `[1,2]<stdout>:`, as Open MPI's `--tag-output`.
    pub rank_and_stream: bool,
    /// For [`Speaker::expand`].
    pub pattern: String,
}

/// One stream of one rank.
pub struct Speaker<'a> {
    pub who: RankId,
    pub stream: Stream,
    pub host_name: &'a str,
    pub host_number: u32,
    pub world_size: u32,
    pub job_start: Instant,
}

impl Tags {
    pub fn any(&self) -> bool {
        self.time || self.rank_and_stream || !self.pattern.is_empty()
    }

    pub fn of(&self, speaker: &Speaker) -> String {
        let RankId { world, rank } = speaker.who;
        let stream = if speaker.stream == Stream::Out { "stdout" } else { "stderr" };
        let start = match (self.time.then(local_time), self.rank_and_stream) {
            (time, true) => {
                format!("{}[{},{rank}]<{stream}>:", time.unwrap_or_default(), world + 1)
            }
            (Some(time), false) => format!("{time}<{stream}>:"),
            (None, false) => String::new(),
        };
        start + &speaker.expand(&self.pattern)
    }
}

impl Speaker<'_> {
    /// Fills in a pattern as MPICH does. A `%` before any other letter stands for itself.
    pub fn expand(&self, pattern: &str) -> String {
        let mut text = String::new();
        let mut letters = pattern.chars();
        while let Some(letter) = letters.next() {
            if letter != '%' {
                text.push(letter);
                continue;
            }
            text += &match letters.next() {
                Some('r') => self.who.rank.to_string(),
                Some('g') => self.who.world.to_string(),
                Some('h') => self.host_name.into(),
                Some('p') => self.host_number.to_string(),
                Some('t') => self.job_start.elapsed().as_secs().to_string(),
                Some('%') | None => "%".into(),
                Some(other) => format!("%{other}"),
            };
        }
        text
    }
}
