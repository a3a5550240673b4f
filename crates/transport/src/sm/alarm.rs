//! Sleeping until a peer, another thread or a descriptor has news.

use super::bell::state;
use super::segment::Segment;
use super::sync::{AtomicU32, Ordering};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

/// Puts one rank to sleep and wakes any of them. Threads use it without holding the engine.
///
/// A futex cannot be waited for together with descriptors, so a rank that has any sleeps in `poll`
/// and is woken by an empty datagram. A stranger's datagram only wakes it early.
pub struct Alarm {
    state: &'static AtomicU32,
    job: u64,
    rank: u32,
    socket: OnceLock<UnixDatagram>,
    /// Holds a place among the descriptors for the socket that wakes others.
    spare: Mutex<Option<UnixDatagram>>,
    _segment: Arc<Segment>,
}

impl Alarm {
    pub(super) fn new(segment: Arc<Segment>, job: u64, rank: u32) -> Self {
        Self {
            state: segment.bell(rank as usize).state,
            job,
            rank,
            socket: OnceLock::new(),
            spare: Mutex::new(UnixDatagram::unbound().ok()),
            _segment: segment,
        }
    }

    /// Sleeps, after `announce_sleep`, until woken, one of `fds` is readable or `timeout` passes.
    pub fn sleep(&self, fds: &[RawFd], timeout: Option<Duration>) {
        let how = self.state.load(Ordering::Acquire);
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // Every failure here is an early wake-up, which the caller allows for.
        if how & state::ON_FUTEX != 0 {
            #[cfg(not(loom))]
            let _ = rustix::thread::futex::wait(
                self.state,
                rustix::thread::futex::Flags::empty(),
                how,
                timeout.as_ref(),
            );
        } else if let (true, Some(socket)) = (how != state::AWAKE, self.socket.get()) {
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
        self.cancel_sleep();
    }

    /// Withdraws an announced sleep.
    pub fn cancel_sleep(&self) {
        self.state.store(state::AWAKE, Ordering::Relaxed);
    }

    /// Wakes this rank's own sleeping thread.
    pub fn wake_self(&self) {
        self.wake(self.state, self.rank);
    }

    #[cold]
    pub(super) fn wake(&self, sleeper: &AtomicU32, rank: u32) {
        let how = sleeper.swap(state::AWAKE, Ordering::SeqCst);
        if how & state::ON_FUTEX != 0 {
            #[cfg(not(loom))]
            let _ = rustix::thread::futex::wake(sleeper, rustix::thread::futex::Flags::empty(), 1);
        } else if how & state::ON_SOCKET != 0 {
            self.send_datagram(rank);
        }
    }

    /// The socket is a new one because unread datagrams count against their sender, and could
    /// block a shared one.
    fn send_datagram(&self, rank: u32) {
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
            .and_then(|()| socket.send_to_addr(&[], &self.address(rank)?));
    }

    /// Makes the socket on which this rank can be woken from `poll`.
    pub(super) fn listen(&self) -> io::Result<()> {
        if self.socket.get().is_none() {
            let _streams = ferry_process::ClosedStreams::reserve();
            let socket = UnixDatagram::bind_addr(&self.address(self.rank)?)?;
            socket.set_nonblocking(true)?;
            self.socket.get_or_init(|| socket);
        }
        Ok(())
    }

    fn address(&self, rank: u32) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("ferry-wake-{:016x}-{rank}", self.job))
    }
}
