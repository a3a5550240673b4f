//! Adding and comparing communicators, and naming their contexts.
//!
//! Contexts need no agreement. A new one is a hash of its parent's and of how many constructors
//! that has seen, or is drawn at random. A message for a context that this rank has not
//! made yet simply waits unmatched.

use crate::{Communicator, Comparison, Group, Objects};
use ferry_endpoint::{CONTEXT_LANES, CommId, Context, Result, error};

impl Objects {
    /// A communicator with the same groups and topology. It waits for no other rank.
    pub fn copy_comm(&mut self, id: CommId) -> Result<CommId> {
        let context = self.next_context(id, 0)?;
        let old = &self.comms[id];
        let (remote, is_inter, topology) = (old.remote.clone(), old.is_inter, old.topology.clone());
        let new = Communicator::intra(context, old.local.clone(), old.rank);
        self.insert_comm(Communicator { remote, is_inter, topology, session: old.session, ..new })
    }

    /// An intracommunicator of `group`, if this process is in it. Collective over `parent`, whose
    /// ranks may pass disjoint groups, but it waits for none of them.
    pub fn subset_comm(&mut self, parent: CommId, group: Group) -> Result<Option<CommId>> {
        let first = group.peer(0).and_then(|peer| self.comms.get(parent)?.local.rank_of(peer));
        let context = self.next_context(parent, first.unwrap_or(0) as u64)?;
        self.add_comm(context, group, None, self.comms[parent].session)
    }

    pub fn check_freeable(&self, id: CommId) -> Result<()> {
        let comm = self.comm(id)?;
        if id == CommId::WORLD || id == CommId::SELF {
            Err(error!(Comm, "{} cannot be freed", comm.label()))
        } else {
            Ok(())
        }
    }

    pub fn compare_comms(&self, a: CommId, b: CommId) -> Result<Comparison> {
        let (first, second) = (self.comm(a)?, self.comm(b)?);
        let groups = first.local.compare(&second.local).max(first.remote.compare(&second.remote));
        Ok(if a == b { Comparison::Identical } else { groups.max(Comparison::Congruent) })
    }

    /// Adds a communicator, unless this process is not in `local`.
    pub fn add_comm(
        &mut self,
        context: Context,
        local: Group,
        remote: Option<Group>,
        session: Option<u32>,
    ) -> Result<Option<CommId>> {
        let Some(rank) = local.rank_of(self.me) else { return Ok(None) };
        let (is_inter, remote) = (remote.is_some(), remote.unwrap_or_else(|| local.clone()));
        let new = Communicator::intra(context, local, rank);
        self.insert_comm(Communicator { remote, is_inter, session, ..new }).map(Some)
    }

    /// It does not count towards the limit, or one rank's refusal would leave the rest waiting.
    pub fn add_temporary_comm(&mut self, context: Context, group: Group) -> Option<CommId> {
        let rank = group.rank_of(self.me)?;
        self.max_comms += 1;
        Some(self.comms.insert(Communicator::intra(context, group, rank)))
    }

    pub fn remove_temporary_comm(&mut self, id: CommId) {
        self.comms.remove(id);
        self.max_comms -= 1;
    }

    fn insert_comm(&mut self, comm: Communicator) -> Result<CommId> {
        let count = self.comms.len();
        if count >= self.max_comms {
            return Err(error!(
                NoMem,
                "this rank has {count} communicators, which is all that mpi_max_communicators allows; \
                 free those that are no longer used, or raise it"
            ));
        }
        Ok(self.comms.insert(comm))
    }

    /// Counts a constructor on `parent`, and names its child of this `colour`.
    pub fn next_context(&mut self, parent: CommId, colour: u64) -> Result<Context> {
        let parent = self.comm_mut(parent)?;
        parent.children += 1;
        Ok(context_from([parent.context, parent.children, colour]))
    }
}

/// A context that no other communicator has, but for a chance of one in 2^60 for each.
pub fn fresh_context() -> Context {
    use std::hash::BuildHasher;
    context_from([std::hash::RandomState::new().hash_one(())])
}

/// Mixes `words` into a context, above all those that are predefined.
pub fn context_from(words: impl IntoIterator<Item = u64>) -> Context {
    let mix = |state: u64, word: u64| {
        let mut bits = state.wrapping_add(word).wrapping_add(0x9E37_79B9_7F4A_7C15);
        bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        bits ^ bits >> 31
    };
    words.into_iter().fold(0, mix) & !(CONTEXT_LANES - 1) | 1 << 63
}
