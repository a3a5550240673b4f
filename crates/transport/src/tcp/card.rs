//! Where a process listens, in the form that its peers are given.

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::{fmt, fs, io};

pub use ferry_process::random;
use serde::{Deserialize, Serialize};
use socket2::SockAddr;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    /// Equal for processes that share loopback and abstract sockets, whatever their host names.
    stack: [u8; 8],
    /// Names the Unix socket.
    unix: [u8; 8],
    /// With the number of each one's interface.
    pub addresses: Vec<(u8, SocketAddr)>,
}

/// One way to reach a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Unix([u8; 8]),
    Inet { interface: u8, at: SocketAddr },
}

impl Card {
    /// A card for this process, with no network address yet.
    pub fn new(unix: [u8; 8]) -> io::Result<Self> {
        let mut stack = blake3::Hasher::new();
        stack.update(&fs::read("/proc/sys/kernel/random/boot_id")?);
        stack.update(&fs::metadata("/proc/self/ns/net")?.ino().to_le_bytes());
        Ok(Self { stack: prefix(stack.finalize()), unix, addresses: Vec::new() })
    }

    pub fn unix_address(&self) -> Address {
        Address::Unix(self.unix)
    }

    /// The addresses of `theirs` that are worth trying from here.
    pub fn ways_to(&self, theirs: &Card, local_tcp: bool) -> Vec<Address> {
        let inet = |&(interface, at): &(u8, SocketAddr)| Address::Inet { interface, at };
        if theirs.stack == self.stack {
            let nearest = theirs.addresses.iter().min_by_key(|(_, at)| !at.ip().is_loopback());
            return vec![nearest.filter(|_| local_tcp).map_or(theirs.unix_address(), inet)];
        }
        // An address that every host has, such as a container bridge's, would lead back here.
        let leads_away = |(_, at): &&(u8, SocketAddr)| {
            !at.ip().is_loopback() && self.addresses.iter().all(|(_, own)| own.ip() != at.ip())
        };
        theirs.addresses.iter().filter(leads_away).map(inet).collect()
    }
}

impl Address {
    pub fn interface(self) -> u8 {
        match self {
            Self::Unix(_) => 0,
            Self::Inet { interface, .. } => interface,
        }
    }

    pub fn resolve(self) -> io::Result<SockAddr> {
        match self {
            Self::Unix(name) => SockAddr::unix(format!("\0ferry-{:x}", u64::from_le_bytes(name))),
            Self::Inet { at, .. } => Ok(at.into()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unix(_) => out.write_str("its Unix socket"),
            Self::Inet { at, .. } => at.fmt(out),
        }
    }
}

/// The first bytes of a hash, as a name.
pub fn prefix(hash: blake3::Hash) -> [u8; 8] {
    std::array::from_fn(|i| hash.as_bytes()[i])
}
