//! What a rank has measured of itself, on its way to `mpiexec`. All times are in nanoseconds.

use serde::{Deserialize, Serialize};

use crate::Job;
use crate::channel::MAX_MESSAGE;
use crate::protocol::Observation;
use crate::stack::Frame;

/// One rank's measurements.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Profile {
    pub job_size: u32,
    pub host: String,
    /// Whether the ranks of its host outnumber the cores.
    pub is_crowded: bool,
    /// When `MPI_Init` returned, since 1970 by the host's clock.
    pub began: u64,
    /// From then until `MPI_Finalize` was called.
    pub elapsed: u64,
    pub calls: Vec<CallTotal>,
    pub sites: Vec<SiteTotal>,
    pub peers: Vec<PeerTotal>,
    /// What it sent, by [`size_class`].
    pub sizes: Vec<Traffic>,
    pub routes: Vec<RouteTotal>,
    /// How often it made a sender wait because `pml_unmatched_budget` was spent.
    pub throttles: u64,
    pub trace: Trace,
}

/// All calls of one function.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CallTotal {
    pub name: String,
    pub count: u64,
    pub time: u64,
    /// The part of that in which the rank had nothing to do, since a partner had not begun.
    pub late: u64,
    pub longest: u64,
    /// The bytes that it began to send.
    pub sent: u64,
    /// Whether only a sample of the calls was timed.
    pub is_estimate: bool,
}

/// The calls of one function from one place.
#[derive(Clone, Serialize, Deserialize)]
pub struct SiteTotal {
    pub stack: Vec<Frame>,
    pub calls: CallTotal,
}

/// A rank's dealings with one other.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct PeerTotal {
    pub rank: u32,
    pub sent: Traffic,
    /// How long it was blocked until that rank acted.
    pub waited: u64,
}

/// A number of messages, and their bytes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub messages: u64,
    pub bytes: u64,
}

/// A rank's use of one transport.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RouteTotal {
    pub transport: String,
    pub bytes: u64,
    /// The part of them that went to other ranks of the same host.
    pub bytes_within_host: u64,
    /// How long sends a little over the eager limit waited for their receives.
    pub medium_waited: u64,
    /// The largest of those sends.
    pub medium_largest: u64,
}

/// A rank's calls in the order of their ends.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Trace {
    /// The texts that events name by their places here.
    pub texts: Vec<String>,
    pub events: Vec<Event>,
    /// How many calls came after the limit, and when the first of them did.
    pub dropped: Option<(u64, u64)>,
}

/// One call, or several polls in close succession.
#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    pub name: u32,
    /// Numbered from 0 in the order of their first calls.
    pub thread: u32,
    /// Since [`Profile::began`].
    pub start: u64,
    pub duration: u64,
    pub calls: u64,
    pub sent: u64,
    /// The name of its communicator.
    pub comm: Option<u32>,
    /// The names and values of its ranks and tags.
    pub arguments: Vec<(u32, i32)>,
}

/// 0 for an empty message, and otherwise `n` for up to 2 to the power of `n - 1` bytes.
#[inline]
pub fn size_class(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { bytes.next_power_of_two().ilog2() as usize + 1 }
}

impl std::ops::AddAssign for Traffic {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        self.messages += more.messages;
        self.bytes += more.bytes;
    }
}

impl std::ops::AddAssign<&Self> for CallTotal {
    fn add_assign(&mut self, more: &Self) {
        self.name.clone_from(&more.name);
        self.count += more.count;
        self.time += more.time;
        self.late += more.late;
        self.longest = self.longest.max(more.longest);
        self.sent += more.sent;
        self.is_estimate |= more.is_estimate;
    }
}

impl Job {
    /// Hands `profile` to `mpiexec`, where it replaces any earlier one of this rank.
    pub fn send_profile(&mut self, profile: &Profile) {
        let bytes = postcard::to_stdvec(profile).expect("plain data can be encoded");
        let mut pieces = bytes.chunks(MAX_MESSAGE / 2).chain([&[][..]]);
        if !pieces.all(|piece| self.hand_in(Observation::Profile(piece.into()))) {
            self.warn_once(
                "no profile or trace is written, since nothing of Ferry's watches this job",
            );
        }
    }
}
