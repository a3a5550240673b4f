//! What one rank sends and receives in a collective, block by block. Only significant arguments are read.

use ferry_engine::{Communicator, PROC_NULL};

use super::buffers::Lent;
use crate::arguments::{Decode, Passing};
use crate::prelude::*;
use crate::watch::collective::{Flow, flow_of};

pub(super) struct Sides {
    pub flow: Flow,
    pub comm: CommId,
    pub sent: Side,
    pub received: Side,
}

/// Empty if it is not significant on this rank, or in place.
#[derive(Default)]
pub(super) struct Side {
    /// The rank at the other end of each block. A reduction has none.
    partners: Vec<i32>,
    /// One for each of them, or one for all. An invalid one is absent.
    blocks: Vec<Option<Lent>>,
}

impl Sides {
    pub fn of(call: &Call, args: Args) -> Option<Self> {
        let (flow, id) = (flow_of(args)?, args.comm()?);
        let comm = call.comms.get(id)?;
        let root = args.value(&["root"]).unwrap_or(PROC_NULL);
        let is_root = root == if comm.is_inter { MPI_ROOT } else { comm.rank };
        let all = |is_significant: bool| {
            (0..comm.remote.len() as i32).filter(|_| is_significant).collect()
        };
        let to_root = || Vec::from_iter((root >= 0).then_some(root));
        let one = |name, partners| Side::one_block(call, args, name, partners);
        let each = |name, partners| Side::blocks(call, args, name, partners);
        let (sent, received) = match flow {
            Flow::Barrier => return None,
            Flow::Bcast if is_root => (one(BUFFER, all(true)), Side::default()),
            Flow::Bcast => (Side::default(), one(BUFFER, to_root())),
            Flow::Gather => (one(SEND, to_root()), each(RECEIVE, all(is_root))),
            Flow::Scatter => (each(SEND, all(is_root)), one(RECEIVE, to_root())),
            Flow::Allgather => (one(SEND, all(true)), each(RECEIVE, all(true))),
            Flow::Alltoall => (each(SEND, all(true)), each(RECEIVE, all(true))),
            Flow::NeighborAllgather | Flow::NeighborAlltoall => {
                let neighbours = comm.topology.as_ref()?.neighbours(comm.rank as usize);
                let [sources, destinations] =
                    [neighbours.sources, neighbours.destinations].map(|ranks| {
                        ranks.iter().map(|it| it.map_or(PROC_NULL, |it| it as i32)).collect()
                    });
                let is_shared = flow == Flow::NeighborAllgather;
                (
                    if is_shared { one(SEND, destinations) } else { each(SEND, destinations) },
                    each(RECEIVE, sources),
                )
            }
            Flow::Reduce => Self::vectors(call, args, comm, [root >= 0, is_root])?,
            Flow::Exscan => Self::vectors(call, args, comm, [true, comm.rank > 0])?,
            Flow::Allreduce | Flow::ReduceScatter => Self::vectors(call, args, comm, [true; 2])?,
        };
        Some(Self { flow, comm: id, sent, received })
    }

    /// The two sides of a reduction, each if it is significant.
    fn vectors(
        call: &Call,
        args: Args,
        comm: &Communicator,
        [gives, gets]: [bool; 2],
    ) -> Option<(Side, Side)> {
        let datatype = (gives || gets).then(|| args.value(&["datatype"]))??;
        let (input, result) = match args.named(&["recvcounts"]) {
            Some(counts) => {
                let counts = Array::<usize>::new(counts, None).read(comm.local.len()).ok()?;
                (counts.iter().copied().fold(0, usize::saturating_add), counts[comm.rank as usize])
            }
            None => match args.value::<usize>(&["recvcount"]) {
                Some(count) => (count.saturating_mul(comm.local.len()), count),
                None => [args.value(&["count"])?; 2].into(),
            },
        };
        let [from, into] = [0, 1].map(|at| Address::new(args.at(at)));
        let side = |is_significant: bool, address, count| Side {
            partners: Vec::new(),
            blocks: Vec::from_iter(
                is_significant.then(|| Lent::new(call, address, count, datatype)),
            ),
        };
        Some(match from.is(MPI_IN_PLACE) {
            true => (Side::default(), side(true, into, input)),
            false => (side(gives, from, input), side(gets, into, result)),
        })
    }

    /// What this rank gives to each partner, also where that lies in its receive buffer.
    pub fn given(&self, me: i32) -> Vec<(i32, &Lent)> {
        match self.flow {
            Flow::Alltoall if self.sent.blocks.is_empty() => self.received.pairs().collect(),
            Flow::Allgather if self.sent.blocks.is_empty() => {
                let own = self.received.pairs().find(|(partner, _)| *partner == me);
                self.received
                    .partners
                    .iter()
                    .filter_map(|&partner| Some((partner, own?.1)))
                    .collect()
            }
            _ => self.sent.pairs().collect(),
        }
    }

    /// The block whose signature is the same on all ranks, unless the collective has a v or w form.
    pub fn common(&self) -> Option<&Lent> {
        let [own, other] = match self.flow {
            Flow::Scatter => [&self.received, &self.sent],
            _ => [&self.sent, &self.received],
        };
        own.blocks.first().or(other.blocks.first())?.as_ref()
    }
}

/// The names of a side's address, count, datatype and displacements. The plurals are those of arrays.
type Names = [&'static [&'static str]; 4];
const BUFFER: Names = [&["buffer"], &["count"], &["datatype"], &[]];
const SEND: Names = [
    &["sendbuf"],
    &["sendcounts", "sendcount"],
    &["sendtypes", "sendtype"],
    &["sdispls", "displs"],
];
const RECEIVE: Names = [
    &["recvbuf"],
    &["recvcounts", "recvcount"],
    &["recvtypes", "recvtype"],
    &["rdispls", "displs"],
];

impl Side {
    fn one_block(
        call: &Call,
        args: Args,
        [address, count, datatype, _]: Names,
        partners: Vec<i32>,
    ) -> Self {
        let Some(address) = Self::address(args, address, &partners) else { return Self::default() };
        let block = || Lent::new(call, address, args.value(count)?, args.value(datatype)?);
        Self { blocks: vec![block()], partners }
    }

    fn blocks(
        call: &Call,
        args: Args,
        [address, counts, types, places]: Names,
        partners: Vec<i32>,
    ) -> Self {
        let Some(address) = Self::address(args, address, &partners) else { return Self::default() };
        let block = |index: usize| {
            let count: usize =
                element(args, counts, index).filter(|&count| count > 0 && partners[index] >= 0)?;
            let datatype = element(args, types, index)?;
            let extent = call.datatype(datatype).ok()?.extent();
            let offset = match (args.position(counts[0]), args.position(types[0])) {
                (None, _) => (index.wrapping_mul(count) as isize).wrapping_mul(extent),
                (Some(_), None) => element::<isize>(args, places, index)?.wrapping_mul(extent),
                (Some(_), Some(_)) => element(args, places, index)?,
            };
            Lent::new(call, address.offset(offset), count, datatype)
        };
        Self { blocks: (0..partners.len()).map(block).collect(), partners }
    }

    fn address(args: Args, name: &[&str], partners: &[i32]) -> Option<Address> {
        args.named(name).map(Address::new).filter(|it| !partners.is_empty() && !it.is(MPI_IN_PLACE))
    }

    pub fn buffers(&self) -> Vec<Lent> {
        self.blocks.iter().flatten().cloned().collect()
    }

    /// The blocks that hold data, each with its partner.
    pub fn pairs(&self) -> impl Iterator<Item = (i32, &Lent)> {
        let pairs = self.partners.iter().zip(self.blocks.iter().cycle());
        pairs.filter_map(|(&partner, block)| {
            Some((partner, block.as_ref().filter(|_| partner >= 0)?))
        })
    }
}

/// The value of an argument, or that at `index` if it is an array.
fn element<T: Decode>(args: Args, names: &[&str], index: usize) -> Option<T> {
    let arg = args.named(names)?;
    match arg.parameter.passing {
        Passing::Value => In::new(arg).get().ok(),
        _ => Array::new(arg, None).element(index).ok()?.get().ok(),
    }
}
