//! Going on after deaths: which operations they bar, revocation, and agreement among the living.
//!
//! The launcher kills whom it declares dead, and the endpoint takes nothing more from them. The protocols
//! here rely on that, and on no clock.

mod agreement;
mod bars;
mod revocation;
mod tree;

pub use bars::{bar_to_collectives, bar_to_receiving, bar_to_wildcards, failed_in, first_death};

use crate::outsiders::Outsiders;
use agreement::{Agreements, Word};
use ferry_bootstrap::fates::{End, Fate};
use ferry_endpoint::{CommId, Context, Endpoint, PeerId, RequestId, Result, error};
use ferry_objects::{Communicator, Objects};
use revocation::{Revocation, Revocations};
use serde::{Deserialize, Serialize};

/// One rank's state for this.
#[derive(Default)]
pub struct Survival {
    /// Those of other jobs, whose processes may be met only later.
    foreign_fates: Vec<Fate>,
    /// All living ranks of this job have called `MPI_Finalize`.
    pub has_parted: bool,
    /// Whether a death only interrupts the wait for a wildcard receive. Otherwise it fails the receive.
    pub keeps_wildcards: bool,
    /// Freed communicators on which wildcard receives may still be posted.
    orphans: Vec<Communicator>,
    agreements: Agreements,
    revocations: Revocations,
}

/// What the service is lent.
pub struct Setting<'a> {
    pub endpoint: &'a mut Endpoint,
    pub objects: &'a mut Objects,
    pub outsiders: &'a Outsiders,
}

#[derive(Serialize, Deserialize)]
enum Note {
    Agreement(agreement::Name, Word),
    Revoked(Revocation),
}

impl Note {
    fn send(&self, endpoint: &mut Endpoint, peer: PeerId) {
        if !endpoint.is_gone(peer) {
            endpoint.send_note(peer, postcard::to_stdvec(self).expect("it is plain data"));
        }
    }
}

impl Survival {
    /// Buries the dead, and mends the protocols around those who have gone.
    pub fn on_fate(&mut self, setting: &mut Setting, fate: Fate) {
        let is_own = fate.job == setting.endpoint.job().id();
        if fate.end == End::Parted {
            self.has_parted |= is_own;
            return setting.endpoint.note_activity();
        }
        apply(setting, &fate);
        self.foreign_fates.extend((!is_own).then_some(fate));
        self.mend(setting);
    }

    /// The same for processes of other jobs that were gone before they were met.
    pub fn review_outsiders(&mut self, setting: &mut Setting) {
        self.foreign_fates.iter().for_each(|fate| apply(setting, fate));
        self.mend(setting);
    }

    pub fn has_lost_rank_of(&self, job: u64) -> bool {
        self.foreign_fates.iter().any(|fate| fate.job == job && fate.end == End::Died)
    }

    /// True if a communicator has been revoked by it.
    pub fn on_note(&mut self, setting: &mut Setting, from: PeerId, note: &[u8]) -> bool {
        match postcard::from_bytes(note).expect("all ranks run one version") {
            Note::Agreement(name, word) => self.agreements.hear(setting, name, from, word),
            Note::Revoked(revocation) => {
                return self.revocations.spread(setting, revocation, Some(from));
            }
        }
        false
    }

    pub fn revoke(&mut self, setting: &mut Setting, comm: CommId) -> Result<()> {
        let revocation = Revocation::of(setting, setting.objects.comm(comm)?);
        self.revocations.spread(setting, revocation, None);
        Ok(())
    }

    /// Starts an agreement. The tag of its status is the bitwise and of the other group's flags, or of all.
    pub fn agree(&mut self, setting: &mut Setting, comm: CommId, flag: i32) -> Result<RequestId> {
        self.agreements.begin(setting, comm, flag, false).map(|(request, _)| request)
    }

    /// Starts to make a communicator of the living, which may be used once the request is complete.
    pub fn shrink(&mut self, setting: &mut Setting, comm: CommId) -> Result<(CommId, RequestId)> {
        let (request, new) = self.agreements.begin(setting, comm, 0, true)?;
        Ok((new.expect("it was asked for"), request))
    }

    /// Whether this rank awaits the outcome of an agreement in that communicator's context.
    pub fn is_agreeing(&self, context: Context) -> bool {
        self.agreements.awaits_decision(context)
    }

    /// Whether another rank may yet need this one for an agreement.
    pub fn is_needed(&self) -> bool {
        self.agreements.are_open()
    }

    /// Keeps a freed communicator for as long as a death can concern a wildcard receive on it.
    pub fn adopt_wildcards(&mut self, endpoint: &mut Endpoint, mut comm: Communicator) {
        comm.withdraw_answers();
        self.orphans.push(comm);
        self.review_orphans(endpoint);
    }

    /// Fails those receives after a death, since nobody can acknowledge it.
    pub fn review_orphans(&mut self, endpoint: &mut Endpoint) {
        self.orphans.retain(|comm| {
            let mut wildcards = endpoint.posted_wildcards(comm.context);
            if let Some(cause) = bar_to_wildcards(endpoint, comm) {
                wildcards.drain(..).for_each(|id| endpoint.fail_if_posted(id, cause.clone()));
            }
            !wildcards.is_empty()
        });
    }

    fn mend(&mut self, setting: &mut Setting) {
        self.revocations.mend(setting);
        self.agreements.mend(setting);
    }
}

fn apply(Setting { endpoint, outsiders, .. }: &mut Setting, fate: &Fate) {
    for rank in fate.ranks.clone() {
        let Some(peer) = outsiders.peer(endpoint.job(), (fate.job, rank)) else { continue };
        match fate.end {
            End::Died if peer == endpoint.me() => {
                ferry_bootstrap::abort_alone(1, "it has been declared dead")
            }
            End::Died => {
                let cause =
                    error!(ProcFailed, "{} has died", outsiders.describe(endpoint.job(), peer));
                endpoint.bury(peer, cause);
            }
            End::Left | End::Parted => endpoint.note_exit(peer),
        }
    }
}
