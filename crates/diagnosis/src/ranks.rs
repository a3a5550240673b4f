//! Sets of ranks, kept as ranges.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;

/// How many ranges are written out.
const SHOWN: usize = 6;

/// A set of ranks of `MPI_COMM_WORLD`. Numbers past its size are processes of other jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ranks(Vec<Range<u32>>);

impl Ranks {
    /// The union of `ranges`.
    pub fn from_ranges(ranges: impl IntoIterator<Item = Range<u32>>) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }

    /// Ascending, with gaps between them.
    pub fn ranges(&self) -> &[Range<u32>] {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Range::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, rank: u32) -> bool {
        let after = self.0.partition_point(|range| range.end <= rank);
        self.0.get(after).is_some_and(|range| range.contains(&rank))
    }

    /// Such as `rank 3` or `ranks 0-2,5`.
    pub fn named(&self) -> String {
        format!("{} {self}", self.choose("rank", "ranks"))
    }

    /// The word that fits one rank or several.
    pub(crate) fn choose<'a>(&self, one: &'a str, several: &'a str) -> &'a str {
        if self.len() == 1 { one } else { several }
    }
}

impl FromIterator<u32> for Ranks {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        Self::from_ranges(ranks.into_iter().map(|rank| rank..rank + 1))
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, range) in self.0.iter().take(SHOWN).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, range.start)?;
            if range.len() > 1 {
                write!(f, "-{}", range.end - 1)?;
            }
        }
        if self.0.len() > SHOWN { write!(f, ",... ({} in all)", self.len()) } else { Ok(()) }
    }
}
