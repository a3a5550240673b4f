//! The algebra that every constructor is made of: repeat, shift, join and resize, each with the
//! standard's rules for bounds and with overflow checked.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::layout::{Layout, ListBuilder};

/// Whose rules give a new type its bounds. A binary expects those of the library it was built with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BoundsRule {
    /// Every type is padded for alignment, and bounds that were set hold in all types built on it.
    Standard,
    /// The same, but an inner type without data still counts towards the bounds.
    OpenMpi,
    /// Only a struct of different types is padded, and only the bounds of inner types count,
    /// however they came about.
    Mpich,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TypeMap {
    pub layout: Layout,
    pub bounds: Bounds,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bounds {
    /// The bytes that hold data.
    pub data: Option<(isize, isize)>,
    /// Data, markers and the padding of inner types: the bounds where no marker sets them.
    natural: Option<(isize, isize)>,
    lb_marker: Option<isize>,
    ub_marker: Option<isize>,
    alignment: usize,
}

impl TypeMap {
    pub fn element(size: usize, alignment: usize) -> Self {
        let span = Some((0, size as isize));
        let bounds = Bounds { data: span, natural: span, alignment, ..Bounds::default() };
        Self { layout: Layout::run(size), bounds }
    }

    pub fn marker(lb_marker: Option<isize>, ub_marker: Option<isize>) -> Self {
        let bounds = Bounds { natural: Some((0, 0)), lb_marker, ub_marker, ..Bounds::default() };
        Self { layout: Layout::default(), bounds }
    }

    pub fn alignment(&self) -> usize {
        self.bounds.alignment
    }

    #[inline]
    pub fn repeat(&self, count: usize, stride: isize) -> Result<Self> {
        let Some(last) = count.checked_sub(1) else { return Ok(Self::default()) };
        if last == 0 {
            return Ok(self.clone());
        }
        scale(self.layout.size as isize, count)?;
        let bounds = self.bounds.union(self.bounds.shift(scale(stride, last)?)?);
        Ok(Self { layout: self.layout.repeat(count, stride), bounds })
    }

    #[inline]
    pub fn shift(mut self, by: isize) -> Result<Self> {
        if by != 0 {
            self.bounds = self.bounds.shift(by)?;
            self.layout.offset = self.layout.offset.wrapping_add(by);
        }
        Ok(self)
    }

    pub fn join(maps: impl IntoIterator<Item = Result<Self>>) -> Result<Self> {
        let (mut list, mut bounds) = (ListBuilder::default(), Bounds::default());
        for map in maps {
            let map = map?;
            add(list.size() as isize, map.layout.size as isize)?;
            bounds = bounds.union(map.bounds);
            list.push(map.layout);
        }
        Ok(Self { layout: list.finish(), bounds })
    }

    pub fn resize(mut self, lb: isize, extent: isize) -> Result<Self> {
        self.bounds.lb_marker = Some(lb);
        self.bounds.ub_marker = Some(add(lb, extent)?);
        Ok(self)
    }

    /// Pads the upper bound for alignment unless a marker fixes it; gives lower bound and extent.
    pub fn settle(&mut self, rule: BoundsRule, mixes_types: bool) -> Result<(isize, isize)> {
        let bounds = &mut self.bounds;
        if let Some((low, high)) = bounds.data {
            high.checked_sub(low).ok_or(Error::Overflow)?;
        }
        let (low, high) = bounds.natural.unwrap_or_default();
        let lb = bounds.lb_marker.unwrap_or(low);
        let mut extent = bounds.ub_marker.unwrap_or(high).checked_sub(lb).ok_or(Error::Overflow)?;
        let is_padded = mixes_types || rule != BoundsRule::Mpich;
        if is_padded && bounds.ub_marker.is_none() && bounds.alignment > 1 {
            extent = add(extent, extent.wrapping_neg().rem_euclid(bounds.alignment as isize))?;
            bounds.natural = Some((low, add(lb, extent)?));
        }
        match rule {
            BoundsRule::Standard => {}
            BoundsRule::OpenMpi => _ = bounds.natural.get_or_insert_default(),
            BoundsRule::Mpich => {
                bounds.natural = Some((lb, add(lb, extent)?));
                (bounds.lb_marker, bounds.ub_marker) = (None, None);
            }
        }
        Ok((lb, extent))
    }
}

impl Bounds {
    fn shift(self, by: isize) -> Result<Self> {
        let span = |(low, high)| Ok((add(low, by)?, add(high, by)?));
        Ok(Self {
            data: self.data.map(span).transpose()?,
            natural: self.natural.map(span).transpose()?,
            lb_marker: self.lb_marker.map(|at| add(at, by)).transpose()?,
            ub_marker: self.ub_marker.map(|at| add(at, by)).transpose()?,
            alignment: self.alignment,
        })
    }

    #[inline]
    fn union(self, other: Self) -> Self {
        fn merge<T>(a: Option<T>, b: Option<T>, both: fn(T, T) -> T) -> Option<T> {
            a.into_iter().chain(b).reduce(both)
        }
        let hull = |a: (isize, isize), b: (isize, isize)| (a.0.min(b.0), a.1.max(b.1));
        Self {
            data: merge(self.data, other.data, hull),
            natural: merge(self.natural, other.natural, hull),
            lb_marker: merge(self.lb_marker, other.lb_marker, isize::min),
            ub_marker: merge(self.ub_marker, other.ub_marker, isize::max),
            alignment: self.alignment.max(other.alignment),
        }
    }
}

pub(crate) fn scale(bytes: isize, count: usize) -> Result<isize> {
    isize::try_from(bytes as i128 * count as i128).map_err(|_| Error::Overflow)
}

fn add(a: isize, b: isize) -> Result<isize> {
    a.checked_add(b).ok_or(Error::Overflow)
}
