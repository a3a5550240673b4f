//! Communicators.

use ferry_engine::BufferScope;
use ferry_engine::{Collective, Resource, Split};

use super::groups::comparison;
use crate::glance::Topic;
use crate::objects::infos;
use crate::prelude::*;

#[inline(always)]
pub(crate) fn comm_rank(call: &mut Call, comm: CommId, rank: Out<i32>) -> Result<()> {
    let (face, found) = (call.face, call.comm_mut(comm)?);
    Topic::Rank.post(face, comm.object(), found.rank as usize, &mut found.posted_rank);
    rank.set(found.rank);
    Ok(())
}

#[inline(always)]
pub(crate) fn comm_size(call: &mut Call, comm: CommId, size: Out<usize>) -> Result<()> {
    let (face, found) = (call.face, call.comm_mut(comm)?);
    Topic::Ranks.post(face, comm.object(), found.local.len(), &mut found.posted_size);
    size.set(found.local.len());
    Ok(())
}

#[inline(always)]
pub(crate) fn comm_remote_size(call: &mut Call, comm: CommId, size: Out<usize>) -> Result<()> {
    size.set(call.comm(comm)?.expect_inter(true)?.remote.len());
    Ok(())
}

#[inline(always)]
pub(crate) fn comm_test_inter(call: &mut Call, comm: CommId, flag: Out<bool>) -> Result<()> {
    flag.set(call.comm(comm)?.is_inter);
    Ok(())
}

pub(crate) fn comm_compare(call: &mut Call, a: CommId, b: CommId, result: Out<i32>) -> Result<()> {
    result.set(comparison(call.compare_comms(a, b)?));
    Ok(())
}

pub(crate) fn comm_get_name(
    call: &mut Call,
    comm: Option<CommId>,
    name: TextOut,
    length: Out<usize>,
) -> Result<()> {
    length.set(name.set(
        comm.map_or(Ok("MPI_COMM_NULL"), |comm| call.comm(comm).map(|comm| comm.name.as_str()))?,
    )?);
    Ok(())
}

pub(crate) fn comm_set_name(call: &mut Call, comm: CommId, name: String) -> Result<()> {
    name.trim_end_matches(' ').clone_into(&mut call.comm_mut(comm)?.name);
    Ok(())
}

pub(crate) fn comm_get_info(call: &mut Call, comm: CommId, info: Out<InfoId>) -> Result<()> {
    info.set_new(call.comm(comm)?.hints())
}

pub(crate) fn comm_set_info(call: &mut Call, comm: CommId, info: Info) -> Result<()> {
    call.comm_mut(comm)?.set_hints(&info);
    Ok(())
}

pub(crate) fn comm_dup(call: &mut Call, comm: CommId, new: Out<CommId>) -> Result<()> {
    comm_dup_with_info(call, comm, Info::default(), new)
}

pub(crate) fn comm_dup_with_info(
    call: &mut Call,
    comm: CommId,
    info: Info,
    new: Out<CommId>,
) -> Result<()> {
    let copy = call.dup_comm(comm)?;
    furnish(call, comm, copy, &info, new)
}

/// Gives a duplicate its attributes and hints, and hands it to the caller.
fn furnish(
    call: &mut Call,
    comm: CommId,
    copy: CommId,
    info: &Info,
    new: Out<CommId>,
) -> Result<()> {
    if let Err(error) = call.copy_attributes(comm, copy) {
        new.set_null();
        return call.free_comm(copy).and(Err(error));
    }
    deliver(call, Some(copy), info, new)
}

pub(crate) fn comm_idup(
    call: &mut Call,
    comm: CommId,
    new: Out<CommId>,
    request: Out<RequestId>,
) -> Result<()> {
    comm_idup_with_info(call, comm, Info::default(), new, request)
}

/// The duplicate is ready at once. Its request only waits for the other ranks to begin.
pub(crate) fn comm_idup_with_info(
    call: &mut Call,
    comm: CommId,
    info: Info,
    new: Out<CommId>,
    request: Out<RequestId>,
) -> Result<()> {
    request.set_null();
    let barrier = call.start_collective(comm, &Collective::barrier())?;
    let made = call.copy_comm(comm).and_then(|copy| furnish(call, comm, copy, &info, new));
    made.inspect_err(|_| call.endpoint.detach(barrier))?;
    request.set(barrier);
    Ok(())
}

pub(crate) fn comm_create(
    call: &mut Call,
    comm: CommId,
    group: GroupId,
    new: Out<CommId>,
) -> Result<()> {
    let group = call.group(group)?.clone();
    new.set_optional(call.create_comm(comm, group)?);
    Ok(())
}

pub(crate) fn comm_create_group(
    call: &mut Call,
    comm: CommId,
    group: GroupId,
    tag: i32,
    new: Out<CommId>,
) -> Result<()> {
    let group = call.group(group)?.clone();
    new.set_optional(call.create_group_comm(comm, group, tag)?);
    Ok(())
}

pub(crate) fn comm_create_from_group(
    call: &mut Call,
    group: GroupId,
    tag: &CStr,
    info: Info,
    _: Option<ErrhandlerId>,
    new: Out<CommId>,
) -> Result<()> {
    let group = call.group(group)?.clone();
    let made = call.comm_from_group(group, tag.to_bytes())?;
    deliver(call, made, &info, new)
}

pub(crate) fn comm_split(
    call: &mut Call,
    comm: CommId,
    colour: i32,
    key: i32,
    new: Out<CommId>,
) -> Result<()> {
    if colour < 0 && colour != MPI_UNDEFINED {
        return fail(
            ErrorClass::Arg,
            format!("color ({colour}) is negative, and not MPI_UNDEFINED"),
        );
    }
    new.set_optional(call.split_comm(comm, (colour >= 0).then_some(colour.into()), key)?);
    Ok(())
}

pub(crate) fn comm_split_type(
    call: &mut Call,
    comm: CommId,
    kind: i32,
    key: i32,
    info: In<InfoId>,
    new: Out<CommId>,
) -> Result<()> {
    let hints = info.contents()?;
    let split = split_of(call.face, kind, &hints)?;
    let made = call.split_by_kind(comm, split, key)?;
    // An unguided split reports what it chose in the caller's own info object.
    if let (Split::Any, Some(made), Ok(info)) = (split, made, info.get())
        && let Some(chosen) = call.comm(made)?.hints().get(RESOURCE_TYPE)
    {
        infos::with(info, |info| info.set(RESOURCE_TYPE, chosen))?;
    }
    deliver(call, made, &hints, new)
}

const RESOURCE_TYPE: &str = "mpi_hw_resource_type";

/// `kind` is in the face's own numbering, since Open MPI has kinds that the standard lacks.
fn split_of(face: &Face, kind: i32, hints: &Info) -> Result<Split> {
    let Some(standard) = family::SPLIT_TYPE.to_standard(face, kind) else {
        let own = open_mpi_split(kind).filter(|_| face.flavor == Flavor::OpenMpi);
        return own.map_or_else(
            || fail(ErrorClass::Arg, format!("split_type ({kind}) is not a valid value")),
            Ok,
        );
    };
    Ok(match (standard, hints.get("mpi_pset_name")) {
        (MPI_COMM_TYPE_SHARED, _) => Split::By(Resource::Machine),
        (MPI_COMM_TYPE_HW_UNGUIDED, _) => Split::Any,
        (MPI_COMM_TYPE_RESOURCE_GUIDED, Some("mpi://WORLD")) => Split::Job,
        (MPI_COMM_TYPE_RESOURCE_GUIDED, Some("mpi://SELF")) => Split::Process,
        (MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED, _) => {
            hints.get(RESOURCE_TYPE).and_then(Resource::named).map_or(Split::Nothing, Split::By)
        }
        _ => Split::Nothing,
    })
}

/// `OMPI_COMM_TYPE_HWTHREAD` to `OMPI_COMM_TYPE_CLUSTER`.
fn open_mpi_split(kind: i32) -> Option<Split> {
    Some(Split::By(match kind {
        1 => Resource::Thread,
        2 => Resource::Core,
        3 => Resource::L1Cache,
        4 => Resource::L2Cache,
        5 => Resource::L3Cache,
        6 => Resource::Package,
        7 => Resource::NumaNode,
        8 | 9 => Resource::Machine,
        10 | 11 => return Some(Split::Job),
        _ => return None,
    }))
}

pub(crate) fn get_hw_resource_info(_: &mut Call, info: Out<InfoId>) -> Result<()> {
    let entry = |resource: Resource| (resource.uri(), resource.instance().is_some().to_string());
    info.set_new(Resource::all().map(entry).into_iter().collect())
}

pub(crate) fn intercomm_create(
    call: &mut Call,
    local: CommId,
    leader: i32,
    peer: In<CommId>,
    remote_leader: In<i32>,
    tag: i32,
    new: Out<CommId>,
) -> Result<()> {
    let via = if call.comm(local)?.rank == leader {
        Some((peer.get()?, remote_leader.get()?, tag))
    } else {
        None
    };
    new.set(call.create_intercomm(local, leader, via)?);
    Ok(())
}

pub(crate) fn intercomm_create_from_groups(
    call: &mut Call,
    local: GroupId,
    leader: i32,
    remote: GroupId,
    remote_leader: i32,
    tag: &CStr,
    info: Info,
    _: Option<ErrhandlerId>,
    new: Out<CommId>,
) -> Result<()> {
    let (ours, theirs) =
        ((call.group(local)?.clone(), leader), (call.group(remote)?.clone(), remote_leader));
    let made = call.intercomm_from_groups(ours, theirs, tag.to_bytes())?;
    deliver(call, made, &info, new)
}

pub(crate) fn intercomm_merge(
    call: &mut Call,
    comm: CommId,
    high: bool,
    new: Out<CommId>,
) -> Result<()> {
    new.set(call.merge_comm(comm, high)?);
    Ok(())
}

pub(crate) fn comm_free(call: &mut Call, comm: InOut<CommId>) -> Result<()> {
    let id = comm.get()?;
    call.check_freeable(id)?;
    call.delete_attributes(id)?;
    call.detach_buffer(BufferScope::Comm(id));
    call.free_comm(id)?;
    comm.set_null();
    Ok(())
}

/// Hands the caller a new communicator, if this process got one, with the hints in `info`.
pub(super) fn deliver(
    call: &mut Call,
    made: Option<CommId>,
    info: &Info,
    new: Out<CommId>,
) -> Result<()> {
    if let Some(id) = made {
        call.comm_mut(id)?.set_hints(info);
    }
    new.set_optional(made);
    Ok(())
}
