//! A window that has lost a rank.
//!
//! The dead may have held a lock or been half way through a put, so the whole window is broken. Every call
//! that synchronises fails, on all ranks, as soon as the transfers under way have let go of their buffers.
//!
//! Revoking its communicator breaks it too, since that may have failed its creation on only some ranks.

use super::order::Tag;
use super::{Window, Windows};
use crate::survival::first_death;
use ferry_endpoint::{Endpoint, Result};
use hashbrown::HashSet;

impl Windows {
    /// Breaks each window that has a dead rank.
    pub fn break_off(&mut self, endpoint: &mut Endpoint) {
        for id in Vec::from_iter(self.table.iter().map(|(id, _)| id)) {
            self.table[id].break_if_bereaved(endpoint);
        }
    }
}

impl Window {
    #[inline]
    pub fn is_broken(&self) -> bool {
        self.failure.is_some()
    }

    #[inline]
    pub fn check_unbroken(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub(super) fn break_if_bereaved(&mut self, endpoint: &mut Endpoint) {
        let revocation = || endpoint.closure_of(self.parent).filter(|_| endpoint.survives_deaths());
        let cause = first_death(endpoint, &[&self.group]).or_else(revocation);
        let Some(cause) = cause.filter(|_| !self.is_broken()).cloned() else { return };
        endpoint.close_contexts(&[Tag::Order.envelope(self.id, self.rank).context], &cause);
        let ways = self.ranks().map(|rank| self.destination(rank, Tag::Order, 0));
        let ways: HashSet<_> = ways.map(|to| (to.peer, to.envelope.context)).collect();
        endpoint.withdraw_sends(|to| ways.contains(&(to.peer, to.envelope.context)));
        (self.refusal, self.failure) = (Some(cause.clone()), Some(cause));
    }
}
