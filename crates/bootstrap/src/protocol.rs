//! What a rank and the launcher's daemon on its host say to each other.
//!
//! Variants are numbered by position: add new ones at the end. `Join` and `Refused` stay first so
//! that two different versions can still tell the user so.

use std::borrow::Cow;
use std::ffi::OsString;
use std::net::SocketAddr;

use ferry_diagnosis::Snapshot;
use serde::{Deserialize, Serialize};

/// Library, launcher and daemons must all have this version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The variable that holds `SOCKET:WORLD:RANK` for each process that `mpiexec` starts.
pub const CONTACT_VARIABLE: &str = "FERRY_CONTACT";

/// Makes `mpiexec` serve the process at the other end of its standard input.
pub const SERVE_OPTION: &str = "--serve-parent";

/// Makes `mpiexec` watch over a job of another launcher. A [`Briefing`] comes on its standard input.
pub const WATCH_OPTION: &str = "--watch-parent";

/// The largest card a rank may publish.
pub const MAX_CARD: usize = 4096;

/// From a rank to its daemon.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request<'a> {
    /// Claims a rank; answered by `Welcome`, `Taken` or `Refused`.
    Join { version: String, world: u32, rank: u32 },
    /// Waits for all ranks; answered by `Fenced`. A barrier has an empty card.
    Fence { card: Vec<u8> },
    /// From now on the process may exit.
    Finalized,
    /// The process uses MPI again.
    Resumed,
    /// Ends the job, or if it `is_alone` counts as this rank's death.
    Abort { code: i32, reason: Cow<'a, str>, is_alone: bool },
    /// Answered by `Served` or `Refused`.
    Service(Service),
    /// Something for the user.
    Observed(Observation<'a>),
    /// To a watcher, in place of `Join`.
    Attend { rank: u32 },
    /// To a watcher; answered by `Served` once all before it has been dealt with. After rank 0's last one, that
    /// includes the files that describe the whole job.
    Confirm { is_last: bool },
    /// A file to remove when this rank has ended.
    Litter(crate::litter::Litter),
    /// From now on the job outlives this rank. Answered by `Served`, with the [register](crate::fates) and a bell.
    Insure,
    /// An insured rank has called `MPI_Finalize`.
    Part,
    /// An insured rank cannot reach this process.
    Accuse { job: u64, rank: u32, why: String },
}

/// What a rank has seen of itself.
#[derive(Debug, Serialize, Deserialize)]
pub enum Observation<'a> {
    /// Printed once, however many ranks send it.
    Warning(String),
    /// What the rank is doing: the answer to a `Question`, or unasked after a long wait.
    Status { question: Option<u64>, snapshot: Box<Snapshot> },
    /// The process is about to die of a signal. The stack is a [mark](crate::stack::mark).
    Crashed { signal: i32, stack: Cow<'a, str> },
    /// A fault of the program.
    Finding(crate::finding::Finding),
    /// The next piece of an encoded [`Profile`](crate::profile::Profile); an empty one ends it.
    Profile(Vec<u8>),
    /// Whole lines for the record of [choices](crate::choices).
    Choices(String),
}

/// From the lowest rank of a host to the watcher that it has started. Comes with two descriptors: the socket
/// on which the host's other ranks will connect, and the job's layout.
#[derive(Serialize, Deserialize)]
pub struct Briefing {
    pub rank: u32,
    /// Where rank 0's watcher listens. That one is given none, and answers with them if there are other hosts.
    pub head: Vec<SocketAddr>,
}

/// What `ferry_top` asks. The answer is text.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum View {
    Table { lines: usize },
    Stacks,
}

/// A request that the head of the job decides.
#[derive(Debug, Serialize, Deserialize)]
pub enum Service {
    /// Starts a job in `folder`, tells it of its parent's `port`, and gives its id.
    Spawn { commands: Vec<Command>, folder: OsString, port: String },
    /// Gives the number of hosts that the job may use.
    CountHosts,
    /// Enters a port under a name.
    Publish { name: String, port: String },
    /// Removes a name.
    Unpublish { name: String },
    /// Gives the port of a name.
    LookUp { name: String },
}

/// One program of a job to spawn.
#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    /// The program, then its arguments.
    pub words: Vec<OsString>,
    /// How many processes run it.
    pub ranks: u32,
    /// The keys and values of its MPI info.
    pub hints: Vec<(String, String)>,
}

/// From a daemon to a rank.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The request cannot be met.
    Refused { reason: String },
    /// Another living process is this rank; the asker is a program that it started.
    Taken,
    /// Comes with two descriptors: the job's layout and the host's shared memory.
    Welcome { app_number: u32, crowded: bool },
    /// All ranks have arrived. Comes with the table of cards, if there were any.
    Fenced,
    /// A service has been done, with this result.
    Served { text: String },
    /// May come at any time, though not while the last is unanswered. Answered by `Status`.
    Question { number: u64 },
    /// From a watcher, at any time: have the launcher end the job. The user has been told why.
    End { status: u8 },
}

/// The exit status of a job that was ended by a deadlock: `EDEADLK`.
pub const STATUS_DEADLOCK: u8 = 35;

/// How the name of the socket begins on which this user's `mpiexec` serves `ferry_top`. Its process
/// id and a dash follow.
pub fn top_socket_stem() -> String {
    format!("ferry-top-{}-", rustix::process::geteuid().as_raw())
}

/// The exit status that reports an abort: the code's low byte, but never success for a failure.
pub fn abort_status(code: i32) -> u8 {
    if code != 0 && code as u8 == 0 { 1 } else { code as u8 }
}
