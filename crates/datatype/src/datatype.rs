//! The datatype object and its simple queries.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::error::{Error, Result};
use crate::signature::Signature;
use crate::typemap::{BoundsRule, TypeMap};
use crate::{Constructor, Predefined, Unit};

/// How deep datatypes may nest. Each dimension of a subarray or darray is a level.
pub const MAX_NESTING: usize = 1024;

/// An immutable MPI datatype.
#[derive(Clone)]
pub struct Datatype {
    pub(crate) map: TypeMap,
    lb: isize,
    extent: isize,
    /// The most items that still form one run: none, one, or any number.
    dense_limit: usize,
    pub(crate) signature: Signature,
    constructor: Constructor,
    pub(crate) rule: BoundsRule,
    large_counts: bool,
    depth: usize,
}

impl Datatype {
    /// The shared instance of a named type, built on first use.
    #[inline]
    pub fn predefined(named: Predefined) -> &'static Arc<Self> {
        static TABLE: [OnceLock<Arc<Datatype>>; Predefined::ALL.len()] =
            [const { OnceLock::new() }; Predefined::ALL.len()];
        TABLE[named as usize].get_or_init(|| {
            Self::new(Constructor::Named(named)).expect("a named type is small and flat")
        })
    }

    /// `count` items of a type, one after the other.
    pub fn contiguous(count: usize, of: &Arc<Self>) -> Result<Arc<Self>> {
        Self::new(Constructor::Contiguous { count, of: of.clone() })
    }

    /// `count` blocks of `length` items that start `stride` items apart.
    pub fn vector(count: usize, length: usize, stride: isize, of: &Arc<Self>) -> Result<Arc<Self>> {
        Self::new(Constructor::Vector { count, length, stride, unit: Unit::Items, of: of.clone() })
    }

    /// The same data with other bounds.
    pub fn resized(lb: isize, extent: isize, of: &Arc<Self>) -> Result<Arc<Self>> {
        Self::new(Constructor::Resized { lb, extent, of: of.clone() })
    }

    /// Builds any type, in time proportional to the number of arguments.
    pub fn new(constructor: Constructor) -> Result<Arc<Self>> {
        Self::build(constructor, BoundsRule::Standard, false).map(Arc::new)
    }

    #[inline]
    pub(crate) fn build(
        constructor: Constructor,
        rule: BoundsRule,
        large_counts: bool,
    ) -> Result<Self> {
        let depth =
            constructor.levels() + constructor.inner().map(|of| of.depth).max().unwrap_or(0);
        if depth > MAX_NESTING {
            return Err(Error::TooDeep);
        }
        let mut map = constructor.type_map()?;
        let (lb, extent) = map.settle(rule, constructor.mixes_types())?;
        let dense_limit = match map.layout.size {
            _ if !map.layout.is_run() => 0,
            size if size == 0 || size as isize == extent => usize::MAX,
            _ => 1,
        };
        let signature = Signature::of(&constructor);
        Ok(Self { map, lb, extent, dense_limit, signature, constructor, rule, large_counts, depth })
    }

    /// The call that made this type.
    pub fn constructor(&self) -> &Constructor {
        &self.constructor
    }

    /// Whether that call was a large-count (`_c`) form.
    pub fn has_large_counts(&self) -> bool {
        self.large_counts
    }

    /// Which named type this is, if any.
    #[inline]
    pub fn as_predefined(&self) -> Option<Predefined> {
        match self.constructor {
            Constructor::Named(named) => Some(named),
            _ => None,
        }
    }

    /// Bytes of data in one item.
    #[inline]
    pub fn size(&self) -> usize {
        self.map.layout.size
    }

    /// The lower bound.
    #[inline]
    pub fn lb(&self) -> isize {
        self.lb
    }

    /// The distance from one item to the next; it may be zero or negative.
    #[inline]
    pub fn extent(&self) -> isize {
        self.extent
    }

    /// The displacement of the lowest byte of data.
    pub fn true_lb(&self) -> isize {
        self.map.bounds.data.map_or(0, |(low, _)| low)
    }

    /// The distance from the lowest byte of data to just past the highest.
    pub fn true_extent(&self) -> isize {
        self.map.bounds.data.map_or(0, |(low, high)| high - low)
    }

    /// The displacements from the lowest byte of `count` items to just past the highest, or `None`
    /// if they overflow.
    pub fn span(&self, count: usize) -> Option<std::ops::Range<isize>> {
        let (Some((low, high)), Some(last)) = (self.map.bounds.data, count.checked_sub(1)) else {
            return Some(0..0);
        };
        let reach = self.extent.checked_mul(last.try_into().ok()?)?;
        Some(low.checked_add(reach.min(0))?..high.checked_add(reach.max(0))?)
    }

    /// About how many runs one item has, if its bytes come in the order of their addresses, each once.
    pub fn ascending_runs(&self) -> Option<usize> {
        let survey = self.map.layout.survey();
        survey.ascends.then_some(survey.runs)
    }

    /// Where the data starts, if `count` items are one run of bytes in type-map order.
    #[inline]
    pub fn dense_offset(&self, count: usize) -> Option<isize> {
        (count <= self.dense_limit).then_some(self.map.layout.offset)
    }
}

/// Shallow, because a type that shares inner types can be exponentially long when written out.
impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_predefined() {
            Some(named) => f.write_str(named.name()),
            None => {
                write!(f, "{:?}(size {}, extent {})", self.combiner(), self.size(), self.extent)
            }
        }
    }
}
