//! Ordered sets of processes.

use crate::{Engine, Id, Result, error};
use ferry_transport::PeerId;
use std::sync::Arc;

pub type GroupId = Id<Group>;

impl GroupId {
    pub const EMPTY: Self = Self::from_bits(1);
}

/// Cheap to clone, and of constant size for a range of ranks.
#[derive(Clone, Debug)]
pub enum Group {
    Range { first: PeerId, len: u32 },
    List(Arc<[PeerId]>),
}

impl Group {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Range { len, .. } => *len as usize,
            Self::List(peers) => peers.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The process of a rank, or `None` for a rank outside the group, negative ones included.
    #[inline(always)]
    pub fn peer(&self, rank: i32) -> Option<PeerId> {
        match self {
            Self::Range { first, len } => ((rank as u32) < *len).then(|| first + rank as u32),
            Self::List(peers) => peers.get(rank as u32 as usize).copied(),
        }
    }
}

impl Engine {
    pub fn group(&self, id: GroupId) -> Result<&Group> {
        self.groups.get(id).ok_or_else(|| error!(Group, "the group is null, freed or not a group"))
    }
}
