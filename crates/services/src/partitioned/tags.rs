//! The tags under which partitions travel.

use ferry_endpoint::{Result, error};
use std::collections::BTreeMap;

const TAGS: usize = 1 << 31;

/// The tags that this process's partitioned sends hold.
#[derive(Default)]
pub struct PartitionTags {
    /// The first and the past-the-end tag of each send.
    held: BTreeMap<usize, usize>,
    /// Tags come round as late as they can, since a freed send's messages may still be unmatched.
    next: usize,
}

impl PartitionTags {
    /// Returns the first of `count` tags in a row.
    pub(super) fn reserve(&mut self, count: usize) -> Result<usize> {
        let count = count.max(1);
        let is_free = |&first: &usize| {
            let below = self.held.range(..first + count).next_back();
            first + count <= TAGS && below.is_none_or(|(_, &end)| end <= first)
        };
        let Some(first) =
            [self.next, 0].into_iter().chain(self.held.values().copied()).find(is_free)
        else {
            return Err(error!(
                NoMem,
                "a process's partitioned sends may have {TAGS} partitions in all"
            ));
        };
        self.next = first + count;
        self.held.insert(first, self.next);
        Ok(first)
    }

    pub(super) fn release(&mut self, first: usize) {
        self.held.remove(&first);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_come_round_past_those_still_held() {
        let mut tags = PartitionTags::default();
        assert_eq!(tags.reserve(10).ok(), Some(0));
        assert_eq!(tags.reserve(TAGS - 15).ok(), Some(10));
        assert!(tags.reserve(6).is_err());
        tags.release(10);
        assert_eq!(tags.reserve(6).ok(), Some(10));
    }
}
