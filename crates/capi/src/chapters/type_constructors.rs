//! Making and freeing datatypes.

use std::sync::Arc;

use ferry_datatype::{
    BoundsRule, Constructor, Datatype, Distribution, Order, Predefined, Share, Slice, TypeClass,
    Unit,
};
use ferry_engine::TypeEntry;

use crate::prelude::*;

pub(crate) fn type_contiguous(
    call: &mut Call,
    count: usize,
    old: TypeId,
    new: Out<TypeId>,
) -> Result<()> {
    derive(call, old, new, |of| Constructor::Contiguous { count, of })
}

pub(crate) fn type_vector(
    call: &mut Call,
    count: usize,
    length: usize,
    stride: isize,
    old: TypeId,
    new: Out<TypeId>,
) -> Result<()> {
    derive(call, old, new, |of| Constructor::Vector {
        count,
        length,
        stride,
        unit: Unit::Items,
        of,
    })
}

pub(crate) fn type_create_hvector(
    call: &mut Call,
    count: usize,
    length: usize,
    stride: isize,
    old: TypeId,
    new: Out<TypeId>,
) -> Result<()> {
    derive(call, old, new, |of| Constructor::Vector {
        count,
        length,
        stride,
        unit: Unit::Bytes,
        of,
    })
}

pub(crate) fn type_indexed(
    call: &mut Call,
    _count: usize,
    lengths: Vec<usize>,
    displacements: Vec<isize>,
    old: TypeId,
    new: Out<TypeId>,
) -> Result<()> {
    let blocks = lengths.into_iter().zip(displacements).collect();
    derive(call, old, new, |of| Constructor::Indexed { blocks, unit: Unit::Items, of })
}

pub(crate) fn type_create_hindexed(
    call: &mut Call,
    _count: usize,
    lengths: Vec<usize>,
    displacements: Vec<isize>,
    old: TypeId,
    new: Out<TypeId>,
) -> Result<()> {
    let blocks = lengths.into_iter().zip(displacements).collect();
    derive(call, old, new, |of| Constructor::Indexed { blocks, unit: Unit::Bytes, of })
}

pub(crate) fn type_create_indexed_block(
    call: &mut Call,
    _count: usize,
    length: usize,
    displacements: Vec<isize>,
    old: TypeId,
    new: Out<TypeId>,
) -> Result<()> {
    derive(call, old, new, |of| Constructor::IndexedBlock {
        length,
        displacements,
        unit: Unit::Items,
        of,
    })
}

pub(crate) fn type_create_hindexed_block(
    call: &mut Call,
    _count: usize,
    length: usize,
    displacements: Vec<isize>,
    old: TypeId,
    new: Out<TypeId>,
) -> Result<()> {
    derive(call, old, new, |of| Constructor::IndexedBlock {
        length,
        displacements,
        unit: Unit::Bytes,
        of,
    })
}

pub(crate) fn type_create_struct(
    call: &mut Call,
    count: usize,
    lengths: Vec<usize>,
    displacements: Vec<isize>,
    types: Vec<TypeId>,
    new: Out<TypeId>,
) -> Result<()> {
    let field = |at: usize| Ok((lengths[at], displacements[at], call.datatype(types[at])?.clone()));
    let fields = (0..count).map(field).collect::<Result<_>>()?;
    create(call, Constructor::Struct(fields), new)
}

pub(crate) fn type_create_subarray(
    call: &mut Call,
    dimensions: usize,
    sizes: Vec<usize>,
    subsizes: Vec<usize>,
    starts: Vec<usize>,
    order: i32,
    old: TypeId,
    new: Out<TypeId>,
) -> Result<()> {
    let slices = (0..dimensions)
        .map(|at| Slice { size: sizes[at], subsize: subsizes[at], start: starts[at] })
        .collect();
    derive(call, old, new, |of| Constructor::Subarray { slices, order: array_order(order), of })
}

pub(crate) fn type_create_darray(
    call: &mut Call,
    size: usize,
    rank: i32,
    dimensions: usize,
    sizes: Vec<usize>,
    distributions: Vec<i32>,
    blocks: Vec<i32>,
    grid: Vec<usize>,
    order: i32,
    old: TypeId,
    new: Out<TypeId>,
) -> Result<()> {
    if grid.iter().try_fold(1usize, |product, &side| product.checked_mul(side)) != Some(size) {
        return fail(ErrorClass::Arg, format!("a grid of {grid:?} does not have {size} processes"));
    }
    let rank = usize::try_from(rank).or_else(|_| fail(ErrorClass::Rank, "rank is negative"))?;
    let default_block = MPI_DISTRIBUTE_DFLT_DARG.on(call.face) as i32;
    let share = |at: usize| Share {
        size: sizes[at],
        distribution: match distributions[at] {
            MPI_DISTRIBUTE_BLOCK => Distribution::Block,
            MPI_DISTRIBUTE_CYCLIC => Distribution::Cyclic,
            _ => Distribution::None,
        },
        block: Some(blocks[at]).filter(|&block| block != default_block),
        processes: grid[at],
    };
    let shares = (0..dimensions).map(share).collect();
    derive(call, old, new, |of| Constructor::Darray { rank, shares, order: array_order(order), of })
}

pub(crate) fn type_create_resized(
    call: &mut Call,
    old: TypeId,
    lb: isize,
    extent: isize,
    new: Out<TypeId>,
) -> Result<()> {
    derive(call, old, new, |of| Constructor::Resized { lb, extent, of })
}

pub(crate) fn type_dup(call: &mut Call, old: TypeId, new: Out<TypeId>) -> Result<()> {
    derive(call, old, new, Constructor::Dup)?;
    let copy = new.get()?;
    if call.type_entry(old)?.is_committed() {
        call.types[copy].commit();
    }
    call.copy_attributes(old, copy).inspect_err(|_| {
        call.free_type(copy);
        new.set_null();
    })
}

pub(crate) fn type_commit(call: &mut Call, datatype: InOut<TypeId>) -> Result<()> {
    call.type_entry_mut(datatype.get()?).map(TypeEntry::commit)
}

pub(crate) fn type_free(call: &mut Call, datatype: InOut<TypeId>) -> Result<()> {
    let id = call.live_type(datatype.get()?)?;
    if call.datatype(id)?.is_permanent() {
        return fail(ErrorClass::Type, "a predefined datatype cannot be freed");
    }
    call.delete_attributes(id)?;
    call.free_type(id);
    datatype.set_null();
    Ok(())
}

pub(crate) fn type_create_f90_integer(call: &mut Call, range: i32, new: Out<TypeId>) -> Result<()> {
    permanent(call, Constructor::F90Integer { range }, new)
}

pub(crate) fn type_create_f90_real(
    call: &mut Call,
    precision: i32,
    range: i32,
    new: Out<TypeId>,
) -> Result<()> {
    permanent(
        call,
        Constructor::F90Real { precision: defined(precision), range: defined(range) },
        new,
    )
}

pub(crate) fn type_create_f90_complex(
    call: &mut Call,
    precision: i32,
    range: i32,
    new: Out<TypeId>,
) -> Result<()> {
    permanent(
        call,
        Constructor::F90Complex { precision: defined(precision), range: defined(range) },
        new,
    )
}

pub(crate) fn type_get_value_index(
    call: &mut Call,
    value: TypeId,
    index: TypeId,
    pair: Out<TypeId>,
) -> Result<()> {
    // The older libraries have no unnamed pairs, and mpi4py, built for them, cannot decode one.
    let makes_pairs = matches!(call.face.flavor, Flavor::Standard);
    let parts = call.datatype(value)?.as_predefined().zip(call.datatype(index)?.as_predefined());
    match parts.map(|(value, index)| (value, index, Predefined::pair_of(value, index))) {
        Some((_, _, Some(named))) => pair.set(TypeId::predefined(named)),
        Some((value, index, None)) if makes_pairs && Predefined::can_pair(value, index) => {
            permanent(call, Constructor::ValueIndex { value, index }, pair)?;
        }
        _ => pair.set_null(),
    }
    Ok(())
}

pub(crate) fn type_match_size(
    _: &mut Call,
    class: i32,
    size: i32,
    found: Out<TypeId>,
) -> Result<()> {
    let class = match class {
        MPI_TYPECLASS_INTEGER => TypeClass::Integer,
        MPI_TYPECLASS_REAL => TypeClass::Real,
        MPI_TYPECLASS_COMPLEX => TypeClass::Complex,
        _ => TypeClass::Logical,
    };
    let Some(named) = Predefined::with_size(class, size as usize) else {
        return fail(ErrorClass::Arg, format!("no type of that class has {size} bytes"));
    };
    found.set(TypeId::predefined(named));
    Ok(())
}

fn derive(
    call: &mut Call,
    old: TypeId,
    new: Out<TypeId>,
    constructor: impl FnOnce(Arc<Datatype>) -> Constructor,
) -> Result<()> {
    let of = call.datatype(old)?.clone();
    create(call, constructor(of), new)
}

fn create(call: &mut Call, constructor: Constructor, new: Out<TypeId>) -> Result<()> {
    let rule = match call.face.flavor {
        Flavor::Standard => BoundsRule::Standard,
        Flavor::Mpich => BoundsRule::Mpich,
        Flavor::OpenMpi => BoundsRule::OpenMpi,
    };
    new.set(call.make_type(constructor, rule, new.is_wide())?);
    Ok(())
}

fn permanent(call: &mut Call, constructor: Constructor, new: Out<TypeId>) -> Result<()> {
    new.set(call.type_handle(Datatype::new(constructor)?)?);
    Ok(())
}

fn array_order(order: i32) -> Order {
    if order == MPI_ORDER_C { Order::C } else { Order::Fortran }
}

fn defined(value: i32) -> Option<i32> {
    (value != MPI_UNDEFINED).then_some(value)
}
