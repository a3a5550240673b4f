//! Decoding, as `MPI_Type_get_envelope` and `MPI_Type_get_contents` lay it out.

use std::sync::Arc;

use crate::array::grid_size;
use crate::{Constructor, Datatype, Distribution, Order, Unit};

/// Which call made a datatype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are the standard's MPI_COMBINER_ names")]
pub enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    F90Real,
    F90Complex,
    F90Integer,
    Resized,
    ValueIndex,
}

/// An `int` argument. All but plain numbers are constants that differ between ABIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integer {
    /// A plain number.
    Number(i64),
    /// An `MPI_ORDER_` constant.
    Order(Order),
    /// An `MPI_DISTRIBUTE_` constant.
    Distribution(Distribution),
    /// `MPI_DISTRIBUTE_DFLT_DARG`
    DefaultBlock,
    /// `MPI_UNDEFINED`
    Undefined,
}

/// The arguments of a constructor, sorted into the standard's four arrays.
#[derive(Debug, Default)]
pub struct Contents {
    /// `array_of_integers`
    pub integers: Vec<Integer>,
    /// `array_of_addresses`
    pub addresses: Vec<isize>,
    /// `array_of_large_counts`; empty unless a large-count call made the type.
    pub large_counts: Vec<i64>,
    /// `array_of_datatypes`
    pub datatypes: Vec<Arc<Datatype>>,
}

impl Datatype {
    /// Which call made this type.
    pub fn combiner(&self) -> Combiner {
        match self.constructor() {
            Constructor::Named(_) => Combiner::Named,
            Constructor::Dup(_) => Combiner::Dup,
            Constructor::Contiguous { .. } => Combiner::Contiguous,
            Constructor::Vector { unit: Unit::Items, .. } => Combiner::Vector,
            Constructor::Vector { .. } => Combiner::Hvector,
            Constructor::Indexed { unit: Unit::Items, .. } => Combiner::Indexed,
            Constructor::Indexed { .. } => Combiner::Hindexed,
            Constructor::IndexedBlock { unit: Unit::Items, .. } => Combiner::IndexedBlock,
            Constructor::IndexedBlock { .. } => Combiner::HindexedBlock,
            Constructor::Struct(_) => Combiner::Struct,
            Constructor::Subarray { .. } => Combiner::Subarray,
            Constructor::Darray { .. } => Combiner::Darray,
            Constructor::Resized { .. } => Combiner::Resized,
            Constructor::F90Integer { .. } => Combiner::F90Integer,
            Constructor::F90Real { .. } => Combiner::F90Real,
            Constructor::F90Complex { .. } => Combiner::F90Complex,
            Constructor::ValueIndex { .. } => Combiner::ValueIndex,
        }
    }

    /// Whether MPI counts this type as predefined, named or not, so that it is never freed.
    pub fn is_permanent(&self) -> bool {
        use Combiner::*;
        matches!(self.combiner(), Named | F90Integer | F90Real | F90Complex | ValueIndex)
    }

    /// The arguments of that call.
    pub fn contents(&self) -> Contents {
        let datatypes = self.constructor().inner().cloned().collect();
        let contents = Contents { datatypes, ..Contents::default() };
        let mut out = Sorter { contents, large: self.has_large_counts() };
        match *self.constructor() {
            Constructor::Named(_) | Constructor::Dup(_) => {}
            Constructor::Contiguous { count, .. } => out.counts([count]),
            Constructor::Vector { count, length, stride, unit, .. } => {
                out.counts([count, length]);
                out.distances(unit, [stride]);
            }
            Constructor::Indexed { ref blocks, unit, .. } => {
                out.counts([blocks.len()]);
                out.counts(blocks.iter().map(|block| block.0));
                out.distances(unit, blocks.iter().map(|block| block.1));
            }
            Constructor::IndexedBlock { length, ref displacements, unit, .. } => {
                out.counts([displacements.len(), length]);
                out.distances(unit, displacements.iter().copied());
            }
            Constructor::Struct(ref fields) => {
                out.counts([fields.len()]);
                out.counts(fields.iter().map(|field| field.0));
                out.distances(Unit::Bytes, fields.iter().map(|field| field.1));
            }
            Constructor::Subarray { ref slices, order, .. } => {
                out.integers([number(slices.len())]);
                out.counts(slices.iter().map(|slice| slice.size));
                out.counts(slices.iter().map(|slice| slice.subsize));
                out.counts(slices.iter().map(|slice| slice.start));
                out.integers([Integer::Order(order)]);
            }
            Constructor::Darray { rank, ref shares, order, .. } => {
                out.integers([grid_size(shares).unwrap_or(0), rank, shares.len()].map(number));
                out.counts(shares.iter().map(|share| share.size));
                out.integers(shares.iter().map(|share| Integer::Distribution(share.distribution)));
                out.integers(shares.iter().map(|share| given(share.block, Integer::DefaultBlock)));
                out.integers(shares.iter().map(|share| number(share.processes)));
                out.integers([Integer::Order(order)]);
            }
            Constructor::Resized { lb, extent, .. } => out.distances(Unit::Bytes, [lb, extent]),
            Constructor::F90Integer { range } => out.integers([Integer::Number(range.into())]),
            Constructor::F90Real { precision, range }
            | Constructor::F90Complex { precision, range } => {
                out.integers([precision, range].map(|value| given(value, Integer::Undefined)));
            }
            Constructor::ValueIndex { value, index } => {
                out.contents.datatypes.extend([value, index].map(Self::predefined).map(Arc::clone));
            }
        }
        out.contents
    }
}

/// Puts each argument in the array that its C type calls for.
struct Sorter {
    contents: Contents,
    large: bool,
}

impl Sorter {
    fn integers(&mut self, values: impl IntoIterator<Item = Integer>) {
        self.contents.integers.extend(values);
    }

    fn counts(&mut self, values: impl IntoIterator<Item = usize>) {
        self.distances(Unit::Items, values.into_iter().map(|value| value as isize));
    }

    fn distances(&mut self, unit: Unit, values: impl IntoIterator<Item = isize>) {
        let values = values.into_iter();
        match unit {
            _ if self.large => self.contents.large_counts.extend(values.map(|value| value as i64)),
            Unit::Items => self.integers(values.map(|value| Integer::Number(value as i64))),
            Unit::Bytes => self.contents.addresses.extend(values),
        }
    }
}

fn number(value: usize) -> Integer {
    Integer::Number(value as i64)
}

fn given(value: Option<i32>, absent: Integer) -> Integer {
    value.map_or(absent, |value| Integer::Number(value.into()))
}
