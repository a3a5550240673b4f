//! The standard's definitions, applied literally to a written-out type map.

use std::sync::Arc;

use ferry_datatype::{Constructor, Datatype, Distribution, Order, Predefined, Share, Slice, Unit};
use proptest::prelude::*;

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub entries: Vec<(Predefined, isize)>,
    /// Where inner types end with their padding, which outer types keep.
    ends: Vec<isize>,
}

impl Model {
    pub fn of(datatype: &Datatype) -> Self {
        let mut model = Self::default();
        match datatype.constructor() {
            Constructor::Named(Predefined::ShortInt) => {
                model.entries = vec![(Predefined::Short, 0), (Predefined::Int, 4)];
            }
            Constructor::Named(named) => model.entries.push((*named, 0)),
            Constructor::Dup(of) => return Self::of(of),
            Constructor::Contiguous { count, of } => model.place(of, Unit::Bytes, [(*count, 0)]),
            Constructor::Vector { count, length, stride, unit, of } => {
                model.place(of, *unit, (0..*count as isize).map(|index| (*length, index * stride)));
            }
            Constructor::Indexed { blocks, unit, of } => {
                model.place(of, *unit, blocks.iter().copied())
            }
            Constructor::IndexedBlock { length, displacements, unit, of } => {
                model.place(of, *unit, displacements.iter().map(|at| (*length, *at)));
            }
            Constructor::Struct(fields) => {
                fields
                    .iter()
                    .for_each(|(length, at, of)| model.place(of, Unit::Bytes, [(*length, *at)]));
            }
            Constructor::Resized { lb, extent, of } => return Self::of(of).resized(*lb, *extent),
            Constructor::Subarray { slices, order, of } => {
                let sizes: Vec<_> = slices.iter().map(|slice| slice.size).collect();
                return Self::array(of, &sizes, *order, |dimension, index| {
                    let Slice { start, subsize, .. } = slices[dimension];
                    (start..start + subsize).contains(&index)
                });
            }
            Constructor::Darray { rank, shares, order, of } => {
                let sizes: Vec<_> = shares.iter().map(|share| share.size).collect();
                return Self::array(of, &sizes, *order, |dimension, index| {
                    let share = shares[dimension];
                    let block = match (share.block, share.distribution) {
                        (Some(block), _) => block as usize,
                        (None, Distribution::Cyclic) => 1,
                        (None, _) => share.size.div_ceil(share.processes),
                    };
                    let later: usize =
                        shares[dimension + 1..].iter().map(|share| share.processes).product();
                    index / block % share.processes == rank / later % share.processes
                });
            }
            other => panic!("the strategy does not make {other:?}"),
        }
        if !model.entries.is_empty() && model.places_of(Predefined::Ub).next().is_none() {
            model.ends = vec![model.lb() + model.extent()];
        }
        model
    }

    fn place(
        &mut self,
        of: &Datatype,
        unit: Unit,
        blocks: impl IntoIterator<Item = (usize, isize)>,
    ) {
        let inner = Self::of(of);
        let extent = inner.extent();
        for (length, at) in blocks {
            for index in 0..length as isize {
                let shift = index * extent + if unit == Unit::Items { at * extent } else { at };
                self.entries.extend(inner.entries.iter().map(|(named, at)| (*named, at + shift)));
                self.ends.extend(inner.ends.iter().map(|end| end + shift));
            }
        }
    }

    fn array(
        of: &Datatype,
        sizes: &[usize],
        order: Order,
        takes: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let mut fastest_first: Vec<_> = (0..sizes.len()).collect();
        if order == Order::C {
            fastest_first.reverse();
        }
        let total: usize = sizes.iter().product();
        let taken = (0..total).filter(|&position| {
            let mut rest = position;
            fastest_first.iter().all(|&dimension| {
                let index = rest % sizes[dimension];
                rest /= sizes[dimension];
                takes(dimension, index)
            })
        });
        let mut model = Self::default();
        model.place(of, Unit::Items, taken.map(|position| (1, position as isize)));
        model.resized(0, total as isize * Self::of(of).extent())
    }

    fn resized(mut self, lb: isize, extent: isize) -> Self {
        self.entries.retain(|(named, _)| named.size() > 0);
        self.entries.extend([(Predefined::Lb, lb), (Predefined::Ub, lb + extent)]);
        self
    }

    fn places_of(&self, marker: Predefined) -> impl Iterator<Item = isize> {
        self.entries.iter().filter(move |entry| entry.0 == marker).map(|entry| entry.1)
    }

    pub fn lb(&self) -> isize {
        let lowest = self.entries.iter().map(|entry| entry.1).min();
        self.places_of(Predefined::Lb).min().or(lowest).unwrap_or(0)
    }

    pub fn extent(&self) -> isize {
        if let Some(ub) = self.places_of(Predefined::Ub).max() {
            return ub - self.lb();
        }
        let ends = self.entries.iter().map(|(named, at)| at + named.size() as isize);
        let extent = ends.chain(self.ends.iter().copied()).max().unwrap_or(0) - self.lb();
        let alignment = self.elements().map(Predefined::size).max().unwrap_or(1) as isize;
        (extent..).find(|padded| padded % alignment == 0).unwrap()
    }

    pub fn elements(&self) -> impl Iterator<Item = Predefined> + Clone {
        self.entries.iter().map(|entry| entry.0).filter(|named| named.size() > 0)
    }

    /// The displacement of each packed byte of `count` items.
    pub fn bytes(&self, count: usize) -> Vec<isize> {
        let extent = self.extent();
        let one = self.entries.iter().flat_map(|(named, at)| *at..at + named.size() as isize);
        (0..count as isize)
            .flat_map(|index| one.clone().map(move |at| at + index * extent))
            .collect()
    }
}

pub fn datatypes() -> impl Strategy<Value = Arc<Datatype>> {
    use Predefined::*;
    let leaves =
        prop::sample::select(&[Char, Char, Short, Int, Int, Double, Double, ShortInt, Lb, Ub][..]);
    leaves
        .prop_map(|named| Datatype::predefined(named).clone())
        .prop_recursive(4, 24, 3, |of| {
            constructors(of).prop_map(|call| Datatype::new(call).unwrap())
        })
        .prop_filter("small enough to write out", |datatype| {
            datatype.size() < 4000 && datatype.extent().abs() + datatype.true_extent() < 200_000
        })
}

fn constructors(of: BoxedStrategy<Arc<Datatype>>) -> impl Strategy<Value = Constructor> {
    use Constructor::*;
    use prop::collection::vec;
    let unit = || prop_oneof![Just(Unit::Items), Just(Unit::Bytes)];
    let order = || prop_oneof![Just(Order::C), Just(Order::Fortran)];
    let length = || prop_oneof![3 => Just(1), 2 => 0..4usize];
    let distance = || prop_oneof![Just(2), -3..9isize, -20..40isize];
    let slice = (0..3usize, 0..3usize, 0..2usize).prop_map(|(start, subsize, rest)| Slice {
        size: (start + subsize + rest).max(1),
        subsize,
        start,
    });
    let share = (1..8usize, 1..4usize, 0..4, 1..4).prop_map(|(size, processes, kind, block)| {
        let (distribution, block) = match kind {
            0 => (Distribution::Block, None),
            1 => (Distribution::Block, Some(size.div_ceil(processes) as i32 + block - 1)),
            2 => (Distribution::Cyclic, None),
            _ => (Distribution::Cyclic, Some(block)),
        };
        Share { size, distribution, block, processes }
    });
    prop_oneof![
        of.clone().prop_map(Dup),
        (0..4usize, of.clone()).prop_map(|(count, of)| Contiguous { count, of }),
        (prop_oneof![4 => 0..4usize, 1 => 8..40usize], length(), distance(), unit(), of.clone())
            .prop_map(|(count, length, stride, unit, of)| Vector {
                count,
                length,
                stride,
                unit,
                of
            }),
        (vec((length(), distance()), 0..5), unit(), of.clone())
            .prop_map(|(blocks, unit, of)| Indexed { blocks, unit, of }),
        (length(), vec(distance(), 0..5), unit(), of.clone()).prop_map(
            |(length, displacements, unit, of)| IndexedBlock { length, displacements, unit, of }
        ),
        vec((length(), distance(), of.clone()), 0..4).prop_map(Struct),
        (distance(), distance(), of.clone()).prop_map(|(lb, extent, of)| Resized {
            lb,
            extent,
            of
        }),
        (vec(slice, 1..4), order(), of.clone()).prop_map(|(slices, order, of)| Subarray {
            slices,
            order,
            of
        }),
        (0..9usize, vec(share, 1..3), order(), of).prop_map(|(rank, shares, order, of)| {
            let rank = rank % shares.iter().map(|share| share.processes).product::<usize>();
            Darray { rank, shares, order, of }
        }),
    ]
}
