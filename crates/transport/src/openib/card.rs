//! What two ends tell each other of their ports, and what follows from it. Both work it out alike.

use std::fmt;
use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};

/// The most ports that carry traffic between two ranks.
pub const MAX_RAILS: usize = 4;

/// One open port.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PortCard {
    /// Such as `mlx4_0:1`.
    pub name: String,
    /// Its place among its owner's open ports.
    pub index: u8,
    /// How many of those its owner would rather use.
    pub preference: u8,
    /// Ports on different networks cannot talk: a partition of an InfiniBand subnet, or a kind of RoCE.
    pub network: String,
    pub lid: u16,
    pub gid: [u8; 16],
    /// Packets to it are addressed by GID.
    pub needs_gid: bool,
    /// The datagram queue pair that takes its handshakes.
    pub doorbell: u32,
    pub offer: Terms,
}

/// What one end can do, or what both will.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub mtu: u16,
    pub inline: u16,
    pub read_depth: u8,
}

impl Terms {
    pub fn agree(self, other: Self) -> Self {
        Self {
            mtu: self.mtu.min(other.mtu),
            inline: self.inline.min(other.inline),
            read_depth: self.read_depth.min(other.read_depth),
        }
    }
}

impl fmt::Display for Terms {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "MTU {}, inline {}, read depth {}", self.mtu, self.inline, self.read_depth)
    }
}

/// Pairs the ports of the lower rank with those of the higher. The first pair leads.
///
/// Like goes with like, since two fabrics may look the same. Preferences only order the pairs.
pub fn rails(lower: &[PortCard], higher: &[PortCard]) -> Vec<[usize; 2]> {
    let all = (0..lower.len()).flat_map(|one| (0..higher.len()).map(move |other| [one, other]));
    let mut pairs: Vec<_> =
        all.filter(|&[one, other]| lower[one].network == higher[other].network).collect();
    pairs.sort_by_key(|&[one, other]| distance(&lower[one], &higher[other]));
    let mut rails: Vec<[usize; 2]> = Vec::new();
    for [one, other] in pairs {
        if rails.iter().all(|rail| rail[0] != one && rail[1] != other) {
            rails.push([one, other]);
        }
    }
    rails.sort_by_key(|&[one, other]| {
        let (one, other) = (&lower[one], &higher[other]);
        (
            distance(one, other).div_ceil(8),
            one.preference.saturating_add(other.preference),
            one.preference,
        )
    });
    rails.truncate(MAX_RAILS);
    rails
}

/// RoCE addresses are IP addresses, and those that begin alike are likely on one cable.
fn distance(one: &PortCard, other: &PortCard) -> u32 {
    let [first, second] = [one, other].map(|port| Ipv6Addr::from(port.gid).to_bits());
    if one.lid == 0 { u128::BITS - (first ^ second).leading_zeros() } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::Ipv4Addr;

    fn port(network: &str, lid: u16, ip: [u8; 4]) -> PortCard {
        PortCard {
            name: String::new(),
            index: 0,
            preference: 0,
            network: network.into(),
            lid,
            gid: Ipv4Addr::from(ip).to_ipv6_mapped().octets(),
            needs_gid: lid == 0,
            doorbell: 0,
            offer: Terms { mtu: 1024, inline: 0, read_depth: 1 },
        }
    }

    #[test]
    fn ports_pair_within_a_subnet_and_by_nearness() {
        let subnets = [port("a", 1, [0; 4]), port("b", 2, [0; 4]), port("c", 3, [0; 4])];
        assert_eq!(rails(&subnets, &[subnets[2].clone(), subnets[0].clone()]), [[0, 1], [2, 0]]);
        assert!(rails(&subnets[..1], &subnets[1..]).is_empty());
        let roce = |net, host| port("RoCE", 0, [10, net, 0, host]);
        assert_eq!(rails(&[roce(1, 1), roce(2, 1)], &[roce(2, 9), roce(1, 2)]), [[0, 1], [1, 0]]);
    }

    #[test]
    fn the_preferred_ports_lead() {
        let host = |first: u8| -> Vec<_> {
            let card =
                |at: u8| PortCard { preference: (at + 6 - first) % 6, ..port("a", 1, [0; 4]) };
            (0..6).map(card).collect()
        };
        assert_eq!(rails(&host(4), &host(4)), [[4, 4], [5, 5], [0, 0], [1, 1]]);
        assert_eq!(rails(&host(1), &host(2))[0], [2, 2]);
    }

    #[test]
    fn each_term_is_the_least_of_both_ends() {
        let (one, other) = (
            Terms { mtu: 4096, inline: 0, read_depth: 16 },
            Terms { mtu: 1024, inline: 64, read_depth: 4 },
        );
        assert_eq!(
            [one.agree(other), other.agree(one)],
            [Terms { mtu: 1024, inline: 0, read_depth: 4 }; 2]
        );
    }
}
