//! The transports that reach beyond this host's memory.
//!
//! To add one: implement [`Fabric`] for it, name it in `networks!`, and put it in [`CANDIDATES`].

use super::fabrics::{open_mtl, open_openib, permit_btl};
use crate::PeerId;
use ferry_bootstrap::Job;
use ferry_params::{Settings, select};
use ferry_transport::Transport;
use ferry_transport::mtl::{Library, Mtl};
use ferry_transport::openib::Openib;
use ferry_transport::sim::Simulated;
use ferry_transport::tcp::Tcp;

/// A transport that may be opened.
pub(super) struct Candidate {
    /// As in [`Transport::name`].
    pub(super) name: &'static str,
    pub(super) open: fn(&Job, &Settings) -> Result<Network, Refusal>,
}

/// The best first. Two ranks take the first that both have opened and that [joins](Fabric::joins)
/// them, so they choose alike with no message.
pub(super) const CANDIDATES: &[Candidate] = &[
    Candidate { name: "psm2", open: |job, settings| open_mtl(Library::Psm2, job, settings) },
    Candidate { name: "psm", open: |job, settings| open_mtl(Library::Psm, job, settings) },
    Candidate { name: "ofi", open: |job, settings| open_mtl(Library::Ofi, job, settings) },
    Candidate { name: "ucx", open: |job, settings| open_mtl(Library::Ucx, job, settings) },
    Candidate { name: "openib", open: open_openib },
    Candidate { name: "tcp", open: open_tcp },
];

/// Why a candidate is not open.
pub(super) enum Refusal {
    /// The job goes on without it, and `--explain` says why.
    PassedOver(String),
    /// The same, for want of the hardware.
    NoAdapter,
    /// The same, though the hardware is there or the user asked for it, which is worth a warning.
    Unusable(String),
    /// The job cannot start.
    Failed(String),
}

/// What the router needs of a network beside moving data.
pub(super) trait Fabric: Transport {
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
    fn begin_leaving(&mut self) {}

    /// It is drained, and may now exit at any moment, or start another session.
    fn leave(&mut self) {}

    /// Another session has started after all.
    fn resume(&mut self) {}
}

/// Declares [`Network`], and `on_network!(network, |transport| expression)` to dispatch on it.
macro_rules! networks {
    ($($variant:ident($type:ty),)*) => {
        pub(super) enum Network {
            $($variant(Box<$type>),)*
        }

        macro_rules! on_network {
            ($network:expr, |$transport:ident| $call:expr) => {
                match $network {
                    $(Network::$variant($transport) => $call,)*
                }
            };
        }
        pub(super) use on_network;
    };
}

networks! {
    Mtl(Mtl),
    Openib(Openib),
    Tcp(Tcp),
    Simulated(Simulated),
}

fn open_tcp(job: &Job, settings: &Settings) -> Result<Network, Refusal> {
    let btl = settings.get(&select::BTL);
    permit_btl("tcp", settings)?;
    let open = || {
        let mut tcp = Tcp::open(settings, job.id(), job.secret(), job.rank())?;
        if job.host_count() > 1 || btl.names("tcp") {
            tcp.listen_on_network()?;
        }
        Ok::<_, ferry_transport::tcp::Error>(Network::Tcp(Box::new(tcp)))
    };
    open().map_err(|cause| Refusal::Failed(cause.to_string()))
}

impl Fabric for Tcp {
    fn card(&self) -> Vec<u8> {
        Tcp::card(self)
    }

    fn meet(&mut self, peer: PeerId, host: &str, card: &[u8]) -> Result<(), String> {
        self.add_peer(peer, host, card).map_err(|cause| cause.to_string())
    }

    fn terms(&self, peer: PeerId) -> String {
        let checksums =
            if self.checksums(peer) { "CRC-32C on every frame" } else { "no payload CRC" };
        format!("{checksums}; over {}", self.rails(peer).join(", "))
    }

    fn is_connecting(&self) -> bool {
        Tcp::is_connecting(self)
    }

    fn begin_leaving(&mut self) {
        self.finish();
    }

    fn leave(&mut self) {
        self.say_goodbye();
    }
}

/// The simulator fixes its routes itself.
impl Fabric for Simulated {
    fn card(&self) -> Vec<u8> {
        Vec::new()
    }

    fn meet(&mut self, _peer: PeerId, _host: &str, _card: &[u8]) -> Result<(), String> {
        Ok(())
    }

    fn terms(&self, _peer: PeerId) -> String {
        "in memory".into()
    }
}
