//! Communicators.

use crate::Posting;
use crate::{Group, Info, Objects, Origin, Topology};
use ferry_endpoint::{
    ANY_SOURCE, ANY_TAG, CONTEXT_LANES, CommId, Context, Destination, Envelope, Error, PROC_NULL,
    PeerId, Result, Source, TAG_UB, Table, error,
};
use std::sync::Arc;

/// Added to a communicator's context for its collectives. Those of an intercommunicator use the
/// next lane too, for messages that stay within a group.
pub const COLLECTIVE_LANE: Context = 1;
/// Added to a communicator's context for what the checks of `mpi_check` tell each other.
pub const CHECK_LANE: Context = 5;
/// Added to a communicator's context for its partitioned messages.
pub const PARTITIONED_LANE: Context = 7;

pub struct Communicator {
    pub context: Context,
    /// This process's rank in `local`.
    pub rank: i32,
    pub local: Group,
    /// Whom point-to-point ranks name: `local` again, unless this is an intercommunicator.
    pub remote: Group,
    pub is_inter: bool,
    pub name: String,
    /// The id of the session it derives from, if not from `MPI_Init`.
    pub session: Option<u32>,
    pub topology: Option<Arc<Topology>>,
    /// Those that differ from the defaults.
    pub hints: Info,
    /// How many constructors it has been the parent in.
    pub(crate) children: u64,
    /// How many windows the program has made on it.
    pub(crate) windows: u64,
    pub recovery: Recovery,
    /// Absent if the library has made it for itself.
    pub origin: Option<Box<Origin>>,
    pub posted_rank: Posting,
    pub posted_size: Posting,
}

/// What a communicator keeps for deaths and revocations.
#[derive(Clone, Copy, Default)]
pub struct Recovery {
    /// How many agreements have been begun on it.
    pub agreements: u64,
    /// How many of its deaths the program has acknowledged.
    pub acknowledged: usize,
    /// For one that the library has made for a call on another: that one.
    pub serves: Option<CommId>,
    /// Whether any death fails its messages too, and not only its collectives.
    pub is_indivisible: bool,
}

impl Communicator {
    pub fn intra(context: Context, group: Group, rank: i32) -> Self {
        Self {
            context,
            rank,
            local: group.clone(),
            remote: group,
            is_inter: false,
            name: String::new(),
            session: None,
            topology: None,
            hints: Info::default(),
            children: 0,
            windows: 0,
            recovery: Recovery::default(),
            origin: None,
            posted_rank: Posting::default(),
            posted_size: Posting::default(),
        }
    }

    /// For when its members change, or it outlives its handle.
    pub fn withdraw_answers(&mut self) {
        (self.posted_rank, self.posted_size) = Default::default();
    }

    /// Checks the arguments of a send. `None` stands for `PROC_NULL`.
    #[inline(always)]
    pub fn destination(&self, rank: i32, tag: i32, signature: u32) -> Result<Option<Destination>> {
        if tag < 0 {
            return Err(bad_tag(tag));
        }
        match self.remote.peer(rank) {
            Some(peer) => Ok(Some(Destination {
                peer,
                envelope: Envelope { context: self.context, source: self.rank, tag },
                signature,
            })),
            None if rank == PROC_NULL => Ok(None),
            None => Err(self.bad_rank("destination", rank)),
        }
    }

    /// Checks the arguments of a receive or probe. `None` stands for `PROC_NULL`.
    #[inline(always)]
    pub fn source(&self, rank: i32, tag: i32) -> Result<Option<Source>> {
        if tag < 0 {
            std::hint::cold_path();
            if tag != ANY_TAG {
                return Err(bad_tag(tag));
            }
        }
        match self.remote.peer(rank) {
            None if rank == PROC_NULL => Ok(None),
            None if rank != ANY_SOURCE => Err(self.bad_rank("source", rank)),
            peer => Ok(Some(Source {
                peer,
                pattern: Envelope { context: self.context, source: rank, tag },
            })),
        }
    }

    /// Fails if this is not the kind of communicator that a call needs.
    pub fn expect_inter(&self, is_inter: bool) -> Result<&Self> {
        let kind = if is_inter { "intercommunicator" } else { "intracommunicator" };
        if self.is_inter == is_inter {
            Ok(self)
        } else {
            Err(error!(Comm, "{} is not an {kind}", self.label()))
        }
    }

    /// Fails unless all of `group` is in the local group.
    pub fn check_subgroup(&self, group: &Group) -> Result<()> {
        match group.difference(&self.local).len() {
            0 => Ok(()),
            strangers => Err(error!(
                Group,
                "the group has {strangers} processes that are not in {}",
                self.label()
            )),
        }
    }

    /// Its name for the user.
    pub fn title(&self) -> String {
        match self.unnamed_origin() {
            Some(origin) => origin.title("communicator"),
            None if self.name.is_empty() => "a communicator of the library's own".into(),
            None => self.name.clone(),
        }
    }

    /// The same for a message that stands alone, and so also says where it was made.
    pub fn label(&self) -> String {
        self.unnamed_origin().map_or_else(|| self.title(), |origin| origin.label("communicator"))
    }

    /// Its origin, unless the program has named it.
    pub fn unnamed_origin(&self) -> Option<&Origin> {
        self.origin.as_deref().filter(|_| self.name.is_empty())
    }

    #[cold]
    fn bad_rank(&self, role: &str, rank: i32) -> Error {
        error!(
            Rank,
            "{role} rank {rank} is not in {}, which has {} ranks",
            self.label(),
            self.remote.len()
        )
    }
}

#[cold]
fn bad_tag(tag: i32) -> Error {
    error!(Tag, "tag {tag} is outside the range 0 to {TAG_UB}")
}

pub(crate) fn predefined(me: PeerId, size: u32) -> Table<CommId, Communicator> {
    let mut table = Table::new();
    let world = ("MPI_COMM_WORLD", Group::Range { first: 0, len: size }, me as i32);
    for (number, (name, group, rank)) in
        (1..).zip([world, ("MPI_COMM_SELF", Group::Range { first: me, len: 1 }, 0)])
    {
        let id = table.insert(Communicator::intra(number * CONTEXT_LANES, group, rank));
        table[id].name = name.to_owned();
    }
    table
}

impl Objects {
    /// The communicator that `context` is a lane of.
    pub fn comm_of(&self, context: Context) -> Option<CommId> {
        let context = context - context % CONTEXT_LANES;
        self.comms.iter().find(|(_, comm)| comm.context == context).map(|(id, _)| id)
    }

    #[inline(always)]
    pub fn comm(&self, id: CommId) -> Result<&Communicator> {
        self.comms.get(id).ok_or_else(bad_comm)
    }

    #[inline(always)]
    pub fn comm_mut(&mut self, id: CommId) -> Result<&mut Communicator> {
        self.comms.get_mut(id).ok_or_else(bad_comm)
    }
}

#[cold]
fn bad_comm() -> Error {
    error!(Comm, "the communicator is null, freed or not a communicator")
}
