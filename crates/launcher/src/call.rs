//! How a daemon joins the tree when its scheduler gives it no streams of its own.
//!
//! The daemon listens on a port, and calls the head to say where. Its parent in the tree then connects
//! to that port and shows a ticket, after which the port is closed. The call and the ticket are both made
//! with a key that only the job's processes have, and that never crosses these connections.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use std::{env, mem};

use ferry_bootstrap::layout::this_host;
use ferry_ip_interfaces::interfaces;
use ferry_params::{Settings, tcp};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Socket, Type};

use crate::system::poll::{Poll, is_due};
use crate::{OrSay, Result};

/// Makes the program a daemon that calls the head. An [`Invitation`] follows.
pub const CALL_OPTION: &str = "--daemon-calling";
/// PBS gives a task no input, but gives every task of a job this secret.
pub const PBS_SECRET: &str = "PBS_JOBCOOKIE";
/// Slurm gives input to only one component of a heterogeneous job, so there the secret is in this variable.
pub const SLURM_SECRET: &str = "FERRY_DAEMON_SECRET";
/// Stands for the name of whichever node Slurm runs the daemon on.
pub const SLURMS_NAME: &str = "+";

/// How many connections may wait without having shown the key, beyond those that are expected.
const MAX_STRANGERS: usize = 128;
const MAX_CALL: usize = 1024;

/// What a daemon is told on its command line, where anybody may read it.
pub struct Invitation {
    /// Makes the key differ from one launch to the next.
    pub nonce: u64,
    pub is_secret_from_pbs: bool,
    /// How long to wait for the parent; zero is for ever.
    pub patience: Duration,
    /// The first port that may be used, and how many. With port 0, any.
    pub ports: (u16, u32),
    pub head: Vec<SocketAddr>,
}

#[derive(Clone, Copy)]
pub struct Key([u8; 32]);

/// Where a daemon waits, and what it wants to be shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Door {
    pub address: SocketAddr,
    pub ticket: [u8; 32],
}

/// Listeners, and the connections to them that have yet to say enough.
pub struct Lobby {
    listeners: Vec<TcpListener>,
    guests: VecDeque<(TcpStream, Vec<u8>)>,
    room: usize,
    /// No more than this is read from a guest.
    length: usize,
}

impl Invitation {
    /// None of these means anything to a shell.
    pub fn words(&self, host: &str) -> Vec<String> {
        let numbers = [
            self.nonce,
            self.is_secret_from_pbs.into(),
            self.patience.as_millis().try_into().unwrap_or(0),
            self.ports.0.into(),
            self.ports.1.into(),
        ];
        let head = self.head.iter().map(|at| format!("{}/{}", at.ip(), at.port()));
        let start = [CALL_OPTION, host].map(String::from);
        start.into_iter().chain(numbers.map(|number| number.to_string())).chain(head).collect()
    }

    /// The reverse, for the words after [`CALL_OPTION`].
    fn parse(words: &[OsString]) -> Option<(&str, Self)> {
        let words: Vec<_> = words.iter().map(|word| word.to_str()).collect::<Option<_>>()?;
        let [host, nonce, is_pbs, patience, port, ports, head @ ..] = &words[..] else {
            return None;
        };
        let address = |word: &&str| {
            let (ip, port) = word.split_once('/')?;
            Some(SocketAddr::new(ip.parse().ok()?, port.parse().ok()?))
        };
        let invitation = Self {
            nonce: nonce.parse().ok()?,
            is_secret_from_pbs: *is_pbs == "1",
            patience: Duration::from_millis(patience.parse().ok()?),
            ports: (port.parse().ok()?, ports.parse().ok()?),
            head: head.iter().map(address).collect::<Option<_>>()?,
        };
        Some((host, invitation))
    }

    pub fn key(&self, secret: &str) -> Key {
        let material = format!("{} {}", self.nonce, secret.trim());
        Key(blake3::derive_key("Ferry MPI daemon call", material.as_bytes()))
    }
}

impl Key {
    fn sign(&self, purpose: u8, claim: &[u8]) -> blake3::Hash {
        blake3::Hasher::new_keyed(&self.0).update(&[purpose]).update(claim).finalize()
    }

    /// The address is signed too, so whoever repeats a call cannot lead the parent elsewhere.
    fn call(&self, host: &str, address: SocketAddr) -> (Vec<u8>, blake3::Hash) {
        let claim = format!("{host} {address}").into_bytes();
        ([self.sign(0, &claim).as_bytes(), &claim[..]].concat(), self.sign(1, &claim))
    }

    /// The host that a call comes from and its door, if the caller has this key.
    pub fn check<'a>(&self, call: &'a [u8]) -> Option<(&'a str, Door)> {
        let (signature, claim) = call.split_first_chunk::<32>()?;
        let is_signed = self.sign(0, claim) == *signature;
        let (host, address) = str::from_utf8(claim).ok().filter(|_| is_signed)?.split_once(' ')?;
        Some((host, Door { address: address.parse().ok()?, ticket: self.sign(1, claim).into() }))
    }
}

impl Lobby {
    pub fn for_calls(expected: usize) -> Self {
        Self::new(expected, MAX_CALL)
    }

    pub fn new(expected: usize, length: usize) -> Self {
        let room = expected + MAX_STRANGERS;
        Self { listeners: Vec::new(), guests: VecDeque::new(), room, length }
    }

    /// Listens on the IP address of `at`, and says on which port.
    pub fn open(&mut self, at: SocketAddr, (first, count): (u16, u32)) -> io::Result<SocketAddr> {
        let listener = ferry_ip_interfaces::listen(at.ip(), first, count)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        self.listeners.push(listener);
        Ok(address)
    }

    /// Opens a port on each interface that TCP may use. A login node may lack those, and then offers all that it has.
    /// Loopback is left out unless there is no other.
    pub fn open_all(&mut self, ports: (u16, u32), settings: &Settings) -> Result<Vec<SocketAddr>> {
        let (include, exclude) = (settings.get(&tcp::IF_INCLUDE), settings.get(&tcp::IF_EXCLUDE));
        let chosen = interfaces(&include, &exclude).unwrap_or_default();
        let all = interfaces("", "").map_err(|error| error.to_string())?;
        let (mut addresses, mut failure) = (Vec::new(), None);
        for (found, is_loopback) in [(&chosen, false), (&all, false), (&all, true)] {
            for ip in found.iter().map(|it| it.ip).filter(|ip| ip.is_loopback() == is_loopback) {
                match self.open((ip, 0).into(), ports) {
                    Ok(address) => addresses.push(address),
                    // An IPv6 address is listed before the kernel has made sure that it is unique.
                    Err(error) => failure = Some(error),
                }
            }
            if !addresses.is_empty() {
                return Ok(addresses);
            }
        }
        Err(failure.unwrap_or(io::ErrorKind::AddrNotAvailable.into()))
            .or_say("cannot listen for the daemons")
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.listeners.iter().for_each(|listener| poll.read(listener.as_fd()));
        self.guests.iter().for_each(|(guest, _)| poll.read(guest.as_fd()));
    }

    /// The guests that have said all that they will, or as much as they may.
    pub fn serve(&mut self, poll: &Poll) -> io::Result<Vec<(TcpStream, Vec<u8>)>> {
        let mut done = Vec::new();
        for (guest, mut heard) in mem::take(&mut self.guests) {
            let mut rest = (&guest).take((self.length - heard.len()) as u64);
            match poll.is_ready(guest.as_fd()).then(|| rest.read_to_end(&mut heard)) {
                Some(Ok(_)) => done.push((guest, heard)),
                Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {}
                _ => self.guests.push_back((guest, heard)),
            }
        }
        for listener in self.listeners.iter().filter(|listener| poll.is_ready(listener.as_fd())) {
            match listener.accept() {
                Ok((guest, _)) => {
                    guest.set_nonblocking(true)?;
                    self.guests.push_back((guest, Vec::new()));
                }
                Err(error) if error.raw_os_error() == Some(libc::EMFILE) => return Err(error),
                // The guest has left again.
                Err(_) => {}
            }
        }
        self.guests.drain(..self.guests.len().saturating_sub(self.room));
        Ok(done)
    }
}

/// Starts to connect. The socket becomes writable once that has worked or failed.
pub fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket.into()),
    }
}

/// The daemon's part: calls the head at all its addresses, and gives the connection from the parent.
pub fn await_parent(words: &[OsString]) -> Result<TcpStream> {
    let (host, invitation) =
        Invitation::parse(words).ok_or(format!("only mpiexec itself may use {CALL_OPTION}"))?;
    let variable = |name| env::var(name).map_err(|_| format!("the scheduler did not set {name}"));
    let wait = || {
        let (host, secret) = match host {
            SLURMS_NAME => (variable("SLURMD_NODENAME")?, variable(SLURM_SECRET)?),
            _ if invitation.is_secret_from_pbs => (host.into(), variable(PBS_SECRET)?),
            _ => {
                let line = io::stdin().lines().next().and_then(Result::ok);
                (host.into(), line.ok_or("the scheduler passed no input to the daemon")?)
            }
        };
        call_and_wait(&host, &invitation, invitation.key(&secret))
    };
    wait().map_err(|cause| format!("on host {}: {cause}", this_host()))
}

fn call_and_wait(host: &str, invitation: &Invitation, key: Key) -> Result<TcpStream> {
    let patience = Some(invitation.patience).filter(|patience| !patience.is_zero());
    let deadline = patience.and_then(|patience| Instant::now().checked_add(patience));
    let (mut lobby, mut tickets) = (Lobby::new(1, blake3::OUT_LEN), Vec::new());
    let (mut dials, mut failures) = (Vec::new(), Vec::new());
    for &address in &invitation.head {
        match dial(address) {
            Ok(line) => dials.push((address, line)),
            Err(error) => failures.push(format!("{address}: {error}")),
        }
    }
    while !is_due(deadline) && (!dials.is_empty() || !tickets.is_empty()) {
        let mut poll = Poll::default();
        dials.iter().for_each(|(_, line)| poll.write(line.as_fd()));
        lobby.watch(&mut poll);
        poll.until(deadline);
        poll.wait().or_say("cannot wait for events")?;
        for (address, mut line) in dials.extract_if(.., |(_, line)| poll.is_ready(line.as_fd())) {
            let mut call = || {
                line.take_error()?.map_or(Ok(()), Err)?;
                let (call, ticket) =
                    key.call(host, lobby.open(line.local_addr()?, invitation.ports)?);
                line.write_all(&call).map(|()| ticket)
            };
            match call() {
                Ok(ticket) => tickets.push(ticket),
                Err(error) => failures.push(format!("{address}: {error}")),
            }
        }
        let guests = lobby.serve(&poll).or_say("cannot accept a connection")?;
        let has_ticket = |(_, shown): &(_, Vec<u8>)| tickets.iter().any(|it| *it == shown[..]);
        if let Some((parent, _)) = guests.into_iter().find(has_ticket) {
            return Ok(parent);
        }
    }
    failures.extend(dials.iter().map(|(address, _)| format!("{address}: no answer")));
    Err(match tickets.is_empty() {
        true => format!("cannot reach mpiexec ({}); see btl_tcp_if_include", failures.join("; ")),
        false => "the daemon called mpiexec, but no other host then connected to it".into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn invitation(head: SocketAddr) -> Invitation {
        let patience = Duration::from_secs(60);
        Invitation {
            nonce: 7,
            is_secret_from_pbs: false,
            patience,
            ports: (0, 1),
            head: vec![head],
        }
    }

    #[test]
    fn an_invitation_survives_the_command_line() {
        let words = invitation("[fd00::1]:99".parse().unwrap()).words("n1");
        let passed: Vec<_> = words[1..].iter().map(OsString::from).collect();
        let (host, read) = Invitation::parse(&passed).unwrap();
        assert_eq!(read.words(host), words);
    }

    #[test]
    fn a_call_counts_only_unchanged_and_under_its_own_key() {
        let address = "10.0.0.1:5".parse().unwrap();
        let key = invitation(address).key("secret\r\n");
        let (call, ticket) = key.call("n1", address);
        let (host, door) = invitation(address).key("secret").check(&call).unwrap();
        assert_eq!((host, door.address, door.ticket), ("n1", address, ticket.into()));
        assert!(invitation(address).key("other").check(&call).is_none());
        assert!(
            Invitation { nonce: 8, ..invitation(address) }.key("secret").check(&call).is_none()
        );
        for index in 0..call.len() {
            let mut changed = call.clone();
            changed[index] ^= 1;
            assert!(key.check(&changed).is_none() && key.check(&call[..index]).is_none());
        }
    }

    #[test]
    fn a_daemon_takes_only_the_parent_that_has_its_ticket() {
        let head = TcpListener::bind("127.0.0.1:0").unwrap();
        let invitation = invitation(head.local_addr().unwrap());
        let key = invitation.key("secret");
        let daemon = std::thread::spawn(move || call_and_wait("n1", &invitation, key).unwrap());
        let mut call = Vec::new();
        head.accept().unwrap().0.read_to_end(&mut call).unwrap();
        let (_, door) = key.check(&call).unwrap();
        let guests = [&[][..], &call[..32], &door.ticket[..31], &door.ticket].map(|shown| {
            let mut guest = TcpStream::connect(door.address).unwrap();
            guest.write_all(shown).unwrap();
            guest
        });
        assert_eq!(daemon.join().unwrap().peer_addr().unwrap(), guests[3].local_addr().unwrap());
    }
}
