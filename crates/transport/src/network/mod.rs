//! The transports that reach beyond this host's memory, and how they are opened and introduced.
//!
//! To add one: implement [`Fabric`] for it, name it in [`Network`] and `on_network!`, and put it in [`CANDIDATES`].

mod candidates;
mod fabrics;
mod ports;
pub mod trial;

pub use candidates::{CANDIDATES, Candidate, Refusal, open_for_ports, why_not_shared_memory};
pub use ports::{Call, MAX_PORT_NAME, Ports};

use crate::fabrics::detour::{Contact, Detoured};
use crate::mtl::Mtl;
use crate::openib::Openib;
use crate::sim::Simulated;
use crate::tcp::Tcp;
use crate::{PeerId, Transport};

/// What some networks count, for `MPI_T`.
#[derive(Clone, Copy)]
pub enum Counter {
    /// Frames and chunks sent again.
    Resends,
    /// Frames and chunks that arrived damaged.
    Damaged,
    /// Connections that broke.
    Breaks,
    /// Registrations of the program's buffers.
    Registrations,
    /// Puts and gets by an adapter.
    Accesses,
}

/// What the router needs of a network beside moving data.
pub trait Fabric {
    /// What a peer needs in order to reach this process.
    fn card(&self) -> Vec<u8>;

    /// Whether this process and the owner of `card` can talk. Both must come to the same answer.
    fn joins(&self, _card: &[u8]) -> bool {
        true
    }

    /// Introduces a rank before anything is sent to it. It may have sent frames already.
    fn meet(&mut self, peer: PeerId, host: &str, card: &[u8]) -> Result<(), String>;

    /// What has been settled with a connected `peer`, for `--explain`.
    fn terms(&self, peer: PeerId) -> String;

    /// Whether connections are still being made that would change [`Self::terms`].
    fn is_connecting(&self) -> bool {
        false
    }

    /// The process is about to wait until it [is drained](Transport::is_drained) for the last time.
    /// Unless it `has_met_all` in a barrier, a silent peer may be computing.
    fn begin_leaving(&mut self, _has_met_all: bool) {}

    /// It is drained, and may now exit at any moment, or start another session.
    fn leave(&mut self) {}

    /// Another session has started after all.
    fn resume(&mut self) {}

    /// Drops all that is kept for a peer that has died, and waits for it no more. No buffer is lent for it.
    fn bury(&mut self, peer: PeerId);

    /// Whether connecting would hold up a send until its receiver calls MPI. All peers are then met at
    /// the start, followed by [`Self::connect_all`].
    fn connects_in_step(&self) -> bool {
        false
    }

    /// Whether it must then meet every rank that it joins, even one that another transport reaches.
    fn needs_all_peers(&self) -> bool {
        false
    }

    fn connect_all(&mut self) -> Result<(), String> {
        Ok(())
    }

    /// Whether it leaves files behind, or peers waiting, unless it is dropped before the process exits.
    fn must_be_closed(&self) -> bool {
        false
    }

    fn count(&self, _counter: Counter) -> u64 {
        0
    }

    /// How it [gives way](crate::fabrics::detour), if it can.
    fn detours(&mut self) -> Option<&mut dyn Detours> {
        None
    }
}

/// A fabric whose messages another network can carry.
pub trait Detours {
    /// Says that there is such a network. Without this call a peer that is not reached is lost.
    fn expect_detours(&mut self);

    fn contact(&self, peer: PeerId) -> Contact;

    /// Gives up a peer that is there and does not answer. An [event](crate::Event::Detour) follows.
    fn give_way(&mut self, peer: PeerId, why: &str);

    /// What the other network is to carry.
    fn detoured(&mut self) -> &mut Detoured;

    /// Takes what it has carried here. This end then gives way too.
    fn take_detoured(&mut self, peer: PeerId, message: Vec<u8>);
}

/// An open network. It is no `dyn` value, so that the closures which fill and take frames are inlined.
pub enum Network {
    Mtl(Box<Mtl>),
    Openib(Box<Openib>),
    Tcp(Box<Tcp>),
    Simulated(Box<Simulated>),
}

/// Evaluates `$call` with `$transport` bound to the transport of a [`Network`].
#[macro_export]
macro_rules! on_network {
    ($network:expr, |$transport:ident| $call:expr) => {
        match $network {
            $crate::network::Network::Mtl($transport) => $call,
            $crate::network::Network::Openib($transport) => $call,
            $crate::network::Network::Tcp($transport) => $call,
            $crate::network::Network::Simulated($transport) => $call,
        }
    };
}

impl Network {
    pub fn name(&self) -> &'static str {
        on_network!(self, |it| it.name())
    }

    pub fn fabric(&self) -> &dyn Fabric {
        on_network!(self, |it| &**it)
    }

    pub fn fabric_mut(&mut self) -> &mut dyn Fabric {
        on_network!(self, |it| &mut **it)
    }

    /// Whether this is the slow one that works everywhere, and has [ports](Self::ports).
    pub fn is_last_resort(&self) -> bool {
        matches!(self, Self::Tcp(_))
    }

    pub fn ports(&mut self) -> Option<Ports<'_>> {
        if let Self::Tcp(tcp) = self { Some(Ports(tcp)) } else { None }
    }
}
