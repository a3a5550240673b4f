//! Sizes, bounds, names and decoding of datatypes; addresses; counts in a status.

use ferry_datatype::{Combiner, Contents, Distribution, Integer, Order, Predefined};

use crate::glance::Topic;
use crate::prelude::*;

#[inline(always)]
pub(crate) fn type_size(call: &mut Call, datatype: TypeId, size: Out<usize>) -> Result<()> {
    size.set(post_size(call, datatype)?);
    Ok(())
}

/// The size of a datatype, which the next query then finds at a glance.
#[inline(always)]
pub(super) fn post_size(call: &mut Call, datatype: TypeId) -> Result<usize> {
    // A freed handle that still leads to a type may be given out again before that type is freed.
    let datatype = call.live_type(datatype)?;
    let (face, found) = (call.face, &mut call.types[datatype]);
    let size = found.datatype.size();
    Topic::Bytes.post(face, datatype.object(), size, &mut found.posted_size);
    Ok(size)
}

#[inline(always)]
pub(crate) fn type_get_extent(
    call: &mut Call,
    datatype: TypeId,
    lb: Out<isize>,
    extent: Out<isize>,
) -> Result<()> {
    type_lb(call, datatype, lb)?;
    type_extent(call, datatype, extent)
}

#[inline(always)]
pub(crate) fn type_get_true_extent(
    call: &mut Call,
    datatype: TypeId,
    lb: Out<isize>,
    extent: Out<isize>,
) -> Result<()> {
    let datatype = call.datatype(datatype)?;
    lb.set(datatype.true_lb());
    extent.set(datatype.true_extent());
    Ok(())
}

pub(crate) fn type_extent(call: &mut Call, datatype: TypeId, extent: Out<isize>) -> Result<()> {
    extent.set(call.datatype(datatype)?.extent());
    Ok(())
}

pub(crate) fn type_lb(call: &mut Call, datatype: TypeId, lb: Out<isize>) -> Result<()> {
    lb.set(call.datatype(datatype)?.lb());
    Ok(())
}

pub(crate) fn type_ub(call: &mut Call, datatype: TypeId, ub: Out<isize>) -> Result<()> {
    let datatype = call.datatype(datatype)?;
    ub.set(datatype.lb() + datatype.extent());
    Ok(())
}

pub(crate) fn type_set_name(call: &mut Call, datatype: TypeId, name: String) -> Result<()> {
    call.type_entry_mut(datatype)?.name = Some(name.trim_end_matches(' ').into());
    Ok(())
}

pub(crate) fn type_get_name(
    call: &mut Call,
    datatype: Option<TypeId>,
    name: TextOut,
    length: Out<usize>,
) -> Result<()> {
    let text = match datatype.map(|id| call.type_entry(id)).transpose()? {
        Some(entry) => {
            entry.name.as_deref().or(entry.datatype.as_predefined().map(Predefined::name))
        }
        None => Some("MPI_DATATYPE_NULL"),
    };
    length.set(name.set(text.unwrap_or_default())?);
    Ok(())
}

pub(crate) fn type_get_envelope(
    call: &mut Call,
    datatype: TypeId,
    integers: Out<usize>,
    addresses: Out<usize>,
    large_counts: Option<Out<usize>>,
    datatypes: Out<usize>,
    combiner: Out<i32>,
) -> Result<()> {
    let contents = contents_of(call, datatype, combiner.is_wide())?;
    integers.set(contents.integers.len());
    addresses.set(contents.addresses.len());
    large_counts.inspect(|count| count.set(contents.large_counts.len()));
    datatypes.set(contents.datatypes.len());
    combiner.set(combiner_constant(call.datatype(datatype)?.combiner()));
    Ok(())
}

pub(crate) fn type_get_contents(
    call: &mut Call,
    datatype: TypeId,
    max_integers: usize,
    max_addresses: usize,
    max_large_counts: usize,
    max_datatypes: usize,
    integers: Array<i32>,
    addresses: Array<isize>,
    large_counts: Array<isize>,
    datatypes: Array<TypeId>,
) -> Result<()> {
    if let Some(named) = call.datatype(datatype)?.as_predefined() {
        return fail(ErrorClass::Type, format!("{} was not made by a constructor", named.name()));
    }
    let contents = contents_of(call, datatype, max_large_counts > 0)?;
    for (name, room, needed) in [
        ("integers", max_integers, contents.integers.len()),
        ("addresses", max_addresses, contents.addresses.len()),
        ("large_counts", max_large_counts, contents.large_counts.len()),
        ("datatypes", max_datatypes, contents.datatypes.len()),
    ] {
        if room < needed {
            return fail(
                ErrorClass::Arg,
                format!("max_{name} is {room}, but the datatype has {needed}"),
            );
        }
    }
    integers.write(contents.integers.into_iter().map(|integer| on_face(call.face, integer)))?;
    addresses.write(contents.addresses)?;
    large_counts.write(contents.large_counts.into_iter().map(|count| count as isize))?;
    let handles = contents.datatypes.into_iter().map(|inner| call.type_handle(inner));
    datatypes.write(handles.collect::<Result<Vec<_>>>()?)
}

pub(crate) fn get_address(_: &Face, location: Address, address: Out<isize>) -> Result<()> {
    address.set(location.pointer() as isize);
    Ok(())
}

pub(crate) fn aint_add(args: Args) -> Word {
    args.words[0].wrapping_add(args.words[1])
}

pub(crate) fn aint_diff(args: Args) -> Word {
    args.words[0].wrapping_sub(args.words[1])
}

pub(crate) fn get_elements(
    call: &mut Call,
    status: Status,
    datatype: TypeId,
    count: Out<usize>,
) -> Result<()> {
    count.set_or_undefined(call.datatype(datatype)?.elements_in(status.bytes));
    Ok(())
}

fn contents_of(call: &Call, datatype: TypeId, takes_large_counts: bool) -> Result<Contents> {
    let datatype = call.datatype(datatype)?;
    if datatype.has_large_counts() && !takes_large_counts {
        return fail(
            ErrorClass::Type,
            "the datatype was made with large counts, so only the _c form can decode it",
        );
    }
    Ok(datatype.contents())
}

fn on_face(face: &Face, integer: Integer) -> i32 {
    let (family, constant) = match integer {
        Integer::Number(number) => return number as i32,
        Integer::Undefined => return MPI_UNDEFINED,
        Integer::DefaultBlock => return MPI_DISTRIBUTE_DFLT_DARG.on(face) as i32,
        Integer::Order(Order::C) => (&family::ORDER, MPI_ORDER_C),
        Integer::Order(Order::Fortran) => (&family::ORDER, MPI_ORDER_FORTRAN),
        Integer::Distribution(Distribution::None) => (&family::DISTRIBUTION, MPI_DISTRIBUTE_NONE),
        Integer::Distribution(Distribution::Block) => (&family::DISTRIBUTION, MPI_DISTRIBUTE_BLOCK),
        Integer::Distribution(Distribution::Cyclic) => {
            (&family::DISTRIBUTION, MPI_DISTRIBUTE_CYCLIC)
        }
    };
    family.to_face(face, constant).unwrap_or(constant)
}

fn combiner_constant(combiner: Combiner) -> i32 {
    match combiner {
        Combiner::Named => MPI_COMBINER_NAMED,
        Combiner::Dup => MPI_COMBINER_DUP,
        Combiner::Contiguous => MPI_COMBINER_CONTIGUOUS,
        Combiner::Vector => MPI_COMBINER_VECTOR,
        Combiner::Hvector => MPI_COMBINER_HVECTOR,
        Combiner::Indexed => MPI_COMBINER_INDEXED,
        Combiner::Hindexed => MPI_COMBINER_HINDEXED,
        Combiner::IndexedBlock => MPI_COMBINER_INDEXED_BLOCK,
        Combiner::HindexedBlock => MPI_COMBINER_HINDEXED_BLOCK,
        Combiner::Struct => MPI_COMBINER_STRUCT,
        Combiner::Subarray => MPI_COMBINER_SUBARRAY,
        Combiner::Darray => MPI_COMBINER_DARRAY,
        Combiner::F90Real => MPI_COMBINER_F90_REAL,
        Combiner::F90Complex => MPI_COMBINER_F90_COMPLEX,
        Combiner::F90Integer => MPI_COMBINER_F90_INTEGER,
        Combiner::Resized => MPI_COMBINER_RESIZED,
        Combiner::ValueIndex => MPI_COMBINER_VALUE_INDEX,
    }
}
