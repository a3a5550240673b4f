//! What the head and the daemons say to each other.

use std::ffi::OsString;
use std::time::Duration;

use ferry_bootstrap::fates::Fate;
use ferry_bootstrap::layout::Layout;
use ferry_bootstrap::protocol::{Observation, Reply, Service};
use ferry_diagnosis::{Frame, Silence};
use ferry_hardware::Shape;
use serde::{Deserialize, Serialize};

use crate::call::Door;
use crate::placement::Binding;

/// A host's number among all that the head knows. The head's own is 0.
pub type HostId = u32;

/// A process: its `MPI_COMM_WORLD`, numbered from 0 in the order of starting, and its rank there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RankId {
    pub world: u32,
    pub rank: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Error,
}

/// An order on its way down the tree, to one host or to all.
#[derive(Serialize, Deserialize)]
pub struct Addressed {
    pub to: Option<HostId>,
    pub order: Order,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// You are host `you`, unless you know already; start daemons on the hosts `below`.
    Adopt {
        you: Option<HostId>,
        below: Vec<Host>,
        agent: Agent,
    },
    /// To the head's own node: a scheduler starts another daemon for this host's ranks.
    StandDown,
    /// Report your `Shape`.
    Survey {
        binding: Binding,
    },
    Launch(Box<World>),
    /// All ranks have reached the fence. A barrier has no cards.
    Fenced {
        world: u32,
        cards: Vec<Vec<u8>>,
    },
    /// For the ranks that read standard input; empty at its end.
    Input(Vec<u8>),
    Signal(i32),
    Answer {
        who: RankId,
        reply: Reply,
    },
    /// Kill and forget a world that some host could not start.
    Cancel {
        world: u32,
    },
    /// Kill a rank that is declared dead.
    Kill(RankId),
    /// Tell the insured ranks.
    Fate(Fate),
    /// Ask every rank what it is doing.
    Question {
        number: u64,
        survey: Survey,
    },
    /// Stop the ranks that run under gdb, for its prompt.
    Break,
    /// The job has succeeded, so what its ranks have left behind may live on.
    Release,
    /// Kill what is left, pass on the last output, and exit.
    Finish,
}

/// What is wanted with a question.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Survey {
    Answers,
    /// Also a [`Sighting`] of each rank.
    States,
    /// Those with their stacks.
    Stacks,
}

/// What to say of a rank if it does not answer.
#[derive(Serialize, Deserialize)]
pub struct Sighting {
    pub who: RankId,
    pub process: u32,
    pub silence: Silence,
    pub stack: Vec<Frame>,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Shape {
        host: HostId,
        shape: Shape,
    },
    /// A host has started its ranks, or gives an exit status and the cause why not.
    Started {
        world: u32,
        failure: Option<(u8, String)>,
    },
    Asked {
        who: RankId,
        service: Service,
    },
    /// The first rank of a host has joined the world for the `round`th time.
    Joined {
        world: u32,
        round: u32,
    },
    /// All ranks of a host have joined the first world: each program, with its ranks and their process ids.
    Members(Vec<(OsString, Vec<(u32, u32)>)>),
    /// All ranks of a host have reached the fence.
    Cards {
        world: u32,
        cards: Vec<(u32, Vec<u8>)>,
    },
    /// Empty when the stream has closed.
    Output {
        from: RankId,
        stream: Stream,
        bytes: Vec<u8>,
    },
    /// A rank has been given so many pieces of `Input`, and more may come.
    InputTaken {
        pieces: u64,
    },
    /// The rank is gone, after running `rounds` MPI programs, which is usually one.
    Ended {
        who: RankId,
        exit: Exit,
        rounds: u32,
    },
    /// A rank did something that ends the job; `what` follows its name.
    RankFailed {
        who: RankId,
        status: u8,
        what: String,
    },
    /// The same for a rank's own end, which the job outlives if the rank was insured.
    RankDied {
        who: RankId,
        status: u8,
        what: String,
        is_insured: bool,
    },
    /// An insured rank has called `MPI_Finalize`.
    Parted(RankId),
    /// An insured rank cannot reach the process with this job and rank.
    Accused {
        by: RankId,
        name: (u64, u32),
        why: String,
    },
    /// The link to these hosts has broken. None is named if a daemon says that it is about to end.
    HostsLost {
        hosts: Vec<HostId>,
        status: u8,
        message: String,
    },
    /// A host cannot do its part, which ends the job.
    HostFailed {
        status: u8,
        message: String,
    },
    Observed {
        who: RankId,
        process: u32,
        observation: Observation<'static>,
    },
    Sighted(Vec<Sighting>),
    Warning(String),
    /// A line for the user that is no fault.
    Note(String),
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Status(u8),
    Signal(i32),
}

/// A host that is to join the tree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Host {
    pub id: HostId,
    pub name: String,
    /// Where ssh is to connect.
    pub port: Option<u16>,
    /// Where its daemon waits, if a scheduler has started one.
    pub door: Option<Door>,
}

/// How daemons are started on other hosts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Agent {
    /// The command, up to the host's name.
    pub words: Vec<String>,
    /// The path of `mpiexec` on the other hosts, quoted if a shell reads it.
    pub program: OsString,
    /// Whether the agent may ask for a password, and so stays in the terminal's process group.
    pub interactive: bool,
    pub fanout: usize,
    /// Whether the job goes on when a host is lost.
    pub outlives_hosts: bool,
    pub host_timeout: Duration,
}

/// All that is needed to start the ranks of one `MPI_COMM_WORLD`.
#[derive(Serialize, Deserialize)]
pub struct World {
    pub number: u32,
    pub layout: Layout,
    /// For each of the layout's hosts, its number in the tree.
    pub hosts: Vec<HostId>,
    pub programs: Vec<Program>,
    /// The head's environment, for the other hosts.
    pub inherited: Vec<(OsString, OsString)>,
    /// The rest of it, for a daemon that a scheduler has started on the head's own host.
    pub inherited_at_home: Vec<(OsString, OsString)>,
    /// The head's working folder.
    pub origin: OsString,
    pub binding: Binding,
    pub gpus_per_rank: Option<u32>,
    pub redirect: Redirect,
    /// The ranks that read standard input, ascending.
    pub readers: Vec<u32>,
    /// Whether those run under gdb.
    pub are_readers_debugged: bool,
    /// Output goes to files whose names start with this.
    pub output_stem: Option<OsString>,
    pub merge_streams: bool,
}

/// One program of a world, run by the next `ranks` ranks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Program {
    pub ranks: u32,
    /// The program's name, then its arguments.
    pub words: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    pub folder: Option<OsString>,
    /// Folders to search for the program before `PATH`.
    pub search: Option<OsString>,
}

/// How programs are led to Ferry's libraries.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Redirect {
    Auto,
    Hook,
    Path,
    None,
}

impl Exit {
    /// The exit status a shell would show.
    pub fn status(self) -> u8 {
        match self {
            Self::Status(status) => status,
            Self::Signal(signal) => 128u8.wrapping_add(signal as u8),
        }
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Status(status) => write!(f, "exited with status {status}"),
            Self::Signal(signal) => {
                write!(f, "was killed by {}", crate::system::signals::describe(signal))
            }
        }
    }
}

impl World {
    /// How many streams of each rank reach the head.
    pub fn pipes_per_rank(&self) -> usize {
        match self.output_stem {
            Some(_) => 0,
            None if self.merge_streams => 1,
            None => 2,
        }
    }
}
