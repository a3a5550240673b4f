//! Constructors that are collective over their parent.
//!
//! None ends before all ranks have begun it, even where it needs no word from them. Other MPIs must
//! agree on a context, and programs separate rounds of messages with nothing else.

use super::Resource;
use crate::process::Entered;
use ferry_datatype::Operator;
use ferry_endpoint::{CommId, PROC_NULL, PeerId, Result};
use ferry_objects::{Communicator, Edges, Group, Topology, context_from};
use std::sync::Arc;

/// The colour of a rank that wants no communicator.
const NO_COLOUR: i64 = -1;

/// What ranks have in common if they stay together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// The one instance of a resource that they are confined to.
    By(Resource),
    /// The largest kind of resource that tells the ranks apart, if there is one.
    Any,
    /// Their `MPI_COMM_WORLD`.
    Job,
    Process,
    /// This rank wants no communicator.
    Nothing,
}

impl Entered<'_> {
    /// `MPI_Comm_dup`.
    pub fn dup_comm(&mut self, id: CommId) -> Result<CommId> {
        self.barrier(id)?;
        self.copy_comm(id)
    }

    /// A communicator of the ranks with the same `colour`, which is not negative, ordered by `key`.
    /// On an intercommunicator the colour must occur on both sides.
    pub fn split_comm(
        &mut self,
        id: CommId,
        colour: Option<i64>,
        key: i32,
    ) -> Result<Option<CommId>> {
        let colour = colour.unwrap_or(NO_COLOUR);
        let chosen = |group: &Group, choices: Vec<[i64; 2]>| -> Group {
            let members =
                choices.iter().zip(group.iter()).filter(|([theirs, _], _)| *theirs == colour);
            let mut members: smallvec::SmallVec<[_; 16]> =
                members.map(|([_, key], peer)| (*key, peer)).collect();
            members.sort_by_key(|(key, _)| *key);
            members.into_iter().map(|(_, peer)| peer).collect()
        };
        let mine = [colour, key.into()];
        let choices = self.allgather_words(id, mine)?;
        let remote = chosen(&self.comms[id].remote, choices);
        let (local, remote) = if self.comms[id].is_inter {
            let choices =
                self.within_group(id, |engine, local| engine.allgather_words(local, mine))?;
            (chosen(&self.comms[id].local, choices), Some(remote))
        } else {
            (remote, None)
        };
        let (context, session) = (self.next_context(id, colour as u64)?, self.comms[id].session);
        if colour == NO_COLOUR || remote.as_ref().is_some_and(Group::is_empty) {
            return Ok(None);
        }
        self.add_comm(context, local, remote, session)
    }

    /// `MPI_Comm_create`.
    pub fn create_comm(&mut self, id: CommId, group: Group) -> Result<Option<CommId>> {
        let comm = self.comm(id)?;
        comm.check_subgroup(&group)?;
        if !comm.is_inter {
            self.barrier(id)?;
            return self.subset_comm(id, group);
        }
        let rank = group.rank_of(self.endpoint.me());
        self.split_comm(id, rank.map(|_| 0), rank.unwrap_or(0))
    }

    /// `MPI_Comm_split_type`.
    pub fn split_by_kind(&mut self, id: CommId, split: Split, key: i32) -> Result<Option<CommId>> {
        // A rank that takes no part does not know what the others split by.
        let mine = [(split == Split::Any).into()];
        let is_unguided = match self.comm(id)?.is_inter {
            true => split == Split::Any,
            false => self.allreduce_words(id, mine, Operator::Max)? == [1],
        };
        if !is_unguided {
            return self.split_guided(id, split, key);
        }
        let (size, mut found) = (self.comms[id].local.len(), None);
        for resource in Resource::all() {
            let is_looking = split == Split::Any && found.is_none();
            match self.split_guided(
                id,
                if is_looking { Split::By(resource) } else { Split::Nothing },
                key,
            )? {
                Some(new) if self.comms[new].local.len() == size => self.free_comm(new)?,
                new => found = found.or(new),
            }
        }
        Ok(found)
    }

    fn split_guided(&mut self, id: CommId, split: Split, key: i32) -> Result<Option<CommId>> {
        // Each job numbers hosts and processes in its own way, so they go by their lowest name here.
        let comm = &self.comms[id];
        let lowest = |is_with_us: &dyn Fn(PeerId) -> bool| {
            let peers =
                comm.local.iter().chain(comm.remote.iter()).filter(|&peer| is_with_us(peer));
            peers.map(|peer| self.name_of(peer)).min().unwrap_or_default()
        };
        let place = match split {
            Split::By(resource) => resource.instance().map(|instance| {
                [
                    lowest(&|peer| {
                        self.endpoint.host_of(peer) == self.endpoint.host_of(self.endpoint.me())
                    }),
                    instance.into(),
                ]
            }),
            Split::Job => Some([lowest(&|peer| !self.is_outsider(peer)), 0]),
            Split::Process => Some([self.name_of(self.endpoint.me()), 0]),
            Split::Any | Split::Nothing => None,
        };
        let new = self.split_comm(id, place.map(|place| (context_from(place) >> 1) as i64), key)?;
        if let (Some(new), Split::By(resource)) = (new, split) {
            self.comms[new].hints.set("mpi_hw_resource_type", resource.uri());
        }
        Ok(new)
    }

    /// An intracommunicator of both groups, with the one that says `high` last.
    pub fn merge_comm(&mut self, id: CommId, high: bool) -> Result<CommId> {
        let comm = self.comm(id)?.expect_inter(true)?;
        // Where both say the same, their leaders' names decide.
        let ours = [high.into(), self.name_of(comm.local.member(0)?) as i64];
        let theirs = self.allgather_words(id, ours)?[0];
        let context = self.next_context(id, 0)?;
        let Communicator { local, remote, session, .. } = &self.comms[id];
        let (group, session) =
            (if ours < theirs { local.union(remote) } else { remote.union(local) }, *session);
        Ok(self.add_comm(context, group, None, session)?.expect("a process is in its own group"))
    }

    /// Runs `work` on a temporary intracommunicator of an intercommunicator's local group.
    fn within_group<T>(
        &mut self,
        id: CommId,
        work: impl FnOnce(&mut Self, CommId) -> Result<T>,
    ) -> Result<T> {
        let group = self.comms[id].local.clone();
        let local = self.subset_comm(id, group)?.expect("a process is in its own group");
        self.comms[local].recovery.serves = Some(id);
        let result = work(self, local);
        self.free_comm(local).and(result)
    }
}

/// Communicators with a topology. Ranks are never reordered.
impl Entered<'_> {
    /// A communicator of as many of the first ranks as `topology` has places for.
    pub fn topology_comm(&mut self, parent: CommId, topology: Topology) -> Result<Option<CommId>> {
        let comm = self.comm(parent)?.expect_inter(false)?;
        let size = match &topology {
            Topology::Grid(grid) => grid.size(),
            Topology::Graph(graph) => graph.index.len(),
            Topology::Distributed(edges) => {
                let mut edges = edges
                    .incoming
                    .iter()
                    .chain(&edges.outgoing)
                    .filter(|edge| edge[0] != PROC_NULL);
                edges.try_for_each(|&edge| comm.check_edge(edge))?;
                comm.local.len()
            }
        };
        self.subset_with(parent, comm.local.iter().take(size).collect(), topology)
    }

    /// `MPI_Cart_sub`.
    pub fn slice_grid(&mut self, parent: CommId, keep: &[bool]) -> Result<Option<CommId>> {
        let comm = self.comm(parent)?;
        let (grid, ranks) = comm.grid()?.slice(keep, comm.rank as usize);
        let group = ranks.into_iter().filter_map(|rank| comm.local.peer(rank as i32)).collect();
        self.subset_with(parent, group, Topology::Grid(grid))
    }

    fn subset_with(
        &mut self,
        parent: CommId,
        group: Group,
        topology: Topology,
    ) -> Result<Option<CommId>> {
        self.barrier(parent)?;
        Ok(self
            .subset_comm(parent, group)?
            .inspect(|&new| self.comms[new].topology = Some(Arc::new(topology))))
    }

    /// Tells both ends of each (source, destination, weight) about it, and returns this rank's edges.
    pub fn distribute_edges(
        &mut self,
        id: CommId,
        known: &[[i32; 3]],
        is_weighted: bool,
    ) -> Result<Edges> {
        let comm = self.comm(id)?.expect_inter(false)?;
        let (me, mut parts) = (comm.rank, vec![Vec::new(); comm.local.len()]);
        for edge @ &[source, destination, weight] in known {
            comm.check_edge([source, weight]).and(comm.check_edge([destination, weight]))?;
            for &end in &edge[..if source == destination { 1 } else { 2 }] {
                parts[end as usize].extend(edge.iter().flat_map(|word| word.to_le_bytes()));
            }
        }
        let mut edges = Edges { is_weighted, ..Edges::default() };
        for edge in self.alltoall_bytes(id, &parts)?.concat().as_chunks().0.as_chunks().0 {
            let [source, destination, weight] = edge.map(i32::from_le_bytes);
            edges.incoming.extend((destination == me).then_some([source, weight]));
            edges.outgoing.extend((source == me).then_some([destination, weight]));
        }
        Ok(edges)
    }
}
