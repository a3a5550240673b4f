//! One rank's messages: routes, matching, protocols and requests.
//!
//! An [`Endpoint`] sends to a [`Destination`] and receives from a [`Source`], and trusts both. It
//! never waits for another rank: its methods start transfers, and [`Endpoint::progress`] advances them.
//! What is built on it hears back through a [`Handler`] and through [`Notice`]s.

mod access;
mod arrival;
mod budget;
mod buffer;
mod buffered;
mod copy_choice;
mod endpoint;
mod envelope;
mod error;
mod failures;
mod in_register;
mod inbox;
mod meter;
mod notes;
mod open_work;
mod outbox;
mod per_peer;
mod push;
mod queue;
mod receive;
mod rendezvous;
mod request;
mod router;
mod send;
mod status;
mod table;
mod unmatched;
mod wire;

pub use arrival::Handler;
pub use buffer::{Buffer, Location};
pub use buffered::{AttachedBuffer, BSEND_OVERHEAD, BufferScope};
pub use endpoint::Endpoint;
pub use envelope::*;
pub use error::{Details, Error, ErrorClass, Result};
pub use ferry_device as device;
pub use ferry_transport::PeerId;
pub use ferry_transport::network::Counter;
pub use in_register::InRegister;
pub use meter::Meter;
pub use receive::{Combine, Receive};
pub use request::{Listener, Notice, Request, RequestId, State, Work};
pub use router::{Router, Watch};
pub use send::{Mode, Send};
pub use status::{Outcome, Status};
pub use table::{HANDLE_BITS, Key, Table};
pub use unmatched::{Message, MessageId};
