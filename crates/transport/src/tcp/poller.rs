//! The epoll set that holds all sockets of a transport.

use std::cell::OnceCell;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::rc::Rc;

use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use smallvec::SmallVec;

use super::reliable::LaneId;
use super::splice::Splicer;
use crate::PeerId;

/// Whose socket an epoll event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Listener(u32),
    Handshake(LaneId),
    Lane(PeerId, LaneId),
}

impl Owner {
    fn encode(self) -> EventData {
        let (high, low) = match self {
            Self::Listener(index) => (u32::MAX, index),
            Self::Handshake(id) => (u32::MAX - 1, id),
            Self::Lane(peer, id) => (peer, id),
        };
        EventData::new_u64(u64::from(high) << 32 | u64::from(low))
    }

    fn decode(data: EventData) -> Self {
        match ((data.u64() >> 32) as u32, data.u64() as u32) {
            (u32::MAX, index) => Self::Listener(index),
            (high, id) if high == u32::MAX - 1 => Self::Handshake(id),
            (peer, id) => Self::Lane(peer, id),
        }
    }
}

pub struct Ready {
    pub owner: Owner,
    pub readable: bool,
    pub writable: bool,
}

/// What all sockets of a transport share.
#[derive(Clone)]
pub struct Poller {
    epoll: Rc<OwnedFd>,
    /// Made for the first bulk transfer. Holds `None` if data must be copied instead.
    pub splicer: Rc<OnceCell<Option<Splicer>>>,
}

impl Poller {
    pub fn new(zero_copy: bool) -> io::Result<Self> {
        let splicer = Rc::new(if zero_copy { OnceCell::new() } else { OnceCell::from(None) });
        Ok(Self { epoll: Rc::new(epoll::create(epoll::CreateFlags::CLOEXEC)?), splicer })
    }

    pub fn fd(&self) -> RawFd {
        self.epoll.as_raw_fd()
    }

    pub fn add(&self, socket: impl AsFd, owner: Owner) -> Result<(), Errno> {
        epoll::add(&*self.epoll, socket, owner.encode(), EventFlags::IN)
    }

    /// Says under which name a socket is reported, and whether room in it is.
    pub fn modify(&self, socket: impl AsFd, owner: Owner, wants_room: bool) -> Result<(), Errno> {
        let flags = if wants_room { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
        epoll::modify(&*self.epoll, socket, owner.encode(), flags)
    }

    pub fn remove(&self, socket: impl AsFd) {
        let _ = epoll::delete(&*self.epoll, socket);
    }

    /// The sockets that are ready now.
    pub fn ready(&self) -> SmallVec<[Ready; 16]> {
        let mut room = [MaybeUninit::uninit(); 64];
        let found = epoll::wait(&*self.epoll, &mut room, Some(&Timespec::default()));
        let ready = |&epoll::Event { flags, data, .. }: &epoll::Event| Ready {
            owner: Owner::decode(data),
            readable: flags != EventFlags::OUT,
            writable: flags.contains(EventFlags::OUT),
        };
        found.map(|(events, _)| events.iter().map(ready).collect()).unwrap_or_default()
    }
}
