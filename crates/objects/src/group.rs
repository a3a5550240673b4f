//! Ordered sets of processes.

use crate::Objects;
use ferry_endpoint::{PeerId, Result, error};
use hashbrown::HashMap;
use std::sync::Arc;

ferry_endpoint::key!(pub GroupId);

impl GroupId {
    pub const EMPTY: Self = Self::from_bits(1);
}

/// Cheap to clone, and of constant size for a range of ranks.
#[derive(Clone, Debug)]
pub enum Group {
    Range { first: PeerId, len: u32 },
    List(Arc<[PeerId]>),
}

/// How alike two groups or communicators are, the most alike first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    Identical,
    /// Two communicators of identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    Unequal,
}

/// Consecutive processes become a range.
impl FromIterator<PeerId> for Group {
    fn from_iter<I: IntoIterator<Item = PeerId>>(peers: I) -> Self {
        let peers: smallvec::SmallVec<[PeerId; 16]> = peers.into_iter().collect();
        match peers.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
            true => {
                Self::Range { first: peers.first().copied().unwrap_or(0), len: peers.len() as u32 }
            }
            false => Self::List(peers[..].into()),
        }
    }
}

impl Group {
    pub const EMPTY: Self = Self::Range { first: 0, len: 0 };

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

    /// The processes, in rank order.
    pub fn iter(&self) -> impl Iterator<Item = PeerId> + Clone {
        (0..self.len() as i32).filter_map(|rank| self.peer(rank))
    }

    pub fn rank_of(&self, peer: PeerId) -> Option<i32> {
        match self {
            Self::Range { first, len } => {
                peer.checked_sub(*first).filter(|rank| rank < len).map(|rank| rank as i32)
            }
            Self::List(peers) => {
                peers.iter().position(|&member| member == peer).map(|rank| rank as i32)
            }
        }
    }

    /// [`Self::rank_of`], for asking many times.
    pub fn index(&self) -> impl Fn(PeerId) -> Option<i32> {
        let is_searched = !matches!(self, Self::List(peers) if peers.len() > 32);
        let ranks: Option<HashMap<_, _>> = (!is_searched).then(|| self.iter().zip(0..).collect());
        move |peer| {
            ranks.as_ref().map_or_else(|| self.rank_of(peer), |ranks| ranks.get(&peer).copied())
        }
    }

    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.difference(self).iter()).collect()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let rank_in_other = other.index();
        self.iter().filter(|&peer| rank_in_other(peer).is_some()).collect()
    }

    pub fn difference(&self, other: &Self) -> Self {
        let rank_in_other = other.index();
        self.iter().filter(|&peer| rank_in_other(peer).is_none()).collect()
    }

    /// The group of these distinct ranks, in this order.
    pub fn include(&self, ranks: impl IntoIterator<Item = i32>) -> Result<Self> {
        let mut is_taken = vec![false; self.len()];
        let take = |rank| match self.member(rank)? {
            _ if std::mem::replace(&mut is_taken[rank as usize], true) => {
                Err(error!(Rank, "rank {rank} is named twice"))
            }
            peer => Ok(peer),
        };
        ranks.into_iter().map(take).collect()
    }

    /// The group of the ranks in each (first, last, stride).
    pub fn include_ranges(&self, ranges: &[[i32; 3]]) -> Result<Self> {
        let count = |&[first, last, stride]: &[i32; 3]| {
            (i64::from(last) - i64::from(first)) / i64::from(stride) + 1
        };
        let is_endless = |&&[first, last, stride]: &&[i32; 3]| {
            stride == 0 || (first != last && (first < last) != (stride > 0))
        };
        if let Some([first, last, stride]) = ranges.iter().find(is_endless) {
            return Err(error!(
                Arg,
                "a stride of {stride} does not lead from rank {first} to rank {last}"
            ));
        }
        let ranks = |range @ &[first, _, stride]: &[i32; 3]| {
            (0..count(range)).map(move |step| (i64::from(first) + step * i64::from(stride)) as i32)
        };
        self.include(ranges.iter().flat_map(ranks))
    }

    /// The process of a rank that a user gave.
    pub fn member(&self, rank: i32) -> Result<PeerId> {
        self.peer(rank)
            .ok_or_else(|| error!(Rank, "rank {rank} is not in a group of {}", self.len()))
    }

    pub fn compare(&self, other: &Self) -> Comparison {
        if self.iter().eq(other.iter()) {
            Comparison::Identical
        } else if self.len() == other.len() && self.difference(other).is_empty() {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }
}

impl Objects {
    pub fn group(&self, id: GroupId) -> Result<&Group> {
        self.groups.get(id).ok_or_else(|| error!(Group, "the group is null, freed or not a group"))
    }

    /// A handle for `group`: the predefined one if it is empty.
    pub fn add_group(&mut self, group: Group) -> Result<GroupId> {
        if group.is_empty() { Ok(GroupId::EMPTY) } else { self.groups.try_insert(group) }
    }

    /// Constructors return the empty group, so freeing it is allowed, and does nothing.
    pub fn free_group(&mut self, id: GroupId) -> Result<()> {
        if !self.group(id)?.is_empty() {
            self.groups.remove(id);
        }
        Ok(())
    }
}
