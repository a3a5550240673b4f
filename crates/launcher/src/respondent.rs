//! Putting questions to one rank, and what can be said of it if it does not answer.

use std::fs;

use ferry_bootstrap::channel::Channel;
use ferry_bootstrap::protocol::{Observation, Reply};
use ferry_diagnosis::Silence;

use crate::stacks;
use crate::wire::{RankId, Sighting, Survey};

/// A rank that computes reads nothing, so it is sent no further question until it has answered.
#[derive(Default)]
pub struct Respondent {
    latest: u64,
    is_asked: bool,
}

/// What is known of a rank without asking it.
pub struct Subject {
    pub who: RankId,
    pub process: u32,
    pub in_mpi: bool,
    pub has_ended: bool,
}

impl Respondent {
    pub fn ask(&mut self, channel: &Channel, number: u64) {
        self.latest = number;
        if !std::mem::replace(&mut self.is_asked, true) {
            // A rank that cannot be reached has died, which is noticed otherwise.
            let _ = channel.send(&Reply::Question { number }, &[]);
        }
    }

    pub fn heard(&mut self, channel: &Channel, observation: &Observation) {
        if let &Observation::Status { question: Some(answered), .. } = observation {
            self.is_asked = false;
            if answered != self.latest {
                self.ask(channel, self.latest);
            }
        }
    }
}

/// What the system says of these ranks, if `survey` wants that.
pub fn sight(subjects: impl Iterator<Item = Subject>, survey: Survey) -> Option<Vec<Sighting>> {
    let sighting = |Subject { who, process, in_mpi, has_ended }| {
        let silence = match state_of(process) {
            _ if has_ended => Silence::Exited,
            Some(b'T' | b't') => Silence::Stopped,
            _ if !in_mpi => Silence::Outside,
            Some(b'R') => Silence::Computing,
            Some(_) => Silence::Sleeping,
            None => Silence::Unknown,
        };
        Sighting { who, process, silence, stack: Vec::new() }
    };
    let mut sightings: Vec<_> =
        (survey != Survey::Answers).then(|| subjects.map(sighting).collect())?;
    if survey == Survey::Stacks {
        let mut living: Vec<_> =
            sightings.iter_mut().filter(|it| it.silence != Silence::Exited).collect();
        let stacks = stacks::read(&living.iter().map(|it| it.process).collect::<Vec<_>>());
        living.iter_mut().zip(stacks).for_each(|(sighting, stack)| sighting.stack = stack);
    }
    Some(sightings)
}

/// The letter that `ps` would show.
fn state_of(process: u32) -> Option<u8> {
    let status = fs::read(format!("/proc/{process}/stat")).ok()?;
    status.rsplit(|&byte| byte == b')').next()?.get(1).copied()
}
