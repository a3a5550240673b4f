//! Groups.

use ferry_engine::{Comparison, Group};

use crate::prelude::*;

pub(crate) fn group_size(call: &mut Call, group: GroupId, size: Out<usize>) -> Result<()> {
    size.set(call.group(group)?.len());
    Ok(())
}

pub(crate) fn group_rank(call: &mut Call, group: GroupId, rank: Out<i32>) -> Result<()> {
    rank.set(call.group(group)?.rank_of(call.endpoint.me()).unwrap_or(MPI_UNDEFINED));
    Ok(())
}

pub(crate) fn group_translate_ranks(
    call: &mut Call,
    from: GroupId,
    _: usize,
    ranks: Vec<i32>,
    to: GroupId,
    translated: Array<i32>,
) -> Result<()> {
    let (from, rank_of) = (call.group(from)?, call.group(to)?.index());
    let translate = |rank| match rank {
        MPI_PROC_NULL => Ok(rank),
        _ => Ok(rank_of(from.member(rank)?).unwrap_or(MPI_UNDEFINED)),
    };
    translated.write(ranks.into_iter().map(translate).collect::<Result<Vec<_>>>()?)
}

pub(crate) fn group_compare(
    call: &mut Call,
    a: GroupId,
    b: GroupId,
    result: Out<i32>,
) -> Result<()> {
    result.set(comparison(call.group(a)?.compare(call.group(b)?)));
    Ok(())
}

pub(crate) fn group_union(
    call: &mut Call,
    a: GroupId,
    b: GroupId,
    new: Out<GroupId>,
) -> Result<()> {
    derive(call, new, |call| Ok(call.group(a)?.union(call.group(b)?)))
}

pub(crate) fn group_intersection(
    call: &mut Call,
    a: GroupId,
    b: GroupId,
    new: Out<GroupId>,
) -> Result<()> {
    derive(call, new, |call| Ok(call.group(a)?.intersection(call.group(b)?)))
}

pub(crate) fn group_difference(
    call: &mut Call,
    a: GroupId,
    b: GroupId,
    new: Out<GroupId>,
) -> Result<()> {
    derive(call, new, |call| Ok(call.group(a)?.difference(call.group(b)?)))
}

pub(crate) fn group_incl(
    call: &mut Call,
    group: GroupId,
    _: usize,
    ranks: Vec<i32>,
    new: Out<GroupId>,
) -> Result<()> {
    derive(call, new, |call| call.group(group)?.include(ranks))
}

pub(crate) fn group_excl(
    call: &mut Call,
    group: GroupId,
    _: usize,
    ranks: Vec<i32>,
    new: Out<GroupId>,
) -> Result<()> {
    derive(call, new, |call| {
        call.group(group).and_then(|all| Ok(all.difference(&all.include(ranks)?)))
    })
}

pub(crate) fn group_range_incl(
    call: &mut Call,
    group: GroupId,
    _: usize,
    ranges: Vec<[i32; 3]>,
    new: Out<GroupId>,
) -> Result<()> {
    derive(call, new, |call| call.group(group)?.include_ranges(&ranges))
}

pub(crate) fn group_range_excl(
    call: &mut Call,
    group: GroupId,
    _: usize,
    ranges: Vec<[i32; 3]>,
    new: Out<GroupId>,
) -> Result<()> {
    derive(call, new, |call| {
        call.group(group).and_then(|all| Ok(all.difference(&all.include_ranges(&ranges)?)))
    })
}

pub(crate) fn group_free(call: &mut Call, group: InOut<GroupId>) -> Result<()> {
    call.free_group(group.get()?)?;
    group.set_null();
    Ok(())
}

pub(crate) fn comm_group(call: &mut Call, comm: CommId, new: Out<GroupId>) -> Result<()> {
    derive(call, new, |call| Ok(call.comm(comm)?.local.clone()))
}

pub(crate) fn comm_remote_group(call: &mut Call, comm: CommId, new: Out<GroupId>) -> Result<()> {
    derive(call, new, |call| Ok(call.comm(comm)?.expect_inter(true)?.remote.clone()))
}

pub(super) fn comparison(result: Comparison) -> i32 {
    match result {
        Comparison::Identical => MPI_IDENT,
        Comparison::Congruent => MPI_CONGRUENT,
        Comparison::Similar => MPI_SIMILAR,
        Comparison::Unequal => MPI_UNEQUAL,
    }
}

fn derive(
    call: &mut Call,
    new: Out<GroupId>,
    make: impl FnOnce(&Call) -> Result<Group>,
) -> Result<()> {
    let group = make(call)?;
    new.set(call.add_group(group)?);
    Ok(())
}
