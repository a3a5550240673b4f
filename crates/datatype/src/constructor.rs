//! The ways to make a datatype, as data.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::{self, Order, Share, Slice};
use crate::error::{Error, Result};
use crate::predefined::Kind;
use crate::typemap::TypeMap;
use crate::{Datatype, Predefined};

/// A constructor call with its arguments. `T` is how it refers to the types it builds on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are the standard's arguments")]
pub enum Constructor<T = Arc<Datatype>> {
    /// A predefined type.
    Named(Predefined),
    /// `MPI_Type_dup`
    Dup(T),
    /// `MPI_Type_contiguous`
    Contiguous { count: usize, of: T },
    /// `MPI_Type_vector` and `MPI_Type_create_hvector`
    Vector { count: usize, length: usize, stride: isize, unit: Unit, of: T },
    /// `MPI_Type_indexed` and `MPI_Type_create_hindexed`; a block is (length, displacement).
    Indexed { blocks: Vec<(usize, isize)>, unit: Unit, of: T },
    /// `MPI_Type_create_indexed_block` and `MPI_Type_create_hindexed_block`
    IndexedBlock { length: usize, displacements: Vec<isize>, unit: Unit, of: T },
    /// `MPI_Type_create_struct`; a field is (length, displacement in bytes, type).
    Struct(Vec<(usize, isize, T)>),
    /// `MPI_Type_create_subarray`
    Subarray { slices: Vec<Slice>, order: Order, of: T },
    /// `MPI_Type_create_darray`
    Darray { rank: usize, shares: Vec<Share>, order: Order, of: T },
    /// `MPI_Type_create_resized`
    Resized { lb: isize, extent: isize, of: T },
    /// `MPI_Type_create_f90_integer`
    F90Integer { range: i32 },
    /// `MPI_Type_create_f90_real`; `None` is `MPI_UNDEFINED`.
    F90Real { precision: Option<i32>, range: Option<i32> },
    /// `MPI_Type_create_f90_complex`; `None` is `MPI_UNDEFINED`.
    F90Complex { precision: Option<i32>, range: Option<i32> },
    /// A pair from `MPI_Type_get_value_index` that has no name.
    ValueIndex { value: Predefined, index: Predefined },
}

/// What strides and displacements are measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    /// Extents of the type built on.
    Items,
    /// Bytes.
    Bytes,
}

impl Constructor {
    pub(crate) fn type_map(&self) -> Result<TypeMap> {
        match self {
            Self::Named(named) => named_map(*named),
            Self::Dup(of) => Ok(of.map.clone()),
            Self::Contiguous { count, of } => block(*count, 0, Unit::Bytes, of),
            Self::Vector { count, length, stride, unit, of } => {
                let stride = if *count > 1 { unit.to_bytes(*stride, of)? } else { 0 };
                block(*length, 0, Unit::Bytes, of)?.repeat(*count, stride)
            }
            Self::Indexed { blocks, unit, of } => {
                TypeMap::join(blocks.iter().map(|&(length, at)| block(length, at, *unit, of)))
            }
            Self::IndexedBlock { length, displacements, unit, of } => {
                TypeMap::join(displacements.iter().map(|&at| block(*length, at, *unit, of)))
            }
            Self::Struct(fields) => TypeMap::join(
                fields.iter().map(|(length, at, of)| block(*length, *at, Unit::Bytes, of)),
            ),
            Self::Subarray { slices, order, of } => array::subarray(slices, *order, of),
            Self::Darray { rank, shares, order, of } => array::darray(*rank, shares, *order, of),
            Self::Resized { lb, extent, of } => of.map.clone().resize(*lb, *extent),
            Self::F90Integer { .. } | Self::F90Real { .. } | Self::F90Complex { .. } => {
                named_map(self.single_element().ok_or_else(|| {
                    Error::Argument("no Fortran type has that precision and range".into())
                })?)
            }
            Self::ValueIndex { value, index } if Predefined::can_pair(*value, *index) => {
                pair_map(*value, *index)
            }
            Self::ValueIndex { value, index } => {
                Err(Error::Argument(format!("{} cannot index {}", index.name(), value.name())))
            }
        }
    }

    /// Whether it is a struct whose fields are not all of one type.
    pub(crate) fn mixes_types(&self) -> bool {
        matches!(self, Self::Struct(fields)
            if fields.iter().any(|field| !Arc::ptr_eq(&field.2, &fields[0].2)))
    }
}

impl<T> Constructor<T> {
    /// The types this one builds on, in the order of the arguments.
    pub fn inner(&self) -> impl Iterator<Item = &T> {
        let (one, fields) = match self {
            Self::Dup(of)
            | Self::Contiguous { of, .. }
            | Self::Vector { of, .. }
            | Self::Indexed { of, .. }
            | Self::IndexedBlock { of, .. }
            | Self::Subarray { of, .. }
            | Self::Darray { of, .. }
            | Self::Resized { of, .. } => (Some(of), &[][..]),
            Self::Struct(fields) => (None, &fields[..]),
            _ => (None, &[][..]),
        };
        one.into_iter().chain(fields.iter().map(|field| &field.2))
    }

    /// The same call with each inner type replaced.
    pub(crate) fn map<U>(
        &self,
        mut replace: impl FnMut(&T) -> Result<U>,
    ) -> Result<Constructor<U>> {
        use Constructor::*;
        Ok(match *self {
            Named(named) => Named(named),
            Dup(ref of) => Dup(replace(of)?),
            Contiguous { count, ref of } => Contiguous { count, of: replace(of)? },
            Vector { count, length, stride, unit, ref of } => {
                Vector { count, length, stride, unit, of: replace(of)? }
            }
            Indexed { ref blocks, unit, ref of } => {
                Indexed { blocks: blocks.clone(), unit, of: replace(of)? }
            }
            IndexedBlock { length, ref displacements, unit, ref of } => IndexedBlock {
                length,
                displacements: displacements.clone(),
                unit,
                of: replace(of)?,
            },
            Struct(ref fields) => Struct(
                fields
                    .iter()
                    .map(|(length, at, of)| Ok((*length, *at, replace(of)?)))
                    .collect::<Result<_>>()?,
            ),
            Subarray { ref slices, order, ref of } => {
                Subarray { slices: slices.clone(), order, of: replace(of)? }
            }
            Darray { rank, ref shares, order, ref of } => {
                Darray { rank, shares: shares.clone(), order, of: replace(of)? }
            }
            Resized { lb, extent, ref of } => Resized { lb, extent, of: replace(of)? },
            F90Integer { range } => F90Integer { range },
            F90Real { precision, range } => F90Real { precision, range },
            F90Complex { precision, range } => F90Complex { precision, range },
            ValueIndex { value, index } => ValueIndex { value, index },
        })
    }

    /// How many levels of nesting this call adds.
    pub(crate) fn levels(&self) -> usize {
        match self {
            Self::Subarray { slices, .. } => slices.len(),
            Self::Darray { shares, .. } => shares.len(),
            _ => self.inner().take(1).count(),
        }
    }

    /// The named type that a named or Fortran-kind type is stored as.
    pub(crate) fn single_element(&self) -> Option<Predefined> {
        use Predefined::*;
        const INTEGERS: [(i32, Predefined); 5] =
            [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)];
        /// gfortran's kinds: decimal digits, exponent range, real type, complex type.
        const REALS: [(i32, i32, Predefined, Predefined); 4] = [
            (6, 37, Real4, Complex8),
            (15, 307, Real8, Complex16),
            (18, 4931, LongDouble, CLongDoubleComplex),
            (33, 4931, Real16, Complex32),
        ];
        let real_kind = |precision: Option<i32>, range: Option<i32>| {
            precision.or(range)?;
            REALS.into_iter().find(|kind| precision <= Some(kind.0) && range <= Some(kind.1))
        };
        match *self {
            Self::Named(named) => Some(named),
            Self::F90Integer { range } => {
                INTEGERS.into_iter().find(|kind| range <= kind.0).map(|kind| kind.1)
            }
            Self::F90Real { precision, range } => real_kind(precision, range).map(|kind| kind.2),
            Self::F90Complex { precision, range } => real_kind(precision, range).map(|kind| kind.3),
            _ => None,
        }
    }
}

impl Unit {
    fn to_bytes(self, distance: isize, of: &Datatype) -> Result<isize> {
        match self {
            Self::Items => distance.checked_mul(of.extent()).ok_or(Error::Overflow),
            Self::Bytes => Ok(distance),
        }
    }
}

fn block(length: usize, at: isize, unit: Unit, of: &Datatype) -> Result<TypeMap> {
    // Programs leave the displacement of an empty block uninitialised.
    let at = if length == 0 { 0 } else { unit.to_bytes(at, of)? };
    of.map.repeat(length, of.extent())?.shift(at)
}

fn named_map(named: Predefined) -> Result<TypeMap> {
    match (named.kind(), named.scalar()) {
        (Kind::Pair(value, index), _) => pair_map(value, index),
        (_, Some(scalar)) => Ok(TypeMap::element(named.size(), scalar.size())),
        _ if named == Predefined::Lb => Ok(TypeMap::marker(Some(0), None)),
        _ => Ok(TypeMap::marker(None, Some(0))),
    }
}

/// The layout a C compiler gives `struct { value; index; }`.
fn pair_map(value: Predefined, index: Predefined) -> Result<TypeMap> {
    let second = named_map(index)?;
    let at = value.size().next_multiple_of(second.alignment());
    TypeMap::join([named_map(value), second.shift(at as isize)])
}
