//! Numbering a communicator's collectives, and auditing the messages that none of them took.

use super::Signature;
use crate::{COLLECTIVE_LANE, CONTEXT_LANES, CommId, Communicator, Engine};

/// A tag is a form and, in this many low bits, a number.
const NUMBER_BITS: u32 = 29;
const NUMBER_MASK: u32 = (1 << NUMBER_BITS) - 1;
/// How many of its last collectives of each form a communicator remembers.
const REMEMBERED: u32 = 32;
/// How many of the oldest unmatched messages an audit looks at.
const AUDITED: usize = 16;

/// How a collective is called. Each form is numbered apart: on other libraries, ranks get away with
/// calling a blocking and a nonblocking collective in different orders.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

/// The collectives that this rank has begun on one communicator.
#[derive(Default)]
pub(super) struct Sequences {
    counts: [u32; 3],
    signatures: [[Signature; REMEMBERED as usize]; 3],
    /// A mismatch was reported, so stray messages are no news.
    pub has_failed: bool,
}

impl Sequences {
    /// The tag of the next collective.
    #[inline(always)]
    pub(super) fn tag(&self, form: Form) -> i32 {
        ((form as u32) << NUMBER_BITS | self.counts[form as usize] & NUMBER_MASK) as i32
    }
}

impl Communicator {
    /// This rank's call with that tag on the collective lane, if it is among the latest.
    pub fn collective_tagged(&self, tag: i32) -> Option<Signature> {
        let (form, number) = (tag as usize >> NUMBER_BITS, tag as u32);
        let Sequences { counts, signatures, .. } = &self.collectives.sequences;
        let age = counts.get(form)?.wrapping_sub(number) & NUMBER_MASK;
        (1..=REMEMBERED).contains(&age).then(|| signatures[form][(number % REMEMBERED) as usize])
    }
}

impl Engine {
    /// Uses up a tag. Audits often enough that a stray message is seen while its call is remembered.
    #[inline(always)]
    pub(super) fn count_collective(&mut self, id: CommId, form: Form, signature: Signature) {
        let Sequences { counts, signatures, .. } = &mut self.comms[id].collectives.sequences;
        let number = counts[form as usize];
        signatures[form as usize][(number % REMEMBERED) as usize] = signature;
        counts[form as usize] = number.wrapping_add(1);
        if number.is_multiple_of(REMEMBERED / 2) && self.unmatched_bytes() > 0 {
            self.audit_collectives(Some(id));
        }
    }

    /// Ends the job if an unmatched message shows that a collective, on `only` or on any
    /// communicator, was mismatched. That call may have returned already, with wrong data. Data for
    /// a rank that asked for none only earns a warning.
    #[inline(never)]
    pub fn audit_collectives(&mut self, only: Option<CommId>) {
        let found = self.unmatched_messages().take(AUDITED).find_map(|message| {
            let (envelope, theirs) = (message.envelope, Signature::from_bits(message.signature));
            let lane = envelope.context.checked_sub(COLLECTIVE_LANE);
            let context = lane.filter(|it| it.is_multiple_of(CONTEXT_LANES))?;
            let comm = match only {
                Some(id) => self.comms.get(id).filter(|comm| comm.context == context)?,
                None => self.comms.iter().find(|(_, comm)| comm.context == context)?.1,
            };
            let ours = comm.collective_tagged(envelope.tag)?;
            let is_news = ours != theirs && !comm.collectives.sequences.has_failed;
            is_news.then(|| {
                (ours.contrast(theirs, envelope.source, Some(comm)), ours.is_same_call(theirs))
            })
        });
        match found {
            Some((problem, true)) => self.job.warn_once(&problem),
            Some((problem, false)) => self.fail(problem),
            None => {}
        }
    }
}
