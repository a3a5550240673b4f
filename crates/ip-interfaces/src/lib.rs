//! The network interfaces and ports that a job may use: one rule for the launcher and the ranks.

#![forbid(unsafe_code)]

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};

use ipnet::IpNet;
use socket2::{Domain, Socket, Type};

/// One address of one interface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    pub name: String,
    /// The kernel's number for the device, which all of its addresses share.
    pub index: u32,
    pub ip: IpAddr,
}

/// Why there is no interface to use.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot list the network interfaces: {0}")]
    List(#[from] io::Error),
    #[error("`{0}` is neither an interface name nor a subnet such as 10.1.0.0/16")]
    BadSubnet(String),
    #[error(
        "no network interface is left by btl_tcp_if_include \"{include}\" and \
         btl_tcp_if_exclude \"{exclude}\"; this host has {present}"
    )]
    NoneLeft { include: String, exclude: String, present: String },
}

/// The addresses of this host that are up and pass both lists, loopback among them. A list holds
/// names, addresses and subnets, separated by commas; an empty `include` takes everything, and a
/// non-empty one overrides `exclude`.
pub fn interfaces(include: &str, exclude: &str) -> Result<Vec<Interface>, Error> {
    let present = if_addrs::get_if_addrs()?
        .into_iter()
        .filter(|found| found.is_oper_up() || found.is_loopback())
        .filter(|found| !matches!(found.ip(), IpAddr::V6(ip) if ip.is_unicast_link_local()))
        .map(|found| Interface {
            index: found.index.unwrap_or(0),
            ip: found.ip(),
            name: found.name,
        });
    select(present.collect(), include, exclude)
}

fn select(present: Vec<Interface>, include: &str, exclude: &str) -> Result<Vec<Interface>, Error> {
    let (included, excluded) = (patterns(include)?, patterns(exclude)?);
    let passes = |interface: &&Interface| match included.as_slice() {
        [] => !excluded.iter().any(|pattern| pattern.matches(interface)),
        _ => included.iter().any(|pattern| pattern.matches(interface)),
    };
    let chosen: Vec<_> = present.iter().filter(passes).cloned().collect();
    if chosen.is_empty() {
        let present: Vec<_> = present.iter().map(|i| format!("{} ({})", i.name, i.ip)).collect();
        let (include, exclude) = (include.into(), exclude.into());
        return Err(Error::NoneLeft { include, exclude, present: present.join(", ") });
    }
    Ok(chosen)
}

enum Pattern<'a> {
    Name(&'a str),
    Subnet(IpNet),
}

fn patterns(list: &str) -> Result<Vec<Pattern<'_>>, Error> {
    let words = list.split(|c: char| c == ',' || c.is_whitespace()).filter(|w| !w.is_empty());
    words
        .map(|word| match word.parse().or_else(|_| word.parse::<IpAddr>().map(IpNet::from)) {
            Ok(subnet) => Ok(Pattern::Subnet(subnet)),
            Err(_) if word.contains('/') => Err(Error::BadSubnet(word.into())),
            Err(_) => Ok(Pattern::Name(word)),
        })
        .collect()
}

impl Pattern<'_> {
    fn matches(&self, interface: &Interface) -> bool {
        match self {
            Self::Name(name) => name.eq_ignore_ascii_case(&interface.name),
            Self::Subnet(subnet) => subnet.contains(&interface.ip),
        }
    }
}

/// Listens on `ip` at the first free one of `count` ports from `first`, or at any port if `first`
/// is 0.
pub fn listen(ip: IpAddr, first: u16, count: u32) -> io::Result<TcpListener> {
    if first == 0 {
        return listen_at(SocketAddr::new(ip, 0));
    }
    let ports = (first..=u16::MAX).take(count as usize);
    // Two processes that start to listen on one port at the same instant may both be refused.
    for port in ports.clone().chain(ports) {
        match listen_at(SocketAddr::new(ip, port)) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            outcome => return outcome,
        }
    }
    let message = format!("all {count} ports from {first} are in use on {ip}");
    Err(io::Error::new(io::ErrorKind::AddrInUse, message))
}

fn listen_at(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // The connections of the previous job must not use up a narrow range.
    socket.set_reuse_address(address.port() != 0)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    Ok(socket.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(include: &str, exclude: &str) -> Result<String, Error> {
        let present = [("lo", "127.0.0.1"), ("eth0", "10.1.0.5"), ("ib0", "fd00::5")]
            .map(|(name, ip)| Interface { name: name.into(), index: 0, ip: ip.parse().unwrap() });
        let names = select(present.into(), include, exclude)?.into_iter().map(|i| i.name);
        Ok(names.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn lists_take_names_addresses_and_subnets() {
        assert_eq!(chosen("", "").unwrap(), "lo eth0 ib0");
        assert_eq!(chosen(" ETH0 ,\tfd00::/8,\r", "").unwrap(), "eth0 ib0");
        assert_eq!(chosen("", "127.0.0.1/8,docker0,10.1.0.5").unwrap(), "ib0");
        assert_eq!(chosen("lo", "lo").unwrap(), "lo");
    }

    #[test]
    fn a_bad_list_is_named() {
        assert!(chosen("10.1/16", "").unwrap_err().to_string().contains("`10.1/16`"));
        assert!(chosen("eth7", "").unwrap_err().to_string().contains("eth0 (10.1.0.5)"));
    }

    #[test]
    fn a_full_port_range_is_named() {
        let ip = IpAddr::from([127, 0, 0, 1]);
        let taken = listen(ip, 0, 0).unwrap();
        let port = taken.local_addr().unwrap().port();
        let error = listen(ip, port, 1).unwrap_err().to_string();
        assert!(error.contains(&format!("ports from {port} are in use")), "{error}");
    }
}
