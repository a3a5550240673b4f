//! What one rank says of itself. Ranks are those of `MPI_COMM_WORLD` throughout.

use crate::{Frame, Ranks};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// The snapshots of one job, by rank.
pub type Snapshots = BTreeMap<u32, Arc<Snapshot>>;

/// One rank at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// The id and the size of its job.
    pub job: (u64, u32),
    /// Who its peers past that size are.
    pub outsiders: Vec<Outsiders>,
    pub activity: Activity,
    /// The class of the uncaught exception that has ended its script.
    pub exception: Option<String>,
    /// The call of the thread that speaks, then those in which other threads are blocked.
    pub waits: Vec<Wait>,
    /// Why the rank might move with no help from another.
    pub doubt: Option<Doubt>,
    /// For how long no frame has come or gone, and no other thread has run. A rank that polls
    /// gives zero until it has also done no work for long.
    pub still_for: Duration,
    /// One for each peer that it has talked to, ascending.
    pub links: Vec<Link>,
    /// The oldest messages that have come and that no receive has taken, as their senders' goals.
    pub unreceived: Vec<Goal>,
    /// The locks that it holds: the window, as in [`Goal::context`], and the target.
    pub locks: Vec<(u64, u32)>,
    /// The peers that it knows to have died.
    pub dead: Ranks,
    /// The contexts that are not revoked although a death has failed a call on them, and whether that was a collective.
    pub upsets: Vec<(u64, bool)>,
    pub posted_receives: u64,
    pub unmatched_messages: u64,
    pub open_sends: u64,
    /// The size of those sends together.
    pub open_bytes: u64,
    pub bytes_sent: u64,
}

/// Peers that are consecutive ranks of another job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outsiders {
    pub peers: Range<u32>,
    pub job: u64,
    pub first_rank: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    /// In a blocking call that has just looked for its goals in vain.
    Waiting,
    /// In a call such as `MPI_Test` that has found nothing, and is about to return.
    Polling,
    /// In a call that has done its work.
    #[default]
    Working,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Doubt {
    /// Another thread may call MPI.
    Threads,
    /// A debugger may change what it does.
    Debugger,
    /// The library has work of its own to do, or the snapshot had to leave some out.
    Unsettled,
}

/// One thread's call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wait {
    /// Differs between any two waits of a rank.
    pub id: u64,
    /// Such as `MPI_Recv`; empty for the Rust interface.
    pub call: String,
    pub lasted: Duration,
    /// The first few of its goals. Reaching any one ends the wait.
    pub goals: Vec<Goal>,
    pub goal_count: usize,
    /// Only these ranks can end it. `None` if something outside the job can.
    pub needs: Option<Ranks>,
    pub stack: Vec<Frame>,
}

/// Something that is waited for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Goal {
    pub kind: Kind,
    /// The other end, or `None` for any.
    pub peer: Option<u32>,
    /// `None` for any. That of a collective is its number.
    pub tag: Option<i32>,
    /// Tells communicators apart, even those of one name. For a lock, the target's windows.
    pub context: u64,
    /// The name of the communicator, window or file.
    pub on: String,
    /// Where that comes from, unless the program has named it.
    pub made: Option<Made>,
    /// Who takes part in a collective or a window.
    pub members: Ranks,
    pub bytes: u64,
}

/// The call that made a communicator or a window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Made {
    pub call: String,
    pub stack: Vec<Frame>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Send {
        is_synchronous: bool,
        /// A standard send that `mpi_check` or `mpi_shake` keeps from being buffered.
        is_checked: bool,
    },
    Receive,
    /// With its signature, such as `MPI_Bcast (root 0, 4 bytes)`.
    Collective(String),
    /// With what is awaited, in words.
    Window(String),
    /// The other ranks' calls of `MPI_Finalize`.
    #[default]
    Farewell,
    /// Anything else, in words.
    Other(String),
}

/// The traffic between a rank and one peer. Frames are counted from the job's start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub peer: u32,
    pub sent: u64,
    pub received: u64,
    /// Frames wait for room, or a bulk transfer is under way.
    pub is_busy: bool,
    pub transport: String,
}

impl Snapshot {
    pub(crate) fn link(&self, peer: u32) -> Option<&Link> {
        self.links.binary_search_by_key(&peer, |link| link.peer).ok().map(|at| &self.links[at])
    }

    pub(crate) fn goals(&self) -> impl Iterator<Item = &Goal> {
        self.waits.iter().flat_map(|wait| &wait.goals)
    }
}

impl Goal {
    /// Whether this receive would take a message that `source` sends as `message`.
    pub(crate) fn accepts(&self, source: Option<u32>, message: &Self) -> bool {
        self.context == message.context
            && (self.peer.is_none() || self.peer == source)
            && (self.tag.is_none() || self.tag == message.tag)
    }
}
