//! Sleeping until a peer, another thread or a descriptor has news.

use super::bell::state;
use super::segment::Segment;
use super::sync::{AtomicU32, Ordering, fence};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

/// The two threads of a rank that may sleep on its alarm at once.
#[derive(Clone, Copy, Debug)]
pub enum Sleeper {
    /// One of the program's, in an MPI call.
    Program,
    Helper,
}

/// Puts one rank to sleep and wakes any of them. Threads use it without holding the engine.
///
/// A futex cannot be waited for together with descriptors, so a rank that has any sleeps in `poll`
/// and is woken by an empty datagram. A stranger's datagram only wakes it early.
pub struct Alarm {
    /// For each [`Sleeper`], as are the sockets.
    states: [&'static AtomicU32; 2],
    job: u64,
    rank: u32,
    sockets: [OnceLock<UnixDatagram>; 2],
    /// Holds a place among the descriptors for the socket that wakes others.
    spare: Mutex<Option<UnixDatagram>>,
    _segment: Arc<Segment>,
}

impl Alarm {
    pub(super) fn new(segment: Arc<Segment>, job: u64, rank: u32) -> Self {
        Self {
            states: [segment.bell(rank as usize).state, &segment.away(rank as usize).helper],
            job,
            rank,
            sockets: Default::default(),
            spare: Mutex::new(UnixDatagram::unbound().ok()),
            _segment: segment,
        }
    }

    /// Lets the helper be woken. It then looks once more for work, and sleeps or cancels. With
    /// descriptors it must [listen](Self::listen) first.
    pub fn announce_helper(&self, with_descriptors: bool) {
        let how = if with_descriptors { state::ON_SOCKET } else { state::ON_FUTEX };
        self.states[Sleeper::Helper as usize].store(how, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }

    /// Sleeps, as was announced, until woken, one of `fds` is readable or `timeout` passes.
    pub fn sleep(&self, who: Sleeper, fds: &[RawFd], timeout: Option<Duration>) {
        let state = self.states[who as usize];
        let how = state.load(Ordering::Acquire);
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // Every failure here is an early wake-up, which the caller allows for.
        if how & state::ON_FUTEX != 0 {
            #[cfg(not(loom))]
            let _ = rustix::thread::futex::wait(
                state,
                rustix::thread::futex::Flags::empty(),
                how,
                timeout.as_ref(),
            );
        } else if let (true, Some(socket)) = (how != state::AWAKE, self.sockets[who as usize].get())
        {
            // SAFETY: the transports that own these descriptors outlive every wait.
            let others = fds.iter().map(|&fd| unsafe { BorrowedFd::borrow_raw(fd) });
            let mut all: Vec<_> = others
                .chain([socket.as_fd()])
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
                .collect();
            let _ = poll(&mut all, timeout.as_ref());
            while all[fds.len()].revents().contains(PollFlags::IN) && socket.recv(&mut []).is_ok() {
            }
        }
        self.cancel_sleep(who);
    }

    /// Withdraws an announced sleep.
    pub fn cancel_sleep(&self, who: Sleeper) {
        self.states[who as usize].store(state::AWAKE, Ordering::Relaxed);
    }

    /// Wakes one of this rank's own threads.
    pub fn wake_own(&self, who: Sleeper) {
        self.wake(who, self.states[who as usize], self.rank);
    }

    #[cold]
    #[inline(never)]
    pub(super) fn wake_program(&self, state: &AtomicU32, rank: u32) {
        self.wake(Sleeper::Program, state, rank);
    }

    /// Leaves the cache line of one that is awake where it is.
    pub(super) fn wake_if_asleep(&self, who: Sleeper, state: &AtomicU32, rank: u32) {
        if state.load(Ordering::Relaxed) != state::AWAKE {
            self.wake(who, state, rank);
        }
    }

    fn wake(&self, who: Sleeper, state: &AtomicU32, rank: u32) {
        let how = state.swap(state::AWAKE, Ordering::SeqCst);
        if how & state::ON_FUTEX != 0 {
            #[cfg(not(loom))]
            let _ = rustix::thread::futex::wake(state, rustix::thread::futex::Flags::empty(), 1);
        } else if how & state::ON_SOCKET != 0 {
            self.send_datagram(who, rank);
        }
    }

    /// The socket is a new one because unread datagrams count against their sender, and could
    /// block a shared one.
    fn send_datagram(&self, who: Sleeper, rank: u32) {
        let _streams = ferry_process::ClosedStreams::reserve();
        let mut spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        let socket = UnixDatagram::unbound().ok().or_else(|| {
            // The program has taken every descriptor, so the spare one makes room.
            *spare = None;
            UnixDatagram::unbound().ok()
        });
        *spare = socket;
        let socket = spare.as_ref().expect("cannot make a socket to wake a rank (see `ulimit -n`)");
        // A full queue means that the sleeper is being woken already.
        let _ = socket
            .set_nonblocking(true)
            .and_then(|()| socket.send_to_addr(&[], &self.address(who, rank)?));
    }

    /// Makes the socket on which a thread of this rank can be woken from `poll`.
    pub fn listen(&self, who: Sleeper) -> io::Result<()> {
        if self.sockets[who as usize].get().is_none() {
            let _streams = ferry_process::ClosedStreams::reserve();
            let socket = UnixDatagram::bind_addr(&self.address(who, self.rank)?)?;
            socket.set_nonblocking(true)?;
            self.sockets[who as usize].get_or_init(|| socket);
        }
        Ok(())
    }

    fn address(&self, who: Sleeper, rank: u32) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("ferry-wake-{:016x}-{rank}-{who:?}", self.job))
    }
}
