//! Which operations on a communicator can no longer be carried out, and why.

use ferry_endpoint::{CommId, Endpoint, Error, PeerId, Source, error};
use ferry_objects::{COLLECTIVE_LANE, Communicator, Group, Objects};

/// The dead of the ranks that a communicator's messages name, in the order of their deaths.
pub fn failed_in(endpoint: &Endpoint, comm: &Communicator) -> impl Iterator<Item = PeerId> {
    endpoint.dead().iter().copied().filter(|&peer| comm.remote.rank_of(peer).is_some())
}

pub fn first_death<'a>(endpoint: &'a Endpoint, groups: &[&Group]) -> Option<&'a Error> {
    let is_member = |peer: &&PeerId| groups.iter().any(|group| group.rank_of(**peer).is_some());
    endpoint.death_of(*endpoint.dead().iter().find(is_member)?)
}

/// A collective fails once any member is dead. All the living learn of that, so none waits for one who has
/// given up.
pub fn bar_to_collectives<'a>(
    endpoint: &'a Endpoint,
    objects: &Objects,
    comm: &Communicator,
) -> Option<&'a Error> {
    let death_in = |comm: &Communicator| first_death(endpoint, &[&comm.local, &comm.remote]);
    let of_served = || {
        let served = objects.comms.get(comm.recovery.serves?)?;
        endpoint.closure_of(served.context).or_else(|| served.is_inter.then(|| death_in(served))?)
    };
    endpoint.is_troubled().then_some(())?;
    endpoint
        .closure_of(comm.context + COLLECTIVE_LANE)
        .or_else(|| death_in(comm))
        .or_else(of_served)
}

/// The death that a wildcard may be waiting for in vain, unless the program has acknowledged all.
pub fn bar_to_wildcards(endpoint: &Endpoint, comm: &Communicator) -> Option<Error> {
    let peer = failed_in(endpoint, comm).nth(comm.recovery.acknowledged)?;
    Some(error!(
        ProcFailed,
        "{}, and may have been the source; MPIX_Comm_ack_failed on {} lets wildcards wait for the others",
        endpoint.death_of(peer)?.message,
        comm.title()
    ))
}

/// Why a probe on `comm` that has found nothing is not to wait.
#[inline(always)]
pub fn bar_to_receiving(
    endpoint: &Endpoint,
    objects: &Objects,
    comm: CommId,
    from: Source,
) -> Option<Error> {
    #[cold]
    #[inline(never)]
    fn find(endpoint: &Endpoint, comm: Option<&Communicator>, from: Source) -> Option<Error> {
        let closure = comm.and_then(|comm| endpoint.closure_of(comm.context));
        let bar = closure.or(endpoint.bar_to_receiving(&from)).cloned();
        bar.or_else(|| bar_to_wildcards(endpoint, comm.filter(|_| from.peer.is_none())?))
    }
    if endpoint.is_troubled() { find(endpoint, objects.comms.get(comm), from) } else { None }
}
