//! The sequence of element types in a datatype, without their places.
//!
//! Only a struct brings different types together. Every other constructor repeats what it was
//! given, so a signature is stored as one period, and the type's size says how often it repeats.

use std::sync::Arc;

use crate::predefined::Kind;
use crate::{Constructor, Datatype, Predefined};

#[derive(Clone)]
pub(crate) struct Signature {
    pub basis: Basis,
    period: Period,
}

/// The one thing a type is built from, which is what a predefined operator needs to know.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(crate) enum Basis {
    Named(Predefined),
    UnnamedPair(Predefined, Predefined),
    Mixed,
}

#[derive(Clone)]
struct Period {
    total: Tally,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Element(Predefined),
    Fields(Arc<[Field]>),
}

struct Field {
    /// Everything in the period before this field.
    before: Tally,
    repeats: usize,
    period: Period,
}

/// Measures of a sequence of elements that add up when sequences are joined.
#[derive(Clone, Copy)]
struct Tally {
    bytes: usize,
    elements: usize,
    external_bytes: usize,
    /// The elements as digits of a number in base `BASE`, modulo `PRIME`.
    hash: u64,
    /// `BASE` to the power of `elements`.
    weight: u64,
    /// Holds `MPI_BYTE` or `MPI_PACKED`, which programs match with anything.
    untyped: bool,
}

impl Datatype {
    /// The one predefined type that this is built from; a pair type counts as one.
    #[inline]
    pub fn uniform(&self) -> Option<Predefined> {
        match self.signature.basis {
            Basis::Named(named) => Some(named),
            _ => None,
        }
    }

    /// Basic elements in the first `bytes` packed bytes, or `None` if they end inside one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        let whole = self.signature.period.prefix(bytes, |tally| tally.bytes);
        (whole.bytes == bytes).then_some(whole.elements)
    }

    /// Packed bytes that the first `elements` basic elements take, if there can be so many.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        let whole = self.signature.period.prefix(elements, |tally| tally.elements);
        (whole.elements == elements && whole.bytes <= isize::MAX as usize).then_some(whole.bytes)
    }

    /// Bytes of one item in the external32 representation.
    pub fn external32_size(&self) -> usize {
        self.signature.period.prefix(self.size(), |tally| tally.bytes).external_bytes
    }

    /// A hash of the type signature of the whole elements in the first `bytes` packed bytes of any
    /// number of items, the same for all ways to describe it. Types that are stored alike, such as
    /// `MPI_INT` and `MPI_INT32_T`, hash alike. There is none for data that holds `MPI_BYTE` or
    /// `MPI_PACKED`, which may stand for anything.
    pub fn prefix_hash(&self, bytes: usize) -> Option<u64> {
        let period = &self.signature.period;
        (!period.total.untyped).then(|| period.prefix(bytes, |tally| tally.bytes).hash)
    }

    /// Visits the basic elements of `count` items in order, as (type, how many in a row).
    pub fn element_runs<E>(
        &self,
        count: usize,
        mut visit: impl FnMut(Predefined, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        self.signature.period.visit(self.periods() * count, &mut visit)
    }

    fn periods(&self) -> usize {
        self.size().checked_div(self.signature.period.total.bytes).unwrap_or(0)
    }
}

impl Signature {
    /// The constructor has already been checked, so no size overflows.
    pub fn of(constructor: &Constructor) -> Self {
        match constructor {
            Constructor::Struct(fields) => {
                let filled =
                    || fields.iter().filter(|(length, _, of)| *length > 0 && of.size() > 0);
                let mut bases = filled().map(|field| field.2.signature.basis);
                let Some(first) = bases.next() else {
                    let basis =
                        fields.first().map_or(Basis::Mixed, |field| field.2.signature.basis);
                    return Self { basis, period: Period::join([]) };
                };
                if let (true, Some(field)) = (bases.all(|basis| basis == first), filled().next())
                    && first != Basis::Mixed
                {
                    return field.2.signature.clone();
                }
                let parts = filled()
                    .map(|(length, _, of)| (length * of.periods(), of.signature.period.clone()));
                Self { basis: Basis::Mixed, period: Period::join(parts) }
            }
            &Constructor::ValueIndex { value, index } => {
                Self { basis: Basis::UnnamedPair(value, index), period: Period::pair(value, index) }
            }
            _ => match (constructor.single_element(), constructor.inner().next()) {
                (Some(named), _) => {
                    Self { basis: Basis::Named(named), period: Period::named(named) }
                }
                (_, Some(of)) => of.signature.clone(),
                _ => Self { basis: Basis::Mixed, period: Period::join([]) },
            },
        }
    }
}

impl Period {
    fn named(named: Predefined) -> Self {
        match (named.kind(), named.scalar()) {
            (Kind::Pair(value, index), _) => Self::pair(value, index),
            (_, None) => Self::join([]),
            (kind, Some(scalar)) => {
                let total = Tally {
                    bytes: named.size(),
                    elements: 1,
                    external_bytes: named.external32_size(),
                    hash: 2 * (scalar as u64 + 1) + u64::from(matches!(kind, Kind::Complex(_))),
                    weight: BASE,
                    untyped: matches!(named, Predefined::Byte | Predefined::Packed),
                };
                Self { total, body: Body::Element(named) }
            }
        }
    }

    fn pair(value: Predefined, index: Predefined) -> Self {
        Self::join([(1, Self::named(value)), (1, Self::named(index))])
    }

    fn join(parts: impl IntoIterator<Item = (usize, Self)>) -> Self {
        let mut total = Tally::EMPTY;
        let place = |(repeats, period): (usize, Self)| {
            let before = total;
            total = total.then(period.total.times(repeats));
            Field { before, repeats, period }
        };
        let body = Body::Fields(parts.into_iter().map(place).collect());
        Self { total, body }
    }

    /// The longest sequence of whole elements, from the start of endless repeats of this period,
    /// whose `measure` is at most `limit`.
    fn prefix(&self, limit: usize, measure: fn(&Tally) -> usize) -> Tally {
        let Some(repeats) = limit.checked_div(measure(&self.total)) else { return Tally::EMPTY };
        let (whole, rest) = (self.total.times(repeats), limit % measure(&self.total));
        match &self.body {
            Body::Fields(fields) if rest > 0 => {
                let field =
                    &fields[fields.partition_point(|field| measure(&field.before) <= rest) - 1];
                whole
                    .then(field.before)
                    .then(field.period.prefix(rest - measure(&field.before), measure))
            }
            _ => whole,
        }
    }

    fn visit<E>(
        &self,
        repeats: usize,
        visit: &mut impl FnMut(Predefined, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        match &self.body {
            _ if repeats == 0 => Ok(()),
            Body::Element(named) => visit(*named, repeats),
            Body::Fields(fields) => (0..repeats)
                .flat_map(|_| fields.iter())
                .try_for_each(|field| field.period.visit(field.repeats, visit)),
        }
    }
}

const PRIME: u64 = (1 << 61) - 1;
const BASE: u64 = 0x0b5a_d4ec_eda1_ce2b;

impl Tally {
    const EMPTY: Self =
        Self { bytes: 0, elements: 0, external_bytes: 0, hash: 0, weight: 1, untyped: false };

    fn then(self, next: Self) -> Self {
        let multiply_add = |a: u64, b: u64, c: u64| {
            ((u128::from(a) * u128::from(b) + u128::from(c)) % u128::from(PRIME)) as u64
        };
        Self {
            bytes: self.bytes.saturating_add(next.bytes),
            elements: self.elements.saturating_add(next.elements),
            external_bytes: self.external_bytes.saturating_add(next.external_bytes),
            hash: multiply_add(self.hash, next.weight, next.hash),
            weight: multiply_add(self.weight, next.weight, 0),
            untyped: self.untyped || next.untyped,
        }
    }

    fn times(mut self, mut count: usize) -> Self {
        let mut total = Self::EMPTY;
        while count > 0 {
            if count % 2 == 1 {
                total = total.then(self);
            }
            (self, count) = (self.then(self), count / 2);
        }
        total
    }
}
