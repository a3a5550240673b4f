//! Numbering a communicator's collectives, and auditing the messages that none of them took.

use super::{Collectives, Signature};
use ferry_endpoint::{CommId, Endpoint, Key};
use ferry_objects::{COLLECTIVE_LANE, Objects};

/// A tag is a form and, in this many low bits, a number.
const NUMBER_BITS: u32 = 29;
const NUMBER_MASK: u32 = (1 << NUMBER_BITS) - 1;
/// How many of its last collectives of each form a communicator remembers.
const REMEMBERED: u32 = 32;
/// How many of the oldest unmatched messages an audit looks at.
const AUDITED: usize = 16;

/// How a collective is called. Each form is numbered apart: on other libraries, ranks get away with
/// calling a blocking and a nonblocking collective in different orders.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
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
    /// Uses up a tag. Also says whether to audit, which is often enough that a stray message is seen
    /// while its call is remembered.
    #[inline(always)]
    pub(super) fn count(&mut self, form: Form, signature: Signature) -> (i32, bool) {
        let number = self.counts[form as usize];
        self.signatures[form as usize][(number % REMEMBERED) as usize] = signature;
        self.counts[form as usize] = number.wrapping_add(1);
        let tag = (form as u32) << NUMBER_BITS | number & NUMBER_MASK;
        (tag as i32, number.is_multiple_of(REMEMBERED / 2))
    }

    fn tagged(&self, tag: i32) -> Option<Signature> {
        let (form, number) = (tag as usize >> NUMBER_BITS, tag as u32);
        let age = self.counts.get(form)?.wrapping_sub(number) & NUMBER_MASK;
        (1..=REMEMBERED)
            .contains(&age)
            .then(|| self.signatures[form][(number % REMEMBERED) as usize])
    }
}

impl Collectives {
    /// This rank's call with that tag on the collective lane of `comm`, if it is among the latest.
    pub fn tagged(&self, comm: CommId, tag: i32) -> Option<Signature> {
        self.sequences(comm)?.tagged(tag)
    }

    /// Ends the job if an unmatched message shows that a collective, on `only` or on any
    /// communicator, was mismatched. That call may have returned already, with wrong data. Data for
    /// a rank that asked for none only earns a warning.
    #[inline(never)]
    pub fn audit(&self, endpoint: &mut Endpoint, objects: &Objects, only: Option<CommId>) {
        // Ranks give up a collective at different points after a death, and leave such messages.
        let audited = if endpoint.is_troubled() { 0 } else { AUDITED };
        let found = endpoint.unmatched_messages().take(audited).find_map(|message| {
            let (envelope, theirs) = (message.envelope, Signature::from_bits(message.signature));
            let context =
                (envelope.lane() == COLLECTIVE_LANE).then(|| envelope.context - COLLECTIVE_LANE)?;
            let id = only.or_else(|| objects.comm_of(context))?;
            let comm = objects.comms.get(id).filter(|comm| comm.context == context)?;
            let ours = self.sequences(id).filter(|it| !it.has_failed)?.tagged(envelope.tag)?;
            (ours != theirs).then(|| {
                (ours.contrast(theirs, envelope.source, Some(comm)), ours.is_same_call(theirs))
            })
        });
        match found {
            Some((problem, true)) => endpoint.job_mut().warn_once(&problem),
            Some((problem, false)) => ferry_bootstrap::abort(1, &problem),
            None => {}
        }
    }

    fn sequences(&self, comm: CommId) -> Option<&Sequences> {
        Some(&self.comms.get(comm.index())?.as_ref()?.sequences)
    }
}
