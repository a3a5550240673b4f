//! Messages and descriptors between processes of one user on one host.
//!
//! The sockets have abstract names, so no file is left behind. Anyone can connect to such a name,
//! so both ends check the other's user.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::process::{Pid, geteuid};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::layout::random;

/// The largest encoded message.
pub const MAX_MESSAGE: usize = 128 << 10;
const MAX_FILES: usize = 2;

/// A socket that processes of this host connect to by name.
pub struct Listener {
    socket: OwnedFd,
    name: String,
}

impl Listener {
    /// Listens under a fresh random name.
    pub fn new() -> io::Result<Self> {
        Self::beginning_with("ferry-")
    }

    /// Listens under a name that is random after `stem`.
    pub fn beginning_with(stem: &str) -> io::Result<Self> {
        Self::named(format!("{stem}{}", hex::encode(random::<12>()?)))
    }

    /// Fails if the name is taken.
    pub fn named(name: String) -> io::Result<Self> {
        let socket = new_socket()?;
        net::bind(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
        net::listen(&socket, i32::MAX)?;
        Ok(Self { socket, name })
    }

    /// What to pass to [`Channel::connect`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Waits for a connection. One from another user is closed and gives `None`.
    pub fn accept(&self) -> io::Result<Option<(Channel, Pid)>> {
        let channel =
            Channel(retry_on_intr(|| net::accept_with(&self.socket, SocketFlags::CLOEXEC))?);
        Ok(channel.peer().ok().map(|process| (channel, process)))
    }
}

/// One that another process has made, and whose name is not known here.
impl From<OwnedFd> for Listener {
    fn from(socket: OwnedFd) -> Self {
        Self { socket, name: String::new() }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// One end of a connection that keeps message boundaries.
pub struct Channel(OwnedFd);

impl Channel {
    /// Connects to a [`Listener`] of the same user, and says which process that is.
    pub fn connect(name: &str) -> io::Result<(Self, Pid)> {
        let channel = Self(new_socket()?);
        let address = SocketAddrUnix::new_abstract_name(name.as_bytes())?;
        retry_on_intr(|| net::connect(&channel.0, &address))?;
        let process = channel.peer()?;
        Ok((channel, process))
    }

    /// Two ends that are joined already.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (one, other) = net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        Ok((Self(one), Self(other)))
    }

    /// Sends a message, and with it up to two descriptors.
    pub fn send(&self, message: &impl Serialize, files: &[BorrowedFd]) -> io::Result<()> {
        let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
        if bytes.len() > MAX_MESSAGE {
            return Err(io::Error::other(format!(
                "{} bytes are over the limit of {MAX_MESSAGE}",
                bytes.len()
            )));
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        if !files.is_empty() {
            attached.push(SendAncillaryMessage::ScmRights(files));
        }
        retry_on_intr(|| {
            net::sendmsg(&self.0, &[IoSlice::new(&bytes)], &mut attached, SendFlags::NOSIGNAL)
        })?;
        Ok(())
    }

    /// Waits for a message. A closed connection is an error.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        self.receive_with(RecvFlags::empty())
    }

    /// Takes a message if one has arrived.
    pub fn try_receive<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        match self.receive_with(RecvFlags::DONTWAIT) {
            Ok((message, _)) => Ok(Some(message)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn receive_with<T: DeserializeOwned>(&self, flags: RecvFlags) -> io::Result<(T, Vec<OwnedFd>)> {
        let peek = flags | RecvFlags::PEEK | RecvFlags::TRUNC;
        let look = || past_reset(|| net::recv(&self.0, &mut [0u8; 0], peek)).map(|(_, len)| len);
        // The kernel checks for messages and then for the close, so a last message can come in between.
        let length = look().and_then(|length| if length == 0 { look() } else { Ok(length) })?;
        if length == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed"));
        }
        let mut bytes = vec![0; length.min(MAX_MESSAGE)];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let flags = flags | RecvFlags::CMSG_CLOEXEC;
        let received = past_reset(|| {
            net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut bytes)], &mut attached, flags)
        })?;
        // The kernel drops the descriptors for which this process has no room.
        if received.flags.contains(net::ReturnFlags::CTRUNC) {
            return Err(Errno::MFILE.into());
        }
        let mut files = Vec::new();
        for part in attached.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = part {
                files.extend(received);
            }
        }
        Ok((postcard::from_bytes(&bytes).map_err(io::Error::other)?, files))
    }

    /// The process that made the other end, which must be of the same user.
    pub fn peer(&self) -> io::Result<Pid> {
        let peer = net::sockopt::socket_peercred(&self.0)?;
        if peer.uid == geteuid() { Ok(peer.pid) } else { Err(Errno::ACCESS.into()) }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Self {
        Self(socket)
    }
}

impl From<Channel> for OwnedFd {
    fn from(channel: Channel) -> Self {
        channel.0
    }
}

/// A peer that exits with a message unread causes one reset, ahead of its own last messages.
fn past_reset<T>(mut read: impl FnMut() -> Result<T, Errno>) -> Result<T, Errno> {
    match retry_on_intr(&mut read) {
        Err(Errno::CONNRESET) => retry_on_intr(read),
        outcome => outcome,
    }
}

fn new_socket() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_words_arrive_from_a_peer_that_closes_with_a_message_unread() {
        let (give, take) = std::sync::mpsc::channel::<Channel>();
        std::thread::spawn(move || take.iter().for_each(|end| end.send(&7u8, &[]).unwrap()));
        for _ in 0..5000 {
            let (ours, theirs) = Channel::pair().unwrap();
            ours.send(&0u8, &[]).unwrap();
            give.send(theirs).unwrap();
            let heard = loop {
                match ours.try_receive::<u8>().unwrap() {
                    Some(message) => break message,
                    None => std::thread::yield_now(),
                }
            };
            assert_eq!(heard, 7);
            assert!(ours.receive::<u8>().is_err());
        }
    }
}
