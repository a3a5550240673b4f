//! Point-to-point messages: matching, and the eager and rendezvous protocols.
//!
//! There are two levels. The calls that take a communicator and a rank ([`calls`]) check their
//! arguments and are MPI's own. Those that take a [`Destination`] or a [`Source`] trust theirs,
//! and carry collectives, windows and files as well.

mod arrival;
mod budget;
mod buffered;
mod calls;
mod copy_choice;
mod focus;
mod landing;
mod mapped;
mod network_shortcut;
mod outbox;
mod push;
mod queue;
mod receive;
mod rendezvous;
mod send;
mod shortcut;
mod unmatched;
mod unreceived;
mod wire;

pub(crate) use budget::{Look, PATIENCE};
pub use buffered::{AttachedBuffer, BSEND_OVERHEAD, BufferScope};
pub(crate) use landing::{Landing, landing};
pub use receive::{Combine, Receive};
pub use send::{Marking, Mode, Send};
pub use unmatched::{Message, MessageId};

use crate::{Context, RequestId};
use ferry_params::Settings;
use ferry_transport::PeerId;
use unmatched::StoredId;

pub const ANY_SOURCE: i32 = -1;
pub const ANY_TAG: i32 = -2;
pub const PROC_NULL: i32 = -3;
pub const ROOT: i32 = -4;
pub const TAG_UB: i32 = i32::MAX;

/// What a message is matched by. With wildcards it is a receive's pattern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Envelope {
    pub context: Context,
    /// The sender's rank in the communicator.
    pub source: i32,
    pub tag: i32,
}

impl Envelope {
    /// Whether this pattern takes a message with envelope `message`.
    #[inline(always)]
    pub fn accepts(&self, message: &Self) -> bool {
        self.context == message.context
            && (self.source == message.source || self.source == ANY_SOURCE)
            && (self.tag == message.tag || self.tag == ANY_TAG)
    }
}

/// Where a message goes.
#[derive(Clone, Copy, Debug)]
pub struct Destination {
    pub peer: PeerId,
    pub envelope: Envelope,
    /// Carried to the receiver's status, and not matched on.
    pub signature: u32,
}

/// What a receive takes.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// The process behind the pattern's source, unless that is a wildcard.
    pub peer: Option<PeerId>,
    pub pattern: Envelope,
}

/// The engine's point-to-point state.
pub(crate) struct Messaging {
    posted: queue::Queue,
    unmatched: unmatched::Unmatched,
    /// For each peer, nothing until a message needs more than one frame or must wait.
    peers: Vec<Option<Box<Peer>>>,
    /// The peers with frames that found no room.
    blocked: Vec<PeerId>,
    buffers: buffered::Buffers,
    kernel_copy: copy_choice::Policy,
    /// Numbers the sends that go to several peers at once.
    shares: u64,
    receives_started: u64,
    /// Sends that are started and not complete.
    open_sends: usize,
    /// The last peer that was offered data to map.
    last_mapper: Option<PeerId>,
}

#[derive(Default)]
struct Peer {
    outbox: outbox::Outbox,
    /// Where the rest of the eager message that is now arriving belongs.
    assembling: Option<Assembling>,
    /// The peer's budget for unmatched data is spent, so sends to it wait for their receive.
    is_throttled: bool,
    /// How many of its pushed messages are unmatched and still with the library.
    unmatched_pushes: u16,
    timings: copy_choice::Timings,
}

#[derive(Clone, Copy)]
enum Assembling {
    Receive(RequestId),
    Message(StoredId),
}

impl Messaging {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            posted: queue::Queue::default(),
            unmatched: unmatched::Unmatched::new(
                settings.get(&ferry_params::pml::UNMATCHED_BUDGET),
            ),
            peers: Vec::new(),
            blocked: Vec::new(),
            buffers: buffered::Buffers::default(),
            kernel_copy: copy_choice::Policy::new(settings),
            shares: 0,
            receives_started: 0,
            open_sends: 0,
            last_mapper: None,
        }
    }

    #[inline(always)]
    fn next_receive_number(&mut self) -> u64 {
        self.receives_started += 1;
        self.receives_started
    }

    /// Frees what is kept for a peer that has gone.
    pub(crate) fn forget(&mut self, peer: PeerId) {
        self.blocked.retain(|&blocked| blocked != peer);
        self.peers.get_mut(peer as usize).map(Option::take);
    }

    /// Whether any frame waits for room.
    #[inline(always)]
    pub(crate) fn is_blocked(&self) -> bool {
        !self.blocked.is_empty()
    }

    /// Whether senders are held back by the budget, which will grow if that stops the job.
    #[inline(always)]
    pub(crate) fn wants_reviews(&self) -> bool {
        self.unmatched.budget.wants_reviews()
    }

    /// The first few posted receives, which stand for what a poll of requests is after.
    pub(crate) fn oldest_posted(&self) -> impl Iterator<Item = RequestId> {
        self.posted.iter().take(16)
    }

    /// The peers for which frames wait.
    pub(crate) fn blocked_peers(&self) -> impl Iterator<Item = PeerId> {
        self.blocked.iter().copied()
    }

    /// Whether an envelope for `peer` may go at once, data and all.
    #[inline(always)]
    fn is_clear(&self, peer: PeerId) -> bool {
        match self.peers.get(peer as usize) {
            Some(Some(state)) => !state.is_throttled && state.outbox.envelopes.is_empty(),
            _ => true,
        }
    }

    #[inline]
    fn peer(&mut self, peer: PeerId) -> &mut Peer {
        if self.peers.len() <= peer as usize {
            self.peers.resize_with(peer as usize + 1, || None);
        }
        self.peers[peer as usize].get_or_insert_default()
    }
}

impl crate::Engine {
    /// How many receives are posted and unmatched.
    pub fn posted_receives(&self) -> usize {
        self.messaging.posted.len()
    }

    /// How many sends are started and not complete.
    pub fn open_sends(&self) -> usize {
        self.messaging.open_sends
    }
}
