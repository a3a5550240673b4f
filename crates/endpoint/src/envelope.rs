//! What a message is addressed and matched by.

use ferry_transport::PeerId;

pub const ANY_SOURCE: i32 = -1;
pub const ANY_TAG: i32 = -2;
pub const PROC_NULL: i32 = -3;
pub const ROOT: i32 = -4;
pub const TAG_UB: i32 = i32::MAX;
/// A message with this tag goes to the receiver's [`Handler`](crate::Handler), and not to a receive.
pub const TO_HANDLER: i32 = i32::MIN;

crate::key! {
    /// A communicator. A request carries one unread, to say whose error handler hears of its failure.
    pub CommId
}

impl CommId {
    pub const WORLD: Self = Self::from_bits(1);
    pub const SELF: Self = Self::from_bits(2);
}

/// Keeps one communicator's messages from another's. The remainder by [`CONTEXT_LANES`] is its lane.
/// The program's own messages are in lane 0, and the other lanes carry the library's.
pub type Context = u64;

pub const CONTEXT_LANES: Context = 8;
/// The lane of a handler's messages and of those that belong to them, which no [meter](crate::Meter) counts.
pub const HANDLER_LANE: Context = 6;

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
        (self.context == message.context && self.source_and_tag() == message.source_and_tag()) || {
            std::hint::cold_path();
            self.context == message.context
                && (self.source == message.source || self.source == ANY_SOURCE)
                && (self.tag == message.tag || self.tag == ANY_TAG)
        }
    }

    /// Both in one word, as they travel.
    #[inline(always)]
    pub(crate) fn source_and_tag(&self) -> u64 {
        u64::from(self.source as u32) | u64::from(self.tag as u32) << 32
    }

    #[inline(always)]
    pub fn lane(&self) -> Context {
        self.context % CONTEXT_LANES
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
